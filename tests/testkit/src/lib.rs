//! What the broker tests, the fault suite and the benchmark share.
//! It uses rdkafka directly, and none of the router's own code.

mod application;
mod audit;
mod cluster;
mod kafka;
mod ports;
mod process;
mod proxy;
mod records;
mod redis;
mod traffic;

use std::time::{Duration, Instant};

pub use application::*;
pub use audit::*;
pub use cluster::*;
pub use kafka::*;
pub use ports::*;
pub use process::*;
pub use proxy::*;
pub use records::*;
pub use redis::*;
pub use traffic::*;

/// How long a test waits for something that should happen.
const WAIT_LIMIT: Duration = Duration::from_secs(90);

pub fn now_ms() -> i64 {
    now_us() / 1000
}

/// For a test whose subject is that time passes with no router to see it.
pub fn sleep_until(time_ms: i64) {
    std::thread::sleep(Duration::from_millis((time_ms - now_ms()).max(0) as u64));
}

/// Polls until `check` has an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}
