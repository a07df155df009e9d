//! A record to send.

use std::fmt;
use std::time::SystemTime;

use crate::client::error::check_topic;
use crate::client::writer::Addressed;
use crate::client::{Error, Kafka};
use crate::kafka::clock;
use crate::protocol::headers::{Name, trip, value};
use crate::protocol::time::{Time, millis};

/// A record to send. Its `Debug` shows no content.
///
/// ```
/// # use std::time::{Duration, SystemTime};
/// let ticket = retry_router::client::Record::new("tickets", r#"{"subject":"refund"}"#)
///     .key("customer-7")
///     .business_id("ticket-42")
///     .lane("vip")
///     .expires_at(SystemTime::now() + Duration::from_secs(3600));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Record {
    pub(in crate::client) topic: String,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Vec<u8>)>,
    routing: Vec<(Name, String)>,
}

impl Record {
    /// With no key and no headers.
    pub fn new(topic: impl Into<String>, value: impl Into<Vec<u8>>) -> Record {
        Record {
            topic: topic.into(),
            key: None,
            value: Some(value.into()),
            headers: Vec::new(),
            routing: Vec::new(),
        }
    }

    /// With a null value, which deletes the key from a compacted topic.
    pub fn tombstone(topic: impl Into<String>, key: impl Into<Vec<u8>>) -> Record {
        Record { value: None, ..Record::new(topic, "").key(key) }
    }

    /// The key picks the partition, as it does in the Java client.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Record {
        Record { key: Some(key.into()), ..self }
    }

    /// Adds a header. It stays with the record through every retry, as `traceparent` should.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Record {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// What this one event is known by, for deduplication and `retry-router find`.
    pub fn business_id(self, id: impl Into<Vec<u8>>) -> Record {
        self.header(Name::BusinessId.as_str(), id)
    }

    /// Sends it to a priority lane: the topic `TOPIC.LANE`.
    pub fn lane(self, lane: &str) -> Record {
        Record { topic: format!("{}.{lane}", self.topic), ..self }
    }

    /// After this time the router and this crate's consumers make it a dead letter.
    pub fn expires_at(self, time: SystemTime) -> Record {
        self.header(Name::ExpiresAt.as_str(), epoch_ms(time).0.to_string())
    }

    /// The time is absolute, so a wait in the spool adds nothing.
    pub(super) fn due(self, time: SystemTime) -> Record {
        self.routed(Name::DeliverAt, epoch_ms(time).max(clock::wall()).0.to_string())
    }

    pub(in crate::client) fn cancel(topic: String, id: &str) -> Record {
        Record { value: None, ..Record::new(topic, "") }
            .routed(Name::TimerId, id)
            .routed(Name::TimerCancel, "true")
    }

    /// Has it go through the router, with this header.
    pub(in crate::client) fn routed(mut self, name: Name, value: impl Into<String>) -> Record {
        self.routing.push((name, value.into()));
        self
    }

    pub(in crate::client) fn addressed(self, kafka: &Kafka) -> Result<Addressed, Error> {
        check_topic(&self.topic)?;
        let mut record = crate::protocol::record::Record::new(self.key.as_deref(), self.value.as_deref(), 0);
        record.extend(self.headers.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..]))));
        if self.routing.is_empty() {
            return Ok((self.topic, record));
        }
        let mut record = trip::forget(&record, false);
        record.push_header(Name::OriginTopic.with(&self.topic));
        record.extend(self.routing.iter().map(|(name, value)| name.with(value)));
        let Some((name, id)) = self.routing.iter().find(|(name, _)| *name == Name::TimerId) else {
            return Ok((kafka.entry_tier.clone(), record));
        };
        value::timer_id(id.as_bytes())
            .map_err(|why| Error::Invalid(value::complaint(name, id.as_bytes(), why)))?;
        Ok((kafka.timers(), record))
    }
}

/// Rounded up.
fn epoch_ms(time: SystemTime) -> Time {
    Time(millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()))
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("topic", &self.topic).finish_non_exhaustive()
    }
}
