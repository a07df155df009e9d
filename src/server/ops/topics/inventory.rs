//! The cluster's topics as they are.

use std::collections::{BTreeMap, BTreeSet};

use crate::kafka;
use crate::kafka::router::{Cluster, PartitionState, TopicSettings};
use crate::server::engine::catalog::{Catalog, TopicFacts};
use crate::server::engine::config::topics::*;
use crate::server::engine::config::{Config, Names, Tier};

/// The router's own topics and its origins, as far as this principal may see them.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub brokers: Vec<i32>,
    pub topics: BTreeMap<String, TopicState>,
}

#[derive(Clone, Debug, Default)]
pub struct TopicState {
    pub partitions: Vec<PartitionState>,
    /// `None` if this principal may not read them. A service may hide some, or all.
    pub settings: Option<TopicSettings>,
    /// It belongs to routers with another prefix.
    pub other_routers: bool,
}

impl Inventory {
    pub fn take(cluster: &Cluster, config: &Config) -> Result<Inventory, kafka::Error> {
        Inventory::default().refreshed(cluster, config)
    }

    /// Reads every topic's partitions again, but only the settings that are not known yet.
    pub fn refreshed(&self, cluster: &Cluster, config: &Config) -> Result<Inventory, kafka::Error> {
        let mut layout = cluster.layout()?;
        let is_sign = |name: &&String| name.ends_with("_pauses") || name.ends_with("_dlq");
        let signs: BTreeSet<_> = layout.topics.keys().filter(is_sign).cloned().collect();
        let is_origin = |name: &str| config.takes_failures_of(name);
        layout.topics.retain(|name, _| match config.names.origin_of(name) {
            // Other teams' dead-letter topics are named alike.
            Some(origin) if !config.names.is_fixed(name) => is_origin(origin),
            _ => config.names.is_own(name) || is_origin(name),
        });
        let known = |name: &str| self.topics.get(name).and_then(|topic| topic.settings.as_ref());
        let unknown: Vec<&str> =
            layout.topics.keys().map(String::as_str).filter(|name| known(name).is_none()).collect();
        let mut read = cluster.topic_settings(&unknown)?;
        let topics = layout.topics.into_iter().map(|(name, partitions)| {
            let settings = read.remove(&name).or_else(|| known(&name).cloned());
            let mut topic = TopicState { partitions, settings, other_routers: false };
            // A name alone, such as `metrics_5m`, proves nothing. Every router has these two topics as well.
            let owner = Names::of_owner(&name).filter(|owner| owner.prefix != config.names.prefix);
            topic.other_routers = owner.is_some_and(|owner| {
                let waits = owner.tier_of(&name).is_some() || name == owner.timers();
                let found =
                    [owner.pauses(), owner.shared_dead_letters()].into_iter().filter(|it| signs.contains(it));
                found.count() >= if waits && topic.stamps_records() == Some(true) { 1 } else { 2 }
            });
            (name, topic)
        });
        Ok(Inventory { brokers: layout.brokers, topics: topics.collect() })
    }

    /// The tiers to serve: the table's, and any other that still has a topic. A topic on
    /// `CreateTime` was never a tier, whatever its name.
    pub fn tiers(&self, config: &Config) -> BTreeSet<Tier> {
        let topics = self.topics.iter().filter(|(_, topic)| topic.stamps_records() != Some(false));
        topics
            .filter_map(|(name, _)| config.names.tier_of(name))
            .chain(config.table.levels.iter().copied())
            .collect()
    }

    /// The first tier of the table that has no topic.
    pub fn missing_tier(&self, config: &Config) -> Option<String> {
        config.tier_topics().find(|name| !self.topics.contains_key(name))
    }

    pub fn missing_for_timers(&self, config: &Config) -> Option<String> {
        [config.names.timers(), config.names.timer_state()]
            .into_iter()
            .find(|name| !self.topics.contains_key(name))
    }

    pub fn catalog(&self) -> Catalog {
        self.topics.iter().map(|(name, topic)| (name.as_str().into(), topic.facts())).collect()
    }
}

impl TopicState {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.as_ref()?.get(key).map(String::as_str)
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.setting(key)?.parse().ok()
    }

    /// Whether it has `LogAppendTime`, if that is known.
    pub fn stamps_records(&self) -> Option<bool> {
        self.setting(TIMESTAMP_TYPE).map(|kind| kind == "LogAppendTime")
    }

    pub fn is_compacted(&self) -> bool {
        self.setting(CLEANUP_POLICY).is_some_and(|policy| policy.contains("compact"))
    }

    /// Of its least replicated partition. Event Hubs shows no replicas.
    pub fn replication(&self) -> Option<usize> {
        self.partitions.iter().map(|partition| partition.replicas).min().filter(|&replicas| replicas > 0)
    }

    pub fn facts(&self) -> TopicFacts {
        let needed = self.number(MIN_INSYNC_REPLICAS).unwrap_or(1);
        let writable =
            |state: &PartitionState| state.leader.is_some() && state.in_sync >= state.replicas.min(needed);
        TopicFacts {
            writable: self.partitions.iter().map(writable).collect(),
            compacted: self.is_compacted(),
            other_routers: self.other_routers,
            max_bytes: self.number(MAX_MESSAGE_BYTES),
        }
    }
}

pub fn require_topic(cluster: &Cluster, topic: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        cluster.has_topic(topic)?,
        "{topic} does not exist or may not be seen; create it with `retry-router setup`"
    );
    Ok(())
}
