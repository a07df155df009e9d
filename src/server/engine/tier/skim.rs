//! Reading on past a flood that does not fit in memory, for the other origins' records behind it.
//!
//! A partition skims only while it is paused. Its ledger's position stays at the first record that is not in memory,
//! and it later reads on from there as usual. So a record that a skim passes over is late at worst.

use std::collections::BTreeSet;

use super::memory::Memory;
use super::window::OriginKey;
use crate::protocol::time::Time;

/// Every record from the ledger's position up to `next` is in memory, finished, or of an origin in `passed`.
#[derive(Debug)]
pub struct Skim {
    pub next: i64,
    /// No record from `next` on entered before this.
    pub read_up_to: Time,
    pub state: SkimState,
    /// They stay here until the position has caught up, which keeps each origin's order.
    pub passed: BTreeSet<OriginKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkimState {
    /// Records have been dropped, and it has not read yet.
    Unused,
    /// It waits for a record that it has read before, which shows whether the log is still the same.
    Starting,
    Reading,
    Paused,
    /// It has met something odd, which the usual reading will judge when it gets there.
    GivenUp,
}

impl Skim {
    pub fn new(next: i64, read_up_to: Time) -> Skim {
        Skim { next, read_up_to, state: SkimState::Unused, passed: BTreeSet::new() }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.state, SkimState::Starting | SkimState::Reading)
    }

    /// Returns the offset to fetch from.
    pub fn start(&mut self, position: i64) -> i64 {
        (self.next, self.state) = (position.max(self.next - 1), SkimState::Starting);
        self.next
    }

    /// Returns whether it was active.
    pub fn pause(&mut self) -> bool {
        let was_active = self.is_active();
        if was_active {
            self.state = SkimState::Paused;
        }
        was_active
    }

    /// Takes note of a record's origin, and returns whether the record is passed over.
    pub fn pass_over(&mut self, origin: OriginKey, memory: &Memory) -> bool {
        self.passed.extend(memory.is_flood(origin).then_some(origin));
        self.passed.contains(&origin)
    }
}
