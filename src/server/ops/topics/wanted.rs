//! The router's topics as they should be: safe by construction.

use std::time::Duration;

use serde::Serialize;

use super::inventory::*;
use crate::kafka::router::NewTopic;
use crate::protocol::time::millis;
use crate::server::engine::config::{Config, Tier};

/// Kafka's default `max.message.bytes`.
const DEFAULT_MAX_BYTES: usize = 1_048_588;
/// Room for the headers of a hand-over, and as much again for those of a dead letter.
pub const HEADER_ROOM: usize = 64 * 1024;
/// How long every router can be away before a tier loses a record, at the least.
const LEAST_TIER_RETENTION: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Role {
    Tier,
    SharedDeadLetters,
    Pauses,
    Timers,
    TimerState,
    /// Has its origin's partition count and replication.
    DeadLetters {
        origin: String,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Wanted {
    #[serde(flatten)]
    pub topic: NewTopic,
    #[serde(flatten)]
    pub role: Role,
}

/// Without an inventory: for three brokers, and origins that are like the tiers.
pub fn wanted(config: &Config, inventory: Option<&Inventory>) -> Vec<Wanted> {
    let partitions = config.topics.partitions;
    let existing = || inventory.into_iter().flat_map(|found| &found.topics);
    // A broker that is down is not listed, but the tiers' replicas show that it exists.
    let tiers = existing()
        .filter(|(name, _)| config.names.tier_of(name).is_some())
        .map(|(_, tier)| tier.replication());
    let brokers = tiers.chain([inventory.map_or(3, |found| found.brokers.len())]).max().unwrap_or(3);
    let replication = config.topics.replication.unwrap_or(brokers.clamp(1, 3));
    let limits = |room: usize, which: &dyn Fn(&str) -> bool| {
        let chosen = existing().filter(|(name, _)| which(name));
        let largest = chosen.filter_map(|(_, topic)| topic.number::<usize>(MAX_MESSAGE_BYTES)).max();
        largest.unwrap_or(0).max(room).saturating_add(HEADER_ROOM).min(i32::MAX as usize)
    };
    let catalog = inventory.map(Inventory::catalog).unwrap_or_default();
    let tier_bytes = limits(DEFAULT_MAX_BYTES, &|name| config.allows(name, &catalog).is_ok());
    // Whatever a tier has taken, a dead-letter topic must take too.
    let dead_bytes = limits(tier_bytes, &|name| config.names.tier_of(name).is_some());

    let topic = |name: String,
                 partitions: usize,
                 replication: usize,
                 retention: Duration,
                 max_bytes: usize| {
        let settings = [
            (CLEANUP_POLICY, "delete".to_owned()),
            (RETENTION_MS, millis(retention).to_string()),
            (RETENTION_BYTES, "-1".to_owned()),
            (MAX_MESSAGE_BYTES, max_bytes.to_string()),
            (MIN_INSYNC_REPLICAS, if replication >= 3 { "2" } else { "1" }.to_owned()),
            (UNCLEAN_ELECTION, "false".to_owned()),
            (TIMESTAMP_TYPE, "LogAppendTime".to_owned()),
        ];
        NewTopic { name, partitions, replication, settings: settings.map(|(k, v)| (k.to_owned(), v)).into() }
    };
    let dead_letters = |name, partitions, replication| {
        topic(name, partitions, replication, config.dead_letter_retention, dead_bytes)
    };

    let mut all = Vec::new();
    for &tier in &config.table.levels {
        let retention = tier_retention(tier);
        let topic = topic(config.names.tier(tier), partitions, replication, retention, tier_bytes);
        all.push(Wanted { topic, role: Role::Tier });
    }
    let mut shared = vec![config.names.shared_dead_letters()];
    shared.extend(config.names.common_dead_letters().map(str::to_owned));
    shared.dedup();
    for name in shared {
        all.push(Wanted {
            topic: dead_letters(name, partitions, replication),
            role: Role::SharedDeadLetters,
        });
    }
    for origin in config.origins.named.iter().filter(|_| config.names.common_dead_letters().is_none()) {
        let (partitions, replication) = match inventory.map(|found| found.topics.get(origin)) {
            Some(Some(topic)) => (topic.partitions.len(), topic.replication()),
            Some(None) => continue,
            None => (partitions, replication),
        };
        let topic = dead_letters(config.names.dead_letters(origin), partitions, replication);
        all.push(Wanted { topic, role: Role::DeadLetters { origin: origin.clone() } });
    }
    let compacted = |name, more: &[(&str, &str)]| {
        let mut topic = topic(name, 1, replication, Duration::ZERO, DEFAULT_MAX_BYTES);
        let settings = [(CLEANUP_POLICY, "compact"), (RETENTION_MS, "-1")].iter().chain(more);
        topic.settings.extend(settings.map(|&(key, value)| (key.to_owned(), value.to_owned())));
        topic
    };
    all.push(Wanted { topic: compacted(config.names.pauses(), &[]), role: Role::Pauses });
    if config.max_timers > 0 || inventory.is_some_and(|found| found.missing_for_timers(config).is_none()) {
        // Whatever it takes, a tier must take too.
        let max_bytes = tier_bytes - HEADER_ROOM / 2;
        // A cancel must outlast the record that it withdraws.
        let longest = config.table.levels.iter().copied().max().unwrap_or(config.table.entry);
        let timers = topic(config.names.timers(), 1, replication, tier_retention(longest), max_bytes);
        all.push(Wanted { topic: timers, role: Role::Timers });
        // A takeover reads all of it, and only closed segments are compacted.
        let prompt =
            [("segment.bytes", "4194304"), ("segment.ms", "600000"), ("delete.retention.ms", "600000")];
        all.push(Wanted { topic: compacted(config.names.timer_state(), &prompt), role: Role::TimerState });
    }
    all
}

pub(super) fn tier_retention(tier: Tier) -> Duration {
    LEAST_TIER_RETENTION.max(tier.0 * 10)
}
