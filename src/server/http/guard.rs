//! What every request to the console passes first: it is from the console's own page or no page, its caller is
//! known, and only an operator posts.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use super::caller::Caller;
use super::error::ApiError;
use crate::server::engine::config::Config;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Whether the console is served. It is not where anyone on the network could use it.
pub fn is_served(config: &Config) -> bool {
    !config.access.is_open() || config.listen.ip().is_loopback()
}

pub async fn guard(
    State(config): State<watch::Receiver<Arc<Config>>>,
    mut request: Request,
    next: Next,
) -> Response {
    let config = config.borrow().clone();
    let response = match check(&request, &config) {
        Ok(caller) => {
            request.extensions_mut().insert(caller.map(|caller| (caller, config)));
            next.run(request).await
        }
        Err(error) => error.into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, response).into_response()
}

/// `None` for a file of the page.
fn check(request: &Request, config: &Config) -> Result<Option<Caller>, ApiError> {
    let refuse = |status, why: &str| Err(ApiError(status, why.to_owned()));
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("unreadable"));
    let host = header("host").unwrap_or_default();
    if !is_served(config) {
        return refuse(
            StatusCode::NOT_FOUND,
            "the console is off, because [http] has no token, user or proxy",
        );
    }
    // Another site can point a name of its own at loopback, and is then the page's origin.
    if config.access.is_open() && !is_loopback(host) {
        return refuse(StatusCode::FORBIDDEN, "without a token, the console answers only as localhost");
    }
    // The page itself has no data, and a link may lead to it from anywhere.
    if !request.uri().path().starts_with("/api/") {
        return Ok(None);
    }
    // Another site's page cannot add a header, so it cannot pass for a proxy.
    let is_own = |authority| authority == host || Some(authority) == header("x-forwarded-host");
    let own_page = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, authority)| is_own(authority)),
        (None, None) => true,
    };
    if !own_page {
        return refuse(StatusCode::FORBIDDEN, "requests from another site's page are refused");
    }
    let mut caller = Caller::identify(request.headers(), &config.access)?;
    if request.method() == Method::POST {
        caller.rights = caller.rights.as_operator();
        if caller.rights.0.is_empty() {
            return refuse(StatusCode::FORBIDDEN, "this needs an operator, and you are a viewer");
        }
        // No form can send this type, or none.
        if header("content-type").is_some_and(|kind| !kind.starts_with("application/json")) {
            return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json");
        }
    }
    Ok(Some(caller))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
