//! What a handler is given and what it answers, and the hand-over that the two make.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::input::Input;
use crate::kafka::clock;
use crate::protocol::headers::{Name, trip, value};
use crate::protocol::record::Record;
use crate::protocol::time::{Time, millis};

/// A record that has been read. Its `Debug` shows no content.
#[derive(Clone)]
pub struct Message {
    pub(super) input: Arc<Input>,
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) timestamp: Option<Time>,
    pub(super) record: Record,
    /// Failures in place.
    pub(super) tries: usize,
}

impl Message {
    /// Makes a message of `topic` with no broker, for testing a handler.
    ///
    /// ```
    /// # use retry_router::client::{Failure, Message};
    /// async fn charge(order: &Message) -> Result<(), Failure> {
    ///     order.value().ok_or_else(|| Failure::reject("it has no value"))?;
    ///     Err(Failure::retry(format!("declined on try {}", order.retry_count() + 1)))
    /// }
    ///
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
    /// let order = Message::builder("orders").key("42").value("pay 100").retry_count(2).build();
    /// let failure = charge(&order).await.unwrap_err();
    /// assert_eq!((failure.reason(), failure.is_retryable(), failure.delay()), ("declined on try 3", true, None));
    ///
    /// let empty = Message::builder("orders").build();
    /// assert!(!charge(&empty).await.unwrap_err().is_retryable());
    /// # });
    /// ```
    pub fn builder(topic: impl Into<String>) -> MessageBuilder {
        let (input, record) = (Arc::new(Input::detached(topic.into())), Record::new(None, None, 0));
        MessageBuilder(Message { input, partition: 0, offset: 0, timestamp: None, record, tries: 0 })
    }

    /// The topic that the consumer was given, also for a record from its return topic.
    #[expect(clippy::misnamed_getters, reason = "to an application, the origin is the topic")]
    pub fn topic(&self) -> &str {
        &self.input.origin
    }

    /// In the topic or return topic that it was read from.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// In that partition. A retry has a new one.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// `None` if it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.record.key()
    }

    /// `None` if it is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.record.value()
    }

    /// The last header of this name, unless that is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.record.headers().filter(|header| header.0 == name.as_bytes()).last()?.1
    }

    /// Every header's name and value, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.record.headers()
    }

    /// How often it has been retried. It is 0 the first time.
    pub fn retry_count(&self) -> u64 {
        let routed = self.contract(Name::RetryCount).filter(|_| self.has_returned());
        routed.and_then(|count| value::count(count).ok()).unwrap_or(0) + self.tries as u64
    }

    /// How many more retries the router allows, should this try fail. It is 0 on the last try, and `None` until
    /// the router has delivered the record.
    pub fn retries_left(&self) -> Option<u64> {
        value::count(self.contract(Name::RetriesLeft).filter(|_| self.has_returned())?).ok()
    }

    /// The topic that it was read from, its timestamp there, and the record.
    #[cfg(feature = "server")]
    pub(crate) fn as_read(&self) -> (&str, Option<Time>, &Record) {
        (&self.input.topic, self.timestamp, &self.record)
    }

    pub(super) fn contract(&self, name: Name) -> Option<&[u8]> {
        self.header(name.as_str())
    }

    /// Applications pass headers on, so the router's are about this topic only if they say so.
    fn has_returned(&self) -> bool {
        self.contract(Name::RetryOrigin).is_some_and(|origin| origin.trim_ascii() == self.topic().as_bytes())
    }

    pub(super) fn is_another_groups(&self) -> bool {
        let is_other = |group: &[u8]| ![b"", self.input.group.as_bytes()].contains(&group.trim_ascii());
        self.has_returned() && self.contract(Name::OriginGroup).is_some_and(is_other)
    }

    pub(super) fn has_expired(&self) -> bool {
        let expiry = self.contract(Name::ExpiresAt).and_then(|time| value::time(time).ok());
        expiry.is_some_and(|expiry| expiry < clock::wall())
    }

    /// The record for the entry tier.
    pub(super) fn hand_over(&self, failure: &Failure) -> Record {
        use Name::*;
        let mut record = trip::forget(&self.record, self.has_returned());
        let added = [
            (OriginTopic, Some(self.input.topic.clone())),
            (OriginPartition, Some(self.partition.to_string())),
            (OriginOffset, Some(self.offset.to_string())),
            (OriginTimestamp, self.timestamp.map(|time| time.0.to_string())),
            (OriginGroup, Some(self.input.group.clone())),
            (FailureReason, Some(failure.reason.clone())),
            (Retryable, (!failure.retryable).then(|| "false".to_owned())),
            (
                RetryAfter,
                failure.delay.filter(|_| failure.retryable).map(|delay| format!("{}ms", millis(delay))),
            ),
        ];
        record.extend(added.iter().filter_map(|(name, value)| Some(name.with(value.as_ref()?))));
        record
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} partition {} offset {})", self.input.topic, self.partition, self.offset)
    }
}

/// A [`Message`] for a test. It starts at partition 0 and offset 0, with a null key and value.
#[derive(Clone, Debug)]
#[must_use]
pub struct MessageBuilder(Message);

