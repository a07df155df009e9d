//! Tells an outage from poison and from chance.
//!
//! It is an outage if, from some moment until now, nearly all retries came back and first failures were a good
//! share of the new records. Counts and commits arrive at different times. Wherever it is not sure that a retry
//! or a record belongs to that stretch, the doubt counts against an outage.

use std::collections::VecDeque;
use std::time::Duration;

use super::progress::{Progress, Totals};
use crate::protocol::breaker::Counts;
use crate::protocol::time::Tick;
use crate::server::engine::config::Breaker;

/// It is longer than counts take to arrive.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
/// A failure that is read within this counts from when it was heard of.
const PROMPT: Duration = Duration::from_secs(2);
const MAX_SAMPLES: usize = 1200;

#[derive(Clone, Copy)]
struct Sample {
    at: Tick,
    totals: Totals,
    /// When the last first failure was counted.
    last_first: Tick,
}

/// How it judges what the group has consumed.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Commits,
    /// It need not wait for a commit if so many fail that even all these records beyond the commits leave a good share.
    Log(u64),
    /// There are no commits.
    Rate,
}

pub struct Signs {
    /// Never empty. One is kept only if it differs from the one before.
    samples: VecDeque<Sample>,
    next_sample: Tick,
    seen: bool,
}

pub fn is_nearly_all(back: u64, retries: u64, breaker: &Breaker) -> bool {
    retries >= breaker.sample && back as f64 >= 0.9 * retries as f64
}

impl Signs {
    pub fn new(totals: Totals, now: Tick) -> Signs {
        Signs { samples: [Sample { at: now, totals, last_first: now }].into(), next_sample: now, seen: false }
    }

    /// Keeps what it knows of first failures, and wants a new sample of retries.
    pub fn forget_retries(&mut self, totals: Totals) {
        for Sample { totals: old, .. } in &mut self.samples {
            *old = Totals { first: old.first, consumed: old.consumed, ..totals };
        }
        self.seen = false;
    }

    /// Moves failures that were read late to when they happened, so that a backlog of them is no burst.
    pub fn backdate(&mut self, counts: &Counts, now: Tick) {
        let late = Duration::from_millis(counts.late_ms).saturating_sub(PROMPT);
        for sample in self.samples.iter_mut().rev().take_while(|sample| now.since(sample.at) < late) {
            let Totals { first, back, .. } = &mut sample.totals;
            (*first, *back) = (first.saturating_add(counts.first), back.saturating_add(counts.back));
        }
    }

    /// It must see an outage twice in a row, because a retry's failure can be heard of before its return.
    pub fn show_an_outage(&mut self, progress: &Progress, breaker: &Breaker, now: Tick) -> bool {
        if now < self.next_sample {
            return false;
        }
        self.next_sample = now + SAMPLE_INTERVAL;
        let (totals, last) = (progress.totals, self.samples[self.samples.len() - 1]);
        if totals != last.totals {
            let last_first = if totals.first > last.totals.first { now } else { last.last_first };
            self.samples.push_back(Sample { at: now, totals, last_first });
        }
        if self.samples.len() > MAX_SAMPLES {
            self.samples.pop_front();
        }
        let bases = match progress.has_commits(now) {
            true => [
                progress.known_until().map(|until| (until, Basis::Commits)),
                progress.lag().map(|(at, lag)| (at, Basis::Log(lag))),
            ],
            false => [Some((now, Basis::Rate)), None],
        };
        let sees = bases.into_iter().flatten().any(|(until, basis)| {
            let known = self.samples.partition_point(|sample| sample.at <= until).saturating_sub(1);
            (0..known).any(|from| self.is_outage(from, known, basis, breaker))
        });
        std::mem::replace(&mut self.seen, sees) && sees
    }

    /// The `basis` covers all that happened up to the sample `known`.
    fn is_outage(&self, from: usize, known: usize, basis: Basis, breaker: &Breaker) -> bool {
        let [before, start, next, known, last] =
            [from.saturating_sub(1), from, from + 1, known, self.samples.len() - 1]
                .map(|at| &self.samples[at]);
        let of_retries = |back: u64, retries: u64| {
            is_nearly_all(back - start.totals.back, retries - before.totals.tried, breaker)
        };
        // The second is for a group that is far behind, and has yet to try most of what was returned.
        let come_back = of_retries(last.totals.back, last.totals.returned)
            || basis == Basis::Commits && of_retries(known.totals.back, last.totals.tried);

        let first = (known.totals.first - start.totals.first) as f64;
        let lag = if let Basis::Log(lag) = basis { lag as f64 } else { 0.0 };
        let consumed = (last.totals.consumed - start.totals.consumed) as f64 + lag;
        let many_fail = match basis {
            // Each first failure was consumed, so offsets that show far less are not these consumers'.
            Basis::Commits | Basis::Log(_) if consumed >= first / 2.0 => {
                first >= breaker.share * (consumed - (known.totals.back - start.totals.back) as f64)
            }
            Basis::Log(_) => false,
            _ => {
                first >= breaker.min_rate * (known.last_first.since(next.at) + SAMPLE_INTERVAL).as_secs_f64()
            }
        };
        come_back && first >= breaker.sample as f64 && many_fail
    }
}
