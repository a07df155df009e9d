//! A dead letter, what its headers say, and what people have done with it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::db::short;
use super::record_json::RecordJson;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::{Contract, Name, foreign, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::ops::readable::{framed_line, number_key, readable_key, readable_value};
use crate::server::ops::schemas::Schemas;

/// How much of a key or a header a summary shows.
const PREVIEW: usize = 1024;
/// In the column `state`, in place of in doubt, while a redrive still waits for Kafka's answer.
pub(super) const SENDING: i64 = 4;

#[derive(Clone, Debug)]
pub struct DeadLetter {
    /// Zero until the archive gives it one.
    pub id: i64,
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    pub time: Time,
    /// As it is in its topic. A repair leaves this alone.
    pub record: Record,
    pub history: Vec<Event>,
}

#[derive(Default)]
pub struct Links {
    /// The letter whose redrive ended in this one, if the archive has it.
    pub redriven_from: Option<i64>,
    /// There are several if several groups failed.
    pub died_again_as: Vec<i64>,
}

/// A stored format, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub action: Action,
    pub time: Time,
    #[serde(flatten)]
    pub note: AuditNote,
    /// What a repair sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<RecordJson>,
    /// The redrive that sent it, and that one's archive. Release 87859e8 did not store them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redrive: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    /// It is not known that Kafka has the record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Redrive,
    Repair,
    Discard,
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open = 0,
    Redriven = 1,
    Discarded = 2,
    InDoubt = 3,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Action::Redrive => "redrive",
            Action::Repair => "repair",
            Action::Discard => "discard",
        }
    }
}

impl Event {
    pub(super) fn new(action: Action, note: AuditNote, time: Time) -> Event {
        Event { action, time, note, sent: None, redrive: None, archive: None, in_doubt: false }
    }

    pub fn leads_to(&self) -> State {
        match self.action {
            Action::Discard => State::Discarded,
            _ if self.in_doubt => State::InDoubt,
            _ => State::Redriven,
        }
    }

    /// Zero for a letter that must not be cleared.
    pub(super) fn resolved_at(&self) -> Time {
        if self.in_doubt { Time(0) } else { self.time }
    }
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            State::Open => "open",
            State::Redriven => "redriven",
            State::Discarded => "discarded",
            State::InDoubt => "in_doubt",
        }
    }
}

/// What a record's headers say, in the router's words or a framework's. The text is a preview.
#[derive(Serialize)]
pub struct Summary {
    pub origin: Option<String>,
    pub group: Option<String>,
    pub cause: Option<String>,
    pub exception: String,
    pub reason: Option<String>,
    pub detail: Option<String>,
    pub business_id: Option<String>,
    pub key: Option<String>,
    pub retry_count: Option<u64>,
}

impl Summary {
    pub fn of(record: &Record) -> Summary {
        Summary::decoded(record, &Schemas::new(None))
    }

    pub fn decoded(record: &Record, schemas: &Schemas) -> Summary {
        let foreign = foreign::translate(record);
        let headers = Contract::of(foreign.as_ref().map_or(record, |foreign| &foreign.record));
        let text = |name| headers.bytes(name).map(<[u8]>::trim_ascii).map(preview);
        let (cause, reason) = (text(Name::DeadLetterCause), text(Name::FailureReason));
        Summary {
            origin: text(Name::OriginTopic),
            group: text(Name::OriginGroup),
            exception: headers
                .exception()
                .unwrap_or_else(|| format!("({})", cause.as_deref().unwrap_or("none"))),
            cause,
            reason,
            detail: text(Name::DeadLetterDetail),
            business_id: text(Name::BusinessId),
            key: record.key().map(|key| match (framed_line(key, schemas), number_key(key)) {
                (Some(Ok(line)), _) | (Some(Err(line)), None) => preview(line.as_bytes()),
                (_, Some(number)) => number.to_string(),
                (None, None) => preview(key),
            }),
            retry_count: headers.read(Name::RetryCount, value::count).ok().flatten(),
        }
    }

    /// The archive's columns that are made from it.
    pub(super) fn columns(&self) -> [(&'static str, Vec<u8>); 5] {
        let text = |text: &Option<String>| short(text.as_deref().unwrap_or_default().as_bytes());
        let reason = [&self.reason, &self.detail].map(|it| it.as_deref().unwrap_or_default()).join("\n");
        [
            ("origin", text(&self.origin)),
            ("origin_group", text(&self.group)),
            ("cause", text(&self.cause)),
            ("exception", short(self.exception.as_bytes())),
            ("lowercase_reason", reason.to_lowercase().into()),
        ]
    }

    /// The application's reason, or else the router's.
    pub fn why(&self) -> &str {
        self.reason.as_deref().or(self.detail.as_deref()).unwrap_or_default()
    }
}

pub fn preview(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW)]).into_owned()
}

impl DeadLetter {
    pub fn state(&self) -> State {
        self.history.last().map_or(State::Open, Event::leads_to)
    }

    /// Tells it from a record that a truncated or recreated topic had in the same place.
    pub(super) fn digest(&self) -> i64 {
        murmur2::murmur2(self.record.as_bytes(), murmur2::KAFKA_SEED).into()
    }

    /// As `list --json` shows it.
    pub fn report(&self, schemas: &Schemas) -> Value {
        let mut report = json!(Summary::decoded(&self.record, schemas));
        report["id"] = json!(self.id);
        report["time"] = json!(self.time);
        report["state"] = json!(self.state().as_str());
        report["topic"] = json!(self.topic);
        report["partition"] = json!(self.partition);
        report["offset"] = json!(self.offset);
        report
    }

    /// As `show --json` shows it.
    pub fn full_report(&self, links: &Links, schemas: &Schemas) -> Value {
        let mut report = self.report(schemas);
        report["record"] = json!(RecordJson::from(&self.record));
        report["shown"] = json!(readable_value(self.record.value(), schemas));
        report["shown_key"] = json!(readable_key(self.record.key(), schemas));
        report["redriven_from"] = json!(links.redriven_from);
        report["died_again_as"] = json!(links.died_again_as);
        report["history"] = json!(self.history);
        report
    }
}
