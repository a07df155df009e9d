//! Numbered records written at a set rate, and a consumer that enters their arrivals in an audit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use crate::{Audit, Kafka, now_us, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum Due {
    /// This long after the broker appends it.
    AfterMs(i64),
    AtUs(i64),
}

/// The random bytes that a record must arrive with.
pub fn value_of(id: usize, size: usize) -> Vec<u8> {
    let mut value = vec![0; size];
    fastrand::Rng::with_seed(id as u64).fill(&mut value);
    value
}

pub struct Sender {
    producer: ThreadedProducer<DeliveryReports>,
    size: usize,
    bytes_sent: AtomicUsize,
    /// Its records share this many keys. Otherwise each has its id as its key.
    pub keys: Option<usize>,
}

struct DeliveryReports(Arc<Audit>);

impl ClientContext for DeliveryReports {}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = Box<(usize, Due, Vec<usize>)>;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: Self::DeliveryOpaque) {
        // With no offset, librdkafka has only inferred that it was written.
        let written = result.as_ref().ok().filter(|message| message.offset() >= 0);
        let due = written.and_then(|message| match sent.1 {
            Due::AfterMs(delay) => Some((message.timestamp().to_millis()? + delay) * 1000),
            Due::AtUs(time) => Some(time),
        });
        self.0.written(sent.0, due);
        sent.2.iter().for_each(|&timer| self.0.withdrawn(timer, written.map(|_| now_us())));
    }
}

impl Sender {
    /// Its records have values of `size` bytes.
    pub fn new(kafka: &Kafka, audit: Arc<Audit>, size: usize) -> Sender {
        let mut config = kafka.config.clone();
        config
            .set("enable.idempotence", "true")
            .set("linger.ms", kafka.config.get("linger.ms").unwrap_or("1"))
            .set("socket.timeout.ms", "5000");
        config.set("metadata.max.age.ms", "900000");
        config.set("partitioner", "murmur2_random").set("topic.metadata.refresh.interval.ms", "3000");
        config.set("queue.buffering.max.messages", "500000").set("message.timeout.ms", "300000");
        Sender {
            producer: config.create_with_context(DeliveryReports(audit)).unwrap(),
            size,
            bytes_sent: 0.into(),
            keys: None,
        }
    }

    /// Waits only if half a million records are unacknowledged.
    pub fn send(&self, topic: &str, id: usize, due: Due, headers: &[(&str, &[u8])]) {
        self.send_in_place_of(Vec::new(), topic, id, due, headers);
    }

