//! The offset ledger of one partition: what has been read, what is being written, what is
//! finished, and so what may be committed. It never commits past an unfinished record.
//!
//! Offsets have gaps (transaction markers, aborted records). A record's *span* is its offset and
//! the gap before it, so finished spans join up.

#[cfg(feature = "server")]
use std::collections::BTreeMap;
use std::ops::Range;

use super::checkpoint::{Checkpoint, MAX_RUNS, MAX_WIDTH};
use super::offsets::Offsets;
use crate::protocol::time::Time;

pub type Span = Range<i64>;

#[derive(Debug)]
pub struct Ledger {
    /// The next offset to read.
    position: i64,
    /// There is no record from `position` up to here.
    #[cfg(feature = "server")]
    empty_until: i64,
    /// May reach past `position`: with what an earlier owner finished, or after a rewind.
    finished: Offsets,
    /// Finished, or being written.
    claimed: Offsets,
    /// The latest timestamp read, by this owner or an earlier one.
    newest: Time,
}

impl Ledger {
    pub fn new(checkpoint: Checkpoint) -> Ledger {
        let mut finished = Offsets::below(checkpoint.offset);
        checkpoint.finished.into_iter().for_each(|run| finished.insert(run));
        Ledger {
            position: checkpoint.offset,
            #[cfg(feature = "server")]
            empty_until: 0,
            claimed: finished.clone(),
            finished,
            newest: checkpoint.newest,
        }
    }

    pub fn position(&self) -> i64 {
        self.position
    }

    /// Takes note of the next record. Returns its span, unless it is finished or being written.
    pub fn read(&mut self, offset: i64, timestamp: Option<Time>) -> Option<Span> {
        self.note_timestamp(self.position, timestamp);
        let is_new = !self.is_claimed(offset);
        if !is_new {
            self.skip_to(offset);
        }
        let start = std::mem::replace(&mut self.position, offset + 1);
        is_new.then(|| start.max(self.claimed.floor())..offset + 1)
    }

    /// Takes the timestamp of the first record at or after `from`, and returns whether it is the newest so far.
    pub fn note_timestamp(&mut self, from: i64, timestamp: Option<Time>) -> bool {
        let Some(timestamp) = timestamp.filter(|&timestamp| timestamp > self.newest) else { return false };
        // Nobody has read this record, so nobody has finished it or any after it. If the set
        // says otherwise, the log was truncated and these offsets now hold other records.
        self.newest = timestamp;
        if self.claimed.end() > from {
            self.claimed.remove(from..i64::MAX);
            self.finished.remove(from..i64::MAX);
        }
        true
    }

    /// Whether it is finished or being written.
    pub fn is_claimed(&self, offset: i64) -> bool {
        self.claimed.contains(offset)
    }

    /// Moves on over offsets that hold no record.
    pub fn skip_to(&mut self, position: i64) {
        self.claimed.insert(self.position..position);
        self.finished.insert(self.position..position);
        self.position = self.position.max(position);
    }

    /// Whether a commit can take in another record, for an owner that claims whatever it reads.
    pub fn may_read(&self, unfinished: usize) -> bool {
        unfinished < MAX_RUNS || self.position - self.finished.floor() < MAX_WIDTH
    }

    pub fn claim(&mut self, span: Span) {
        self.claimed.insert(span);
    }

    pub fn finish(&mut self, span: Span) {
        self.finished.insert(span);
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint_of(&self.finished)
    }

    fn checkpoint_of(&self, set: &Offsets) -> Checkpoint {
        // An inherited set is believed only as far as it has been read.
        let offset = set.floor().min(self.position);
        Checkpoint { offset, finished: set.from(offset).collect(), newest: self.newest }
    }
}

/// For the router, which reads ahead and may give up what it has read.
#[cfg(feature = "server")]
impl Ledger {
    /// Takes note that there is no record between the position and `end`. While earlier records
    /// wait, the gap is left to the next record's span, where it takes no room in the set.
    pub fn pass(&mut self, end: i64) -> bool {
        self.empty_until = end;
        let moves = end > self.position && self.finished.floor() >= self.position;
        if moves {
            self.skip_to(end);
        }
        moves
    }

    /// Goes back, so that what is not claimed from `position` on is read again.
    pub fn rewind(&mut self, position: i64) {
        self.position = self.position.min(position);
        self.empty_until = 0;
    }

    /// Whether a commit could still describe the set once this span is finished too. The oldest
    /// unclaimed span always passes, so a full set slows down to offset order and never stops.
    pub fn may_claim(&self, span: &Span, sets_fit: bool) -> bool {
        self.fits(span, sets_fit, self.claimed.floor(), self.claimed.run_count())
    }

