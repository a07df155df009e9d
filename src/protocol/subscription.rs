//! What subscriptions write to Kafka: the mark on a record that they hand over, and the routers' notes.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_ID_LENGTH: usize = 64;

/// The value of `retry_subscription`. This is a stored format: `RETURN_TOPIC ID`, and perhaps `last`.
/// Readers skip words that they do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark<'a> {
    /// The record returns there, even through a router whose file lacks the subscription.
    pub return_topic: &'a str,
    /// The record's `webhook-id`.
    pub id: &'a str,
    /// It has had its retries in place, and gets none in the tiers.
    pub is_last: bool,
}

impl Mark<'_> {
    pub fn parse(bytes: &[u8]) -> Option<Mark<'_>> {
        let mut words = str::from_utf8(bytes).ok()?.split(' ');
        let (return_topic, id) = (words.next()?, words.next()?);
        let is_id = (1..=MAX_ID_LENGTH).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_id.then(|| Mark { return_topic, id, is_last: words.any(|word| word == "last") })
    }
}

impl fmt::Display for Mark<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.return_topic, self.id, if self.is_last { " last" } else { "" })
    }
}

/// One router's account of its subscriptions. This is a stored format, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouterNote {
    /// New with each start.
    pub router: String,
    /// In epoch ms.
    pub time: i64,
    pub subscriptions: Vec<Served>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    pub group: String,
    pub state: State,
    /// Why it is down or failing.
    pub problem: Option<String>,
    /// In the last minute.
    pub calls: Calls,
}

/// Of several routers' states, the last in this order is the subscription's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SubscriptionState)]
pub enum State {
    /// No router tells of it.
    Unserved,
    /// It has yet to join its group.
    #[default]
    Starting,
    Running,
    /// Its service is down, and is being probed.
    Down,
    /// All its topics are.
    Paused,
    /// It cannot start, or has stopped with an error, and is tried again.
    Failing,
}

impl State {
    /// Those that a router can be in.
    pub const SERVED: [State; 5] =
        [State::Starting, State::Running, State::Down, State::Paused, State::Failing];

    pub fn as_str(self) -> &'static str {
        match self {
            State::Unserved => "unserved",
            State::Starting => "starting",
            State::Running => "running",
            State::Down => "down",
            State::Paused => "paused",
            State::Failing => "failing",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Calls {
    pub done: u64,
    pub failed: u64,
    pub rejected: u64,
}

impl Calls {
    /// Each count joined with the `other`'s.
    pub fn join(self, other: Calls, how: fn(u64, u64) -> u64) -> Calls {
        Calls {
            done: how(self.done, other.done),
            failed: how(self.failed, other.failed),
            rejected: how(self.rejected, other.rejected),
        }
    }
}
