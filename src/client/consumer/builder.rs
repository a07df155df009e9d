//! The consumer as an application sets it up. `driver` runs it.

use std::sync::Arc;
use std::time::Duration;

use super::subscriber::Subscriber;
use crate::client::deduplicator::Store;
use crate::client::error::check_topic;
use crate::client::{Deduplicator, Error, Kafka};
use crate::protocol::time::LONGEST_IN_PLACE;

/// A member of a consumer group that hands its failures to the router.
///
/// Every record is handled at least once. A crash repeats the calls of the last quarter of a
/// second or so; a clean stop or a rebalance repeats none while Kafka answers.
///
/// ```no_run
/// # use std::time::Duration;
/// # use retry_router::client::{Consumer, Error, Kafka};
/// # async fn example(kafka: Kafka) -> Result<(), Error> {
/// Consumer::new(&kafka, "support", ["tickets.vip", "tickets"])
///     .concurrency(64)
///     .rate_limit(500)
///     .circuit_breaker(20, Duration::from_secs(10))
///     .run_until(tokio::signal::ctrl_c(), async |ticket| {
///         println!("{:?} from {}", ticket.key(), ticket.topic());
///         Ok(())
///     })
///     .await
/// # }
/// ```
#[must_use = "it does nothing until it is run"]
pub struct Consumer {
    pub(super) kafka: Kafka,
    pub(super) group: String,
    pub(super) topics: Vec<String>,
    pub(super) return_to: Option<String>,
    pub(super) lower_share: f64,
    pub(super) concurrency: usize,
    pub(super) timeout: Duration,
    /// The delays between tries in place, in ordered mode.
    pub(super) ordered: Option<Vec<Duration>>,
    pub(super) rate_limit: Option<u32>,
    pub(super) breaker: Option<(u32, Duration)>,
    pub(super) store: Option<Box<dyn Store>>,
    pub(super) subscriber: Option<Arc<dyn Subscriber>>,
}

impl Consumer {
    /// Several `topics` are lanes, the most urgent first. A new group starts at their beginning.
    pub fn new(
        kafka: &Kafka,
        group: impl Into<String>,
        topics: impl IntoIterator<Item = impl Into<String>>,
    ) -> Consumer {
        Consumer {
            kafka: kafka.clone(),
            group: group.into(),
            topics: topics.into_iter().map(Into::into).collect(),
            return_to: None,
            lower_share: 0.1,
            concurrency: 16,
            timeout: Duration::from_secs(30),
            ordered: None,
            rate_limit: None,
            breaker: None,
            store: None,
            subscriber: None,
        }
    }

    /// How many records are handled at once. The default is 16.
    pub fn concurrency(self, limit: usize) -> Consumer {
        Consumer { concurrency: limit, ..self }
    }

    /// A call that takes longer is cancelled, and is a failure. The default is 30 s, and the limit 6 h.
    pub fn timeout(self, timeout: Duration) -> Consumer {
        Consumer { timeout, ..self }
    }

    /// Also reads each topic's return topic, in that topic's lane. Give it the `return_to` of the
    /// router's policy, such as `"{origin}.{group}.retry"`.
    pub fn return_to(self, pattern: impl Into<String>) -> Consumer {
        Consumer { return_to: Some(pattern.into()), ..self }
    }

    /// The share of its turns, from 0 to 1, that a lane with a backlog leaves to the lanes below it.
    /// The default is 0.1. At 0 they can starve.
    pub fn lower_share(self, share: f64) -> Consumer {
        Consumer { lower_share: share, ..self }
    }

    /// Handles the records of a key one at a time, in their partition's order.
    ///
    /// A failure is tried again in place after each of `delays` (up to 6 h each), and then becomes a
    /// dead letter. Meanwhile its key waits and other keys go on, until 4 MiB of the partition wait,
    /// or about 300 records do and the oldest is over 23,000 offsets back.
    /// After a crash or a rebalance, a record that was failing has all its tries again.
    pub fn ordered(self, delays: impl IntoIterator<Item = Duration>) -> Consumer {
        Consumer { ordered: Some(delays.into_iter().collect()), ..self }
    }

    /// Calls the handler at most this often, in bursts of up to a tenth of a second's worth.
    pub fn rate_limit(self, per_second: u32) -> Consumer {
        Consumer { rate_limit: Some(per_second), ..self }
    }

    /// Stops after this many failures in a row, so that an outage does not use up every record's
    /// retries. After each `pause` (up to 6 h) it tries one record, and goes on once one succeeds.
    /// A [rejection](super::Failure::reject) counts as neither.
    pub fn circuit_breaker(self, failures: u32, pause: Duration) -> Consumer {
        Consumer { breaker: Some((failures, pause)), ..self }
    }

    /// Skips a record whose `business_id` this group has handled on this topic. One with no id is
    /// always handled. While the store is down, records wait.
    ///
    /// The mark is written after the handler succeeds, so a crash between the two repeats the call.
    /// Where that must not count twice, also keep a unique key in the handler's own transaction.
    pub fn deduplicate(self, store: impl Deduplicator) -> Consumer {
        Consumer { store: Some(Box::new(store)), ..self }
    }

    /// Makes it a subscription. Its circuit breaker then probes at no cost in retries.
    #[cfg(feature = "server")]
    pub(crate) fn serving(self, subscriber: Arc<dyn Subscriber>) -> Consumer {
        Consumer { subscriber: Some(subscriber), ..self }
    }

    /// The topics of one lane.
    pub(super) fn inputs(&self, topic: &str) -> impl Iterator<Item = String> + use<> {
        let named = |pattern: &String| pattern.replace("{origin}", topic).replace("{group}", &self.group);
        std::iter::once(topic.to_owned()).chain(self.return_to.as_ref().map(named))
    }

    pub(super) fn subscription(&self) -> Vec<String> {
        self.topics.iter().flat_map(|topic| self.inputs(topic)).collect()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let topics = self.subscription();
        topics.iter().try_for_each(|topic| check_topic(topic))?;
        let waits = self.ordered.iter().flatten().chain(self.breaker.as_ref().map(|(_, pause)| pause));
        let rules = [
            (
                !self.group.is_empty() && self.group.trim() == self.group,
                "the group needs a name, with no space around it",
            ),
            (!topics.is_empty(), "a consumer needs a topic"),
            (
                (1..topics.len()).all(|n| !topics[..n].contains(&topics[n])),
                "a topic or return topic is named twice",
            ),
            ((0.0..=1.0).contains(&self.lower_share), "lower_share must be from 0 to 1"),
            (self.concurrency > 0, "concurrency must be above 0"),
            (!self.timeout.is_zero(), "timeout must be above 0"),
            (
                waits.chain([&self.timeout]).all(|&wait| wait <= LONGEST_IN_PLACE),
                "a timeout, delay or pause is over 6 h",
            ),
            (
                self.breaker.is_none_or(|(failures, _)| failures > 0),
                "circuit_breaker needs at least 1 failure",
            ),
        ];
        rules.iter().find(|(kept, _)| !kept).map_or(Ok(()), |&(_, rule)| Err(Error::Invalid(rule.to_owned())))
    }
}
