//! `dlq redrives`: what came of each redrive, and stopping and resuming one.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;

use super::progress::{Running, print_end};
use super::select::OpenArchive;
use crate::kafka::clock;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::cli::search::duration;
use crate::server::engine::redrive_job::{JobState, LEASE};
use crate::server::ops::dead_letters::{Archive, Progress, RedriveOutcome, Retrying, Runner};
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    /// One redrive, in full [default: the newest]
    id: Option<i64>,
    /// How many to show
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
    /// How long to read the tiers for, at the most
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Stop a redrive after the batch in hand, whichever process runs it
    Stop {
        id: i64,
        #[command(flatten)]
        report: Report,
    },
    /// Go on with the letters that a redrive has yet to send
    Resume {
        id: i64,
        /// Records a second [default: as before]
        #[arg(long)]
        rate: Option<NonZeroU32>,
        #[command(flatten)]
        running: Running,
        #[command(flatten)]
        report: Report,
    },
}

pub(super) fn run(file: &ConfigFile, args: Args) -> anyhow::Result<Outcome> {
    match &args.change {
        None => list(file, &args),
        Some(Change::Stop { id, report }) => stop(file, *id, report),
        Some(Change::Resume { id, rate, running, report }) => {
            let OpenArchive { config, cluster, mut archive, .. } = OpenArchive::new(file)?;
            running.check(&config)?;
            ensure!(archive.job(*id)?.state != JobState::Finished, "redrive {id} has finished");
            let mut runner = Runner::new(&mut archive, &config, &cluster)?;
            running.claim(&mut runner, &whoami::username().unwrap_or_default())?;
            archive.change_job(*id, |job| job.resume(*rate))?;
            Ok(Outcome::findings_if(!running.attend(
                *id,
                runner,
                &mut archive,
                &cluster,
                report,
                json!({}),
            )?))
        }
    }
}

/// It needs no Kafka.
fn stop(file: &ConfigFile, id: i64, report: &Report) -> anyhow::Result<Outcome> {
    let mut archive = Archive::open(&file.load()?.0)?;
    let (mut job, asked) = (archive.change_job(id, |job| job.stop(None))?, Instant::now());
    while job.state == JobState::Stopped && job.has_runner(clock::wall()) && asked.elapsed() < LEASE {
        std::thread::sleep(Duration::from_millis(100));
        job = archive.change_job(id, |_| {})?;
    }
    if report.json {
        output::json(&Progress::of(&job))?
    } else {
        print_end(&job)?
    }
    Ok(Outcome::Fine)
}

fn list(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let mut open = OpenArchive::as_it_is(file)?;
    open.settle_doubts();
    let read_jobs = |archive: &mut Archive| match args.id {
        Some(id) => archive.job(id).map(|job| vec![job]),
        None => archive.jobs(args.limit as usize),
    };
    let (has_any, id) = (!read_jobs(&mut open.archive)?.is_empty(), open.archive.id()?);
    let retrying =
        has_any.then(|| Retrying::read(&id, args.timeout, &open.config, &open.cluster)).transpose();
    // Records move from the tiers to the archive, so they are counted in that order.
    open.catch_up();
    let jobs = read_jobs(&mut open.archive)?;
    let gap =
        retrying.as_ref().err().map(|error| format!("it is not known how many are retrying: {error:#}"));
    let outcomes = jobs.into_iter().map(|job| open.archive.outcome(job, retrying.iter().flatten().next()));
    let outcomes = outcomes.collect::<anyhow::Result<Vec<_>>>()?;
    if args.report.json {
        output::json(&json!({ "redrives": outcomes, "gaps": Vec::from_iter(&gap) }))?;
    } else if outcomes.is_empty() {
        output::line("There has been no redrive.")?;
    } else {
        let header =
            ["ID", "STARTED", "STATE", "LETTERS", "SENT", "RETRYING", "DIED AGAIN", "IN DOUBT", "BY", "WHY"];
        output::table(header, outcomes.iter().map(row))?;
        output::line("")?;
        for outcome in &outcomes {
            explain(outcome, args.id.is_some(), !open.behind)?;
        }
        gap.iter().try_for_each(|gap| output::text(&format!("finding: {gap}")))?;
    }
    Ok(if gap.is_some() { Outcome::Findings } else { open.outcome() })
}

fn row(it: &RedriveOutcome) -> [String; 10] {
    [
        it.id.to_string(),
        it.started.to_string(),
        it.state.to_owned(),
        it.total.to_string(),
        it.sent.to_string(),
        it.retrying.map_or("?".to_owned(), |count| count.to_string()),
        it.died_again.to_string(),
        it.in_doubt.to_string(),
        output::cell(&it.note.by, 30) + if it.note.typed == Some(false) { "" } else { " (typed)" },
        output::cell(&it.note.reason, 50),
    ]
}

fn explain(it: &RedriveOutcome, in_full: bool, is_caught_up: bool) -> std::io::Result<()> {
    let RedriveOutcome { id, died_again, in_doubt, remaining, skipped, left_open, rate, note, .. } = it;
    let trouble = it.trouble.as_deref().unwrap_or_default();
    let is_at_rest = is_caught_up && it.state != "running";
    let gone = it
        .retrying
        .filter(|_| is_at_rest)
        .map_or(0, |retrying| it.sent.saturating_sub(retrying + died_again));
    let lines = [
        (
            gone > 0,
            format!("{gone} delivered and not seen again; only the application knows whether they succeeded"),
        ),
        (
            it.doubts_closed > 0,
            format!("{} in doubt until someone redrove or discarded them", it.doubts_closed),
        ),
        (in_full, format!("it sends {rate} a second, and was started {note}")),
        (it.trouble.is_some() && it.sent < it.total, format!("it stopped by itself: {trouble}")),
        (it.state == "stopped", format!("{remaining} not yet tried; `dlq redrives resume {id}` goes on")),
        (
            it.state == "waiting",
            format!("no process runs it. A router with this archive will, or `dlq redrives resume {id}`"),
        ),
        (*died_again > 0, format!("{died_again} died again; `dlq stats --after-redrive {id}` shows why")),
        (*in_doubt > 0, format!("{in_doubt} may or may not have been sent; see `dlq list --state in_doubt`")),
        (*skipped > 0, format!("{skipped} resolved by someone else after the preview")),
        (*left_open > 0, format!("{left_open} not sent, and left as before")),
    ];
    let problems = it.problems.iter().map(|it| (in_full, format!("dead letter {}: {}", it.id, it.problem)));
    let mut shown = lines.into_iter().chain(problems).filter(|&(is_shown, _)| is_shown);
    shown.try_for_each(|(_, line)| output::text(&format!("Redrive {id}: {line}")))
}
