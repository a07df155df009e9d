//! Writes this router's notes on its subscriptions, for `status`, `doctor` and every console.

use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};

use crate::kafka::logs::throttled;
use crate::kafka::router::Cluster;
use crate::kafka::state::ProducerKind;
use crate::kafka::{self, Writer, clock};
use crate::protocol::record::Record;
use crate::protocol::subscription::{RouterNote, Served};
use crate::server::engine::config::Names;
use crate::server::ops::subscriptions::NOTE_INTERVAL;

/// Between two notes that differ.
const LEAST_INTERVAL: Duration = Duration::from_secs(2);
/// How long a router that stops waits for its last note.
const LAST_NOTE: Duration = Duration::from_secs(1);

pub struct Notes {
    cluster: Cluster,
    topic: String,
    last: RouterNote,
    written: Option<Instant>,
    /// The last write, which gives the producer back. A router with no subscription has none.
    writing: Option<JoinHandle<Option<Writer>>>,
}

impl Notes {
    pub fn new(cluster: Cluster, names: &Names) -> Notes {
        let last =
            RouterNote { router: format!("{:016x}", fastrand::u64(..)), time: 0, subscriptions: Vec::new() };
        Notes { cluster, topic: names.subscriptions(), last, written: None, writing: None }
    }

    /// Writes a note if one is due, and does not wait for that.
    pub fn tell(&mut self, subscriptions: Vec<Served>) {
        let interval = match subscriptions == self.last.subscriptions {
            true if subscriptions.is_empty() => return,
            true => NOTE_INTERVAL,
            false => LEAST_INTERVAL,
        };
        let is_idle = self.writing.as_ref().is_none_or(JoinHandle::is_finished);
        if is_idle && self.written.is_none_or(|at| at.elapsed() >= interval) {
            self.write(subscriptions);
        }
    }

    /// Says that this router serves none.
    pub async fn close(mut self) {
        if !self.last.subscriptions.is_empty() {
            self.write(Vec::new());
        }
        if let Some(writing) = self.writing {
            tokio::time::timeout(LAST_NOTE, writing).await.ok();
        }
    }

    fn write(&mut self, subscriptions: Vec<Served>) {
        (self.last.subscriptions, self.written) = (subscriptions, Some(Instant::now()));
        self.last.time = clock::wall().0;
        let record =
            Record::new(None, Some(&serde_json::to_vec(&self.last).expect("it is text and numbers")), 0);
        let (earlier, settings, topic) =
            (self.writing.take(), self.cluster.settings.clone(), self.topic.clone());
        let write = move |kept: Option<Writer>| -> Result<Writer, kafka::Error> {
            let open = || Writer::open(&settings.router_producer(ProducerKind::Shared, None), None);
            let writer = kept.map_or_else(open, Ok)?;
            writer.write_all(&[(&topic, Some(0), &record)]).map(|()| writer)
        };
        self.writing = Some(tokio::spawn(async move {
            let kept = if let Some(earlier) = earlier { earlier.await.ok()? } else { None };
            let written = spawn_blocking(move || write(kept)).await.ok()?;
            written
                .inspect_err(|error| {
                    throttled!(warn, "`status` will not show this router's subscriptions: {error}")
                })
                .ok()
        }));
    }
}
