//! A plain client of the cluster under test.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList, bindings};

use super::{Record, wait_for, wait_until};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Kafka {
    pub config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
}

/// Collects each write's partition, offset and timestamp.
#[derive(Default)]
pub struct DeliveryReports(Mutex<HashMap<usize, Result<Record, KafkaError>>>);

impl ClientContext for DeliveryReports {}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        let receipt = result.as_ref().map(|message| place(message)).map_err(|(error, _)| error.clone());
        self.0.lock().unwrap().insert(index, receipt);
    }
}

pub struct Writer(pub BaseProducer<DeliveryReports>);

impl Writer {
    /// Returns the records with the place and time that the broker gave them.
    pub fn write(&self, topic: &str, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
        let records: Vec<Record> = records.into_iter().collect();
        for (index, record) in records.iter().enumerate() {
            let headers = OwnedHeaders::new();
            for (name, value) in &record.headers {
                let (bytes, size) =
                    value.as_ref().map_or((std::ptr::null(), 0), |value| (value.as_ptr(), value.len()));
                let list = std::ptr::from_ref(headers.as_borrowed()).cast_mut().cast();
                // SAFETY: the list is alive, and librdkafka copies both slices.
                unsafe {
                    bindings::rd_kafka_header_add(
                        list,
                        name.as_ptr().cast(),
                        name.len() as _,
                        bytes.cast(),
                        size as _,
                    )
                };
            }
            let outgoing = BaseRecord {
                topic,
                partition: record.partition,
                key: record.key.as_ref(),
                payload: record.value.as_ref(),
                timestamp: record.timestamp,
                headers: Some(headers),
                delivery_opaque: index,
            };
            self.0.send(outgoing).map_err(|(error, _)| error).unwrap();
        }
        let reports = &self.0.context().0;
        while reports.lock().unwrap().len() < records.len() {
            self.0.poll(Duration::from_millis(2));
        }
        let mut reports = std::mem::take(&mut *reports.lock().unwrap());
        let placed = records.into_iter().enumerate().map(|(index, Record { key, value, headers, .. })| {
            Record { key, value, headers, ..reports.remove(&index).unwrap().unwrap() }
        });
        placed.collect()
    }
}

impl Kafka {
    pub fn at(brokers: &str, properties: &[(&str, &str)]) -> Kafka {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("allow.auto.create.topics", "false")
            .set("reconnect.backoff.max.ms", "1000")
            .set("socket.connection.setup.timeout.ms", "5000");
        config.extend(properties.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        Kafka { admin: config.create().unwrap(), config }
    }

    pub fn writer(&self, properties: &[(&str, &str)]) -> Writer {
        let mut config = self.config.clone();
        let usual = [
            ("enable.idempotence", "true"),
            ("message.timeout.ms", "60000"),
            ("message.max.bytes", "100000000"),
            ("queue.buffering.max.messages", "0"),
            ("partitioner", "murmur2_random"),
        ];
        config.extend(usual.iter().chain(properties).map(|&(key, value)| (key.to_owned(), value.to_owned())));
        Writer(config.create_with_context(DeliveryReports::default()).unwrap())
    }

    /// It has `LogAppendTime` unless `settings` say otherwise, so that arrivals can be timed.
    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        self.create_with_replicas(topic, partitions, -1, settings);
    }

