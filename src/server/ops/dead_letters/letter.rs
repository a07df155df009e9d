//! A dead letter, and what people have done with it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record_json::RecordJson;
use super::{Summary, preview};
use crate::protocol::audit_note::AuditNote;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::ops::mask::Mask;
use crate::server::ops::schemas::Schemas;
use crate::server::ops::view::origin_of;

/// In place of an erased letter's exception.
pub(super) const ERASED: &str = "(erased)";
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
    pub reveals: Vec<Reveal>,
    /// If this is set, the record is empty.
    pub erased: Option<Erased>,
}

/// What is kept of an erased record. This is a stored format, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Erased {
    pub digest: u32,
    pub origin: String,
}

/// Someone has seen the letter without its mask. This is a stored format, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reveal {
    pub time: Time,
    #[serde(flatten)]
    pub note: AuditNote,
}

#[derive(Default)]
pub struct Links {
    /// The letter whose redrive ended in this one, if the archive has it.
    pub redriven_from: Option<i64>,
    /// There are several if several groups failed.
    pub died_again_as: Vec<i64>,
}

/// A stored format, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = LetterEvent)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Redrive,
    Repair,
    Discard,
    Erase,
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LetterState)]
pub enum State {
    Open = 0,
    Redriven = 1,
    Discarded = 2,
    InDoubt = 3,
    Erased = 5,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Action::Redrive => "redrive",
            Action::Repair => "repair",
            Action::Discard => "discard",
            Action::Erase => "erase",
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
            Action::Erase => State::Erased,
            _ if self.in_doubt => State::InDoubt,
            _ => State::Redriven,
        }
    }

    /// Zero for a letter that must not be cleared.
    pub(super) fn resolved_at(&self) -> Time {
        if self.in_doubt || self.action == Action::Erase { Time(0) } else { self.time }
    }
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            State::Open => "open",
            State::Redriven => "redriven",
            State::Discarded => "discarded",
            State::InDoubt => "in_doubt",
            State::Erased => "erased",
        }
    }
}

impl DeadLetter {
    pub fn state(&self) -> State {
        self.history.last().map_or(State::Open, Event::leads_to)
    }

    /// Tells it from a record that a truncated or recreated topic had in the same place.
    pub(super) fn digest(&self) -> i64 {
        let of_record = || murmur2::murmur2(self.record.as_bytes(), murmur2::KAFKA_SEED);
        self.erased.as_ref().map_or_else(of_record, |erased| erased.digest).into()
    }

    pub fn summary(&self, mask: Mask<'_>, schemas: &Schemas) -> Summary {
        let summary = Summary::shown(&self.record, mask, schemas);
        let Some(Erased { origin, .. }) = &self.erased else { return summary };
        Summary {
            origin: Some(origin.clone()).filter(|it| !it.is_empty()),
            exception: ERASED.into(),
            ..summary
        }
    }

    /// Whose it is. It is empty for one that does not say.
    pub fn origin(&self) -> String {
        let of_record = || preview(origin_of(&self.record).as_bytes());
        self.erased.as_ref().map_or_else(of_record, |erased| erased.origin.clone())
    }
}
