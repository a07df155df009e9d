//! Reading ahead, and when to pause.
//!
//! A partition reads on while anything unread could be due soon, and further while it has a fair
//! share of memory to spare, because every pause throws away a fetch. When memory runs out, the
//! records with the furthest deadlines are dropped, to be read again later.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use super::partition::Partition;
use super::transacting::transaction_time;
use super::window::{Buffered, Window};
use super::{Action, Core, Report, TierPartition};
use crate::protocol::ledger::Checkpoint;
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::config::Tier;
use crate::server::engine::route::{Entry, admit_under};

/// How long before it could be needed a record is fetched. It covers a hop that was a second
/// late, and a fetch that has to wait for another.
const LEAD: Duration = Duration::from_secs(2);
/// How much further than needed a partition reads before it may pause again.
const STRIDE: Duration = Duration::from_secs(1);
/// How much further off another partition's records must be for them to give way.
const MARGIN: Duration = Duration::from_millis(500);
/// How soon something that could not be read is tried again.
pub(super) const READ_RETRY: Duration = Duration::from_secs(2);

/// When an unread record could first need attention, less the lead.
fn needed_at(partition: &Partition, tier: Tier, head_start: Duration) -> Time {
    partition.reach(tier) - (head_start + LEAD)
}

impl Core {
    /// Whether to fetch more for a tier. Reading on while due records cannot be written would
    /// only fill memory and end in a pause.
    pub fn wants_records(&self, tier: Tier) -> bool {
        self.tiers.get(&tier).is_none_or(|state| state.backlog < self.max_in_flight())
    }

    /// The offset that a partition expects next, while it is being read.
    pub fn position(&self, source: TierPartition) -> Option<i64> {
        self.partitions.get(&source).filter(|partition| !partition.paused).map(|p| p.ledger.position())
    }

    pub fn handle_record(&mut self, source: TierPartition, fetched: Fetched, now: Time) {
        let Some(position) = self.position(source) else { return };
        if fetched.offset < position {
            return self.handle_old_offset(source, &fetched);
        }
        let transactional = self.is_transactional();
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let entry @ Entry { time: entered, .. } = Entry::of(&fetched, source.tier, source.partition, now);
        partition.read_up_to = entered;
        (partition.last_read, partition.rewind, partition.damaged) = (Some(fetched.offset), None, None);
        // The first commit is what later shows whether retention took anything.
        partition.dirty |= !std::mem::replace(&mut partition.has_start, true);
        match partition.ledger.read(fetched.offset, fetched.timestamp) {
            None => partition.dirty = true,
            Some(_) if partition.window.contains(fetched.offset) => {}
            Some(span) => {
                let catalog = self.topics.catalog();
                let holds = &self.throttles.holding.holds;
                let routed = admit_under(holds, &fetched.record, entry, &self.config, catalog, now);
                if routed.has_breaker && fetched.offset >= partition.counted {
                    partition.counted = fetched.offset + 1;
                    self.tally.count_failure(&routed, partition.assigned, holds, now);
                }
                self.catalog_wanted |= routed.destination().is_some_and(|origin| {
                    catalog
                        .get(origin)
                        .is_none_or(|(_, facts)| routed.origin_partition >= Some(facts.writable.len()))
                });
                let mut buffered = Buffered::new(span, entered, routed.release_time(entry), routed);
                if transactional {
                    buffered.wake = transaction_time(&buffered, source, &self.config.table);
                }
                self.memory_used += buffered.cost;
                partition.window.insert(buffered);
            }
        }
        if needed_at(partition, source.tier, self.head_start) > now + STRIDE {
            let share = self.config.memory / 2 / self.tiers[&source.tier].group.owned().len();
            if partition.window.cost() >= share {
                self.pause(source);
            }
        }
        if self.memory_used > self.config.memory {
            self.evict(now);
        }
    }

    /// The consumer has passed every offset below `position`; those not handed over were gaps.
    pub fn handle_position(&mut self, source: TierPartition, position: i64) {
        if let Some(partition) = self.partitions.get_mut(&source)
            && !partition.paused
        {
            partition.rewind.take_if(|_| position >= partition.ledger.position());
            partition.damaged.take_if(|_| position > partition.ledger.position());
            partition.dirty |= partition.ledger.pass(position);
        }
    }

    /// The partition's next batch cannot be read. Nothing behind it may be, so it is tried again and again.
    pub fn handle_damaged(&mut self, source: TierPartition, now: Time) {
        if self.position(source).is_some() {
            self.pause(source);
            self.partitions.entry(source).and_modify(|partition| partition.damaged = Some(now));
        }
    }

