//! Who is calling, as a token or the proxy proves it.

use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::error::ApiError;
use crate::protocol::audit_note::{AuditNote, MAX_NAME};
use crate::server::engine::config::{Access, Proxy, Rights, Secret};

const PROXY_SECRET: &str = "x-proxy-secret";

#[derive(Clone)]
pub struct Caller {
    /// `None` if nothing proves one.
    pub name: Option<String>,
    pub proof: Proof,
    pub rights: Rights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Nothing,
    SharedToken,
    Token,
    Proxy,
}

impl Caller {
    pub fn identify(headers: &HeaderMap, access: &Access) -> Result<Caller, ApiError> {
        let nameless = |proof| Ok(Caller { name: None, proof, rights: Rights::everything() });
        if access.is_open() {
            return nameless(Proof::Nothing);
        }
        let naming = access.proxy.as_ref().filter(|proxy| headers.contains_key(&proxy.user_header));
        if let Some(proxy) = naming.filter(|proxy| is_from(proxy, headers)) {
            return named_by(proxy, headers);
        }
        let token = credentials(headers, "bearer").unwrap_or_default().as_bytes();
        if access.token.as_ref().is_some_and(|shared| is(shared, token)) {
            return nameless(Proof::SharedToken);
        }
        if let Some(user) = access.users.iter().find(|user| is(&user.token, token)) {
            let rights = Rights(vec![user.grant.clone()]);
            return Ok(Caller { name: Some(user.name.clone()), proof: Proof::Token, rights });
        }
        let why = match &access.proxy {
            Some(_) if naming.is_some() => {
                "the request names a user, but the proxy's secret is missing or wrong".into()
            }
            Some(proxy) if is_from(proxy, headers) => format!("the proxy sent no {}", proxy.user_header),
            _ => "the token is missing or wrong".into(),
        };
        Err(ApiError(StatusCode::UNAUTHORIZED, why))
    }

    /// A proven name takes the place of one that is typed.
    pub fn note(&self, by: Option<String>, reason: Option<String>) -> anyhow::Result<AuditNote> {
        let Some(by) = self.name.clone().or(by) else {
            anyhow::bail!("this needs `by`, the name for the record, because you are not signed in with one")
        };
        let note = AuditNote { by, reason: reason.unwrap_or_default(), typed: Some(self.name.is_none()) };
        note.check().map(|()| note)
    }
}

fn is(secret: &Secret, given: &[u8]) -> bool {
    secret.expose().as_bytes().ct_eq(given).into()
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credentials.trim())
}

/// oauth2-proxy sends a secret most easily as the password of Basic authentication, after a name that may have colons.
fn is_from(Proxy { secret, .. }: &Proxy, headers: &HeaderMap) -> bool {
    let basic =
        credentials(headers, "basic").and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
    let password =
        basic.len().checked_sub(secret.expose().len() + 1).and_then(|at| basic[at..].strip_prefix(b":"));
    let given = headers.get(PROXY_SECRET).map(|value| value.as_bytes());
    given.into_iter().chain(password).any(|given| is(secret, given))
}

fn named_by(proxy: &Proxy, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let texts = |name| headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    // With two, one may be the browser's own.
    let name = match &Vec::from_iter(texts(&proxy.user_header))[..] {
        [name] if (1..=MAX_NAME).contains(&name.trim().chars().count()) => name.trim().to_owned(),
        _ => {
            let why = format!("the proxy must send one {}, of 1 to {MAX_NAME} characters", proxy.user_header);
            return Err(ApiError(StatusCode::FORBIDDEN, why));
        }
    };
    let lists = Vec::from_iter(texts(&proxy.groups_header));
    let is_in = |group: &str| lists.iter().flat_map(|list| list.split(',')).any(|it| it.trim() == group);
    let grants =
        Vec::from_iter(proxy.groups.iter().filter(|(group, _)| is_in(group)).map(|(_, grant)| grant.clone()));
    if grants.is_empty() {
        return Err(ApiError(StatusCode::FORBIDDEN, format!("{name} is in no group that has a role here")));
    }
    Ok(Caller { name: Some(name), proof: Proof::Proxy, rights: Rights(grants) })
}
