//! Tells the driver which origins are paused, within seconds of a change.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tracing::info;

use super::inbox::{Mailbox, Message};
use crate::kafka::logs::throttled;
use crate::kafka::router::Cluster;
use crate::server::daemon::telemetry;
use crate::server::engine::config::Names;
use crate::server::ops::pauses::{PauseReader, Pauses};

const POLL: Duration = Duration::from_secs(2);

/// The first message is sent before this returns, so that the driver has it before any record.
pub fn follow(mut reader: PauseReader, cluster: Cluster, names: Names, mailbox: Mailbox) {
    announce(&Pauses::new(), &reader.pauses, &mailbox);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(POLL).await;
            let (old, cluster, names) = (reader.clone(), cluster.clone(), names.clone());
            match spawn_blocking(move || old.refreshed(&cluster, &names)).await {
                Ok(Ok(new)) => {
                    announce(&reader.pauses, &new.pauses, &mailbox);
                    reader = new;
                }
                Ok(Err(error)) => throttled!(warn, "{error}; the pauses stay as they were"),
                Err(_) => return,
            }
        }
    });
}

fn announce(old: &Pauses, new: &Pauses, mailbox: &Mailbox) {
    if old == new {
        return;
    }
    mailbox.send(Message::Pauses(new.keys().map(|origin| origin.as_str().into()).collect()));
    for (origin, pause) in old.iter().filter(|&(origin, pause)| new.get(origin) != Some(pause)) {
        telemetry::paused(origin, &pause.note.by, &pause.note.reason, false);
        if !new.contains_key(origin) {
            info!(origin, "an origin was resumed");
        }
    }
    for (origin, pause) in new.iter().filter(|&(origin, pause)| old.get(origin) != Some(pause)) {
        let (by, reason) = (&pause.note.by, &pause.note.reason);
        telemetry::paused(origin, by, reason, true);
        info!(origin, by, reason, "an origin is paused");
    }
}
