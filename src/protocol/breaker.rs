//! What routers store about a breaker, and what they tell each other. Both are stored formats, as JSON.
//! Readers skip fields that they do not know, and whatever they cannot read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::audit_note::AuditNote;
use super::scope::Scope;
use super::time::Time;

/// A breaker that is not closed. It is kept in the topic of the pauses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    pub since: i64,
    /// When `max_hold` ends.
    pub until: i64,
    /// Since when it releases what it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovering: Option<i64>,
    /// The commonest kind of failure when it opened.
    pub exception: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    Recovering,
    /// It holds nothing any more, and does not open again during this outage.
    PastMaxHold,
}

/// An operator's end to one opening. Having a key of its own, it cannot be lost to a router's write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closing {
    #[serde(flatten)]
    pub note: AuditNote,
    /// The opening's `since`.
    pub opened: i64,
}

/// A record of the topic of the breakers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Counts(Scope, Counts),
    /// The router reads these partitions of the entry tier, and has told of all that it found in them.
    Read(Vec<usize>),
    Permit(Scope, Permit),
    /// The permit with this id can release no more, and `more` says whether records are left for another.
    Used {
        scope: Scope,
        id: u32,
        more: bool,
    },
}

/// What one router has seen since its last note.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Records that failed for the first time.
    pub first: u64,
    /// Retries that came back failed.
    pub back: u64,
    /// For each partition of the origin, the lowest `origin_offset` of those first failures.
    pub starts: BTreeMap<usize, i64>,
    /// The retries that it returned, by topic and partition.
    pub returned: BTreeMap<String, BTreeMap<usize, Returned>>,
    /// The kind of one of the failures.
    pub exception: Option<String>,
    /// How long the oldest of the failures had waited to be read.
    pub late_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Returned {
    pub records: u64,
    /// The offset of the last.
    pub offset: i64,
}

/// Lets some records past a breaker. It takes the place of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permit {
    pub id: u32,
    pub records: u64,
    /// It is only for records that fell due by this time.
    pub due_by: Option<i64>,
}

impl Opening {
    pub fn phase(&self, now: Time) -> Phase {
        match self.recovering {
            _ if now >= Time(self.until) => Phase::PastMaxHold,
            Some(_) => Phase::Recovering,
            None => Phase::Open,
        }
    }
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Phase::Open => "open",
            Phase::Recovering => "recovering",
            Phase::PastMaxHold => "past_max_hold",
        }
    }
}

impl Permit {
    pub fn covers(&self, due: Time) -> bool {
        self.due_by.is_none_or(|by| due.0 <= by)
    }
}

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is text and numbers")
}
