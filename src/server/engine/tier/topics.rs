//! The topics being written to, and which ones to leave alone.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::loads::Loads;
use crate::protocol::time::{Now, Tick, Time, doubled};
use crate::server::engine::catalog::{Catalog, Topic};
use crate::server::engine::route::{Closed, Destinations};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// Short, because a topic that has failed is tried apart from the others.
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
/// Well inside the grace for a missing origin, so that no record gives up on an old refusal.
const LONGEST_DENIED_BACKOFF: Duration = Duration::from_secs(4);

#[derive(Debug, Default)]
pub struct Topics {
    catalog: Arc<Catalog>,
    catalog_read: Now,
    pub loads: Loads,
    backoffs: HashMap<Topic, Backoff>,
    /// Topics that have failed, or may have, and have not taken a write since.
    isolated: HashSet<Topic>,
}

/// A topic whose write failed. It gets no more until it has waited and, if it was missing, the catalog
/// has been read again.
#[derive(Debug)]
struct Backoff {
    why: Closed,
    since: Tick,
    failures: u32,
}

impl Topics {
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn set_catalog(&mut self, catalog: Arc<Catalog>, now: Now) {
        self.backoffs.retain(|_, backoff| now.tick < backoff.since + FORGOTTEN_AFTER);
        self.isolated.retain(|topic| catalog.get(topic).is_some());
        self.loads.forget_idle(|topic| catalog.get(topic).is_some());
        (self.catalog, self.catalog_read) = (catalog, now);
    }

    pub fn is_isolated(&self, topic: &str) -> bool {
        !self.isolated.is_empty() && self.isolated.contains(topic)
    }

    pub fn isolate(&mut self, topic: &Topic) {
        self.isolated.insert(topic.clone());
    }

    pub fn succeeded(&mut self, topic: &str) {
        if !self.isolated.is_empty() {
            self.isolated.remove(topic);
        }
    }

    /// Takes note that a write begun at `sent` failed. Those that failed with it count once.
    pub fn back_off(&mut self, topic: &Topic, why: Closed, sent: Tick, now: Tick) {
        let failures = match self.backoffs.get(topic) {
            Some(backoff) if sent <= backoff.since => backoff.failures,
            Some(backoff) => backoff.failures + 1,
            None => 0,
        };
        self.isolate(topic);
        self.backoffs.insert(topic.clone(), Backoff { why, since: now, failures });
    }

    /// The topics as one record finds them.
    pub fn for_record<'a>(&'a self, refused_by: &'a [Topic], room: Room, now: Tick) -> View<'a> {
        View { topics: self, refused_by, room, now, needs_refresh: false.into() }
    }
}

/// How much may be in flight.
#[derive(Clone, Copy)]
pub struct Room {
    /// To one topic, and to all slow destinations together.
    pub topic: usize,
    /// Of the records that slow destinations have no room for.
    pub deferring: usize,
}

pub struct View<'a> {
    topics: &'a Topics,
    refused_by: &'a [Topic],
    room: Room,
    now: Tick,
    /// A newer catalog might have given another answer.
    pub needs_refresh: std::cell::Cell<bool>,
}

impl View<'_> {
    fn lookup(&self, topic: &str) -> Result<(&Topic, &[bool]), Closed> {
        let Topics { catalog, catalog_read, backoffs, .. } = self.topics;
        let (topic, facts) = catalog.get(topic).ok_or(Closed::Missing)?;
        if let Some(backoff) = backoffs.get(topic) {
            let missing = backoff.why == Closed::Missing;
            let longest = if missing { LONGEST_DENIED_BACKOFF } else { LONGEST_BACKOFF };
            let waited = self.now >= backoff.since + doubled(FIRST_BACKOFF, backoff.failures, longest);
            if !waited || missing && catalog_read.tick <= backoff.since {
                return Err(backoff.why);
            }
        }
        Ok((topic, &facts.writable))
    }
}

impl Destinations for View<'_> {
    fn catalog(&self) -> &Catalog {
        &self.topics.catalog
    }

    fn catalog_time(&self) -> Time {
        self.topics.catalog_read.wall
    }

    fn open(&self, topic: &str) -> Result<(&Topic, &[bool]), Closed> {
        if self.refused_by.iter().any(|refused| **refused == *topic) {
            return Err(Closed::Refused);
        }
        let found = self.lookup(topic);
        if !found.is_ok_and(|(_, writable)| !writable.contains(&false)) {
            self.needs_refresh.set(true);
        }
        found
    }

    fn is_slow(&self, topic: &str, partition: usize) -> bool {
        self.topics.loads.of(topic, partition).slow
    }

    fn takes_overflow(&self) -> bool {
        self.topics.loads.deferring < self.room.deferring
    }

    fn is_congested(&self, topic: &str, partition: usize) -> bool {
        self.topics.loads.is_congested(topic, partition, self.room.topic)
    }
}
