//! The letters of a preview, stored, so that an action touches those and no others.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use sea_query::{Condition, Expr, ExprTrait, Order, Query};
use sqlx::Row;

use super::db::{BATCH, BATCH_BYTES, Db, col, select, steps};
use super::letter::{Event, State};
use super::matching::is_selected;
use super::{Action, Archive, Filter, States, Stats};
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::time::Time;
use crate::server::engine::redrive_job::Counts;

/// How long a preview can be confirmed.
const PREVIEW_LASTS: Duration = Duration::from_secs(3600);
/// How long a redrive is kept at rest, however soon its letters are cleared.
const LEAST_KEPT: Duration = Duration::from_secs(86_400);
/// Of ids. A running redrive must get the write lock well within its lease.
const SELECTED_AT_ONCE: i64 = 50_000;

/// Of a selected letter. The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Pending = 0,
    Sending = 1,
    InDoubt = 2,
}

/// A letter's id, and the length of its history at the preview.
pub(super) type Selected = (i64, usize);

impl Archive {
    /// Keeps letters that die from now on out of the filter, so that work on it ends even while they keep coming.
    pub fn close(&mut self, filter: &mut Filter) -> anyhow::Result<()> {
        let newest = self.db.next_id()? - 1;
        filter.up_to = Some(filter.up_to.map_or(newest, |up_to| Ord::min(up_to, newest)));
        Ok(())
    }

    /// Stores which letters match now, and sets the filter's `preview` to that. It does nothing if that is set.
    pub fn select(&mut self, filter: &mut Filter) -> anyhow::Result<i64> {
        self.require_named(filter)?;
        if let Some(selection) = filter.preview {
            // These never change, so a letter that does not match them is of another filter's preview.
            let Filter { id, ids, origin, .. } = filter.clone();
            let named = self.conditions(&Filter { id, ids, origin, ..Filter::default().or_all() })?;
            let is_foreign = !named.is_empty()
                && !self
                    .distinct("origin", Condition::all().add(is_selected(selection)).add(named.not()))?
                    .is_empty();
            ensure!(!is_foreign, "that preview has letters that the filter's ids or origin do not match");
            return Ok(selection);
        }
        self.close(filter)?;
        // Every reader of JSON holds it exactly.
        let (selection, conditions) = (fastrand::i64(1..1 << 52), self.conditions(filter)?);
        let row = [
            ("selection", selection.into()),
            ("redrive", 0_i64.into()),
            ("active", 0_i64.into()),
            ("changed_at", clock::wall().0.into()),
            ("job", "".into()),
            ("options", "".into()),
        ];
        self.db.exclusively(|db| db.insert("retry_selections", [row]))?;
        let (mut letters, mut from) = (select("dead_letters", ["id"]), 0);
        letters.exprs([selection.into(), steps(), (Status::Pending as i64).into()]).cond_where(conditions);
        let first = |from: i64| {
            select("dead_letters", ["id"])
                .and_where(col("id").gte(from))
                .order_by("id", Order::Asc)
                .limit(1)
                .take()
        };
        while let Some(start) = self.db.numbers(&first(from))?.pop().filter(|&id| Some(id) <= filter.up_to) {
            from = start + SELECTED_AT_ONCE;
            let (some, mut insert) =
                (letters.clone().and_where(col("id").between(start, from - 1)).take(), Query::insert());
            insert
                .into_table("retry_selected")
                .columns(["id", "selection", "steps", "status"])
                .select_from(some)?;
            self.db.exclusively(|db| db.rows(&insert))?;
        }
        Ok(*filter.preview.insert(selection))
    }

    /// Refuses a filter that names an origin, a letter or a preview beyond the view.
    pub fn require_named(&mut self, filter: &Filter) -> anyhow::Result<()> {
        if self.view.rights.sees_all() {
            return Ok(());
        }
        let ids = Vec::from_iter(filter.ids.iter().copied().chain(filter.id).take(BATCH));
        let named = Condition::any().add(col("id").is_in(ids)).add_option(filter.preview.map(is_selected));
        for origin in self.distinct("origin", named)? {
            self.view.require(&origin, "those dead letters")?;
        }
        Ok(filter.origin.iter().try_for_each(|origin| self.view.require(origin.trim(), origin))?)
    }

    /// What an action would touch.
    pub fn preview(&mut self, filter: &mut Filter) -> anyhow::Result<Stats> {
        self.select(filter)?;
        self.stats(&filter.selected())
    }

    /// Forgets a preview, unless it has become a redrive.
    pub fn abandon(&mut self, filter: &Filter) -> anyhow::Result<()> {
        let Some(selection) = filter.preview else { return Ok(()) };
        self.forget(col("selection").eq(selection).and(col("redrive").eq(0_i64)))
    }

    /// Forgets old previews, and the redrives that have been at rest since `time`.
    pub(super) fn clear_selections(&mut self, time: Time) -> anyhow::Result<()> {
        let (now, changed) = (clock::wall(), || col("changed_at"));
        let preview = col("redrive").eq(0_i64).and(changed().lt((now - PREVIEW_LASTS).0));
        self.forget(preview.or(col("active").eq(0_i64).and(changed().lt(Ord::min(time, now - LEAST_KEPT).0))))
    }

