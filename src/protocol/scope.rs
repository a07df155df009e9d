//! Whose records a pause or a breaker is for, and the keys under which those are stored.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::headers::value;

const BREAKER: &str = "breaker:";
const CLOSING: &str = "closed:";

/// Without a group, a pause is for all of the origin's records, and a breaker for those that name none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub origin: String,
    pub group: Option<String>,
}

/// A key in the topic of the pauses. This is a stored format. Only that of a whole origin's pause is a topic's
/// name, and the first release skips all others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Pause(Scope),
    Breaker(Scope),
    /// An operator has closed the breaker.
    Closing(Scope),
}

impl Scope {
    pub fn new(origin: &str, group: Option<&str>) -> Scope {
        Scope { origin: origin.to_owned(), group: group.map(str::to_owned) }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)?;
        self.group.as_ref().map_or(Ok(()), |group| write!(f, " (group {group})"))
    }
}

impl Key {
    pub fn decode(bytes: &[u8]) -> Option<Key> {
        if let Ok(origin) = value::topic(bytes) {
            return Some(Key::Pause(Scope::new(origin, None)));
        }
        let scope = |text: &str| {
            let (origin, group) = text.split_once(' ').map_or((text, None), |(it, group)| (it, Some(group)));
            value::is_topic_name(origin).then(|| Scope::new(origin, group))
        };
        let text = str::from_utf8(bytes).ok()?;
        match (text.strip_prefix(BREAKER), text.strip_prefix(CLOSING)) {
            (Some(rest), _) => scope(rest).map(Key::Breaker),
            (_, Some(rest)) => scope(rest).map(Key::Closing),
            _ => scope(text).map(Key::Pause),
        }
    }

    pub fn encode(&self) -> String {
        let (prefix, Scope { origin, group }) = match self {
            Key::Pause(scope) => ("", scope),
            Key::Breaker(scope) => (BREAKER, scope),
            Key::Closing(scope) => (CLOSING, scope),
        };
        group.as_ref().map_or_else(|| format!("{prefix}{origin}"), |it| format!("{prefix}{origin} {it}"))
    }
}
