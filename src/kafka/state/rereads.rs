//! Tells a record that librdkafka hands over twice from a new one at an old offset.
//!
//! It pauses every partition for a rebalance, and goes on from the last record that it counts as taken.
//! That count trails a batch which is being taken at that moment, so the batch comes again.

use std::collections::VecDeque;

use crate::protocol::record::Fetched;
use crate::protocol::time::Time;

/// Several batches.
const REMEMBERED: usize = 256;

/// The offset, timestamp and size of a partition's last records, oldest first.
#[derive(Default)]
pub struct RecentReads(VecDeque<(i64, Option<Time>, usize)>);

impl RecentReads {
    /// Takes note of the next record, and says whether it has just been read.
    pub fn is_repeat(&mut self, fetched: &Fetched) -> bool {
        let read = (fetched.offset, fetched.timestamp, fetched.record.size());
        if self.0.back().is_some_and(|last| last.0 >= read.0) {
            if self.0.contains(&read) {
                return true;
            }
            self.0.clear();
        }
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(read);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::record::Record;

    #[test]
    fn only_the_same_record_at_the_same_offset_is_a_repeat() {
        let mut recent = RecentReads::default();
        let reads = [(5, 50), (6, 60), (7, 70), (6, 60), (7, 70), (8, 80), (7, 90), (8, 80)];
        let repeats = reads.map(|(offset, ms)| {
            recent.is_repeat(&Fetched {
                offset,
                timestamp: Some(Time(ms)),
                record: Record::new(None, None, 0),
            })
        });
        assert_eq!(repeats, [false, false, false, true, true, false, false, false]);
    }
}