impl MessageBuilder {
    /// Sets [`Message::key`].
    pub fn key(mut self, key: impl AsRef<[u8]>) -> MessageBuilder {
        self.0.record = self.0.record.with_content(Some(key.as_ref()), self.0.value());
        self
    }

    /// Sets [`Message::value`].
    pub fn value(mut self, value: impl AsRef<[u8]>) -> MessageBuilder {
        self.0.record = self.0.record.with_content(self.0.key(), Some(value.as_ref()));
        self
    }

    /// Adds a header after the others.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> MessageBuilder {
        self.0.record.push_header((name.as_bytes(), Some(value.as_ref())));
        self
    }

    /// Sets [`Message::partition`].
    pub fn partition(self, partition: i32) -> MessageBuilder {
        MessageBuilder(Message { partition, ..self.0 })
    }

    /// Sets [`Message::offset`].
    pub fn offset(self, offset: i64) -> MessageBuilder {
        MessageBuilder(Message { offset, ..self.0 })
    }

    /// Sets [`Message::retry_count`], with the headers that the router gives a retry.
    pub fn retry_count(self, count: u64) -> MessageBuilder {
        let topic = self.0.topic().to_owned();
        self.header(Name::RetryCount.as_str(), count.to_string()).header(Name::RetryOrigin.as_str(), topic)
    }

    /// The message.
    pub fn build(self) -> Message {
        self.0
    }
}

/// Why a handler did not succeed, and what should follow. Any error becomes a retry with `?`.
///
/// The reason travels as `failure_reason`. Failures are counted by its root cause, with ids left out.
///
/// ```
/// # use std::time::Duration;
/// # use retry_router::client::Failure;
/// fn judge(status: u16) -> Result<(), Failure> {
///     match status {
///         200 => Ok(()),
///         429 => Err(Failure::retry_after(Duration::from_secs(60), "throttled")),
///         400..500 => Err(Failure::reject(format!("declined: {status}"))),
///         _ => Err(Failure::retry(format!("provider error: {status}"))),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Failure {
    reason: String,
    pub(super) retryable: bool,
    pub(super) delay: Option<Duration>,
    pub(crate) blame: Blame,
}

/// What a failed call says of its cause. Only a subscription's breaker goes by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(test, feature = "server")), expect(dead_code))]
pub enum Blame {
    /// It may be the record.
    Unknown,
    /// The service has said that it is unavailable.
    Service,
    /// The call did not get as far as the service.
    Connection,
}

impl Failure {
    /// Try again after the next delay of the router's table.
    pub fn retry(reason: impl fmt::Display) -> Failure {
        let mut reason = format!("{reason:#}");
        // The router keeps no more, and a long one could make the record too large to hand over.
        reason.truncate(reason.floor_char_boundary(Name::FailureReason.limit()));
        Failure { reason, retryable: true, delay: None, blame: Blame::Unknown }
    }

    /// Try again after `delay`. It uses one retry, like any other.
    pub fn retry_after(delay: Duration, reason: impl fmt::Display) -> Failure {
        Failure { delay: Some(delay), ..Failure::retry(reason) }
    }

    /// Make it a dead letter now.
    pub fn reject(reason: impl fmt::Display) -> Failure {
        Failure { retryable: false, ..Failure::retry(reason) }
    }

    /// The text that travels as `failure_reason`, cut to 1,024 bytes.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// False for a [rejection](Failure::reject).
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    /// The delay of [`retry_after`](Failure::retry_after). With `None`, the router's table decides.
    pub fn delay(&self) -> Option<Duration> {
        self.delay
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Failure {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        Failure::retry(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_message_has_what_it_was_given_in_any_order() {
        let builder = Message::builder("orders").header("trace", "a").value("pay").header("trace", "b");
        let message = builder.key("42").partition(3).offset(17).build();
        assert_eq!((message.topic(), message.partition(), message.offset()), ("orders", 3, 17));
        assert_eq!((message.key(), message.value()), (Some(&b"42"[..]), Some(&b"pay"[..])));
        assert_eq!((message.header("trace"), message.headers().count()), (Some(&b"b"[..]), 2));
        assert_eq!(message.retry_count(), 0);
    }

    #[test]
    fn retries_left_counts_only_on_the_topic_that_it_was_delivered_to() {
        let passed_on = Message::builder("orders").header("retries_left", "0");
        assert_eq!(passed_on.clone().header("retry_origin", "refunds").build().retries_left(), None);
        assert_eq!(passed_on.retry_count(4).build().retries_left(), Some(0));
    }

    #[test]
    fn a_failure_says_what_it_holds() {
        let minute = Duration::from_secs(60);
        let failures = [Failure::retry_after(minute, "busy"), Failure::reject("no"), fmt::Error.into()];
        assert_eq!(
            failures.each_ref().map(|it| (it.reason(), it.is_retryable(), it.delay())),
            [("busy", true, Some(minute)), ("no", false, None), (&*fmt::Error.to_string(), true, None)]
        );
    }
}
