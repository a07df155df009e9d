//! The configuration as resolved: every value checked and every default filled in.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use super::subscription::Subscriptions;
use super::topics::TopicDefaults;
use super::{Access, ArchiveConfig, Forbidden, Names, Origins, Policies, Property, SchemaRegistry, Table};
use crate::kafka::state::SESSION_TIMEOUT;
use crate::server::engine::catalog::Catalog;

#[derive(Clone, Debug)]
pub struct Config {
    pub table: Table,
    pub origins: Origins,
    pub names: Names,
    pub policies: Policies,
    pub subscriptions: Subscriptions,
    pub guarantee: Guarantee,
    pub max_delay: Duration,
    /// With 0, their topics are not made.
    pub max_timers: usize,
    /// Bytes for held records, all tiers together.
    pub memory: usize,
    pub kafka: Vec<Property>,
    pub topics: TopicDefaults,
    /// Unless set: that of `topics.settings`, or 7 days.
    pub dead_letter_retention: Option<Duration>,
    pub archive: ArchiveConfig,
    pub schema_registry: Option<SchemaRegistry>,
    pub listen: SocketAddr,
    pub access: Access,
    pub pause_reasons_in_metrics: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    #[default]
    AtLeastOnce,
    ExactlyOnce,
}

impl Config {
    pub fn entry_topic(&self) -> String {
        self.names.tier(self.table.entry)
    }

    /// How long after its last word a router may lose its partitions. A KIP-848 group waits longer.
    pub fn session_timeout(&self) -> Duration {
        let set = self.kafka.iter().find(|property| property.key == "session.timeout.ms");
        set.and_then(|it| it.value.parse().ok()).map_or(SESSION_TIMEOUT, Duration::from_millis)
    }

    /// The topics of the table's tiers, shortest first.
    pub fn tier_topics(&self) -> impl Iterator<Item = String> {
        self.table.levels.iter().map(|&tier| self.names.tier(tier))
    }

    /// Whether records may return to `topic`.
    pub fn allows(&self, topic: &str, catalog: &Catalog) -> Result<(), Forbidden> {
        if self.names.is_own(topic) {
            return Err(Forbidden::Own);
        }
        let facts = catalog.get(topic).map(|(_, facts)| facts);
        self.origins.allows(topic, facts.is_some_and(|facts| facts.compacted))?;
        match facts {
            Some(facts) if facts.other_routers && !self.origins.named.contains(topic) => {
                Err(Forbidden::OtherRouters)
            }
            _ => Ok(()),
        }
    }

    /// The topics that subscriptions read.
    pub fn subscribed(&self) -> impl Iterator<Item = &str> {
        self.subscriptions.values().flat_map(|it| &it.topics).map(String::as_str)
    }

    pub fn is_subscribed(&self, group: &str, topic: &str) -> bool {
        self.subscriptions.get(group).is_some_and(|it| it.topics.iter().any(|own| own == topic))
    }

    /// The topics that `origins` or a subscription names in full. `setup` makes their dead-letter topics.
    pub fn named_origins(&self) -> BTreeSet<&str> {
        self.origins.named.iter().map(String::as_str).chain(self.subscribed()).collect()
    }

    /// Whether failures may come from `topic`, whatever its settings are.
    pub fn takes_failures_of(&self, topic: &str) -> bool {
        self.origins.allows(topic, false).is_ok() || self.subscribed().any(|own| own == topic)
    }

    /// Like [`Config::allows`], for the records of one group. A subscription's need no entry in `origins`.
    pub fn allows_for(&self, topic: &str, group: Option<&str>) -> Result<(), Forbidden> {
        match group.is_some_and(|group| self.is_subscribed(group, topic)) {
            true => Ok(()),
            false => self.allows(topic, &Catalog::default()),
        }
    }

    /// Whether the router writes dead letters to `topic`. Other teams' topics are named alike.
    pub fn holds_dead_letters(&self, topic: &str) -> bool {
        let of_an_origin = |origin| !self.names.is_fixed(topic) && self.takes_failures_of(origin);
        topic == self.names.shared_dead_letters()
            || topic == self.names.dead_letter_pattern
            || self.names.origin_of(topic).is_some_and(of_an_origin)
    }
}
