//! Which records leave the held topic, and when. One router runs this, and sends them to the entry tier.
//!
//! The topic is one log, in which the queues of all holds are mixed. It is read in two places. At its end,
//! each new record is counted in its queue. Further back, one queue at a time is read, and the records of
//! the others are passed over. So no hold waits for another, and memory does not grow with the records.

mod leaving;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::protocol::breaker::{Note, Permit};
use crate::protocol::headers::{Contract, Hold, HopNote, Name};
use crate::protocol::held::{HoldId, Index, MAX_QUEUES, Queue, QueueId};
use crate::protocol::record::{Fetched, Record};
use crate::protocol::scope::{Key, Scope};
use crate::protocol::time::Time;
pub use leaving::Leaving;

/// A record stays this long at least, by when every router has heard of the hold's start or end.
const LEAST_STAY: Duration = Duration::from_secs(3);
/// The queues that are ready share this time. One whose read has not begun may take all of it.
const TURNS: Duration = Duration::from_secs(1);

/// What decides whether a record leaves.
pub struct Conditions {
    pub in_force: BTreeSet<HoldId>,
    /// The topic's, if it is known and not endless.
    pub retention: Option<Duration>,
    /// How long a record waits in the tiers if there are too many queues.
    pub pause_wait: Duration,
    pub now: Time,
}

#[derive(Clone, Default)]
pub struct HeldLog {
    pub index: Index,
    /// For each queue, a time before which none of its records was written.
    oldest: BTreeMap<QueueId, Time>,
    permits: BTreeMap<HoldId, Allowance>,
    /// The queue that was last read, from which offset, and since when.
    turn: Option<(QueueId, i64, Time)>,
    notes: Vec<Note>,
}

#[derive(Clone)]
struct Allowance {
    scope: Scope,
    /// With the records that it has yet to release.
    permit: Permit,
    /// The queues whose next record it does not cover.
    finished: BTreeSet<QueueId>,
}

/// A record's note and its queue, unless the router did not write it.
pub fn note_of(record: &Record) -> Option<(HopNote, QueueId)> {
    let note = Contract::of(record).read(Name::RetryHop, HopNote::parse).ok()??;
    if let Some(Hold::Queued(queue)) = note.hold { Some((note, QueueId(queue))) } else { None }
}

impl HeldLog {
    pub fn new(index: Index) -> HeldLog {
        HeldLog { index, ..HeldLog::default() }
    }

    /// The topic has no record below this offset. Returns how many may have been lost with those.
    pub fn handle_log_start(&mut self, start: i64) -> u64 {
        let unread = (start - self.index.indexed).max(0).unsigned_abs();
        self.handle_end(start);
        self.index.queues.values_mut().for_each(|queue| queue.next = queue.next.max(start));
        unread + self.drop_passed_queues()
    }

    pub fn handle_permit(&mut self, scope: Scope, permit: Permit) {
        let hold = HoldId::of(&Key::Breaker(scope.clone()));
        self.permits.insert(hold, Allowance { scope, permit, finished: BTreeSet::new() });
    }

    /// Takes the next record at the log's end. Returns it if it cannot stay.
    pub fn handle_new(&mut self, fetched: &Fetched, conditions: &Conditions) -> Option<Record> {
        let (index, time) = (&mut self.index, fetched.timestamp.unwrap_or_default());
        if fetched.offset < index.indexed {
            // The reader has only gone back, unless the log was truncated and these offsets hold other records.
            if time <= index.newest || index.newest == Time(0) {
                return None;
            }
            index.queues.values_mut().for_each(|queue| queue.next = queue.next.min(fetched.offset));
        }
        (index.indexed, index.newest) = (fetched.offset + 1, index.newest.max(time));
        // The entry tier judges a record that someone else wrote.
        let Some((note, id)) = note_of(&fetched.record) else { return Some(fetched.record.clone()) };
        if let Some(queue) = self.index.queues.get_mut(&id) {
            queue.records += 1;
        } else if self.index.queues.len() < MAX_QUEUES {
            self.index.queues.insert(id, Queue { next: fetched.offset, records: 1 });
            self.oldest.insert(id, written(fetched, &note, conditions.now));
        } else {
            let permitted = self.permits.get_mut(&id.hold()).is_some_and(|it| it.takes(id, note.due));
            let wait = if permitted { Duration::ZERO } else { conditions.pause_wait };
            return Some(leaving(&fetched.record, HopNote { permitted, ..note }, conditions.now + wait));
        }
        None
    }

    /// There is no new record below this offset.
    pub fn handle_end(&mut self, offset: i64) {
        self.index.indexed = self.index.indexed.max(offset);
    }

