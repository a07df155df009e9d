//! The `[http]` section: the port, and who may use the console and the API.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use http::HeaderName;
use serde::Deserialize;
use toml::Spanned;

use super::rights::{Grant, Role};
use super::text::{ConfigError, FileText, Number, Text};
use super::{Secret, origins};
use crate::protocol::audit_note::MAX_NAME;

const MIN_SECRET_LENGTH: usize = 16;
const MAX_ENTRIES: usize = 1000;
/// A directory's names for its groups can be long.
const MAX_GROUP_NAME: usize = 255;

#[derive(Clone, Debug)]
pub struct Access {
    /// An operator of everything, who has no name.
    pub token: Option<Secret>,
    pub users: Vec<User>,
    pub proxy: Option<Proxy>,
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: Secret,
    pub grant: Grant,
}

/// One that signs people in, and says who they are.
#[derive(Clone, Debug)]
pub struct Proxy {
    pub secret: Secret,
    pub user_header: HeaderName,
    pub groups_header: HeaderName,
    /// A group may stand here more than once.
    pub groups: Vec<(String, Grant)>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [http] section")]
pub(super) struct HttpSection {
    listen: Option<Text>,
    token: Option<Text>,
    pub pause_reasons_in_metrics: Option<Number<bool>>,
    #[serde(default)]
    user: Vec<UserSection>,
    proxy: Option<ProxySection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[http.user]] section")]
struct UserSection {
    name: Text,
    token: Text,
    role: Role,
    origins: Option<Spanned<Vec<Text>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [http.proxy] section")]
struct ProxySection {
    secret: Text,
    user_header: Option<Text>,
    groups_header: Option<Text>,
    #[serde(default)]
    group: Vec<GroupSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[http.proxy.group]] section")]
struct GroupSection {
    name: Text,
    role: Role,
    origins: Option<Spanned<Vec<Text>>>,
}

impl Access {
    /// Whether nobody has to sign in.
    pub fn is_open(&self) -> bool {
        self.token.is_none() && self.users.is_empty() && self.proxy.is_none()
    }

    /// By its key, each way in: what it allows, and its secret.
    pub fn entries(&self) -> BTreeMap<String, (String, Option<&Secret>)> {
        let mut entries = BTreeMap::new();
        entries.extend(self.token.iter().map(|it| ("http.token".into(), ("operator of *".into(), Some(it)))));
        for User { name, token, grant } in &self.users {
            entries.insert(format!("http.user {name}"), (grant.to_string(), Some(token)));
        }
        if let Some(Proxy { secret, user_header, groups_header, groups }) = &self.proxy {
            entries.insert("http.proxy".into(), (format!("{user_header} and {groups_header}"), Some(secret)));
            for (name, grant) in groups {
                let (grants, _) = entries.entry(format!("http.proxy.group {name}")).or_default();
                *grants += &format!("{}{grant}", if grants.is_empty() { "" } else { ", " });
            }
        }
        entries
    }
}

impl FileText<'_> {
    pub(super) fn listen(self, section: &HttpSection) -> Result<SocketAddr, ConfigError> {
        let Some(text) = &section.listen else { return Ok((Ipv4Addr::LOCALHOST, 9464).into()) };
        text.get_ref().trim().parse().map_err(|_| {
            self.error(text.span(), "`listen` takes an IP address and a port, like \"127.0.0.1:9464\"")
        })
    }

