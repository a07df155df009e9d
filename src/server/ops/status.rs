//! What is waiting in each tier, read from Kafka. It needs no router and moves no offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::kafka;
use crate::kafka::clock;
use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::state::Starts;
use crate::protocol::ledger::{Checkpoint, Ledger};
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, Topic};
use crate::server::engine::config::{Config, Rights, Tier};
use crate::server::engine::route::{Entry, RoutedRecord, admit};
use crate::server::ops::parallel::in_parallel;
use crate::server::ops::topics::Inventory;

/// A record counts as overdue only after this, because commits trail deliveries.
pub const OVERDUE_AFTER: Duration = Duration::from_secs(1);
/// Enough offsets to get past the transaction markers at a partition's end.
const TAIL: i64 = 10;

#[derive(Debug, Default)]
pub struct TierStatus {
    pub tier: Tier,
    pub in_table: bool,
    pub exists: bool,
    /// Of the records read.
    pub last_write: Option<Time>,
    /// Where each partition's log ends.
    pub ends: Vec<i64>,
    /// Records a second by origin, if they have been measured.
    pub incoming: Option<BTreeMap<String, f64>>,
    /// Records without an allowed origin are under `None`.
    by_origin: BTreeMap<Option<Topic>, Counted>,
    /// Offsets that are too deep, or behind an open transaction.
    unread: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counted {
    pub waiting: u64,
    /// Of those waiting. Their commit may be on its way, and then another tier counts them too.
    pub leaving: u64,
    pub overdue: u64,
    pub most_overdue: Duration,
    /// The earliest due time of a waiting record.
    pub next_due: Option<Time>,
}

/// How much is read of each tier. What lies beyond is counted by offset.
#[derive(Clone, Copy)]
pub struct Depth {
    pub time: Duration,
    /// Of each partition.
    pub records: u64,
}

impl Depth {
    pub const USUAL: Depth = Depth { time: Duration::from_secs(5), records: 100_000 };
}

/// Is shown each waiting record that is read.
pub type Visitor<'a> = &'a (dyn Fn(Entry, RoutedRecord) + Sync);

/// The table's tiers, and those that have left it but still have a topic.
pub fn status(
    config: &Config,
    cluster: &Cluster,
    depth: Depth,
    visit: Visitor<'_>,
) -> Result<Vec<TierStatus>, kafka::Error> {
    let inventory = Inventory::take(cluster, config)?;
    let partitions =
        |tier| inventory.topics.get(&config.names.tier(tier)).map_or(0, |topic| topic.partitions.len());
    // Every commit is read before any log's end, so that no hop slips between two tiers.
    let scans: Result<Vec<TierScan<'_>>, kafka::Error> =
        in_parallel(inventory.tiers(config), |tier| TierScan::start(tier, partitions(tier), config, cluster));
    in_parallel(scans?, |scan| scan.finish(depth, visit))
}

/// The time, the commits and the logs are read in this order, so that no record finished meanwhile
/// looks overdue, and no commit too far on.
pub struct TierScan<'a> {
    config: &'a Config,
    cluster: &'a Cluster,
    status: TierStatus,
    reader: Reader,
    now: Time,
    commits: Starts,
}

/// A partition that is being read.
struct Log {
    ledger: Ledger,
    end: i64,
    read: u64,
}

impl Counted {
    fn and(self, other: Counted) -> Counted {
        Counted {
            waiting: self.waiting + other.waiting,
            leaving: self.leaving + other.leaving,
            overdue: self.overdue + other.overdue,
            most_overdue: self.most_overdue.max(other.most_overdue),
            next_due: self.next_due.into_iter().chain(other.next_due).min(),
        }
    }
}

impl TierStatus {
    /// Whether its topic is no longer needed, unless an application still writes to it.
    pub fn can_be_deleted(&self) -> bool {
        !self.in_table && self.all().waiting == 0
    }

    /// False if not every record was read: `waiting` is then an upper bound, and `overdue` a lower.
    pub fn is_exact(&self) -> bool {
        self.unread == 0
    }

