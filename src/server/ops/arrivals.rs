//! How fast records come into each tier. They are read and counted, because transaction markers take offsets too.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::parallel::in_parallel;
use super::status::{Depth, TierStatus};
use super::view::origin_of;
use crate::kafka;
use crate::kafka::router::{Cluster, Read};
use crate::server::engine::config::{Names, Tier};

const WINDOW: Duration = Duration::from_secs(60);

/// It is given the tiers again and again.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Tier, Followed>);

#[derive(Default)]
struct Followed {
    /// For each partition, the first offset that is not counted.
    next: Vec<i64>,
    /// What had come in by each time since the one before, by origin.
    counts: VecDeque<(Instant, BTreeMap<String, f64>)>,
}

impl Arrivals {
    /// Gives each tier its rates, from the second time on.
    pub fn measure(
        &mut self,
        tiers: &mut [TierStatus],
        depth: Depth,
        names: &Names,
        cluster: &Cluster,
    ) -> Result<(), kafka::Error> {
        let tiers =
            Vec::from_iter(tiers.iter_mut().map(|it| (self.0.remove(&it.tier).unwrap_or_default(), it)));
        let followed: Result<_, _> =
            in_parallel(tiers, |(mut followed, status): (Followed, &mut TierStatus)| {
                followed.count(&status.ends, depth, &names.tier(status.tier), cluster)?;
                status.incoming = followed.rates();
                Ok((status.tier, followed))
            });
        followed.map(|followed| self.0 = followed)
    }
}

impl Followed {
    /// Where more has come than `depth` reads, the newest records stand for the rest.
    fn count(
        &mut self,
        ends: &[i64],
        depth: Depth,
        topic: &str,
        cluster: &Cluster,
    ) -> Result<(), kafka::Error> {
        let (now, mut counts) = (Instant::now(), BTreeMap::<_, f64>::new());
        self.counts.retain(|(time, _)| now - *time <= WINDOW);
        let is_same_log =
            self.next.len() == ends.len() && self.next.iter().zip(ends).all(|(next, end)| next <= end);
        if !is_same_log || self.counts.is_empty() {
            *self = Followed { next: ends.to_vec(), counts: VecDeque::new() };
        }
        let (mut ranges, mut weights) = (BTreeMap::new(), Vec::new());
        for (partition, (&next, &end)) in self.next.iter().zip(ends).enumerate() {
            let start = next.max(end - depth.records.cast_signed());
            ranges.extend((start < end).then_some((partition, start..end)));
            weights.push((end - next) as f64 / (end - start).max(1) as f64);
        }
        if !ranges.is_empty() {
            let reader = cluster.reader(topic)?;
            let mut scan = reader.scan(ranges)?;
            scan.until = Some(now + depth.time);
            for read in scan {
                let (partition, reached) = match read? {
                    Read::Record(partition, fetched) if fetched.offset < ends[partition] => {
                        *counts.entry(origin_of(&fetched.record)).or_default() += weights[partition];
                        (partition, fetched.offset + 1)
                    }
                    Read::Record(partition, fetched) => (partition, fetched.offset),
                    Read::End(partition, position) => (partition, position.unwrap_or(0)),
                };
                self.next[partition] = reached.min(ends[partition]).max(self.next[partition]);
            }
        }
        self.counts.push_back((now, counts));
        Ok(())
    }

    fn rates(&self) -> Option<BTreeMap<String, f64>> {
        let seconds = (self.counts.back()?.0 - self.counts.front()?.0).as_secs_f64();
        let mut rates = BTreeMap::<_, f64>::new();
        for (origin, count) in self.counts.iter().skip(1).flat_map(|(_, counts)| counts) {
            *rates.entry(origin.clone()).or_default() += count / seconds;
        }
        (self.counts.len() > 1).then_some(rates)
    }
}
