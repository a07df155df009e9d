//! What is waiting in each tier, read from Kafka. It needs no router and moves no offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kafka;
use crate::kafka::clock;
use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::state::Starts;
use crate::protocol::ledger::{Checkpoint, Ledger};
use crate::protocol::record::Fetched;
use crate::protocol::scope::Key;
use crate::protocol::time::{Time, millis};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::holds::Holds;
use crate::server::engine::route::{Entry, RoutedRecord, admit};
use crate::server::ops::held::HeldStatus;
use crate::server::ops::parallel::in_parallel;
use crate::server::ops::subscriptions::SubscriptionStatus;
use crate::server::ops::timers::TimerStatus;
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
    pub waiting: u64,
    pub overdue: u64,
    pub most_overdue: Duration,
    /// The earliest due time of a waiting record.
    pub next_due: Option<Time>,
    /// Of the records read.
    pub last_write: Option<Time>,
    /// False if not every record was read: `waiting` is then an upper bound, and `overdue` a lower.
    pub exact: bool,
    /// The offsets that its topic has ever used.
    pub written: i64,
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

/// As `--json` and the console show it.
pub fn report(
    tiers: &[TierStatus],
    holds: &Holds,
    held: Option<&HeldStatus>,
    timers: Option<&TimerStatus>,
    subscriptions: &[SubscriptionStatus],
    config: &Config,
) -> Value {
    let tiers = tiers.iter().map(|status| {
        json!({
            "topic": config.names.tier(status.tier),
            "delay_ms": millis(status.tier.0),
            "exists": status.exists,
            "in_table": status.in_table,
            "can_be_deleted": status.can_be_deleted(),
            "waiting": status.waiting,
            "overdue": status.overdue,
            "most_overdue_ms": millis(status.most_overdue),
            "next_due": status.next_due,
            "exact": status.exact,
            "written": status.written,
        })
    });
    let now = clock::wall();
    let with_held = |mut report: Value, key: Key| {
        report["held"] = json!(held.map(|held| held.of(&key)));
        report
    };
    let paused =
        holds.lasting_pauses(now).map(|(scope, it)| with_held(it.report(scope), Key::Pause(scope.clone())));
    let breakers = holds
        .breakers
        .iter()
        .map(|(scope, it)| with_held(it.report(scope, now), Key::Breaker(scope.clone())));
    let timers = timers.map(|timers| json!({ "live": timers.live, "behind_ms": millis(timers.behind) }));
    json!({
        "tiers": tiers.collect::<Vec<_>>(),
        "paused": paused.collect::<Vec<_>>(),
        "breakers": breakers.collect::<Vec<_>>(),
        "held": held.map(|held| json!({ "topic": config.names.held(), "records": held.records, "exact": held.exact })),
        "timers": timers,
        "subscriptions": subscriptions,
    })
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

impl TierStatus {
    /// Whether its topic is no longer needed, unless an application still writes to it.
    pub fn can_be_deleted(&self) -> bool {
        !self.in_table && self.waiting == 0
    }

    fn count(&mut self, partition: usize, fetched: &Fetched, now: Time, config: &Config, visit: Visitor<'_>) {
        let entry = Entry::of(fetched, self.tier, partition, now);
        let routed = admit(&fetched.record, entry, config, &Catalog::default(), entry.time);
        let expected = routed.note.expected_at();
        let late = now.since(routed.release_time(entry).min(expected));
        self.waiting += 1;
        self.next_due = Some(self.next_due.map_or(expected, |due| due.min(expected)));
        if late > OVERDUE_AFTER {
            self.overdue += 1;
            self.most_overdue = self.most_overdue.max(late);
        }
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
            self.status.written += end;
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
        // What is too deep, or behind an open transaction, is counted by offset.
        let unread: u64 = logs.iter().map(|log| log.ledger.unread(log.end)).sum();
        Ok(TierStatus { waiting: self.status.waiting + unread, exact: unread == 0, ..self.status })
    }
}
