//! A steady mix of failures, scheduled records, timers and rejects.

use testkit::{Due, Sender, at_rate};

use crate::deployment::Topics;

pub const SIZE: usize = 100;

/// Ops move between these. Tiers that long delays hop through come and go.
pub const TABLES: [&str; 3] =
    [r#"["1s", "3s", "8s"]"#, r#"["1s", "3s", "6s", "12s"]"#, r#"["1s", "3s", "10s"]"#];
/// The levels that all of them share, so that a failure's due time is known exactly.
const LEVELS_MS: [i64; 2] = [1000, 3000];

/// How many records after its arm a timer is replaced or cancelled. That is too late for some.
const WITHDRAWN_AFTER: usize = 302;

pub fn is_rejected(id: usize) -> bool {
    id % 50 == 7
}

pub fn write(sender: &Sender, topics: &Topics, seed: u64, rate: u32, more: impl Fn(usize) -> bool) {
    let mut rng = fastrand::Rng::with_seed(seed);
    at_rate(rate.into(), |id, planned_us| {
        let delay = rng.i64(0..15_000) >> rng.u32(..3);
        let at_ms = planned_us / 1000 + delay;
        if [2, 4].contains(&(id % 10)) {
            timer(sender, topics, id, at_ms);
            return more(id + 1);
        }
        let (name, value, due) = match rng.usize(..8) {
            _ if is_rejected(id) => ("retryable", "false".to_owned(), Due::AfterMs(0)),
            0..4 => {
                let count = rng.usize(..2);
                ("retry_count", count.to_string(), Due::AfterMs(LEVELS_MS[count]))
            }
            4 => ("retry_after", format!("{delay}ms"), Due::AfterMs(delay)),
            5 => ("deliver_at", at_ms.to_string(), Due::AtUs(at_ms * 1000)),
            _ => ("deliver_after", format!("{delay}ms"), Due::AfterMs(delay)),
        };
        sender.send(
            &topics.entry,
            id,
            due,
            &[("origin_topic", topics.origin.as_bytes()), (name, value.as_bytes())],
        );
        more(id + 1)
    });
}

fn timer(sender: &Sender, topics: &Topics, id: usize, at_ms: i64) {
    let earlier = id.checked_sub(WITHDRAWN_AFTER).filter(|_| id % 10 == 4 && !id.is_multiple_of(3));
    let cancels = earlier.is_some() && id % 3 == 1;
    let (name, time) = (earlier.unwrap_or(id).to_string(), at_ms.to_string());
    let headers = [
        ("origin_topic", topics.origin.as_bytes()),
        ("timer_id", name.as_bytes()),
        if cancels { ("timer_cancel", b"true") } else { ("deliver_at", time.as_bytes()) },
    ];
    // A cancel must not arrive either.
    let withdrawn = earlier.into_iter().chain(cancels.then_some(id)).collect();
    sender.send_in_place_of(withdrawn, &topics.timers, id, Due::AtUs(at_ms * 1000), &headers);
}
