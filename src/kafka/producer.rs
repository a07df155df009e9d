//! A producer that answers every write exactly once, through a callback: with where it was stored, or an error.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig,
};
use rdkafka::{ClientConfig, ClientContext, IntoOpaque, Message};

use super::error::{Error, REQUEST_TIMEOUT};
use super::raw::records::owned_headers;
use super::state::{ErrorClass, ProducerHealth, RequestError};
use super::threads::lock;
use super::{bootstrap, logs, settings};
use crate::protocol::record::Record;
use crate::protocol::time::Time;

pub type Answer = Result<Stored, RequestError>;

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "server"), expect(dead_code))]
pub struct Stored {
    pub time: Time,
    pub offset: i64,
}

/// `T` tells the callback which write it answers. Writes that are in flight when it is dropped go
/// on, and are answered.
pub struct Producer<T: IntoOpaque = usize>(pub(super) Arc<BaseProducer<Context<T>>>);

pub(super) struct Context<T> {
    answer: Box<dyn Fn(T, Answer) + Send + Sync>,
    /// A topic that has more partitions than this producer knows of.
    outgrown: Mutex<Option<String>>,
    health: Mutex<ProducerHealth>,
}

impl<T: IntoOpaque + 'static> Producer<T> {
    pub fn new(
        config: &ClientConfig,
        answer: impl Fn(T, Answer) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let context =
            Context { answer: Box::new(answer), outgrown: Mutex::default(), health: Mutex::default() };
        let inner: BaseProducer<Context<T>> = settings::create(config, context)?;
        let inner = match config.get("transactional.id") {
            Some(_) => bootstrap::watch(inner, config, |producer| producer.client()),
            None => settings::share(inner, config, |producer| producer.client()),
        };
        let polled = inner.clone();
        // This thread has the last reference, so that dropping the producer blocks nobody else.
        std::thread::spawn(move || {
            while Arc::strong_count(&polled) > 1 {
                polled.poll(Duration::from_secs(1));
                let outgrown = lock(&polled.context().outgrown).take();
                if let Some(topic) = outgrown {
                    polled.client().fetch_metadata(Some(&topic), REQUEST_TIMEOUT / 10).ok();
                }
            }
            polled.flush(2 * REQUEST_TIMEOUT).ok();
        });
        Ok(Producer(inner))
    }

    /// Writes with the current time as its timestamp. Without a partition, the key picks one.
    pub fn send(&self, id: T, topic: &str, partition: Option<usize>, record: &Record) {
        let outgoing = BaseRecord {
            topic,
            partition: partition.map(|partition| partition as i32),
            key: record.key(),
            payload: record.value(),
            timestamp: None,
            headers: Some(owned_headers(record)),
            delivery_opaque: id,
        };
        if let Err((error, unsent)) = self.0.send(outgoing) {
            self.0.context().failed(unsent.delivery_opaque, topic, &error);
        }
    }

    /// Answers the writes that have not been sent as aborted, and also those `in_flight` if asked.
    pub fn purge(&self, in_flight: bool) {
        let queued = PurgeConfig::default().queue().non_blocking();
        self.0.purge(if in_flight { queued.inflight() } else { queued });
    }

    /// Why it must be replaced, if it must.
    pub fn defect(&self) -> Option<String> {
        let mut health = lock(&self.0.context().health);
        if let Some((_, reason)) = self.0.client().fatal_error() {
            health.handle_error(&RequestError::new(ErrorClass::Fatal, reason));
        }
        health.defect().map(str::to_owned)
    }
}

impl<T> Context<T> {
    fn failed(&self, id: T, topic: &str, error: &KafkaError) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Fail);
        if code == Code::UnknownPartition {
            *lock(&self.outgrown) = Some(topic.to_owned());
        }
        let error = code.into();
        lock(&self.health).handle_error(&error);
        (self.answer)(id, Err(error));
    }
}

impl<T> ClientContext for Context<T> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        let failed = ["FAIL", "REQTMOUT"].contains(&facility) && !matches!(level, RDKafkaLogLevel::Debug);
        if failed && message.contains("TxnCoordinator") {
            lock(&self.health).handle_coordinator_lost();
        }
        logs::log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, _: KafkaError, reason: &str) {
        logs::error(reason);
    }
}

impl<T: IntoOpaque> ProducerContext for Context<T> {
    type DeliveryOpaque = T;

    fn delivery(&self, result: &DeliveryResult<'_>, id: T) {
        match result {
            // librdkafka takes a later batch's success as proof of a failed one's, and then has no offset for that.
            // But a broker takes a producer's first batch for a partition with any sequence number.
            Ok(message) if message.offset() < 0 => (self.answer)(
                id,
                Err(RequestError::new(ErrorClass::Unavailable, "the broker did not confirm the write")),
            ),
            Ok(message) => {
                let time = Time(message.timestamp().to_millis().unwrap_or(0));
                (self.answer)(id, Ok(Stored { time, offset: message.offset() }))
            }
            Err((error, message)) => self.failed(id, message.topic(), error),
        }
    }
}
