//! The HTTP port: `/metrics`, `/healthz` and `/readyz` for everyone, and the console behind its guard.

mod api;
mod caller;
mod connections;
mod error;
mod files;
mod guard;
mod health;
mod survey;

use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Router, middleware};
use metrics_exporter_prometheus::PrometheusHandle;

pub use api::Console;
pub use connections::serve;
pub use guard::is_served;
pub use health::Health;

impl Console {
    pub fn routes(self) -> Router {
        let guard = middleware::from_fn_with_state(self.config.clone(), guard::guard);
        files::routes().merge(api::routes(self)).route_layer(guard)
    }
}

pub fn routes(health: Health, metrics: PrometheusHandle) -> Router {
    let scrape = async move || {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.render())
    };
    let alive = health.clone();
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async move || verdict(alive.alive())))
        .route("/readyz", get(async move || verdict(health.ready())))
}

fn verdict(result: Result<(), String>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
    }
}
