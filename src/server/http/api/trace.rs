//! One record's story.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::extract::Query;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::{Answer, Asked, Call, SCANS};
use crate::protocol::headers::{Contract, Name};
use crate::server::ops::dead_letters::TimeBound;
use crate::server::ops::readable::hex_key;
use crate::server::ops::search::{Header, KeyText, Search};
use crate::server::ops::trace::{Progress, Trace, Tracer};

const LONGEST_READ: Duration = Duration::from_secs(20);

/// A record must match all that are given.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Tracing {
    /// A key, a business id or a timer's id.
    q: Option<String>,
    key: Option<String>,
    business_id: Option<String>,
    /// A timer's id.
    timer: Option<String>,
    /// A header, as `NAME=VALUE`.
    #[param(value_type = Option<String>)]
    header: Option<Header>,
    /// A dead letter's id. It stands for that letter's business id, or else for its key.
    letter: Option<i64>,
    /// Only what happened since.
    since: Option<TimeBound>,
}

/// What has happened to a record, and where it is now.
#[utoipa::path(get, path = "/api/trace", params(Tracing), responses((status = OK, description = "The topics are read for up to 20 s. `gaps` says why the story may lack something.", body = Trace)))]
pub async fn trace(call: Call, tracing: Asked<Tracing>) -> Answer<Trace> {
    let Query(Tracing { q, key, business_id, timer, header, letter, since }) = tracing?;
    let work = move |call: &Call| {
        let [either, key] = [q, key].map(|text| text.as_deref().map(KeyText::new));
        let mut search = Search { either, key, business_id, timer, headers: header.into_iter().collect() };
        letter.map(|id| call.seek_letter(id, &mut search)).transpose()?;
        ensure!(!search.is_empty(), "give one of q, key, business_id, timer, header and letter");
        let view = call.view.for_seeking(&search.sought())?;
        let (since, progress) = (since.map(|TimeBound(time)| time), &Progress::default());
        let (config, cluster) = (&*call.config, &call.console.cluster);
        let archive = config.archive.named.then(|| call.archive());
        Ok(Tracer { search: &search, since, timeout: LONGEST_READ, config, cluster, progress, view: &view }
            .run(archive))
    };
    call.answer(&SCANS, work).await
}

impl Call {
    /// It goes by what the caller can see of the letter.
    fn seek_letter(&self, id: i64, search: &mut Search) -> anyhow::Result<()> {
        let mut archive = self.archive()?;
        let letter = archive.letter(id)?;
        ensure!(
            letter.erased.is_none(),
            "dead letter {id} is erased, so nothing is left to find its story by"
        );
        let (mask, real) = (self.view.mask(&letter.origin()), &letter.record);
        let seen = if mask.is_strict { &mask.without_value(real, &archive.schemas) } else { real };
        let business_id =
            |record| Contract::of(record).bytes(Name::BusinessId).filter(|id| !id.trim_ascii().is_empty());
        if let Some(Ok(id)) =
            business_id(real).filter(|&id| Some(id) == business_id(seen)).map(str::from_utf8)
        {
            search.business_id = Some(id.to_owned());
            return Ok(());
        }
        let key = real.key().filter(|&key| Some(key) == seen.key() && !key.is_empty());
        let key = key
            .with_context(|| format!("dead letter {id} shows no key or business id to find its story by"))?;
        search.key =
            Some(KeyText::new(&hex_key(key).unwrap_or_else(|| String::from_utf8_lossy(key).into_owned())));
        Ok(())
    }
}
