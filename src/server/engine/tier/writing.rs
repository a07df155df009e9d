//! Releasing records when their time comes, and what follows from each write's outcome.

use std::time::Duration;

use super::core::PendingWrite;
use super::window::Buffered;
use super::{Action, Core, Report, TierPartition, Write};
use crate::kafka::state::{BATCH_BYTES, ErrorClass, ProducerKind};
use crate::protocol::headers::{Cause, Hold};
use crate::protocol::time::{Now, Tick, Time};
use crate::server::engine::catalog::Topic;
use crate::server::engine::route::{Closed, Move, Step};

/// The most that is in flight to one topic, if `memory` allows.
const MAX_IN_FLIGHT: usize = 4 << 20;
/// How soon a record that no topic took is tried again.
const STUCK_RETRY: Duration = Duration::from_secs(1);
/// The same for one that they all refused, which only an operator can change.
const REFUSED_RETRY: Duration = Duration::from_secs(30);

enum Released {
    One,
    /// Nothing is due, or the ledger has no room for it yet.
    Idle,
    /// A destination has all it may have in flight, or the next transaction must be waited for.
    Blocked,
}

impl Core {
    /// Writes what is due, and says when the next record will be.
    pub(super) fn release_due(&mut self, now: Now) -> Option<Time> {
        self.tiers.values_mut().for_each(|state| state.backlog = 0);
        let mut due: Vec<TierPartition> = Vec::new();
        for (&source, partition) in &mut self.partitions {
            due.extend(partition.window.first_ready(now.wall).map(|_| source));
        }
        // Partitions that compete for a full destination take turns at being first.
        let first = due.partition_point(|&source| Some(source) <= self.turn);
        due.rotate_left(first);
        let mut turn = None;
        for source in due {
            loop {
                match self.release_one(source, now) {
                    Released::One => turn = turn.or(Some(source)),
                    Released::Idle => break,
                    Released::Blocked => {
                        let backlog = self.partitions[&source].window.ready_cost();
                        self.tiers.entry(source.tier).and_modify(|state| state.backlog += backlog);
                        break;
                    }
                }
            }
        }
        self.turn = turn.or(self.turn);
        self.partitions.values().filter_map(|partition| partition.window.next_wake()).min()
    }

    pub(super) fn max_in_flight(&self) -> usize {
        MAX_IN_FLIGHT.min(self.config.memory / 8)
    }

    fn release_one(&mut self, source: TierPartition, now: Now) -> Released {
        let busy = self.awaits_transaction(now.tick);
        let (Some(partition), Some(tier)) = (self.partitions.get_mut(&source), self.tiers.get(&source.tier))
        else {
            return Released::Idle;
        };
        let Some(buffered) = partition.window.first_ready(now.wall) else { return Released::Idle };
        if !partition.ledger.may_claim(&buffered.span, tier.group.takes_metadata()) {
            return Released::Idle;
        }
        if busy {
            return Released::Blocked;
        }
        let destinations = self.topics.for_record(&buffered.refused_by, now.tick);
        let step = buffered.routed.next_step(
            source.partition,
            buffered.release,
            &self.config,
            &destinations,
            &mut self.throttles,
            now.wall,
        );
        self.catalog_wanted |= destinations.needs_refresh.get();
        if let Ok(Step { topic, .. }) = &step
            && (self.topics.in_flight(topic) >= self.max_in_flight() || !self.fits_transaction(topic))
        {
            return Released::Blocked;
        }
        let transactional = self.is_transactional();
        let Some(partition) = self.partitions.get_mut(&source) else { return Released::Idle };
        let Some(buffered) = partition.window.take_first_ready() else { return Released::Idle };
        match step {
            Ok(step) => {
                partition.ledger.claim(buffered.span.clone());
                partition.in_flight += 1;
                partition.dirty |= transactional;
                let epoch = partition.epoch;
                self.start_write(source, epoch, buffered, step, now.tick);
            }
            Err(closed) => self.keep_for_retry(source, buffered, closed, now),
        }
        Released::One
    }

    fn start_write(
        &mut self,
        source: TierPartition,
        epoch: u64,
        buffered: Box<Buffered>,
        step: Step,
        sent: Tick,
    ) {
        let limit = self.topics.catalog().get(&step.topic).and_then(|(_, facts)| facts.max_bytes);
        let producer = if buffered.alone || limit.is_some_and(|limit| limit < BATCH_BYTES.max(buffered.cost))
        {
            ProducerKind::Alone
        } else if step.batched {
            ProducerKind::Batched
        } else {
            ProducerKind::Shared
        };
        let (topic, partition, record) =
            (step.topic.clone(), step.partition, buffered.routed.outgoing(&step));
        self.topics.begin(&topic, buffered.cost);
        let id = self.pending.insert(PendingWrite { source, buffered, epoch, step, producer, sent });
        let write = Write { id, source, producer, topic, partition, record };
        if self.is_transactional() {
            self.transactions.writes.push(write);
        } else {
            self.actions.push_back(Action::Write(write));
        }
    }

