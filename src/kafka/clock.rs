//! The real clocks, for everything outside the state machines.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

#[cfg(feature = "server")]
use crate::protocol::time::Now;
use crate::protocol::time::{Tick, Time};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[cfg(feature = "server")]
pub fn now() -> Now {
    Now { wall: wall(), tick: tick() }
}

pub fn tick() -> Tick {
    Tick(START.elapsed())
}

pub fn wall() -> Time {
    Time(since_epoch().as_millis() as i64)
}

/// How long it is now until `wait` after the reading `from`, to a fraction of a millisecond.
#[cfg(feature = "server")]
pub fn remaining(from: Time, wait: Duration) -> Duration {
    let from = Duration::from_millis(from.0.unsigned_abs());
    wait.saturating_sub(since_epoch().saturating_sub(from))
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
