//! One partition of a tier, for as long as one assignment lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::memory::Memory;
use super::window::{Buffered, OriginKey, Window};
use crate::kafka::state::Progress;
use crate::protocol::ledger::{Checkpoint, Ledger, Span};
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::config::Tier;

#[derive(Debug)]
pub struct Partition {
    /// Tells this assignment's acknowledgements from an earlier one's.
    pub epoch: u64,
    pub ledger: Ledger,
    pub window: Window,
    pub in_flight: usize,
    /// The claims of the slow transaction, by offset, which no other transaction may commit.
    pub slow_claims: BTreeMap<i64, Span>,
    pub assigned: Time,
    /// The offset of the last record that this assignment has read.
    pub last_read: Option<i64>,
    /// Its failures below this offset have been counted for their breakers.
    pub counted: i64,
    pub rewind: Option<Rewind>,
    /// When it last met a batch that it cannot read, if it has not got past that.
    pub damaged: Option<Time>,
    /// The ledger has changed since it was last committed.
    pub dirty: bool,
    /// A commit or a record has shown where reading stands.
    pub has_start: bool,
    pub paused: bool,
    /// No unread record entered before this.
    pub read_up_to: Time,
    pub skim: Option<Skim>,
    /// It is being given up, and waits for its writes and its last commit.
    pub draining: bool,
    pub log_end: i64,
    /// Offsets below this one existed at this time.
    backlog: Option<(i64, Time)>,
}

/// The consumer has gone back by itself, and it is not yet known why.
#[derive(Clone, Copy, Debug)]
pub struct Rewind {
    pub to: i64,
    /// How many looks in a row have found that the log ends before the position.
    pub short_looks: u32,
}

/// Every record from the ledger's position up to `next` is in memory, finished, or of an origin in `passed`.
#[derive(Debug)]
pub struct Skim {
    pub next: i64,
    /// No record from `next` on entered before this.
    pub read_up_to: Time,
    /// The consumer is reading from `next`.
    pub is_active: bool,
    /// They stay here until the position has caught up, which keeps each origin's order.
    pub passed: BTreeSet<OriginKey>,
}

impl Partition {
    pub fn new(epoch: u64, checkpoint: Option<Checkpoint>, assigned: Time) -> Partition {
        Partition {
            epoch,
            has_start: checkpoint.is_some(),
            ledger: Ledger::new(checkpoint.unwrap_or_default()),
            window: Window::default(),
            in_flight: 0,
            slow_claims: BTreeMap::new(),
            assigned,
            last_read: None,
            counted: 0,
            rewind: None,
            damaged: None,
            dirty: false,
            paused: false,
            read_up_to: Time(0),
            skim: None,
            draining: false,
            log_end: 0,
            backlog: None,
        }
    }

    pub fn progress(&self) -> Progress {
        Progress::of(self.in_flight > 0, self.dirty)
    }

    /// They did fit a commit when they were made. Since then the records before them may have been aborted,
    /// or the broker may have refused metadata.
    pub fn can_commit_slow_claims(&self, takes_metadata: bool) -> bool {
        self.slow_claims.last_key_value().is_none_or(|(last, _)| {
            let stored =
                Checkpoint::decode("", &self.ledger.checkpoint_with_claims(&BTreeMap::new()).encode(""));
            *last < stored.offset || takes_metadata && stored.finished.iter().any(|run| run.contains(last))
        })
    }

    /// Until when its window is enough, if the unread records all wait the tier's whole delay.
    pub fn reach(&self, tier: Tier) -> Time {
        self.read_up_to + tier.0
    }

    /// Whether its window has a record from below the position, and so from before any that is still to be read.
    pub fn has_next_record(&self) -> bool {
        self.window.records().next().is_some_and(|first| first.offset() < self.ledger.position())
    }

    /// Takes note of the next record. Returns its span, unless it is finished or being written.
    pub fn read(&mut self, fetched: &Fetched, entered: Time) -> Option<Span> {
        (self.read_up_to, self.last_read) = (entered, Some(fetched.offset));
        (self.rewind, self.damaged) = (None, None);
        self.skim.take_if(|skim| skim.next <= fetched.offset + 1);
        let span = self.ledger.read(fetched.offset, fetched.timestamp);
        // The first commit is what later shows whether retention took anything.
        self.dirty |= !std::mem::replace(&mut self.has_start, true) || span.is_none();
        span
    }

    /// Returns whether its consumer was fetching it.
    pub fn pause(&mut self) -> bool {
        let was_skimming = self.skim.as_mut().is_some_and(|skim| std::mem::take(&mut skim.is_active));
        !std::mem::replace(&mut self.paused, true) || was_skimming
    }

    /// It `reads` as usual, or else skims. Returns the offset to fetch from.
    pub fn resume(&mut self, reads: bool) -> i64 {
        self.paused = !reads;
        let position = self.ledger.position();
        let skim = self.skim_mut();
        skim.is_active = !reads;
        if reads { position } else { skim.next }
    }

    pub fn keep(&mut self, buffered: Box<Buffered>, memory: &mut Memory) {
        memory.add(&buffered);
        self.window.insert(buffered).inspect(|replaced| memory.remove(replaced));
    }

    /// How many offsets below `end` are neither finished nor in memory.
    fn unread(&self, end: i64) -> u64 {
        self.ledger.unread(end).saturating_sub(self.window.count_from(self.ledger.position()) as u64)
    }

    pub fn note_log_end(&mut self, end: i64, now: Time) {
        self.log_end = end;
        if self.backlog.is_none_or(|(known, _)| known <= self.ledger.position() || known > end) {
            self.backlog = Some((end, now));
        }
    }

    pub fn waiting(&self) -> u64 {
        (self.window.len() + self.in_flight) as u64 + self.unread(self.log_end)
    }

    /// How many records should have left before `time`, at least.
    pub fn due_before(&self, tier: Tier, time: Time) -> u64 {
        let backlog = self.backlog.filter(|&(_, seen)| seen + tier.0 < time);
        backlog.map_or(0, |(end, _)| self.unread(end)) + self.window.due_before(time) as u64
    }

    /// How long ago the oldest record should have left, at least.
    pub fn overdue(&self, tier: Tier, now: Time) -> Duration {
        let unread = self.backlog.filter(|&(end, _)| self.unread(end) > 0).map(|(_, seen)| seen + tier.0);
        let oldest = unread.into_iter().chain(self.window.oldest_release()).min();
        oldest.map_or(Duration::ZERO, |release| now.since(release))
    }
}
