//! How long a consumer may count on its partitions, and how much it may do that is not committed.
#![cfg_attr(not(feature = "server"), allow(dead_code))]

use std::time::Duration;

use crate::protocol::time::Tick;

/// How often a consumer commits all its partitions, changed or not. That also corrects a commit that arrived late.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// Commits are late if none has succeeded for this long, which is two of their intervals.
const COMMITS_LATE: Duration = Duration::from_millis(500);
/// How many records may be uncommitted while commits are late. Light traffic so flows on through a short outage.
const MAX_UNCOMMITTED: u64 = 200;
/// Otherwise it may do this many times what its last commit covered, and at least the first allowance. So a
/// backlog is taken on only as fast as commits prove that the group will keep the work.
const GROWTH: u64 = 3;
const FIRST_ALLOWANCE: u64 = 500;
/// A commit that takes this long shows a cluster in trouble, where the next may well fail. The allowance is then capped.
const SLOW_COMMIT: Duration = Duration::from_millis(100);
const SLOW_ALLOWANCE: u64 = 1000;
/// So it is for this long after a failed commit or a rebalance, because one fault is often followed by another.
/// A consumer's first assignment counts too: it may be taking over from one that failed.
const CAUTION: Duration = Duration::from_secs(60);
/// So many uncommitted records are worth a commit, however recent the last.
const COMMIT_AT: u64 = 1000;

#[derive(Debug, Default)]
pub struct Lease {
    session: Duration,
    /// When the group last certainly had this member. An answer may have waited long, so this counts from its request.
    confirmed: Tick,
    /// When the news of that came.
    heard: Tick,
    next_renewal: Tick,
    /// The records started since the last commit that succeeded was sent, and how many that one allows.
    uncommitted: u64,
    earned: u64,
    /// It has asked for an early commit, and none has succeeded since.
    hurried: bool,
    /// When the last commit was sent, and how many records it covers.
    sent: (Tick, u64),
    cautious_until: Tick,
}

impl Lease {
    /// A group drops no member sooner than `session` after it last heard from it.
    pub fn new(session: Duration) -> Lease {
        Lease { session, ..Lease::default() }
    }

    pub fn handle_assignment(&mut self, now: Tick) {
        (self.confirmed, self.next_renewal) = (now, now + self.interval());
        self.handle_trouble(now);
    }

    pub fn handle_trouble(&mut self, now: Tick) {
        self.cautious_until = now + CAUTION;
        self.earned = self.earned.min(SLOW_ALLOWANCE);
    }

    pub fn is_cautious(&self, now: Tick) -> bool {
        now < self.cautious_until
    }

    pub fn handle_work(&mut self) {
        self.uncommitted += 1;
    }

    pub fn handle_commit_sent(&mut self, now: Tick) {
        self.sent = (now, self.uncommitted);
    }

    pub fn handle_committed(&mut self, now: Tick) {
        (self.confirmed, self.heard) = (self.confirmed.max(self.sent.0), now);
        let covered = std::mem::take(&mut self.sent.1);
        let is_calm = now < self.sent.0 + SLOW_COMMIT && !self.is_cautious(now);
        let cap = if is_calm { u64::MAX } else { SLOW_ALLOWANCE };
        (self.earned, self.hurried) = (cap.min(GROWTH * covered), false);
        self.uncommitted -= covered;
    }

    /// Whether it is time to commit for the lease's own sake.
    pub fn take_renewal(&mut self, now: Tick) -> bool {
        let due = now >= self.next_renewal;
        if due {
            self.next_renewal = now + self.interval();
        }
        due
    }

    /// Whether to commit at once, so that work need not stop.
    pub fn take_hurry(&mut self, now: Tick) -> bool {
        let is_pressing = self.uncommitted >= (self.allowance(now) / 2).clamp(MAX_UNCOMMITTED, COMMIT_AT);
        is_pressing && !std::mem::replace(&mut self.hurried, true)
    }

    pub fn next_renewal(&self) -> Tick {
        self.next_renewal
    }

    pub fn has_expired(&self, now: Tick) -> bool {
        now >= self.confirmed + self.session
    }

    pub fn allows_work(&self, now: Tick) -> bool {
        !self.has_expired(now) && self.uncommitted < self.allowance(now)
    }

    fn allowance(&self, now: Tick) -> u64 {
        if now < self.heard + COMMITS_LATE { FIRST_ALLOWANCE.max(self.earned) } else { MAX_UNCOMMITTED }
    }

    fn interval(&self) -> Duration {
        RENEWAL_INTERVAL.min(self.session / 3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Tick {
        Tick(Duration::from_millis(ms))
    }

    fn committed_at_zero() -> Lease {
        let mut lease = Lease::new(Duration::from_secs(10));
        lease.handle_commit_sent(at(0));
        lease.handle_committed(at(0));
        lease
    }

    #[test]
    fn work_stops_once_commits_are_late_and_much_is_uncommitted() {
        let mut lease = committed_at_zero();
        (1..MAX_UNCOMMITTED).for_each(|_| lease.handle_work());
        assert!(lease.allows_work(at(9999)));
        lease.handle_work();
        assert_eq!([499, 500].map(|ms| lease.allows_work(at(ms))), [true, false]);
        lease.handle_commit_sent(at(600));
        lease.handle_committed(at(3000));
        assert!(lease.allows_work(at(5000)));
    }

    /// How many records of a backlog it starts before each commit, if those take so many milliseconds.
    fn steps<const N: usize>(mut lease: Lease, commits_take: [u64; N]) -> [u64; N] {
        let mut ms = 0;
        commits_take.map(|takes| {
            let mut started = 0;
            while lease.allows_work(at(ms)) {
                lease.handle_work();
                started += 1;
            }
            assert_eq!([lease.take_hurry(at(ms)), lease.take_hurry(at(ms))], [true, false]);
            lease.handle_commit_sent(at(ms));
            ms += takes;
            lease.handle_committed(at(ms));
            started
        })
    }

    #[test]
    fn a_backlog_is_taken_on_in_growing_steps_each_with_its_commit() {
        assert_eq!(steps(committed_at_zero(), [99, 99, 99]), [500, 1500, 4500]);
    }

    #[test]
    fn the_steps_stay_small_while_commits_are_slow() {
        assert_eq!(steps(committed_at_zero(), [5, 5, 100, 400, 5, 5]), [500, 1500, 4500, 1000, 1000, 3000]);
    }

    #[test]
    fn the_steps_stay_small_for_a_minute_after_even_the_first_assignment() {
        let mut lease = committed_at_zero();
        lease.handle_assignment(at(0));
        assert_eq!([59_999, 60_000].map(|ms| lease.is_cautious(at(ms))), [true, false]);
        assert_eq!(steps(lease, [5, 5, 5]), [500, 1000, 1000]);
    }

    #[test]
    fn an_answer_that_waited_out_a_freeze_renews_nothing() {
        let mut lease = committed_at_zero();
        lease.handle_commit_sent(at(1000));
        lease.handle_committed(at(11_000));
        assert!(!lease.allows_work(at(11_000)));
    }
}