    /// Keeps a record that no topic takes, uncommitted, for another try.
    fn keep_for_retry(
        &mut self,
        source: TierPartition,
        mut buffered: Box<Buffered>,
        closed: Closed,
        now: Now,
    ) {
        if closed == Closed::Refused {
            buffered.wake = now.wall + REFUSED_RETRY;
        } else {
            buffered.wake = now.wall + STUCK_RETRY;
            self.tiers.entry(source.tier).and_modify(|state| state.stuck_until = now.tick + 2 * STUCK_RETRY);
        }
        let expected = buffered.routed.note.expected_at();
        // The wait in memory stands in for a deferral that could not be written. A slot is kept.
        if !matches!(buffered.routed.note.hold, Some(Hold::Slot(_))) {
            buffered.routed.note.retry_at = None;
        }
        buffered.refused_by.clear();
        self.note_put_off(source, buffered.release.min(expected), buffered.wake, now.wall);
        self.report(Report::Stuck { source, offset: buffered.offset() });
        if let Some(partition) = self.partitions.get_mut(&source) {
            partition.window.insert(buffered);
        }
    }

    /// Keeps a record in the overdue figure while it is out of sight.
    fn note_put_off(&mut self, source: TierPartition, due: Time, until: Time, now: Time) {
        let Some(put_off) = self.tiers.get_mut(&source.tier).map(|state| &mut state.put_off) else { return };
        while put_off.first_key_value().is_some_and(|(&second, _)| second < now.0 / 1000 - 1) {
            put_off.pop_first();
        }
        let until = until.min(now + REFUSED_RETRY);
        let (oldest, count) = put_off.entry(until.0 / 1000).or_insert((due, 0));
        (*oldest, *count) = (due.min(*oldest), *count + 1);
    }

    /// Whether anything is held up until writes are acknowledged.
    pub fn awaits_writes(&self) -> bool {
        self.is_short_of_memory()
            || self.tiers.values().any(|state| state.backlog > 0 || state.group.is_draining())
    }

    /// The topic that a write in flight is for.
    pub fn destination(&self, id: usize) -> Option<&Topic> {
        self.pending.get(id).map(|write| &write.step.topic)
    }

    /// The offset that a write in flight comes from.
    #[cfg(test)]
    pub fn offset_of(&self, id: usize) -> Option<i64> {
        self.pending.get(id).map(|write| write.buffered.offset())
    }

    pub fn handle_written(&mut self, id: usize, outcome: Result<(), ErrorClass>, now: Now) {
        let Some(mut write) = self.pending.try_remove(id) else { return };
        self.topics.end(&write.step.topic, write.buffered.cost);
        match outcome {
            Ok(()) => self.topics.succeeded(&write.step.topic),
            Err(failure) => self.note_failure(&mut write, failure, now),
        }
        let transactional = self.is_transactional();
        let PendingWrite { source, buffered, epoch, step, .. } = write;
        self.memory_used -= buffered.cost;
        if let Some(partition) = self.partitions.get_mut(&source).filter(|partition| partition.epoch == epoch)
        {
            partition.in_flight -= 1;
            if outcome.is_err() {
                partition.ledger.unclaim(buffered.span.clone());
                if !partition.draining {
                    self.memory_used += buffered.cost;
                    partition.window.insert(buffered);
                }
                return;
            }
            partition.ledger.finish(buffered.span.clone());
            partition.dirty |= !transactional;
        }
        if outcome.is_ok() {
            let (offset, routed) = (buffered.offset(), buffered.routed);
            if step.kind == Move::Defer {
                self.note_put_off(source, routed.note.due, routed.note.ready_at(), now.wall);
            }
            let catalog = self.topics.catalog();
            let origin_exists = routed.origin.as_ref().is_some_and(|origin| catalog.get(origin).is_some());
            self.report(Report::Written { source, offset, step, routed, origin_exists });
        }
    }

    /// Changes what the next try will do.
    fn note_failure(&mut self, write: &mut PendingWrite, failure: ErrorClass, now: Now) {
        let PendingWrite { buffered, step, .. } = write;
        match failure {
            ErrorClass::Refused if write.producer != ProducerKind::Alone => buffered.alone = true,
            ErrorClass::Refused if step.kind == Move::Deliver => {
                let detail = format!(
                    "{} refused the record as too large or invalid; check its max.message.bytes, and that the record has a key if it is compacted.",
                    step.topic
                );
                buffered.routed.dead_letter(Cause::Undeliverable, &detail, now.wall);
            }
            ErrorClass::Refused => buffered.refused_by.push(step.topic.clone()),
            ErrorClass::Aborted => {}
            ErrorClass::Implicated => self.topics.isolate(&step.topic),
            ErrorClass::Missing | ErrorClass::Forbidden => {
                self.topics.back_off(&step.topic, Closed::Missing, write.sent, now.tick)
            }
            _ => self.topics.back_off(&step.topic, Closed::Unavailable, write.sent, now.tick),
        }
    }
}
