//! Reads all that one of the router's topics has kept, with what its commits say of each record.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde::Serialize;
use utoipa::ToSchema;

use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::{self, clock};
use crate::protocol::held::Index;
use crate::protocol::ledger::Checkpoint;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::held::note_of;
use crate::server::engine::route::java_hash;
use crate::server::engine::story::{Copy, Place, Topic};
use crate::server::ops::parallel::in_parallel;
use crate::server::ops::timers::last_position;
use crate::server::ops::topics::Inventory;

const TRANSACTION_WAIT: Duration = Duration::from_millis(200);
const TRANSACTION_WAITS: usize = 5;

/// In offsets. It can be read while the search runs.
#[derive(Default)]
pub struct Progress {
    pub read: AtomicU64,
    pub total: AtomicU64,
}

#[derive(Serialize, ToSchema)]
pub struct Searched {
    pub topic: String,
    /// Null for a caller who has only some origins.
    pub records: Option<u64>,
    /// The time of the oldest record read.
    pub oldest: Option<Time>,
    /// Why it was not read to its end.
    pub problem: Option<String>,
}

pub(super) struct Log {
    pub topic: Topic,
    name: String,
    reader: Reader,
    finished: Finished,
    ranges: BTreeMap<usize, Range<i64>>,
    /// Of its first partition.
    start: i64,
}

/// The records that the router is done with.
enum Finished {
    /// For each partition.
    Committed(Vec<Checkpoint>),
    Held(Index),
}

impl Progress {
    pub(super) fn expect(&self, log: &Log) {
        self.total.fetch_add(
            log.ranges.values().map(|it| (it.end - it.start).max(0).unsigned_abs()).sum(),
            Relaxed,
        );
    }
}

impl Log {
    /// A topic that cannot be read is left out, and added to `gaps`.
    pub fn list(
        since: Option<Time>,
        config: &Config,
        cluster: &Cluster,
        gaps: &mut Vec<String>,
    ) -> Result<Vec<Log>, kafka::Error> {
        let (inventory, names) = (Inventory::take(cluster, config)?, &config.names);
        gaps.extend(
            inventory.missing_tier(config).map(|tier| format!("{tier} does not exist or may not be seen")),
        );
        let tiers = inventory.tiers(config).into_iter().map(|tier| (Topic::Tier(tier), names.tier(tier)));
        let topics = tiers.chain([(Topic::Held, names.held()), (Topic::Timers, names.timers())]);
        let present = topics
            .filter_map(|(topic, name)| Some((topic, inventory.topics.get(&name)?.partitions.len(), name)));
        // Every commit is read before any log's end, so what the router made of a finished record is found too.
        let logs: Vec<_> =
            in_parallel(present, |(topic, count, name)| Log::open(topic, count, name, config, cluster));
        let logs: Vec<_> = in_parallel(logs, |log: anyhow::Result<Log>| log?.bounded(since, cluster));
        Ok(logs
            .into_iter()
            .filter_map(|log| log.map_err(|error| gaps.push(format!("{error:#}"))).ok())
            .collect())
    }

    fn open(
        topic: Topic,
        partitions: usize,
        name: String,
        config: &Config,
        cluster: &Cluster,
    ) -> anyhow::Result<Log> {
        let reader = cluster.reader(&name)?.with_any_timestamp();
        let finished = match topic {
            Topic::Tier(_) => {
                let commits = reader.commits(0..partitions)?.into_iter();
                Finished::Committed(
                    commits.map(|(_, it)| Checkpoint::decode(&name, &it.unwrap_or_default())).collect(),
                )
            }
            Topic::Held => {
                Finished::Held(Index::of(&name, reader.commits([0])?.pop().and_then(|(_, it)| it).as_ref()))
            }
            Topic::Timers => {
                let has_state = cluster.has_topic(&config.names.timer_state())?;
                let position = has_state.then(|| last_position(cluster, &config.names)).transpose()?;
                let offset = position.and_then(|it| it.offsets.get(&0).copied()).unwrap_or(0);
                Finished::Committed(vec![Checkpoint { offset, ..Checkpoint::default() }])
            }
        };
        Ok(Log { topic, name, reader, finished, ranges: BTreeMap::new(), start: 0 })
    }

