//! Releasing records when their time comes.

use std::time::Duration;

use super::core::PendingWrite;
use super::loads::SLOW;
use super::topics::Room;
use super::window::{Buffered, OriginKey};
use super::{Action, Core, Report, TierPartition, Write};
use crate::kafka::state::{BATCH_BYTES, ProducerKind};
use crate::protocol::headers::Hold;
use crate::protocol::time::{Now, Tick, Time};
use crate::server::engine::route::{Closed, Step};

/// The most that is in flight to one topic, if `memory` allows.
const MAX_IN_FLIGHT: usize = 4 << 20;
/// The same, while any tier is cautious.
const CAUTIOUS_IN_FLIGHT: usize = 1 << 20;
/// Deferrals get this fraction of a topic's full room. With so little in flight, deferring keeps up only if the
/// tiers answer much sooner than the slow destination. If all is slow, it would only add to the load.
const DEFERRING_DIVISOR: usize = 16;
/// How soon a record that no topic took is tried again.
const STUCK_RETRY: Duration = Duration::from_secs(1);
/// The same for one that they all refused, which only an operator can change.
const REFUSED_RETRY: Duration = Duration::from_secs(30);
/// How often the writes to a full topic are searched for slow ones.
const SEARCH_INTERVAL: Duration = Duration::from_millis(100);

enum Released {
    One,
    /// Nothing is due, or the ledger has no room for it yet.
    Idle,
    /// A topic has all it may have in flight, or a commit must be waited for.
    Blocked,
}

