//! Where librdkafka's own logs and errors go, and a limit on lines that every record could cause.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use tracing::debug;

use super::threads::lock;

/// Lets a few lines through in each period.
pub struct Throttle(Mutex<Option<(Instant, u32)>>);

impl Throttle {
    const PERIOD: Duration = Duration::from_secs(10);
    const LINES: u32 = 5;

    pub const fn new() -> Throttle {
        Throttle(Mutex::new(None))
    }

    pub fn allows(&self) -> bool {
        let mut period = lock(&self.0);
        period.take_if(|(start, _)| start.elapsed() >= Throttle::PERIOD);
        let (_, lines) = period.get_or_insert_with(|| (Instant::now(), 0));
        *lines = lines.saturating_add(1);
        *lines <= Throttle::LINES
    }
}

/// Logs through a [`Throttle`] of this call's own.
macro_rules! throttled {
    ($level:ident, $($line:tt)*) => {{
        static THROTTLE: $crate::kafka::logs::Throttle = $crate::kafka::logs::Throttle::new();
        if THROTTLE.allows() {
            tracing::$level!($($line)*);
        }
    }};
}
pub(crate) use throttled;

pub fn log(level: RDKafkaLogLevel, facility: &str, message: &str) {
    // FAIL repeats an error event; CONFWARN notes a producer property on a consumer, or the reverse.
    if matches!(level, RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info)
        || ["FAIL", "CONFWARN"].contains(&facility)
    {
        debug!(target: "librdkafka", facility, "{message}");
    } else {
        throttled!(warn, target: "librdkafka", facility, "{message}");
    }
}

pub fn error(reason: &str) {
    throttled!(warn, target: "librdkafka", "{reason}");
}
