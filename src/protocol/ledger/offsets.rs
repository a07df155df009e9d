//! A set of offsets that is cheap while it grows in order.

use std::ops::Range;

use rangemap::RangeSet;

/// Everything below `floor`, and some runs beyond it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    floor: i64,
    /// None of them touches `floor`.
    runs: RangeSet<i64>,
}

impl Offsets {
    pub fn below(floor: i64) -> Offsets {
        Offsets { floor, runs: RangeSet::new() }
    }

    /// The first offset that is not in the set.
    pub fn floor(&self) -> i64 {
        self.floor
    }

    /// One past the last offset in the set.
    pub fn end(&self) -> i64 {
        self.runs.last().map_or(self.floor, |run| run.end)
    }

    #[cfg(feature = "server")]
    pub fn run_count(&self) -> usize {
        self.runs.len()
    }

    pub fn contains(&self, offset: i64) -> bool {
        offset < self.floor || self.runs.contains(&offset)
    }

    /// The part of the set from `start` on.
    pub fn from(&self, start: i64) -> impl Iterator<Item = Range<i64>> {
        let beyond = self.runs.overlapping(start..i64::MAX).map(move |run| run.start.max(start)..run.end);
        std::iter::once(start..self.floor).filter(|run| !run.is_empty()).chain(beyond)
    }

    pub fn insert(&mut self, range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        if range.start > self.floor {
            return self.runs.insert(range);
        }
        self.floor = self.floor.max(range.end);
        while let Some(run) = self.runs.first().filter(|run| run.start <= self.floor).cloned() {
            self.floor = self.floor.max(run.end);
            self.runs.remove(run);
        }
    }

    pub fn remove(&mut self, range: Range<i64>) {
        if range.end < self.floor {
            self.runs.insert(range.end..self.floor);
        }
        self.floor = self.floor.min(range.start);
        self.runs.remove(range);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn it_behaves_as_a_plain_set(edits in prop::collection::vec((any::<bool>(), 0..60i64, 1..9i64), 0..40), start in 0..70i64) {
            let (mut set, mut plain) = (Offsets::below(0), BTreeSet::new());
            for (add, from, length) in edits {
                let range = from..from + length;
                if add {
                    plain.extend(range.clone());
                    set.insert(range);
                } else {
                    plain.retain(|offset| !range.contains(offset));
                    set.remove(range);
                }
                prop_assert_eq!(Some(set.floor()), (0..).find(|offset| !plain.contains(offset)));
                prop_assert_eq!(set.end(), plain.last().map_or(0, |last| last + 1));
                prop_assert!(set.from(start).flatten().eq(plain.range(start..).copied()));
            }
        }
    }
}
