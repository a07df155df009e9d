//! Putting letters into the archive, each once.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::ensure;
use sea_query::{Expr, ExprTrait, Query};
use serde::Serialize;
use sqlx::Row;

use super::DeadLetter;
use super::db::{BATCH, BATCH_BYTES, Db, col, select, short, steps};
use super::letter::{Event, SENDING, State};
use crate::protocol::headers::{Contract, Name};
use crate::protocol::time::Time;
use crate::server::ops::mask::Mask;
use crate::server::ops::schemas::Schemas;

const SENT: i64 = State::Redriven as i64;
const GONE: i64 = State::Erased as i64;

/// Letters that are stored in one transaction.
#[derive(Default)]
pub struct Batch {
    letters: Vec<DeadLetter>,
    bytes: usize,
}

impl Batch {
    /// Returns whether it is full.
    pub fn push(&mut self, letter: DeadLetter) -> bool {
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
    /// Of those updated: another archive has erased them, and so they were erased here.
    pub erased: u64,
}

impl std::ops::AddAssign for Stored {
    fn add_assign(&mut self, other: Stored) {
        self.added += other.added;
        self.updated += other.updated;
        self.unchanged += other.unchanged;
        self.erased += other.erased;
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
        let mut next_id = letters.iter().map(|letter| letter.id + 1).fold(first_id, Ord::max);
        let (mut stored, mut added, mut events) = (Stored::default(), Vec::new(), Vec::new());
        let (mut erasures, mut reveals) = (Vec::new(), Vec::new());
        for letter in letters {
            let (digest, state) = (letter.digest(), letter.state() as i64);
            let identity = (&*letter.topic, letter.partition, letter.offset, digest);
            let (id, steps) = match known.get(&identity) {
                Some(&(.., GONE)) => {
                    stored.unchanged += 1;
                    continue;
                }
                Some(&(id, steps, own)) if state == GONE => {
                    ensure!(
                        own != SENDING,
                        "dead letter {id} cannot be erased while a redrive is sending it; run this again"
                    );
                    (stored.updated, stored.erased) = (stored.updated + 1, stored.erased + 1);
                    erasures.extend(letter.history.last().map(|event| (id, event)));
                    known.insert(identity, (id, steps + 1, GONE));
                    continue;
                }
                // Another archive has sent it, which counts for more than whatever this one did.
                Some(&(id, steps, own)) if steps >= letter.history.len() && state == SENT && own != SENT => {
                    stored.updated += 1;
                    events.extend(letter.history.last().map(|event| (id, steps, event)));
                    known.insert(identity, (id, steps + 1, SENT));
                    continue;
                }
                Some(&(_, steps, _)) if steps >= letter.history.len() => {
                    stored.unchanged += 1;
                    continue;
                }
                Some(&(id, steps, _)) => {
                    stored.updated += 1;
                    (id, steps)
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
            known.insert(identity, (id, letter.history.len(), state));
            events
                .extend(letter.history.iter().enumerate().skip(steps).map(|(step, event)| (id, step, event)));
        }
        for letter in letters.iter().filter(|letter| !letter.reveals.is_empty()) {
            let (id, _, state) = known[&(&*letter.topic, letter.partition, letter.offset, letter.digest())];
            // Those of an older export have reasons that have since been erased.
            let is_wanted = state != GONE || letter.erased.is_some();
            reveals.extend(letter.reveals.iter().filter(|_| is_wanted).map(|reveal| (id, reveal)));
        }
        if !dry_run {
            self.insert("dead_letters", added.iter().map(|&(id, digest, letter)| row(id, digest, letter)))?;
            let records = added.iter().map(|&(id, _, letter)| (id, letter.record.as_bytes()));
            self.insert("records", records.map(|(id, bytes)| [("id", id.into()), ("record", bytes.into())]))?;
            self.link(added.iter().map(|&(id, _, letter)| (id, letter)))?;
            self.record(&events)?;
            erasures.into_iter().try_for_each(|(id, event)| self.erase(&[id], event))?;
            self.add_reveals(&reveals)?;
            // So that no two redrives in the histories have one number.
            if let Some(last) = events.iter().filter_map(|(.., event)| event.redrive).max() {
                let mut next = Query::update();
                next.table("retry_archive").value("next_redrive", last + 1);
                self.rows(next.and_where(col("next_redrive").lte(last)))?;
            }
            self.rows(Query::update().table("archive").value("next_id", next_id))?;
        }
        Ok(stored)
    }

    /// Adds events, each with its letter's id and its place in that letter's history.
    pub(super) fn add_events(&mut self, events: &[(i64, usize, &Event)]) -> anyhow::Result<()> {
        let rows = events.iter().map(|&(id, step, event)| {
            let json = serde_json::to_vec(event).expect("it is text and numbers");
            [("id", id.into()), ("step", (step as i64).into()), ("event", json.into())]
        });
        self.insert("history", rows)
    }

    /// The same, and gives each letter the state that they lead to.
    pub(super) fn record(&mut self, events: &[(i64, usize, &Event)]) -> anyhow::Result<()> {
        self.add_events(events)?;
        for run in events.chunk_by(|(.., a), (.., b)| (a.leads_to(), a.time) == (b.leads_to(), b.time)) {
            let ((.., event), ids) = (run[0], col("id").is_in(run.iter().map(|&(id, ..)| id)));
            self.set_state(ids, event.leads_to() as i64, event.resolved_at())?;
        }
        Ok(())
    }

    pub(super) fn set_state(&mut self, which: Expr, state: i64, resolved_at: Time) -> anyhow::Result<()> {
        let values = [("state", state.into()), ("resolved_at", resolved_at.0.into())];
        self.rows(Query::update().table("dead_letters").values(values).and_where(which)).map(drop)
    }

    /// The id of each letter that is stored already, the length of its history, and its state.
    fn known<'a>(
        &mut self,
        letters: &'a [DeadLetter],
    ) -> anyhow::Result<HashMap<Identity<'a>, (i64, usize, i64)>> {
        let mut logs = BTreeMap::<_, Vec<i64>>::new();
        for letter in letters {
            logs.entry((&*letter.topic, letter.partition)).or_default().push(letter.offset);
        }
        let mut known = HashMap::new();
        for ((topic, partition), offsets) in logs {
            let mut query = select("dead_letters", ["log_offset", "digest", "id"]);
            query.expr(steps()).column("state");
            query.and_where(col("topic").eq(topic)).and_where(col("log_partition").eq(partition));
            for row in self.rows(query.and_where(col("log_offset").is_in(offsets)))? {
                let found = (row.try_get(2)?, row.try_get::<i64, _>(3)? as usize, row.try_get(4)?);
                known.insert((topic, partition, row.try_get(0)?, row.try_get(1)?), found);
            }
        }
        Ok(known)
    }

