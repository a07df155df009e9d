//! The records that simulated applications write, each with what the contract promises for it.

use std::time::Duration;

use fastrand::Rng;

use super::broker::{DENIED, FLAKY, MISSING, SMALL, SMALL_LIMIT, STEADY};
use crate::protocol::record::{Header, Record};
use crate::protocol::time::Time;
use crate::server::engine::config::Config;

/// The application's own headers, as awkward as Kafka allows.
pub const OWN_HEADERS: [Header; 4] =
    [(b"trace", Some(b"a")), (b"\xff", None), (b"", Some(b"")), (b"trace", Some(b"b"))];

#[derive(Clone, Copy, Debug)]
pub enum Due {
    After(Duration),
    At(Time),
}

pub struct Order {
    pub record: Record,
    pub origin: &'static str,
    pub due: Due,
    /// The count that it must arrive with.
    pub retry_count: Option<u64>,
    /// Its level of the table, if it is a plain failure.
    pub level: Option<u64>,
    /// The dead letter that it must become.
    pub cause: Option<&'static str>,
}

/// A failure at a `level`, or a record that is scheduled for an instant.
pub fn plain(id: usize, origin: &'static str, due: Due, level: Option<u64>) -> Order {
    let mut record = Record::new(Some(id.to_string().as_bytes()), None, 0);
    let (name, value) = match due {
        Due::At(time) => ("deliver_at", time.0.to_string()),
        Due::After(_) => ("retry_count", level.map_or(0, |level| level - 1).to_string()),
    };
    record.extend(OWN_HEADERS);
    record.extend(
        [("origin_topic", origin), (name, &value)]
            .map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))),
    );
    Order { record, origin, due, retry_count: level, level, cause: None }
}

pub fn order(id: usize, config: &Config, now: Time, rng: &mut Rng) -> Order {
    let origin = [STEADY, STEADY, STEADY, STEADY, STEADY, FLAKY, FLAKY, SMALL, SMALL, DENIED, MISSING]
        [rng.usize(..11)];
    let value = vec![id as u8; rng.usize(..SMALL_LIMIT * 3 / 2)];
    let mut record =
        Record::new(Some(id.to_string().as_bytes()), (!id.is_multiple_of(7)).then_some(&value), 0);
    let refused = origin == SMALL && record.value().is_some_and(|value| value.len() > SMALL_LIMIT);
    record.extend(OWN_HEADERS);
    let mut set = |name: &str, value: String| record.push_header((name.as_bytes(), Some(value.as_bytes())));
    set("origin_topic", origin.into());

    let levels = &config.table.levels;
    let delay = Duration::from_millis(rng.u64(..25_000) >> rng.u32(..6));
    let (mut due, mut retry_count, mut level) = (Due::After(delay), None, None);
    let mut cause = (refused || [DENIED, MISSING].contains(&origin)).then_some("undeliverable");
    match rng.u8(..12) {
        0..6 => {
            let made = rng.u64(..levels.len() as u64);
            set("retry_count", made.to_string());
            (due, retry_count, level) = (Due::After(levels[made as usize].0), Some(made + 1), Some(made + 1));
        }
        6 => {
            set("retry_after", format!("{}ms", delay.as_millis()));
            retry_count = Some(1);
        }
        7 | 8 => set("deliver_after", format!("{}ms", delay.as_millis())),
        9 => {
            set("deliver_at", (now + delay).0.to_string());
            due = Due::At(now + delay);
        }
        _ => {
            let (name, value, why) = [
                ("retry_count", levels.len().to_string(), "exhausted"),
                ("retry_count", "many".into(), "malformed"),
                ("retryable", "false".into(), "rejected"),
                ("origin_topic", "retry_dlq".into(), "forbidden_origin"),
            ][rng.usize(..4)]
            .clone();
            set(name, value);
            cause = Some(why);
        }
    }
    Order { record, origin, due, retry_count, level, cause }
}
