//! The simulated cluster: tier logs with gaps, commits, and topics that misbehave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use crate::kafka::state::{ErrorClass, ProducerKind, RequestError};
use crate::protocol::ledger::Commit;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, Topic, TopicFacts};
use crate::server::engine::config::Config;
use crate::server::engine::tier::{TierPartition, Write};

pub const PARTITIONS: usize = 3;
/// Always there.
pub const STEADY: &str = "orders";
/// Goes down, and has no dead-letter topic of its own.
pub const FLAKY: &str = "flaky";
/// Refuses large records, and at times their batch mates.
pub const SMALL: &str = "small";
pub const SMALL_LIMIT: usize = 100;
/// Listed, but the router may not write to it.
pub const DENIED: &str = "denied";
pub const MISSING: &str = "missing";
pub const HELD: &str = "retry_held";
pub const TIMERS: &str = "retry_timers";

#[derive(Default)]
pub struct Log {
    pub records: Vec<Fetched>,
    pub end: i64,
    pub commit: Option<Commit>,
}

impl Log {
    pub fn from(&self, offset: i64) -> &[Fetched] {
        &self.records[self.records.partition_point(|record| record.offset < offset)..]
    }
}

pub struct Broker {
    pub logs: BTreeMap<TierPartition, Log>,
    pub catalog: Arc<Catalog>,
    /// Topics that do not answer.
    pub down: BTreeSet<Topic>,
    /// How long [`FLAKY`] takes to answer.
    pub slowness: Duration,
    pub commits_fail: bool,
    /// Until then the groups say that they have no commits.
    pub forgetful_until: Time,
    pub metadata_limit: usize,
    /// Of each transactional id: a router, its life, and one of its producers.
    pub epochs: BTreeMap<(usize, u64, usize), u64>,
}

impl Broker {
    pub fn new(config: &Config) -> Broker {
        let tiers = config.table.levels.iter();
        let sources =
            tiers.flat_map(|&tier| (0..PARTITIONS).map(move |partition| TierPartition { tier, partition }));
        Broker {
            logs: sources.map(|source| (source, Log::default())).collect(),
            catalog: Broker::catalog(config, |_| true),
            down: BTreeSet::new(),
            slowness: Duration::ZERO,
            commits_fail: false,
            forgetful_until: Time::default(),
            metadata_limit: 4096,
            epochs: BTreeMap::new(),
        }
    }

    pub fn catalog(config: &Config, listed: impl Fn(&String) -> bool) -> Arc<Catalog> {
        let others =
            [STEADY, FLAKY, SMALL, DENIED, "orders.dlq", "retry_dlq", TIMERS, HELD].map(str::to_owned);
        let facts = TopicFacts { writable: vec![true; PARTITIONS], ..TopicFacts::default() };
        Arc::new(
            config
                .tier_topics()
                .chain(others)
                .filter(listed)
                .map(|name| (name.into(), facts.clone()))
                .collect(),
        )
    }

    pub fn delay(&self, write: &Write) -> Duration {
        if *write.topic == *FLAKY { self.slowness } else { Duration::ZERO }
    }

    /// `None` if it does not answer.
    pub fn judge(&self, write: &Write, rng: &mut Rng) -> Option<Result<(), RequestError>> {
        let too_large = write.record.value().is_some_and(|value| value.len() > SMALL_LIMIT);
        let class = match &*write.topic {
            topic if self.down.contains(topic) => return None,
            DENIED => ErrorClass::Forbidden,
            SMALL if too_large || write.producer != ProducerKind::Alone && rng.bool() => ErrorClass::Refused,
            _ => return Some(Ok(())),
        };
        Some(Err(RequestError::new(class, "refused")))
    }

    /// Appends to a tier, at times followed by offsets that hold no record.
    pub fn append(&mut self, source: TierPartition, record: Record, now: Time, rng: &mut Rng) {
        let log = self.logs.get_mut(&source).expect("the router writes only to partitions that exist");
        log.records.push(Fetched { offset: log.end, timestamp: Some(now), record });
        log.end += 1 + [0, 0, 0, 0, 0, 1, 3, 30_000][rng.usize(..8)];
    }

    pub fn is_drained(&self) -> bool {
        self.logs.values().all(|log| log.commit.as_ref().map_or(0, |commit| commit.offset) >= log.end)
    }
}
