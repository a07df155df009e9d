//! One partition of a tier, for as long as one assignment lasts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::window::Window;
use crate::kafka::state::Progress;
use crate::protocol::ledger::{Checkpoint, Ledger, Span};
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

    pub fn note_log_end(&mut self, end: i64, now: Time) {
        self.log_end = end;
        if self.backlog.is_none_or(|(known, _)| known <= self.ledger.position() || known > end) {
            self.backlog = Some((end, now));
        }
    }

    pub fn waiting(&self) -> u64 {
        (self.window.len() + self.in_flight) as u64 + self.ledger.unread(self.log_end)
    }

    /// How many records should have left before `time`, at least.
    pub fn due_before(&self, tier: Tier, time: Time) -> u64 {
        let backlog = self.backlog.filter(|&(_, seen)| seen + tier.0 < time);
        backlog.map_or(0, |(end, _)| self.ledger.unread(end)) + self.window.due_before(time) as u64
    }

    /// How long ago the oldest record should have left, at least.
    pub fn overdue(&self, tier: Tier, now: Time) -> Duration {
        let unread =
            self.backlog.filter(|&(end, _)| self.ledger.unread(end) > 0).map(|(_, seen)| seen + tier.0);
        let oldest = unread.into_iter().chain(self.window.oldest_release()).min();
        oldest.map_or(Duration::ZERO, |release| now.since(release))
    }
}
