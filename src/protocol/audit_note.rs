//! Who did something, and why.

use std::fmt;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 100;
const MAX_REASON: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditNote {
    pub by: String,
    pub reason: String,
}

impl AuditNote {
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
        write!(f, "by {}{}{}", self.by, if self.reason.is_empty() { "" } else { ": " }, self.reason)
    }
}
