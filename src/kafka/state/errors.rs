//! A failed request, by what can be done about it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The topic will not take this batch: too large, or invalid.
    Refused,
    /// The topic does not exist.
    Missing,
    /// This client may not use the topic.
    Forbidden,
    /// Its transaction was refused for one of its topics, perhaps this one.
    #[cfg(feature = "server")]
    Implicated,
    LoginFailed,
    /// This client may not use its group or its transactional id.
    NotAuthorized,
    /// There was no answer in time, so it may have been carried out.
    TimedOut,
    /// It was given up for no fault of its own, as when its transaction is aborted.
    Aborted,
    /// The broker takes less metadata with a commit than usual.
    MetadataTooLarge,
    /// A batch cannot be read. librdkafka goes on with the next, so what follows must not be used.
    Damaged,
    /// A partition has no offset to start from.
    NoOffset,
    /// The client cannot be used again.
    Fatal,
    /// Anything else. It may pass.
    Unavailable,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct RequestError {
    pub class: ErrorClass,
    pub reason: String,
}

impl RequestError {
    pub fn new(class: ErrorClass, reason: impl ToString) -> RequestError {
        RequestError { class, reason: reason.to_string() }
    }
}