    pub fn all(&self) -> Counted {
        self.within(&Rights::everything())
    }

    /// What was not read is of no known origin.
    pub fn within(&self, rights: &Rights) -> Counted {
        let unread =
            Counted { waiting: if rights.sees_all() { self.unread } else { 0 }, ..Counted::default() };
        let own =
            self.by_origin.iter().filter(|(origin, _)| rights.sees(origin.as_deref().unwrap_or_default()));
        own.fold(unread, |all, (_, &counted)| all.and(counted))
    }

    fn count(&mut self, partition: usize, fetched: &Fetched, now: Time, config: &Config, visit: Visitor<'_>) {
        let entry = Entry::of(fetched, self.tier, partition, now);
        let routed = admit(&fetched.record, entry, config, &Catalog::default(), entry.time);
        let expected = routed.note.expected_at();
        let leaves = routed.release_time(entry).min(expected);
        let late = Some(now.since(leaves)).filter(|&late| late > OVERDUE_AFTER);
        let counted = self.by_origin.entry(routed.origin.clone()).or_default();
        *counted = counted.and(Counted {
            waiting: 1,
            leaving: (late.is_none() && leaves <= clock::wall()).into(),
            overdue: late.is_some().into(),
            most_overdue: late.unwrap_or_default(),
            next_due: Some(expected),
        });
        visit(entry, routed);
    }
}

impl<'a> TierScan<'a> {
    pub fn start(
        tier: Tier,
        partitions: usize,
        config: &'a Config,
        cluster: &'a Cluster,
    ) -> Result<Self, kafka::Error> {
        let in_table = config.table.levels.contains(&tier);
        let status = TierStatus { tier, in_table, exists: partitions > 0, ..TierStatus::default() };
        let (reader, now) = (cluster.reader(&config.names.tier(tier))?, clock::wall());
        Ok(TierScan { config, cluster, status, now, commits: reader.commits(0..partitions)?, reader })
    }

    pub fn finish(mut self, depth: Depth, visit: Visitor<'_>) -> Result<TierStatus, kafka::Error> {
        let (config, cluster) = (self.config, self.cluster);
        let topic = config.names.tier(self.status.tier);
        let partitions: Vec<_> = self.commits.iter().map(|(it, _)| (topic.clone(), it.partition)).collect();
        let (mut logs, mut ranges) = (Vec::new(), BTreeMap::new());
        for ((_, commit), Range { start, end }) in self.commits.into_iter().zip(cluster.offsets(&partitions)?)
        {
            self.status.ends.push(end);
            // A router, too, reads from the start if the commit is beyond the log.
            let commit = commit.filter(|commit| commit.offset <= end);
            let mut ledger =
                Ledger::new(commit.map(|commit| Checkpoint::decode(&topic, &commit)).unwrap_or_default());
            ledger.skip_to(start);
            // The last records of a removed tier show when it was last written to.
            let from =
                ledger.position().min(if self.status.in_table { i64::MAX } else { start.max(end - TAIL) });
            ranges.insert(logs.len(), from..end);
            logs.push(Log { ledger, end, read: 0 });
        }
        let mut scan = self.reader.scan(ranges)?;
        scan.until = Some(Instant::now() + depth.time);
        while let Some(read) = scan.next() {
            match read? {
                Read::Record(partition, fetched) => {
                    let Log { ledger, read, .. } = &mut logs[partition];
                    self.status.last_write = self.status.last_write.max(fetched.timestamp);
                    if fetched.offset >= ledger.position()
                        && ledger.read(fetched.offset, fetched.timestamp).is_some()
                    {
                        self.status.count(partition, &fetched, self.now, config, visit);
                    }
                    *read += 1;
                    if *read >= depth.records {
                        scan.skip_rest(partition)?;
                    }
                }
                Read::End(partition, position) => logs[partition].ledger.skip_to(position.unwrap_or(0)),
            }
        }
        Ok(TierStatus { unread: logs.iter().map(|log| log.ledger.unread(log.end)).sum(), ..self.status })
    }
}
