//! A request that failed: a status, and JSON with a sentence for a person.

use std::error::Error;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::server::ops::dead_letters::MAX_VALUE;
use crate::server::ops::view::NotAllowed;

pub const MAX_BODY: usize = 16 << 20;

/// How serde names what it expected, and how a person would.
const TYPES: [(&str, &str); 7] = [
    ("a nonzero u32", "a whole number from 1 to 4294967295"),
    ("expected i64", "expected a whole number"),
    ("invalid digit found in string", "expected a whole number"),
    ("cannot parse integer from empty string", "expected a whole number"),
    ("number too large to fit in target type", "the number is too large"),
    ("number too small to fit in target type", "the number is too small"),
    ("expected struct ", "expected a JSON object: "),
];

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct ApiError(pub StatusCode, pub String);

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorBody {
    /// A sentence for a person.
    pub error: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
        (self.0, AppendHeaders(challenge), Json(ErrorBody { error: self.1 })).into_response()
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> ApiError {
        let status =
            if error.is::<NotAllowed>() { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
        error.downcast().unwrap_or_else(|error| ApiError(status, format!("{error:#}")))
    }
}

impl From<NotAllowed> for ApiError {
    fn from(NotAllowed(why): NotAllowed) -> ApiError {
        ApiError(StatusCode::FORBIDDEN, why)
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> ApiError {
        let why = match &rejection {
            _ if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => format!(
                "the body is larger than {} MiB, which is the limit; a repair's value may have {} MiB",
                MAX_BODY >> 20,
                MAX_VALUE >> 20
            ),
            JsonRejection::JsonSyntaxError(_) => format!("the body is not JSON: {}", cause(&rejection)),
            JsonRejection::JsonDataError(_) => {
                cause(&rejection).split(" at line ").next().unwrap_or_default().to_owned()
            }
            _ => "the body could not be read as application/json".to_owned(),
        };
        ApiError(rejection.status(), why)
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> ApiError {
        ApiError(rejection.status(), cause(&rejection))
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> ApiError {
        ApiError(rejection.status(), "the id in the path must be a whole number".to_owned())
    }
}

/// The field and what is wrong with it, without the framework's words.
fn cause(rejection: &dyn Error) -> String {
    let text = rejection.source().map_or_else(|| rejection.to_string(), ToString::to_string);
    TYPES.iter().fold(text, |text, (serde, plain)| text.replace(serde, plain))
}
