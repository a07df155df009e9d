//! When a consumer's fetches wait to gather records, although they may be needed at once.
//!
//! librdkafka has no fetch sessions, so each fetch names all its partitions, and so does each answer. A broker that
//! answers for every record then spends more on the empty partitions than on the records.

use std::time::Duration;

use crate::protocol::time::Tick;

/// A paced fetch waits this long for each partition that it names, within the two limits.
const WAIT_FOR_EACH: Duration = Duration::from_micros(125);
const SHORTEST_WAIT: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub struct FetchPace {
    records: u64,
    since: Tick,
    wait: Option<Duration>,
}

impl FetchPace {
    pub fn handle_record(&mut self) {
        self.records += 1;
    }

    /// How long a fetch is to wait. `None` has it answered at the first record, which makes fewer fetches while
    /// records are rare.
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }

    /// Goes by the records since the last review, and returns the new wait.
    pub fn review(&mut self, partitions: usize, brokers: usize, now: Tick) -> Option<Duration> {
        let leaders = brokers.min(partitions).max(1);
        let wait = (WAIT_FOR_EACH * (partitions / leaders) as u32).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        let elapsed = now.since(std::mem::replace(&mut self.since, now));
        let fetches = elapsed.div_duration_f64(wait).max(1.0) * leaders as f64;
        // The gap keeps it from changing at every review.
        let least = if self.wait.is_some() { fetches } else { 2.0 * fetches };
        self.wait = (std::mem::take(&mut self.records) as f64 > least).then_some(wait);
        self.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wait in milliseconds after each second with so many records.
    fn waits<const N: usize>(partitions: usize, brokers: usize, records: [u64; N]) -> [Option<u128>; N] {
        let (mut pace, mut now) = (FetchPace::default(), Tick::default());
        records.map(|records| {
            (0..records).for_each(|_| pace.handle_record());
            now = now + Duration::from_secs(1);
            pace.review(partitions, brokers, now).map(|wait| wait.as_millis())
        })
    }

    #[test]
    fn fetches_wait_only_while_that_makes_fewer_of_them() {
        assert_eq!(waits(6, 1, [0, 400, 401, 201, 200, 300]), [None, None, Some(5), Some(5), None, None]);
        assert_eq!(waits(6, 30, [2400, 2401]), [None, Some(5)]);
        assert_eq!(waits(0, 0, [0]), [None]);
    }

    #[test]
    fn a_fetch_that_names_more_partitions_waits_longer() {
        assert_eq!([1, 2, 10].map(|brokers| waits(240, brokers, [10_000])[0]), [25, 15, 5].map(Some));
    }
}
