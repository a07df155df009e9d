//! What a commit stores: the oldest unfinished offset, and the records finished beyond it.
//!
//! The metadata is a stored format, `rr1 TOPIC OFFSET NEWEST SET`:
//!
//! - `TOPIC` and `OFFSET` say which commit the set belongs to. Tools that move offsets may keep
//!   the metadata, and the set is then ignored.
//! - `NEWEST` is the latest timestamp that had been read. A later one inside the set shows that
//!   the log was truncated and written again.
//! - `SET` is `b` and a bitmap (least significant bit first, from `OFFSET`), or `r` and pairs of
//!   signed LEB128 numbers (offsets skipped, offsets finished), in URL-safe base64 without padding.
//!
//! Metadata that cannot be read stands for an empty set, which may cost duplicates, never a record.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::protocol::time::Time;

/// What brokers accept by default (`offset.metadata.max.bytes`).
const MAX_METADATA: usize = 4096;
/// What is left for the set after the longest header and base64.
const MAX_SET_BYTES: usize = (MAX_METADATA - 176) / 4 * 3;
/// A set fits as a bitmap if it spans no more offsets than this,
pub const MAX_WIDTH: i64 = MAX_SET_BYTES as i64 * 8;
/// or as runs if it has no more runs than this, each two numbers of at most five bytes.
pub const MAX_RUNS: usize = MAX_SET_BYTES / 10;

/// A commit as Kafka holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub offset: i64,
    /// Ascending and apart, none below `offset`.
    pub finished: Vec<Range<i64>>,
    pub newest: Time,
}

impl Checkpoint {
    pub fn decode(topic: &str, commit: &Commit) -> Checkpoint {
        Checkpoint::try_decode(topic, commit)
            .unwrap_or(Checkpoint { offset: commit.offset, ..Checkpoint::default() })
    }

    fn try_decode(topic: &str, commit: &Commit) -> Option<Checkpoint> {
        let offset = commit.offset;
        let rest = commit.metadata.strip_prefix(&format!("rr1 {topic} {offset} "))?;
        let (newest, set) = rest.split_once(' ')?;
        let (kind, bytes) = set.split_at_checked(1)?;
        let bytes = BASE64.decode(bytes).ok()?;
        let finished = match kind {
            "b" => from_bitmap(offset, &bytes)?,
            "r" => from_runs(offset, &bytes)?,
            _ => return None,
        };
        Some(Checkpoint { offset, finished, newest: Time(newest.parse().ok()?) })
    }

    /// Leaves out the end of a set that does not fit.
    pub fn encode(&self, topic: &str) -> Commit {
        let offset = self.offset;
        let Some(last) = self.finished.last() else {
            return Commit { offset, metadata: String::new() };
        };
        let (runs, runs_end) = self.to_runs();
        let width = (last.end - offset).min(MAX_WIDTH);
        let bitmap_is_better = match (offset + width).cmp(&runs_end) {
            std::cmp::Ordering::Equal => width / 8 < runs.len() as i64,
            reach => reach.is_gt(),
        };
        let (kind, bytes) = if bitmap_is_better { ('b', self.to_bitmap(width)) } else { ('r', runs) };
        let metadata = format!("rr1 {topic} {offset} {} {kind}{}", self.newest.0, BASE64.encode(bytes));
        Commit { offset, metadata }
    }

    /// As many runs as fit, and where the last of them ends.
    fn to_runs(&self) -> (Vec<u8>, i64) {
        let (mut bytes, mut end) = (Vec::new(), self.offset);
        for run in &self.finished {
            let before = bytes.len();
            for number in [run.start - end, run.end - run.start] {
                leb128::write::signed(&mut bytes, number).expect("writing to a Vec cannot fail");
            }
            if bytes.len() > MAX_SET_BYTES {
                bytes.truncate(before);
                break;
            }
            end = run.end;
        }
        (bytes, end)
    }

