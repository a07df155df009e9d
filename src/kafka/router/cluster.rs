//! Questions to the cluster, and changes to its topics. A call blocks for a bounded time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::admin::AdminClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use serde::Serialize;

use super::quiet::Quiet;
use super::reader::Reader;
use crate::kafka::bootstrap;
use crate::kafka::consumer::list;
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::raw::admin::{self as raw, Options, Resource, TopicSettings};
use crate::kafka::raw::clients;
use crate::kafka::settings::{Settings, create};
use crate::kafka::state::{ErrorClass, RequestError};
use crate::kafka::threads::lock;
use crate::protocol::time::Time;

/// Making many partitions takes a controller longer than answering a question.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

/// Clones share their clients.
#[derive(Clone)]
pub struct Cluster {
    /// rdkafka's admin client never reads its error events, so a consumer asks what it can.
    client: Arc<BaseConsumer<Quiet>>,
    admin: Arc<AdminClient<Quiet>>,
    pub settings: Settings,
    /// By topic, if they are kept.
    readers: Option<Arc<Mutex<BTreeMap<String, Reader>>>>,
    /// librdkafka's mock cluster, which does not answer questions about settings.
    pub mock: bool,
    validate_only: bool,
}

/// The brokers, and the topics that this principal may see.
pub struct Layout {
    pub brokers: Vec<i32>,
    pub topics: BTreeMap<String, Vec<PartitionState>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionState {
    pub leader: Option<i32>,
    pub replicas: usize,
    pub in_sync: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NewTopic {
    pub name: String,
    pub partitions: usize,
    pub replication: usize,
    pub settings: TopicSettings,
}

impl Cluster {
    pub fn connect(settings: &Settings) -> Result<Cluster, Error> {
        Cluster::with_isolation(settings, "read_uncommitted")
    }

    /// One for which a log ends where its first open transaction starts.
    pub fn stable(settings: &Settings) -> Result<Cluster, Error> {
        Cluster::with_isolation(settings, "read_committed")
    }

    fn with_isolation(settings: &Settings, isolation: &str) -> Result<Cluster, Error> {
        let mut config = settings.client(&[]);
        config.set("isolation.level", isolation);
        Ok(Cluster {
            client: bootstrap::watch(create(&config, Quiet::default())?, &config, Consumer::client),
            admin: bootstrap::watch(create(&config, Quiet::default())?, &config, AdminClient::inner),
            settings: settings.clone(),
            readers: None,
            mock: false,
            validate_only: false,
        })
    }

    pub fn mock(settings: &Settings) -> Result<Cluster, Error> {
        Ok(Cluster { mock: true, ..Cluster::connect(settings)? })
    }

    /// One that gives out the same reader for a topic each time, for one caller that reads again and again.
    pub fn keeping_readers(&self) -> Cluster {
        Cluster { readers: Some(Arc::default()), ..self.clone() }
    }

    /// One that changes nothing, and only says whether the cluster would take each change.
    pub fn validating(&self) -> Cluster {
        Cluster { validate_only: true, ..self.clone() }
    }

    pub fn reader(&self, topic: &str) -> Result<Reader, Error> {
        let Some(readers) = &self.readers else { return Reader::new(&self.settings, topic) };
        let mut readers = lock(readers);
        if !readers.contains_key(topic) {
            readers.insert(topic.to_owned(), Reader::new(&self.settings, topic)?);
        }
        Ok(readers[topic].clone())
    }

    pub fn layout(&self) -> Result<Layout, Error> {
        let metadata = self.explained(self.client.fetch_metadata(None, REQUEST_TIMEOUT))?;
        let topics = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty()).map(|topic| {
            let mut partitions = vec![PartitionState::default(); topic.partitions().len()];
            for found in topic.partitions() {
                if let Some(state) = partitions.get_mut(found.id() as usize) {
                    *state = PartitionState {
                        leader: Some(found.leader()).filter(|&id| id >= 0),
                        replicas: found.replicas().len(),
                        in_sync: found.isr().len(),
                    };
                }
            }
            (topic.name().to_owned(), partitions)
        });
        Ok(Layout {
            brokers: metadata.brokers().iter().map(|broker| broker.id()).collect(),
            topics: topics.collect(),
        })
    }

    /// The brokers that the cluster last named, or none while the client has lost them all. It does not block.
    pub fn known_brokers(&self) -> Vec<i32> {
        clients::brokers(self.client.client().native_client())
    }

    /// Whether it exists and may be seen. It succeeds if any broker answers.
    pub fn has_topic(&self, topic: &str) -> Result<bool, Error> {
        Ok(self.partitions(topic)? > 0)
    }

    /// Whether the cluster says that there is no such topic. Of one that may not be seen, it does not say.
    pub fn lacks_topic(&self, topic: &str) -> Result<bool, Error> {
        let metadata = self.explained(self.client.fetch_metadata(Some(topic), REQUEST_TIMEOUT))?;
        let mut errors = metadata.topics().iter().filter_map(|found| found.error());
        Ok(errors.any(|code| RequestError::from(RDKafkaErrorCode::from(code)).class == ErrorClass::Missing))
    }

    pub fn partitions(&self, topic: &str) -> Result<usize, Error> {
        let metadata = self.explained(self.client.fetch_metadata(Some(topic), REQUEST_TIMEOUT))?;
        self.settings.learn_brokers(metadata.brokers().iter().map(|broker| (broker.host(), broker.port())));
        Ok(metadata.topics().iter().map(|found| found.partitions().len()).sum())
    }

    /// Leaves out the topics whose settings this principal may not read. A service may show some, or none.
    pub fn topic_settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, Error> {
        let mut found = BTreeMap::new();
        for chunk in topics.chunks(500).filter(|_| !self.mock) {
            self.find_controller(chunk[0]);
            found.extend(self.describe(Resource::Topic, chunk)?.into_iter().filter_map(
                |(name, settings)| match settings {
                    Err(error) if error.class != ErrorClass::Refused => None,
                    shown => Some((name, shown.unwrap_or_default())),
                },
            ));
        }
        Ok(found)
    }

    /// A service may show some, or none.
    pub fn broker_settings(&self, id: i32) -> Result<TopicSettings, Error> {
        match self.describe(Resource::Broker, &[&id.to_string()])?.into_values().next() {
            Some(Err(error)) if ![ErrorClass::Refused, ErrorClass::Missing].contains(&error.class) => {
                Err(Error::request("read the broker's settings", error))
            }
            shown => Ok(shown.and_then(Result::ok).unwrap_or_default()),
        }
    }

    fn describe(
        &self,
        kind: Resource,
        names: &[&str],
    ) -> Result<BTreeMap<String, Result<TopicSettings, RequestError>>, Error> {
        match raw::settings(self.admin.inner().native_client(), kind, names, REQUEST_TIMEOUT) {
            Err(error) if error.class == ErrorClass::Refused => {
                Ok(names.iter().map(|&name| (name.to_owned(), Err(error.clone()))).collect())
            }
            answer => answer.map_err(|error| Error::request("read settings", error)),
        }
    }

    /// Not for a running router: librdkafka aborts the process if the group's coordinator comes back after this has timed out.
    pub fn group_members(&self, group: &str) -> Result<usize, Error> {
        raw::group_members(self.admin.inner().native_client(), group, REQUEST_TIMEOUT)
            .map_err(|reason| Error::request("describe its group", reason))
    }

    /// A topic that is made again gets another id.
    pub fn topic_ids<'a>(
        &self,
        topics: impl Iterator<Item = &'a str>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let topics: Vec<&str> = topics.collect();
        if self.mock || topics.is_empty() {
            return Ok(topics.into_iter().map(|topic| (topic.to_owned(), "none".to_owned())).collect());
        }
        self.find_controller(topics[0]);
        raw::topic_ids(self.admin.inner().native_client(), &topics, REQUEST_TIMEOUT)
            .map_err(|reason| Error::request(format!("describe {}", topics[0]), reason))
    }

