//! How much is on its way to each destination, which is one partition of a topic, and which destinations are slow.
//!
//! A slow destination is written to by producers and transactions of its own kind, and all slow ones
//! share a fixed room. So it takes neither the time nor the memory of the others.

use std::time::Duration;

use foldhash::HashMap;

use crate::protocol::time::Tick;
use crate::server::engine::catalog::Topic;
use crate::server::engine::route::{Move, Step};

/// A destination that takes longer than this to answer is slow.
pub const SLOW: Duration = Duration::from_millis(500);
/// Late answers that are no further apart than this belong to one incident.
const INCIDENT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Loads {
    topics: HashMap<Topic, TopicLoad>,
    pub in_flight: usize,
    /// The part of that which is being deferred.
    pub deferring: usize,
    /// The cost of all slow destinations together.
    slow_cost: usize,
    /// The first topic to answer late, and when it last did.
    suspect: Option<(Topic, Tick)>,
}

#[derive(Debug, Default)]
struct TopicLoad {
    in_flight: usize,
    partitions: Vec<Load>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub in_flight: usize,
    /// Its writes in flight were made as those of a slow destination.
    pub in_flight_slow: bool,
    /// The cost of the due records that wait for those writes, or for a slow transaction.
    pub aside: usize,
    pub slow: bool,
}

impl Load {
    fn slow_cost(&self) -> usize {
        if self.slow { self.in_flight + self.aside } else { 0 }
    }
}

impl Loads {
    pub fn of(&self, topic: &str, partition: usize) -> Load {
        self.topics.get(topic).and_then(|load| load.partitions.get(partition)).copied().unwrap_or_default()
    }

    /// Whether the topic's prompt partitions have `room` in flight.
    pub fn is_full(&self, topic: &str, room: usize) -> bool {
        self.topics.get(topic).is_some_and(|TopicLoad { in_flight, partitions }| {
            *in_flight >= room
                && partitions.iter().filter(|it| !it.slow).map(|it| it.in_flight).sum::<usize>() >= room
        })
    }

    /// Whether it is slow and has its share of `room`. As much again is kept for each one's first record, which
    /// shows when it has recovered.
    pub fn is_congested(&self, topic: &str, partition: usize, room: usize) -> bool {
        let load = if self.slow_cost > 0 { self.of(topic, partition) } else { Load::default() };
        let cost = load.slow_cost();
        load.slow && (cost >= room / 4 || self.slow_cost >= if cost > 0 { room } else { 2 * room })
    }

    pub fn begin(&mut self, to: &Step, cost: usize, slow: bool) {
        self.deferring += if to.kind == Move::Defer { cost } else { 0 };
        self.change(to, |load| (load.in_flight, load.in_flight_slow) = (load.in_flight + cost, slow));
    }

    pub fn end(&mut self, to: &Step, cost: usize) -> Load {
        self.deferring -= if to.kind == Move::Defer { cost } else { 0 };
        self.change(to, |load| load.in_flight -= cost)
    }

    pub fn set_aside(&mut self, to: &Step, cost: usize) {
        self.change(to, |load| load.aside += cost);
    }

    /// No record is aside any more.
    pub fn recall(&mut self) {
        for load in self.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
            let aside = std::mem::take(&mut load.aside);
            self.slow_cost -= if load.slow { aside } else { 0 };
        }
    }

    pub fn set_slow(&mut self, to: &Step, slow: bool) {
        self.change(to, |load| load.slow = slow);
    }

    /// Whether a late acknowledgement is its topic's own fault. A broker answers in order, so a write that was
    /// sent before the first late topic's last answer may only have waited behind it.
    pub fn blames(&mut self, late: &Topic, sent: Tick, now: Tick) -> bool {
        match &self.suspect {
            Some((topic, at)) if topic != late && now < *at + INCIDENT => sent >= *at,
            _ => {
                self.suspect = Some((late.clone(), now));
                true
            }
        }
    }

    pub fn forget_idle(&mut self, exists: impl Fn(&str) -> bool) {
        self.topics.retain(|topic, load| {
            load.partitions.iter().any(|it| it.in_flight + it.aside > 0 || it.slow && exists(topic))
        });
    }

    fn change(&mut self, to: &Step, change: impl FnOnce(&mut Load)) -> Load {
        let TopicLoad { in_flight, partitions } = self.topics.entry(to.topic.clone()).or_default();
        partitions.resize(partitions.len().max(to.partition + 1), Load::default());
        let load = &mut partitions[to.partition];
        let before = *load;
        change(load);
        *in_flight = *in_flight + load.in_flight - before.in_flight;
        self.in_flight = self.in_flight + load.in_flight - before.in_flight;
        self.slow_cost = self.slow_cost + load.slow_cost() - before.slow_cost();
        *load
    }
}
