//! The library's one error type.

use crate::kafka;
use crate::kafka::state::ErrorClass;
use crate::protocol::headers::value::is_topic_name;

/// Why a record was not sent, or a consumer stopped. Each variant's text names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a name cannot work.
    #[error("{0}")]
    Invalid(String),
    /// The topic does not take this record, which is too large or invalid.
    #[error("{0}")]
    Refused(String),
    /// A topic is missing, or this client may not use it, its group or the cluster.
    #[error("{0}")]
    Denied(String),
    /// Kafka did not answer, or failed. A record that was being sent may have been written.
    #[error("{0}")]
    Unavailable(String),
    /// The spool is at its limit, and did not take the record.
    #[error("{0}")]
    SpoolFull(String),
    /// The spool's file cannot be opened or written.
    #[error("{0}")]
    Spool(String),
}

impl Error {
    /// Not `From`, which would make the Kafka layer's type public.
    pub(super) fn of(error: kafka::Error) -> Error {
        use ErrorClass::*;
        let text = error.to_string();
        match error {
            kafka::Error::Settings(reason) => Error::Invalid(reason),
            kafka::Error::Request { cause, .. } => match cause.class {
                Refused => Error::Refused(text),
                Missing | Forbidden | LoginFailed | NotAuthorized => Error::Denied(text),
                _ => Error::Unavailable(text),
            },
        }
    }
}

pub(super) fn check_topic(topic: &str) -> Result<(), Error> {
    let checked = is_topic_name(topic).then_some(());
    checked.ok_or_else(|| Error::Invalid(format!("{topic:?} is not a topic name")))
}
