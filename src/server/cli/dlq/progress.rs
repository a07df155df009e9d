//! A redrive or a discard while it runs: its bar, its signals, and its last lines.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{bail, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::warn;

use crate::kafka::router::Cluster;
use crate::server::cli::output::{self, Report};
use crate::server::engine::config::Config;
use crate::server::engine::redrive_job::{Counts, Job, JobState, Wish};
use crate::server::ops::dead_letters::{Archive, Progress, Runner};

/// How a redrive is run.
#[derive(clap::Args)]
pub struct Running {
    /// Leave it to the routers, and return at once
    #[arg(long)]
    detach: bool,
    /// Redrive from this archive from now on, although another has done so
    #[arg(long)]
    take_over: bool,
}

impl Running {
    pub fn check(&self, config: &Config) -> anyhow::Result<()> {
        ensure!(
            !self.detach || config.archive.named,
            "--detach needs an archive that the routers use; set `archive` under [dead_letters]"
        );
        Ok(())
    }

    /// Returns a warning if it is to take over.
    pub fn check_owner(&self, runner: &Runner<'_>) -> anyhow::Result<Option<String>> {
        match runner.ownership.check() {
            Err(other) if self.take_over => Ok(Some(format!(
                "This takes over from {}, which may have sent some of these letters already.",
                other.place()
            ))),
            checked => Ok(checked.map(|()| None)?),
        }
    }

    pub fn claim(&self, runner: &mut Runner<'_>, by: &str) -> anyhow::Result<()> {
        runner.ownership.claim(by, self.take_over)?.inspect(|warning| warn!("{warning}"));
        Ok(())
    }

    /// Runs the job, and prints how it ended, with `more` in the JSON. Returns false if something is left to do.
    pub fn attend(
        &self,
        id: i64,
        mut runner: Runner<'_>,
        archive: &mut Archive,
        cluster: &Cluster,
        report: &Report,
        more: Value,
    ) -> anyhow::Result<bool> {
        let mut job = archive.job(id)?;
        if !self.detach {
            let watcher = Watcher::start(job.counts.total)?;
            report.line(format!("This is redrive {id}. Ctrl-C stops it."))?;
            let failed = |error: anyhow::Error| {
                error.context(format!("redrive {id} was cut short; see `dlq redrives {id}`"))
            };
            watcher.stop_at_once(id, runner.config.clone());
            let has_routers = runner.config.archive.named;
            let wish = |job: &Job| match watcher.show(&job.counts) {
                Wish::Leave if !has_routers => Wish::Stop,
                wish => wish,
            };
            job = runner.run(id, archive, wish).map_err(failed)?;
            if job.counts.in_doubt > 0 && archive.settle_doubts(runner.config, cluster).is_ok() {
                job = archive.job(id)?;
            }
        }
        match report.json {
            true => output::json(&merged(&Progress::of(&job), more))?,
            false => print_end(&job)?,
        }
        if let Some(trouble) = job.trouble.filter(|_| job.counts.done + job.counts.skipped < job.counts.total)
        {
            bail!("redrive {id} has stopped: {trouble}");
        }
        Ok(self.detach || job.state == JobState::Finished && job.counts.left_open + job.counts.in_doubt == 0)
    }
}

pub fn print_end(job: &Job) -> std::io::Result<()> {
    let Job { id, counts, .. } = job;
    for problem in &counts.problems {
        output::text(&format!("finding: dead letter {} was not sent. {}", problem.id, problem.problem))?;
    }
    if counts.in_doubt > 0 {
        output::line(format!(
            "finding: {} may or may not have been sent. `dlq list --state in_doubt` shows them.",
            counts.in_doubt
        ))?;
    }
    let tally = tally(counts, "sent back");
    output::line(match job.state {
        JobState::Finished => format!("Done: {tally}. `dlq redrives {id}` shows what comes of it."),
        JobState::Stopped => format!("Stopped: {tally}. `dlq redrives resume {id}` goes on."),
        JobState::Running => {
            format!(
                "Redrive {id} is left to the routers, and waits if none has this archive. `dlq redrives {id}` shows how far it is."
            )
        }
    })
}

pub fn tally(counts: &Counts, verb: &str) -> String {
    let others = [
        (counts.left_open, "could not be"),
        (counts.in_doubt, "in doubt"),
        (counts.skipped, "resolved by someone else meanwhile"),
    ];
    let others = others.into_iter().filter(|&(count, _)| count > 0);
    others.fold(format!("{} {verb}", counts.done), |all, (count, what)| format!("{all}, {count} {what}"))
}

pub fn merged(progress: &Progress, more: Value) -> Value {
    let mut report = json!(progress);
    more.as_object().into_iter().flatten().for_each(|(name, value)| report[name] = value.clone());
    report
}

/// A signal takes effect between two batches. A second Ctrl-C ends the process.
pub struct Watcher {
    bar: ProgressBar,
    stopping: Arc<AtomicBool>,
    hung_up: Arc<AtomicBool>,
}

impl Watcher {
    pub fn start(total: u64) -> anyhow::Result<Watcher> {
        let watcher = Watcher { bar: output::bar(total), stopping: Arc::default(), hung_up: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 2, watcher.stopping.clone())?;
            signal_hook::flag::register(signal, watcher.stopping.clone())?;
        }
        signal_hook::flag::register(SIGHUP, watcher.hung_up.clone())?;
        Ok(watcher)
    }

    /// Stores the stop without waiting for the batch, or a second Ctrl-C would leave the job to the routers.
    fn stop_at_once(&self, redrive: i64, config: Config) {
        let stopping = self.stopping.clone();
        std::thread::spawn(move || {
            while !stopping.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(10));
            }
            Archive::open(&config).and_then(|mut archive| archive.change_job(redrive, |job| job.stop(None)))
        });
    }

    pub fn show(&self, counts: &Counts) -> Wish {
        self.bar.set_position(counts.handled());
        match (self.stopping.load(Relaxed), self.hung_up.load(Relaxed)) {
            (true, _) => Wish::Stop,
            (_, true) => Wish::Leave,
            _ => Wish::Continue,
        }
    }
}
