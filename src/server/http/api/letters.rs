//! Finding, reading, revealing and discarding dead letters.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::{ARCHIVE, Answer, Asked, Call, Id, Posted, StreamLine, stream};
use crate::protocol::time::millis;
use crate::server::engine::redrive_job::Counts;
use crate::server::http::error::ApiError;
use crate::server::ops::dead_letters::{
    Archive, DeadLetter, ExceptionStats, Filter, ListedLetter, Progress, Stats, TimeBound, WholeLetter,
};
use crate::server::ops::mask::Mask;

const PAGE: usize = 50;

#[derive(Serialize, ToSchema)]
pub struct Page {
    dead_letters: Vec<ListedLetter>,
    /// Give it as `before` for the next page.
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Letter {
    #[serde(flatten)]
    letter: WholeLetter,
    /// Whether the caller may reveal, redrive and discard it.
    operator: bool,
}

#[derive(Deserialize, ToSchema)]
pub struct Revealing {
    /// For the record, unless you are signed in with a name.
    by: Option<String>,
    reason: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct Previewing {
    filter: Filter,
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    count: u64,
    exceptions: Vec<ExceptionStats>,
    bounds: Bounds,
    /// The tier that a redrive writes to.
    entry: String,
    warnings: BTreeSet<String>,
    /// How long a redriven or discarded letter stays.
    keep_resolved_ms: i64,
}

/// Add these to the filter, and an action takes the very letters of the preview.
#[derive(Serialize, ToSchema)]
struct Bounds {
    up_to: Option<i64>,
    since: Option<TimeBound>,
    until: Option<TimeBound>,
    preview: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
pub struct Discarding {
    filter: Filter,
    /// For the record, unless you are signed in with a name.
    by: Option<String>,
    reason: Option<String>,
}

impl Call {
    fn letter(&self, letter: &DeadLetter, mask: Mask<'_>, archive: &mut Archive) -> anyhow::Result<Letter> {
        let operator = self.view.rights.operates(&letter.origin());
        Ok(Letter { letter: letter.whole(archive.links(letter)?, mask, &archive.schemas), operator })
    }

    /// For a stream, which has sent its status by the time that its work begins.
    pub async fn require_named(self, filter: &Filter) -> Result<Call, ApiError> {
        if !self.view.rights.sees_all() {
            let filter = filter.clone();
            self.clone()
                .answer(&ARCHIVE, move |call| call.archive()?.require_named(&filter))
                .await
                .map(drop)?;
        }
        Ok(self)
    }
}

/// Count dead letters by the kind of their failure.
#[utoipa::path(get, path = "/api/stats", params(Filter), responses((status = OK, description = "The most frequent first.", body = Stats)))]
pub async fn stats(call: Call, filter: Asked<Filter>) -> Answer<Stats> {
    let Query(filter) = filter?;
    call.answer(&ARCHIVE, move |call| call.archive()?.stats(&filter)).await
}

/// List dead letters.
#[utoipa::path(get, path = "/api/dead-letters", params(Filter), responses((status = OK, description = "Fifty at most, the newest first.", body = Page)))]
pub async fn list_letters(call: Call, filter: Asked<Filter>) -> Answer<Page> {
    let Query(filter) = filter?;
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let schemas = archive.schemas.clone();
        let (dead_letters, next) =
            archive.page(&filter, PAGE, |it| it.listed(call.view.mask(&it.origin()), &schemas))?;
        Ok(Page { dead_letters, next })
    };
    call.answer(&ARCHIVE, work).await
}

/// One dead letter, and what has been done with it.
#[utoipa::path(get, path = "/api/dead-letters/{id}", params(("id" = i64, Path)), responses((status = OK, description = "Under the mask, if one is set.", body = Letter)))]
pub async fn show_letter(call: Call, id: Id) -> Answer<Letter> {
    let Path(id) = id?;
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let letter = archive.letter(id)?;
        call.letter(&letter, call.view.mask(&letter.origin()), &mut archive)
    };
    call.answer(&ARCHIVE, work).await
}

/// One dead letter without its mask.
#[utoipa::path(post, path = "/api/dead-letters/{id}/reveal", params(("id" = i64, Path)), request_body = Revealing, responses((status = OK, description = "If a mask is set, this has been recorded.", body = Letter)))]
pub async fn reveal(call: Call, id: Id, body: Posted<Revealing>) -> Answer<Letter> {
    let (Path(id), Json(Revealing { by, reason })) = (id?, body?);
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let letter = archive.reveal(id, call.caller.note(by.clone(), reason)?)?;
        call.log("reveal", format_args!("dead letter {id}"), by.as_deref());
        call.letter(&letter, Mask::NONE, &mut archive)
    };
    call.answer(&ARCHIVE, work).await
}

/// Store which letters match now, for a redrive or a discard within the hour.
#[utoipa::path(post, path = "/api/preview", request_body = Previewing, responses((status = OK, description = "No letter has changed.", body = Preview)))]
pub async fn preview(call: Call, body: Posted<Previewing>) -> Answer<Preview> {
    let Json(Previewing { mut filter }) = body?;
    let work = move |call: &Call| {
        let mut archive = call.archive()?;
        let Stats { total: count, exceptions } = archive.preview(&mut filter)?;
        let warnings = archive.warnings(&filter, None, &call.config, &call.console.cluster)?;
        let Filter { up_to, since, until, preview, .. } = filter;
        let bounds = Bounds { up_to, since, until, preview };
        let (entry, keep_resolved_ms) =
            (call.config.entry_topic(), millis(call.config.archive.keep_resolved));
        Ok(Preview { count, exceptions, bounds, entry, warnings, keep_resolved_ms })
    };
    call.answer(&ARCHIVE, work).await
}

/// Mark dead letters as not to be sent back. It stops if you stop reading.
#[utoipa::path(post, path = "/api/discard", request_body = Discarding, responses((status = OK, description = "A line for each batch.", body = StreamLine, content_type = "application/x-ndjson")))]
pub async fn discard(call: Call, body: Posted<Discarding>) -> Result<Response, ApiError> {
    let Json(Discarding { mut filter, by, reason }) = body?;
    let note = call.caller.note(by, reason)?;
    let call = call.require_named(&filter).await?;
    Ok(stream(|reporter| {
        call.answer(&ARCHIVE, move |call| {
            let mut done = 0;
            let so_far = |counts: &Counts| {
                done = counts.done;
                reporter.report(Progress { counts: counts.clone(), ..Progress::default() })
            };
            let discarded = call.archive()?.discard(&mut filter, &note, so_far);
            let done = discarded.as_ref().map_or(done, |(counts, _)| counts.done);
            if done > 0 {
                call.log("discard", format_args!("{done} dead letters"), Some(&note.by));
            }
            let (counts, finished) = discarded?;
            Ok(Progress { counts, finished, redrive: None })
        })
    }))
}
