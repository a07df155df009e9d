//! Policies: how one origin's records are retried, where that differs from the level table.

use std::fmt;
use std::time::Duration;

use globset::GlobSet;

use super::Table;
use super::names::PLACEHOLDER;
use crate::protocol::time::whole_units;

pub const GROUP: &str = "{group}";

#[derive(Clone, Debug)]
pub struct Policy {
    /// A name or a glob.
    pub origin: String,
    /// Where it is in the file.
    pub line: usize,
    pub delays: Delays,
    pub retries: u64,
    /// The most that is added to a delay, as a part of it.
    pub jitter: f64,
    pub max_age: Option<Duration>,
    /// Deliveries a second.
    pub max_rate: Option<f64>,
    pub return_to: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Delays {
    /// Never empty. The last repeats.
    List(Vec<Duration>),
    Backoff {
        first: Duration,
        factor: f64,
        max: Duration,
    },
}

#[derive(Clone, Debug)]
pub struct Policies {
    pub listed: Vec<Policy>,
    pub(super) globs: GlobSet,
    /// The level table, for origins that none of them matches.
    pub fallback: Policy,
}

impl Policies {
    /// The first that matches.
    pub fn of(&self, origin: &str) -> &Policy {
        self.position(origin).map_or(&self.fallback, |index| &self.listed[index])
    }

    pub(super) fn position(&self, origin: &str) -> Option<usize> {
        if self.listed.is_empty() { None } else { self.globs.matches(origin).into_iter().min() }
    }
}

impl Policy {
    pub(super) fn of_table(table: &Table) -> Policy {
        Policy {
            origin: "*".to_owned(),
            line: 0,
            delays: Delays::List(table.levels.iter().map(|tier| tier.0).collect()),
            retries: table.levels.len() as u64,
            jitter: 0.0,
            max_age: None,
            max_rate: None,
            return_to: None,
        }
    }

    /// The wait that follows `made` retries, if another is allowed.
    pub fn delay(&self, made: u64) -> Option<Duration> {
        (made < self.retries).then(|| self.delays.after(made))
    }

    /// The time between two deliveries at `max_rate`.
    pub fn interval(&self) -> Option<Duration> {
        self.max_rate.map(|rate| Duration::from_secs_f64(rate.recip()))
    }

    /// The topic for a group's records of `origin`, if they have one of their own.
    pub fn return_topic(&self, origin: &str, group: &str) -> Option<String> {
        // The group goes in last, so that nothing in it is taken for a placeholder.
        Some(self.return_to.as_ref()?.replace(PLACEHOLDER, origin).replace(GROUP, group))
    }
}

impl Delays {
    pub(super) fn after(&self, made: u64) -> Duration {
        match self {
            Delays::List(delays) => delays[(made as usize).min(delays.len() - 1)],
            Delays::Backoff { first, factor, max } => {
                let ms = first.as_millis() as f64 * factor.powf(made as f64);
                Duration::from_millis(ms.round() as u64).min(*max)
            }
        }
    }
}

/// Every setting, on one line.
impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, retries {}, ", self.origin, self.retries)?;
        match &self.delays {
            Delays::List(delays) => {
                write!(f, "delays {}", delays.iter().map(|&d| whole_units(d)).collect::<Vec<_>>().join(" "))?
            }
            Delays::Backoff { first, factor, max } => {
                write!(f, "backoff {} x{factor} up to {}", whole_units(*first), whole_units(*max))?
            }
        }
        let optional = [
            ("jitter", (self.jitter > 0.0).then(|| self.jitter.to_string())),
            ("max_age", self.max_age.map(whole_units)),
            ("max_rate", self.max_rate.map(|rate| format!("{rate}/s"))),
            ("return_to", self.return_to.clone()),
        ];
        optional.into_iter().try_for_each(|(key, value)| value.map_or(Ok(()), |v| write!(f, ", {key} {v}")))
    }
}
