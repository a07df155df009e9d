//! The circuit breaker: closed, open until a time, or waiting for its one probe.
//!
//! A subscription's breaker is free: a failure that finds it open uses no retry. So it can probe
//! sooner than an application's, and with records that have failed before.

use std::time::Duration;

use metrics::{Gauge, gauge};
use tokio::time::Instant;
use tracing::{info, warn};

use super::message::Blame;
use crate::protocol::time::doubled;

/// A free breaker's first pause. Each failed probe doubles it.
const FIRST_FREE_PAUSE: Duration = Duration::from_millis(100);

pub struct Breaker {
    threshold: u32,
    pause: Duration,
    is_free: bool,
    state: State,
    /// Since it opened.
    failed_probes: u32,
    /// The records that have counted since the last success, where each counts once.
    counted: Vec<String>,
    open: Gauge,
}

#[derive(Clone, Copy)]
enum State {
    Closed { failures: u32 },
    Open { until: Instant },
    Probing,
}

impl Breaker {
    pub fn new(group: &str, (threshold, pause): (u32, Duration), is_free: bool) -> Breaker {
        let open = gauge!("retry_client_breaker_open", "group" => group.to_owned());
        open.set(0);
        let state = State::Closed { failures: 0 };
        Breaker { threshold, pause, is_free, state, failed_probes: 0, counted: Vec::new(), open }
    }

    /// When a call may start. `None` while the probe runs.
    pub fn ready_at(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Closed { .. } => Some(now),
            State::Open { until } => Some(until),
            State::Probing => None,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open { .. })
    }

    /// Whether a probe has failed too, so that it did not open by chance.
    pub fn is_down(&self) -> bool {
        self.failed_probes > 0
    }

    /// Whether the next call should have a record that has not been tried. A bad record then cannot keep it open.
    pub fn wants_new_record(&self) -> bool {
        self.is_open() && (!self.is_free || self.failed_probes % 2 == 1)
    }

    /// A call that starts while it is open is the probe.
    pub fn start(&mut self) {
        if self.is_open() {
            self.state = State::Probing;
        }
    }

    /// `succeeded` is `None` for a call that shows nothing either way.
    pub fn end(&mut self, is_probe: bool, succeeded: Option<bool>, now: Instant) {
        self.state = match (self.state, succeeded) {
            (State::Closed { .. }, Some(true)) => self.closed(),
            (State::Closed { failures }, Some(false)) if failures + 1 < self.threshold => {
                State::Closed { failures: failures + 1 }
            }
            (State::Closed { .. }, Some(false)) => {
                if !self.is_free {
                    warn!(failures = self.threshold, "the circuit breaker has paused consumption");
                }
                self.open.set(1);
                self.opened(now)
            }
            // Failures often come back sooner than the successes that began with them.
            (_, Some(true)) if self.is_free => {
                self.open.set(0);
                self.closed()
            }
            (State::Probing, Some(true)) if is_probe => {
                info!("a probe succeeded, and consumption goes on");
                self.open.set(0);
                self.closed()
            }
            (State::Probing, Some(false)) if is_probe => {
                self.failed_probes = self.failed_probes.wrapping_add(1);
                self.opened(now)
            }
            (State::Probing, None) if is_probe => State::Open { until: now },
            (unchanged, _) => unchanged,
        };
    }

    /// Ends a failed call of a free breaker, and says whether it uses no retry. A record that may be
    /// the cause counts once, so that its own retries do not open the breaker.
    pub fn excuses(&mut self, is_probe: bool, blame: Blame, id: String, now: Instant) -> bool {
        let is_closed = |breaker: &Breaker| matches!(breaker.state, State::Closed { .. });
        if blame == Blame::Unknown && is_closed(self) {
            if self.counted.contains(&id) {
                return false;
            }
            self.counted.push(id);
        }
        self.end(is_probe, Some(false), now);
        blame == Blame::Connection || !is_closed(self)
    }

    /// Every call was cancelled, so no probe will end.
    pub fn forget_calls(&mut self, now: Instant) {
        self.end(true, None, now);
    }

    fn closed(&mut self) -> State {
        self.failed_probes = 0;
        self.counted.clear();
        State::Closed { failures: 0 }
    }

    fn opened(&self, now: Instant) -> State {
        let first = if self.is_free { FIRST_FREE_PAUSE } else { self.pause };
        State::Open { until: now + doubled(first, self.failed_probes, self.pause) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_in_a_row_open_it_and_only_the_probe_closes_it() {
        let (now, pause) = (Instant::now(), Duration::from_secs(5));
        let mut breaker = Breaker::new("group", (2, pause), false);
        for succeeded in [Some(false), Some(true), Some(false), None] {
            breaker.end(false, succeeded, now);
            assert_eq!((breaker.ready_at(now), breaker.is_open()), (Some(now), false));
            breaker.start();
        }
        breaker.end(false, Some(false), now);
        assert_eq!(breaker.ready_at(now), Some(now + pause));
        for (succeeded, ready_at) in [(None, now), (Some(false), now + pause), (Some(true), now)] {
            assert!(breaker.is_open());
            breaker.start();
            breaker.end(false, Some(true), now);
            assert_eq!(breaker.ready_at(now), None);
            breaker.end(true, succeeded, now);
            assert_eq!(breaker.ready_at(now), Some(ready_at));
        }
        assert!(!breaker.is_open());
    }

    #[test]
    fn a_free_breaker_counts_each_record_once_and_excuses_failures_from_its_opening_on() {
        let now = Instant::now();
        let mut breaker = Breaker::new("group", (3, Duration::from_secs(1)), true);
        let excused = ["a", "a", "a", "b", "a", "c", "a", "d"]
            .map(|id| breaker.excuses(false, Blame::Unknown, id.into(), now));
        assert_eq!(excused, [false, false, false, false, false, true, true, true]);

        let mut probes = Vec::new();
        for _ in 0..6 {
            let pause = (breaker.ready_at(now).unwrap() - now).as_millis();
            probes.push((pause, breaker.wants_new_record(), breaker.is_down()));
            breaker.start();
            assert!(breaker.excuses(true, Blame::Unknown, "a".into(), now));
        }
        let down = [
            (200, true, true),
            (400, false, true),
            (800, true, true),
            (1000, false, true),
            (1000, true, true),
        ];
        assert_eq!(probes, [&[(100, false, false)], &down[..]].concat());

        breaker.end(false, Some(true), now);
        assert!(
            !breaker.is_open()
                && !breaker.is_down()
                && !breaker.excuses(false, Blame::Unknown, "a".into(), now)
        );
    }

    #[test]
    fn an_unavailable_service_counts_each_time_and_a_call_that_reached_none_is_always_excused() {
        for (blame, early) in [(Blame::Service, false), (Blame::Connection, true)] {
            let mut breaker = Breaker::new("group", (3, Duration::from_secs(1)), true);
            let ends = [(); 3]
                .map(|()| (breaker.excuses(false, blame, "a".into(), Instant::now()), breaker.is_open()));
            assert_eq!(ends, [(early, false), (early, false), (true, true)]);
        }
    }
}
