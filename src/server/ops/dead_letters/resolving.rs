//! Changing the state of dead letters, each once, however many people try at the same time.

use std::collections::HashSet;

use sea_query::ExprTrait;
use serde::Serialize;
use sqlx::Row;

use super::db::{col, select};
use super::letter::Event;
use super::{Action, Archive, DeadLetter, Filter, Order, Stats};
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;

const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Default, Serialize)]
pub struct Progress {
    pub done: u64,
    /// Letters that could not be sent, and are as they were.
    pub left_open: u64,
    /// The first few of those.
    pub problems: Vec<Problem>,
    /// False until every letter has had its turn.
    pub finished: bool,
}

#[derive(Clone, Serialize)]
pub struct Problem {
    pub id: i64,
    pub problem: String,
}

impl Progress {
    pub(super) fn leave_open(&mut self, letter: &DeadLetter, problem: String) {
        self.left_open += 1;
        self.problems
            .extend((self.problems.len() < MAX_PROBLEMS).then_some(Problem { id: letter.id, problem }));
    }
}

impl Archive {
    /// Keeps letters that die from now on out of the filter, so that work on it ends even while they keep coming.
    pub fn close(&mut self, filter: &mut Filter) -> anyhow::Result<()> {
        let newest = self.db.next_id()? - 1;
        filter.up_to = Some(filter.up_to.map_or(newest, |up_to| Ord::min(up_to, newest)));
        Ok(())
    }

    /// What an action would touch. It closes the filter, so that the action touches nothing else.
    pub fn preview(&mut self, filter: &mut Filter) -> anyhow::Result<Stats> {
        self.close(filter)?;
        self.stats(filter)
    }

    /// Gives `act` the letters that nobody else has resolved meanwhile, and records `event` for
    /// those that it returns. The write lock is held throughout, and a crash lets go of it.
    pub(super) fn resolve<'a>(
        &mut self,
        letters: &'a [DeadLetter],
        event: &Event,
        act: impl FnOnce(Vec<&'a DeadLetter>) -> Vec<&'a DeadLetter>,
    ) -> anyhow::Result<u64> {
        self.db.exclusively(|db| {
            let ids = col("id").is_in(letters.iter().map(|letter| letter.id));
            let states = db.rows(select("dead_letters", ["id", "state"]).and_where(ids))?;
            let states = states.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
            let states: HashSet<(i64, i64)> = states.collect::<sqlx::Result<_>>()?;
            let goal = event.action.leads_to();
            // Its history is read after its id, so it may have been resolved before it was loaded.
            let untouched = |letter: &&DeadLetter| {
                ![goal, Action::Redrive.leads_to()].contains(&letter.state())
                    && states.contains(&(letter.id, letter.state() as i64))
            };
            let done = act(letters.iter().filter(untouched).collect());
            db.record(
                &done.iter().map(|letter| (letter.id, letter.history.len(), event)).collect::<Vec<_>>(),
            )?;
            Ok(done.len() as u64)
        })
    }
}

/// Goes on for as long as `report` returns true.
pub fn discard(
    archive: &mut Archive,
    filter: &Filter,
    note: &AuditNote,
    mut report: impl FnMut(&Progress) -> bool,
) -> anyhow::Result<Progress> {
    filter.check_for(Action::Discard)?;
    note.check()?;
    let (mut cursor, mut progress) = (filter.cursor(Order::OldestFirst, usize::MAX), Progress::default());
    while let Some(letters) = archive.next(&mut cursor)? {
        if !report(&progress) {
            return Ok(progress);
        }
        let event = Event { action: Action::Discard, time: clock::wall(), note: note.clone(), sent: None };
        if !letters.is_empty() {
            progress.done += archive.resolve(&letters, &event, |letters| letters)?;
        }
    }
    Ok(Progress { finished: true, ..progress })
}
