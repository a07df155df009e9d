//! Which origins are paused. They are kept in one partition of a compacted topic, with the origin
//! as the key, and a null value for "resumed".

use std::collections::BTreeMap;
use std::ops::Range;

use crate::kafka;
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::value;
use crate::protocol::pause::Pause;
use crate::protocol::record::Record;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Names};
use crate::server::ops::topics::require_topic;

pub type Pauses = BTreeMap<String, Pause>;

/// Follows the topic by its offsets, and reads it again when they move.
#[derive(Clone, Default)]
pub struct PauseReader {
    offsets: Option<Range<i64>>,
    pub pauses: Pauses,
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
        let mut pauses = Pauses::new();
        for fetched in cluster.reader(&topic)?.records(offsets.clone())? {
            let fetched = fetched?;
            let Some(origin) = fetched.record.key().and_then(|key| value::topic(key).ok()) else { continue };
            let written = fetched.timestamp.unwrap_or_default();
            match fetched.record.value() {
                Some(bytes) => pauses.insert(origin.to_owned(), Pause::decode(bytes, written)),
                None => pauses.remove(origin),
            };
        }
        Ok(PauseReader { offsets: Some(offsets), pauses })
    }
}

pub fn read(cluster: &Cluster, names: &Names) -> Result<Pauses, kafka::Error> {
    Ok(PauseReader::default().refreshed(cluster, names)?.pauses)
}

/// A pause or a resumption that has been checked, and has yet to be stored.
pub struct PauseChange {
    topic: String,
    record: Record,
}

impl PauseChange {
    /// Without an audit note, it resumes.
    pub fn new(origin: &str, note: Option<AuditNote>, config: &Config) -> anyhow::Result<PauseChange> {
        value::topic(origin.as_bytes()).map_err(|why| anyhow::anyhow!("{origin:?} {why}"))?;
        if let Some(note) = &note {
            note.check()?;
            config.allows(origin, &Catalog::default()).map_err(|why| anyhow::anyhow!("{origin} {why}"))?;
        }
        let pause = note.map(|note| Pause { note, since: clock::wall().0 }.encode());
        let record = Record::new(Some(origin.trim().as_bytes()), pause.as_ref().map(String::as_bytes), 0);
        Ok(PauseChange { topic: config.names.pauses(), record })
    }

    pub fn store(&self, cluster: &Cluster) -> anyhow::Result<()> {
        require_topic(cluster, &self.topic)?;
        Ok(cluster.write(&self.topic, Some(0), &self.record)?)
    }
}
