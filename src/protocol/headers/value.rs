//! Readers for header values. Each error completes the sentence "X is Y, which ...".

#[cfg(feature = "server")]
use std::time::Duration;

use crate::protocol::time::Time;

type Parsed<T> = Result<T, &'static str>;

/// As milliseconds this is in 1973; as seconds, in the year 5138. Anything less means seconds.
const EARLIEST_EPOCH_MS: i64 = 100_000_000_000;
/// The longest topic name that Kafka takes.
pub const MAX_TOPIC_LENGTH: usize = 249;

pub fn text(bytes: &[u8]) -> Parsed<&str> {
    std::str::from_utf8(bytes.trim_ascii()).map_err(|_| "is not UTF-8 text")
}

/// Decimal text, or a big-endian int or long as Java programs write them.
pub fn integer(bytes: &[u8]) -> Parsed<i64> {
    match bytes {
        [0, ..] if matches!(bytes.len(), 4 | 8) => {
            Ok(bytes.iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte)))
        }
        _ => text(bytes)
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or("is not a whole number of at most 63 bits"),
    }
}

pub fn count(bytes: &[u8]) -> Parsed<u64> {
    u64::try_from(integer(bytes)?).map_err(|_| "is negative")
}

/// A partition, an offset or a timestamp. A negative one is how clients say "none".
pub fn position(bytes: &[u8]) -> Parsed<Option<u64>> {
    match bytes {
        [0xff, 0xff, 0xff, 0xff] | [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff] => Ok(None),
        _ => Ok(integer(bytes)?.try_into().ok()),
    }
}

#[cfg(feature = "server")]
pub fn boolean(bytes: &[u8]) -> Parsed<bool> {
    match text(bytes)? {
        word if word.eq_ignore_ascii_case("true") => Ok(true),
        word if word.eq_ignore_ascii_case("false") => Ok(false),
        _ => Err("is neither true nor false"),
    }
}

/// Epoch milliseconds or RFC 3339.
pub fn time(bytes: &[u8]) -> Parsed<Time> {
    match integer(bytes) {
        Ok(ms) if ms >= EARLIEST_EPOCH_MS => Ok(Time(ms)),
        Ok(_) => Err("looks like epoch seconds; write epoch milliseconds or RFC 3339"),
        Err(_) => {
            let time: jiff::Timestamp = text(bytes)?.parse().map_err(|_| {
                "is neither epoch milliseconds nor an RFC 3339 time with its offset, such as 2030-01-31T12:00:00Z"
            })?;
            let fraction = time.subsec_nanosecond() % 1_000_000 > 0;
            Ok(Time(time.as_millisecond() + i64::from(fraction)))
        }
    }
}

/// A duration with its unit.
#[cfg(feature = "server")]
pub fn duration(bytes: &[u8]) -> Parsed<Duration> {
    match integer(bytes) {
        Ok(0) => Ok(Duration::ZERO),
        Ok(1..) => Err("has no unit; write it like 30s or 500ms"),
        _ => humantime(text(bytes)?).ok_or("is not a duration such as 30s, 500ms or 1h 30m"),
    }
}

/// humantime panics on a sum of exactly 2^64 seconds, which text within these bounds cannot reach.
#[cfg(feature = "server")]
pub fn humantime(text: &str) -> Option<Duration> {
    let whole_digits = |number: &str| number.find('.').unwrap_or(number.len());
    let longest = text.split(|c: char| c.is_alphabetic()).map(|number| whole_digits(number.trim())).max();
    humantime::parse_duration(Some(text).filter(|_| text.len() <= 64 && longest <= Some(11))?).ok()
}

/// A duration in which a bare number is seconds, as in HTTP's `Retry-After`.
#[cfg(feature = "server")]
pub fn seconds_or_duration(bytes: &[u8]) -> Parsed<Duration> {
    if let Ok(seconds) = count(bytes) {
        return Ok(Duration::from_secs(seconds));
    }
    match text(bytes)?.parse().map(Duration::try_from_secs_f64) {
        Ok(Ok(seconds)) => Ok(seconds),
        _ => duration(bytes),
    }
}