    fn to_bitmap(&self, width: i64) -> Vec<u8> {
        let mut bytes = vec![0; (width as usize).div_ceil(8)];
        let bits = self.finished.iter().cloned().flatten().map(|offset| offset - self.offset);
        for bit in bits.take_while(|&bit| bit < width) {
            bytes[bit as usize / 8] |= 1 << (bit % 8);
        }
        bytes
    }
}

fn from_runs(mut end: i64, mut bytes: &[u8]) -> Option<Vec<Range<i64>>> {
    let mut runs = Vec::new();
    while !bytes.is_empty() {
        let mut advance = || {
            end = end.checked_add(leb128::read::signed(&mut bytes).ok().filter(|&n| n >= 0)?)?;
            Some(end)
        };
        runs.push(advance()?..advance()?);
    }
    Some(runs)
}

fn from_bitmap(offset: i64, bytes: &[u8]) -> Option<Vec<Range<i64>>> {
    let mut runs: Vec<Range<i64>> = Vec::new();
    for bit in (0..bytes.len() * 8).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1) {
        let end = offset.checked_add(bit as i64 + 1)?;
        match runs.last_mut() {
            Some(run) if run.end == end - 1 => run.end = end,
            _ => runs.push(end - 1..end),
        }
    }
    Some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn checkpoints(steps: Range<i64>, runs: Range<usize>) -> impl Strategy<Value = Checkpoint> {
        let pairs = prop::collection::vec((steps.clone(), steps), runs);
        (0..i64::MAX / 2, any::<i64>(), pairs).prop_map(|(offset, newest, pairs)| {
            let mut end = offset;
            let finished = pairs.into_iter().map(|(gap, length)| {
                end += gap + length;
                end - length..end
            });
            Checkpoint { offset, finished: finished.collect(), newest: Time(newest) }
        })
    }

    #[test]
    fn a_set_is_ignored_under_another_offset_or_topic() {
        let checkpoint = Checkpoint { offset: 10, finished: vec![12..15, 20..21], newest: Time(99) };
        let commit = checkpoint.encode("retry_5s");
        assert_eq!(Checkpoint::decode("retry_5s", &commit), checkpoint);
        assert_eq!(Checkpoint::decode("west.retry_5s", &commit).finished, []);
        let moved = Checkpoint::decode("retry_5s", &Commit { offset: 1, ..commit });
        assert_eq!((moved.offset, moved.finished), (1, vec![]));
    }

    proptest! {
        #[test]
        fn a_set_within_either_bound_reads_back_whole(
            checkpoint in prop_oneof![checkpoints(1..4, 1..MAX_WIDTH as usize / 6), checkpoints(1..1 << 34, 1..MAX_RUNS + 1)],
        ) {
            let topic = "t".repeat(120);
            let commit = checkpoint.encode(&topic);
            prop_assert!(commit.metadata.len() <= MAX_METADATA);
            prop_assert_eq!(Checkpoint::decode(&topic, &commit), checkpoint);
        }

        #[test]
        fn a_larger_set_is_cut_and_gains_nothing(checkpoint in checkpoints(1..20, 2000..4000)) {
            let commit = checkpoint.encode("t");
            prop_assert!(commit.metadata.len() <= MAX_METADATA);
            let kept: Vec<i64> = Checkpoint::decode("t", &commit).finished.into_iter().flatten().collect();
            prop_assert!(kept.len() > 1000);
            prop_assert!(checkpoint.finished.into_iter().flatten().take(kept.len()).eq(kept));
        }

        #[test]
        fn garbage_never_moves_the_offset(offset in 0..=i64::MAX, kind in "[br]|.", bytes: Vec<u8>) {
            let metadata = format!("rr1 t {offset} 5 {kind}{}", BASE64.encode(bytes));
            let checkpoint = Checkpoint::decode("t", &Commit { offset, metadata });
            prop_assert_eq!(checkpoint.offset, offset);
            prop_assert!(checkpoint.finished.iter().all(|run| offset <= run.start && run.start <= run.end));
        }
    }
}
