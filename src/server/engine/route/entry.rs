//! Where and when a record reached a tier.

use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Tier};

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub tier: Tier,
    pub partition: usize,
    pub offset: i64,
    pub time: Time,
}

impl Entry {
    /// A timestamp that is missing or in the future counts as the moment of reading.
    pub fn of(fetched: &Fetched, tier: Tier, partition: usize, now: Time) -> Entry {
        Entry {
            tier,
            partition,
            offset: fetched.offset,
            time: fetched.timestamp.map_or(now, |time| time.min(now)),
        }
    }

    /// For a record that is judged as if it reached the entry tier now.
    pub fn now(config: &Config, now: Time) -> Entry {
        Entry { tier: config.table.entry, time: now, ..Entry::default() }
    }

    pub(super) fn is_limiter(&self, origin: &str, config: &Config, catalog: &Catalog) -> bool {
        let partitions =
            || catalog.get(&config.names.tier(self.tier)).map_or(0, |(_, facts)| facts.writable.len());
        self.tier == config.table.entry
            && limiter_of(origin).checked_rem(partitions()) == Some(self.partition)
    }

    /// From 0 to 1, and the same whoever reads the record, however often.
    pub(super) fn jitter_fraction(&self) -> f64 {
        let place = (self.partition as u64).rotate_right(16) ^ self.offset.unsigned_abs();
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(place).u64(..) ^ self.time.0.unsigned_abs()).f64()
    }
}

/// Modulo the entry tier's partitions, an origin's rate-limit partition.
pub fn limiter_of(origin: &str) -> usize {
    java_hash(origin.as_bytes())
}

/// The hash by which the Java client picks a key's partition.
pub fn java_hash(key: &[u8]) -> usize {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize
}
