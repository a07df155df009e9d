//! The router's topics as they should be: safe by construction.

use std::time::Duration;

use serde::Serialize;

use super::inventory::Inventory;
use crate::kafka::router::{NewTopic, TopicSettings};
use crate::protocol::time::millis;
use crate::server::engine::config::topics::*;
use crate::server::engine::config::{Config, Tier};

/// Kafka's default `max.message.bytes`.
const DEFAULT_MAX_BYTES: usize = 1_048_588;
/// Room for the headers of a hand-over, and as much again for those of a dead letter.
pub const HEADER_ROOM: usize = 64 * 1024;
/// What a tier leaves for a dead letter's headers, where the cluster caps both topics.
const LEAST_HEADER_ROOM: usize = 4096;
const DEAD_LETTER_RETENTION: Duration = Duration::from_secs(7 * 86_400);
/// With less, a dead letter can be gone before anyone has looked.
const LEAST_DEAD_LETTER_RETENTION: Duration = Duration::from_secs(86_400);
/// Only the newest notes on breakers and subscriptions are ever read.
const NOTES_RETENTION: Duration = Duration::from_secs(3600);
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
    Breakers,
    Held,
    Suspects,
    Subscriptions,
    /// A subscription's retries and redrives of one topic.
    Return,
    /// Has its origin's partition count and replication.
    DeadLetters {
        origin: String,
    },
}

impl Role {
    /// Records wait in it, and are timed by its timestamps.
    pub(super) fn waits(&self) -> bool {
        matches!(self, Role::Tier | Role::Timers)
    }

