//! What a service's answer means for its record.

use std::time::Duration;

use http::StatusCode;

use crate::protocol::headers::value;
use crate::protocol::time::Time;
use crate::server::engine::config::Policy;

/// No more of an answer's body is read.
pub const MAX_ANSWER_BYTES: usize = 64 * 1024;
/// So much of it goes into a reason.
const REASON_BYTES: usize = 900;
/// These blame the record. Any other status may be the fault of the service's release, and pass.
const REJECTIONS: [u16; 4] = [400, 413, 415, 422];

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Rejected {
        reason: String,
    },
    /// Without a `delay`, the policy decides.
    Failed {
        reason: String,
        delay: Option<Duration>,
    },
}

impl Verdict {
    /// The router takes no delay beyond `max_delay`, so a longer `Retry-After` is cut to that.
    pub fn of(
        status: StatusCode,
        retry_after: Option<&[u8]>,
        body: &[u8],
        max_delay: Duration,
        now: Time,
    ) -> Verdict {
        if status.is_success() {
            return Verdict::Done;
        }
        let start = String::from_utf8_lossy(&body[..body.len().min(REASON_BYTES)]);
        let words =
            start.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let reason = match words.collect::<Vec<_>>().join(" ") {
            text if text.is_empty() => Verdict::name(status),
            text => format!("{}: {text}", Verdict::name(status)),
        };
        if REJECTIONS.contains(&status.as_u16()) {
            return Verdict::Rejected { reason };
        }
        // With no wait at all, a record would use up its retries in a moment.
        let delay = retry_after.and_then(|it| value::retry_after(it, now).ok()).filter(|it| !it.is_zero());
        Verdict::Failed { reason, delay: delay.map(|delay| delay.min(max_delay)) }
    }

    /// Whether the status speaks of the whole service, whatever the record is.
    pub fn is_unavailable(status: StatusCode) -> bool {
        [429, 502, 503].contains(&status.as_u16())
    }

    /// The start of a reason, which has nothing of the record in it.
    pub fn name(status: StatusCode) -> String {
        format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default())
            .trim_end()
            .to_owned()
    }
}

/// An ordered record's wait after `made` retries, if it gets another. `chance` is from 0 to 1.
/// Its age is the sum of its delays, so that an outage does not use it up.
pub fn wait_in_place(policy: &Policy, made: u64, chance: f64) -> Option<Duration> {
    let age = || (0..made).filter_map(|earlier| policy.delay(earlier)).sum::<Duration>();
    let delay = policy.delay(made).filter(|_| policy.max_age.is_none_or(|max_age| age() <= max_age))?;
    Some(delay + delay.mul_f64(policy.jitter * chance))
}
