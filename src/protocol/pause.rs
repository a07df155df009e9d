//! The value of a record in the topic of the pauses.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::audit_note::AuditNote;
use super::time::Time;

/// A stored format, as JSON. Readers skip fields that they do not know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub note: AuditNote,
    pub since: i64,
    /// When it ends by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
}

impl Pause {
    /// What cannot be read still pauses: holding a record can be undone, and delivering it cannot.
    pub fn decode(bytes: &[u8], written: Time) -> Pause {
        let read = serde_json::from_slice(bytes).ok().filter(|pause: &Pause| pause.note.check().is_ok());
        read.unwrap_or_else(|| Pause {
            note: AuditNote {
                by: "unknown".into(),
                reason: "the pause's record cannot be read".into(),
                typed: None,
            },
            since: written.0,
            until: None,
        })
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("it is text and numbers")
    }

    pub fn lasts(&self, now: Time) -> bool {
        self.until.is_none_or(|until| now.0 < until)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let until = self.until.map(|until| format!(" until {}", Time(until))).unwrap_or_default();
        write!(f, "since {}{until}, {}", Time(self.since), self.note)
    }
}
