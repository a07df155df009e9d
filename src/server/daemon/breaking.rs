//! Does the I/O for the breakers, on other threads: notes to and from the other routers, and groups' commits.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::inbox::{Mailbox, Message};
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, GroupReader, Read};
use crate::kafka::state::{ErrorClass, ProducerKind, TopicPartition};
use crate::kafka::{self, Writer, clock, lock};
use crate::protocol::breaker::{Note, encode};
use crate::protocol::record::Record;
use crate::protocol::scope::{Key, Scope};
use crate::server::engine::breaker::{GroupOffsets, PartitionOffsets, Request};
use crate::server::engine::config::{Config, Names};

/// Past this many that wait to be written, notes are dropped.
const MAX_WAITING: usize = 2000;
/// An older note has been read before, or no longer says anything.
const STALE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
/// A group's client is closed when it has had no question for this long.
const IDLE: Duration = Duration::from_secs(60);

pub struct Breaking {
    pub publisher: Publisher,
    cluster: Cluster,
    mailbox: Mailbox,
    listens: bool,
    groups: Arc<Mutex<BTreeMap<String, (GroupReader, Instant)>>>,
}

#[derive(Clone)]
pub struct Publisher {
    names: Names,
    records: SyncSender<(String, Record)>,
}

impl Publisher {
    pub fn publish(&self, note: &Note) {
        self.send(self.names.breakers(), Record::new(None, Some(encode(note).as_bytes()), 0));
    }

    /// The decider asks again for whatever it does not read back.
    fn send(&self, topic: String, record: Record) {
        self.records.try_send((topic, record)).ok();
    }
}

impl Breaking {
    /// It makes no client until a policy has a breaker.
    pub fn new(cluster: Cluster, names: Names, mailbox: Mailbox) -> Breaking {
        let ((records, waiting), own) = (mpsc::sync_channel(MAX_WAITING), cluster.clone());
        thread::spawn(move || write(&waiting, &own));
        Breaking {
            publisher: Publisher { names, records },
            cluster,
            mailbox,
            listens: false,
            groups: Arc::default(),
        }
    }

    pub fn upkeep(&mut self, config: &Config) {
        if !self.listens && config.policies.have_a_breaker() {
            let (cluster, topic, mailbox) =
                (self.cluster.clone(), config.names.breakers(), self.mailbox.clone());
            self.listens = true;
            thread::spawn(move || {
                while let Err(error) = listen(&cluster, &topic, &mailbox) {
                    throttled!(warn, "no breaker opens or recovers while this lasts: {error}");
                    thread::sleep(RETRY);
                }
            });
        }
        lock(&self.groups).retain(|_, (_, used)| used.elapsed() < IDLE);
    }

    pub fn request(&self, request: Request) {
        match request {
            Request::Publish(note) => self.publisher.publish(&note),
            Request::Store(scope, opening) => {
                let (key, value) = (Key::Breaker(scope).encode(), opening.as_ref().map(encode));
                let record = Record::new(Some(key.as_bytes()), value.as_ref().map(String::as_bytes), 0);
                self.publisher.send(self.publisher.names.pauses(), record);
            }
            Request::ReadOffsets(scope, topics) => self.read_offsets(scope, topics),
        }
    }

    fn read_offsets(&self, scope: Scope, topics: Vec<String>) {
        let (cluster, groups) = (self.cluster.clone(), self.groups.clone());
        self.mailbox.spawn(move || {
            let group = scope.group.clone().unwrap_or_default();
            let kept = lock(&groups).get(&group).map(|(reader, _)| reader.clone());
            let read =
                kept.map_or_else(|| GroupReader::new(&cluster.settings, &group), Ok).and_then(|reader| {
                    lock(&groups).insert(group, (reader.clone(), Instant::now()));
                    offsets(&reader, &topics, &cluster)
                });
            let offsets = match read {
                Ok(read) => GroupOffsets::Read(read),
                Err(kafka::Error::Request { cause, .. })
                    if ![ErrorClass::NotAuthorized, ErrorClass::Forbidden].contains(&cause.class) =>
                {
                    throttled!(
                        warn,
                        origin = scope.origin,
                        group = scope.group,
                        "a breaker waits for its group's commits: {cause}"
                    );
                    GroupOffsets::Unknown
                }
                Err(_) => GroupOffsets::Forbidden,
            };
            Message::GroupOffsets(scope, offsets)
        });
    }
}

fn offsets(
    group: &GroupReader,
    topics: &[String],
    cluster: &Cluster,
) -> Result<Vec<PartitionOffsets>, kafka::Error> {
    let mut partitions = Vec::new();
    for topic in topics {
        partitions.extend((0..cluster.partitions(topic)?).map(|partition| (topic.clone(), partition)));
    }
    let named = |(topic, partition): &(String, usize)| TopicPartition {
        topic: topic.as_str().into(),
        partition: *partition,
    };
    let commits = group.commits(partitions.iter().map(named).collect())?;
    let read =
        commits.into_iter().zip(cluster.offsets(&partitions)?).map(|((of, commit), log)| PartitionOffsets {
            topic: of.topic.to_string(),
            partition: of.partition,
            commit: commit.map(|commit| commit.offset),
            log,
        });
    Ok(read.collect())
}

fn write(waiting: &Receiver<(String, Record)>, cluster: &Cluster) {
    let mut kept = None;
    while let Ok(first) = waiting.recv() {
        let records: Vec<_> = [first].into_iter().chain(waiting.try_iter().take(MAX_WAITING)).collect();
        let open = || Writer::open(&cluster.settings.router_producer(ProducerKind::Shared, None), None);
        let written = kept.take().filter(|it: &Writer| it.defect().is_none()).map_or_else(open, Ok).and_then(
            |writer| {
                kept.insert(writer)
                    .write_all(&Vec::from_iter(records.iter().map(|(topic, it)| (&**topic, Some(0), it))))
            },
        );
        if let Err(error) = written {
            throttled!(warn, "no breaker opens or recovers while this lasts: {error}");
        }
    }
}

/// It ends only with an error.
fn listen(cluster: &Cluster, topic: &str, mailbox: &Mailbox) -> Result<(), kafka::Error> {
    let reader = cluster.reader(topic)?;
    reader.start([(0, reader.offsets(0)?.end)])?;
    loop {
        if let Some(Read::Record(_, fetched)) = reader.next(RETRY)?
            && fetched.timestamp.is_none_or(|written| clock::wall() < written + STALE)
            && let Ok(note) = serde_json::from_slice(fetched.record.value().unwrap_or_default())
        {
            mailbox.send(Message::Note(note));
        }
    }
}
