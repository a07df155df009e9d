//! One request to the API: its caller, and the way to the code of the commands, on a thread that may block.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use metrics_exporter_prometheus::PrometheusHandle;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tracing::info;
use utoipa::ToSchema;

use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::http::caller::Caller;
use crate::server::http::error::{ApiError, ErrorBody};
use crate::server::http::health::Health;
use crate::server::http::survey::Survey;
use crate::server::ops::dead_letters::{Archive, ArchivePool, Progress};
use crate::server::ops::view::View;

/// Routing uses the same pool of threads, for its reloads and pauses.
pub static ARCHIVE: Semaphore = Semaphore::const_new(ArchivePool::SIZE);
/// Apart, so that an origin can be paused while the archive hangs.
pub static KAFKA: Semaphore = Semaphore::const_new(16);
/// For what reads whole topics, and so takes processor time from routing.
pub static SCANS: Semaphore = Semaphore::const_new(2);
/// How long a request waits for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub type Answer<T> = Result<Json<T>, ApiError>;
pub type Posted<T> = Result<Json<T>, JsonRejection>;
pub type Asked<T> = Result<Query<T>, QueryRejection>;
pub type Id = Result<Path<i64>, PathRejection>;

/// One line of a stream. The last is an error, or has `finished`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum StreamLine {
    Progress(Progress),
    Error(ErrorBody),
}

/// How many to list, from 1 to 1000. The default is 50.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "i64")]
pub struct Limit(pub usize);

impl Default for Limit {
    fn default() -> Limit {
        Limit(50)
    }
}

impl TryFrom<i64> for Limit {
    type Error = &'static str;

    fn try_from(limit: i64) -> Result<Limit, &'static str> {
        (1..=1000).contains(&limit).then_some(Limit(limit as usize)).ok_or("expected a number from 1 to 1000")
    }
}

/// What the API has of the running router.
#[derive(Clone)]
pub struct Console {
    pub config: watch::Receiver<Arc<Config>>,
    pub(super) cluster: Cluster,
    pub(super) health: Health,
    pub(super) metrics: PrometheusHandle,
    pub(super) survey: Survey,
    pub(super) started: Time,
    /// Wakes the part of the router that runs redrives.
    pub(super) redrive_started: Arc<Notify>,
    archive: Arc<ArchivePool>,
}

impl Console {
    pub fn new(
        config: watch::Receiver<Arc<Config>>,
        holds: watch::Receiver<Arc<Holds>>,
        cluster: Cluster,
        health: Health,
        metrics: PrometheusHandle,
        redrive_started: Arc<Notify>,
    ) -> Console {
        let (survey, started) = (Survey::start(config.clone(), cluster.clone(), holds), clock::wall());
        Console {
            config,
            cluster,
            health,
            metrics,
            survey,
            started,
            redrive_started,
            archive: Arc::default(),
        }
    }
}

#[derive(Clone)]
pub struct Call {
    pub console: Console,
    /// That under which the caller was let in.
    pub config: Arc<Config>,
    pub caller: Caller,
    /// In a POST, it has only the origins that the caller operates.
    pub view: View,
}

impl FromRequestParts<Console> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Call, ApiError> {
        let admitted = parts.extensions.remove::<Option<(Caller, Arc<Config>)>>().flatten();
        let (caller, config) = admitted.ok_or_else(|| anyhow!("this route has no guard"))?;
        Ok(Call { console: console.clone(), view: View::new(caller.rights.clone(), &config), config, caller })
    }
}

impl Call {
    /// As much of it as the caller has.
    pub fn archive(&self) -> anyhow::Result<Archive> {
        ensure!(
            self.config.archive.named,
            "this router keeps no archive; set `archive` under [dead_letters]"
        );
        let mut archive = self.console.archive.take(&self.config)?;
        archive.view = self.view.clone();
        Ok(archive)
    }

    /// Some actions store no name, so the log has each one. Their reasons stay where erasing can reach them.
    pub fn log(&self, action: &str, on: impl ToString, typed: Option<&str>) {
        let by = self.caller.name.as_deref().or(typed);
        let typed = by.map(|_| self.caller.name.is_none());
        info!(action, on = on.to_string(), by, typed, "a caller has acted through the API");
    }

    pub async fn answer<T: Send + 'static>(
        self,
        turns: &'static Semaphore,
        work: impl FnOnce(&Call) -> anyhow::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let busy = |_| {
            let why = "the router is busy with other requests like this one, and has done nothing; try again";
            ApiError(StatusCode::TOO_MANY_REQUESTS, why.to_owned())
        };
        let turn = tokio::time::timeout(LONGEST_WAIT, turns.acquire()).await.map_err(busy)?;
        let answer = spawn_blocking(move || (work(&self), turn).0).await;
        Ok(Json(answer.map_err(anyhow::Error::from).flatten()?))
    }
}

/// Tells a stream's reader how far the work is.
pub struct Reporter(mpsc::Sender<Result<String, Infallible>>);

impl Reporter {
    /// Returns false once the reader has gone. A slow one misses reports.
    pub fn report(&self, progress: Progress) -> bool {
        self.0.try_send(line(StreamLine::Progress(progress))).is_ok() || !self.0.is_closed()
    }
}

/// Answers with a line of JSON for each report, and one for the result.
pub fn stream<F: Future<Output = Answer<Progress>> + Send + 'static>(
    work: impl FnOnce(Reporter) -> F,
) -> Response {
    let (lines, stream) = mpsc::channel(4);
    let work = work(Reporter(lines.clone()));
    tokio::spawn(async move {
        let last = match work.await {
            Ok(Json(progress)) => StreamLine::Progress(progress),
            Err(ApiError(_, error)) => StreamLine::Error(ErrorBody { error }),
        };
        lines.send(line(last)).await.ok();
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(ReceiverStream::new(stream)))
        .into_response()
}

fn line(line: StreamLine) -> Result<String, Infallible> {
    Ok(format!("{}\n", json!(line)))
}
