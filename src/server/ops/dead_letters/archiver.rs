//! Copies the dead-letter topics into the archive.
//!
//! How far each partition has been copied is stored with its letters, in the same transaction. So
//! no consumer group is needed, and any number of routers and commands can do this at once.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use sea_query::ExprTrait;
use sqlx::Row;
use tracing::warn;

use super::db::{col, select, text};
use super::storing::Batch;
use super::{Archive, DeadLetter};
use crate::kafka::clock;
use crate::kafka::router::{Cluster, PartitionState, Read};
use crate::kafka::{self};
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::Fetched;
use crate::server::engine::config::Config;

/// Listing every topic of a large cluster is too much to do in each round.
const LISTING_LASTS: Duration = Duration::from_secs(10);

pub struct Archiver<'a> {
    cluster: &'a Cluster,
    /// Is told how many letters were stored, and how many were deleted before they could be.
    count: fn(u64, u64),
    topics: Vec<Topic>,
    listed: Option<Instant>,
}

struct Topic {
    name: String,
    /// Tells it from an earlier topic of its name, whose offsets meant other records.
    id: String,
    partitions: Vec<PartitionState>,
}

/// By topic, its id, and partition.
type Positions = HashMap<(String, String, usize), i64>;

impl<'a> Archiver<'a> {
    pub fn new(cluster: &'a Cluster, count: fn(u64, u64)) -> Archiver<'a> {
        Archiver { cluster, count, topics: Vec::new(), listed: None }
    }

    /// Copies all that the topics hold now. One that cannot be read is an error, but holds up no other.
    pub fn catch_up(&mut self, archive: &mut Archive, config: &Config) -> anyhow::Result<()> {
        if self.listed.is_none_or(|listed| listed.elapsed() > LISTING_LASTS) {
            self.topics = self.list(config)?;
        }
        // After a failure the topics are listed again.
        let listed = self.listed.take().filter(|listed| listed.elapsed() <= LISTING_LASTS);
        let positions = archive.positions()?;
        let led = |topic: &Topic| -> Vec<(String, usize)> {
            let numbers =
                (0..topic.partitions.len()).filter(|&number| topic.partitions[number].leader.is_some());
            numbers.map(|number| (topic.name.clone(), number)).collect()
        };
        let mut logs =
            self.cluster.offsets(&self.topics.iter().flat_map(led).collect::<Vec<_>>())?.into_iter();
        let mut troubles = Vec::new();
        for topic in &self.topics {
            let logs: Vec<_> = led(topic).into_iter().map(|(_, number)| number).zip(logs.by_ref()).collect();
            if logs.len() < topic.partitions.len() {
                troubles.push(format!("a partition of {} has no leader", topic.name));
            }
            if let Err(error) = self.copy(topic, logs, &positions, &config.names.prefix, archive) {
                troubles.push(error.downcast::<kafka::Error>()?.to_string());
            }
        }
        archive.clear(&config.archive, clock::wall())?;
        if !troubles.is_empty() {
            bail!("{}", troubles.join("; "));
        }
        self.listed = Some(listed.unwrap_or_else(Instant::now));
        Ok(())
    }

    fn list(&self, config: &Config) -> Result<Vec<Topic>, kafka::Error> {
        let mut topics = self.cluster.layout()?.topics;
        topics.retain(|name, _| config.holds_dead_letters(name));
        let ids = self.cluster.topic_ids(topics.keys().map(String::as_str))?;
        let described = topics
            .into_iter()
            .filter_map(|(name, partitions)| Some(Topic { id: ids.get(&name)?.clone(), name, partitions }));
        Ok(described.collect())
    }

    fn copy(
        &self,
        topic: &Topic,
        logs: Vec<(usize, Range<i64>)>,
        positions: &Positions,
        prefix: &str,
        archive: &mut Archive,
    ) -> anyhow::Result<()> {
        let (mut unread, mut reached, mut missed) = (BTreeMap::new(), BTreeMap::new(), 0);
        let mut store =
            |batch, reached| archive.advance(topic, batch, reached).map(|added| (self.count)(added, 0));
        for (partition, log) in logs {
            let known = positions.get(&(topic.name.clone(), topic.id.clone(), partition)).copied();
            // A log that ends before its position was truncated, and is read again.
            let from =
                known.filter(|&known| known <= log.end).map_or(log.start, |known| Ord::max(known, log.start));
            missed += known.map_or(0, |known| Ord::max(log.start - known, 0).unsigned_abs());
            reached.extend((known != Some(from)).then_some((partition, from)));
            unread.extend((from < log.end).then_some((partition, from..log.end)));
        }
        if !reached.is_empty() {
            store(Batch::default(), reached)?;
        }
        if missed > 0 {
            warn!(topic = topic.name, count = missed, "dead letters were deleted before they were archived");
            (self.count)(0, missed);
        }
        if unread.is_empty() {
            return Ok(());
        }
        let reader = self.cluster.reader(&topic.name)?;
        let mut scan = |unread| -> anyhow::Result<()> {
            let (mut batch, mut reached, mut failure) = (Batch::default(), BTreeMap::new(), None);
            for read in
                reader.scan(unread)?.map_while(|read| read.map_err(|error| failure = Some(error)).ok())
            {
                match read {
                    Read::End(partition, position) => {
                        reached.extend(position.map(|position| (partition, position)))
                    }
                    Read::Record(partition, fetched) => {
                        reached.insert(partition, fetched.offset + 1);
                        let owner = Contract::of(&fetched.record).bytes(Name::DeadLetterPrefix);
                        let is_ours = owner.is_none_or(|owner| owner == prefix.as_bytes());
                        if is_ours && batch.push(letter(topic, partition, fetched)) {
                            store(take(&mut batch), take(&mut reached))?;
                        }
                    }
                }
            }
            if !reached.is_empty() {
                store(batch, reached)?;
            }
            failure.map_or(Ok(()), |error| Err(error.into()))
        };
        match scan(unread.clone()) {
            // The error does not say which partition has the batch, and the others must go on.
            Err(error) if unread.len() > 1 && error.downcast_ref().is_some_and(kafka::Error::is_damage) => {
                let outcomes: Vec<_> = unread.into_iter().map(|one| scan([one].into())).collect();
                outcomes.into_iter().collect()
            }
            outcome => outcome,
        }
    }
}

fn letter(topic: &Topic, partition: usize, Fetched { offset, timestamp, record }: Fetched) -> DeadLetter {
    let stated = Contract::of(&record).read(Name::DeadLetterTime, value::time).ok().flatten();
    // A time that the calendar does not reach could not be exported.
    let time = stated.filter(|time| time.is_in_calendar()).or(timestamp).unwrap_or_else(clock::wall);
    DeadLetter {
        id: 0,
        topic: topic.name.clone(),
        partition: partition as i64,
        offset,
        time,
        record,
        history: Vec::new(),
        reveals: Vec::new(),
        erased: None,
    }
}

impl Archive {
    fn positions(&mut self) -> anyhow::Result<Positions> {
        let rows =
            self.db.rows(&select("positions", ["topic", "topic_id", "log_partition", "next_offset"]))?;
        let position =
            |row| Ok(((text(row, 0)?, text(row, 1)?, row.try_get::<i64, _>(2)? as usize), row.try_get(3)?));
        rows.iter().map(position).collect()
    }

    /// Returns how many letters were new.
    fn advance(&mut self, topic: &Topic, batch: Batch, reached: BTreeMap<usize, i64>) -> anyhow::Result<u64> {
        let stored = self.db.exclusively(|db| {
            let partitions = col("log_partition").is_in(reached.keys().map(|&partition| partition as i64));
            let old = col("topic").eq(&topic.name).and(partitions);
            db.delete("positions", old)?;
            let new = reached.iter().map(|(&partition, &offset)| {
                [
                    ("topic", (&topic.name).into()),
                    ("log_partition", (partition as i64).into()),
                    ("topic_id", (&topic.id).into()),
                    ("next_offset", offset.into()),
                ]
            });
            db.insert("positions", new)?;
            db.store(&batch, false)
        });
        Ok(stored.with_context(|| format!("cannot store the dead letters of {}", topic.name))?.added)
    }
}
