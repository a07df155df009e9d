//! Reads and changes the topic of the pauses, which has the breakers' states and the archives' claims too. It has
//! one partition, and is compacted. A null value ends a pause.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use crate::kafka;
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::breaker::{Closing, Opening, encode};
use crate::protocol::headers::value::{self, MAX_GROUP_LENGTH};
use crate::protocol::pause::Pause;
use crate::protocol::record::Record;
use crate::protocol::redrive::Claim;
use crate::protocol::scope::{Key, Scope};
use crate::server::engine::config::{Config, Names};
use crate::server::engine::holds::Holds;
use crate::server::ops::topics::require_topic;

const DAY: u64 = 86_400;

/// Follows the topic by its offsets, and reads it again when they move.
#[derive(Clone, Default)]
pub struct PauseReader {
    offsets: Option<Range<i64>>,
    pub holds: Arc<Holds>,
    pub claim: Option<Claim>,
}

impl PauseReader {
    pub fn found_its_topic(&self) -> bool {
        self.offsets.is_some()
    }

    /// If the topic is missing, the pauses stay as they were: a broker that has just started may
    /// not have heard of it.
    pub fn refreshed(self, cluster: &Cluster, names: &Names) -> Result<PauseReader, kafka::Error> {
        let topic = names.pauses();
        if !cluster.has_topic(&topic)? {
            return Ok(PauseReader { offsets: None, ..self });
        }
        let offsets = cluster.offsets(&[(topic.clone(), 0)])?.remove(0);
        if self.offsets.as_ref() == Some(&offsets) {
            return Ok(self);
        }
        let (mut holds, mut claim) = (Holds::default(), None);
        for fetched in cluster.reader(&topic)?.records(offsets.clone())? {
            let fetched = fetched?;
            holds.read(&fetched);
            claim = Claim::after(claim, &fetched.record);
        }
        Ok(PauseReader { offsets: Some(offsets), holds: holds.into(), claim })
    }
}

pub fn read(cluster: &Cluster, names: &Names) -> Result<Arc<Holds>, kafka::Error> {
    Ok(PauseReader::default().refreshed(cluster, names)?.holds)
}

/// From what an operator typed.
pub fn scope(origin: &str, group: Option<&str>) -> anyhow::Result<Scope> {
    let origin = value::topic(origin.trim().as_bytes()).map_err(|why| anyhow!("{origin:?} {why}"))?;
    let group = group.map(str::trim_ascii);
    ensure!(
        group.is_none_or(|group| (1..=MAX_GROUP_LENGTH).contains(&group.len())),
        "a group's name takes 1 to {MAX_GROUP_LENGTH} bytes"
    );
    Ok(Scope::new(origin, group))
}

/// One that has been checked, and has yet to be stored.
pub struct Change(Key, Option<String>);

impl Change {
    pub fn pause(
        scope: &Scope,
        note: AuditNote,
        length: Option<Duration>,
        config: &Config,
    ) -> anyhow::Result<Change> {
        note.check()?;
        config.allows_for(&scope.origin, scope.group.as_deref()).map_err(|why| {
            let groups =
                config.subscriptions.keys().filter(|group| config.is_subscribed(group, &scope.origin));
            match Vec::from_iter(groups.map(String::as_str)).join(" or ") {
                none if none.is_empty() => anyhow!("{} {why}", scope.origin),
                groups => anyhow!("only subscriptions use {}, so the group must be {groups}", scope.origin),
            }
        })?;
        let is_usable = |length: Duration| (1..=365 * DAY).contains(&length.as_secs());
        ensure!(length.is_none_or(is_usable), "a pause's length is from 1s to 365d, with its unit, like 2h");
        let now = clock::wall();
        let pause = Pause { note, since: now.0, until: length.map(|length| (now + length).0) };
        Ok(Change(Key::Pause(scope.clone()), Some(pause.encode())))
    }

    pub fn resume(scope: &Scope) -> Change {
        Change(Key::Pause(scope.clone()), None)
    }

    pub fn close(scope: &Scope, opening: &Opening, note: AuditNote) -> anyhow::Result<Change> {
        note.check()?;
        Ok(Change(Key::Closing(scope.clone()), Some(encode(&Closing { note, opened: opening.since }))))
    }

    pub fn store(&self, cluster: &Cluster, names: &Names) -> anyhow::Result<()> {
        let (Change(key, value), topic) = (self, names.pauses());
        require_topic(cluster, &topic)?;
        let record = Record::new(Some(key.encode().as_bytes()), value.as_ref().map(String::as_bytes), 0);
        Ok(cluster.write(&topic, Some(0), &record)?)
    }
}
