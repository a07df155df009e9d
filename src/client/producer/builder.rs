//! The producer as an application uses it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tracing::{Instrument, info_span};

use super::Record;
use super::sender::Sender;
#[cfg(feature = "spool")]
use super::spool::Spool;
use crate::client::{Error, Kafka};
use crate::protocol::headers::Name;

/// Sends records with `acks=all` and idempotence. Clones share one connection, rate and spool.
///
/// ```no_run
/// # use std::time::Duration;
/// # use retry_router::client::{Error, Kafka, Producer, Record};
/// # async fn example(kafka: Kafka) -> Result<(), Error> {
/// let producer = Producer::builder(&kafka).build().await?;
/// producer.send(Record::new("orders", "placed").key("42")).await?;
/// producer.send_after(Record::new("reminders", "pay").key("42"), Duration::from_secs(1800)).await?;
/// producer.send_all([Record::new("debits", "10"), Record::new("credits", "10")]).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Producer {
    kafka: Kafka,
    path: Path,
}

#[derive(Clone)]
enum Path {
    Direct(Arc<Sender>),
    #[cfg(feature = "spool")]
    Spooled(Arc<Spool>),
}

/// A [`Producer`]'s options.
#[must_use]
pub struct ProducerBuilder {
    kafka: Kafka,
    rate_limit: Option<u32>,
    #[cfg(feature = "spool")]
    spool: Option<(std::path::PathBuf, u64)>,
}

impl ProducerBuilder {
    /// Writes at most this many records a second to Kafka, in bursts of up to a tenth of a second's worth.
    pub fn rate_limit(mut self, per_second: u32) -> ProducerBuilder {
        self.rate_limit = Some(per_second);
        self
    }

    /// Keeps records in this SQLite file until Kafka has them. It needs the feature `spool`.
    ///
    /// A send then returns once the record is on disk, also while Kafka is away. Records are sent on in
    /// order, after a crash too, which can repeat up to 1,000 of them. With `max_bytes` of records
    /// waiting, a send fails with [`Error::SpoolFull`]. One process has the file at a time.
    ///
    /// ```no_run
    /// # use retry_router::client::{Error, Kafka, Producer, Record};
    /// # async fn example(kafka: Kafka) -> Result<(), Error> {
    /// let producer = Producer::builder(&kafka).spool("orders.spool", 1 << 30).build().await?;
    /// producer.send(Record::new("orders", "placed").business_id("order-42")).await?;
    /// producer.flush().await;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "spool")]
    pub fn spool(self, file: impl Into<std::path::PathBuf>, max_bytes: u64) -> ProducerBuilder {
        ProducerBuilder { spool: Some((file.into(), max_bytes)), ..self }
    }

    /// Checks the settings and opens the spool. It does not wait for Kafka.
    pub async fn build(self) -> Result<Producer, Error> {
        #[cfg(feature = "spool")]
        if let Some((file, max_bytes)) = &self.spool {
            let spool = Spool::open(file, *max_bytes, &self.kafka, self.rate_limit).await?;
            return Ok(Producer { kafka: self.kafka, path: Path::Spooled(Arc::new(spool)) });
        }
        let sender = Sender::new(&self.kafka, self.kafka.producer_config(&[])?, self.rate_limit)?;
        Ok(Producer { kafka: self.kafka, path: Path::Direct(Arc::new(sender)) })
    }
}

impl Producer {
    /// With no rate limit and no spool, unless you add them.
    pub fn builder(kafka: &Kafka) -> ProducerBuilder {
        ProducerBuilder {
            kafka: kafka.clone(),
            rate_limit: None,
            #[cfg(feature = "spool")]
            spool: None,
        }
    }

    /// Returns once every in-sync replica has the record, or the spool has. With no spool, it gives
    /// up after 30 s (`message.timeout.ms`).
    pub async fn send(&self, record: Record) -> Result<(), Error> {
        self.send_all([record]).await
    }

    /// Has the router deliver it after `delay`, by this machine's clock.
    pub async fn send_after(&self, record: Record, delay: Duration) -> Result<(), Error> {
        let time = SystemTime::now().checked_add(delay);
        self.send_at(record, time.ok_or_else(|| Error::Invalid(format!("the delay {delay:?} is too long")))?)
            .await
    }

    /// Has the router deliver it at `time`. One beyond the router's `max_delay` becomes a dead letter.
    /// Headers copied from a retry, such as `origin_group` and `retry_count`, are left out.
    pub async fn send_at(&self, record: Record, time: SystemTime) -> Result<(), Error> {
        self.send(record.due(time)).await
    }

    /// Like [`send_at`](Producer::send_at), as a timer: it takes the place of any with this `id` (up to 256
    /// bytes) and the record's topic. The router needs `max_timers`, and past that makes it a dead letter.
    ///
    /// ```no_run
    /// # use std::time::{Duration, SystemTime};
    /// # use retry_router::client::{Error, Producer, Record};
    /// # async fn example(producer: Producer) -> Result<(), Error> {
    /// let deadline = SystemTime::now() + Duration::from_secs(1800);
    /// producer.schedule("order-42", Record::new("orders", "close").key("42"), deadline).await?;
    /// producer.cancel("orders", "order-42").await?;
    /// # Ok(()) }
    /// ```
    pub async fn schedule(&self, id: &str, record: Record, time: SystemTime) -> Result<(), Error> {
        self.send(record.routed(Name::TimerId, id).due(time)).await
    }

    /// Withdraws a timer, for certain if Kafka has the cancel a second before it is due. With a spool,
    /// that is after [`flush`](Producer::flush). Cancelling one that is unknown or has fired does nothing.
    pub async fn cancel(&self, topic: impl Into<String>, id: &str) -> Result<(), Error> {
        self.send(Record::cancel(topic.into(), id)).await
    }

    /// Sends these in one transaction, so that `read_committed` consumers see all or none. It may take 10 s.
    pub async fn send_all(&self, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
        let addressed = |record: Record| record.addressed(&self.kafka);
        let records: Vec<_> = records.into_iter().map(addressed).collect::<Result<_, _>>()?;
        let Some((topic, _)) = records.first() else { return Ok(()) };
        let span = info_span!("send", topic, records = records.len());
        match &self.path {
            Path::Direct(sender) => sender.send(&records).instrument(span).await,
            #[cfg(feature = "spool")]
            Path::Spooled(spool) => spool.append(&records).instrument(span).await,
        }
    }

    /// Waits until the spool is empty, if there is one. What is left when the producer is dropped
    /// is sent by the next one that opens the file.
    pub async fn flush(&self) {
        #[cfg(feature = "spool")]
        if let Path::Spooled(spool) = &self.path {
            spool.file.emptied().await;
        }
    }
}
