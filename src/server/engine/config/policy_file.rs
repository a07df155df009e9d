//! `[[policy]]` as typed, and the checks that refuse a contradictory or impossible one.

use std::time::Duration;

use globset::GlobSetBuilder;
use serde::Deserialize;
use toml::Spanned;

use super::breaker::BreakerSection;
use super::names::PLACEHOLDER;
use super::policy::{Delays, GROUP, Policies, Policy};
use super::text::{FileText, LONG_TIME, Number, Text};
use super::{ConfigError, Forbidden, Names, Table, origins};
use crate::protocol::headers::value::is_topic_name;
use crate::protocol::time::whole_units;

const MAX_POLICIES: usize = 1000;
const MAX_RETRIES: u64 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[policy]] section")]
pub(super) struct PolicySection {
    origin: Text,
    group: Option<Spanned<Vec<Text>>>,
    exception: Option<Spanned<Vec<Text>>>,
    delays: Option<Spanned<Vec<Text>>>,
    backoff: Option<Backoff>,
    retries: Option<Number<i64>>,
    jitter: Option<Number<f64>>,
    max_age: Option<Text>,
    max_rate: Option<Number<f64>>,
    return_to: Option<Text>,
    breaker: Option<BreakerSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table like { first = "1s", factor = 2, max = "10m" }"#)]
struct Backoff {
    first: Text,
    factor: Option<Number<f64>>,
    max: Option<Text>,
}

/// Reads policies, given the rest of the file.
pub(super) struct PolicyReader<'a> {
    pub file_text: FileText<'a>,
    pub table: &'a Table,
    pub names: &'a Names,
    pub max_delay: Duration,
}

