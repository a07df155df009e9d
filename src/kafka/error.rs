//! The one place where librdkafka's errors are told apart.

use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::state::{ErrorClass, RequestError};

/// How long one request may take before a command gives up, or the router tries again.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the [kafka] settings do not work: {0}")]
    Settings(String),
    #[error("cannot {doing}: {cause}")]
    Request { doing: String, cause: RequestError },
}

impl Error {
    #[cfg(feature = "server")]
    pub fn is_damage(&self) -> bool {
        matches!(self, Error::Request { cause, .. } if cause.class == ErrorClass::Damaged)
    }

    /// Whether this client may not use the topic.
    #[cfg(feature = "server")]
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Error::Request { cause, .. } if cause.class == ErrorClass::Forbidden)
    }

    /// `doing` completes "cannot ...".
    pub fn request(doing: impl ToString, cause: impl Into<RequestError>) -> Error {
        Error::Request { doing: doing.to_string(), cause: cause.into() }
    }
}

impl From<Code> for RequestError {
    fn from(code: Code) -> RequestError {
        let class = match code {
            Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidMessage
            | Code::InvalidMessageSize
            | Code::InvalidTimestamp
            | Code::UnsupportedCompressionType
            | Code::UnsupportedForMessageFormat
            | Code::PolicyViolation => ErrorClass::Refused,
            Code::UnknownTopic | Code::UnknownTopicOrPartition => ErrorClass::Missing,
            Code::TopicAuthorizationFailed | Code::InvalidTopic => ErrorClass::Forbidden,
            Code::Authentication => ErrorClass::LoginFailed,
            Code::GroupAuthorizationFailed | Code::TransactionalIdAuthorizationFailed => {
                ErrorClass::NotAuthorized
            }
            Code::MessageTimedOut | Code::OperationTimedOut => ErrorClass::TimedOut,
            Code::PurgeQueue
            | Code::PurgeInflight
            | Code::State
            | Code::Fenced
            | Code::ProducerFenced
            | Code::InvalidProducerEpoch
            | Code::InvalidProducerIdMapping
            | Code::InvalidTransactionalState
            | Code::OutOfOrderSequenceNumber
            | Code::UnknownProducerId => ErrorClass::Aborted,
            Code::OffsetMetadataTooLarge => ErrorClass::MetadataTooLarge,
            Code::BadMessage | Code::BadCompression | Code::NotImplemented => ErrorClass::Damaged,
            Code::AutoOffsetReset => ErrorClass::NoOffset,
            Code::Fatal => ErrorClass::Fatal,
            _ => ErrorClass::Unavailable,
        };
        match class {
            ErrorClass::Damaged => RequestError::new(class, format!("a batch is damaged ({code})")),
            _ => RequestError::new(class, code),
        }
    }
}

impl From<KafkaError> for RequestError {
    fn from(error: KafkaError) -> RequestError {
        let code = match &error {
            KafkaError::MessageConsumption(code) | KafkaError::MessageProduction(code) => {
                return (*code).into();
            }
            KafkaError::MessageConsumptionFatal(code) => return RequestError::new(ErrorClass::Fatal, code),
            KafkaError::Transaction(inner) => inner.code(),
            _ => error.rdkafka_error_code().unwrap_or(Code::Fail),
        };
        RequestError::new(RequestError::from(code).class, error)
    }
}

impl From<String> for RequestError {
    fn from(reason: String) -> RequestError {
        RequestError { class: ErrorClass::Unavailable, reason }
    }
}
