//! Joins the copies of a record into trips. A trip starts where an application or a redrive wrote the record.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::event::Place;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::{Contract, HopNote, Name, foreign, value};
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::protocol::timer_state::Key;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::route::{Entry, RoutedRecord, admit};

/// A letter has its time from a router's clock, and a copy from a broker's.
const SKEW: Duration = Duration::from_secs(60);
/// Clocks that are kept in time differ by less.
const CLOSE_SKEW: Duration = Duration::from_millis(50);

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

/// How well a trip fits what may be its next copy or its letter. Of equal ones, the latest is taken.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Possible,
    Likely,
    Good,
    /// With how far the trip is. Two records that are alike in everything take turns.
    Exact(Reverse<usize>),
    /// The same for a timer that the leader has read. A replaced one can be alike too, and goes no further.
    Timer,
}

impl Copy {
    pub fn new(topic: Topic, place: Place, time: Time, is_finished: bool, record: &Record) -> Copy {
        let (record, digest) = lightened(record);
        Copy { topic, place, time, is_finished, record, digest }
    }

    pub fn size(&self) -> usize {
        self.record.size()
    }

    /// If it is a timer that waits in a tier: the offset of its arm, and the timer.
    pub fn timer(&self) -> Option<(i64, Key)> {
        let note = Contract::of(&self.record).read(Name::RetryHop, HopNote::parse).ok()??;
        Some((note.timer.filter(|_| self.topic != Topic::Timers)?, Key::of(&self.record).ok()?))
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
    fn leads_to(&self, place: usize, next: &Stay<'_>) -> Option<Fit> {
        let (from, to) = (&self.routed, &next.routed);
        let arm = if self.is_hop() { from.note.timer } else { Some(self.copy.place.offset) };
        if !self.has_origin(to.origin.as_deref()) || to.note.timer.is_some() && to.note.timer != arm {
            return None;
        }
        if to.note.dead {
            return Some(if from.cause.is_some() || from.note.last { Fit::Good } else { Fit::Possible });
        }
        if from.note.due == to.note.due {
            return Some(match (from.retry_count == to.retry_count, self.copy.topic) {
                (true, Topic::Timers) => Fit::Timer,
                (true, _) => Fit::Exact(Reverse(place)),
                (false, _) => Fit::Likely,
            });
        }
        // Its due time may have been made under another configuration, or under a breaker.
        let is_in_time = next.copy.time <= from.note.due.max(self.copy.time + SKEW);
        (!self.is_hop() && is_in_time).then_some(Fit::Possible)
    }

    fn dies_as(&self, letter: &Letter) -> Option<Fit> {
        let headers = Contract::of(&letter.record);
        let is_dying = self.routed.cause.is_some() || self.routed.note.last;
        let count = headers.read(Name::RetryCount, value::count).ok().flatten().unwrap_or(0);
        // These are what the router can decide long after it has read a record.
        let is_late = matches!(
            headers.bytes(Name::DeadLetterCause),
            Some(b"expired" | b"undeliverable" | b"forbidden_origin")
        );
        // Under another configuration, a failure may have had no retry left.
        let had_no_retry = self.routed.failure.is_some() && self.routed.retry_count == count + 1;
        let fits = (is_dying || had_no_retry || is_late && self.routed.retry_count == count)
            && self.copy.time <= letter.time + if is_dying || is_late { SKEW } else { Duration::ZERO }
            && self.has_origin(headers.read(Name::OriginTopic, value::topic).ok().flatten());
        fits.then_some(match (is_dying, self.copy.time <= letter.time + CLOSE_SKEW) {
            (true, true) => Fit::Good,
            (true, false) | (false, true) => Fit::Likely,
            (false, false) => Fit::Possible,
        })
    }
}

/// In the order in which they began, after those of which only a letter is left.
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
    let best = |trips: &[Trip<'a>], alike: &[usize], fit: &dyn Fn(&Stay<'a>, usize) -> Option<Fit>| {
        let open = alike.iter().filter(|&&index| trips[index].letter.is_none());
        let last = open.filter_map(|&index| Some((trips[index].stays.last()?, index)));
        last.filter_map(|(last, index)| Some((fit(last, trips[index].stays.len())?, last.copy.time, index)))
            .max()
            .map(|(.., index)| index)
    };
    for stay in stays {
        let alike = alike.entry(stay.copy.digest).or_default();
        match stay.is_hop().then(|| best(&trips, alike, &|last, place| last.leads_to(place, &stay))).flatten()
        {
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
        match best(&trips, alike, &|last, _| last.dies_as(letter)) {
            Some(index) => trips[index].letter = Some(letter),
            None => trips.push(Trip { stays: Vec::new(), letter: Some(letter) }),
        }
    }
    trips.sort_by_key(|trip| trip.stays.first().map(|first| first.copy.time));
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
