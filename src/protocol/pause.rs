//! The value of a record in the topic of the pauses.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::audit_note::AuditNote;
use super::time::Time;

/// A stored format, as JSON. Readers skip fields that they do not know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub note: AuditNote,
    pub since: i64,
}

impl Pause {
    /// What cannot be read still pauses: holding a record can be undone, and delivering it cannot.
    pub fn decode(bytes: &[u8], written: Time) -> Pause {
        let read = serde_json::from_slice(bytes).ok().filter(|pause: &Pause| pause.note.check().is_ok());
        read.unwrap_or_else(|| Pause {
            note: AuditNote { by: "unknown".into(), reason: "the pause's record cannot be read".into() },
            since: written.0,
        })
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("it is text and a number")
    }

    /// As `--json` shows it.
    pub fn report(&self, origin: &str) -> Value {
        let AuditNote { by, reason } = &self.note;
        json!({ "origin": origin, "by": by, "reason": reason, "since": Time(self.since).to_string() })
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "since {}, {}", Time(self.since), self.note)
    }
}
