//! Keeps what the driver knows of the cluster fresh, with requests that run on other threads.

use std::sync::Arc;
use std::time::Duration;

use futures_executor::block_on;
use futures_util::future::join_all;

use super::consumers::Consumers;
use super::inbox::{Mailbox, Message};
use crate::kafka::off_thread;
use crate::kafka::router::Cluster;
use crate::protocol::time::Tick;
use crate::server::engine::config::Config;
use crate::server::engine::tier::Core;
use crate::server::ops::topics::Inventory;

const INVENTORY_INTERVAL: Duration = Duration::from_secs(30);
/// The least time between inventories when the core asks for one. On a large cluster they are
/// also kept to a tenth of the time.
const INVENTORY_GAP: Duration = Duration::from_secs(1);
/// How long a topic's settings are believed.
const SETTINGS_LIFE: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

pub struct MetadataRefresher {
    pub cluster: Cluster,
    mailbox: Mailbox,
    pub inventory: Arc<Inventory>,
    inventories: MetadataRequest,
    settings_read: Tick,
    probes: MetadataRequest,
    unserved: MetadataRequest,
    /// The inventory is likely to be out of date.
    pub outdated: bool,
}

/// A request of which one is under way at a time.
#[derive(Default)]
struct MetadataRequest {
    started: Tick,
    /// `None` while it is under way.
    ended: Option<Tick>,
}

impl MetadataRequest {
    fn start_after(&mut self, gap: Duration, now: Tick) -> bool {
        let start = self.ended.is_some_and(|ended| now >= ended + gap);
        if start {
            *self = MetadataRequest { started: now, ended: None };
        }
        start
    }
}

impl MetadataRefresher {
    pub fn new(cluster: Cluster, mailbox: Mailbox, now: Tick) -> MetadataRefresher {
        let done = || MetadataRequest { started: now, ended: Some(now) };
        MetadataRefresher {
            cluster,
            mailbox,
            inventory: Arc::default(),
            inventories: done(),
            settings_read: now,
            probes: done(),
            unserved: done(),
            outdated: false,
        }
    }

    pub fn refresh_due(&mut self, config: &Arc<Config>, core: &Core, consumers: &Consumers, now: Tick) {
        let took = self.inventories.ended.unwrap_or(now).since(self.inventories.started);
        let gap = if self.outdated || core.wants_catalog() || self.inventory.missing_tier(config).is_some() {
            (took * 10).clamp(INVENTORY_GAP, INVENTORY_GAP * 4)
        } else {
            INVENTORY_INTERVAL
        };
        if self.inventories.start_after(gap, now) {
            self.outdated = false;
            let mut known = self.inventory.clone();
            if now >= self.settings_read + SETTINGS_LIFE {
                (known, self.settings_read) = (Arc::default(), now);
            }
            let (cluster, config) = (self.cluster.clone(), config.clone());
            self.mailbox
                .spawn(move || Message::Inventory(config.clone(), known.refreshed(&cluster, &config)));
        }
        if self.probes.start_after(PROBE_INTERVAL, now) {
            let sources: Vec<_> = core.sources().collect();
            let (cluster, config) = (self.cluster.clone(), config.clone());
            self.mailbox.spawn(move || {
                let named: Vec<_> =
                    sources.iter().map(|source| (config.names.tier(source.tier), source.partition)).collect();
                let logs = cluster.has_topic(&config.entry_topic()).and_then(|_| cluster.offsets(&named));
                Message::Logs(logs.map(|logs| sources.into_iter().zip(logs).collect()))
            });
        }
        if self.unserved.start_after(PROBE_INTERVAL, now) {
            let own = |tier| core.sources().filter(|it| it.tier == tier).map(|it| it.partition).collect();
            let joined = consumers.open.iter().filter(|&(&tier, _)| core.is_joined(tier));
            let calls: Vec<_> =
                joined.map(|(&tier, consumer)| (tier, consumer.find_unserved(own(tier)))).collect();
            let cluster = self.cluster.clone();
            self.mailbox.spawn(move || {
                // Side by side, since each may wait. A cluster that does not answer shows in the probes.
                let calls = calls.into_iter().map(|(tier, find)| {
                    let cluster = cluster.clone();
                    off_thread(move || (tier, find(&cluster).unwrap_or_default()))
                });
                Message::Unserved(block_on(join_all(calls)), now)
            });
        }
    }

    pub fn inventory_ended(&mut self, failed: bool, now: Tick) {
        self.inventories.ended = Some(now);
        // Waiting for a broker that was away says nothing about the cluster's size.
        if failed {
            (self.inventories.started, self.outdated) = (now, true);
        }
    }

    pub fn unserved_ended(&mut self, now: Tick) {
        self.unserved.ended = Some(now);
    }

    pub fn probe_ended(&mut self, failed: bool, now: Tick) {
        self.probes.ended = Some(now);
        // A tier may have been deleted.
        self.outdated |= failed;
    }
}
