//! A token bucket that holds a tenth of a second's worth.

use std::time::Duration;

use tokio::time::Instant;

use super::Error;

const DEPTH: Duration = Duration::from_millis(100);

pub struct Bucket {
    interval: Duration,
    /// When the next token is there.
    pub ready_at: Instant,
}

impl Bucket {
    pub fn new(per_second: u32) -> Result<Bucket, Error> {
        let interval = Duration::from_secs(1).checked_div(per_second);
        interval.map(Bucket::every).ok_or_else(|| Error::Invalid("rate_limit must be above 0".into()))
    }

    pub fn every(interval: Duration) -> Bucket {
        Bucket { interval, ready_at: Instant::now() }
    }

    /// A wait that was booked at a lower rate is cut.
    pub fn change(&mut self, interval: Duration, now: Instant) {
        (self.interval, self.ready_at) = (interval, self.ready_at.min(now + interval));
    }

    pub fn take(&mut self, now: Instant) {
        self.ready_at = self.ready_at.max(now.checked_sub(DEPTH).unwrap_or(now)) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_rest_earns_only_a_small_burst() {
        let mut bucket = Bucket::new(100).unwrap();
        let now = Instant::now() + Duration::from_secs(3600);
        let mut turns = Vec::new();
        for _ in 0..111 {
            turns.push(bucket.ready_at);
            bucket.take(now);
        }
        assert_eq!(turns.iter().filter(|&&turn| turn <= now).count(), 11);
        assert_eq!(turns[110], now + Duration::from_secs(1));
    }

    #[test]
    fn a_higher_rate_counts_at_once() {
        let (mut bucket, now) = (Bucket::every(Duration::from_secs(100)), Instant::now());
        bucket.take(now);
        bucket.change(Duration::from_secs(1), now);
        assert_eq!(bucket.ready_at, now + Duration::from_secs(1));
    }
}
