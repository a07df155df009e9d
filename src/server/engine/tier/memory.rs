//! How much of `memory` the records take, and which origins flood it.

use foldhash::HashMap;

use super::window::{Buffered, OriginKey};

/// An origin that holds more than this fraction of `memory` is a flood.
const FLOOD_DIVISOR: usize = 8;

/// The cost of every record in a window or in flight.
#[derive(Debug, Default)]
pub struct Memory {
    pub limit: usize,
    used: usize,
    origins: HashMap<OriginKey, usize>,
}

impl Memory {
    pub fn new(limit: usize) -> Memory {
        Memory { limit, ..Memory::default() }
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
        self.origins.get(&origin).is_some_and(|&cost| cost > self.limit / FLOOD_DIVISOR)
    }

    pub fn floods(&self) -> Vec<OriginKey> {
        self.origins.keys().copied().filter(|&origin| self.is_flood(origin)).collect()
    }
}
