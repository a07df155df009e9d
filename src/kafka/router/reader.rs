//! Reads a topic without joining a group or moving an offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset};

use super::quiet::Quiet;
use crate::kafka::bootstrap;
use crate::kafka::consumer::{list, only, read_commits};
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::raw::records;
use crate::kafka::settings::{Settings, create};
use crate::kafka::state::{ErrorClass, RequestError, Starts, TopicPartition};
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;

#[derive(Clone)]
pub struct Reader {
    inner: Arc<BaseConsumer<Quiet>>,
    topic: Arc<str>,
    any_timestamp: bool,
}

pub enum Read {
    Record(usize, Fetched),
    /// The partition has nothing more for now. The offset is how far it got, if anywhere.
    End(usize, Option<i64>),
}

impl Reader {
    pub fn new(settings: &Settings, topic: &str) -> Result<Reader, Error> {
        let mut config = settings.tier_consumer(topic, false);
        config.set("enable.partition.eof", "true").remove("group.instance.id");
        let inner = bootstrap::watch(create(&config, Quiet::default())?, &config, Consumer::client);
        Ok(Reader { inner, topic: topic.into(), any_timestamp: false })
    }

    /// Its records have their producers' timestamps, where the broker gives none. Those are only for showing.
    pub fn with_any_timestamp(self) -> Reader {
        Reader { any_timestamp: true, ..self }
    }

    /// Those of the group that has the topic's name.
    pub fn commits(&self, partitions: impl IntoIterator<Item = usize>) -> Result<Starts, Error> {
        let named = |partition| TopicPartition { topic: self.topic.clone(), partition };
        read_commits(&self.inner, partitions.into_iter().map(named).collect())
            .map_err(|error| Error::request(format!("read the commits of the group {}", self.topic), error))
    }

    pub fn partitions(&self) -> Result<usize, Error> {
        let metadata = self
            .inner
            .fetch_metadata(Some(&self.topic), REQUEST_TIMEOUT)
            .map_err(|error| self.failed(error))?;
        Ok(metadata.topics().iter().map(|topic| topic.partitions().len()).sum())
    }

    /// Up to the partition's first open transaction.
    pub fn offsets(&self, partition: usize) -> Result<Range<i64>, Error> {
        let marks = self.inner.fetch_watermarks(&self.topic, partition as i32, REQUEST_TIMEOUT);
        marks.map(|(start, end)| start..end).map_err(|error| self.failed(error))
    }

    /// Reads these partitions from these offsets, in place of any others.
    pub fn start(&self, offsets: impl IntoIterator<Item = (usize, i64)>) -> Result<(), Error> {
        let offsets: Vec<_> = offsets.into_iter().collect();
        let starts = || list(offsets.iter().map(|&(number, at)| (&*self.topic, number, Offset::Offset(at))));
        // An earlier scan may have paused them.
        self.inner.resume(&starts()).ok();
        self.inner.assign(&starts()).map_err(|error| self.failed(error))
    }

    /// `None` if nothing came in time.
    pub fn next(&self, timeout: Duration) -> Result<Option<Read>, Error> {
        match self.inner.poll(timeout) {
            Some(Ok(message)) => {
                let mut fetched = records::fetched(&message).map_err(|code| self.failed(code))?;
                if self.any_timestamp {
                    fetched.timestamp = message.timestamp().to_millis().map(Time);
                }
                Ok(Some(Read::Record(message.partition() as usize, fetched)))
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                let positions = self.inner.position().map_err(|error| self.failed(error))?;
                let position = positions
                    .find_partition(&self.topic, partition)
                    .and_then(|element| element.offset().to_raw());
                Ok(Some(Read::End(partition as usize, position.filter(|&offset| offset >= 0))))
            }
            Some(Err(error)) => match RequestError::from(error) {
                error if matches!(error.class, ErrorClass::Forbidden | ErrorClass::Damaged) => {
                    Err(self.failed(error))
                }
                // librdkafka retries the rest by itself.
                _ => Ok(None),
            },
            None => Ok(None),
        }
    }

    /// Reads each partition from the start of its range, at least as far as its end or an open transaction.
    pub fn scan(&self, mut ranges: BTreeMap<usize, Range<i64>>) -> Result<Scan<'_>, Error> {
        ranges.retain(|_, range| !range.is_empty());
        self.start(ranges.iter().map(|(&partition, range)| (partition, range.start)))?;
        Ok(Scan { reader: self, ranges, until: None })
    }

    /// The same for a topic that has one partition, and only its records.
    pub fn records(
        &self,
        offsets: Range<i64>,
    ) -> Result<impl Iterator<Item = Result<Fetched, Error>>, Error> {
        Ok(self.scan([(0, offsets)].into())?.filter_map(|read| match read {
            Ok(Read::Record(_, fetched)) => Some(Ok(fetched)),
            Ok(Read::End(..)) => None,
            Err(error) => Some(Err(error)),
        }))
    }

    fn failed(&self, cause: impl Into<RequestError>) -> Error {
        Error::request(format!("read {}", self.topic), cause)
    }
}

pub struct Scan<'a> {
    reader: &'a Reader,
    /// Of the partitions that have more to give.
    ranges: BTreeMap<usize, Range<i64>>,
    /// When it ends, however far it has got. Without this, a long silence is an error.
    pub until: Option<Instant>,
}

impl Scan<'_> {
    /// Leaves the rest of a partition unread.
    pub fn skip_rest(&mut self, partition: usize) -> Result<(), Error> {
        self.ranges.remove(&partition);
        self.reader
            .inner
            .pause(&only(&self.reader.topic, partition))
            .map_err(|error| self.reader.failed(error))
    }

    fn read(&mut self) -> Result<Option<Read>, Error> {
        let asked = Instant::now();
        while !self.ranges.is_empty() && self.until.is_none_or(|until| Instant::now() < until) {
            let Some(read) = self.reader.next(Duration::from_millis(100))? else {
                if self.until.is_none() && asked.elapsed() > 2 * REQUEST_TIMEOUT {
                    return Err(self.reader.failed("no answer in time".to_owned()));
                }
                continue;
            };
            let (Read::Record(partition, _) | Read::End(partition, _)) = read;
            let Some(range) = self.ranges.get(&partition) else { continue };
            if !matches!(&read, Read::Record(_, fetched) if fetched.offset + 1 < range.end) {
                self.skip_rest(partition)?;
            }
            return Ok(Some(read));
        }
        Ok(None)
    }
}

impl Drop for Scan<'_> {
    /// Its reader may be kept, and must then fetch nothing.
    fn drop(&mut self) {
        self.ranges.clone().into_keys().for_each(|partition| drop(self.skip_rest(partition)));
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<Read, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
