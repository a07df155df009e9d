//! Runs the archive's redrives that no process runs, on threads that routing never waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::engine::redrive_job::{JobState, Wish};
use crate::server::ops::dead_letters::{ArchivePool, Runner};

const POLL: Duration = Duration::from_secs(2);
/// Each has a thread, two producers and a connection to the archive. Further ones wait.
const MAX_JOBS: usize = 8;

#[derive(Clone)]
pub struct Redriver {
    pub config: watch::Receiver<Arc<Config>>,
    pub cluster: Cluster,
    pub pool: Arc<ArchivePool>,
    pub stopping: CancellationToken,
}

impl Redriver {
    /// `started` tells of a new job. It returns once it is stopping and each batch in hand is recorded.
    pub async fn run(self, started: Arc<Notify>) {
        let mut running = HashMap::<i64, JoinHandle<()>>::new();
        let adopt = async {
            loop {
                let redriver = self.clone();
                let waiting = spawn_blocking(move || redriver.waiting()).await.map_err(Into::into).flatten();
                running.retain(|_, thread| !thread.is_finished());
                // The archiver says so if the archive is down.
                for id in
                    waiting.inspect_err(|error| debug!("no redrive was read: {error:#}")).unwrap_or_default()
                {
                    if running.len() < MAX_JOBS {
                        let redriver = self.clone();
                        running.entry(id).or_insert_with(|| spawn_blocking(move || redriver.attend(id)));
                    }
                }
                tokio::time::timeout(POLL, started.notified()).await.ok();
            }
        };
        self.stopping.run_until_cancelled(adopt).await;
        for thread in running.into_values() {
            thread.await.ok();
        }
    }

    fn waiting(&self) -> anyhow::Result<Vec<i64>> {
        let config = self.config.borrow().clone();
        let jobs = config.archive.named.then(|| self.pool.take(&config)?.active_jobs()).transpose()?;
        let waiting = jobs
            .into_iter()
            .flatten()
            .filter(|it| it.state == JobState::Running && !it.has_runner(clock::wall()));
        Ok(waiting.map(|job| job.id).collect())
    }

    fn attend(&self, redrive: i64) {
        let config = self.config.borrow().clone();
        // A reload may have changed what is allowed, so the job is then taken up afresh.
        let wish = |_: &_| match self.stopping.is_cancelled() || !Arc::ptr_eq(&config, &self.config.borrow())
        {
            true => Wish::Leave,
            false => Wish::Continue,
        };
        let ran = self.pool.take(&config).and_then(|mut archive| {
            let mut runner = Runner::new(&mut archive, &config, &self.cluster)?;
            info!(redrive, "running a redrive");
            runner.run(redrive, &mut archive, wish)
        });
        match ran.map(|job| (job.state_name(clock::wall()), job.counts.done, job.trouble)) {
            Ok((state, sent, None)) => info!(redrive, state, sent, "no longer running a redrive"),
            Ok((_, sent, Some(reason))) => {
                warn!(redrive, sent, reason, "a redrive has stopped; see `dlq redrives`")
            }
            Err(error) => warn!(redrive, reason = format!("{error:#}"), "cannot run a redrive; trying again"),
        }
    }
}