    pub fn create_with_replicas(
        &self,
        topic: &str,
        partitions: i32,
        replicas: i32,
        settings: &[(&str, &str)],
    ) {
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas));
        let timed = [("message.timestamp.type", "LogAppendTime")];
        new.config = timed.iter().chain(settings).copied().collect::<HashMap<_, _>>().into_iter().collect();
        block_on(self.admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the new topic", || self.partitions(topic) == partitions);
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        assert!(self.try_grow(topic, partitions));
        wait_until("the new partitions", || self.partitions(topic) == partitions);
    }

    /// Whether the controller now gives it that many, or more.
    pub fn try_grow(&self, topic: &str, partitions: i32) -> bool {
        let (new, options) = (NewPartitions::new(topic, partitions as usize), AdminOptions::new());
        let grown =
            block_on(self.admin.create_partitions([&new], &options.request_timeout(Some(TIMEOUT / 6))));
        matches!(grown.as_deref(), Ok([Ok(_) | Err((_, RDKafkaErrorCode::InvalidPartitions))]))
    }

    pub fn topics(&self) -> Vec<String> {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT).unwrap();
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic to go", || self.partitions(topic) == 0);
    }

    /// Does what retention does.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        block_on(self.admin.delete_records(&one(topic, partition, offset), &AdminOptions::new())).unwrap();
    }

    /// Zero if it does not exist.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = self.admin.inner().fetch_metadata(Some(topic), TIMEOUT).unwrap();
        metadata.topics()[0].partitions().iter().filter(|partition| partition.leader() >= 0).count() as i32
    }

    pub fn leader(&self, topic: &str, partition: i32) -> i32 {
        wait_for("a leader", || {
            let metadata = self.admin.inner().fetch_metadata(Some(topic), TIMEOUT).ok()?;
            let found = metadata.topics()[0].partitions().iter().find(|found| found.id() == partition)?;
            Some(found.leader()).filter(|&leader| leader >= 0)
        })
    }

    /// The leader of the partition of `__consumer_offsets` that the group's Java hash code picks.
    pub fn coordinator(&self, group: &str) -> i32 {
        let hash = group.bytes().fold(0i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        self.leader("__consumer_offsets", hash.checked_abs().unwrap_or(0) % 3)
    }

    pub fn is_in_sync(&self) -> bool {
        self.admin.inner().fetch_metadata(None, TIMEOUT).is_ok_and(|metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == partition.replicas().len())
        })
    }

    pub fn members(&self, group: &str) -> usize {
        let list = wait_for("the group", || self.admin.inner().fetch_group_list(Some(group), TIMEOUT).ok());
        list.groups().iter().map(|group| group.members().len()).sum()
    }

    pub fn setting(&self, topic: &str, key: &str) -> String {
        self.describe(ResourceSpecifier::Topic(topic), key)
    }

    /// The file that holds a partition's first records, on a broker of this machine.
    fn first_segment(&self, topic: &str, partition: i32) -> String {
        let folder = self.describe(ResourceSpecifier::Broker(self.leader(topic, partition)), "log.dirs");
        format!("{folder}/{topic}-{partition}/{:020}.log", 0)
    }

    /// Changes the first letter of `text` in a partition's log, as a bad disk might. A second call puts it right.
    pub fn damage(&self, topic: &str, partition: i32, text: &str) {
        let segment = self.first_segment(topic, partition);
        let bytes = std::fs::read(&segment).unwrap();
        let at = bytes.windows(text.len()).position(|it| it.eq_ignore_ascii_case(text.as_bytes())).unwrap();
        File::options()
            .write(true)
            .open(segment)
            .unwrap()
            .write_all_at(&[bytes[at] ^ 0x20], at as u64)
            .unwrap();
    }

    /// The number of each batch's codec in a partition's log: 0 for none, 1 for gzip.
    pub fn codecs(&self, topic: &str, partition: i32) -> Vec<u8> {
        let bytes = std::fs::read(self.first_segment(topic, partition)).unwrap();
        let next = |batch: &&[u8]| 12 + u32::from_be_bytes(batch[8..12].try_into().unwrap()) as usize;
        let batches = std::iter::successors(Some(&bytes[..]), |batch| {
            Some(&batch[next(batch)..]).filter(|it| !it.is_empty())
        });
        batches.map(|batch| batch[22] & 7).collect()
    }

    fn describe(&self, resource: ResourceSpecifier<'_>, key: &str) -> String {
        let described = self.admin.describe_configs([&resource], &AdminOptions::new());
        block_on(described).unwrap().remove(0).unwrap().get(key).unwrap().value.clone().unwrap()
    }

    pub fn end(&self, topic: &str, partition: i32) -> i64 {
        wait_for("the log's end", || self.admin.inner().fetch_watermarks(topic, partition, TIMEOUT).ok()).1
    }

    /// How many offsets the topic has used.
    pub fn size(&self, topic: &str) -> i64 {
        (0..self.partitions(topic)).map(|partition| self.end(topic, partition)).sum()
    }

    /// Everything that a `read_committed` consumer finds in the topic now.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.read_until(topic, |_, at_end| at_end)
    }

    /// Waits until the topic has at least `count` records, and returns all that it has.
    #[track_caller]
    pub fn expect(&self, topic: &str, count: usize) -> Vec<Record> {
        self.read_until(topic, |records, at_end| at_end && records.len() >= count)
    }

    #[track_caller]
    pub fn read_until(&self, topic: &str, mut enough: impl FnMut(&[Record], bool) -> bool) -> Vec<Record> {
        let consumer = self.consumer("reader");
        let mut at_end =
            vec![false; wait_for(topic, || Some(self.partitions(topic)).filter(|&count| count > 0)) as usize];
        let mut all = TopicPartitionList::new();
        all.add_partition_range(topic, 0, at_end.len() as i32 - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let mut records = Vec::new();
        wait_until(&format!("records in {topic}"), || {
            while let Some(event) = consumer.poll(Duration::from_millis(20)) {
                match event {
                    Ok(message) => {
                        at_end[message.partition() as usize] = false;
                        records.push(copy(&message));
                    }
                    Err(KafkaError::PartitionEOF(partition)) => at_end[partition as usize] = true,
                    Err(_) => {}
                }
            }
            enough(&records, !at_end.contains(&false))
        });
        records.sort_by_key(|record| (record.timestamp, record.partition, record.offset));
        records
    }

    /// The commit of a tier's group.
    pub fn committed(&self, tier: &str, partition: i32) -> Option<(i64, String)> {
        self.committed_by(tier, tier, partition)
    }

    pub fn committed_by(&self, group: &str, topic: &str, partition: i32) -> Option<(i64, String)> {
        let consumer = self.consumer(group);
        let found = consumer.committed_offsets(one(topic, partition, 0), TIMEOUT).unwrap();
        let element = found.find_partition(topic, partition).unwrap();
        element
            .offset()
            .to_raw()
            .filter(|&offset| offset >= 0)
            .map(|offset| (offset, element.metadata().to_owned()))
    }

    pub fn commit(&self, tier: &str, partition: i32, offset: i64, metadata: &[u8]) {
        self.commit_for(tier, tier, partition, offset, metadata);
    }

    pub fn commit_for(&self, group: &str, topic: &str, partition: i32, offset: i64, metadata: &[u8]) {
        let list = one(topic, partition, offset);
        list.find_partition(topic, partition).unwrap().set_metadata(" ".repeat(metadata.len()));
        // SAFETY: the list's only element now owns a buffer of this length.
        unsafe { (*(*list.ptr()).elems).metadata.cast::<u8>().copy_from(metadata.as_ptr(), metadata.len()) };
        wait_until("the group to take a commit", || {
            self.consumer(group).commit(&list, CommitMode::Sync).is_ok()
        });
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config.clone();
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "50").set("fetch.queue.backoff.ms", "10").create().unwrap()
    }
}

fn one(topic: &str, partition: i32, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
    list
}

fn place(message: &BorrowedMessage<'_>) -> Record {
    let (partition, timestamp) = (Some(message.partition()), message.timestamp().to_millis());
    Record { partition, timestamp, offset: message.offset(), ..Record::default() }
}

pub(crate) fn copy(message: &BorrowedMessage<'_>) -> Record {
    let mut record = Record {
        key: message.key().map(Vec::from),
        value: message.payload().map(Vec::from),
        ..place(message)
    };
    let (mut list, mut name, mut value, mut size) =
        (std::ptr::null_mut(), std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: librdkafka fills in pointers that live as long as the message.
    unsafe {
        bindings::rd_kafka_message_headers(message.ptr(), &mut list);
        for index in 0..if list.is_null() { 0 } else { bindings::rd_kafka_header_cnt(list) } {
            bindings::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size);
            let value =
                (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
            record.headers.push((CStr::from_ptr(name).to_bytes().to_vec(), value));
        }
    }
    record
}
