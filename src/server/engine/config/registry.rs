//! The keys of `[schema_registry]`.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::archive::Secret;
use super::text::{ConfigError, FileText, Text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [schema_registry] section")]
pub(super) struct RegistrySection {
    url: Option<Text>,
    username: Option<Text>,
    password: Option<Text>,
    token: Option<Text>,
    ca_file: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct SchemaRegistry {
    /// Without a user and a password.
    pub url: String,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
}

impl FileText<'_> {
    /// A section whose variables are all empty is as good as none.
    pub(super) fn registry(self, section: &RegistrySection) -> Result<Option<SchemaRegistry>, ConfigError> {
        let RegistrySection { url, username, password, token, ca_file } = section;
        let Some(text) = url else {
            let stray = [username, password, token, ca_file].into_iter().flatten().next();
            let message = "[schema_registry] has no `url`; add one like \"http://registry:8081\"";
            return stray.map_or(Ok(None), |key| Err(self.error(key.span(), message)));
        };
        let parsed = Url::parse(text.get_ref().trim()).ok();
        let is_one = |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.as_str().contains(",http");
        let mut url = parsed.filter(is_one).ok_or_else(|| {
            self.error(text.span(), "`url` takes one address that starts with http:// or https://")
        })?;
        let secret = |text: &Option<Text>| text.as_ref().map(|text| Secret(text.get_ref().trim().to_owned()));
        let in_url = |part: &str| {
            (!part.is_empty()).then(|| Secret(percent_decode_str(part).decode_utf8_lossy().into_owned()))
        };
        let username = secret(username).or_else(|| in_url(url.username()));
        let password = secret(password).or_else(|| in_url(url.password().unwrap_or_default()));
        url.set_username("").and(url.set_password(None)).expect("it has a host");
        if let Some(token) = token.as_ref().filter(|_| username.is_some()) {
            return Err(self.error(token.span(), "give the registry a `token` or a `username`, not both"));
        }
        if password.is_some() && username.is_none() {
            return Err(self.error(text.span(), "[schema_registry] has a `password` and no `username`"));
        }
        let ca_file = ca_file.as_ref().map(|path| path.get_ref().trim().into());
        Ok(Some(SchemaRegistry { url: url.into(), username, password, token: secret(token), ca_file }))
    }
}