    pub(super) fn is_compacted(&self) -> bool {
        matches!(self, Role::Pauses | Role::TimerState)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Wanted {
    #[serde(flatten)]
    pub topic: NewTopic,
    #[serde(flatten)]
    pub role: Role,
    /// If the cluster allows less than its `retention.ms`, this much will do.
    #[serde(skip)]
    pub least_retention_ms: i64,
}

/// Without an inventory: for three brokers, and origins that are like the tiers.
pub fn wanted(config: &Config, inventory: Option<&Inventory>) -> Vec<Wanted> {
    wanted_within(config, inventory, None)
}

/// For a cluster with this `cap` on `max.message.bytes`.
pub(super) fn wanted_within(
    config: &Config,
    inventory: Option<&Inventory>,
    cap: Option<usize>,
) -> Vec<Wanted> {
    let (names, sizes) = (&config.names, Sizes::new(config, inventory, cap));
    let usual = (config.topics.partitions, replication(config, inventory));
    let single = (1, usual.1);
    let mut all = Vec::new();
    for &tier in &config.table.levels {
        let settings =
            [(RETENTION_MS, tier_retention_ms(config, tier)), (MAX_MESSAGE_BYTES, sizes.tier as i64)];
        let least_retention_ms = tier.least_retention_ms();
        all.push(Wanted {
            least_retention_ms,
            ..topic(config, names.tier(tier), Role::Tier, usual, &settings)
        });
    }

    let retention = config.dead_letter_retention.map(millis).or(chosen(config, RETENTION_MS));
    let retention = retention.unwrap_or(millis(DEAD_LETTER_RETENTION));
    let dead = [(RETENTION_MS, retention), (MAX_MESSAGE_BYTES, sizes.dead_letters as i64)];
    let mut shared = vec![names.shared_dead_letters()];
    shared.extend(names.common_dead_letters().map(str::to_owned));
    shared.dedup();
    all.extend(shared.into_iter().map(|name| topic(config, name, Role::SharedDeadLetters, usual, &dead)));
    for origin in config.named_origins().into_iter().filter(|_| names.common_dead_letters().is_none()) {
        let shape = match inventory.map(|found| found.topics.get(origin)) {
            Some(Some(topic)) => (topic.partitions.len(), topic.replication().unwrap_or(usual.1)),
            Some(None) => continue,
            None => usual,
        };
        let role = Role::DeadLetters { origin: origin.to_owned() };
        all.push(topic(config, names.dead_letters(origin), role, shape, &dead));
    }

    let compacted = [(RETENTION_MS, -1), (MAX_MESSAGE_BYTES, sizes.compacted as i64)];
    all.push(topic(config, names.pauses(), Role::Pauses, single, &compacted));
    if config.max_timers > 0 || inventory.is_some_and(|found| found.missing_for_timers(config).is_none()) {
        // A cancel must outlast the record that it withdraws.
        let longest = config.table.levels.iter().copied().max().unwrap_or(config.table.entry);
        // Whatever it takes, a tier must take too.
        let max_bytes = (sizes.tier - HEADER_ROOM / 2) as i64;
        let settings = [(RETENTION_MS, tier_retention_ms(config, longest)), (MAX_MESSAGE_BYTES, max_bytes)];
        let least_retention_ms = longest.least_retention_ms();
        all.push(Wanted {
            least_retention_ms,
            ..topic(config, names.timers(), Role::Timers, single, &settings)
        });
        // A takeover reads all of it, and only closed segments are compacted.
        let prompt = [("segment.bytes", 4 << 20), ("segment.ms", 600_000), ("delete.retention.ms", 600_000)];
        all.push(topic(
            config,
            names.timer_state(),
            Role::TimerState,
            single,
            &[&compacted[..], &prompt].concat(),
        ));
    }
    if config.policies.have_a_breaker() {
        let notes = [(RETENTION_MS, millis(NOTES_RETENTION))];
        all.push(topic(config, names.breakers(), Role::Breakers, single, &notes));
    }
    for (group, subscription) in &config.subscriptions {
        let retention = tier_retention_ms(config, config.table.entry);
        let settings = [(RETENTION_MS, retention), (MAX_MESSAGE_BYTES, sizes.dead_letters as i64)];
        // With more partitions, Kafka could give one router all of these and another all of the topic's own.
        let returns = subscription.topics.iter().map(|origin| names.return_topic(group, origin));
        all.extend(returns.map(|name| topic(config, name, Role::Return, single, &settings)));
    }
    if !config.subscriptions.is_empty() {
        let notes = [(RETENTION_MS, millis(NOTES_RETENTION))];
        all.push(topic(config, names.subscriptions(), Role::Subscriptions, single, &notes));
    }
    // These are last, because a service that limits the number of topics should refuse them first.
    if config.topics.held {
        let retention = tier_retention_ms(config, config.table.entry);
        let settings = [(RETENTION_MS, retention), (MAX_MESSAGE_BYTES, sizes.tier as i64)];
        let least_retention_ms = config.table.entry.least_retention_ms();
        all.push(Wanted { least_retention_ms, ..topic(config, names.held(), Role::Held, single, &settings) });
    }
    let notes = [(RETENTION_MS, millis(LEAST_DEAD_LETTER_RETENTION))];
    all.push(topic(config, names.suspects(), Role::Suspects, single, &notes));
    all
}

/// Its `own` retention and size have taken `[topics.settings]` into account already.
fn topic(
    config: &Config,
    name: String,
    role: Role,
    (partitions, replication): (usize, usize),
    own: &[(&str, i64)],
) -> Wanted {
    let common = [
        (CLEANUP_POLICY, if role.is_compacted() { "compact" } else { "delete" }),
        (RETENTION_BYTES, "-1"),
        (MIN_INSYNC_REPLICAS, if replication >= 3 { "2" } else { "1" }),
        (UNCLEAN_ELECTION, "false"),
        (TIMESTAMP_TYPE, "LogAppendTime"),
    ];
    let mut settings: TopicSettings = common.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    settings.extend(own.iter().map(|(key, value)| ((*key).to_owned(), value.to_string())));
    for (key, value) in &config.topics.settings {
        match value {
            Some(_) if [CLEANUP_POLICY, RETENTION_MS, MAX_MESSAGE_BYTES].contains(&key.as_str()) => None,
            Some(value) => settings.insert(key.clone(), value.clone()),
            None => settings.remove(key),
        };
    }
    let least_retention_ms = millis(LEAST_DEAD_LETTER_RETENTION);
    Wanted { topic: NewTopic { name, partitions, replication, settings }, role, least_retention_ms }
}

/// A number from `[topics.settings]`.
fn chosen<T: std::str::FromStr>(config: &Config, key: &str) -> Option<T> {
    config.topics.settings.get(key)?.as_ref()?.parse().ok()
}

fn replication(config: &Config, inventory: Option<&Inventory>) -> usize {
    // A broker that is down is not listed, but the tiers' replicas show that it exists.
    let topics = inventory.into_iter().flat_map(|found| &found.topics);
    let tiers = topics.filter_map(|(name, topic)| config.names.tier_of(name).and(topic.replication()));
    let brokers = tiers.fold(inventory.map_or(3, |found| found.brokers.len()), usize::max);
    config.topics.replication.unwrap_or(brokers.clamp(1, 3))
}

/// Each kind of topic's `max.message.bytes`.
struct Sizes {
    tier: usize,
    dead_letters: usize,
    compacted: usize,
}

impl Sizes {
    fn new(config: &Config, inventory: Option<&Inventory>, cap: Option<usize>) -> Sizes {
        let above = |least: usize, which: &dyn Fn(&str) -> bool| {
            let topics =
                inventory.into_iter().flat_map(|found| &found.topics).filter(|(name, _)| which(name));
            let sizes = topics.filter_map(|(_, topic)| topic.number::<usize>(MAX_MESSAGE_BYTES));
            sizes.fold(least, usize::max).saturating_add(HEADER_ROOM).min(i32::MAX as usize)
        };
        let (catalog, chosen) =
            (inventory.map(Inventory::catalog).unwrap_or_default(), chosen(config, MAX_MESSAGE_BYTES));
        let fails =
            |name: &str| config.allows(name, &catalog).is_ok() || config.subscribed().any(|it| it == name);
        let tier = chosen.unwrap_or_else(|| above(DEFAULT_MAX_BYTES, &fails));
        // Whatever a tier has taken, a dead-letter topic must take too.
        let dead_letters = above(tier, &|name| config.names.tier_of(name).is_some());
        let cap = cap.unwrap_or(usize::MAX);
        Sizes {
            tier: tier.min(cap - LEAST_HEADER_ROOM),
            dead_letters: dead_letters.min(cap),
            compacted: chosen.unwrap_or(DEFAULT_MAX_BYTES).min(cap),
        }
    }
}

fn tier_retention_ms(config: &Config, tier: Tier) -> i64 {
    chosen(config, RETENTION_MS).unwrap_or(millis(tier_retention(tier)))
}

pub(super) fn tier_retention(tier: Tier) -> Duration {
    LEAST_TIER_RETENTION.max(tier.0 * 10)
}
