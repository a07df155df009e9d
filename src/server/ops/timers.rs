//! What commands read from the timers' state. They need no router.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::kafka::clock;
use crate::kafka::router::{Cluster, Read};
use crate::protocol::time::Time;
use crate::protocol::timer_state::{Key, Line, Position};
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

/// The live timers that are `wanted`, the soonest first.
pub fn list(
    cluster: &Cluster,
    names: &Names,
    wanted: impl Fn(&Key) -> bool,
) -> anyhow::Result<Vec<(Time, Key)>> {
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
    anyhow::ensure!(
        Instant::now() < until,
        "{} was not read to its end; raise --timeout",
        config.names.timers()
    );
    Ok(replay.ended)
}
