//! Looks at an application's consumer group without joining it.
//!
//! It keeps off the admin client, whose requests about groups can abort the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::quiet::Quiet;
use crate::kafka::bootstrap;
use crate::kafka::consumer::read_commits;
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

    /// Fails if this principal may not describe the group, or see the topic.
    pub fn has_commits(&self, topic: &str) -> Result<bool, Error> {
        let metadata =
            self.inner.fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(|error| self.failed(error))?;
        let count: usize = metadata.topics().iter().map(|topic| topic.partitions().len()).sum();
        if count == 0 {
            return Err(self.failed(format!("{topic} cannot be seen")));
        }
        let partitions = (0..count).map(|partition| TopicPartition { topic: topic.into(), partition });
        Ok(self.commits(partitions.collect())?.iter().any(|(_, commit)| commit.is_some()))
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
