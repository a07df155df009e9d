//! The jobs in the archive.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use sea_query::{Expr, ExprTrait, Order, Query};
use serde::{Deserialize, Serialize};
use sqlx::Row;

use crate::kafka::clock;
use crate::server::engine::redrive_job::{Job, JobState};
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::db::{BATCH, Db, col, select, text};
use crate::server::ops::dead_letters::letter::{ERASED, State};
use crate::server::ops::dead_letters::{Archive, Bytes};
use crate::server::ops::view::NotAllowed;

/// What a job does to each letter. This is a stored format, as JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Options {
    /// That of its letters at the preview.
    pub state: State,
    pub drop_expiry: bool,
    pub to: Option<String>,
    pub value: Option<Bytes>,
}

/// A job under the write lock.
pub(super) struct LockedJob<'a> {
    pub db: &'a mut Db,
    pub selection: i64,
    pub job: Job,
}

impl Options {
    pub fn for_routing(self) -> RedriveOptions {
        RedriveOptions { drop_expiry: self.drop_expiry, to: self.to, value: self.value.map(|value| value.0) }
    }
}

impl Archive {
    /// Tells it from every other archive, even from one that has imported its letters.
    pub fn id(&mut self) -> anyhow::Result<String> {
        let row = self.db.rows(&select("retry_archive", ["archive_id"]))?.pop();
        text(&row.context("the table `retry_archive` is empty")?, 0)
    }

    pub fn job(&mut self, id: i64) -> anyhow::Result<Job> {
        let (_, job) = self.db.job(id)?;
        let is_within = self.view.rights.sees_each(job.origins.as_deref());
        ensure!(is_within, NotAllowed(format!("your role and origins do not allow this for redrive {id}")));
        Ok(job)
    }

    /// Newest first.
    pub fn jobs(&mut self, limit: usize) -> anyhow::Result<Vec<Job>> {
        let (mut found, mut before) = (Vec::new(), i64::MAX);
        while found.len() < limit {
            let page = self.db.jobs(col("redrive").between(1_i64, before - 1), BATCH)?;
            let Some((_, last)) = page.last() else { break };
            before = last.id;
            found.extend(
                page.into_iter()
                    .map(|it| it.1)
                    .filter(|job| self.view.rights.sees_each(job.origins.as_deref())),
            );
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Those that may change without an operator, oldest first.
    pub fn active_jobs(&mut self) -> anyhow::Result<Vec<Job>> {
        let active = self.db.jobs(col("active").eq(1_i64), i32::MAX as usize)?;
        Ok(active.into_iter().rev().map(|(_, job)| job).collect())
    }

    pub fn change_job(&mut self, id: i64, change: impl FnOnce(&mut Job)) -> anyhow::Result<Job> {
        self.job(id)?;
        self.with_job(id, |locked| {
            change(&mut locked.job);
            Ok(locked.job.clone())
        })
    }

    /// Stores what `work` makes of it. If its runner has gone, its batch is first put in doubt.
    pub(super) fn with_job<T>(
        &mut self,
        id: i64,
        work: impl FnOnce(&mut LockedJob<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.db.exclusively(|db| {
            let (selection, job) = db.job(id)?;
            let mut locked = LockedJob { db, selection, job };
            if let Some(since) = locked.job.expire(clock::wall()) {
                locked.doubt(None, since)?;
            }
            let result = work(&mut locked)?;
            locked.store(None)?;
            Ok(result)
        })
    }
}

impl LockedJob<'_> {
    pub fn store(&mut self, options: Option<&Options>) -> anyhow::Result<()> {
        let mut update = Query::update();
        update.table("retry_selections").and_where(col("selection").eq(self.selection)).values([
            ("redrive", self.job.id.into()),
            ("active", i64::from(self.job.is_active()).into()),
            ("changed_at", clock::wall().0.into()),
            ("job", serde_json::to_vec(&self.job)?.into()),
        ]);
        if let Some(options) = options {
            update.value("options", serde_json::to_vec(options)?);
        } else if self.job.state == JobState::Finished {
            // A repair's value must not outlast its letter.
            update.value("options", "");
        }
        self.db.rows(&update).map(drop)
    }
}

impl Db {
    /// Takes out what the jobs say of these letters, which those `redrives` have sent. It needs the write lock.
    pub(in super::super) fn erase_in_jobs(
        &mut self,
        letters: &[i64],
        redrives: &BTreeSet<i64>,
    ) -> anyhow::Result<()> {
        let mut query = select("retry_selected", ["selection"]);
        let waiting = self.numbers(query.distinct().and_where(col("id").is_in(letters.iter().copied())))?;
        for (selection, mut job) in self.jobs(col("redrive").gt(0_i64), i32::MAX as usize)? {
            let problems = job.counts.problems.iter_mut().filter(|it| letters.contains(&it.id));
            let had_problem = problems.map(|it| it.problem = ERASED.to_owned()).count() > 0;
            let is_only_letter = job.counts.total == 1
                && (had_problem || redrives.contains(&job.id) || waiting.contains(&selection));
            let mut options = None;
            if is_only_letter {
                job.note.reason.clear();
                options = self.options(job.id)?.map(|options| Options { value: None, ..options });
            }
            if had_problem || is_only_letter {
                LockedJob { db: self, selection, job }.store(options.as_ref())?;
            }
        }
        Ok(())
    }

    /// `None` once the job has finished.
    pub(super) fn options(&mut self, id: i64) -> anyhow::Result<Option<Options>> {
        let row = self.rows(select("retry_selections", ["options"]).and_where(col("redrive").eq(id)))?.pop();
        let json = row.map(|row| row.try_get::<Vec<u8>, _>(0)).transpose()?.filter(|json| !json.is_empty());
        Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    fn job(&mut self, id: i64) -> anyhow::Result<(i64, Job)> {
        let found = if id > 0 { self.jobs(col("redrive").eq(id), 1)?.pop() } else { None };
        found.with_context(|| format!("the archive has no redrive {id}"))
    }

    fn jobs(&mut self, which: Expr, limit: usize) -> anyhow::Result<Vec<(i64, Job)>> {
        let mut query = select("retry_selections", ["selection", "job"]);
        let rows = self.rows(query.and_where(which).order_by("redrive", Order::Desc).limit(limit as u64))?;
        let job =
            |json: Vec<u8>| serde_json::from_slice(&json).context("a redrive is damaged in the archive");
        rows.iter().map(|row| Ok((row.try_get(0)?, job(row.try_get(1)?)?))).collect()
    }
}
