//! Which dead letters are meant.

use std::str::FromStr;

use anyhow::bail;
use serde::{Deserialize, Deserializer, Serialize};

use super::letter::{Action, State};
use crate::kafka::clock;
use crate::protocol::headers::value;
use crate::protocol::time::Time;
use crate::server::ops::search::Header;

/// `dlq list --help` says what each means. The console takes them as parameters.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub origin: Option<String>,
    pub group: Option<String>,
    pub cause: Option<String>,
    pub exception: Option<String>,
    pub reason: Option<String>,
    pub business_id: Option<String>,
    pub key: Option<String>,
    pub since: Option<TimeBound>,
    pub until: Option<TimeBound>,
    pub state: Option<States>,
    pub up_to: Option<i64>,
    pub before: Option<i64>,
    pub id: Option<i64>,
    #[serde(default)]
    pub ids: Vec<i64>,
    #[serde(default, rename = "header", deserialize_with = "one_or_more")]
    pub headers: Vec<Header>,
    pub after_redrive: Option<i64>,
    /// The letters that were stored for a preview.
    pub preview: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum States {
    Open,
    Redriven,
    Discarded,
    InDoubt,
    All,
}

/// An age becomes a time when it is read.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct TimeBound(pub Time);

impl FromStr for TimeBound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<TimeBound, &'static str> {
        let age = value::duration(text.as_bytes()).ok().map(|age| clock::wall() - age);
        let time = |text: &str| value::time(text.as_bytes()).ok();
        let found = age.or_else(|| time(text)).or_else(|| time(&format!("{}T00:00:00Z", text.trim())));
        found.map(TimeBound).ok_or("write a time like 2030-01-31T12:00:00Z or 2030-01-31, or an age like 2h")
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

    /// The state of the letters that an action takes. A letter that was sent is never taken again, which is what
    /// makes it safe to run a command again.
    pub fn state_for(&self, action: Action) -> anyhow::Result<State> {
        match (self.state.unwrap_or(States::Open).one(), action) {
            (Some(state @ (State::Open | State::InDoubt)), _)
            | (Some(state @ State::Discarded), Action::Redrive | Action::Repair) => Ok(state),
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
            States::All => None,
        }
    }
}

/// A query string can give only one.
fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Header>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected NAME=VALUE, or a list of those")]
    enum Given {
        One(Header),
        More(Vec<Header>),
    }
    Given::deserialize(deserializer).map(|given| match given {
        Given::One(header) => vec![header],
        Given::More(headers) => headers,
    })
}