    /// Offsets below `start` are gone from the log, and the consumer is past them.
    pub fn handle_log_start(&mut self, source: TierPartition, start: i64) {
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let position = partition.ledger.position();
        if start <= position {
            return;
        }
        let lost = partition.ledger.unread(start) > 0;
        partition.ledger.skip_to(start);
        (partition.dirty, partition.damaged) = (true, None);
        if !std::mem::replace(&mut partition.has_start, true) {
            self.report(Report::StartedLate { source, offset: start });
        } else if lost {
            self.report(Report::Lost { source, offsets: position..start });
        }
    }

    /// What the log holds, as learnt apart from reading it.
    pub fn handle_log(&mut self, source: TierPartition, offsets: Range<i64>, now: Time) {
        if self.position(source).is_some_and(|position| position < offsets.start) {
            // The consumer may have fetched below the new start, and must not hand that over.
            self.actions.push_back(Action::Resume(source, offsets.start));
        }
        self.handle_log_start(source, offsets.start);
        if let Some(partition) = self.partitions.get_mut(&source) {
            partition.note_log_end(offsets.end, now);
            // An empty partition gets a commit too, so that "no commit" is never true of one that has been served.
            partition.dirty |= !std::mem::replace(&mut partition.has_start, true);
        }
        self.judge_rewind(source, offsets.end);
    }

    pub(super) fn is_short_of_memory(&self) -> bool {
        self.memory_used > self.config.memory / 4 * 3
    }

    /// Resumes the partitions that should read again, and says when the next one will.
    pub(super) fn resume_due(&mut self, now: Time) -> Option<Time> {
        let roomy = !self.is_short_of_memory();
        let holders = self.partitions.iter().filter(|(_, partition)| partition.window.len() > 1);
        let furthest = if roomy { None } else { holders.map(|(source, p)| p.reach(source.tier)).max() };
        let mut next: Option<Time> = None;
        for (&source, partition) in &mut self.partitions {
            if !partition.paused || partition.draining {
                continue;
            }
            let reach = partition.reach(source.tier);
            let at = if roomy || furthest > Some(reach + MARGIN) {
                needed_at(partition, source.tier, self.head_start)
            } else if partition.window.len() == 0 {
                reach - LEAD
            } else {
                continue;
            };
            let at = partition.damaged.map_or(at, |damaged| at.max(damaged + READ_RETRY));
            if at <= now {
                partition.paused = false;
                self.actions.push_back(Action::Resume(source, partition.ledger.position()));
            } else {
                next = Some(next.map_or(at, |next| next.min(at)));
            }
        }
        next
    }

    pub(super) fn pause(&mut self, source: TierPartition) {
        if let Some(partition) = self.partitions.get_mut(&source)
            && !std::mem::replace(&mut partition.paused, true)
        {
            self.actions.push_back(Action::Pause(source));
        }
    }

    pub(super) fn drop_window(&mut self, source: TierPartition) {
        if let Some(partition) = self.partitions.get_mut(&source) {
            self.memory_used -= std::mem::take::<Window>(&mut partition.window).cost();
        }
    }

    pub(super) fn forget(&mut self, source: TierPartition) -> Option<Partition> {
        self.drop_window(source);
        self.partitions.remove(&source)
    }

    pub(super) fn restart(&mut self, source: TierPartition, checkpoint: Option<Checkpoint>) {
        self.forget(source);
        self.epochs += 1;
        self.partitions.insert(source, Partition::new(self.epochs, checkpoint, self.wall));
    }

    /// Drops the records with the furthest deadlines until there is room again.
    fn evict(&mut self, now: Time) {
        let tail = |source: TierPartition, partition: &Partition| {
            Some((partition.window.last()?.entered + source.tier.0, source))
        };
        let mut tails: BinaryHeap<_> = self.partitions.iter().filter_map(|(&s, p)| tail(s, p)).collect();
        while self.memory_used > self.config.memory / 16 * 15
            && let Some((reach, source)) = tails.pop()
        {
            self.pause(source);
            let Some(partition) = self.partitions.get_mut(&source) else { continue };
            // A partition keeps one record that is needed, however large, so it always advances.
            if (partition.window.len() > 1 || reach > now + LEAD)
                && let Some(buffered) = partition.window.take_last()
            {
                self.memory_used -= buffered.cost;
                partition.ledger.rewind(buffered.span.start);
                partition.read_up_to = buffered.entered;
                tails.extend(tail(source, partition));
            }
        }
    }
}
