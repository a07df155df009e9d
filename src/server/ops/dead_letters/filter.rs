//! Which dead letters are meant, as flags, as the console's parameters, and as SQL.

use std::str::FromStr;

use anyhow::bail;
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};

use super::db::{Sql, Value};
use super::letter::{Action, State};
use crate::kafka::clock;
use crate::protocol::headers::{Cause, Contract, Name, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;

/// The longest value that all the databases index.
const SHORT: usize = 255;

#[derive(Clone, Default, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// The topic that it was to return to
    #[arg(long, value_name = "TOPIC")]
    origin: Option<String>,
    /// The consumer group that failed
    #[arg(long)]
    group: Option<String>,
    /// Why the router gave up
    #[arg(long, value_parser = PossibleValuesParser::new(Cause::ALL.map(Cause::as_str)))]
    cause: Option<String>,
    /// A line of `dlq stats`
    #[arg(long, value_name = "TEXT")]
    exception: Option<String>,
    /// Text in failure_reason or dead_letter_detail, in any case
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Its business_id header
    #[arg(long, value_name = "ID")]
    business_id: Option<String>,
    /// Its key
    #[arg(long)]
    key: Option<String>,
    /// It died at or after this: RFC 3339, a date in UTC, or an age like 2h
    #[arg(long, value_name = "TIME")]
    pub since: Option<Moment>,
    /// It died before this
    #[arg(long, value_name = "TIME")]
    pub until: Option<Moment>,
    /// [default: open; for export, all]
    #[arg(long)]
    state: Option<States>,
    /// Its id is at most this
    #[arg(long, value_name = "ID")]
    pub up_to: Option<i64>,
    #[arg(skip)]
    before: Option<i64>,
    #[arg(skip)]
    pub id: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum States {
    Open,
    Redriven,
    Discarded,
    All,
}

/// An age becomes a time when it is read.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Moment(pub Time);

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Moment, &'static str> {
        let age = value::humantime(text.trim()).map(|age| clock::wall() - age);
        let time = |text: &str| value::time(text.as_bytes()).ok();
        let found = age.or_else(|| time(text)).or_else(|| time(&format!("{}T00:00:00Z", text.trim())));
        found.map(Moment).ok_or("write a time like 2030-01-31T12:00:00Z or 2030-01-31, or an age like 2h")
    }
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Moment, &'static str> {
        text.parse()
    }
}

impl Filter {
    /// Of every state, unless one is named.
    pub fn or_all(self) -> Filter {
        Filter { state: self.state.or(Some(States::All)), ..self }
    }

    /// Nothing is done to a letter twice, which is what makes it safe to run a command again.
    pub fn check_for(&self, action: Action) -> anyhow::Result<()> {
        match (self.state, action) {
            (None | Some(States::Open), _) | (Some(States::Discarded), Action::Redrive | Action::Repair) => {
                Ok(())
            }
            (_, Action::Discard) => bail!("only open dead letters can be discarded"),
            _ => bail!("a dead letter is sent back once, so the state must be open or discarded"),
        }
    }

    pub(super) fn conditions(&self) -> Sql {
        let equal = |text: &Option<String>| text.as_ref().map(|text| short(text.trim().as_bytes()));
        let state = match self.state.unwrap_or(States::Open) {
            States::Open => Some(State::Open),
            States::Redriven => Some(State::Redriven),
            States::Discarded => Some(State::Discarded),
            States::All => None,
        };
        let conditions: [(_, Option<Value>); _] = [
            (" AND state = ?", state.map(|state| (state as i64).into())),
            (" AND origin = ?", equal(&self.origin)),
            (" AND origin_group = ?", equal(&self.group)),
            (" AND cause = ?", equal(&self.cause)),
            (" AND exception = ?", equal(&self.exception)),
            (" AND business_id = ?", equal(&self.business_id)),
            (" AND record_key = ?", self.key.as_ref().map(|key| short(key.as_bytes()))),
            (" AND died_at >= ?", self.since.map(|Moment(time)| time.0.into())),
            (" AND died_at < ?", self.until.map(|Moment(time)| time.0.into())),
            (" AND id <= ?", self.up_to.map(Value::from)),
            (" AND id < ?", self.before.map(Value::from)),
            (" AND id = ?", self.id.map(Value::from)),
            (
                " AND instr(lowercase_reason, ?) > 0",
                self.reason.as_ref().map(|text| (&*text.to_lowercase()).into()),
            ),
        ];
        let given = conditions.into_iter().filter_map(|(text, value)| Some((text, value?)));
        given.fold(Sql::default(), |sql, (text, value)| sql.then(text).bind(value))
    }
}

/// What `find` looks for, in the tiers and in the archive.
#[derive(clap::Args)]
#[group(required = true)]
pub struct Sought {
    /// A key or a business_id
    #[arg(value_name = "KEY_OR_BUSINESS_ID")]
    either: Option<String>,
    /// A key
    #[arg(long)]
    key: Option<String>,
    /// A business_id
    #[arg(long, value_name = "ID")]
    business_id: Option<String>,
    /// Any header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = crate::protocol::headers::pair)]
    headers: Vec<(String, String)>,
}

impl Sought {
    pub fn matches(&self, record: &Record) -> bool {
        let is_key = |key: &String| record.key() == Some(key.as_bytes());
        let is_id = |id: &String| {
            Contract::of(record)
                .bytes(Name::BusinessId)
                .is_some_and(|found| found.trim_ascii() == id.trim().as_bytes())
        };
        let has = |(name, value): &(String, String)| {
            record.headers().any(|header| header == (name.as_bytes(), Some(value.as_bytes())))
        };
        self.either.iter().all(|text| is_key(text) || is_id(text))
            && self.key.iter().all(is_key)
            && self.business_id.iter().all(is_id)
            && self.headers.iter().all(has)
    }

    /// They let through a little more than matches.
    pub(super) fn conditions(&self) -> Sql {
        let filter =
            Filter { key: self.key.clone(), business_id: self.business_id.clone(), ..Filter::default() };
        let mut sql = filter.or_all().conditions();
        if let Some(text) = &self.either {
            sql = sql.then(" AND (record_key = ? OR business_id = ?)");
            sql = sql.bind(short(text.as_bytes())).bind(short(text.trim().as_bytes()));
        }
        self.headers.iter().fold(sql, |sql, (name, value)| {
            // A header is stored as a key and a value are.
            let header = Record::new(Some(name.as_bytes()), Some(value.as_bytes()), 0);
            sql.then(" AND id IN (SELECT id FROM records WHERE instr(record, ?) > 0)").bind(header.as_bytes())
        })
    }
}

/// A long value's start and its hash.
pub(super) fn short(bytes: &[u8]) -> Value {
    if bytes.len() <= SHORT {
        return bytes.into();
    }
    let hash = format!("~{:08x}", murmur2::murmur2(bytes, murmur2::KAFKA_SEED));
    Value::Bytes([&bytes[..SHORT - hash.len()], hash.as_bytes()].concat())
}