    fn taken(&mut self, letters: &[DeadLetter]) -> anyhow::Result<HashSet<i64>> {
        let ids: Vec<i64> = letters.iter().map(|letter| letter.id).filter(|&id| id > 0).collect();
        if ids.is_empty() {
            return Ok(HashSet::new());
        }
        Ok(self
            .numbers(select("dead_letters", ["id"]).and_where(col("id").is_in(ids)))?
            .into_iter()
            .collect())
    }
}

fn row(id: i64, digest: i64, letter: &DeadLetter) -> [(&'static str, Expr); 16] {
    let [origin, group, cause, exception, reason] =
        letter.summary(Mask::NONE, &Schemas::new(None)).columns().map(|(name, bytes)| (name, bytes.into()));
    let business_id = Contract::of(&letter.record).bytes(Name::BusinessId).unwrap_or_default();
    [
        ("id", id.into()),
        ("state", 0_i64.into()),
        ("resolved_at", 0_i64.into()),
        ("died_at", letter.time.0.into()),
        ("topic", (&letter.topic).into()),
        ("log_partition", letter.partition.into()),
        ("log_offset", letter.offset.into()),
        ("digest", digest.into()),
        ("size", (letter.record.as_bytes().len() as i64).into()),
        ("business_id", short(business_id.trim_ascii()).into()),
        ("record_key", short(letter.record.key().unwrap_or_default()).into()),
        origin,
        group,
        cause,
        exception,
        reason,
    ]
}
