//! Reading on past a flood that does not fit in memory, for the other origins' records behind it.
//!
//! A partition skims only while it is paused. Its ledger's position stays at the first record that is not in memory,
//! and it later reads on from there as usual. So a skim can make a record punctual, but nothing depends on it.

use std::collections::BTreeSet;

use super::memory::Memory;
use super::partition::{Partition, Skim};
use super::window::{Buffered, OriginKey};
use crate::protocol::ledger::Span;
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;

impl Skim {
    /// Whether a record that it has read goes into memory.
    pub fn keeps(&mut self, origin: OriginKey, memory: &Memory) -> bool {
        self.passed.extend(memory.is_flood(origin).then_some(origin));
        !self.passed.contains(&origin)
    }
}

impl Partition {
    pub fn is_skimming(&self) -> bool {
        self.skim.as_ref().is_some_and(|skim| skim.is_active)
    }

    /// No record that it has never looked at entered before this.
    pub fn seen_up_to(&self) -> Time {
        self.skim.as_ref().map_or(self.read_up_to, |skim| skim.read_up_to)
    }

    pub fn skim_mut(&mut self) -> &mut Skim {
        let (next, read_up_to) = (self.ledger.position(), self.read_up_to);
        self.skim.take_if(|skim| skim.next < next);
        self.skim.get_or_insert(Skim { next, read_up_to, is_active: false, passed: BTreeSet::new() })
    }

    /// Takes note of a skimmed record. Returns its span, unless it is finished or being written. The span has no gap:
    /// only the usual reading may say that an offset holds nothing.
    pub fn read_skimmed(&mut self, fetched: &Fetched, entered: Time) -> Option<Span> {
        let skim = self.skim.as_mut()?;
        let from = std::mem::replace(&mut skim.next, fetched.offset + 1);
        skim.read_up_to = entered;
        self.ledger.is_new(from, fetched.offset, fetched.timestamp).then_some(fetched.offset..skim.next)
    }

    /// The skim has met something odd, which the usual reading will judge when it gets there.
    pub fn give_up_skim(&mut self) {
        self.skim.iter_mut().for_each(|skim| skim.read_up_to = Time(0));
    }

    /// Has a record that was taken from the window read again: by a skim too, unless it is a flood's.
    pub fn unread_record(&mut self, buffered: &Buffered, is_flood: bool) {
        let start = buffered.span.start;
        if is_flood {
            self.skim_mut().passed.insert(buffered.origin);
        } else if let Some(skim) = self.skim.as_mut().filter(|skim| start < skim.next) {
            (skim.next, skim.read_up_to) = (start, buffered.entered.min(skim.read_up_to));
        }
        if start < self.ledger.position() {
            self.ledger.rewind(start);
            self.read_up_to = buffered.entered;
        }
    }
}
