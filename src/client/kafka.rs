//! How to reach the cluster and the router.

use std::fmt;

use super::error::{Error, check_topic};
use crate::kafka::{ClientConfig, Properties, Settings};

/// The cluster and the router, for any number of consumers and producers.
///
/// ```
/// let kafka = retry_router::client::Kafka::new("kafka-1:9093,kafka-2:9093")
///     .set("security.protocol", "SSL")
///     .entry_tier("payments_5s");
/// ```
#[derive(Clone)]
pub struct Kafka {
    pub(super) settings: Settings,
    pub(super) entry_tier: String,
}

impl Kafka {
    /// `brokers` is `HOST:PORT`, or several with commas between them.
    pub fn new(brokers: impl Into<String>) -> Kafka {
        Kafka { settings: Settings::default(), entry_tier: "retry_5s".to_owned() }
            .set("bootstrap.servers", brokers)
    }

    /// Sets a librdkafka property. Changing `acks`, `enable.idempotence`, `enable.auto.commit` or
    /// `group.id` is an [`Error::Invalid`] when the client starts.
    #[must_use]
    pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Kafka {
        self.settings.set(&property.into(), &value.into());
        self
    }

    /// The router's topic for failures and scheduled records. The default is `retry_5s`.
    /// Timers go to the topic with the same prefix, such as `retry_timers`.
    #[must_use]
    pub fn entry_tier(self, topic: impl Into<String>) -> Kafka {
        Kafka { entry_tier: topic.into(), ..self }
    }

    #[cfg(feature = "server")]
    pub(crate) fn of_router(settings: Settings, entry_tier: String) -> Kafka {
        Kafka { settings, entry_tier }
    }

    /// It has the entry tier's prefix.
    pub(super) fn timers(&self) -> String {
        format!("{}_timers", self.entry_tier.rsplit_once('_').map_or("retry", |(prefix, _)| prefix))
    }

    pub(super) fn consumer_config(
        &self,
        group: &str,
        defaults: Properties<'_>,
    ) -> Result<ClientConfig, Error> {
        self.check(&[("group.id", group), ("enable.auto.commit", "false")])?;
        Ok(self.settings.consumer(group, "1000", defaults))
    }

    pub(super) fn producer_config(&self, defaults: Properties<'_>) -> Result<ClientConfig, Error> {
        self.check(&[("acks", "all"), ("enable.idempotence", "true")])?;
        let common = [("message.timeout.ms", "30000"), ("topic.metadata.propagation.max.ms", "5000")];
        Ok(self.settings.producer(&[&common, defaults].concat()))
    }

    /// Refuses a change to the properties that safety needs.
    fn check(&self, fixed: Properties<'_>) -> Result<(), Error> {
        check_topic(&self.entry_tier)?;
        for &(name, value) in fixed {
            if self.settings.get(name).is_some_and(|own| own != value && (name, own) != ("acks", "-1")) {
                return Err(Error::Invalid(format!("{name} is always {value} here; leave it out")));
            }
        }
        Ok(())
    }
}

/// Without the values, which may be secrets.
impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Kafka");
        shown.field("brokers", &self.settings.get("bootstrap.servers")).field("entry_tier", &self.entry_tier);
        shown.finish_non_exhaustive()
    }
}