impl PolicyReader<'_> {
    pub fn read(&self, sections: &[PolicySection]) -> Result<Policies, ConfigError> {
        if let Some(surplus) = sections.get(MAX_POLICIES) {
            let message = format!("there are more than {MAX_POLICIES} policies; join some with a glob");
            return Err(self.file_text.error(surplus.origin.span(), message));
        }
        let (mut listed, mut globs) = (Vec::new(), GlobSetBuilder::new());
        for section in sections {
            let policy = self.policy(section)?;
            globs.add(
                origins::glob(&policy.origin)
                    .map_err(|why| self.file_text.error(section.origin.span(), why))?,
            );
            listed.push(policy);
        }
        let globs = origins::compile(&globs, "the policies")
            .map_err(|message| ConfigError { line: None, message })?;
        Ok(Policies { listed, globs, fallback: Policy::of_table(self.table) })
    }

    fn policy(&self, section: &PolicySection) -> Result<Policy, ConfigError> {
        let origin = section.origin.get_ref().trim();
        let retries = self.file_text.number("retries", &section.retries, 0..=MAX_RETRIES as usize)?;
        let retries = retries.map(|count| count as u64);
        let (delays, usual_retries) = match (&section.delays, &section.backoff) {
            (Some(list), None) => self.list(list, retries)?,
            (None, Some(backoff)) => self.backoff(backoff, retries)?,
            (None, None) => (Policy::of_table(self.table).delays, self.table.levels.len() as u64),
            (Some(list), Some(_)) => {
                let message = "a policy has both `delays` and `backoff`; keep one of them";
                return Err(self.file_text.error(list.span(), message));
            }
        };
        let max_age =
            section.max_age.as_ref().map(|text| self.file_text.duration("max_age", text, LONG_TIME));
        let retries = retries.unwrap_or(usual_retries);
        let patterns =
            |key, list: &Option<_>| list.as_ref().map(|it| self.file_text.patterns(key, it)).transpose();
        let breaker = section.breaker.as_ref().filter(|breaker| breaker.off.is_none()).map(|breaker| {
            if retries == 0 {
                let message =
                    "a policy with retries = 0 has no retries for a breaker to judge by; remove `breaker`";
                return Err(self.file_text.error(section.origin.span(), message));
            }
            self.file_text.breaker(breaker, (0..retries).map(|made| delays.after(made)), self.table)
        });
        Ok(Policy {
            origin: origin.to_owned(),
            group: patterns("group", &section.group)?,
            exception: patterns("exception", &section.exception)?,
            breaker: breaker.transpose()?,
            shares_breaker: section.breaker.is_none() && section.exception.is_some() && retries > 0,
            line: self.file_text.line(section.origin.span()),
            delays,
            retries,
            jitter: self
                .file_text
                .real("jitter", &section.jitter, 0.0..=1.0, "0.2 is up to 20% later")?
                .unwrap_or(0.0),
            max_age: max_age.transpose()?,
            max_rate: self.file_text.real(
                "max_rate",
                &section.max_rate,
                0.001..=1e6,
                "it is deliveries a second",
            )?,
            return_to: section.return_to.as_ref().map(|text| self.return_to(text)).transpose()?,
        })
    }

    fn list(&self, list: &Spanned<Vec<Text>>, retries: Option<u64>) -> Result<(Delays, u64), ConfigError> {
        let count = list.get_ref().len() as u64;
        let message = if !(1..=MAX_RETRIES).contains(&count) {
            format!("`delays` takes 1 to {MAX_RETRIES} delays; for no retry, write retries = 0 in its place")
        } else if let Some(retries) = retries.filter(|&retries| retries < count) {
            format!("`delays` has {count} and `retries` is {retries}; remove the unused, or raise `retries`")
        } else {
            let delays = list.get_ref().iter().map(|text| {
                let delay =
                    self.file_text.listed_duration("delays", text, Duration::ZERO..=*LONG_TIME.end())?;
                self.within_max_delay("delays", text, delay)
            });
            return Ok((Delays::List(delays.collect::<Result<_, _>>()?), count));
        };
        Err(self.file_text.error(list.span(), message))
    }

    /// Unless `retries` says otherwise, it ends with the first delay that reaches `max`.
    fn backoff(&self, backoff: &Backoff, retries: Option<u64>) -> Result<(Delays, u64), ConfigError> {
        let first = self.delay("first", &backoff.first, Duration::from_millis(1))?;
        let factor = self
            .file_text
            .real("factor", &backoff.factor, 1.0..=1000.0, "2 doubles each delay")?
            .unwrap_or(2.0);
        let max = backoff.max.as_ref().map(|text| self.delay("max", text, first)).transpose()?;
        let delays = Delays::Backoff { first, factor, max: max.unwrap_or(self.max_delay) };
        let reaches_max = || (1..=MAX_RETRIES).find(|&count| Some(delays.after(count - 1)) == max);
        match retries.or_else(reaches_max) {
            Some(retries) => Ok((delays, retries)),
            None => Err(self.file_text.error(
                backoff.first.span(),
                "`backoff` never ends; give the policy `retries`, or the back-off a `max` that it reaches",
            )),
        }
    }

    fn delay(&self, key: &str, text: &Text, least: Duration) -> Result<Duration, ConfigError> {
        self.within_max_delay(key, text, self.file_text.duration(key, text, least..=*LONG_TIME.end())?)
    }

    fn within_max_delay(&self, key: &str, text: &Text, delay: Duration) -> Result<Duration, ConfigError> {
        if delay > self.max_delay {
            let (delay, most) = (whole_units(delay), whole_units(self.max_delay));
            let message = format!("`{key}` has {delay}, which is beyond `max_delay` ({most}); raise that");
            return Err(self.file_text.error(text.span(), message));
        }
        Ok(delay)
    }

    fn return_to(&self, text: &Text) -> Result<String, ConfigError> {
        let pattern = text.get_ref().trim();
        let sample = pattern.replace(PLACEHOLDER, "origin").replace(GROUP, "group");
        let message = if !is_topic_name(&sample) || pattern == PLACEHOLDER {
            "`return_to` must be another topic's name, with {origin} and {group} as needed, like \"{origin}.{group}.retry\"".to_owned()
        } else if self.names.is_own(&sample) {
            format!("`return_to` {}", Forbidden::Own)
        } else {
            return Ok(pattern.to_owned());
        };
        Err(self.file_text.error(text.span(), message))
    }
}