    fn forget(&mut self, which: Expr) -> anyhow::Result<()> {
        let next = select("retry_selections", ["selection"]).and_where(which).limit(1).take();
        while !self.db.rows(&next)?.is_empty() {
            self.db.exclusively(|db| {
                for selection in db.numbers(&next)? {
                    db.delete("retry_selected", col("selection").eq(selection))?;
                    db.delete("retry_selections", col("selection").eq(selection))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn discard(
        &mut self,
        filter: &mut Filter,
        note: &AuditNote,
        report: impl FnMut(&Counts) -> bool,
    ) -> anyhow::Result<(Counts, bool)> {
        let state = filter.state_for(Action::Discard)?;
        note.check()?;
        self.work_through(filter, report, |db, selection, counts| {
            let event = Event::new(Action::Discard, note.clone(), clock::wall());
            let letters = db.next_selected(selection, state, BATCH, counts)?;
            db.record(&Vec::from_iter(letters.iter().map(|&(id, step)| (id, step, &event))))?;
            counts.done += letters.len() as u64;
            db.unselect(selection, Status::Pending, letters.iter().map(|&(id, _)| id))
        })
    }

    /// Has `batch` take letters from the filter's selection, under the write lock, for as long as `report`
    /// returns true. Returns whether every letter has had its turn.
    pub(super) fn work_through(
        &mut self,
        filter: &mut Filter,
        mut report: impl FnMut(&Counts) -> bool,
        batch: impl Fn(&mut Db, i64, &mut Counts) -> anyhow::Result<()>,
    ) -> anyhow::Result<(Counts, bool)> {
        let selection = self.select(filter)?;
        let mut counts = Counts { total: self.db.unconfirmed(selection)?, ..Counts::default() };
        let mut has_more = true;
        while has_more && report(&counts) {
            let before = counts.handled();
            self.db.exclusively(|db| {
                db.check_unconfirmed(selection).and_then(|()| batch(db, selection, &mut counts))
            })?;
            has_more = (before + 1..counts.total).contains(&counts.handled());
        }
        self.abandon(filter)?;
        Ok((counts, !has_more))
    }
}

impl Filter {
    /// The letters of its preview if it has one, whatever has become of them. They need not be matched again.
    pub(super) fn selected(&self) -> Filter {
        match self.preview {
            Some(_) => Filter { preview: self.preview, state: Some(States::All), ..Filter::default() },
            None => self.clone(),
        }
    }
}

impl Db {
    /// How many letters a preview has, if it can still be confirmed.
    pub(super) fn unconfirmed(&mut self, selection: i64) -> anyhow::Result<u64> {
        self.check_unconfirmed(selection)?;
        let mut count = select("retry_selected", []);
        Ok(self.numbers(count.expr(col("id").count()).and_where(col("selection").eq(selection)))?[0] as u64)
    }

    fn check_unconfirmed(&mut self, selection: i64) -> anyhow::Result<()> {
        let of_it = col("selection").eq(selection);
        let Some(redrive) = self.numbers(select("retry_selections", ["redrive"]).and_where(of_it))?.pop()
        else {
            bail!("that preview has been used or is over an hour old; make a new one")
        };
        ensure!(redrive == 0, "that preview has been confirmed already, as redrive {redrive}");
        Ok(())
    }

    /// Of the next `limit` letters, those that are in `state` and as they were at the preview. The others are
    /// counted as skipped. It needs the write lock.
    pub(super) fn next_selected(
        &mut self,
        selection: i64,
        state: State,
        limit: usize,
        counts: &mut Counts,
    ) -> anyhow::Result<Vec<Selected>> {
        let next = self.selected(selection, Status::Pending, None, limit.min(BATCH))?;
        let mut query = select("dead_letters", ["id", "size"]);
        query.expr(steps()).and_where(col("id").is_in(next.iter().map(|&(id, _)| id)));
        let mut sizes = HashMap::new();
        for row in self.rows(query.and_where(col("state").eq(state as i64)))? {
            let letter: Selected = (row.try_get(0)?, row.try_get::<i64, _>(2)? as usize);
            sizes.insert(letter, row.try_get::<i64, _>(1)? as usize);
        }
        let (mut unchanged, changed): (Vec<_>, Vec<_>) =
            next.into_iter().partition(|it| sizes.contains_key(it));
        counts.skipped += changed.len() as u64;
        self.unselect(selection, Status::Pending, changed.iter().map(|&(id, _)| id))?;
        let mut bytes = 0;
        unchanged.retain(|letter| {
            bytes += sizes[letter];
            bytes - sizes[letter] < BATCH_BYTES
        });
        Ok(unchanged)
    }

    /// In the order of their ids.
    pub(super) fn selected(
        &mut self,
        selection: i64,
        status: Status,
        among: Option<&[i64]>,
        limit: usize,
    ) -> anyhow::Result<Vec<Selected>> {
        let mut query = select("retry_selected", ["id", "steps"]);
        query.and_where(with_status(selection, status)).order_by("id", Order::Asc).limit(limit as u64);
        let rows =
            self.rows(query.and_where_option(among.map(|ids| col("id").is_in(ids.iter().copied()))))?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<i64, _>(1)? as usize))).collect()
    }

    pub(super) fn set_status(
        &mut self,
        selection: i64,
        from: Status,
        to: Status,
        ids: &[i64],
    ) -> anyhow::Result<()> {
        let which = with_status(selection, from).and(col("id").is_in(ids.iter().copied()));
        self.rows(Query::update().table("retry_selected").value("status", to as i64).and_where(which))
            .map(drop)
    }

    pub(super) fn unselect(
        &mut self,
        selection: i64,
        status: Status,
        ids: impl ExactSizeIterator<Item = i64>,
    ) -> anyhow::Result<()> {
        if ids.len() == 0 {
            return Ok(());
        }
        self.delete("retry_selected", with_status(selection, status).and(col("id").is_in(ids)))
    }
}

fn with_status(selection: i64, status: Status) -> Expr {
    col("selection").eq(selection).and(col("status").eq(status as i64))
}