pub fn topic(bytes: &[u8]) -> Parsed<&str> {
    text(bytes)
        .ok()
        .filter(|name| is_topic_name(name))
        .ok_or("is not a topic name (1 to 249 letters, digits, dots, underscores and hyphens)")
}

pub fn timer_id(bytes: &[u8]) -> Parsed<&str> {
    match text(bytes)? {
        "" => Err("is empty"),
        id if id.len() > 256 => Err("is longer than 256 bytes"),
        id => Ok(id),
    }
}

pub fn is_topic_name(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=MAX_TOPIC_LENGTH).contains(&name.len()) && name.bytes().all(legal) && name != "." && name != ".."
}

/// A reader's error, as a sentence for `dead_letter_detail`.
pub fn complaint(name: impl std::fmt::Display, bytes: &[u8], why: &str) -> String {
    format!("{name} is \"{}\", which {why}.", escape(bytes))
}

/// The start of someone else's bytes, escaped so that they are harmless in a log or a terminal.
pub fn escape(bytes: &[u8]) -> String {
    const SHOWN: usize = 64;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{}{more}", bytes[..bytes.len().min(SHOWN)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn times_are_epoch_milliseconds_or_rfc_3339() {
        let expected = Ok(Time(1_800_000_000_000));
        assert_eq!(time(b" 1800000000000 "), expected);
        assert_eq!(time(&1_800_000_000_000i64.to_be_bytes()), expected);
        assert_eq!(time(b"2027-01-15T08:00:00Z"), expected);
        assert_eq!(time(b"2027-01-15 09:00:00+01:00"), expected);
        assert_eq!(time(b"2027-01-15T07:59:59.9991Z"), expected);
        assert!(time(b"1800000000").unwrap_err().contains("epoch seconds"));
        assert!(time(b"2027-01-15T08:00:00").unwrap_err().contains("offset"));
    }

    #[test]
    fn only_retry_after_takes_a_bare_number() {
        assert!(duration(b"30").unwrap_err().contains("no unit"));
        assert_eq!(duration(b"1m 30s"), Ok(Duration::from_secs(90)));
        assert_eq!(seconds_or_duration(b"30"), Ok(Duration::from_secs(30)));
        assert_eq!(seconds_or_duration(b"1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(seconds_or_duration(b"2m"), Ok(Duration::from_secs(120)));
        for bad in ["-1", "NaN", "inf", "", "soon"] {
            assert!(seconds_or_duration(bad.as_bytes()).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_duration_at_the_edge_of_its_type_is_an_error() {
        for huge in
            ["18446744073709551615s 1000ms", "1 8446 7440 7370 9551 615s 1000ms", &"99999999999y".repeat(6)]
        {
            assert!(duration(huge.as_bytes()).is_err(), "{huge}");
        }
        assert_eq!(duration(b"2592000000ms"), Ok(Duration::from_secs(30 * 86_400)));
    }

    proptest! {
        #[test]
        fn integers_read_alike_as_text_int_and_long(n in 0..1i32 << 24) {
            prop_assert_eq!(integer(format!(" {n}\n").as_bytes()), Ok(n.into()));
            prop_assert_eq!(integer(&n.to_be_bytes()), Ok(n.into()));
            prop_assert_eq!(integer(&i64::from(n).to_be_bytes()), Ok(n.into()));
        }

        #[test]
        fn no_value_makes_a_reader_panic_or_reaches_a_terminal_raw(
            bytes in prop_oneof![any::<Vec<u8>>(), "[-0-9a-zTZ:. ]{0,40}".prop_map(String::into_bytes)],
        ) {
            let _ = (count(&bytes), boolean(&bytes), time(&bytes), seconds_or_duration(&bytes), topic(&bytes));
            prop_assert!(escape(&bytes).bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        }
    }
}
