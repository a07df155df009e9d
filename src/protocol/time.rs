//! The two clocks. Due times are wall time, which can step; deadlines are monotonic.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

/// The most that a consumer waits in place: for a call, a probe, or an ordered record's next try.
pub const LONGEST_IN_PLACE: Duration = Duration::from_secs(6 * 3600);

/// Wall time, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

/// Monotonic time, from an arbitrary start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub Duration);

/// One reading of both clocks.
#[cfg(feature = "server")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub wall: Time,
    pub tick: Tick,
}

#[cfg(feature = "server")]
impl Time {
    pub fn is_in_calendar(self) -> bool {
        jiff::Timestamp::from_millisecond(self.0).is_ok()
    }

    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl Tick {
    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Tick) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// Rounds up, so that no sum of a time and a delay is early.
pub fn millis(duration: Duration) -> i64 {
    let fraction = duration.subsec_nanos().div_ceil(1_000_000);
    let whole = i64::try_from(duration.as_secs()).unwrap_or(i64::MAX);
    whole.saturating_mul(1000).saturating_add(fraction.into())
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(millis(duration)))
    }
}

impl Add<Duration> for Tick {
    type Output = Tick;
    fn add(self, duration: Duration) -> Tick {
        Tick(self.0 + duration)
    }
}

/// RFC 3339, or the bare number where the calendar does not reach.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{}", self.0),
        }
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "server")]
impl utoipa::PartialSchema for Time {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        utoipa::schema!(String).description(Some("RFC 3339, in UTC.")).into()
    }
}

#[cfg(feature = "server")]
impl utoipa::ToSchema for Time {}

impl<'de> serde::Deserialize<'de> for Time {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        let time: jiff::Timestamp =
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)?;
        Ok(Time(time.as_millisecond()))
    }
}

/// A duration in its largest whole unit: `2m` for 120 s, `90s` for 90 s. Tiers are named by it.
#[cfg(feature = "server")]
pub fn whole_units(duration: Duration) -> String {
    const UNITS: [(i64, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let ms = millis(duration);
    let (size, unit) = UNITS.into_iter().find(|&(size, _)| ms >= size && ms % size == 0).unwrap_or((1, "ms"));
    format!("{}{unit}", ms / size)
}

/// `first`, doubled `times` times, up to `most`.
pub fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_named_in_their_largest_whole_unit() {
        for (ms, name) in [(120_000, "2m"), (90_000, "90s"), (1500, "1500ms"), (86_400_000, "1d")] {
            assert_eq!(whole_units(Duration::from_millis(ms)), name);
        }
    }

    #[test]
    fn sums_round_up_and_saturate() {
        assert_eq!(Time(10) + Duration::from_micros(1), Time(11));
        assert_eq!(Time(10) + Duration::MAX, Time(i64::MAX));
    }
}
