//! What keeps a due record from its origin on purpose: a pause or a breaker (`holding`), or its `max_rate`.
//!
//! Every record of a rate-limited origin passes through one partition of the entry tier, its rate-limit
//! partition, so one router's limiter counts for all. A record that finds no room books a later time
//! (a slot), waits for it in the tiers, and is checked against the rate again. So no outage, pause or
//! change of owner can make the booked records arrive together.

use std::time::Duration;

use foldhash::HashMap;

use super::holding::Holding;
use crate::protocol::headers::Contract;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Topic;
use crate::server::engine::config::{Config, Policy};

/// This much time's worth of records may pass at once.
const BURST: Duration = Duration::from_millis(100);
/// And this much more of those that come late for their slots, so that a hiccup wastes none.
const CATCH_UP: Duration = Duration::from_millis(400);

#[derive(Debug, Default)]
pub struct Throttles {
    pub holding: Holding,
    limiters: HashMap<Limited, Limiter>,
}

/// The records that one `max_rate` counts together: an origin's, as far as their policy tells them apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Limited {
    origin: Topic,
    group: Option<String>,
    exceptions: Option<Vec<String>>,
}

impl Limited {
    pub(super) fn new(origin: &Topic, policy: &Policy, record: &Record) -> Limited {
        Limited {
            origin: origin.clone(),
            group: policy.group.as_ref().and_then(|_| Some(Contract::of(record).group()?.into_owned())),
            exceptions: policy.exception.as_ref().map(|patterns| patterns.written.clone()),
        }
    }
}

/// Times are since the epoch, finer than [`Time`] because an interval may be under a millisecond.
#[derive(Debug, Default)]
struct Limiter {
    interval: Duration,
    /// Until when the rate is used up by records that have passed.
    spent: Duration,
    /// The same, with those that have slots.
    booked: Duration,
    checked_at: Time,
}

pub(super) enum RateCheck {
    Pass,
    /// It has a slot, and is to come again then.
    Wait(Time),
    /// It would expire before this, the next free slot, which is left for a record that can use it.
    TooLate(Time),
}

impl Throttles {
    pub(super) fn check_rate(
        &mut self,
        limited: Limited,
        interval: Duration,
        has_slot: bool,
        expires_at: Option<Time>,
        now: Time,
    ) -> RateCheck {
        let limiter = self.limiters.entry(limited).or_default();
        if limiter.interval != interval || now < limiter.checked_at {
            *limiter = Limiter { interval, ..Limiter::default() };
        }
        limiter.checked_at = now;
        let now = now.since(Time(0));
        if !has_slot || limiter.spent > now + BURST + CATCH_UP {
            let slot = limiter.booked.max(limiter.spent).max(now);
            let must_wait = slot > now + BURST;
            if must_wait && expires_at.is_some_and(|at| at < Time(0) + slot) {
                return RateCheck::TooLate(Time(0) + slot);
            }
            limiter.booked = slot + interval;
            if must_wait {
                return RateCheck::Wait(Time(0) + (slot - BURST));
            }
        }
        limiter.spent = limiter.spent.max(now) + interval;
        RateCheck::Pass
    }

    /// Records give up the slots that they booked at another rate, so those are free again.
    pub fn forget_changed_limiters(&mut self, config: &Config) {
        self.limiters.retain(|limited, limiter| {
            config.policies.for_origin(&limited.origin).any(|it| it.interval() == Some(limiter.interval))
        });
    }

    pub fn forget_idle_limiters(&mut self, now: Time) {
        self.limiters.retain(|_, limiter| limiter.booked.max(limiter.spent) > now.since(Time(0)));
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;

    /// Has `count` records fall due together. `reach` says when one that sets out for the limiter gets
    /// there. Returns how many pass in each second, and how often the limiter was asked.
    fn flood(count: usize, rate: u32, mut reach: impl FnMut(i64) -> i64) -> (Vec<u32>, usize) {
        let (mut throttles, interval) = (Throttles::default(), Duration::from_secs(1) / rate);
        let mut coming: BinaryHeap<_> = (0..count).map(|_| Reverse((reach(0), false))).collect();
        let (mut seconds, mut asked) = (Vec::new(), 0);
        while let Some(Reverse((now, has_slot))) = coming.pop() {
            asked += 1;
            match throttles.check_rate(Limited::default(), interval, has_slot, None, Time(now)) {
                RateCheck::Pass => {
                    seconds.resize(now as usize / 1000 + 1, 0);
                    seconds[now as usize / 1000] += 1;
                }
                RateCheck::Wait(slot) => coming.push(Reverse((reach(slot.0), true))),
                RateCheck::TooLate(_) => unreachable!("they do not expire"),
            }
        }
        (seconds, asked)
    }

    #[test]
    fn a_flood_passes_at_the_rate_and_each_record_is_sent_away_once() {
        for rate in [100, 3000, 20_000] {
            let mut rng = fastrand::Rng::with_seed(1);
            let (seconds, asked) = flood(100_000, rate, |slot| slot + rng.i64(1..20));
            let steady = &seconds[..seconds.len() - 1];
            assert!(steady.iter().all(|passed| passed.abs_diff(rate) <= rate / 10), "{rate}: {seconds:?}");
            assert!(asked <= 200_000, "{rate}: {asked}");
        }
    }

    #[test]
    fn slots_that_were_missed_in_an_outage_do_not_pass_together() {
        let (seconds, asked) =
            flood(100_000, 1000, |slot| if (10_000..70_000).contains(&slot) { 70_000 } else { slot + 1 });
        assert!(seconds.iter().all(|&passed| passed <= 1501) && seconds.len() <= 161, "{seconds:?}");
        assert!(asked <= 270_000, "{asked}");
    }
}
