//! The records of the compacted topic that says which timers are live.
//!
//! This is a stored format. Values are JSON, and readers skip keys and fields that they do not know.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::headers::{Contract, Name, value};
use super::record::{Fetched, Record};

/// What a timer is known by: its origin, a space, and its id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(String);

impl Key {
    /// The error is a sentence for `dead_letter_detail`.
    pub fn of(record: &Record) -> Result<Key, String> {
        let headers = Contract::of(record);
        let lacks = |name, what| format!("The timer has no {name} header; set it to {what}.");
        let origin = headers.read(Name::OriginTopic, value::topic)?;
        let origin = origin.ok_or_else(|| lacks(Name::OriginTopic, "the topic that it fires into"))?;
        let id = headers.read(Name::TimerId, value::timer_id)?;
        let id = id.ok_or_else(|| lacks(Name::TimerId, "the name that it is replaced or cancelled by"))?;
        Ok(Key(format!("{origin} {id}")))
    }

    pub fn origin_and_id(&self) -> (&str, &str) {
        self.0.split_once(' ').expect("it was made with a space")
    }
}

/// One record of the topic.
#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// `None` once it has ended.
    Timer(Key, Option<Armed>),
    /// The last line of each round.
    Position(Position),
    /// A router that takes the timers over writes a random number, and has read all once it meets that.
    Session(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Armed {
    /// Of its arm.
    pub offset: i64,
    pub due: i64,
}

/// How far the timers' topic has been read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The offsets mean nothing in a topic that was made again.
    pub topic_id: String,
    /// The next of each partition.
    pub offsets: BTreeMap<usize, i64>,
    pub live: usize,
    /// The latest timestamp read, in milliseconds. Release 87859e8 did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<i64>,
}

impl Position {
    /// Moves past a record, unless it has been read before. A consumer can go back by itself, and an arm
    /// that is read again would fire again. Only a newer record at an old offset shows a truncated log.
    pub fn advance(&mut self, partition: usize, fetched: &Fetched) -> bool {
        let timestamp = fetched.timestamp.map(|time| time.0);
        if self.has_passed(partition, fetched.offset) && timestamp.is_some() && timestamp <= self.newest {
            return false;
        }
        self.offsets.insert(partition, fetched.offset + 1);
        self.newest = self.newest.max(timestamp);
        true
    }

    pub fn has_passed(&self, partition: usize, offset: i64) -> bool {
        self.offsets.get(&partition).is_some_and(|&next| offset < next)
    }
}

impl Line {
    pub fn encode(&self) -> Record {
        let (key, value) = match self {
            Line::Timer(key, armed) => (&*key.0, armed.as_ref().map(serde_json::to_vec)),
            Line::Position(position) => ("position", Some(serde_json::to_vec(position))),
            Line::Session(id) => ("term", Some(serde_json::to_vec(id))),
        };
        let value = value.transpose().expect("they are text and numbers");
        Record::new(Some(key.as_bytes()), value.as_deref(), 0)
    }

    /// To skip a timer's line that cannot be read would be to lose the timer, so that is an error.
    pub fn decode(record: &Record) -> anyhow::Result<Option<Line>> {
        let key = record.key().unwrap_or_default();
        let line = match (std::str::from_utf8(key), record.value()) {
            (Ok("position"), Some(json)) => serde_json::from_slice(json).map(Line::Position),
            (Ok("term"), Some(json)) => serde_json::from_slice(json).map(Line::Session),
            (Ok(key), json) if key.contains(' ') => {
                json.map(serde_json::from_slice).transpose().map(|armed| Line::Timer(Key(key.into()), armed))
            }
            _ => return Ok(None),
        };
        line.map(Some).with_context(|| format!("the stored timers are damaged at \"{}\"", value::escape(key)))
    }
}
