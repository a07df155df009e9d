//! Policies: how some records are retried, where that differs from the level table.

use std::cell::LazyCell;
use std::fmt;
use std::time::Duration;

use globset::GlobSet;

use super::names::PLACEHOLDER;
use super::{Breaker, Patterns, Table};
use crate::protocol::headers::Contract;
use crate::protocol::record::Record;
use crate::protocol::scope::Scope;
use crate::protocol::time::whole_units;

pub const GROUP: &str = "{group}";

#[derive(Clone, Debug)]
pub struct Policy {
    /// A name or a glob.
    pub origin: String,
    /// With one of these, it is only for the records that have such a group, or such a kind of failure.
    pub group: Option<Patterns>,
    pub exception: Option<Patterns>,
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
    pub breaker: Option<Breaker>,
    /// It only gives some failures their own schedule, so they keep the breaker of the group's other failures.
    pub(super) shares_breaker: bool,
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
    /// The level table, for records that none of them matches.
    pub fallback: Policy,
}

impl Policies {
    /// The first that matches. Headers are read only if a policy asks for them.
    pub fn of(&self, origin: &str, record: &Record) -> &Policy {
        let headers = LazyCell::new(|| Contract::of(record));
        let exception = LazyCell::new(|| headers.exception());
        let matches = |policy: &&Policy| {
            (policy.group.is_none() || policy.takes_group(headers.group().as_deref()))
                && (policy.exception.is_none() || policy.takes_exception(exception.as_deref()))
        };
        self.for_origin(origin).find(matches).unwrap_or(&self.fallback)
    }

    /// Those whose `origin` matches, in order.
    pub fn for_origin(&self, origin: &str) -> impl Iterator<Item = &Policy> + use<'_> {
        let matching = if self.listed.is_empty() { Vec::new() } else { self.globs.matches(origin) };
        matching.into_iter().map(|index| &self.listed[index])
    }

    /// The policy whose breaker covers a record that has this `policy`.
    pub fn breaker_policy<'a>(&'a self, policy: &'a Policy, origin: &str, record: &Record) -> &'a Policy {
        if !policy.shares_breaker {
            return policy;
        }
        let group = Contract::of(record).group();
        self.for_origin(origin)
            .find(|it| it.exception.is_none() && it.takes_group(group.as_deref()))
            .unwrap_or(policy)
    }

    /// An origin and group have one breaker, which the first policy that gives them one tunes.
    pub fn breaker(&self, scope: &Scope) -> Option<(&Policy, &Breaker)> {
        let mut policies = self.for_origin(&scope.origin).filter(|it| it.takes_group(scope.group.as_deref()));
        policies.find_map(|policy| Some((policy, policy.breaker.as_ref()?)))
    }

    pub fn have_a_breaker(&self) -> bool {
        self.listed.iter().any(|policy| policy.breaker.is_some())
    }
}

impl Policy {
    pub(super) fn of_table(table: &Table) -> Policy {
        Policy {
            origin: "*".to_owned(),
            group: None,
            exception: None,
            line: 0,
            delays: Delays::List(table.levels.iter().map(|tier| tier.0).collect()),
            retries: table.levels.len() as u64,
            jitter: 0.0,
            max_age: None,
            max_rate: None,
            return_to: None,
            breaker: None,
            shares_breaker: false,
        }
    }

    pub fn takes_group(&self, group: Option<&str>) -> bool {
        self.group.as_ref().is_none_or(|patterns| group.is_some_and(|group| patterns.matches(group)))
    }

    pub fn takes_exception(&self, exception: Option<&str>) -> bool {
        let names = || exception.into_iter().flat_map(names_of);
        self.exception.as_ref().is_none_or(|patterns| names().any(|name| patterns.matches(name)))
    }

    /// The wait that follows `made` retries, if another is allowed.
    pub fn delay(&self, made: u64) -> Option<Duration> {
        (made < self.retries).then(|| self.delays.after(made))
    }

    /// With its jitter.
    pub fn longest_delay(&self) -> Duration {
        let longest = match &self.delays {
            _ if self.retries == 0 => Duration::ZERO,
            Delays::List(delays) => delays.iter().copied().max().unwrap_or_default(),
            Delays::Backoff { .. } => self.delays.after(self.retries - 1),
        };
        longest + longest.mul_f64(self.jitter)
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

/// A kind of failure that starts with a class also goes by that class alone, and by either without the package.
fn names_of(kind: &str) -> impl Iterator<Item = &str> {
    let class = kind.split(' ').next().unwrap_or(kind).trim_end_matches(':');
    let start = class.rfind(['.', '\\', ':', '$']).map_or(0, |at| at + 1);
    let is_class = class[start..].starts_with(char::is_uppercase);
    [kind].into_iter().chain([&kind[start..], class, &class[start..]].into_iter().filter(move |_| is_class))
}

impl Delays {
    pub fn after(&self, made: u64) -> Duration {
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
        write!(f, "{}, ", self.origin)?;
        for (key, patterns) in [("group", &self.group), ("exception", &self.exception)] {
            patterns.as_ref().map_or(Ok(()), |patterns| write!(f, "{key} {patterns}, "))?;
        }
        write!(f, "retries {}", self.retries)?;
        match &self.delays {
            _ if self.retries == 0 => {}
            Delays::List(delays) => write!(
                f,
                ", delays {}",
                delays.iter().map(|&d| whole_units(d)).collect::<Vec<_>>().join(" ")
            )?,
            Delays::Backoff { first, factor, max } => {
                write!(f, ", backoff {} x{factor} up to {}", whole_units(*first), whole_units(*max))?
            }
        }
        let optional = [
            ("jitter", (self.jitter > 0.0).then(|| self.jitter.to_string())),
            ("max_age", self.max_age.map(whole_units)),
            ("max_rate", self.max_rate.map(|rate| format!("{rate}/s"))),
            ("return_to", self.return_to.clone()),
            ("breaker", self.breaker.as_ref().map(Breaker::to_string)),
        ];
        optional.into_iter().try_for_each(|(key, value)| value.map_or(Ok(()), |v| write!(f, ", {key} {v}")))
    }
}
