//! What the console's page asks for. Each call runs the code of a command, on a thread that may block.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;

use super::error::ApiError;
use super::health::Health;
use super::survey::Survey;
use crate::kafka::router::Cluster;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::value;
use crate::server::engine::config::Config;
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{
    self, Archive, ArchivePool, Bytes, DEFAULT_RATE, DeadLetter, Filter, Progress, Redrive,
};
use crate::server::ops::pauses::{self, Change};

const PAGE: usize = 50;
const MAX_BODY: usize = 16 << 20;
/// Routing uses the same pool of threads, for its reloads and pauses.
static ARCHIVE: Semaphore = Semaphore::const_new(ArchivePool::SIZE);
/// Apart, so that an origin can be paused while the archive hangs.
static KAFKA: Semaphore = Semaphore::const_new(16);

#[derive(Clone)]
pub struct Console {
    pub(super) config: watch::Receiver<Arc<Config>>,
    cluster: Cluster,
    health: Health,
    survey: Survey,
    archive: Arc<ArchivePool>,
}

type Answer = Result<Json<Value>, ApiError>;
type Posted<T> = Result<Json<T>, JsonRejection>;
type Filtered = Result<Query<Filter>, QueryRejection>;

#[derive(Deserialize)]
struct Pausing {
    origin: String,
    group: Option<String>,
    #[serde(rename = "for")]
    length: Option<String>,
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
        .route("/close-breaker", post(close_breaker))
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
    let report = console.survey.report().await;
    let mut report = report.map_err(|error| ApiError(StatusCode::UNPROCESSABLE_ENTITY, error))?;
    let config = console.config.borrow();
    report["prefix"] = json!(config.names.prefix);
    report["entry"] = json!(config.entry_topic());
    report["guarantee"] = json!(config.guarantee);
    report["problem"] = json!(console.health.ready().err());
    report["archive"] = json!(config.archive.named);
    Ok(Json(report))
}

async fn pause(State(console): State<Console>, body: Posted<Pausing>, pausing: bool) -> Answer {
    let Json(Pausing { origin, group, length, note }) = body?;
    let work = move |Console { cluster, survey, .. }: &Console, config: &Config| {
        let scope = pauses::scope(&origin, group.as_deref())?;
        let change = if pausing {
            let read = |it: String| value::duration(it.as_bytes()).map_err(|why| anyhow!("{it:?} {why}"));
            let note = note.context("a pause needs `by` and `reason`")?;
            Change::pause(&scope, note, length.map(read).transpose()?, config)?
        } else {
            Change::resume(&scope)
        };
        change.store(cluster, &config.names)?;
        survey.outdate();
        Ok(json!({ "exists": cluster.has_topic(&scope.origin)? }))
    };
    console.answer(&KAFKA, work).await
}

async fn close_breaker(State(console): State<Console>, body: Posted<Pausing>) -> Answer {
    let Json(Pausing { origin, group, note, .. }) = body?;
    let work = move |Console { cluster, survey, .. }: &Console, config: &Config| {
        let scope = pauses::scope(&origin, group.as_deref())?;
        let note = note.context("closing a breaker needs `by` and `reason`")?;
        let holds = pauses::read(cluster, &config.names)?;
        let change = holds.breakers.get(&scope).map(|it| Change::close(&scope, it, note)).transpose()?;
        change.as_ref().map(|change| change.store(cluster, &config.names)).transpose()?;
        survey.outdate();
        Ok(json!({ "was_open": change.is_some() }))
    };
    console.answer(&KAFKA, work).await
}

async fn stats(State(console): State<Console>, filter: Filtered) -> Answer {
    let Query(filter) = filter?;
    console.answer(&ARCHIVE, move |console, config| Ok(json!(console.archive(config)?.stats(&filter)?))).await
}

async fn list(State(console): State<Console>, filter: Filtered) -> Answer {
    let Query(filter) = filter?;
    let work = move |console: &Console, config: &Config| {
        let (letters, next) = console.archive(config)?.page(&filter, PAGE, DeadLetter::report)?;
        Ok(json!({ "dead_letters": letters, "next": next }))
    };
    console.answer(&ARCHIVE, work).await
}

async fn show(State(console): State<Console>, Path(id): Path<i64>) -> Answer {
    console
        .answer(&ARCHIVE, move |console, config| Ok(console.archive(config)?.letter(id)?.full_report()))
        .await
}

async fn preview(State(console): State<Console>, body: Posted<Selection>) -> Answer {
    let Json(Selection { mut filter }) = body?;
    let work = move |console: &Console, config: &Config| {
        let (stats, entry) = (console.archive(config)?.preview(&mut filter)?, config.entry_topic());
        let bounds = json!({ "up_to": filter.up_to, "since": filter.since, "until": filter.until });
        Ok(json!({ "count": stats.total, "exceptions": stats.exceptions, "bounds": bounds, "entry": entry }))
    };
    console.answer(&ARCHIVE, work).await
}

async fn redrive(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, ApiError> {
    let Json(Resolution { filter, note, rate, drop_expiry, to, value }) = body?;
    let options = RedriveOptions { drop_expiry, to, value: value.map(|value| value.0) };
    let mut redrive = Redrive { filter, note, rate: rate.unwrap_or(DEFAULT_RATE), options };
    Ok(console.stream(move |console, config, report| {
        let mut archive = console.archive(config)?;
        archive.close(&mut redrive.filter)?;
        redrive.run(&mut archive, config, &console.cluster, report)
    }))
}

async fn discard(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, ApiError> {
    let Json(Resolution { mut filter, note, .. }) = body?;
    Ok(console.stream(move |console, config, report| {
        let mut archive = console.archive(config)?;
        archive.close(&mut filter)?;
        dead_letters::discard(&mut archive, &filter, &note, report)
    }))
}

impl Console {
    pub fn new(config: watch::Receiver<Arc<Config>>, cluster: Cluster, health: Health) -> Console {
        let survey = Survey::start(config.clone(), cluster.clone());
        Console { config, cluster, health, survey, archive: Arc::default() }
    }

    fn archive(&self, config: &Config) -> anyhow::Result<Archive> {
        ensure!(config.archive.named, "this router keeps no archive; set `archive` under [dead_letters]");
        self.archive.take(config)
    }

    async fn answer(
        self,
        turns: &'static Semaphore,
        work: impl FnOnce(&Console, &Config) -> anyhow::Result<Value> + Send + 'static,
    ) -> Answer {
        let (turn, config) = (turns.acquire().await, Arc::clone(&self.config.borrow()));
        let answer = spawn_blocking(move || (work(&self, &config), turn).0).await;
        let answer = answer.map_err(anyhow::Error::from).flatten();
        answer.map(Json).map_err(|error| ApiError(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")))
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
                last.map_or_else(|ApiError(_, error)| json!({ "error": error }), |Json(progress)| progress);
            lines.send(line(last)).await.ok();
        });
        ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(ReceiverStream::new(stream)))
            .into_response()
    }
}
