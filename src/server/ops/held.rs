//! What waits in the held topic, read from Kafka. It needs no router and moves no offset.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::kafka;
use crate::kafka::router::{Cluster, Read};
use crate::protocol::held::{HoldId, Index};
use crate::protocol::record::Fetched;
use crate::protocol::scope::Key;
use crate::server::engine::config::Names;
use crate::server::engine::held::note_of;

#[derive(Debug, Default)]
pub struct HeldStatus {
    pub records: u64,
    /// False if not all that is new was read. `records` is then an upper bound.
    pub exact: bool,
    by_hold: BTreeMap<HoldId, u64>,
}

impl HeldStatus {
    /// `None` if there is no such topic. With `visit` it reads all held records, and otherwise only those that
    /// the commit has yet to count.
    pub fn read(
        cluster: &Cluster,
        names: &Names,
        time: Duration,
        visit: Option<&dyn Fn(&Fetched)>,
    ) -> Result<Option<HeldStatus>, kafka::Error> {
        let topic = names.held();
        if !cluster.has_topic(&topic)? {
            return Ok(None);
        }
        let reader = cluster.reader(&topic)?;
        let index = Index::of(&topic, reader.commits([0])?.pop().and_then(|(_, commit)| commit).as_ref());
        let log = cluster.offsets(&[(topic, 0)])?.remove(0);
        let mut status = HeldStatus::default();
        index.queues.iter().for_each(|(id, queue)| status.count(Some(id.hold()), queue.records));
        let mut position = log.start.max(if visit.is_some() { index.start() } else { index.indexed });
        let mut scan = reader.scan([(0, position..log.end)].into())?;
        scan.until = Some(Instant::now() + time);
        for read in scan {
            match read? {
                Read::Record(_, fetched) => {
                    let queue = note_of(&fetched.record).map(|(_, queue)| queue);
                    status.count(queue.map(|queue| queue.hold()), (fetched.offset >= index.indexed).into());
                    visit.filter(|_| index.has(queue, fetched.offset)).inspect(|visit| visit(&fetched));
                    position = fetched.offset + 1;
                }
                Read::End(_, offset) => position = position.max(offset.unwrap_or(0)),
            }
        }
        status.count(None, (log.end - position.max(index.indexed)).max(0).unsigned_abs());
        Ok(Some(HeldStatus { exact: position >= log.end, ..status }))
    }

    /// Those that one pause or breaker holds.
    pub fn of(&self, key: &Key) -> u64 {
        self.by_hold.get(&HoldId::of(key)).copied().unwrap_or(0)
    }

    fn count(&mut self, hold: Option<HoldId>, records: u64) {
        self.records += records;
        hold.into_iter().for_each(|hold| *self.by_hold.entry(hold).or_default() += records);
    }
}
