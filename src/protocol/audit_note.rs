//! Who did something, and why.

use std::fmt;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_NAME: usize = 100;
const MAX_REASON: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AuditNote {
    pub by: String,
    pub reason: String,
    /// False if a token or a proxy has proven the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = bool, required = true)]
    pub typed: Option<bool>,
}

impl AuditNote {
    pub fn typed(by: impl Into<String>, reason: impl Into<String>) -> AuditNote {
        AuditNote { by: by.into(), reason: reason.into(), typed: Some(true) }
    }

    /// For JSON. Release 87859e8 stored no `typed`, and all its names were.
    pub fn shown(&self) -> AuditNote {
        AuditNote { typed: self.typed.or(Some(true)), ..self.clone() }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.by.chars().count() <= MAX_NAME, "the name is longer than {MAX_NAME} characters");
        ensure!(
            self.reason.chars().count() <= MAX_REASON,
            "the reason is longer than {MAX_REASON} characters"
        );
        Ok(())
    }
}

impl fmt::Display for AuditNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = self.typed.map_or("", |typed| if typed { " (typed)" } else { " (signed in)" });
        write!(f, "by {}{how}{}{}", self.by, if self.reason.is_empty() { "" } else { ": " }, self.reason)
    }
}