    pub(super) fn access(self, section: &HttpSection) -> Result<Access, ConfigError> {
        let tokens = section.token.iter().chain(section.user.iter().map(|user| &user.token));
        let secrets = tokens.chain(section.proxy.iter().map(|proxy| &proxy.secret));
        self.all_differ(secrets, "has this secret too; each user, and the proxy, needs its own")?;
        self.all_differ(
            section.user.iter().map(|user| &user.name),
            "has this `name` too; each user needs its own",
        )?;
        let groups = section.proxy.iter().flat_map(|proxy| &proxy.group).map(|group| &group.name);
        if let Some(name) = section.user.iter().map(|user| &user.name).chain(groups).nth(MAX_ENTRIES) {
            return Err(
                self.error(name.span(), format!("there may be {MAX_ENTRIES} users and groups in all"))
            );
        }
        let users = section.user.iter().map(|UserSection { name, token, role, origins }| {
            let (name, token) = (self.name(name, MAX_NAME)?, self.secret("token", token)?);
            Ok(User { name, token, grant: self.grant(*role, origins.as_ref())? })
        });
        Ok(Access {
            token: section.token.as_ref().map(|text| self.secret("token", text)).transpose()?,
            users: users.collect::<Result<_, _>>()?,
            proxy: section.proxy.as_ref().map(|proxy| self.proxy(proxy)).transpose()?,
        })
    }

    fn proxy(self, section: &ProxySection) -> Result<Proxy, ConfigError> {
        if section.group.is_empty() {
            let message = "[http.proxy] lets nobody in; add an [[http.proxy.group]] with `name` and `role`";
            return Err(self.error(section.secret.span(), message));
        }
        let header = |key: &str, text: &Option<Text>, usual| match text {
            None => Ok(HeaderName::from_static(usual)),
            Some(text) => (text.get_ref().trim().parse()).map_err(|_| {
                self.error(text.span(), format!("`{key}` takes a header's name, like \"{usual}\""))
            }),
        };
        let groups = section.group.iter().map(|GroupSection { name, role, origins }| {
            if name.get_ref().contains(',') {
                return Err(self.error(
                    name.span(),
                    "a group's `name` can have no comma, because commas separate the groups in the header",
                ));
            }
            Ok((self.name(name, MAX_GROUP_NAME)?, self.grant(*role, origins.as_ref())?))
        });
        Ok(Proxy {
            secret: self.secret("secret", &section.secret)?,
            user_header: header("user_header", &section.user_header, "x-forwarded-user")?,
            groups_header: header("groups_header", &section.groups_header, "x-forwarded-groups")?,
            groups: groups.collect::<Result<_, _>>()?,
        })
    }

    fn grant(self, role: Role, list: Option<&Spanned<Vec<Text>>>) -> Result<Grant, ConfigError> {
        let Some(list) = list else { return Ok(Grant { role, origins: None }) };
        for text in list.get_ref() {
            origins::glob(text.get_ref().trim()).map_err(|why| self.error(text.span(), why))?;
        }
        let origins = self.patterns("origins", list)?;
        Ok(Grant { role, origins: Some(origins).filter(|it| !it.written.iter().any(|glob| glob == "*")) })
    }

    fn name(self, text: &Text, most: usize) -> Result<String, ConfigError> {
        let name = text.get_ref().trim();
        if !(1..=most).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(self.error(text.span(), format!("`name` takes 1 to {most} characters on one line")));
        }
        Ok(name.to_owned())
    }

    fn secret(self, key: &str, text: &Text) -> Result<Secret, ConfigError> {
        let secret = text.get_ref().trim();
        if secret.len() < MIN_SECRET_LENGTH || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = format!("takes {MIN_SECRET_LENGTH} or more ASCII characters, and no spaces");
            return Err(self.error(text.span(), format!("`{key}` {rule}; `openssl rand -hex 16` makes one")));
        }
        Ok(Secret(secret.to_owned()))
    }

    fn all_differ<'a>(self, texts: impl Iterator<Item = &'a Text>, why: &str) -> Result<(), ConfigError> {
        let mut seen = BTreeMap::new();
        for text in texts.filter(|text| !text.get_ref().trim().is_empty()) {
            if let Some(first) = seen.insert(text.get_ref().trim(), text.span()) {
                return Err(self.error(text.span(), format!("line {} {why}", self.line(first))));
            }
        }
        Ok(())
    }
}
