//! What a policy does to a record that keeps failing at once, for `check`.

use std::time::Duration;

use serde::Serialize;

use super::output;
use crate::protocol::time::{millis, whole_units};
use crate::server::engine::config::{Config, Policy};

#[derive(Serialize)]
pub struct Retry {
    retry: u64,
    delay_ms: i64,
    /// Since the first failure, without jitter.
    total_ms: i64,
    /// A tier that it stays in several times in a row is named once.
    tiers: Vec<String>,
    hops: u64,
    #[serde(skip)]
    path: String,
}

pub fn schedule(policy: &Policy, config: &Config) -> impl Iterator<Item = Retry> {
    let mut total = Duration::ZERO;
    (0..).map_while(move |made| {
        let delay = policy.delay(made).filter(|_| policy.max_age.is_none_or(|max_age| total <= max_age))?;
        total += delay;
        let path: Vec<_> = config.table.path(delay).collect();
        let runs = path.chunk_by(|one, next| one.0 == next.0);
        let runs: Vec<(String, u64)> =
            runs.map(|run| (config.names.tier(run[0].0), run.iter().map(|stays| stays.1).sum())).collect();
        let shown = runs
            .iter()
            .map(|(tier, stays)| if *stays > 1 { format!("{tier} x{stays}") } else { tier.clone() });
        Some(Retry {
            retry: made + 1,
            delay_ms: millis(delay),
            total_ms: millis(total),
            hops: runs.iter().map(|run| run.1).sum::<u64>() - 1,
            path: shown.collect::<Vec<_>>().join(" > "),
            tiers: runs.into_iter().map(|run| run.0).collect(),
        })
    })
}

/// A long run of equal delays takes one row.
pub fn print(schedule: &[Retry]) -> std::io::Result<()> {
    const LONG_RUN: usize = 10;
    if schedule.is_empty() {
        return output::line("No retries: a failure is a dead letter at once.");
    }
    let time = |ms: i64| Duration::from_millis(ms.unsigned_abs());
    let runs = schedule.chunk_by(|one, next| one.delay_ms == next.delay_ms);
    let rows = runs.flat_map(|run| run.chunks(if run.len() > LONG_RUN { run.len() } else { 1 })).map(|row| {
        let (first, last) = (&row[0], &row[row.len() - 1]);
        let retries =
            if row.len() > 1 { format!("{}-{}", first.retry, last.retry) } else { first.retry.to_string() };
        [retries, whole_units(time(last.delay_ms)), output::duration(time(last.total_ms)), last.path.clone()]
    });
    output::table(["RETRY", "DELAY", "TOTAL", "WAITS IN"], rows)
}
