//! The OpenAPI document: what the routes say of themselves, and what holds for them all.

use std::sync::Arc;

use axum::{Extension, Json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use crate::server::http::error::ErrorBody;
use crate::server::ops::dead_letters::{States, TimeBound};

const ERRORS: [(&str, &str); 6] = [
    ("400", "The request is malformed."),
    ("401", "The token, or the proxy's secret, is missing or wrong."),
    ("403", "The caller's role or origins do not allow it."),
    ("404", "The console is off, or there is no such route."),
    (
        "422",
        "It cannot be done: a value is wrong, there is no such thing, or Kafka or the archive has failed.",
    ),
    ("429", "The router is busy with other such requests, and has done nothing."),
];
const ERRORS_OF_BODIES: [(&str, &str); 2] =
    [("413", "The body is too large."), ("415", "The body is not application/json.")];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "retry-router", description = "A GET needs a viewer, and a POST an operator. Each caller gets only what is of their own origins."),
    servers((url = "..")),
    security(("token" = []), ()),
    components(schemas(ErrorBody, States, TimeBound))
)]
struct Common;

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", responses((status = OK, description = "OpenAPI 3.1.", body = Object)))]
pub async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<OpenApi> {
    Json((*document).clone())
}

pub fn complete(paths: OpenApi) -> OpenApi {
    let mut document = <Common as utoipa::OpenApi>::openapi().merge_from(paths);
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    for operation in
        document.paths.paths.values_mut().flat_map(|path| path.get.iter_mut().chain(&mut path.post))
    {
        for (status, meaning) in
            ERRORS.iter().chain(operation.request_body.iter().flat_map(|_| &ERRORS_OF_BODIES))
        {
            let body = Content::new(Some(Ref::from_schema_name("Error")));
            let response = ResponseBuilder::new().description(*meaning).content("application/json", body);
            operation.responses.responses.insert(status.to_string(), response.build().into());
        }
    }
    document
}
