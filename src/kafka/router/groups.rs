//! Looks at an application's consumer group without joining it, and gives a new one its start.
//!
//! It keeps off the admin client, whose requests about groups can abort the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::quiet::Quiet;
use crate::kafka::bootstrap;
use crate::kafka::consumer::{list, read_commits};
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::settings::{Settings, create};
use crate::kafka::state::{RequestError, Starts, TopicPartition};

const DENIED: RDKafkaErrorCode = RDKafkaErrorCode::GroupAuthorizationFailed;

/// A client of its own, so that a slow answer holds up no other request.
#[derive(Clone)]
pub struct GroupReader {
    inner: Arc<BaseConsumer<Quiet>>,
    group: String,
    /// The cluster has said that this principal may not describe the group, and has given no commits since.
    is_denied: Arc<AtomicBool>,
}

pub struct ListedGroup {
    pub name: String,
    /// The topics that its members subscribe to. `None` if that cannot be seen: it has no members at the moment,
    /// picks its own partitions, or uses another protocol than the classic one.
    pub topics: Option<Vec<String>>,
}

impl GroupReader {
    pub fn new(settings: &Settings, group: &str) -> Result<GroupReader, Error> {
        let mut config = settings.tier_consumer(group, false);
        config.remove("group.instance.id");
        let inner = bootstrap::watch(create(&config, Quiet::default())?, &config, Consumer::client);
        Ok(GroupReader { inner, group: group.to_owned(), is_denied: Arc::default() })
    }

    /// A group that this principal may not describe is not listed.
    pub fn listed(&self) -> Result<Option<ListedGroup>, Error> {
        Ok(self.list(Some(&self.group))?.pop())
    }

    pub fn all_listed(&self) -> Result<Vec<ListedGroup>, Error> {
        self.list(None)
    }

    pub fn has_commits(&self, topic: &str) -> Result<bool, Error> {
        Ok(self.topic_commits(topic)?.iter().any(|(_, commit)| commit.is_some()))
    }

    /// Fails if this principal may not describe the group, or see the topic.
    pub fn topic_commits(&self, topic: &str) -> Result<Starts, Error> {
        let metadata =
            self.inner.fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(|error| self.failed(error))?;
        let count: usize = metadata.topics().iter().map(|topic| topic.partitions().len()).sum();
        if count == 0 {
            return Err(self.failed(format!("{topic} cannot be seen")));
        }
        self.commits((0..count).map(|partition| TopicPartition { topic: topic.into(), partition }).collect())
    }

    /// Commits the end of each partition, unless the group has a commit in the topic. Returns whether it did.
    /// Kafka takes this only while the group has no members, so it cannot move one that has begun.
    pub fn start_at_end(&self, topic: &str) -> Result<bool, Error> {
        let commits = self.topic_commits(topic)?;
        if commits.iter().any(|(_, commit)| commit.is_some()) {
            return Ok(false);
        }
        let failed =
            |cause: RequestError| Error::request(format!("commit where the group starts in {topic}"), cause);
        let ends = list(commits.iter().map(|(of, _)| (topic, of.partition, Offset::End)));
        let ends =
            self.inner.offsets_for_times(ends, REQUEST_TIMEOUT).map_err(|error| failed(error.into()))?;
        if !ends.elements().iter().all(|it| it.error().is_ok() && matches!(it.offset(), Offset::Offset(_))) {
            return Err(failed("a partition has no leader".to_owned().into()));
        }
        // librdkafka gives up after the session's timeout.
        match self.inner.commit(&ends, CommitMode::Sync) {
            Ok(()) => Ok(true),
            Err(_) if self.has_commits(topic)? => Ok(false),
            Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::UnknownMemberId) => {
                Err(failed(
                    "it has members that do not read the topic; give every router this file"
                        .to_owned()
                        .into(),
                ))
            }
            Err(error) => Err(failed(error.into())),
        }
    }

    /// In the order asked.
    pub fn commits(&self, partitions: Vec<TopicPartition>) -> Result<Starts, Error> {
        let read = read_commits(&self.inner, partitions);
        // Events pile up in a client that is kept, unless they are read.
        let errors = (0..20).filter_map(|_| self.inner.poll(Duration::ZERO)?.err());
        let denials = errors.filter(|error| error.rdkafka_error_code() == Some(DENIED)).count();
        // A denial is an event, which comes once. The request itself only times out.
        let is_denied = read.is_err() && (denials > 0 || self.is_denied.load(Relaxed));
        self.is_denied.store(is_denied, Relaxed);
        read.map_err(|error| if is_denied { self.failed(DENIED) } else { self.failed(error) })
    }

    fn list(&self, group: Option<&str>) -> Result<Vec<ListedGroup>, Error> {
        let found =
            self.inner.fetch_group_list(group, REQUEST_TIMEOUT).map_err(|error| self.failed(error))?;
        let groups = found.groups().iter().map(|group| {
            let members = group.members().iter().map(|member| subscription(member.metadata()?));
            let is_shown = group.protocol_type() == "consumer" && !group.members().is_empty();
            let topics = members.collect::<Option<Vec<_>>>().filter(|_| is_shown);
            ListedGroup { name: group.name().to_owned(), topics: topics.map(|each| each.concat()) }
        });
        Ok(groups.collect())
    }

    fn failed(&self, cause: impl Into<RequestError>) -> Error {
        Error::request("look at an application's group", cause)
    }
}

/// Every version of a member's subscription starts with its version and an array of topics.
fn subscription(bytes: &[u8]) -> Option<Vec<String>> {
    let (count, mut rest) = bytes.get(2..)?.split_first_chunk()?;
    let topic = |_| {
        let (length, text) = rest.split_first_chunk()?;
        let (name, after) = text.split_at_checked(u16::from_be_bytes(*length).into())?;
        rest = after;
        Some(String::from_utf8_lossy(name).into_owned())
    };
    (0..u32::from_be_bytes(*count)).map(topic).collect()
}
