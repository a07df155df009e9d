//! How far an application's group has got: how much it has consumed, and which retries it has tried.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use crate::protocol::breaker::{Counts, Returned};
use crate::protocol::time::Tick;

/// A group has no commits only if it still has none after this. Most clients commit every 5 s.
const FIRST_COMMIT: Duration = Duration::from_secs(6);
/// A partition whose commit lags and stands still for this long, while others move, has no consumer.
/// Kafka Streams commits every 30 s.
const STOPPED: Duration = Duration::from_secs(35);
/// Commits that stand still for this long while records go on failing are left over from other consumers.
const ABANDONED: Duration = Duration::from_secs(300);
/// First failures that are further apart than this belong to different bursts.
const BURST_GAP: Duration = Duration::from_secs(10);
/// A commit may stay behind the transaction markers at a partition's end.
const MARKERS: i64 = 3;
/// Past this many notes of one partition's retries, the last ones are joined.
const MAX_UNTRIED: usize = 64;

#[derive(Clone, Debug)]
pub enum GroupOffsets {
    Read(Vec<PartitionOffsets>),
    /// The router may not read them.
    Forbidden,
    /// The cluster did not say.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct PartitionOffsets {
    pub topic: String,
    pub partition: usize,
    pub commit: Option<i64>,
    pub log: Range<i64>,
}

/// Counts since the router began to watch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub first: u64,
    pub back: u64,
    pub returned: u64,
    /// Those of `returned` that the group is past.
    pub tried: u64,
    pub consumed: u64,
}

#[derive(Default)]
pub struct Progress {
    pub totals: Totals,
    partitions: BTreeMap<(String, usize), Partition>,
    /// The lowest offsets that failed in the origin's partitions, in the last burst.
    starts: BTreeMap<usize, i64>,
    last_first: Tick,
    /// The failures at the last answer.
    failures: u64,
    /// When a commit last moved.
    moved: Tick,
    /// When records have failed since a commit last moved.
    failing_uncommitted: Option<Range<Tick>>,
    /// Since when there are no commits to go by.
    lacking_since: Option<Tick>,
    /// When the last answer was asked for.
    asked: Option<Tick>,
    /// The offsets that it showed beyond the commits.
    lag: u64,
}

#[derive(Default)]
struct Partition {
    commit: Option<i64>,
    /// Its commit shows all that was consumed by then.
    known: Tick,
    /// Since when its commit has lagged and stood still.
    still_since: Tick,
    /// Each with when it was heard of.
    untried: VecDeque<(Returned, Tick)>,
}

impl Progress {
    pub fn without_group() -> Progress {
        Progress { lacking_since: Some(Tick::default()), ..Progress::default() }
    }

    pub fn handle_counts(&mut self, counts: &Counts, now: Tick) {
        self.totals.first = self.totals.first.saturating_add(counts.first);
        self.totals.back = self.totals.back.saturating_add(counts.back);
        if counts.first > 0 && now >= std::mem::replace(&mut self.last_first, now) + BURST_GAP {
            self.starts.clear();
        }
        for (&partition, &offset) in counts.starts.iter().filter(|_| self.asked.is_none()) {
            self.starts.entry(partition).and_modify(|start| *start = offset.min(*start)).or_insert(offset);
        }
        for (topic, partitions) in &counts.returned {
            for (&partition, &returned) in partitions {
                self.totals.returned = self.totals.returned.saturating_add(returned.records);
                let untried = &mut self.partitions.entry((topic.clone(), partition)).or_default().untried;
                let mut joined = returned;
                if let Some((last, _)) = (untried.len() >= MAX_UNTRIED).then(|| untried.pop_back()).flatten()
                {
                    joined.records = joined.records.saturating_add(last.records);
                    joined.offset = joined.offset.max(last.offset);
                }
                untried.push_back((joined, now));
            }
        }
    }

    pub fn handle_offsets(&mut self, origin: &str, offsets: GroupOffsets, asked: Tick) {
        let read = match offsets {
            GroupOffsets::Unknown => return,
            GroupOffsets::Forbidden => return self.lacking_since = Some(Tick::default()),
            GroupOffsets::Read(read) => read,
        };
        let lacks = read.iter().all(|it| it.commit.is_none());
        self.lacking_since = lacks.then(|| self.lacking_since.unwrap_or(asked));
        let asked_before = self.asked.replace(asked).unwrap_or_default();
        let failures = self.totals.first.saturating_add(self.totals.back);
        if std::mem::replace(&mut self.failures, failures) < failures {
            self.failing_uncommitted.get_or_insert(asked..asked).end = asked;
        }
        self.lag = 0;
        for PartitionOffsets { topic, partition: number, commit, log } in read {
            // Failures that came before the first answer show where the group was by then.
            let start = self.starts.get(&number).copied().filter(|_| topic == origin);
            let partition = self.partitions.entry((topic, number)).or_default();
            let (before, commit) = (partition.commit, commit.or(partition.commit).unwrap_or(log.start));
            partition.commit = Some(commit);
            if before != Some(commit) {
                (self.moved, self.failing_uncommitted) = (asked, None);
            }
            self.lag += (log.end - commit).max(0).unsigned_abs();
            self.totals.consumed += (commit - before.or(start).unwrap_or(commit)).max(0).unsigned_abs();
            while let Some((returned, _)) = partition.untried.pop_front_if(|(it, _)| it.offset < commit) {
                self.totals.tried = self.totals.tried.saturating_add(returned.records);
            }
            if commit + MARKERS >= log.end && partition.untried.is_empty() {
                (partition.known, partition.still_since) = (asked, asked);
            } else if before != Some(commit) {
                let known = if before.is_some() { asked_before } else { Tick::default() };
                (partition.known, partition.still_since) = (known, asked);
            }
        }
    }

    /// Without commits, a retry counts as tried after `silence`.
    pub fn advance(&mut self, silence: Duration, now: Tick) {
        if !self.has_commits(now) {
            self.count_as_tried(|heard| now >= heard + silence);
        }
    }

    /// Stops following the retries that have been returned so far.
    pub fn forget_untried(&mut self) {
        self.count_as_tried(|_| true);
    }

    /// True too while that is not known.
    pub fn has_commits(&self, now: Tick) -> bool {
        self.lacking_since.is_none_or(|since| since != Tick::default() && now < since + FIRST_COMMIT)
            && self.failing_uncommitted.as_ref().is_none_or(|time| time.end < time.start + ABANDONED)
    }

    /// The time up to which the commits show all that the group has consumed.
    pub fn known_until(&self) -> Option<Tick> {
        let asked = self.asked.filter(|_| self.lacking_since.is_none())?;
        let moving = self
            .partitions
            .values()
            .filter(|it| it.commit.is_some() && self.moved < it.still_since + STOPPED);
        Some(moving.map(|partition| partition.known).fold(asked, Tick::min))
    }

    /// When the lag was last read, and what it was.
    pub fn lag(&self) -> Option<(Tick, u64)> {
        Some((self.asked?, self.lag))
    }

    /// The topics that retries have been returned to, or that have been asked about.
    pub fn topics(&self) -> BTreeSet<String> {
        self.partitions.keys().map(|(topic, _)| topic).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    fn count_as_tried(&mut self, is_tried: impl Fn(Tick) -> bool) {
        for Partition { untried, .. } in self.partitions.values_mut() {
            while let Some((returned, _)) = untried.pop_front_if(|(_, heard)| is_tried(*heard)) {
                self.totals.tried = self.totals.tried.saturating_add(returned.records);
            }
        }
    }
}