impl Core {
    /// Writes what is due, and says when the next record will be.
    pub(super) fn release_due(&mut self, now: Now) -> Option<Time> {
        let backlog: usize = self.tiers.values_mut().map(|state| std::mem::take(&mut state.backlog)).sum();
        if self.topics.loads.in_flight > self.config.memory / 2 {
            self.find_slow(None, now.tick);
        }
        if std::mem::take(&mut self.recall) {
            self.topics.loads.recall();
            self.partitions.values_mut().for_each(|partition| partition.window.recall());
        }
        let mut due: Vec<TierPartition> = Vec::new();
        for (&source, partition) in &mut self.partitions {
            due.extend(partition.window.wake(now.wall).then_some(source));
        }
        // Partitions that compete for a full destination take turns at being first.
        let first = due.partition_point(|&source| Some(source) <= self.turn);
        due.rotate_left(first);
        let room = self.room(now.tick);
        let mut turn = if backlog > 0 { self.release_quiet(&due, room, now) } else { None };
        for source in due {
            loop {
                match self.release_one(source, None, room, now) {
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
        let search = (now.tick < self.next_search).then(|| now.wall + self.next_search.since(now.tick));
        self.partitions.values().filter_map(|partition| partition.window.next_wake()).chain(search).min()
    }

    /// Origins with a few due records go first, so that they wait behind no other's flood. Returns the first
    /// partition that had any.
    fn release_quiet(&mut self, due: &[TierPartition], room: Room, now: Now) -> Option<TierPartition> {
        let mut first = None;
        for &source in due {
            let quiet = self.partitions[&source].window.quiet_origins();
            for origin in quiet.filter(|&origin| !self.memory.is_flood(origin)).collect::<Vec<_>>() {
                while let Released::One = self.release_one(source, Some(origin), room, now) {
                    first = first.or(Some(source));
                }
            }
        }
        first
    }

    pub(super) fn max_in_flight(&self) -> usize {
        MAX_IN_FLIGHT.min(self.config.memory / 8)
    }

    /// What is in flight when a broker falls silent may be stored, and is then written twice. So a cautious
    /// router has less. It defers as quickly as ever, because healthy origins' records wait for that.
    fn room(&self, now: Tick) -> Room {
        let most = self.max_in_flight();
        let cautious = !self.is_transactional() && self.tiers.values().any(|it| it.group.is_cautious(now));
        let topic = if cautious { most.min(CAUTIOUS_IN_FLIGHT) } else { most };
        Room { topic, deferring: most / DEFERRING_DIVISOR }
    }

    /// Takes the partition's first ready record, of one origin or of any.
    fn release_one(
        &mut self,
        source: TierPartition,
        origin: Option<OriginKey>,
        room: Room,
        now: Now,
    ) -> Released {
        let busy = self.awaits_transaction(now.tick);
        let (Some(partition), Some(tier)) = (self.partitions.get_mut(&source), self.tiers.get(&source.tier))
        else {
            return Released::Idle;
        };
        let Some(buffered) = partition.window.first_ready(origin) else { return Released::Idle };
        let sets_fit = tier.group.takes_metadata();
        if !partition.ledger.may_claim(&buffered.span, sets_fit) {
            return Released::Idle;
        }
        if busy || !tier.group.may_work(now.tick) {
            return Released::Blocked;
        }
        let destinations = self.topics.for_record(&buffered.refused_by, room, now.tick);
        let step = buffered.routed.next_step(
            source.partition,
            buffered.release,
            &self.config,
            &destinations,
            &mut self.throttles,
            now.wall,
        );
        self.catalog_wanted |= destinations.needs_refresh.get();
        let (offset, cost) = (buffered.offset(), buffered.cost);
        let may_pass_slow =
            partition.ledger.may_claim_without(&buffered.span, sets_fit, &partition.slow_claims);
        let step = match step {
            Ok(step) => step,
            Err(closed) => {
                let buffered = partition.window.take(offset).expect("it is ready");
                self.keep_for_retry(source, buffered, closed, now);
                return Released::One;
            }
        };
        // What is in flight cannot be dropped to make room.
        let in_flight = self.topics.loads.in_flight;
        let fits = in_flight == 0 || in_flight + cost <= self.config.memory;
        if !fits || self.topics.loads.is_congested(&step.topic, step.partition, room.topic) {
            return Released::Blocked;
        }
        if self.topics.is_isolated(&step.topic) {
            self.topics.loads.set_slow(&step, true);
        }
        let load = self.topics.loads.of(&step.topic, step.partition);
        // Two producers would not keep its records in order.
        let changes_producer = load.in_flight > 0 && load.in_flight_slow != load.slow;
        if load.aside > 0 || changes_producer || load.slow && !self.fits_slow_transaction(&step.topic) {
            self.topics.loads.set_aside(&step, cost);
            self.partitions.entry(source).and_modify(|partition| partition.window.set_aside(offset));
        } else if !load.slow && self.topics.loads.is_full(&step.topic, room.topic) {
            return if self.find_slow(Some(&step.topic), now.tick) {
                Released::One
            } else {
                Released::Blocked
            };
        } else if load.slow || may_pass_slow {
            self.start_write(source, offset, step, load.slow, now.tick);
        } else {
            return Released::Idle;
        }
        Released::One
    }

    /// A destination may be slow long before its first answer says so. Looks in one topic or in all, and
    /// returns whether it found any.
    fn find_slow(&mut self, topic: Option<&str>, now: Tick) -> bool {
        if now < self.next_search || self.is_transactional() {
            return false;
        }
        self.next_search = now + SEARCH_INTERVAL;
        let late = self.pending.iter().map(|(_, write)| write);
        let late = late.filter(|write| {
            !write.slow && now > write.sent + SLOW && topic.is_none_or(|topic| *write.step.topic == *topic)
        });
        late.map(|write| self.topics.loads.set_slow(&write.step, true)).count() > 0
    }

    fn start_write(&mut self, source: TierPartition, offset: i64, step: Step, slow: bool, sent: Tick) {
        let transactional = self.is_transactional();
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let Some(buffered) = partition.window.take(offset) else { return };
        partition.ledger.claim(buffered.span.clone());
        partition.in_flight += 1;
        partition.dirty |= transactional && !slow;
        if transactional && slow {
            partition.slow_claims.insert(buffered.offset(), buffered.span.clone());
        }
        // What a transaction writes is never left uncommitted.
        if !transactional {
            self.tiers.entry(source.tier).and_modify(|state| state.group.handle_work());
        }
        let epoch = partition.epoch;
        let limit = self.topics.catalog().get(&step.topic).and_then(|(_, facts)| facts.max_bytes);
        let producer = if buffered.alone || limit.is_some_and(|limit| limit < BATCH_BYTES.max(buffered.cost))
        {
            ProducerKind::Alone
        } else if step.batched && !slow {
            ProducerKind::Batched
        } else {
            ProducerKind::Shared
        };
        let (topic, partition, record) =
            (step.topic.clone(), step.partition, buffered.routed.outgoing(&step));
        self.topics.loads.begin(&step, buffered.cost, slow);
        let id = self.pending.insert(PendingWrite { source, buffered, epoch, step, producer, slow, sent });
        let write = Write { id, source, producer, slow, topic, partition, record };
        match (transactional, slow) {
            (false, _) => self.actions.push_back(Action::Write(write)),
            (true, false) => self.transactions.writes.push(write),
            (true, true) => self.transactions.slow_writes.push(write),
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
    pub(super) fn note_put_off(&mut self, source: TierPartition, due: Time, until: Time, now: Time) {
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
        self.memory.is_short()
            || self.partitions.values().any(|partition| partition.window.aside().next().is_some())
            || self.tiers.values().any(|state| state.backlog > 0 || state.group.is_draining())
    }
}

#[cfg(test)]
mod tests {
    use super::super::core::TierState;
    use super::*;
    use crate::kafka::state::{GroupEvent, Membership};
    use crate::server::engine::config::Config;

    /// In KiB, so many seconds after an assignment: the room of a topic, and that of deferrals.
    fn room(guarantee: &str, seconds: u64) -> (usize, usize) {
        let file = format!("levels = ['5s']\norigins = ['*']\nguarantee = '{guarantee}'");
        let mut core = Core::new(Config::parse(&file, &|_| None).unwrap().into());
        let mut group = Membership::leased(Duration::ZERO, core.config.session_timeout());
        group.handle(GroupEvent::Assigned(Vec::new()), Tick::default());
        core.tiers.insert(core.config.table.entry, TierState { group, ..TierState::default() });
        let room = core.room(Tick(Duration::from_secs(seconds)));
        (room.topic >> 10, room.deferring >> 10)
    }

    #[test]
    fn caution_shrinks_only_the_room_of_topics_and_only_with_at_least_once() {
        assert_eq!(room("at-least-once", 59), (1024, 256));
        assert_eq!(room("at-least-once", 60), (4096, 256));
        assert_eq!(room("exactly-once", 59), (4096, 256));
    }
}
