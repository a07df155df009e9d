//! Deleting the letters that have been kept long enough.

use sea_query::{Expr, ExprTrait};
use tracing::warn;

use super::Archive;
use super::db::{BATCH, col, select};
use super::letter::State;
use crate::protocol::time::Time;
use crate::server::engine::config::ArchiveConfig;

impl Archive {
    pub(super) fn clear(&mut self, config: &ArchiveConfig, now: Time) -> anyhow::Result<()> {
        let long_ago = now - config.keep_resolved;
        self.delete(
            col("resolved_at").between(1_i64, long_ago.0 - 1).and(is_in_no_redrive("job.redrive > 0")),
        )?;
        if let Some(keep_open) = config.keep_open {
            let is_open = col("state").is_in([State::Open as i64, State::InDoubt as i64]);
            let is_old = col("died_at").lt((now - keep_open).0);
            let count = self.delete(is_open.and(is_old).and(is_in_no_redrive("job.active = 1")))?;
            if count > 0 {
                warn!(
                    count,
                    "open dead letters were deleted from the archive, because they are older than keep_open"
                );
            }
        }
        self.clear_selections(long_ago)
    }

    fn delete(&mut self, which: Expr) -> anyhow::Result<usize> {
        let (next, mut count) =
            (select("dead_letters", ["id"]).and_where(which).limit(BATCH as u64).take(), 0);
        while !self.db.rows(&next)?.is_empty() {
            count += self.db.exclusively(|db| {
                let ids = db.numbers(&next)?;
                db.erase_in_jobs(&ids, &Default::default())?;
                for table in ["dead_letters", "records", "history", "retry_links", "retry_reveals"] {
                    db.delete(table, col("id").is_in(ids.clone()))?;
                }
                Ok(ids.len())
            })?;
        }
        Ok(count)
    }
}

/// Whether no such `job` has yet to give the letter its turn.
fn is_in_no_redrive(job: &str) -> Expr {
    Expr::cust(format!(
        "NOT EXISTS (SELECT 1 FROM retry_selections AS job JOIN retry_selected AS letter \
         ON letter.selection = job.selection WHERE {job} AND letter.status = 0 AND letter.id = dead_letters.id)"
    ))
}
