//! A topic that a consumer reads, and its metrics.

use metrics::{Counter, Histogram, counter, histogram};

use crate::client::Error;
use crate::kafka;
use crate::kafka::state::{ErrorClass, RequestError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Retried,
    Rejected,
    /// In ordered mode, it failed its last try.
    Exhausted,
    Expired,
    Duplicate,
    /// Another group's retry.
    Skipped,
}

impl Outcome {
    /// The labels, in the order of the variants.
    pub const LABELS: [&str; 7] =
        ["done", "retried", "rejected", "exhausted", "expired", "duplicate", "skipped"];
}

pub struct Input {
    pub topic: String,
    /// The topic itself, or the one whose return topic it is.
    pub origin: String,
    pub group: String,
    pub ordered: bool,
    pub lane: usize,
    pub handler_seconds: Histogram,
    outcomes: [Counter; Outcome::LABELS.len()],
}

impl Input {
    pub fn new(topic: String, origin: String, group: String, ordered: bool, lane: usize) -> Input {
        let outcomes = Outcome::LABELS.map(|outcome| {
            counter!("retry_client_handled_total", "group" => group.clone(), "topic" => origin.clone(), "outcome" => outcome)
        });
        let handler_seconds =
            histogram!("retry_client_handler_seconds", "group" => group.clone(), "topic" => origin.clone());
        Input { topic, origin, group, ordered, lane, handler_seconds, outcomes }
    }

    /// For a message that no consumer has read.
    pub fn detached(topic: String) -> Input {
        let (handler_seconds, outcomes) = (Histogram::noop(), Outcome::LABELS.map(|_| Counter::noop()));
        Input {
            origin: topic.clone(),
            topic,
            group: String::new(),
            ordered: false,
            lane: 0,
            handler_seconds,
            outcomes,
        }
    }

    pub fn count(&self, outcome: Outcome) {
        self.outcomes[outcome as usize].increment(1);
    }
}

/// Fails if an error in reading must stop the consumer. librdkafka retries the others. Until the
/// consumer has joined, a missing topic or a failed login is a mistake; later it may be a broker that restarts.
pub fn check_read(what: &str, error: RequestError, has_joined: bool) -> Result<(), Error> {
    use ErrorClass::*;
    match error.class {
        Missing | LoginFailed if has_joined => Ok(()),
        Missing | LoginFailed | Forbidden | NotAuthorized | Damaged | NoOffset | Fatal => {
            Err(Error::of(kafka::Error::request(format!("read {what}"), error)))
        }
        _ => Ok(()),
    }
}
