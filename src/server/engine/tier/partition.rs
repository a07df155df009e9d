//! One partition of a tier, for as long as one assignment lasts.

use std::time::Duration;

use super::window::Window;
use crate::kafka::state::Progress;
use crate::protocol::ledger::{Checkpoint, Ledger};
use crate::protocol::time::Time;
use crate::server::engine::config::Tier;

#[derive(Debug)]
pub struct Partition {
    /// Tells this assignment's acknowledgements from an earlier one's.
    pub epoch: u64,
    pub ledger: Ledger,
    pub window: Window,
    pub in_flight: usize,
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

impl Partition {
    pub fn new(epoch: u64, checkpoint: Option<Checkpoint>) -> Partition {
        Partition {
            epoch,
            has_start: checkpoint.is_some(),
            ledger: Ledger::new(checkpoint.unwrap_or_default()),
            window: Window::default(),
            in_flight: 0,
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
