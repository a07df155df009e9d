//! A write, and what routing needs to know about the topics that it may write to.

use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Move {
    Deliver,
    Hop,
    /// A hop in place of a write that could not be made.
    Defer,
    /// A hop to the partition that counts its origin's deliveries.
    ToLimiter,
    /// A hop on the way to a slot under `max_rate`.
    Throttle,
    /// A hop, or a write to the held topic, because of a pause or a breaker.
    Hold,
    DeadLetter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: Move,
    pub topic: Topic,
    pub partition: usize,
    /// It can wait for a full batch without making its record late.
    pub batched: bool,
}

/// Why a topic should not be written to now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    /// It does not exist, or the router may not write to it.
    Missing,
    /// It does not answer.
    Unavailable,
    /// It has refused this very record.
    Refused,
}

pub trait Destinations {
    fn catalog(&self) -> &Catalog;
    /// When the catalog was read.
    fn catalog_time(&self) -> Time;
    /// Whether `topic` can be tried, and if so which of its partitions can.
    fn open(&self, topic: &str) -> Result<(&Topic, &[bool]), Closed>;
    fn is_slow(&self, _topic: &str, _partition: usize) -> bool {
        false
    }
    /// Whether to defer what a congested partition has no room for. If not, it waits where it is.
    fn takes_overflow(&self) -> bool {
        true
    }
    /// Whether a partition is slow, and has all that it may have for now.
    fn is_congested(&self, _topic: &str, _partition: usize) -> bool {
        false
    }
}

/// For a writer that knows nothing else.
impl Destinations for Catalog {
    fn catalog(&self) -> &Catalog {
        self
    }

    fn catalog_time(&self) -> Time {
        Time::default()
    }

    fn open(&self, topic: &str) -> Result<(&Topic, &[bool]), Closed> {
        self.get(topic).map(|(topic, facts)| (topic, &facts.writable[..])).ok_or(Closed::Missing)
    }
}

pub(super) fn overflows(topic: &str, partition: usize, destinations: &impl Destinations) -> bool {
    destinations.is_congested(topic, partition) && destinations.takes_overflow()
}
