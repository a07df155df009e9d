//! How much of `memory` the records take, and which origins flood it.

use foldhash::HashMap;

use super::window::{Buffered, OriginKey};

/// An origin that holds more than this fraction of `memory` is a flood, unless another holds over twice as much.
const FLOOD_DIVISOR: usize = 8;
/// What librdkafka and the allocator need for a partition. The process's own size includes the first few.
const PARTITION_COST: usize = 32 << 10;
const FREE_PARTITIONS: usize = 64;

/// The cost of every record in a window or in flight.
#[derive(Debug, Default)]
pub struct Memory {
    limit: usize,
    used: usize,
    origins: HashMap<OriginKey, usize>,
}

impl Memory {
    /// Many partitions leave less of `memory` to the records, so that the process stays the same size.
    pub fn set_limit(&mut self, memory: usize, partitions: usize) {
        self.limit = memory - (partitions.saturating_sub(FREE_PARTITIONS) * PARTITION_COST).min(memory / 3);
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn add(&mut self, buffered: &Buffered) {
        self.used += buffered.cost;
        *self.origins.entry(buffered.origin).or_default() += buffered.cost;
    }

    pub fn remove(&mut self, buffered: &Buffered) {
        self.used -= buffered.cost;
        let cost = self.origins.get_mut(&buffered.origin).expect("it was added");
        *cost -= buffered.cost;
        if *cost == 0 {
            self.origins.remove(&buffered.origin);
        }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn is_short(&self) -> bool {
        self.used > self.limit / 4 * 3
    }

    pub fn is_flood(&self, origin: OriginKey) -> bool {
        self.origins.get(&origin).is_some_and(|&cost| {
            cost > self.limit / FLOOD_DIVISOR
                && (3 * cost >= self.used || self.origins.values().all(|&other| other <= 2 * cost))
        })
    }

    pub fn floods(&self) -> Vec<OriginKey> {
        self.origins.keys().copied().filter(|&origin| self.is_flood(origin)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_partitions_take_up_to_a_third() {
        let limits = [64, 64 + 128, 10_000].map(|partitions| {
            let mut memory = Memory::default();
            memory.set_limit(64 << 20, partitions);
            memory.limit() >> 20
        });
        assert_eq!(limits, [64, 60, 42]);
    }
}
