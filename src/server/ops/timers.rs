//! Reading the timers' state, and cancelling a timer. Neither needs a router.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use serde::Serialize;
use utoipa::ToSchema;

use crate::kafka::clock;
use crate::kafka::router::{Cluster, Read};
use crate::protocol::headers::Name;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::protocol::timer_state::{Key, Line, Position};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Names};
use crate::server::engine::story::TimerReplay;
use crate::server::engine::timers::Event;

#[derive(Debug, Default)]
pub struct TimerStatus {
    pub live: usize,
    /// The age of the oldest arm, cancel or returned record that no router has read.
    pub behind: Duration,
}

impl TimerStatus {
    /// `None` if timers are not in use.
    pub fn read(cluster: &Cluster, names: &Names) -> anyhow::Result<Option<TimerStatus>> {
        if !cluster.has_topic(&names.timers())? || !cluster.has_topic(&names.timer_state())? {
            return Ok(None);
        }
        let (now, Position { offsets, live, .. }) = (clock::wall(), last_position(cluster, names)?);
        let reader = cluster.reader(&names.timers())?;
        let log = reader.offsets(0)?;
        let next = offsets.get(&0).copied().filter(|next| (log.start..=log.end).contains(next));
        let unread = reader.records(next.unwrap_or(log.start)..log.end)?.next().transpose()?;
        let since = unread.and_then(|fetched| fetched.timestamp).unwrap_or(now);
        Ok(Some(TimerStatus { live, behind: now.since(since) }))
    }
}

/// It is among the last few offsets, unless aborted rounds follow it.
pub(super) fn last_position(cluster: &Cluster, names: &Names) -> anyhow::Result<Position> {
    let (reader, mut tail) = (cluster.reader(&names.timer_state())?, 16);
    loop {
        let (log, mut last) = (reader.offsets(0)?, None);
        for fetched in reader.records(log.start.max(log.end - tail)..log.end)? {
            if let Some(Line::Position(position)) = Line::decode(&fetched?.record)? {
                last = Some(position);
            }
        }
        if last.is_some() || log.end - tail <= log.start {
            return Ok(last.unwrap_or_default());
        }
        tail *= 16;
    }
}

#[derive(Serialize, ToSchema)]
pub struct TimerList {
    /// How many match. Only the first are listed.
    pub live: usize,
    pub timers: Vec<LiveTimer>,
}

#[derive(Serialize, ToSchema)]
pub struct LiveTimer {
    pub origin: String,
    pub id: String,
    pub due: Time,
}

impl TimerList {
    /// `wanted` is asked with each timer's origin and id.
    pub fn read(
        wanted: impl Fn(&str, &str) -> bool,
        limit: usize,
        names: &Names,
        cluster: &Cluster,
    ) -> anyhow::Result<TimerList> {
        let all = list(cluster, names, |key| wanted(key.origin_and_id().0, key.origin_and_id().1))?;
        let timers = all.iter().take(limit).map(|&(due, ref key)| {
            let (origin, id) = key.origin_and_id();
            LiveTimer { origin: origin.to_owned(), id: id.to_owned(), due }
        });
        Ok(TimerList { live: all.len(), timers: timers.collect() })
    }
}

/// One that has been checked, and has yet to be written.
pub struct Cancel {
    record: Record,
    /// `None` if no router knows of the timer.
    pub due: Option<Time>,
}

impl Cancel {
    /// From what an operator typed.
    pub fn key(origin: &str, id: &str) -> anyhow::Result<Key> {
        Key::of(&cancel_record(origin, id)).map_err(|detail| anyhow!("{detail} Nothing was written."))
    }

    pub fn check(key: &Key, config: &Config, cluster: &Cluster) -> anyhow::Result<Cancel> {
        let (origin, id) = key.origin_and_id();
        let due = list(cluster, &config.names, |other| other == key)?.pop().map(|(due, _)| due);
        if due.is_none() {
            config.allows(origin, &Catalog::default()).map_err(|why| anyhow!("{origin} {why}"))?;
        }
        Ok(Cancel { record: cancel_record(origin, id), due })
    }

    pub fn write(&self, names: &Names, cluster: &Cluster) -> anyhow::Result<()> {
        Ok(cluster.write(&names.timers(), Some(0), &self.record)?)
    }
}

fn cancel_record(origin: &str, id: &str) -> Record {
    let mut record = Record::new(None, None, 0);
    record.extend([Name::OriginTopic.with(origin), Name::TimerId.with(id), Name::TimerCancel.with("true")]);
    record
}

/// The live timers that are `wanted`, the soonest first.
fn list(cluster: &Cluster, names: &Names, wanted: impl Fn(&Key) -> bool) -> anyhow::Result<Vec<(Time, Key)>> {
    for topic in [names.timers(), names.timer_state()] {
        ensure!(
            cluster.has_topic(&topic)?,
            "{topic} does not exist or may not be seen; set max_timers, and run `retry-router setup`"
        );
    }
    let reader = cluster.reader(&names.timer_state())?;
    let (log, mut live) = (reader.offsets(0)?, BTreeMap::new());
    for fetched in reader.records(log)? {
        match Line::decode(&fetched?.record)? {
            Some(Line::Timer(key, Some(armed))) if wanted(&key) => live.insert(key, Time(armed.due)),
            Some(Line::Timer(key, None)) => live.remove(&key),
            _ => None,
        };
    }
    let mut timers: Vec<_> = live.into_iter().map(|(key, due)| (due, key)).collect();
    timers.sort();
    Ok(timers)
}

/// Of timers that wait in the tiers, by the offsets of their arms: what has ended each, if anything has.
pub fn ended(
    arms: &BTreeMap<i64, Key>,
    time: Duration,
    config: &Config,
    cluster: &Cluster,
) -> anyhow::Result<BTreeMap<i64, Event>> {
    let Some((&first, _)) = arms.first_key_value() else { return Ok(BTreeMap::new()) };
    let (reader, mut replay) = (cluster.reader(&config.names.timers())?, TimerReplay::new(config));
    let (log, keys, until) = (reader.offsets(0)?, BTreeSet::from_iter(arms.values()), Instant::now() + time);
    arms.range(..log.start).for_each(|(&offset, key)| replay.assume_live(key.clone(), offset));
    let mut scan = reader.scan([(0, first.max(log.start)..log.end)].into())?;
    scan.until = Some(until);
    for read in scan {
        if let Read::Record(_, fetched) = read?
            && Key::of(&fetched.record).is_ok_and(|key| keys.contains(&key))
        {
            replay.read(&fetched);
        }
    }
    ensure!(Instant::now() < until, "{} was not read to its end; raise --timeout", config.names.timers());
    Ok(replay.ended)
}
