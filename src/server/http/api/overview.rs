//! Who the caller is, and how their origins are doing.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use axum::Json;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::call::{Answer, Call};
use crate::kafka::clock;
use crate::protocol::time::Time;
use crate::server::engine::config::{Guarantee, Rights, Role};
use crate::server::http::caller::Proof;
use crate::server::http::error::ApiError;
use crate::server::http::survey::Findings;
use crate::server::ops::status_report::StatusReport;
use crate::server::ops::subscriptions::SubscriptionStatus;
use crate::server::ops::suspects::Mistake;

const REJECTED: &str = "This router has rejected its changed configuration, so a user whom that removes may still get in. Its log says why.";
const MAX_SUGGESTIONS: usize = 1000;
/// The one metric without an origin that every caller gets. It is the router's, and no team's.
const LATENESS: &str = "retry_router_lateness_seconds";

#[derive(Serialize, ToSchema)]
pub struct Me {
    /// Null if nothing proves one. Actions then need `by`.
    name: Option<String>,
    signed_in_with: Proof,
    /// Names and globs of origins.
    operator_of: Vec<String>,
    viewer_of: Vec<String>,
    sees_all: bool,
    mask: Vec<String>,
    /// Whether the router has an archive. The next two are alike.
    archive: bool,
    timers: bool,
    subscriptions: bool,
    prefix: String,
    now: Time,
}

#[derive(Serialize, ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    status: StatusReport,
    /// Applications' likely mistakes. Null if they cannot be read.
    suspects: Option<Vec<Mistake>>,
    prefix: String,
    entry: String,
    #[schema(value_type = String)]
    guarantee: Guarantee,
    /// Why this router is not ready.
    problem: Option<String>,
    warnings: Vec<String>,
    archive: bool,
    /// The caller has only some origins.
    scoped: bool,
    /// The first thousand.
    origins: Vec<Origin>,
    /// The router's clock.
    now: Time,
    /// When the figures were read.
    surveyed: Time,
    /// When this router started, and its counters with it.
    started: Time,
}

#[derive(Serialize, ToSchema)]
struct Origin {
    name: String,
    /// Whether the caller operates it.
    operator: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Subscriptions {
    subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct Mistakes {
    mistakes: Vec<Mistake>,
}

impl Call {
    pub async fn status(&self) -> Result<StatusReport, ApiError> {
        Ok(self.console.survey.findings().await?.status.report(&self.view, &self.config))
    }

    fn mistakes(&self, findings: &Findings) -> Option<Vec<Mistake>> {
        let own = findings.suspects.as_ref()?.iter().filter(|it| self.view.rights.sees(&it.note.origin));
        Some(own.map(Mistake::from).collect())
    }
}

/// Who you are, and what you may do.
#[utoipa::path(get, path = "/api/me", responses((status = OK, description = "It needs neither Kafka nor the archive.", body = Me)))]
pub async fn me(Call { caller, config, .. }: Call) -> Json<Me> {
    Json(Me {
        operator_of: caller.rights.written(Role::Operator),
        viewer_of: caller.rights.written(Role::Viewer),
        sees_all: caller.rights.sees_all(),
        name: caller.name,
        signed_in_with: caller.proof,
        mask: config.archive.mask.0.clone(),
        archive: config.archive.named,
        timers: config.max_timers > 0,
        subscriptions: !config.subscriptions.is_empty(),
        prefix: config.names.prefix.clone(),
        now: clock::wall(),
    })
}

/// The tiers, pauses, breakers, timers, subscriptions and mistakes.
#[utoipa::path(get, path = "/api/overview", responses((status = OK, description = "All callers share one survey, for a second.", body = Overview)))]
pub async fn overview(call: Call) -> Answer<Overview> {
    let (findings, config, rights) = (call.console.survey.findings().await?, &call.config, &call.view.rights);
    let origins = findings.origins.iter().filter(|name| rights.sees(name)).take(MAX_SUGGESTIONS);
    let is_rejected = call.console.health.config_is_rejected.load(Relaxed);
    Ok(Json(Overview {
        status: findings.status.report(&call.view, config),
        suspects: call.mistakes(&findings),
        prefix: config.names.prefix.clone(),
        entry: config.entry_topic(),
        guarantee: config.guarantee,
        problem: call.console.health.ready().err(),
        warnings: findings.warnings.iter().cloned().chain(is_rejected.then(|| REJECTED.to_owned())).collect(),
        archive: config.archive.named,
        scoped: !rights.sees_all(),
        origins: origins.map(|name| Origin { name: name.clone(), operator: rights.operates(name) }).collect(),
        now: clock::wall(),
        surveyed: findings.time,
        started: call.console.started,
    }))
}

/// The subscriptions, with their state, calls and lag.
#[utoipa::path(get, path = "/api/subscriptions", responses((status = OK, description = "Those of which you have every topic.", body = Subscriptions)))]
pub async fn subscriptions(call: Call) -> Answer<Subscriptions> {
    Ok(Json(Subscriptions { subscriptions: call.status().await?.subscriptions }))
}

/// Applications' likely mistakes.
#[utoipa::path(get, path = "/api/mistakes", responses((status = OK, description = "Those of the last day, the latest first.", body = Mistakes)))]
pub async fn mistakes(call: Call) -> Answer<Mistakes> {
    let mistakes = call.mistakes(&*call.console.survey.findings().await?);
    Ok(Json(Mistakes { mistakes: mistakes.context("the topic of the reported mistakes cannot be read")? }))
}

/// This router's metrics of your origins, and its lateness.
#[utoipa::path(get, path = "/api/metrics", responses((status = OK, description = "In Prometheus's text format.", body = String, content_type = "text/plain")))]
pub async fn metrics(call: Call) -> impl IntoResponse {
    let all = call.console.metrics.render();
    let own = all.split_inclusive('\n').filter(|line| is_within(line, &call.view.rights));
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], own.collect::<String>())
}

/// A quote in a label's value is escaped, so no value can pass for the label `origin`.
fn is_within(line: &str, rights: &Rights) -> bool {
    let origin = || line.split_once("{origin=\"").or(line.split_once(",origin=\""))?.1.split('"').next();
    rights.sees_all() || line.starts_with(LATENESS) || origin().is_some_and(|origin| rights.sees(origin))
}