    /// The queue to read now, and the offset to read it from.
    pub fn next_queue(&mut self, conditions: &Conditions) -> Option<(QueueId, i64)> {
        self.end_permits(conditions);
        let ready: Vec<_> =
            self.index.queues.keys().copied().filter(|&id| self.is_ready(id, conditions)).collect();
        let now = conditions.now;
        let goes_on = |&(id, from, since): &(QueueId, i64, Time)| {
            let sharing = || if self.index.queues[&id].next > from { ready.len() as u32 } else { 1 };
            ready.contains(&id) && (since..since + TURNS / sharing()).contains(&now)
        };
        let next = || ready.iter().find(|&&id| Some(id) > self.turn.map(|it| it.0)).or(ready.first());
        let begin = |&id: &QueueId| (id, self.index.queues[&id].next, now);
        let turn @ (id, ..) = self.turn.filter(goes_on).or_else(|| next().map(begin))?;
        self.turn = Some(turn);
        Some((id, self.index.queues[&id].next))
    }

    /// Whether the queue's next record may be able to leave.
    pub fn is_ready(&self, id: QueueId, conditions: &Conditions) -> bool {
        let is_permitted = |it: &Allowance| it.permit.records > 0 && !it.finished.contains(&id);
        self.index.queues.contains_key(&id)
            && (self.leaves_at(id, conditions) <= conditions.now
                || self.permits.get(&id.hold()).is_some_and(is_permitted))
    }

    /// Takes the next record of the log from where the queue is read. Returns it if it leaves.
    pub fn handle_read(&mut self, id: QueueId, fetched: &Fetched, conditions: &Conditions) -> Option<Record> {
        let queue = *self.index.queues.get(&id).filter(|queue| fetched.offset >= queue.next)?;
        let own = note_of(&fetched.record).filter(|&(_, of)| of == id && fetched.offset < self.index.indexed);
        let Some((note, _)) = own else {
            self.handle_passed(id, fetched.offset + 1);
            return None;
        };
        self.oldest.insert(id, written(fetched, &note, conditions.now));
        let permitted = self.permits.get_mut(&id.hold()).is_some_and(|it| it.takes(id, note.due));
        if !permitted && conditions.now < self.leaves_at(id, conditions) {
            self.handle_passed(id, fetched.offset);
            return None;
        }
        match queue.records {
            0 | 1 => self.remove(id),
            records => {
                self.index.queues.extend([(id, Queue { next: fetched.offset + 1, records: records - 1 })])
            }
        }
        Some(leaving(&fetched.record, HopNote { permitted, ..note }, conditions.now))
    }

    /// The queue has no record below this offset.
    pub fn handle_passed(&mut self, id: QueueId, offset: i64) {
        let indexed = self.index.indexed;
        self.index.queues.entry(id).and_modify(|queue| queue.next = queue.next.max(offset.min(indexed)));
    }

    /// Removes the queues that have been read to the end without finding all their records, and counts those.
    pub fn drop_passed_queues(&mut self) -> u64 {
        let passed = self.index.queues.iter().filter(|(_, queue)| queue.next >= self.index.indexed);
        let passed: Vec<_> = passed.map(|(&id, queue)| (id, queue.records)).collect();
        passed.iter().for_each(|&(id, _)| self.remove(id));
        passed.iter().map(|(_, records)| records).sum()
    }

    /// To tell the other routers, once the records that have left are stored.
    pub fn take_notes(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.notes)
    }

    pub fn records(&self) -> u64 {
        self.index.queues.values().map(|queue| queue.records).sum()
    }

    fn remove(&mut self, id: QueueId) {
        self.index.queues.remove(&id);
        self.oldest.remove(&id);
    }

    /// When the queue's next record leaves without a permit, at the earliest.
    fn leaves_at(&self, id: QueueId, conditions: &Conditions) -> Time {
        let longest = conditions.retention.map_or(Duration::MAX, |retention| retention / 4);
        let stay = if conditions.in_force.contains(&id.hold()) { id.stay().min(longest) } else { LEAST_STAY };
        self.oldest.get(&id).map_or(Time(0), |&oldest| oldest + stay)
    }

    /// A permit for probes waits for a record, however long that takes.
    fn end_permits(&mut self, conditions: &Conditions) {
        self.permits.retain(|hold, Allowance { scope, permit, finished }| {
            let more = self.index.queues.keys().any(|id| id.hold() == *hold && !finished.contains(id));
            let ends = permit.records == 0 || permit.due_by.is_some() && !more;
            if ends && permit.due_by.is_some() {
                self.notes.push(Note::Used { scope: scope.clone(), id: permit.id, more });
            }
            !ends && conditions.in_force.contains(hold)
        });
    }
}

impl Allowance {
    fn takes(&mut self, queue: QueueId, due: Time) -> bool {
        if !self.permit.covers(due) {
            self.finished.insert(queue);
        }
        let takes = self.permit.records > 0 && !self.finished.contains(&queue);
        self.permit.records -= u64::from(takes);
        takes
    }
}

fn written(fetched: &Fetched, note: &HopNote, now: Time) -> Time {
    fetched.timestamp.unwrap_or(note.ready_at()).min(now)
}

/// The record as the entry tier gets it. Its lateness counts from `ready`.
fn leaving(record: &Record, note: HopNote, ready: Time) -> Record {
    let mut record = Contract::of(record).without_last(Name::RetryHop);
    let note = HopNote { hold: Some(Hold::Paused), retry_at: Some(ready), ..note };
    record.push_header(Name::RetryHop.with(&note.to_string()));
    record
}
