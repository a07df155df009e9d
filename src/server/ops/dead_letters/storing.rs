//! Putting letters into the archive, each once, and clearing resolved ones out.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use sqlx::Row;

use super::archive::{BATCH, BATCH_BYTES};
use super::db::{Db, Sql, Value};
use super::filter::short;
use super::letter::Event;
use super::{Archive, Letter, Summary};
use crate::protocol::headers::{Contract, Name};
use crate::protocol::time::Time;

/// Letters that are stored in one transaction.
#[derive(Default)]
pub struct Batch {
    letters: Vec<Letter>,
    bytes: usize,
}

impl Batch {
    /// Returns whether it is full.
    pub fn push(&mut self, letter: Letter) -> bool {
        self.bytes += letter.record.size();
        self.letters.push(letter);
        self.letters.len() >= BATCH || self.bytes >= BATCH_BYTES
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Stored {
    pub added: u64,
    /// They were there, with a shorter history.
    pub updated: u64,
    pub unchanged: u64,
}

impl std::ops::AddAssign for Stored {
    fn add_assign(&mut self, other: Stored) {
        self.added += other.added;
        self.updated += other.updated;
        self.unchanged += other.unchanged;
    }
}

/// Topic, partition, offset and digest.
type Identity<'a> = (&'a str, i64, i64, i64);

impl Db {
    /// Needs the write lock, unless it is a dry run. A letter keeps the id that it has, if that is free.
    pub(super) fn store(&mut self, Batch { letters, .. }: &Batch, dry_run: bool) -> anyhow::Result<Stored> {
        let mut known = self.known(letters)?;
        let mut taken = self.taken(letters)?;
        let first_id = self.next_id()?;
        let mut next_id = letters.iter().map(|letter| letter.id + 1).fold(first_id, i64::max);
        let (mut stored, mut added, mut events) = (Stored::default(), Vec::new(), Vec::new());
        for letter in letters {
            let digest = letter.digest();
            let identity = (&*letter.topic, letter.partition, letter.offset, digest);
            let (id, steps) = match known.get(&identity) {
                Some(&(_, steps)) if steps >= letter.history.len() => {
                    stored.unchanged += 1;
                    continue;
                }
                Some(&found) => {
                    stored.updated += 1;
                    found
                }
                None => {
                    let keeps_its_id = letter.id > 0 && taken.insert(letter.id);
                    let id = if keeps_its_id { letter.id } else { next_id };
                    next_id += i64::from(!keeps_its_id);
                    stored.added += 1;
                    added.push((id, digest, letter));
                    (id, 0)
                }
            };
            known.insert(identity, (id, letter.history.len()));
            events
                .extend(letter.history.iter().enumerate().skip(steps).map(|(step, event)| (id, step, event)));
        }
        if !dry_run {
            self.insert(
                "INSERT INTO dead_letters VALUES",
                added.iter().map(|&(id, digest, letter)| row(id, digest, letter)),
            )?;
            let records = added.iter().map(|&(id, _, letter)| [id.into(), letter.record.as_bytes().into()]);
            self.insert("INSERT INTO records VALUES", records)?;
            self.record(&events)?;
            self.run(Sql::new("UPDATE archive SET next_id = ?").bind(next_id))?;
        }
        Ok(stored)
    }

    /// Adds events, each with its letter's id and its place in that letter's history.
    pub(super) fn record(&mut self, events: &[(i64, usize, &Event)]) -> anyhow::Result<()> {
        let json = |event| Value::Bytes(serde_json::to_vec(event).expect("it is text and numbers"));
        let rows = events.iter().map(|&(id, step, event)| [id.into(), (step as i64).into(), json(event)]);
        self.insert("INSERT INTO history VALUES", rows)?;
        for run in events.chunk_by(|(.., a), (.., b)| (a.action, a.time) == (b.action, b.time)) {
            let (.., event) = run[0];
            let update = Sql::new("UPDATE dead_letters SET state = ?, resolved_at = ? WHERE id IN ");
            let update = update.bind(event.action.leads_to() as i64).bind(event.time.0);
            self.run(update.list(run.iter().map(|&(id, ..)| id)))?;
        }
        Ok(())
    }

    /// The id of each letter that is stored already, and the length of its history.
    fn known<'a>(&mut self, letters: &'a [Letter]) -> anyhow::Result<HashMap<Identity<'a>, (i64, usize)>> {
        let mut logs = BTreeMap::<_, Vec<i64>>::new();
        for letter in letters {
            logs.entry((&*letter.topic, letter.partition)).or_default().push(letter.offset);
        }
        let mut known = HashMap::new();
        for ((topic, partition), offsets) in logs {
            let sql = Sql::new(
                "SELECT log_offset, digest, id, (SELECT COUNT(*) FROM history WHERE history.id = dead_letters.id) \
                 FROM dead_letters WHERE topic = ? AND log_partition = ? AND log_offset IN ",
            );
            for row in self.rows(sql.bind(topic).bind(partition).list(offsets))? {
                let found = (row.try_get(2)?, row.try_get::<i64, _>(3)? as usize);
                known.insert((topic, partition, row.try_get(0)?, row.try_get(1)?), found);
            }
        }
        Ok(known)
    }

    fn taken(&mut self, letters: &[Letter]) -> anyhow::Result<HashSet<i64>> {
        let ids: Vec<i64> = letters.iter().map(|letter| letter.id).filter(|&id| id > 0).collect();
        if ids.is_empty() {
            return Ok(HashSet::new());
        }
        let rows = self.rows(Sql::new("SELECT id FROM dead_letters WHERE id IN ").list(ids))?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }
}

fn row(id: i64, digest: i64, letter: &Letter) -> [Value; 16] {
    let summary = Summary::of(&letter.record);
    let text = |text: &Option<String>| short(text.as_deref().unwrap_or_default().as_bytes());
    let reason =
        [summary.reason.as_deref(), summary.detail.as_deref()].map(Option::unwrap_or_default).join("\n");
    [
        id.into(),
        0.into(),
        0.into(),
        letter.time.0.into(),
        (&*letter.topic).into(),
        letter.partition.into(),
        letter.offset.into(),
        digest.into(),
        (letter.record.as_bytes().len() as i64).into(),
        text(&summary.origin),
        text(&summary.group),
        text(&summary.cause),
        short(summary.exception.as_bytes()),
        short(Contract::of(&letter.record).bytes(Name::BusinessId).unwrap_or_default().trim_ascii()),
        short(letter.record.key().unwrap_or_default()),
        (&*reason.to_lowercase()).into(),
    ]
}

impl Archive {
    /// Deletes the letters that were redriven or discarded before `time`.
    pub(super) fn clear(&mut self, time: Time) -> anyhow::Result<()> {
        let old = Sql::new("SELECT id FROM dead_letters WHERE resolved_at > 0 AND resolved_at < ? LIMIT ?");
        let old = old.bind(time.0).bind(BATCH as i64);
        while !self.db.rows(old.clone())?.is_empty() {
            self.db.exclusively(|db| {
                let ids = db
                    .rows(old.clone())?
                    .iter()
                    .map(|row| row.try_get(0))
                    .collect::<Result<Vec<i64>, _>>()?;
                for table in ["dead_letters", "records", "history"].into_iter().filter(|_| !ids.is_empty()) {
                    db.run(
                        Sql::new("DELETE FROM ").then(table).then(" WHERE id IN ").list(ids.iter().copied()),
                    )?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
