//! What the console's page asks for. Each call runs the code of a command, on a thread that may block.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;

use super::Console;
use crate::protocol::audit_note::AuditNote;
use crate::server::engine::config::Config;
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{
    self, Archive, Bytes, DEFAULT_RATE, Filter, Letter, Progress, Redrive,
};
use crate::server::ops::pauses::{self, Change};
use crate::server::ops::status::{self, Depth};
use crate::server::ops::timers::Summary;

const PAGE: usize = 50;
const MAX_BODY: usize = 16 << 20;
/// The page asks again and again, and must not take the time of routing.
const GLANCE: Depth = Depth { time: Duration::from_secs(2), records: 500 };
/// Routing uses the same pool of threads, for its reloads and pauses.
static ARCHIVE: Semaphore = Semaphore::const_new(16);
/// Apart, so that an origin can be paused while the archive hangs.
static KAFKA: Semaphore = Semaphore::const_new(16);

pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Refusal {
        Refusal(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Refusal {
        Refusal(rejection.status(), rejection.body_text())
    }
}

type Answer = Result<Json<Value>, Refusal>;
type Posted<T> = Result<Json<T>, JsonRejection>;
type Filtered = Result<Query<Filter>, QueryRejection>;

#[derive(Deserialize)]
struct Pausing {
    origin: String,
    #[serde(flatten)]
    note: Option<AuditNote>,
}

#[derive(Deserialize)]
struct Selection {
    filter: Filter,
}

#[derive(Deserialize)]
struct Resolution {
    filter: Filter,
    #[serde(flatten)]
    note: AuditNote,
    rate: Option<NonZeroU32>,
    #[serde(default)]
    drop_expiry: bool,
    to: Option<String>,
    value: Option<Bytes>,
}

pub fn routes(console: Console) -> Router {
    Router::new()
        .route("/overview", get(overview))
        .route("/pause", post(async |console, body| pause(console, body, true).await))
        .route("/resume", post(async |console, body| pause(console, body, false).await))
        .route("/stats", get(stats))
        .route("/dead-letters", get(list))
        .route("/dead-letters/{id}", get(show))
        .route("/preview", post(preview))
        .route("/redrive", post(redrive))
        .route("/discard", post(discard))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(console)
}

async fn overview(State(console): State<Console>) -> Answer {
    let work = |Console { settings, cluster, health, .. }: &Console, config: &Config| {
        let tiers = status::status(config, settings, cluster, GLANCE, &|_, _| {})?;
        let paused = pauses::read(cluster, settings, &config.names)?;
        let timers = Summary::read(cluster, settings, &config.names)?;
        let mut report = status::report(&tiers, &paused, timers.as_ref(), config);
        report["prefix"] = json!(config.names.prefix);
        report["entry"] = json!(config.names.tier(config.table.entry));
        report["guarantee"] = json!(config.guarantee);
        report["problem"] = json!(health.ready().err());
        report["archive"] = json!(config.archive.named);
        Ok(report)
    };
    console.answer(&KAFKA, work).await
}

async fn pause(State(console): State<Console>, body: Posted<Pausing>, pausing: bool) -> Answer {
    let Json(Pausing { origin, note }) = body?;
    let work = move |Console { settings, cluster, .. }: &Console, config: &Config| {
        ensure!(note.is_some() || !pausing, "a pause needs `by` and `reason`");
        let origin = origin.trim();
        Change::new(origin, note.filter(|_| pausing), config)?.store(cluster, settings)?;
        Ok(json!({ "exists": cluster.has_topic(origin)? }))
    };
    console.answer(&KAFKA, work).await
}

async fn stats(State(console): State<Console>, filter: Filtered) -> Answer {
    let Query(filter) = filter?;
    console.answer(&ARCHIVE, move |_, config| Ok(json!(archive(config)?.stats(&filter)?))).await
}

async fn list(State(console): State<Console>, filter: Filtered) -> Answer {
    let Query(filter) = filter?;
    let work = move |_: &Console, config: &Config| {
        let (letters, next) = archive(config)?.page(&filter, PAGE, Letter::report)?;
        Ok(json!({ "dead_letters": letters, "next": next }))
    };
    console.answer(&ARCHIVE, work).await
}

async fn show(State(console): State<Console>, Path(id): Path<i64>) -> Answer {
    console.answer(&ARCHIVE, move |_, config| Ok(archive(config)?.letter(id)?.full_report())).await
}

async fn preview(State(console): State<Console>, body: Posted<Selection>) -> Answer {
    let Json(Selection { mut filter }) = body?;
    let work = move |_: &Console, config: &Config| {
        let (stats, entry) = (archive(config)?.preview(&mut filter)?, config.names.tier(config.table.entry));
        let bounds = json!({ "up_to": filter.up_to, "since": filter.since, "until": filter.until });
        Ok(json!({ "count": stats.total, "exceptions": stats.exceptions, "bounds": bounds, "entry": entry }))
    };
    console.answer(&ARCHIVE, work).await
}

async fn redrive(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, Refusal> {
    let Json(Resolution { filter, note, rate, drop_expiry, to, value }) = body?;
    let options = RedriveOptions { drop_expiry, to, value: value.map(|value| value.0) };
    let mut redrive = Redrive { filter, note, rate: rate.unwrap_or(DEFAULT_RATE), options };
    Ok(console.stream(move |Console { settings, cluster, .. }, config, report| {
        let mut archive = archive(config)?;
        archive.close(&mut redrive.filter)?;
        redrive.run(&mut archive, config, (cluster, settings), report)
    }))
}

async fn discard(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, Refusal> {
    let Json(Resolution { mut filter, note, .. }) = body?;
    Ok(console.stream(move |_, config, report| {
        let mut archive = archive(config)?;
        archive.close(&mut filter)?;
        dead_letters::discard(&mut archive, &filter, &note, report)
    }))
}

fn archive(config: &Config) -> anyhow::Result<Archive> {
    ensure!(config.archive.named, "this router keeps no archive; set `archive` under [dead_letters]");
    Archive::open(config)
}

impl Console {
    async fn answer(
        self,
        turns: &'static Semaphore,
        work: impl FnOnce(&Console, &Config) -> anyhow::Result<Value> + Send + 'static,
    ) -> Answer {
        let (turn, config) = (turns.acquire().await, Arc::clone(&self.config.borrow()));
        let answer = spawn_blocking(move || (work(&self, &config), turn).0).await;
        let answer = answer.map_err(anyhow::Error::from).flatten();
        answer.map(Json).map_err(|error| Refusal(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")))
    }

    /// Answers with a line of JSON for each report. The work stops when its reader goes.
    fn stream(
        self,
        work: impl FnOnce(&Console, &Config, &dyn Fn(&Progress) -> bool) -> anyhow::Result<Progress>
        + Send
        + 'static,
    ) -> Response {
        let (lines, stream) = mpsc::channel(4);
        let line = |value: Value| Ok::<_, Infallible>(format!("{value}\n"));
        tokio::spawn(async move {
            let reports = lines.clone();
            let report = move |progress: &Progress| {
                reports.try_send(line(json!(progress))).is_ok() || !reports.is_closed()
            };
            let last = self
                .answer(&ARCHIVE, move |console, config| Ok(json!(work(console, config, &report)?)))
                .await;
            let last =
                last.map_or_else(|Refusal(_, error)| json!({ "error": error }), |Json(progress)| progress);
            lines.send(line(last)).await.ok();
        });
        ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(ReceiverStream::new(stream)))
            .into_response()
    }
}
