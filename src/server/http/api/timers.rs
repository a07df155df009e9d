//! Listing and cancelling timers.

use axum::Json;
use axum::extract::Query;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::call::{Answer, Asked, Call, Limit, Posted, SCANS};
use crate::protocol::time::Time;
use crate::server::ops::timers::{Cancel, TimerList};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// The topic that they fire into.
    origin: Option<String>,
    /// Any part of their id.
    id: Option<String>,
    #[serde(default)]
    #[param(inline)]
    limit: Limit,
}

#[derive(Deserialize, ToSchema)]
pub struct Cancelling {
    origin: String,
    id: String,
}

#[derive(Serialize, ToSchema)]
pub struct Cancelled {
    origin: String,
    id: String,
    /// Null if no router knew of the timer.
    due: Option<Time>,
}

/// List the live timers.
#[utoipa::path(get, path = "/api/timers", params(Listing), responses((status = OK, description = "The soonest first.", body = TimerList)))]
pub async fn list_timers(call: Call, listing: Asked<Listing>) -> Answer<TimerList> {
    let Query(Listing { origin, id, limit }) = listing?;
    let work = move |call: &Call| {
        let wanted = |own_origin: &str, own_id: &str| {
            call.view.rights.sees(own_origin)
                && origin.as_ref().is_none_or(|origin| origin.trim() == own_origin)
                && id.as_ref().is_none_or(|id| own_id.contains(id.trim()))
        };
        TimerList::read(wanted, limit.0, &call.config.names, &call.console.cluster)
    };
    call.answer(&SCANS, work).await
}

/// Withdraw a timer. It is harmless if the timer is unknown or has fired.
#[utoipa::path(post, path = "/api/timers/cancel", request_body = Cancelling, responses((status = OK, description = "The cancel is written.", body = Cancelled)))]
pub async fn cancel_timer(call: Call, body: Posted<Cancelling>) -> Answer<Cancelled> {
    let Json(Cancelling { origin, id }) = body?;
    let key = Cancel::key(&origin, &id)?;
    call.view.require(key.origin_and_id().0, origin.trim())?;
    let work = move |call: &Call| {
        let (cancel, (origin, id)) =
            (Cancel::check(&key, &call.config, &call.console.cluster)?, key.origin_and_id());
        cancel.write(&call.config.names, &call.console.cluster)?;
        call.log("cancel", format_args!("the timer {id} of {origin}"), None);
        Ok(Cancelled { origin: origin.to_owned(), id: id.to_owned(), due: cancel.due })
    };
    call.answer(&SCANS, work).await
}
