//! Which dead letters are meant.

use std::str::FromStr;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::letter::{Action, State};
use crate::kafka::clock;
use crate::protocol::headers::value;
use crate::protocol::time::Time;
use crate::server::ops::search::Header;
use crate::server::ops::view::Sought;

/// A letter must match all that are given.
#[derive(Clone, Default, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// The topic that it was to return to.
    pub origin: Option<String>,
    /// The consumer group that failed.
    pub group: Option<String>,
    /// Why the router gave up.
    pub cause: Option<String>,
    /// The kind of its failure, as `stats` gives it.
    pub exception: Option<String>,
    /// Text in its reason or detail, in any case.
    pub reason: Option<String>,
    /// Only letters whose application gave no reason.
    #[serde(default)]
    pub no_reason: bool,
    pub business_id: Option<String>,
    pub key: Option<String>,
    /// Its key or its business id.
    pub key_or_id: Option<String>,
    /// It died at or after this.
    pub since: Option<TimeBound>,
    /// It died before this.
    pub until: Option<TimeBound>,
    /// The default is `open`.
    pub state: Option<States>,
    /// Its id is at most this.
    pub up_to: Option<i64>,
    /// It follows this letter in the list.
    pub before: Option<i64>,
    pub id: Option<i64>,
    #[serde(default, deserialize_with = "not_empty")]
    #[param(ignore)]
    #[schema(min_items = 1)]
    pub ids: Vec<i64>,
    /// A header, as `NAME=VALUE`.
    #[serde(default, rename = "header", deserialize_with = "one_or_more")]
    #[param(value_type = Option<String>)]
    #[schema(value_type = Headers, required = false)]
    pub headers: Vec<Header>,
    /// It died again after this redrive.
    pub after_redrive: Option<i64>,
    /// The letters that were stored for a preview. An action takes them all, even those that no longer match.
    pub preview: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected NAME=VALUE, or a list of those")]
enum Headers {
    #[schema(value_type = String)]
    One(Header),
    #[schema(value_type = Vec<String>)]
    More(Vec<Header>),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum States {
    Open,
    Redriven,
    Discarded,
    InDoubt,
    Erased,
    All,
    #[serde(skip)]
    NotErased,
}

/// RFC 3339, a date or a date and time in UTC, or an age like `2h`, which becomes a time when it is read.
#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct TimeBound(pub Time);

impl FromStr for TimeBound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<TimeBound, &'static str> {
        let age = value::duration(text.as_bytes()).ok().map(|age| clock::wall() - age);
        let in_utc = || {
            let time = text.trim().parse::<DateTime>().ok()?;
            Some(Time(Offset::UTC.to_timestamp(time).ok()?.as_millisecond()))
        };
        // A civil time would be read with its offset ignored.
        let stated = || text.trim().parse::<Timestamp>().ok().map(|time| Time(time.as_millisecond()));
        let found = age.or_else(|| value::time(text.as_bytes()).ok()).or_else(stated).or_else(in_utc);
        found.map(TimeBound).ok_or("write a time like 2030-01-31T12:00:00Z, 2030-01-31 12:00 or 2030-01-31 in UTC, or an age like 2h")
    }
}

impl TryFrom<String> for TimeBound {
    type Error = &'static str;

    fn try_from(text: String) -> Result<TimeBound, &'static str> {
        text.parse()
    }
}

impl Filter {
    /// Of every state, unless one is named.
    pub fn or_all(self) -> Filter {
        Filter { state: self.state.or(Some(States::All)), ..self }
    }

    /// For erasing: of every state, unless one is named. An empty text would match the letters that have none.
    pub fn for_erasing(self) -> anyhow::Result<Filter> {
        let texts = [&self.origin, &self.group, &self.exception, &self.reason, &self.business_id, &self.key];
        ensure!(
            texts.into_iter().flatten().all(|text| !text.trim().is_empty()),
            "a filter is empty; nothing was erased"
        );
        ensure!(self.state != Some(States::Erased), "those are erased already");
        Ok(Filter { state: self.state.filter(|&it| it != States::All).or(Some(States::NotErased)), ..self })
    }

    pub(super) fn sought(&self) -> Sought<'_> {
        let [key, business_id, reason] = [&self.key, &self.business_id, &self.reason].map(Option::as_deref);
        Sought { key: key.or(self.key_or_id.as_deref()), business_id, reason, headers: &self.headers }
    }

    /// The state of the letters that an action takes. A letter that was sent is never taken again, which is what
    /// makes it safe to run a command again.
    pub fn state_for(&self, action: Action) -> anyhow::Result<State> {
        match (self.state.unwrap_or(States::Open).one(), action) {
            (Some(state @ (State::Open | State::InDoubt)), _)
            | (Some(state @ State::Discarded), Action::Redrive | Action::Repair) => Ok(state),
            (Some(State::Erased), _) => bail!("nothing can be done with an erased dead letter"),
            (_, Action::Discard) => bail!("only dead letters that are open or in doubt can be discarded"),
            _ => bail!("a dead letter is sent back once, so the state must be open, discarded or in_doubt"),
        }
    }
}

impl States {
    pub fn one(self) -> Option<State> {
        match self {
            States::Open => Some(State::Open),
            States::Redriven => Some(State::Redriven),
            States::Discarded => Some(State::Discarded),
            States::InDoubt => Some(State::InDoubt),
            States::Erased => Some(State::Erased),
            States::All | States::NotErased => None,
        }
    }
}

/// An empty list would match every letter.
fn not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<i64>, D::Error> {
    let ids = Some(Vec::deserialize(deserializer)?).filter(|ids| !ids.is_empty());
    ids.ok_or_else(|| serde::de::Error::custom("the list is empty; leave it out to match any"))
}

/// A query string can give only one.
fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Header>, D::Error> {
    Headers::deserialize(deserializer).map(|given| match given {
        Headers::One(header) => vec![header],
        Headers::More(headers) => headers,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_an_offset_is_in_utc() {
        for text in
            ["2030-01-31 03:04", "2030-01-31T03:04:00", " 2030-01-31 05:04+02:00 ", "2030-01-31T03:04Z"]
        {
            assert_eq!(
                text.parse::<TimeBound>().unwrap().0.to_string(),
                "2030-01-31T03:04:00.000Z",
                "{text}"
            );
        }
        assert_eq!("2030-01-31".parse::<TimeBound>().unwrap().0.to_string(), "2030-01-31T00:00:00.000Z");
    }
}
