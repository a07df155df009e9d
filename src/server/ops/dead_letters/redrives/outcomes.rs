//! What came of each redrive, as far as the tiers and the archive show it.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::ensure;
use sea_query::{Expr, ExprTrait};
use serde::Serialize;
use utoipa::ToSchema;

use crate::kafka::router::Cluster;
use crate::kafka::{clock, lock};
use crate::protocol::audit_note::AuditNote;
use crate::protocol::record::Record;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::redrive_job::{Counts, Job, JobState, Problem};
use crate::server::ops::dead_letters::Archive;
use crate::server::ops::dead_letters::db::{col, select};
use crate::server::ops::dead_letters::selection::Status;
use crate::server::ops::held::HeldStatus;
use crate::server::ops::status::{self, Depth};

const HAS_NO_LATER_EVENT: &str =
    "steps + 1 = (SELECT COUNT(*) FROM history WHERE history.id = retry_selected.id)";

/// How far a redrive or a discard is.
#[derive(Default, Serialize, ToSchema)]
pub struct Progress {
    #[serde(flatten)]
    pub counts: Counts,
    /// False until every letter has had its turn.
    pub finished: bool,
    pub redrive: Option<i64>,
}

impl Progress {
    pub fn of(job: &Job) -> Progress {
        Progress {
            counts: job.counts.clone(),
            finished: job.state == JobState::Finished,
            redrive: Some(job.id),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = RedriveOutcome)]
pub struct Outcome {
    pub id: i64,
    /// `running`, `waiting` for a process to run it, `stopped` or `finished`.
    pub state: &'static str,
    pub started: Time,
    #[serde(flatten)]
    pub note: AuditNote,
    pub rate: u32,
    pub total: u64,
    pub sent: u64,
    /// Of those sent. Null if the tiers were not read to their ends.
    pub retrying: Option<u64>,
    pub died_again: u64,
    pub in_doubt: u64,
    /// They were in doubt, and an operator has since redriven or discarded them.
    pub doubts_closed: u64,
    pub skipped: u64,
    pub left_open: u64,
    /// They have not had their turn.
    pub remaining: u64,
    pub problems: Vec<Problem>,
    /// Why it stopped by itself.
    pub trouble: Option<String>,
    /// Of its letters, and the one that a repair sends to. Null if there are too many.
    pub origins: Option<Vec<String>>,
}

/// By redrive, the letters that are in a tier or held.
pub struct Retrying(HashMap<i64, HashSet<i64>>);

impl Retrying {
    pub fn read(
        archive: &str,
        time: Duration,
        config: &Config,
        cluster: &Cluster,
    ) -> anyhow::Result<Retrying> {
        let found = Mutex::new(HashMap::<i64, HashSet<i64>>::new());
        let note = |record: &Record| {
            if let Some(mark) = RedriveMark::of(record).filter(|mark| mark.archive == archive) {
                lock(&found).entry(mark.redrive).or_default().insert(mark.letter);
            }
        };
        let tiers =
            status::status(config, cluster, Depth { time, records: u64::MAX }, &|_, it| note(&it.record))?;
        let held = HeldStatus::read(cluster, &config.names, time, Some(&|fetched| note(&fetched.record)))?;
        ensure!(tiers.iter().all(|tier| tier.exists), "a tier does not exist or may not be seen");
        ensure!(
            tiers.iter().all(|tier| tier.is_exact()) && held.is_none_or(|held| held.exact),
            "the tiers were not read to their ends; raise --timeout"
        );
        Ok(Retrying(found.into_inner()?))
    }
}

impl Archive {
    fn still_in_doubt(&mut self, redrive: i64) -> anyhow::Result<u64> {
        let selection =
            select("retry_selections", ["selection"]).and_where(col("redrive").eq(redrive)).take();
        let mut count = select("retry_selected", []);
        count.expr(col("id").count()).and_where(col("selection").in_subquery(selection));
        count.and_where(col("status").eq(Status::InDoubt as i64)).and_where(Expr::cust(HAS_NO_LATER_EVENT));
        Ok(self.db.numbers(&count)?[0] as u64)
    }

    pub fn outcome(&mut self, job: Job, retrying: Option<&Retrying>) -> anyhow::Result<Outcome> {
        let (state, remaining) = (job.state_name(clock::wall()), job.counts.total - job.counts.handled());
        let Job { id, note, started, rate, trouble, mut counts, origins, .. } = job;
        let is_operator = self.view.rights.as_operator().sees_each(origins.as_deref());
        let view = if is_operator { self.view.as_operator() } else { self.view.clone() };
        counts
            .problems
            .iter_mut()
            .for_each(|it| it.problem = view.strictest_mask().failure_text(&it.problem));
        let in_doubt =
            if counts.in_doubt > 0 { Ord::min(self.still_in_doubt(id)?, counts.in_doubt) } else { 0 };
        Ok(Outcome {
            id,
            state,
            started,
            note: note.shown(),
            rate: rate.get(),
            total: counts.total,
            sent: counts.done,
            retrying: retrying.map(|Retrying(all)| all.get(&id).map_or(0, |letters| letters.len() as u64)),
            died_again: self.died_again(id)?,
            in_doubt,
            doubts_closed: counts.in_doubt - in_doubt,
            skipped: counts.skipped,
            left_open: counts.left_open,
            remaining,
            problems: counts.problems,
            trouble,
            origins,
        })
    }
}
