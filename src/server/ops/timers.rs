//! What commands read from the timers' state. They need no router.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::time::Time;
use crate::protocol::timer_state::{Key, Line, Position};
use crate::server::engine::config::Names;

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
fn last_position(cluster: &Cluster, names: &Names) -> anyhow::Result<Position> {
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
