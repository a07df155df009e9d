//! How the held topic is divided into queues, and what its group's commit says about them.
//!
//! The metadata is a stored format, `rh1 TOPIC OFFSET INDEXED NEWEST`, and then `QUEUE:NEXT:RECORDS` for each queue.
//! `TOPIC` and `OFFSET` say which commit it belongs to. Metadata that cannot be read stands for an index that
//! ends at the offset, which may cost duplicates, never a record.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Commit;
use super::scope::Key;
use super::time::Time;

/// As many as always fit the 4,096 bytes of a commit's metadata.
pub const MAX_QUEUES: usize = 100;
const LONGEST_STAY: Duration = Duration::from_secs(3600);
/// Each stay is a quarter of the one before.
const STAYS: u64 = 6;
const STAY_BITS: u32 = 3;

/// Stands for one pause or breaker. It is a hash of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HoldId(u64);

/// The records of one hold that stay for one length of time, so that they are in order by when they must leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    /// Every record below this offset has left, or is counted in its queue.
    pub indexed: i64,
    /// The latest timestamp below `indexed`. A later one there shows that the log was truncated.
    pub newest: Time,
    /// Those that are not empty.
    pub queues: BTreeMap<QueueId, Queue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    /// Its records below this offset have left.
    pub next: i64,
    pub records: u64,
}

impl HoldId {
    pub fn of(key: &Key) -> HoldId {
        HoldId(murmur2::murmur64a(key.encode().as_bytes(), 0) >> 23)
    }

    /// The queue with the longest stay that ends within `time`, or else that with the shortest.
    pub fn queue(self, time: Duration) -> QueueId {
        let queue = |stay| QueueId(self.0 << STAY_BITS | stay);
        (0..STAYS).map(queue).find(|queue| queue.stay() <= time).unwrap_or(queue(STAYS - 1))
    }
}

impl QueueId {
    pub fn hold(self) -> HoldId {
        HoldId(self.0 >> STAY_BITS)
    }

    /// After this long a record is looked at again, and held anew.
    pub fn stay(self) -> Duration {
        LONGEST_STAY / 4u32.pow((self.0 % (1 << STAY_BITS)) as u32)
    }
}

impl Index {
    pub fn starting_at(offset: i64) -> Index {
        Index { indexed: offset, ..Index::default() }
    }

    /// The lowest offset that may hold a record that has not left.
    pub fn start(&self) -> i64 {
        self.queues.values().map(|queue| queue.next).fold(self.indexed, i64::min)
    }

    /// Whether the record at this offset is still held.
    pub fn has(&self, queue: Option<QueueId>, offset: i64) -> bool {
        offset >= self.indexed
            || queue.and_then(|queue| self.queues.get(&queue)).is_some_and(|queue| offset >= queue.next)
    }

    pub fn decode(topic: &str, commit: &Commit) -> Option<Index> {
        let mut words = commit.metadata.strip_prefix(&format!("rh1 {topic} {} ", commit.offset))?.split(' ');
        let (indexed, newest) = (words.next()?.parse().ok()?, Time(words.next()?.parse().ok()?));
        let queue = |word: &str| {
            let (id, rest) = word.split_once(':')?;
            let (next, records) = rest.split_once(':')?;
            let queue = Queue { next: next.parse().ok()?, records: records.parse().ok()? };
            Some((QueueId(id.parse().ok()?), queue))
        };
        let index = Index { indexed, newest, queues: words.map(queue).collect::<Option<_>>()? };
        (index.start() == commit.offset).then_some(index)
    }

    pub fn of(topic: &str, commit: Option<&Commit>) -> Index {
        let read =
            |commit: &Commit| Index::decode(topic, commit).unwrap_or(Index::starting_at(commit.offset));
        commit.map(read).unwrap_or_default()
    }

    pub fn encode(&self, topic: &str) -> Commit {
        let offset = self.start();
        let queues =
            self.queues.iter().map(|(id, queue)| format!(" {}:{}:{}", id.0, queue.next, queue.records));
        let start = format!("rh1 {topic} {offset} {} {}", self.indexed, self.newest.0);
        Commit { offset, metadata: [start].into_iter().chain(queues).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::scope::Scope;

    #[test]
    fn a_full_index_fits_a_commit_and_is_ignored_under_another_offset() {
        let (offset, topic) = (999_999_999_999, "p".repeat(105));
        let queue = Queue { next: offset, records: 999_999_999 };
        let queues = (0..MAX_QUEUES as u64).map(|n| (QueueId((1 << 44) - 1 - n), queue));
        let index = Index { indexed: offset, newest: Time(1_800_000_000_000), queues: queues.collect() };
        let commit = index.encode(&topic);
        assert!(commit.metadata.len() <= 4096, "{}", commit.metadata.len());
        assert_eq!(Index::of(&topic, Some(&commit)), index);
        assert_eq!(Index::of(&topic, Some(&Commit { offset: 7, ..commit })), Index::starting_at(7));
    }

    #[test]
    fn a_record_gets_the_longest_stay_that_ends_before_it_expires() {
        let hold = HoldId::of(&Key::Pause(Scope::new("orders", None)));
        for (left, stay) in [(100_000, 3600), (3599, 900), (900, 900), (60, 56), (1, 3)] {
            let queue = hold.queue(Duration::from_secs(left));
            assert_eq!((queue.stay().as_secs(), queue.hold()), (stay, hold));
        }
    }
}
