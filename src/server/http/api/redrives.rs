//! Redrives. The router runs each as a job, which goes on whatever becomes of the request.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::Json;
use axum::extract::{Path, Query};
use axum::response::Response;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tracing::warn;
use utoipa::{IntoParams, ToSchema};

use super::call::{ARCHIVE, Answer, Asked, Call, Id, Limit, Posted, SCANS, StreamLine, stream};
use crate::kafka::clock;
use crate::server::engine::redrive_job::{Job, JobState};
use crate::server::engine::route::RedriveOptions;
use crate::server::http::error::ApiError;
use crate::server::ops::dead_letters::{
    Archive, Bytes, DEFAULT_RATE, Filter, Progress, Redrive, RedriveOutcome, Retrying, Runner,
};

/// How often a reader is told how far its redrive is.
const PROGRESS_POLL: Duration = Duration::from_millis(200);
const LONGEST_COUNT: Duration = Duration::from_secs(10);

#[derive(Deserialize, ToSchema)]
pub struct Redriving {
    filter: Filter,
    /// For the record, unless you are signed in with a name.
    by: Option<String>,
    reason: Option<String>,
    /// Records a second. The default is 100.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 4294967295_u64)]
    rate: Option<NonZeroU32>,
    /// Remove `expires_at`, so that expired records are sent too.
    #[serde(default)]
    drop_expiry: bool,
    /// A repair of one letter: another origin.
    to: Option<String>,
    /// A repair of one letter: the bytes of another value.
    value: Option<Bytes>,
    /// A repair of one letter: JSON text, to be encoded with the letter's own schema.
    value_json: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
pub struct Resuming {
    /// Records a second. The default is the rate that it had.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 4294967295_u64)]
    rate: Option<NonZeroU32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
    /// Count the records that are retrying, which reads the tiers for up to 10 s.
    #[serde(default)]
    retrying: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Showing {
    /// Count the records that are retrying, which reads the tiers for up to 10 s.
    #[serde(default)]
    retrying: bool,
}

#[derive(Serialize, ToSchema)]
pub struct RedriveJob {
    #[serde(flatten)]
    outcome: RedriveOutcome,
    /// Whether the caller may stop and resume it.
    operator: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Redrives {
    redrives: Vec<RedriveJob>,
    /// Why `retrying` is null although it was asked for.
    gaps: Vec<String>,
}

impl Redriving {
    /// What needs no archive is refused at once.
    fn checked(self, call: &Call) -> anyhow::Result<(Redrive, bool)> {
        let Redriving { filter, by, reason, rate, drop_expiry, to, value, value_json, .. } = self;
        ensure!(value.is_none() || value_json.is_none(), "give `value` or `value_json`, not both");
        to.iter().try_for_each(|to| call.view.require(to, to))?;
        let is_json = value_json.is_some();
        let value = value.map(|value| value.0).or(value_json.map(String::into_bytes));
        let (note, options) = (call.caller.note(by, reason)?, RedriveOptions { drop_expiry, to, value });
        Ok((Redrive { filter, note, rate: rate.unwrap_or(DEFAULT_RATE), options }, is_json))
    }
}

impl Call {
    fn start(
        &self,
        (mut redrive, is_json): (Redrive, bool),
        archive: &mut Archive,
    ) -> anyhow::Result<Option<Job>> {
        archive.require_named(&redrive.filter)?;
        redrive.check(&self.config, &self.console.cluster)?;
        if let (Some(value), Some(&id)) =
            (&mut redrive.options.value, redrive.filter.id.as_ref().or(redrive.filter.ids.first()))
        {
            *value = archive.letter(id)?.repaired(value, is_json, archive)?;
        }
        self.claim(&redrive.note.by, archive)?;
        let job = redrive.start(archive)?;
        self.console.redrive_started.notify_one();
        job.iter().for_each(|job| self.log("start", format_args!("redrive {}", job.id), Some(&job.note.by)));
        Ok(job)
    }

    fn claim(&self, by: &str, archive: &mut Archive) -> anyhow::Result<()> {
        let warning =
            Runner::new(archive, &self.config, &self.console.cluster)?.ownership.claim(by, false)?;
        warning.inspect(|warning| warn!("{warning}"));
        Ok(())
    }

    fn job(
        &self,
        job: Job,
        retrying: Option<&Retrying>,
        archive: &mut Archive,
    ) -> anyhow::Result<RedriveJob> {
        let operator = self.view.rights.as_operator().sees_each(job.origins.as_deref());
        Ok(RedriveJob { outcome: archive.outcome(job, retrying)?, operator })
    }

