//! The routes under `/api`. Each is served and put into the OpenAPI document by the same line.
//!
//! The guard lets only operators post. A route then keeps to its caller's origins through [`call::Call::view`].

mod call;
mod document;
mod holds;
mod letters;
mod overview;
mod redrives;
mod timers;
mod trace;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode};
use axum::routing::any;
use axum::{Extension, Router};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiError, MAX_BODY};
pub use call::Console;

pub fn routes(console: Console) -> Router {
    let (routes, paths) = OpenApiRouter::new()
        .routes(routes!(document::openapi))
        .routes(routes!(overview::me))
        .routes(routes!(overview::overview))
        .routes(routes!(overview::metrics))
        .routes(routes!(overview::subscriptions))
        .routes(routes!(overview::mistakes))
        .routes(routes!(holds::pauses))
        .routes(routes!(holds::pause))
        .routes(routes!(holds::resume))
        .routes(routes!(holds::breakers))
        .routes(routes!(holds::close_breaker))
        .routes(routes!(letters::stats))
        .routes(routes!(letters::list_letters))
        .routes(routes!(letters::show_letter))
        .routes(routes!(letters::reveal))
        .routes(routes!(letters::preview))
        .routes(routes!(letters::discard))
        .routes(routes!(redrives::redrive))
        .routes(routes!(redrives::list_redrives, redrives::start_redrive))
        .routes(routes!(redrives::show_redrive))
        .routes(routes!(redrives::stop_redrive))
        .routes(routes!(redrives::resume_redrive))
        .routes(routes!(timers::list_timers))
        .routes(routes!(timers::cancel_timer))
        .routes(routes!(trace::trace))
        .split_for_parts();
    let unknown = async || {
        ApiError(StatusCode::NOT_FOUND, "there is no such route; /api/openapi.json lists them".into())
    };
    routes
        .method_not_allowed_fallback(async |method: Method| {
            ApiError(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
        })
        .route("/api/{*rest}", any(unknown))
        .layer(Extension(Arc::new(document::complete(paths))))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(console)
}
