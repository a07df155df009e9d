//! What the archive records of one batch: before it is written, and once its outcome is known.

use std::collections::BTreeMap;

use sea_query::{ExprTrait, Query};

use super::jobs::LockedJob;
use crate::protocol::time::Time;
use crate::server::ops::dead_letters::db::{BATCH, col, steps};
use crate::server::ops::dead_letters::letter::{Event, SENDING, State};
use crate::server::ops::dead_letters::selection::{Selected, Status};

impl LockedJob<'_> {
    /// Gives each letter the event, which is in doubt. No other redrive or discard takes them meanwhile.
    pub fn begin(&mut self, letters: &[Selected], event: &Event) -> anyhow::Result<()> {
        self.db.add_events(&Vec::from_iter(letters.iter().map(|&(id, step)| (id, step, event))))?;
        let ids = ids(letters);
        self.db.set_state(col("id").is_in(ids.iter().copied()), SENDING, Time(0))?;
        self.db.set_status(self.selection, Status::Pending, Status::Sending, &ids)
    }

    /// Kafka has these. Those that are not on their way or in doubt are passed over.
    pub fn confirm(&mut self, among: &[i64]) -> anyhow::Result<()> {
        for status in [Status::Sending, Status::InDoubt] {
            let letters = self.db.selected(self.selection, status, Some(among), BATCH)?;
            if letters.is_empty() {
                continue;
            }
            let (histories, mut alike) = (self.db.histories(&ids(&letters))?, BTreeMap::<_, Vec<i64>>::new());
            for &(id, step) in &letters {
                if let Some(event) = histories.get(&id).and_then(|history| history.get(step)) {
                    let json = serde_json::to_vec(&Event { in_doubt: false, ..event.clone() })?;
                    alike.entry((step as i64, event.time, json)).or_default().push(id);
                }
            }
            for ((step, time, json), ids) in alike {
                let (these, mut update) = (col("id").is_in(ids), Query::update());
                update.table("history").value("event", json).and_where(col("step").eq(step));
                self.db.rows(update.and_where(these.clone()))?;
                // An operator may have gone on with one that was in doubt.
                self.db.set_state(these.and(steps().eq(step + 1)), State::Redriven as i64, time)?;
            }
            let count = letters.len() as u64;
            self.job.handle_sent(count, if status == Status::InDoubt { count } else { 0 });
            self.db.unselect(self.selection, status, ids(&letters).into_iter())?;
        }
        Ok(())
    }

    /// Kafka may have these, or with `None` any that are on their way, since this time.
    pub fn doubt(&mut self, among: Option<&[i64]>, since: Time) -> anyhow::Result<()> {
        let ids = ids(&self.db.selected(self.selection, Status::Sending, among, BATCH)?);
        self.job.handle_doubt(ids.len() as u64, since);
        self.db.set_state(col("id").is_in(ids.iter().copied()), State::InDoubt as i64, Time(0))?;
        self.db.set_status(self.selection, Status::Sending, Status::InDoubt, &ids)
    }

    /// Kafka does not have this one, so it is as it was. With no `problem` of its own, it gets another turn.
    pub fn withdraw(&mut self, id: i64, problem: Option<String>) -> anyhow::Result<()> {
        let Some((_, step)) = self.db.selected(self.selection, Status::Sending, Some(&[id]), 1)?.pop() else {
            return Ok(());
        };
        self.db.delete("history", col("id").eq(id).and(col("step").gte(step as i64)))?;
        let last = self.db.histories(&[id])?.remove(&id).and_then(|mut history| history.pop());
        let (state, time) =
            last.map_or((State::Open, Time(0)), |event| (event.leads_to(), event.resolved_at()));
        self.db.set_state(col("id").eq(id), state as i64, time)?;
        let Some(problem) = problem else {
            return self.db.set_status(self.selection, Status::Sending, Status::Pending, &[id]);
        };
        self.job.counts.leave_open(id, problem);
        self.db.unselect(self.selection, Status::Sending, [id].into_iter())
    }
}

fn ids(letters: &[Selected]) -> Vec<i64> {
    letters.iter().map(|&(id, _)| id).collect()
}
