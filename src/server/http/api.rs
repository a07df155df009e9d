//! What the console's page asks for. Each call runs the code of a command, on a thread that may block.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tracing::warn;

use super::error::ApiError;
use super::health::Health;
use super::survey::Survey;
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::value;
use crate::server::engine::config::Config;
use crate::server::engine::redrive_job::{Counts, JobState};
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{
    Archive, ArchivePool, Bytes, DEFAULT_RATE, Filter, Progress, Redrive, Runner,
};
use crate::server::ops::pauses::{self, Change};
use crate::server::ops::schemas::Schemas;

const PAGE: usize = 50;
/// How often a page is told how far its redrive is.
const PROGRESS_POLL: Duration = Duration::from_millis(200);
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
    /// Wakes the part of the router that runs redrives.
    redrive_started: Arc<Notify>,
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
        .route("/redrives/{id}/stop", post(stop_redrive))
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
        let (letters, next) =
            console.archive(config)?.page(&filter, PAGE, |letter| letter.report(&Schemas::new(None)))?;
        Ok(json!({ "dead_letters": letters, "next": next }))
    };
    console.answer(&ARCHIVE, work).await
}

async fn show(State(console): State<Console>, Path(id): Path<i64>) -> Answer {
    let work = move |console: &Console, config: &Config| {
        let mut archive = console.archive(config)?;
        let letter = archive.letter(id)?;
        Ok(letter.full_report(&archive.links(&letter)?, &Schemas::new(None)))
    };
    console.answer(&ARCHIVE, work).await
}

async fn preview(State(console): State<Console>, body: Posted<Selection>) -> Answer {
    let Json(Selection { mut filter }) = body?;
    let work = move |console: &Console, config: &Config| {
        let (mut archive, entry) = (console.archive(config)?, config.entry_topic());
        let stats = archive.preview(&mut filter)?;
        let warnings = archive.warnings(&filter, None, config, &console.cluster)?;
        let Filter { up_to, since, until, preview, .. } = filter;
        let bounds = json!({ "up_to": up_to, "since": since, "until": until, "preview": preview });
        Ok(json!({
            "count": stats.total, "exceptions": stats.exceptions, "bounds": bounds, "entry": entry, "warnings": warnings,
        }))
    };
    console.answer(&ARCHIVE, work).await
}

/// The router runs the job. This only tells of it, until it has ended or the reader has gone.
async fn redrive(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, ApiError> {
    let Json(Resolution { filter, note, rate, drop_expiry, to, value }) = body?;
    let options = RedriveOptions { drop_expiry, to, value: value.map(|value| value.0) };
    let redrive = Redrive { filter, note, rate: rate.unwrap_or(DEFAULT_RATE), options };
    Ok(console.stream(move |console, config, report| {
        let mut archive = console.archive(config)?;
        redrive.check(config, &console.cluster)?;
        let warning =
            Runner::new(&mut archive, config, &console.cluster)?.ownership.claim(&redrive.note.by, false)?;
        warning.inspect(|warning| warn!("{warning}"));
        let mut job = redrive.start(&mut archive)?;
        console.redrive_started.notify_one();
        while (job.state == JobState::Running || job.has_runner(clock::wall())) && report(&Progress::of(&job))
        {
            std::thread::sleep(PROGRESS_POLL);
            job = archive.job(job.id)?;
        }
        if job.state == JobState::Stopped {
            report(&Progress::of(&job));
            bail!("redrive {} has stopped: {}", job.id, job.trouble.as_deref().unwrap_or("it was asked to"));
        }
        Ok(Progress::of(&job))
    }))
}

async fn stop_redrive(
    State(console): State<Console>,
    Path(id): Path<i64>,
    body: Posted<IgnoredAny>,
) -> Answer {
    // A body of JSON is what another site's form cannot send.
    let Json(IgnoredAny) = body?;
    let work = move |console: &Console, config: &Config| {
        Ok(json!(Progress::of(&console.archive(config)?.change_job(id, |job| job.stop(None))?)))
    };
    console.answer(&ARCHIVE, work).await
}

async fn discard(State(console): State<Console>, body: Posted<Resolution>) -> Result<Response, ApiError> {
    let Json(Resolution { mut filter, note, .. }) = body?;
    Ok(console.stream(move |console, config, report| {
        let so_far = |counts: &Counts| report(&Progress { counts: counts.clone(), ..Progress::default() });
        let (counts, finished) = console.archive(config)?.discard(&mut filter, &note, so_far)?;
        Ok(Progress { counts, finished, redrive: None })
    }))
}

impl Console {
    pub fn new(
        config: watch::Receiver<Arc<Config>>,
        cluster: Cluster,
        health: Health,
        redrive_started: Arc<Notify>,
    ) -> Console {
        let survey = Survey::start(config.clone(), cluster.clone());
        Console { config, cluster, health, survey, archive: Arc::default(), redrive_started }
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

    /// Answers with a line of JSON for each report. A report returns false once its reader has gone.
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
