//! `retry_hop`, the note that the router writes to itself between tiers.
//!
//! This is a stored format: `v1`, then `key=number` pairs, separated by spaces. A reader skips
//! keys that it does not know, so a later release can add one and still be rolled back.

use std::fmt;
use std::time::Duration;

use super::value;
use crate::protocol::time::Time;

/// A timer fires this long before it is due, and spends the rest as a scheduled record. That keeps it on
/// time, and leaves half of the second by which a cancel must be early to the difference between clocks.
const TIMER_LEAD: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HopNote {
    /// When the record must reach its origin. A deferral leaves this alone.
    pub due: Time,
    /// How often its write was put off.
    pub deferrals: u32,
    /// When to try that write again.
    pub retry_at: Option<Time>,
    /// Since when its origin has been missing or forbidden.
    pub missing_since: Option<Time>,
    /// It is a finished dead letter that waits for a topic to take it.
    pub dead: bool,
    /// Why it waits for `retry_at` on purpose, if it does.
    pub hold: Option<Hold>,
    /// It was sent to this partition to be let through its origin's `max_rate`.
    pub at_limiter: bool,
    /// It is a timer that has not fired, armed at this offset of the timers' topic.
    pub timer: Option<i64>,
    /// It has no retry left, and is a dead letter once it is due, unless its breaker has opened by then.
    pub last: bool,
    /// A permit has let it past its breaker.
    pub permitted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// By a pause or a breaker.
    Paused,
    /// The same, in this queue of the held topic. `retry_at` is when it was put there.
    Queued(u64),
    /// It has a slot in a row of deliveries that are this far apart.
    Slot(Duration),
}

impl HopNote {
    pub fn due_at(due: Time) -> HopNote {
        HopNote { due, ..HopNote::default() }
    }

    /// When the record may leave the tiers.
    pub fn ready_at(&self) -> Time {
        let due = if self.timer.is_some() { self.due - TIMER_LEAD } else { self.due };
        self.retry_at.map_or(due, |at| at.max(due))
    }

    /// What its lateness counts from: a hold is meant, and a deferral is not.
    pub fn expected_at(&self) -> Time {
        if self.hold.is_some() { self.ready_at() } else { self.due }
    }

    pub fn parse(bytes: &[u8]) -> Result<HopNote, &'static str> {
        const DAMAGED: &str = "is not a note that this release of the router can read";
        let mut words = value::text(bytes)?.split(' ');
        if words.next() != Some("v1") {
            return Err(DAMAGED);
        }
        let mut note = HopNote::default();
        let mut due = None;
        for word in words {
            let (key, number) = word.split_once('=').ok_or(DAMAGED)?;
            let time = || number.parse().map(Time).map_err(|_| DAMAGED);
            match key {
                "due" => due = Some(time()?),
                "deferrals" => note.deferrals = number.parse().map_err(|_| DAMAGED)?,
                "retry_at" => note.retry_at = Some(time()?),
                "missing_since" => note.missing_since = Some(time()?),
                "dead" => note.dead = number == "1",
                "paused" if number == "1" => note.hold = Some(Hold::Paused),
                "queue" => note.hold = Some(Hold::Queued(number.parse().map_err(|_| DAMAGED)?)),
                "slot_ns" => {
                    note.hold = Some(Hold::Slot(Duration::from_nanos(number.parse().map_err(|_| DAMAGED)?)))
                }
                "gate" => note.at_limiter = number == "1",
                "timer" => note.timer = Some(number.parse().map_err(|_| DAMAGED)?),
                "last" => note.last = number == "1",
                "permit" => note.permitted = number == "1",
                _ => {}
            }
        }
        Ok(HopNote { due: due.ok_or(DAMAGED)?, ..note })
    }
}

impl fmt::Display for HopNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1 due={}", self.due.0)?;
        let interval = if let Some(Hold::Slot(interval)) = self.hold { Some(interval) } else { None };
        let queue = if let Some(Hold::Queued(queue)) = self.hold { queue.try_into().ok() } else { None };
        let optional = [
            ("deferrals", (self.deferrals > 0).then_some(self.deferrals.into())),
            ("retry_at", self.retry_at.map(|time| time.0)),
            ("missing_since", self.missing_since.map(|time| time.0)),
            ("dead", self.dead.then_some(1)),
            ("paused", (self.hold == Some(Hold::Paused)).then_some(1)),
            ("queue", queue),
            ("slot_ns", interval.map(|interval| i64::try_from(interval.as_nanos()).unwrap_or(i64::MAX))),
            ("gate", self.at_limiter.then_some(1)),
            ("timer", self.timer),
            ("last", self.last.then_some(1)),
            ("permit", self.permitted.then_some(1)),
        ];
        for (key, number) in optional {
            if let Some(number) = number {
                write!(f, " {key}={number}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn unknown_keys_are_skipped_and_unknown_versions_refused() {
        assert_eq!(HopNote::parse(b"v1 due=7 colour=blue"), Ok(HopNote::due_at(Time(7))));
        for bad in ["v2 due=7", "v1", "v1 due=soon", "v1 due", ""] {
            assert!(HopNote::parse(bad.as_bytes()).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_slot_past_63_bits_is_written_so_that_it_can_be_read() {
        let note = HopNote::parse(b"v1 due=180 slot_ns=9279201125549709197").unwrap();
        assert_eq!(note.to_string(), format!("v1 due=180 slot_ns={}", i64::MAX));
    }

    proptest! {
        #[test]
        fn a_note_reads_back_as_written(due: i64, deferrals: u32, at: Option<i64>, since: Option<i64>, dead: bool, hold: Option<Option<u32>>, flags: [bool; 3], timer: Option<i64>) {
            let [at_limiter, last, permitted] = flags;
            let numbered = |n: u32| if dead { Hold::Queued(n.into()) } else { Hold::Slot(Duration::from_nanos(n.into())) };
            let hold = hold.map(|number| number.map_or(Hold::Paused, numbered));
            let note = HopNote { due: Time(due), deferrals, retry_at: at.map(Time), missing_since: since.map(Time), dead, hold, at_limiter, timer, last, permitted };
            prop_assert_eq!(HopNote::parse(note.to_string().as_bytes()), Ok(note));
        }
    }
}
