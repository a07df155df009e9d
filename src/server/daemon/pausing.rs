//! Tells the driver and the subscriptions of the pauses and the breakers, within seconds of a change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::inbox::{Mailbox, Message};
use crate::kafka::clock;
use crate::kafka::logs::throttled;
use crate::kafka::router::Cluster;
use crate::protocol::breaker::{Opening, Phase};
use crate::protocol::pause::Pause;
use crate::protocol::scope::Scope;
use crate::protocol::time::Time;
use crate::server::daemon::telemetry;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::ops::pauses::PauseReader;

const POLL: Duration = Duration::from_secs(2);
/// Retries are wasted until every router knows that a breaker is open.
const BREAKER_POLL: Duration = Duration::from_millis(250);

/// What the log and the metrics have been told.
#[derive(Default)]
struct Announced {
    reasons_in_metrics: bool,
    pauses: BTreeMap<Scope, Pause>,
    breakers: BTreeMap<Scope, (Opening, Phase)>,
}

/// The first message is sent before this returns, so that the driver has it before any record.
pub fn follow(
    mut reader: PauseReader,
    cluster: Cluster,
    config: watch::Receiver<Arc<Config>>,
    mailbox: Mailbox,
    latest: watch::Sender<Arc<Holds>>,
) {
    mailbox.send(Message::Holds(reader.holds.clone()));
    latest.send_replace(reader.holds.clone());
    let mut announced =
        Announced { reasons_in_metrics: config.borrow().pause_reasons_in_metrics, ..Announced::default() };
    announced.update(&reader.holds);
    tokio::spawn(async move {
        loop {
            let config = config.borrow().clone();
            tokio::time::sleep(if config.policies.have_a_breaker() { BREAKER_POLL } else { POLL }).await;
            let (old, cluster) = (reader.clone(), cluster.clone());
            match spawn_blocking(move || old.refreshed(&cluster, &config.names)).await {
                Ok(Ok(new)) => {
                    if new.holds != reader.holds {
                        mailbox.send(Message::Holds(new.holds.clone()));
                        latest.send_replace(new.holds.clone());
                    }
                    reader = new;
                }
                Ok(Err(error)) => throttled!(warn, "{error}; the pauses stay as they were"),
                Err(_) => return,
            }
            announced.update(&reader.holds);
        }
    });
}

impl Announced {
    fn update(&mut self, holds: &Holds) {
        let now = clock::wall();
        let pauses = holds.lasting_pauses(now).map(|(scope, pause)| (scope.clone(), pause.clone()));
        let breakers = holds.breakers.iter().map(|(scope, it)| (scope.clone(), (it.clone(), it.phase(now))));
        let old = std::mem::replace(
            self,
            Announced { pauses: pauses.collect(), breakers: breakers.collect(), ..*self },
        );
        for (scope @ Scope { origin, group }, pause) in changed(&old.pauses, &self.pauses) {
            telemetry::paused(scope, self.reasons_in_metrics.then_some(&pause.note), false);
            if !self.pauses.contains_key(scope) {
                info!(origin, group, "an origin was resumed");
            }
        }
        for (scope @ Scope { origin, group }, Pause { note, until, .. }) in changed(&self.pauses, &old.pauses)
        {
            telemetry::paused(scope, self.reasons_in_metrics.then_some(note), true);
            let until = until.map(|until| Time(until).to_string());
            info!(
                origin,
                group,
                by = note.by,
                typed = note.typed,
                reason = note.reason,
                until,
                "an origin is paused"
            );
        }
        for (scope @ Scope { origin, group }, (opening, phase)) in changed(&old.breakers, &self.breakers) {
            telemetry::breaker(scope, opening, *phase, false);
            if !self.breakers.contains_key(scope) {
                let note =
                    holds.closings.get(scope).filter(|it| it.opened == opening.since).map(|it| &it.note);
                let (by, reason) = note.map(|note| (&note.by, &note.reason)).unzip();
                info!(
                    origin,
                    group,
                    by,
                    typed = note.and_then(|it| it.typed),
                    reason,
                    "a breaker has closed"
                );
            }
        }
        for (scope @ Scope { origin, group }, (opening, phase)) in changed(&self.breakers, &old.breakers) {
            telemetry::breaker(scope, opening, *phase, true);
            let (since, exception) = (Time(opening.since).to_string(), &opening.exception);
            match phase {
                Phase::Open => warn!(origin, group, since, exception, "a breaker is open, and holds retries"),
                Phase::Recovering => {
                    info!(origin, group, since, exception, "a breaker is releasing its records")
                }
                Phase::PastMaxHold => {
                    warn!(
                        origin,
                        group, since, exception, "a breaker is past max_hold, so records use their retries"
                    )
                }
            }
        }
    }
}

/// Those of `these` that `others` lacks, or has otherwise.
fn changed<'a, T: PartialEq>(
    these: &'a BTreeMap<Scope, T>,
    others: &'a BTreeMap<Scope, T>,
) -> impl Iterator<Item = (&'a Scope, &'a T)> {
    these.iter().filter(|&(scope, value)| others.get(scope) != Some(value))
}
