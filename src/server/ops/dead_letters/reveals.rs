//! Showing a letter without its mask, which is recorded first.

use std::collections::BTreeMap;

use anyhow::Context;

use super::db::Db;
use super::letter::Reveal;
use super::{Archive, DeadLetter};
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;

impl Archive {
    /// The letter, to be shown as it is. Without a mask there is nothing to record.
    pub fn reveal(&mut self, id: i64, note: AuditNote) -> anyhow::Result<DeadLetter> {
        note.check()?;
        let letter = self.letter(id)?;
        if !self.view.has_mask() || letter.erased.is_some() {
            return Ok(letter);
        }
        let reveal = Reveal { time: clock::wall(), note };
        let recorded = self.db.exclusively(|db| db.add_reveals(&[(id, &reveal)]));
        recorded.context("the letter is not shown, because that could not be recorded")?;
        self.letter(id)
    }
}

impl Db {
    /// Those that a letter has already are passed over. It needs the write lock.
    pub(super) fn add_reveals(&mut self, reveals: &[(i64, &Reveal)]) -> anyhow::Result<()> {
        if reveals.is_empty() {
            return Ok(());
        }
        let mut ids = Vec::from_iter(reveals.iter().map(|&(id, _)| id));
        ids.dedup();
        let (mut known, mut rows): (BTreeMap<_, Vec<Reveal>>, _) = (self.reveals(&ids)?, Vec::new());
        for &(id, reveal) in reveals {
            let known = known.entry(id).or_default();
            if !known.contains(reveal) {
                let step = known.len() as i64;
                rows.push([
                    ("id", id.into()),
                    ("step", step.into()),
                    ("reveal", serde_json::to_vec(reveal)?.into()),
                ]);
                known.push(reveal.clone());
            }
        }
        self.insert("retry_reveals", rows)
    }
}
