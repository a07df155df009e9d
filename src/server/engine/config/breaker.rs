//! A policy's `breaker`, as typed and as resolved.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::Table;
use super::text::{ConfigError, DAY, FileText, Number, Text};
use crate::protocol::time::whole_units;

/// So that a probe follows within 10 s of a recovery, even if the first is poison.
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// What it takes to open a breaker, once retries come back: two commits of the group, or nearly.
const TIME_TO_OPEN: Duration = Duration::from_secs(10);
const LONGEST_GRACE: Duration = Duration::from_secs(70);
const SHORTEST: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub struct Breaker {
    /// How many retries, and how many first failures, make a fair sample.
    pub sample: u64,
    /// The least part of what the group consumes that fails, in an outage.
    pub share: f64,
    /// First failures a second, in place of `share` where there are no commits.
    pub min_rate: f64,
    pub probe_interval: Duration,
    /// Where there are no commits, a retry that has not come back after this has succeeded.
    pub silence: Duration,
    pub max_hold: Duration,
    /// How long a failure with no retry left waits to see whether the breaker opens.
    pub grace: Duration,
    /// How long all of its policy's retries take, up to `max_hold`.
    pub schedule: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"true, false, or a table like { max_hold = "6h" }"#)]
pub(super) struct BreakerSection {
    sample: Option<Number<i64>>,
    share: Option<Number<f64>>,
    min_rate: Option<Number<f64>>,
    probe_interval: Option<Text>,
    silence: Option<Text>,
    max_hold: Option<Text>,
    /// It was written as `false`.
    #[serde(rename = "(off)")]
    pub off: Option<serde::de::IgnoredAny>,
}

impl FileText<'_> {
    /// `delays` are those of the policy's retries.
    pub(super) fn breaker(
        self,
        section: &BreakerSection,
        mut delays: impl Iterator<Item = Duration>,
        table: &Table,
    ) -> Result<Breaker, ConfigError> {
        let duration = |key, text: &Option<Text>, longest, usual| {
            text.as_ref().map_or(Ok(usual), |text| self.duration(key, text, SHORTEST..=longest))
        };
        let max_hold = duration("max_hold", &section.max_hold, DAY * 30, DAY / 4)?;
        let probe_interval = (table.entry.0 * 4 / 5).clamp(SHORTEST, LONGEST_PROBE_INTERVAL);
        let first = delays.next().unwrap_or_default();
        Ok(Breaker {
            sample: self.number("sample", &section.sample, 4..=100_000)?.unwrap_or(20) as u64,
            share: self.real("share", &section.share, 0.001..=1.0, "0.2 is a fifth")?.unwrap_or(0.2),
            min_rate: self
                .real("min_rate", &section.min_rate, 0.001..=1e6, "it is first failures a second")?
                .unwrap_or(5.0),
            probe_interval: duration("probe_interval", &section.probe_interval, DAY, probe_interval)?,
            silence: duration("silence", &section.silence, DAY, Duration::from_secs(5))?,
            grace: (first + TIME_TO_OPEN).min(LONGEST_GRACE),
            schedule: delays.fold(first, Duration::saturating_add).min(max_hold),
            max_hold,
        })
    }
}

impl fmt::Display for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Breaker { sample, share, min_rate, .. } = self;
        let [probe, silence, max_hold] = [self.probe_interval, self.silence, self.max_hold].map(whole_units);
        write!(
            f,
            "(sample {sample}, share {share}, min_rate {min_rate}/s, probe_interval {probe}, silence {silence}, max_hold {max_hold})"
        )
    }
}