    /// What still waits is read however old it is.
    fn bounded(mut self, since: Option<Time>, cluster: &Cluster) -> anyhow::Result<Log> {
        let waiting = match &self.finished {
            Finished::Committed(checkpoints) => checkpoints.iter().map(|it| it.offset).collect(),
            Finished::Held(index) => vec![index.start()],
        };
        let partitions = Vec::from_iter((0..waiting.len()).map(|number| (self.name.clone(), number)));
        let starts = since.map(|since| cluster.offsets_since(&partitions, since)).transpose()?;
        for (number, log) in cluster.offsets(&partitions)?.into_iter().enumerate() {
            // A router, too, reads from the start if the commit is beyond the log.
            let is_stale = waiting[number] > log.end;
            if let (true, Finished::Committed(checkpoints)) = (is_stale, &mut self.finished) {
                checkpoints[number] = Checkpoint::default();
            }
            let start =
                starts.as_ref().filter(|_| !is_stale).map_or(0, |starts| starts[number].min(waiting[number]));
            self.ranges.insert(number, start.max(log.start)..log.end);
            self.start = if number == 0 { log.start } else { self.start };
        }
        Ok(self)
    }

    /// Has its first partition read from this offset, if that is earlier.
    pub fn reach_back(&mut self, offset: i64, progress: &Progress) {
        if let Some(range) = self.ranges.get_mut(&0) {
            let start = offset.max(self.start).min(range.start);
            progress.total.fetch_add((range.start - start).unsigned_abs(), Relaxed);
            range.start = start;
        }
    }

    /// Shows `visit` each record, and gives it a way to keep a copy of it as it may be shown. It goes on while that returns true.
    /// The partitions that the `keys` hash to come first, so that they are read even if time runs out.
    pub fn read(
        mut self,
        keys: &[&Vec<u8>],
        until: Instant,
        progress: &Progress,
        mut visit: impl FnMut(&Record, &dyn Fn(&Record) -> Copy) -> bool,
    ) -> Searched {
        let mut searched =
            Searched { topic: self.name.clone(), records: Some(0), oldest: None, problem: None };
        let count = self.ranges.len();
        // As Java's client and librdkafka hash them.
        let hashes = keys.iter().flat_map(|key| [java_hash(key), crc32fast::hash(key) as usize]);
        let likely: BTreeMap<_, _> =
            hashes.filter_map(|hash| self.ranges.remove_entry(&(hash % count))).collect();
        let mut read_on = |mut unread: BTreeMap<usize, Range<i64>>| -> anyhow::Result<_> {
            let mut scan = self.reader.scan(unread.clone())?;
            scan.until = Some(until);
            for read in scan {
                let (partition, reached) = match read? {
                    Read::End(partition, position) => (partition, position.unwrap_or(0)),
                    Read::Record(partition, fetched) => {
                        *searched.records.get_or_insert(0) += 1;
                        searched.oldest = searched.oldest.into_iter().chain(fetched.timestamp).min();
                        ensure!(
                            visit(&fetched.record, &|shown| self.copy(partition, &fetched, shown)),
                            "too many records match"
                        );
                        (partition, fetched.offset + 1)
                    }
                };
                if let Some(range) = unread.get_mut(&partition) {
                    let start = reached.min(range.end).max(range.start);
                    progress.read.fetch_add((start - range.start).unsigned_abs(), Relaxed);
                    range.start = start;
                }
            }
            unread.retain(|_, range| !range.is_empty());
            let name = &self.name;
            ensure!(
                unread.is_empty() || Instant::now() < until,
                "{name} was not read to its end; raise --timeout, or add --since"
            );
            Ok(unread)
        };
        let read = (|| {
            let mut unread = read_on(likely)?;
            unread.extend(read_on(self.ranges.clone())?);
            // A scan ends at an open transaction, and most of those end soon.
            for _ in 0..TRANSACTION_WAITS {
                if !unread.is_empty() {
                    std::thread::sleep(TRANSACTION_WAIT);
                    unread = read_on(unread)?;
                }
            }
            ensure!(
                unread.is_empty(),
                "{} has an open transaction, and what follows that was not read",
                self.name
            );
            Ok(())
        })();
        Searched { problem: read.err().map(|error| format!("{error:#}")), ..searched }
    }

    fn copy(
        &self,
        partition: usize,
        Fetched { offset, timestamp, record }: &Fetched,
        shown: &Record,
    ) -> Copy {
        let is_finished = match &self.finished {
            Finished::Committed(checkpoints) => {
                let checkpoint = &checkpoints[partition];
                *offset < checkpoint.offset || checkpoint.finished.iter().any(|run| run.contains(offset))
            }
            Finished::Held(index) => !index.has(note_of(record).map(|(_, queue)| queue), *offset),
        };
        let place = Place { topic: self.name.clone(), partition, offset: *offset };
        Copy::new(self.topic, place, timestamp.unwrap_or_else(clock::wall), is_finished, shown)
    }
}
