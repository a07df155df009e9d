//! Pauses and breakers.

use anyhow::{anyhow, bail};
use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::{Answer, Call, KAFKA, Posted};
use crate::kafka::clock;
use crate::protocol::headers::value;
use crate::protocol::scope::Scope;
use crate::server::http::error::{ApiError, ErrorBody};
use crate::server::ops::pauses::{self as stored, Change};
use crate::server::ops::status_report::{BreakerReport, PauseReport};

#[derive(Deserialize, ToSchema)]
pub struct Hold {
    origin: String,
    /// Only this consumer group's records.
    group: Option<String>,
    /// For a pause: it ends by itself after this long, like `2h`.
    #[serde(rename = "for")]
    length: Option<String>,
    /// For a pause: false keeps one that exists, and answers 409.
    replace: Option<bool>,
    /// For the record, unless you are signed in with a name.
    by: Option<String>,
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Pauses {
    paused: Vec<PauseReport>,
}

#[derive(Serialize, ToSchema)]
pub struct Breakers {
    breakers: Vec<BreakerReport>,
}

#[derive(Serialize, ToSchema)]
pub struct Changed {
    /// False if there is no such topic, so that the name may be misspelt.
    exists: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Closed {
    was_open: bool,
}

impl Call {
    fn scope(&self, hold: &Hold) -> anyhow::Result<Scope> {
        let scope = stored::scope(&hold.origin, hold.group.as_deref())?;
        self.view.require(&scope.origin, &scope.origin)?;
        Ok(scope)
    }

    fn store(&self, action: &str, scope: &Scope, change: Change, hold: &Hold) -> anyhow::Result<()> {
        change.store(&self.console.cluster, &self.config.names)?;
        self.console.survey.outdate();
        self.log(action, scope, hold.by.as_deref());
        Ok(())
    }

    fn changed(&self, scope: &Scope) -> anyhow::Result<Changed> {
        Ok(Changed { exists: self.console.cluster.has_topic(&scope.origin)? })
    }
}

/// The pauses.
#[utoipa::path(get, path = "/api/pauses", responses((status = OK, description = "Those in force.", body = Pauses)))]
pub async fn pauses(call: Call) -> Answer<Pauses> {
    Ok(Json(Pauses { paused: call.status().await?.paused }))
}

/// The breakers.
#[utoipa::path(get, path = "/api/breakers", responses((status = OK, description = "Those that are not closed.", body = Breakers)))]
pub async fn breakers(call: Call) -> Answer<Breakers> {
    Ok(Json(Breakers { breakers: call.status().await?.breakers }))
}

/// Pause an origin, or one of its groups.
#[utoipa::path(post, path = "/api/pause", request_body = Hold, responses(
    (status = OK, description = "It is paused.", body = Changed),
    (status = CONFLICT, description = "It was paused already, and `replace` is false.", body = ErrorBody),
))]
pub async fn pause(call: Call, body: Posted<Hold>) -> Answer<Changed> {
    let Json(hold) = body?;
    let work = move |call: &Call| {
        let (scope, note) = (call.scope(&hold)?, call.caller.note(hold.by.clone(), hold.reason.clone())?);
        let read = |it: &str| value::duration(it.as_bytes()).map_err(|why| anyhow!("{it:?} {why}"));
        let change =
            Change::pause(&scope, note, hold.length.as_deref().map(read).transpose()?, &call.config)?;
        if hold.replace == Some(false)
            && let Some(pause) =
                stored::read(&call.console.cluster, &call.config.names)?.pause(&scope, clock::wall())
        {
            bail!(ApiError(StatusCode::CONFLICT, format!("{scope} is paused already, {pause}")));
        }
        call.store("pause", &scope, change, &hold)?;
        call.changed(&scope)
    };
    call.answer(&KAFKA, work).await
}

/// End a pause.
#[utoipa::path(post, path = "/api/resume", request_body = Hold, responses((status = OK, description = "It is not paused.", body = Changed)))]
pub async fn resume(call: Call, body: Posted<Hold>) -> Answer<Changed> {
    let Json(hold) = body?;
    let work = move |call: &Call| {
        let scope = call.scope(&hold)?;
        call.store("resume", &scope, Change::resume(&scope), &hold)?;
        call.changed(&scope)
    };
    call.answer(&KAFKA, work).await
}

/// Close an open breaker now.
#[utoipa::path(post, path = "/api/close-breaker", request_body = Hold, responses((status = OK, description = "It is closed.", body = Closed)))]
pub async fn close_breaker(call: Call, body: Posted<Hold>) -> Answer<Closed> {
    let Json(hold) = body?;
    let work = move |call: &Call| {
        let (scope, note) = (call.scope(&hold)?, call.caller.note(hold.by.clone(), hold.reason.clone())?);
        let holds = stored::read(&call.console.cluster, &call.config.names)?;
        let Some(opening) = holds.breakers.get(&scope) else { return Ok(Closed { was_open: false }) };
        call.store("close the breaker", &scope, Change::close(&scope, opening, note)?, &hold)?;
        Ok(Closed { was_open: true })
    };
    call.answer(&KAFKA, work).await
}