    /// The offsets that each partition holds, in the order asked.
    pub fn offsets(&self, partitions: &[(String, usize)]) -> Result<Vec<Range<i64>>, Error> {
        let starts = self.offsets_at(partitions, Offset::Beginning)?;
        let ends = self.offsets_at(partitions, Offset::End)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
    }

    /// The offset of each one's first record at or after `time`, or `i64::MAX` if it has none.
    pub fn offsets_since(&self, partitions: &[(String, usize)], time: Time) -> Result<Vec<i64>, Error> {
        self.offsets_at(partitions, Offset::Offset(time.0.max(0)))
    }

    fn offsets_at(&self, partitions: &[(String, usize)], edge: Offset) -> Result<Vec<i64>, Error> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let failed =
            |reason: String| Error::request(format!("read the offsets of {}", partitions[0].0), reason);
        let wanted = list(partitions.iter().map(|(topic, partition)| (topic.as_str(), *partition, edge)));
        let found = self.client.offsets_for_times(wanted, REQUEST_TIMEOUT);
        let found = found.map_err(|error| failed(error.to_string()))?;
        let offset = |(topic, partition): &(String, usize)| {
            let element =
                found.find_partition(topic, *partition as i32).filter(|element| element.error().is_ok());
            match element.map(|element| element.offset()) {
                Some(Offset::Offset(offset)) => Ok(offset),
                Some(Offset::End) if matches!(edge, Offset::Offset(_)) => Ok(i64::MAX),
                _ => Err(failed(format!("partition {partition} of {topic} has no leader"))),
            }
        };
        partitions.iter().map(offset).collect()
    }

    /// Succeeds also if someone else has just made it.
    pub fn create(&self, topic: &NewTopic) -> Result<(), RequestError> {
        let NewTopic { name, partitions, replication, settings } = topic;
        let options = self.prepare_change(name);
        raw::create_topic(
            self.admin.inner().native_client(),
            name,
            [*partitions, *replication],
            settings,
            options,
        )
    }

    pub fn add_partitions(&self, topic: &str, total: usize) -> Result<(), RequestError> {
        raw::add_partitions(self.admin.inner().native_client(), topic, total, self.prepare_change(topic))
    }

    /// Sets these settings together, and leaves the topic's others alone.
    pub fn alter(&self, topic: &str, changes: &TopicSettings) -> Result<(), RequestError> {
        raw::alter_topic(self.admin.inner().native_client(), topic, changes, self.prepare_change(topic))
    }

    fn prepare_change(&self, topic: &str) -> Options {
        self.find_controller(topic);
        let timeout = if self.validate_only { REQUEST_TIMEOUT } else { CHANGE_TIMEOUT };
        Options { timeout, validate_only: self.validate_only }
    }

    /// The admin client sends its requests to the broker that it last heard named as controller,
    /// and goes on doing so after that broker has stopped, until it next reads any metadata.
    fn find_controller(&self, topic: &str) {
        self.admin.inner().fetch_metadata(Some(topic), REQUEST_TIMEOUT).ok();
    }

    /// Replaces a time-out with the connection error behind it.
    fn explained<T>(&self, result: KafkaResult<T>) -> Result<T, Error> {
        // Events pile up unless they are read, and a poll that served one returns nothing.
        for _ in 0..if result.is_ok() { 20 } else { 1000 } {
            self.client.poll(Duration::ZERO);
        }
        let reason = self.client.context().last_error(result.is_ok());
        result.map_err(|_| {
            let reason = reason.unwrap_or_else(|| format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()));
            let advice = "Check the address (--brokers) and the [kafka] settings";
            Error::request(
                format!("reach Kafka at {}", self.settings.brokers()),
                format!("{reason}. {advice}"),
            )
        })
    }
}
