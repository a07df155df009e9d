//! What someone may do with the records of each origin.

use std::fmt;

use serde::Deserialize;

use super::Patterns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Changes nothing, and never sees what is masked.
    Viewer,
    Operator,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub role: Role,
    /// `None` for all of them, and for the records that name none.
    pub origins: Option<Patterns>,
}

/// Grants add up: for each origin, the highest role counts.
#[derive(Clone, Debug)]
pub struct Rights(pub Vec<Grant>);

impl Rights {
    pub fn everything() -> Rights {
        Rights(vec![Grant { role: Role::Operator, origins: None }])
    }

    pub fn sees(&self, origin: &str) -> bool {
        self.0.iter().any(|grant| grant.covers(origin))
    }

    pub fn operates(&self, origin: &str) -> bool {
        self.0.iter().any(|grant| grant.role == Role::Operator && grant.covers(origin))
    }

    pub fn sees_all(&self) -> bool {
        self.0.iter().any(|grant| grant.origins.is_none())
    }

    /// `None` stands for origins that are not known.
    pub fn sees_each(&self, origins: Option<&[String]>) -> bool {
        self.sees_all()
            || origins
                .is_some_and(|origins| !origins.is_empty() && origins.iter().all(|origin| self.sees(origin)))
    }

    /// Whether there may be an origin that it sees and does not operate.
    pub fn has_viewer(&self) -> bool {
        self.0.iter().any(|grant| grant.role == Role::Viewer) && !self.as_operator().sees_all()
    }

    /// Without the grants that are only for viewing.
    pub fn as_operator(&self) -> Rights {
        Rights(self.0.iter().filter(|grant| grant.role == Role::Operator).cloned().collect())
    }

    /// The names and globs of one role.
    pub fn written(&self, role: Role) -> Vec<String> {
        self.0.iter().filter(|grant| grant.role == role).flat_map(Grant::written).collect()
    }
}

impl Grant {
    fn covers(&self, origin: &str) -> bool {
        self.origins.as_ref().is_none_or(|origins| origins.matches(origin))
    }

    fn written(&self) -> Vec<String> {
        self.origins.as_ref().map_or_else(|| vec!["*".to_owned()], |origins| origins.written.clone())
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.role == Role::Operator { "operator" } else { "viewer" };
        write!(f, "{role} of {}", self.written().join(" "))
    }
}
