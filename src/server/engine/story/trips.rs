//! Joins the copies of a record into trips. A trip starts where an application or a redrive wrote the record.

use std::collections::HashMap;
use std::time::Duration;

use super::event::Place;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::{Contract, Name, foreign, value};
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::route::{Entry, RoutedRecord, admit};

/// A letter has its time from a router's clock, and a copy from a broker's.
const SKEW: Duration = Duration::from_secs(60);

/// A record in one of the router's topics, without its value.
pub struct Copy {
    pub topic: Topic,
    pub place: Place,
    pub time: Time,
    /// The topic's commit says that the router is done with it.
    pub is_finished: bool,
    pub(super) record: Record,
    digest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Tier(Tier),
    Held,
    Timers,
}

pub struct Letter {
    pub id: i64,
    pub time: Time,
    pub acts: Vec<Act>,
    pub(super) record: Record,
    digest: u64,
}

/// What an operator did with a letter.
pub struct Act {
    pub kind: super::Kind,
    pub is_repair: bool,
    pub time: Time,
    pub note: AuditNote,
    pub redrive: Option<i64>,
}

/// A copy as the router reads it.
pub(super) struct Stay<'a> {
    pub copy: &'a Copy,
    pub routed: RoutedRecord,
}

#[derive(Default)]
pub(super) struct Trip<'a> {
    /// None if all that is left of the trip is its letter.
    pub stays: Vec<Stay<'a>>,
    pub letter: Option<&'a Letter>,
}

impl Copy {
    pub fn new(topic: Topic, place: Place, time: Time, is_finished: bool, record: &Record) -> Copy {
        let (record, digest) = lightened(record);
        Copy { topic, place, time, is_finished, record, digest }
    }

    pub fn size(&self) -> usize {
        self.record.size()
    }

    pub(super) fn fetched(&self) -> Fetched {
        Fetched { offset: self.place.offset, timestamp: Some(self.time), record: self.record.clone() }
    }
}

impl Letter {
    pub fn new(id: i64, time: Time, acts: Vec<Act>, record: &Record) -> Letter {
        let (record, digest) = lightened(record);
        let record = foreign::translate(&record).map_or(record, |foreign| foreign.record);
        Letter { id, time, acts, record, digest }
    }
}

/// Without its value, and a hash of what every copy of one trip has alike.
fn lightened(record: &Record) -> (Record, u64) {
    let light = record.with_content(record.key(), None);
    let foreign = foreign::translate(&light);
    let group = Contract::of(foreign.as_ref().map_or(&light, |foreign| &foreign.record)).group();
    let parts = [record.key(), record.value(), group.as_deref().map(str::as_bytes)];
    let digest = parts.into_iter().fold(0, |seed, part| murmur2::murmur64a(part.unwrap_or_default(), seed));
    (light, digest)
}

impl Stay<'_> {
    /// The router wrote it, and not an application.
    pub fn is_hop(&self) -> bool {
        self.routed.handed_over.is_none()
    }

    fn has_origin(&self, origin: Option<&str>) -> bool {
        self.routed.origin.as_deref().zip(origin).is_none_or(|(own, other)| own == other)
    }

    /// How well `next` fits as the copy that the router made of this one, if it can be that.
    fn leads_to(&self, next: &Stay<'_>) -> Option<u8> {
        let (from, to) = (&self.routed, &next.routed);
        let arm = if self.is_hop() { from.note.timer } else { Some(self.copy.place.offset) };
        if !self.has_origin(to.origin.as_deref()) || to.note.timer.is_some() && to.note.timer != arm {
            return None;
        }
        let is_same_try = from.retry_count == to.retry_count;
        match () {
            () if to.note.dead => Some(if from.cause.is_some() || from.note.last { 2 } else { 0 }),
            () if from.note.due == to.note.due => Some(1 + u8::from(is_same_try)),
            // Its due time was made under another configuration, or under a breaker.
            () => (!self.is_hop()
                && next.copy.time <= self.copy.time + from.note.due.since(self.copy.time).max(SKEW))
            .then_some(0),
        }
    }

    fn dies_as(&self, letter: &Letter) -> Option<u8> {
        let headers = Contract::of(&letter.record);
        let is_dying = self.routed.cause.is_some() || self.routed.note.last;
        let count = headers.read(Name::RetryCount, value::count).ok().flatten().unwrap_or(0);
        // These are what the router can decide long after it has read a record.
        let is_late = matches!(
            headers.bytes(Name::DeadLetterCause),
            Some(b"expired" | b"undeliverable" | b"forbidden_origin")
        );
        let is_earlier = self.copy.time <= letter.time + if is_dying { SKEW } else { Duration::ZERO };
        let fits =
            is_earlier && self.has_origin(headers.read(Name::OriginTopic, value::topic).ok().flatten());
        // Under another configuration, a failure may have had no retry left.
        let had_no_retry = self.routed.failure.is_some() && self.routed.retry_count == count + 1;
        match () {
            () if !fits => None,
            () if is_dying => Some(2 + u8::from(self.copy.time <= letter.time)),
            () => (had_no_retry || is_late && self.routed.retry_count == count).then_some(1),
        }
    }
}

/// In the order in which they began.
pub(super) fn join<'a>(copies: &'a [Copy], letters: &'a [Letter], config: &Config) -> Vec<Trip<'a>> {
    let mut stays: Vec<_> = copies.iter().map(|copy| stay(copy, config)).collect();
    // Two copies of one trip can have the same millisecond. The later one is then further on.
    stays.sort_by_key(|it| {
        (
            it.copy.time,
            it.is_hop(),
            it.routed.note.timer.is_none(),
            it.routed.note.retry_at,
            it.copy.topic == Topic::Timers,
        )
    });
    let (mut trips, mut alike) = (Vec::<Trip<'a>>::new(), HashMap::<u64, Vec<usize>>::new());
    let best = |trips: &[Trip<'a>], alike: &[usize], fit: &dyn Fn(&Stay<'a>) -> Option<u8>| {
        let open = alike.iter().filter(|&&index| trips[index].letter.is_none());
        let last = open.filter_map(|&index| Some((trips[index].stays.last()?, index)));
        last.filter_map(|(last, index)| Some((fit(last)?, last.copy.time, index)))
            .max()
            .map(|(.., index)| index)
    };
    for stay in stays {
        let alike = alike.entry(stay.copy.digest).or_default();
        match stay.is_hop().then(|| best(&trips, alike, &|last| last.leads_to(&stay))).flatten() {
            Some(index) => trips[index].stays.push(stay),
            None => {
                alike.push(trips.len());
                trips.push(Trip { stays: vec![stay], letter: None });
            }
        }
    }
    let mut letters = Vec::from_iter(letters);
    letters.sort_by_key(|letter| (letter.time, letter.id));
    for letter in letters {
        let alike = alike.get(&letter.digest).map_or(&[][..], Vec::as_slice);
        match best(&trips, alike, &|last| last.dies_as(letter)) {
            Some(index) => trips[index].letter = Some(letter),
            None => trips.push(Trip { stays: Vec::new(), letter: Some(letter) }),
        }
    }
    trips
}

fn stay<'a>(copy: &'a Copy, config: &Config) -> Stay<'a> {
    let tier = match copy.topic {
        Topic::Tier(tier) => tier,
        Topic::Held => config.table.entry,
        Topic::Timers => Tier::TIMERS,
    };
    let entry = Entry { tier, partition: copy.place.partition, offset: copy.place.offset, time: copy.time };
    Stay { copy, routed: admit(&copy.record, entry, config, &Catalog::default(), copy.time) }
}