    /// The same for a commit that leaves out these claimed spans, which are by their offsets.
    pub fn may_claim_without(&self, span: &Span, sets_fit: bool, left_out: &BTreeMap<i64, Span>) -> bool {
        left_out.first_key_value().is_none_or(|(_, first)| {
            let floor = self.claimed.floor().min(first.start);
            self.fits(span, sets_fit, floor, self.claimed.run_count() + left_out.len())
        })
    }

    fn fits(&self, span: &Span, sets_fit: bool, floor: i64, runs: usize) -> bool {
        let width = self.claimed.end().max(span.end) - floor.min(self.position);
        let joins_a_run = || self.is_claimed(span.start - 1) || self.is_claimed(span.end);
        // The margins leave room for a failed write, which splits a run or lowers the floor.
        span.start <= floor
            || sets_fit
                && (width <= MAX_WIDTH / 8 * 7 || runs + usize::from(!joins_a_run()) <= MAX_RUNS / 8 * 7)
    }

    pub fn unclaim(&mut self, span: Span) {
        self.claimed.remove(span);
    }

    /// How many offsets between the position and `end` are neither finished nor being written.
    pub fn unread(&self, end: i64) -> u64 {
        let start = self.position.max(self.empty_until);
        let claimed: i64 = self.claimed.from(start).map(|run| (run.end.min(end) - run.start).max(0)).sum();
        (end - start - claimed).max(0).unsigned_abs()
    }

    /// The checkpoint as it will be if every write in flight succeeds, but for those `left_out`.
    pub fn checkpoint_with_claims(&self, left_out: &BTreeMap<i64, Span>) -> Checkpoint {
        let mut claimed = self.claimed.clone();
        left_out.values().for_each(|span| claimed.remove(span.clone()));
        self.checkpoint_of(&claimed)
    }

    /// The latest timestamp read, by this owner or an earlier one.
    pub fn newest(&self) -> Time {
        self.newest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finish(ledger: &mut Ledger, span: Option<Span>) {
        ledger.claim(span.clone().unwrap());
        ledger.finish(span.unwrap());
    }

    fn inherited() -> Ledger {
        Ledger::new(Checkpoint { offset: 10, finished: vec![11..13, 20..21], newest: Time(100) })
    }

    #[test]
    fn the_commit_waits_for_the_oldest_record_and_steps_over_gaps() {
        let mut ledger = Ledger::new(Checkpoint::default());
        let [first, second, third] = [0, 3, 7].map(|offset| ledger.read(offset, None));
        finish(&mut ledger, second);
        finish(&mut ledger, third);
        assert_eq!((ledger.checkpoint().offset, ledger.checkpoint().finished.pop()), (0, Some(1..8)));
        finish(&mut ledger, first);
        ledger.skip_to(9);
        assert_eq!(ledger.checkpoint(), Checkpoint { offset: 9, ..Checkpoint::default() });
    }

    #[test]
    fn a_new_owner_skips_what_was_finished_and_carries_forward_the_rest() {
        let mut ledger = inherited();
        let first = ledger.read(10, Some(Time(90)));
        finish(&mut ledger, first);
        assert_eq!(ledger.read(11, Some(Time(91))), None);
        assert_eq!(
            ledger.checkpoint(),
            Checkpoint { offset: 12, finished: vec![12..13, 20..21], newest: Time(100) }
        );
    }

    #[test]
    fn a_rewritten_log_voids_the_inherited_set() {
        let mut ledger = inherited();
        ledger.read(10, Some(Time(90)));
        assert_eq!(ledger.read(11, Some(Time(101))), Some(11..12));
        assert_eq!(ledger.read(12, Some(Time(101))), Some(12..13));
        assert_eq!(ledger.checkpoint().finished, []);
    }

    #[test]
    fn a_set_that_would_not_fit_forces_offset_order() {
        let mut ledger = Ledger::new(Checkpoint::default());
        let spans: Vec<Span> = (0..60_000).filter_map(|offset| ledger.read(offset, None)).collect();
        let mut refused = 0;
        for span in spans.iter().skip(1).step_by(2) {
            match ledger.may_claim(span, true) {
                true => finish(&mut ledger, Some(span.clone())),
                false => refused += 1,
            }
        }
        assert!((1..25_000).contains(&refused), "{refused}");
        assert!(ledger.may_claim(&spans[0], true));
        let checkpoint = ledger.checkpoint();
        assert_eq!(Checkpoint::decode("t", &checkpoint.encode("t")), checkpoint);
    }
}