    fn retrying(&self, archive: &mut Archive) -> anyhow::Result<Retrying> {
        Retrying::read(&archive.id()?, LONGEST_COUNT, &self.config, &self.console.cluster)
    }
}

fn turns(reads_the_tiers: bool) -> &'static Semaphore {
    if reads_the_tiers { &SCANS } else { &ARCHIVE }
}

/// Start a redrive, or repair one letter.
#[utoipa::path(post, path = "/api/redrives", request_body = Redriving, responses((status = OK, description = "The job, which has just started.", body = RedriveJob)))]
pub async fn start_redrive(call: Call, body: Posted<Redriving>) -> Answer<RedriveJob> {
    let Json(body) = body?;
    // One such as `dry_run` must not be passed over. The older route has always done so.
    if let Some(field) = body.unknown.keys().next() {
        return Err(anyhow!("unknown field {field:?}; nothing was started").into());
    }
    let redrive = body.checked(&call)?;
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let job =
            call.start(redrive, &mut archive)?.context("no dead letter matches, so nothing was started")?;
        call.job(job, None, &mut archive)
    };
    call.answer(&ARCHIVE, work).await
}

/// Start a redrive, and follow it until it has ended.
#[utoipa::path(post, path = "/api/redrive", request_body = Redriving, responses((status = OK, description = "A line for each report.", body = StreamLine, content_type = "application/x-ndjson")))]
pub async fn redrive(call: Call, body: Posted<Redriving>) -> Result<Response, ApiError> {
    let redrive = body?.0.checked(&call)?;
    let call = call.require_named(&redrive.0.filter).await?;
    // It has a connection to the archive only for each look, because it may last for hours.
    Ok(stream(async move |reporter| {
        let Json(started) =
            call.clone().answer(&ARCHIVE, |call| call.start(redrive, &mut call.archive()?)).await?;
        let Some(mut job) = started else {
            return Ok(Json(Progress { finished: true, ..Progress::default() }));
        };
        let id = job.id;
        while (job.state == JobState::Running || job.has_runner(clock::wall()))
            && reporter.report(Progress::of(&job))
        {
            tokio::time::sleep(PROGRESS_POLL).await;
            Json(job) = call.clone().answer(&ARCHIVE, move |call| call.archive()?.job(id)).await?;
        }
        if job.state == JobState::Stopped {
            reporter.report(Progress::of(&job));
            return Err(anyhow!(
                "redrive {id} has stopped: {}",
                job.trouble.as_deref().unwrap_or("it was asked to")
            )
            .into());
        }
        Ok(Json(Progress::of(&job)))
    }))
}

/// List the redrives, and what came of each.
#[utoipa::path(get, path = "/api/redrives", params(Listing), responses((status = OK, description = "Those of which you have every origin, the newest first.", body = Redrives)))]
pub async fn list_redrives(call: Call, listing: Asked<Listing>) -> Answer<Redrives> {
    let Query(Listing { limit, retrying }) = listing?;
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let retrying = retrying.then(|| call.retrying(&mut archive)).transpose();
        let gaps = Vec::from_iter(retrying.as_ref().err().map(|error| format!("{error:#}")));
        let jobs = archive.jobs(limit.0)?.into_iter();
        let redrives = jobs.map(|job| call.job(job, retrying.iter().flatten().next(), &mut archive));
        Ok(Redrives { redrives: redrives.collect::<Result<_, _>>()?, gaps })
    };
    call.answer(turns(retrying), work).await
}

/// One redrive, and what came of it.
#[utoipa::path(get, path = "/api/redrives/{id}", params(("id" = i64, Path), Showing), responses((status = OK, description = "As it is now.", body = RedriveJob)))]
pub async fn show_redrive(call: Call, id: Id, showing: Asked<Showing>) -> Answer<RedriveJob> {
    let (Path(id), Query(Showing { retrying })) = (id?, showing?);
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        archive.job(id)?;
        // Records move from the tiers to the archive, so they are counted in that order.
        let retrying = retrying.then(|| call.retrying(&mut archive).ok()).flatten();
        call.job(archive.job(id)?, retrying.as_ref(), &mut archive)
    };
    call.answer(turns(retrying), work).await
}

/// Stop a redrive after the batch in hand.
#[utoipa::path(post, path = "/api/redrives/{id}/stop", params(("id" = i64, Path)), request_body = Value, responses((status = OK, description = "How far it had come.", body = Progress)))]
pub async fn stop_redrive(call: Call, id: Id, body: Posted<IgnoredAny>) -> Answer<Progress> {
    let (Path(id), Json(IgnoredAny)) = (id?, body?);
    let work = move |call: &Call| {
        let job = call.archive()?.change_job(id, |job| job.stop(None))?;
        call.log("stop", format_args!("redrive {id}"), None);
        Ok(Progress::of(&job))
    };
    call.answer(&ARCHIVE, work).await
}

/// Go on with the letters that a redrive has yet to send.
#[utoipa::path(post, path = "/api/redrives/{id}/resume", params(("id" = i64, Path)), request_body = Resuming, responses((status = OK, description = "The job. One that had finished is unchanged.", body = RedriveJob)))]
pub async fn resume_redrive(call: Call, id: Id, body: Posted<Resuming>) -> Answer<RedriveJob> {
    let (Path(id), Json(Resuming { rate })) = (id?, body?);
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let started_by = archive.job(id)?.note.by;
        call.claim(call.caller.name.as_ref().unwrap_or(&started_by), &mut archive)?;
        let job = archive.change_job(id, |job| job.resume(rate))?;
        call.console.redrive_started.notify_one();
        call.log("resume", format_args!("redrive {id}"), None);
        call.job(job, None, &mut archive)
    };
    call.answer(&ARCHIVE, work).await
}
