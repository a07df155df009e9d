//! Reading ahead, and when to pause.
//!
//! A partition reads on while anything unread could be due soon, and further while it has a fair
//! share of memory to spare, because every pause throws away a fetch. When memory runs out, records
//! are dropped (`evicting`), and a partition that cannot read on may skim (`skim`).

use std::ops::Range;
use std::time::Duration;

use super::partition::Partition;
use super::skim::SkimState;
use super::transacting::transaction_time;
use super::window::{Buffered, Window};
use super::{Action, Core, Report, TierPartition};
use crate::protocol::ledger::{Checkpoint, Span};
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::config::Tier;
use crate::server::engine::route::{Entry, admit_under};

/// How long before it could be needed a record is fetched. It covers a hop that was a second
/// late, and a fetch that has to wait for another.
pub(super) const LEAD: Duration = Duration::from_secs(2);
/// How much further than needed a partition reads before it may pause again.
const STRIDE: Duration = Duration::from_secs(1);
/// How much further off another partition's records must be for them to give way.
const MARGIN: Duration = Duration::from_millis(500);
/// How soon something that could not be read is tried again.
pub(super) const READ_RETRY: Duration = Duration::from_secs(2);

/// Whether its unread records can still be on time. If not, a skim would only read a backlog twice.
fn is_timely(partition: &Partition, tier: Tier, now: Time) -> bool {
    match partition.skim.as_ref().map(|skim| skim.state) {
        None | Some(SkimState::Unused) => partition.seen_up_to() + tier.0 + LEAD >= now,
        Some(state) => state != SkimState::GivenUp,
    }
}

impl Core {
    /// Whether to fetch more for a tier. While due records cannot be written, that only fills memory and ends
    /// in a pause. It is worth it if other origins' records behind them can still be on time.
    pub fn wants_records(&self, tier: Tier) -> bool {
        self.tiers.get(&tier).is_none_or(|state| state.backlog < self.max_in_flight() || state.timely)
    }

    /// When a record could first need attention, less the lead, if it has waited its tier's whole delay at `reach`.
    fn needed_at(&self, reach: Time) -> Time {
        reach - (self.head_start + LEAD)
    }

    pub(super) fn is_needed_soon(&self, reach: Time, now: Time) -> bool {
        self.needed_at(reach) <= now + STRIDE
    }

    /// The offset that a partition expects next, while it is being read.
    pub fn position(&self, source: TierPartition) -> Option<i64> {
        self.partitions.get(&source).filter(|partition| !partition.paused).map(|p| p.ledger.position())
    }

    pub fn handle_record(&mut self, source: TierPartition, fetched: Fetched, now: Time) {
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let entry = Entry::of(&fetched, source.tier, source.partition, now);
        let skim = partition.skim.as_ref().filter(|skim| skim.is_active()).map(|skim| skim.next);
        let position = partition.ledger.position();
        match skim {
            Some(next) if fetched.offset < next => return self.give_up_skim(source),
            // Retention has taken it since it was fetched.
            Some(_) if fetched.offset < position => return,
            None if partition.paused => return,
            None if fetched.offset < position => return self.handle_old_offset(source, &fetched),
            _ => {}
        }
        if let Some(span) = partition.read(&fetched, entry.time, &mut self.memory) {
            self.admit(source, &fetched, span, entry, now);
        }
        if !self.is_needed_soon(entry.time + source.tier.0, now) {
            let share = self.memory.limit() / 2 / self.tiers[&source.tier].group.owned().len();
            if skim.is_some() || self.partitions[&source].window.cost() >= share {
                self.pause(source);
            }
        }
        if self.memory.used() > self.memory.limit() {
            self.evict(now);
        }
    }

    fn admit(&mut self, source: TierPartition, fetched: &Fetched, span: Span, entry: Entry, now: Time) {
        let transactional = self.is_transactional();
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let (catalog, holds) = (self.topics.catalog(), &self.throttles.holding.holds);
        let routed = admit_under(holds, &fetched.record, entry, &self.config, catalog, now);
        if routed.has_breaker && fetched.offset >= partition.counted {
            partition.counted = fetched.offset + 1;
            self.tally.count_failure(&routed, partition.assigned, holds, now);
        }
        self.catalog_wanted |= routed.destination().is_some_and(|origin| {
            catalog.get(origin).is_none_or(|(_, facts)| routed.origin_partition >= Some(facts.writable.len()))
        });
        let mut buffered = Buffered::new(span, entry.time, routed.release_time(entry), routed);
        if transactional {
            buffered.wake = transaction_time(&buffered, source, &self.config.table);
        }
        let skim = partition.skim.as_mut().filter(|skim| skim.is_active());
        if !skim.is_some_and(|skim| skim.pass_over(buffered.origin, &self.memory)) {
            partition.keep(buffered, &mut self.memory);
        }
    }

    fn give_up_skim(&mut self, source: TierPartition) {
        self.pause(source);
        let skim = self.partitions.get_mut(&source).and_then(|partition| partition.skim.as_mut());
        skim.into_iter().for_each(|skim| skim.state = SkimState::GivenUp);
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
        } else {
            self.give_up_skim(source);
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

    /// Has paused partitions read again or skim, and says when the next one will.
    pub(super) fn resume_due(&mut self, now: Time) -> Option<Time> {
        let roomy = !self.memory.is_short();
        let floods = if roomy { Vec::new() } else { self.memory.floods() };
        let furthest = if roomy { None } else { self.furthest_deadline(&floods, now) };
        for (&tier, state) in &mut self.tiers {
            let mut partitions = self.partitions.range(TierPartition::all_of(tier));
            state.timely =
                state.backlog > 0 && partitions.any(|(_, partition)| is_timely(partition, tier, now));
        }
        let paused = self.partitions.iter().filter(|(_, partition)| partition.paused && !partition.draining);
        let (mut next, mut due) = (None, Vec::new());
        for (&source, partition) in paused {
            let reach = partition.reach(source.tier);
            let read = if roomy || furthest > Some(reach + MARGIN) {
                Some(self.needed_at(reach))
            } else {
                (!partition.has_next_record()).then(|| reach - LEAD)
            };
            let read = read.map(|at| partition.damaged.map_or(at, |damaged| at.max(damaged + READ_RETRY)));
            let may_skim = !floods.is_empty() && !partition.is_skimming() && partition.damaged.is_none();
            let skim = (may_skim && is_timely(partition, source.tier, now))
                .then(|| self.needed_at(partition.seen_up_to() + source.tier.0));
            match [read, skim].map(|at| at.is_some_and(|at| at <= now)) {
                [false, false] => next = [next, read, skim].into_iter().flatten().min(),
                [reads, _] => due.push((source, reads)),
            }
        }
        for (source, reads) in due {
            let partition = self.partitions.get_mut(&source).expect("it was just listed");
            let offset = if reads { partition.resume() } else { partition.start_skim() };
            self.actions.push_back(Action::Resume(source, offset));
        }
        next
    }

    pub(super) fn pause(&mut self, source: TierPartition) {
        if self.partitions.get_mut(&source).is_some_and(Partition::pause) {
            self.actions.push_back(Action::Pause(source));
        }
    }

    pub(super) fn drop_window(&mut self, source: TierPartition) {
        if let Some(partition) = self.partitions.get_mut(&source) {
            std::mem::take::<Window>(&mut partition.window).records().for_each(|it| self.memory.remove(it));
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
}
