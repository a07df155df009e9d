//! The routers' notes on applications' likely mistakes. They are kept in one partition, so that every command and console sees them all.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use crate::kafka::router::Cluster;
use crate::kafka::state::ProducerKind;
use crate::kafka::{self, Writer};
use crate::protocol::record::Record;
use crate::protocol::suspect::SuspectNote;
use crate::protocol::time::Time;
use crate::server::engine::config::Names;
use crate::server::ops::topics::require_topic;

/// Only this many of the newest notes are read.
const MAX_NOTES: i64 = 5000;
const SHOWN_FOR: Duration = Duration::from_secs(86_400);
/// A mistake that has not been noted for this long has probably been mended.
const CURRENT_FOR: Duration = Duration::from_secs(3600);

/// The notes of one origin and kind, added up. It has the time and the example of the last.
pub struct Suspect {
    pub note: SuspectNote,
    pub is_current: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Mistake {
    origin: String,
    kind: &'static str,
    problem: &'static str,
    remedy: &'static str,
    records: u64,
    /// A few words on the latest of those records.
    example: String,
    time: Time,
    /// It was seen in the last hour.
    current: bool,
}

impl From<&Suspect> for Mistake {
    fn from(suspect: &Suspect) -> Mistake {
        let SuspectNote { origin, kind, time, records, example } = suspect.note.clone();
        let (problem, remedy, current) = (kind.problem(), kind.remedy(), suspect.is_current);
        Mistake { origin, kind: kind.as_str(), problem, remedy, records, example, time: Time(time), current }
    }
}

/// Reads the topic again when its offsets move.
#[derive(Default)]
pub struct SuspectReader {
    offsets: Option<Range<i64>>,
    notes: Vec<SuspectNote>,
}

impl SuspectReader {
    /// Those of the last day, the latest first.
    pub fn read(
        &mut self,
        cluster: &Cluster,
        names: &Names,
        now: Time,
    ) -> Result<Vec<Suspect>, kafka::Error> {
        let topic = names.suspects();
        if !cluster.has_topic(&topic)? {
            return Ok(Vec::new());
        }
        let offsets = cluster.offsets(&[(topic.clone(), 0)])?.remove(0);
        if self.offsets.as_ref() != Some(&offsets) && !offsets.is_empty() {
            let newest = offsets.start.max(offsets.end - MAX_NOTES)..offsets.end;
            let mut notes = Vec::new();
            for fetched in cluster.reader(&topic)?.records(newest)? {
                notes.extend(fetched?.record.value().and_then(SuspectNote::decode));
            }
            *self = SuspectReader { offsets: Some(offsets), notes };
        }
        Ok(add_up(&self.notes, now))
    }
}

fn add_up(notes: &[SuspectNote], now: Time) -> Vec<Suspect> {
    let mut suspects = BTreeMap::<_, Suspect>::new();
    let age = |note: &SuspectNote| now.since(Time(note.time));
    for note in notes.iter().filter(|note| age(note) <= SHOWN_FOR) {
        let key = (&note.origin, note.kind);
        let records =
            suspects.get(&key).map_or(0, |earlier| earlier.note.records).saturating_add(note.records);
        let note = SuspectNote { records, ..note.clone() };
        suspects.insert(key, Suspect { is_current: age(&note) <= CURRENT_FOR, note });
    }
    let mut suspects: Vec<_> = suspects.into_values().collect();
    suspects.sort_by_key(|suspect| std::cmp::Reverse(suspect.note.time));
    suspects
}

pub fn store(notes: &[SuspectNote], cluster: &Cluster, names: &Names) -> anyhow::Result<()> {
    if notes.is_empty() {
        return Ok(());
    }
    let topic = names.suspects();
    require_topic(cluster, &topic)?;
    let records: Vec<_> =
        notes.iter().map(|note| Record::new(None, Some(note.encode().as_bytes()), 0)).collect();
    let writer = Writer::open(&cluster.settings.router_producer(ProducerKind::Shared, None), None)?;
    Ok(writer.write_all(&records.iter().map(|record| (&*topic, Some(0), record)).collect::<Vec<_>>())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::suspect::Kind;

    #[test]
    fn notes_add_up_for_a_day_and_are_current_for_an_hour() {
        let minutes = |count: i64| Time(count * 60_000);
        let note = |at, origin: &str, example: &str| SuspectNote {
            origin: origin.into(),
            kind: Kind::Loop,
            time: minutes(at).0,
            records: 2,
            example: example.into(),
        };
        let notes = [
            note(0, "orders", "a"),
            note(100, "emails", "b"),
            note(200, "orders", "c"),
            note(1450, "orders", "d"),
        ];
        let found = add_up(&notes, minutes(1500));
        let found: Vec<_> = found
            .iter()
            .map(|it| (&*it.note.origin, it.note.records, &*it.note.example, it.is_current))
            .collect();
        assert_eq!(found, [("orders", 4, "d", true), ("emails", 2, "b", false)]);
    }
}
