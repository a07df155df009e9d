//! Who may use the console: its own page, on loopback or with the token.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::error::ApiError;
use crate::server::engine::config::Secret;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn guard(State(token): State<Option<Secret>>, request: Request, next: Next) -> Response {
    let response = match check(&request, token.as_ref()) {
        Ok(()) => next.run(request).await,
        Err((status, why)) => ApiError(status, why.to_owned()).into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, response).into_response()
}

fn check(request: &Request, token: Option<&Secret>) -> Result<(), (StatusCode, &'static str)> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("unreadable"));
    let host = header("host").unwrap_or_default();
    // Another site can point a name of its own at loopback, and is then the page's origin.
    if token.is_none() && !is_loopback(host) {
        return Err((StatusCode::FORBIDDEN, "without a token, the console answers only as localhost"));
    }
    // The page itself has no data, and a link may lead to it from anywhere.
    if !request.uri().path().starts_with("/api/") {
        return Ok(());
    }
    let own_page = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, authority)| authority == host),
        (None, None) => true,
    };
    if !own_page {
        return Err((StatusCode::FORBIDDEN, "requests from another site's page are refused"));
    }
    let given = header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    if token.is_some_and(|token| bool::from(token.expose().as_bytes().ct_ne(given.as_bytes()))) {
        return Err((StatusCode::UNAUTHORIZED, "the token is missing or wrong"));
    }
    // No form can send this type.
    if request.method() == Method::POST
        && !header("content-type").is_some_and(|kind| kind.starts_with("application/json"))
    {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json"));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