    /// A record that cancels or replaces these `timers`.
    pub fn send_in_place_of(
        &self,
        timers: Vec<usize>,
        topic: &str,
        id: usize,
        due: Due,
        headers: &[(&str, &[u8])],
    ) {
        timers.iter().for_each(|&timer| self.producer.context().0.withdrawn(timer, None));
        let key = self.keys.map_or(id, |keys| fastrand::Rng::with_seed(id as u64).usize(..keys)).to_string();
        let (number, value) = (id.to_string(), value_of(id, self.size));
        let own = [("id", number.as_bytes())];
        let header_bytes: usize =
            own.iter().chain(headers).map(|(name, value)| name.len() + value.len()).sum();
        self.bytes_sent.fetch_add(key.len() + value.len() + header_bytes, Relaxed);
        let headers = own
            .iter()
            .chain(headers)
            .fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) }));
        let mut record = BaseRecord::with_opaque_to(topic, Box::new((id, due, timers)))
            .key(&key)
            .payload(&value)
            .headers(headers);
        while let Err((error, refused)) = self.producer.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(rdkafka::types::RDKafkaErrorCode::QueueFull));
            record = refused;
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Keys, values and headers.
    pub fn bytes_sent(&self) -> usize {
        self.bytes_sent.load(Relaxed)
    }

    pub fn flush(&self) {
        while self.producer.in_flight_count() > 0 {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Calls `send(id, planned_us)` on a fixed timetable, until it returns false. A slow call does
/// not move the times of later ones, so a stall shows as lateness and cannot hide itself.
pub fn at_rate(per_second: f64, mut send: impl FnMut(usize, i64) -> bool) {
    let start = now_us();
    for id in 0.. {
        let planned = start + (id as f64 * 1e6 / per_second) as i64;
        if let Ok(wait @ 1..) = u64::try_from(planned - now_us()) {
            std::thread::sleep(Duration::from_micros(wait));
        }
        if !send(id, planned) {
            return;
        }
    }
}

/// A `read_committed` consumer, until it is dropped.
pub struct Observer {
    consumer: Arc<BaseConsumer>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Observer {
    /// A record is intact if it has its value and its `id` header, and `belongs` in its topic.
    pub fn start(
        kafka: &Kafka,
        topics: &[&str],
        audit: Arc<Audit>,
        size: usize,
        belongs: impl Fn(usize, &str) -> bool + Send + 'static,
    ) -> Observer {
        Observer::reading(kafka, topics, move |id, message| {
            let own = message.headers().and_then(|headers| headers.try_get(0));
            let intact = message.payload() == Some(&value_of(id, size))
                && own.is_some_and(|own| (own.key, own.value) == ("id", message.key()))
                && belongs(id, message.topic());
            audit.arrived(id, now_us(), message.timestamp().to_millis().unwrap(), intact);
        })
    }

    /// Notes what the load gave the router. An idempotent producer that starts a new epoch can append a record twice.
    pub fn of_input(kafka: &Kafka, topics: &[&str], audit: Arc<Audit>) -> Observer {
        Observer::reading(kafka, topics, move |id, message| {
            if message.headers().unwrap().iter().all(|header| header.key != "retry_hop") {
                audit.entered(id, message.timestamp().to_millis().unwrap());
            }
        })
    }

    /// Returns once all that the topics hold now is in the audit.
    pub fn finish(self, kafka: &Kafka) {
        for assigned in self.consumer.assignment().unwrap().elements() {
            let (topic, partition) = (assigned.topic(), assigned.partition());
            let end = kafka.end(topic, partition);
            wait_until(&format!("the end of {topic}"), || {
                let positions = self.consumer.position().unwrap();
                let position = positions.find_partition(topic, partition).unwrap().offset();
                position.to_raw().unwrap_or(0).max(0) >= end
            });
        }
    }

    /// `note` gets each record, and its number.
    pub fn reading(
        kafka: &Kafka,
        topics: &[&str],
        note: impl Fn(usize, &BorrowedMessage<'_>) + Send + 'static,
    ) -> Observer {
        let mut config = kafka.config.clone();
        config
            .set("group.id", topics[0])
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest");
        config.set("fetch.queue.backoff.ms", "5").set("socket.timeout.ms", "5000");
        config.set("topic.metadata.refresh.interval.ms", "3000").set("metadata.max.age.ms", "900000");
        let consumer: Arc<BaseConsumer> = Arc::new(config.create().unwrap());
        let mut all = TopicPartitionList::new();
        for topic in topics {
            all.add_partition_range(topic, 0, kafka.partitions(topic) - 1);
        }
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, polled) = (stop.clone(), consumer.clone());
        let thread = std::thread::spawn(move || {
            let mut next = HashMap::new();
            while !stopped.load(Relaxed) {
                let Some(Ok(message)) = polled.poll(Duration::from_millis(100)) else { continue };
                // A thawing broker can send this consumer back too, and that is no duplicate.
                let next = next.entry((message.topic().to_owned(), message.partition())).or_insert(0);
                if message.offset() < *next {
                    continue;
                }
                *next = message.offset() + 1;
                note(std::str::from_utf8(message.key().unwrap()).unwrap().parse().unwrap(), &message);
            }
        });
        Observer { consumer, stop, thread: Some(thread) }
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.thread
            .take()
            .map(JoinHandle::join)
            .transpose()
            .expect("the observer read a record that nobody wrote");
    }
}
