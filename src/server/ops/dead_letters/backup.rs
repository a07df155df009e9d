//! Exports: one letter to a line, as JSON that loses no byte. This is a stored format.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::letter::{Action, Erased, Event, Reveal};
use super::record_json::RecordJson;
use super::storing::{Batch, Stored};
use super::{Archive, DeadLetter, Filter, Order};
use crate::protocol::headers::value::is_topic_name;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::ops::readable::inert_json;

/// Only the line of an erased letter has this one. An earlier release would not know that letter again.
const ERASED_VERSION: u32 = 2;
/// A letter that stays in doubt can be sent again.
const MAX_REDRIVES: usize = 100;
const MAX_LINE: u64 = 256 << 20;
/// What every reader of JSON holds exactly.
const MAX_ID: i64 = 1 << 52;

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    id: i64,
    topic: String,
    partition: u32,
    offset: i64,
    time: Time,
    record: RecordJson,
    history: Vec<Event>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reveals: Vec<Reveal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    erased: Option<Erased>,
}

impl DeadLetter {
    pub fn to_line(&self) -> String {
        let DeadLetter { id, topic, partition, offset, time, record, history, reveals, erased } =
            self.clone();
        let version = if erased.is_some() { ERASED_VERSION } else { 1 };
        let (partition, record) = (partition as u32, (&record).into());
        let line = Line { version, id, topic, partition, offset, time, record, history, reveals, erased };
        inert_json(&serde_json::to_string(&line).expect("it is text and numbers"))
    }

    pub fn from_line(bytes: &[u8]) -> anyhow::Result<DeadLetter> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => anyhow!("it is cut short"),
            false => {
                anyhow!("it is not a line of an export: {}", error.to_string().replace(" at line 1 ", " at "))
            }
        };
        let Head { version } = serde_json::from_slice(bytes).map_err(explain)?;
        ensure!(
            (1..=ERASED_VERSION).contains(&version),
            "it has version {version}, which needs a later release of retry-router"
        );
        let Line { id, topic, partition, offset, time, record, history, reveals, erased, .. } =
            serde_json::from_slice(bytes).map_err(explain)?;
        ensure!((1..=MAX_ID).contains(&id), "its id is not between 1 and {MAX_ID}");
        ensure!(is_topic_name(&topic), "its topic is not a topic name");
        let redrives = history.iter().filter(|event| event.archive.is_some()).count();
        ensure!(
            history.len() <= 2 * redrives.min(MAX_REDRIVES) + 2 + usize::from(erased.is_some()),
            "its history is longer than a letter's can be"
        );
        ensure!(history.iter().all(|it| it.redrive <= Some(MAX_ID)), "a redrive's id is over {MAX_ID}");
        history
            .iter()
            .map(|it| &it.note)
            .chain(reveals.iter().map(|it| &it.note))
            .try_for_each(|it| it.check())?;
        let (record, erasure) =
            (Record::from(&record), history.iter().position(|it| it.action == Action::Erase));
        let is_empty = record == Record::new(None, None, 0) && history.iter().all(|it| it.sent.is_none());
        ensure!(
            erasure.map(|step| step + 1) == erased.as_ref().map(|_| history.len())
                && (erased.is_none() || is_empty),
            "it is erased only in part"
        );
        Ok(DeadLetter {
            id,
            topic,
            partition: partition.into(),
            offset,
            time,
            record,
            history,
            reveals,
            erased,
        })
    }
}

/// Returns how many it wrote.
pub fn export(archive: &mut Archive, filter: &Filter, to: &mut dyn Write) -> anyhow::Result<u64> {
    let (mut cursor, mut count) = (archive.cursor(filter, Order::OldestFirst, usize::MAX)?, 0);
    while let Some(letters) = archive.next(&mut cursor)? {
        to.write_all(letters.iter().map(|letter| letter.to_line() + "\n").collect::<String>().as_bytes())?;
        count += letters.len() as u64;
    }
    Ok(count)
}

/// What comes before a bad line is stored. Importing it again changes nothing.
pub fn import(archive: &mut Archive, from: &mut dyn BufRead, dry_run: bool) -> anyhow::Result<Stored> {
    let (mut stored, mut batch, mut line) = (Stored::default(), Batch::default(), Vec::new());
    let mut store = |batch: Batch| -> anyhow::Result<()> {
        stored += archive.db.exclusively(|db| db.store(&batch, dry_run))?;
        Ok(())
    };
    for number in 1_u64.. {
        line.clear();
        let length = from.take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let letter = match length {
            0 => break,
            MAX_LINE => Err(anyhow!("it is longer than 256 MiB, which is the limit")),
            _ if text.is_empty() => continue,
            _ if text.starts_with(b"\x1f\x8b") => Err(anyhow!("it is compressed; pipe it through gunzip")),
            _ if text.starts_with(b"\xff\xfe") => Err(anyhow!("it is UTF-16; save the file as UTF-8")),
            _ => DeadLetter::from_line(text),
        };
        if letter.as_ref().map_or(true, |letter| batch.push(letter.clone())) {
            store(std::mem::take(&mut batch))?;
        }
        let before = if dry_run || number == 1 { "" } else { " (the lines before it were imported)" };
        letter.with_context(|| format!("line {number}{before}"))?;
    }
    store(batch)?;
    Ok(stored)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_line_keeps_every_byte(key: Option<Vec<u8>>, value: Option<String>, headers: Vec<(Vec<u8>, Option<Vec<u8>>)>) {
            let mut record = Record::new(key.as_deref(), value.as_deref().map(str::as_bytes), 0);
            record.extend(headers.iter().map(|(name, value)| (&name[..], value.as_deref())));
            let time = Time(1_800_000_000_001);
            let letter = DeadLetter { id: 7, topic: "t".into(), partition: 1, offset: 2, time, record, history: Vec::new(), reveals: Vec::new(), erased: None };
            let line = letter.to_line();
            let read = DeadLetter::from_line(line.as_bytes()).unwrap();
            prop_assert!(!line.contains('\n'));
            prop_assert_eq!((read.record, read.time), (letter.record, time));
        }
    }
}
