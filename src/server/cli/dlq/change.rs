//! `dlq redrive` and `discard`: preview, confirm, and apply with a progress bar.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::select::{FilterArgs, OpenArchive};
use super::view;
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{self, Action, DEFAULT_RATE, Filter, Progress, Redrive, Stats};
use crate::server::ops::load::{ConfigFile, read_limited};

const MAX_VALUE: usize = 10 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// One dead letter [default: all that the filters match]
    id: Option<i64>,
    /// Who is doing this, for the record
    #[arg(long, value_name = "NAME", default_value_t = whoami::username().unwrap_or_default())]
    by: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    why: String,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub struct RedriveArgs {
    /// Records a second
    #[arg(long, default_value_t = DEFAULT_RATE)]
    rate: NonZeroU32,
    /// Remove expires_at, so that expired records are sent too
    #[arg(long)]
    drop_expiry: bool,
    /// Repair it: send this file's bytes as its value
    #[arg(long, value_name = "FILE", requires = "id", value_hint = clap::ValueHint::FilePath)]
    value_file: Option<PathBuf>,
    /// Repair it: send it to this origin
    #[arg(long, value_name = "TOPIC", requires = "id")]
    to: Option<String>,
    #[command(flatten)]
    args: Args,
}

pub(super) fn redrive(file: &ConfigFile, all: RedriveArgs) -> anyhow::Result<Outcome> {
    let RedriveArgs { rate, drop_expiry, value_file, to, args } = all;
    let value = value_file.map(|path| {
        read_limited(&path, MAX_VALUE).with_context(|| format!("cannot read {}", path.display()))
    });
    let options = RedriveOptions { drop_expiry, to, value: value.transpose()? };
    let (filter, note) = args.checked(Action::Redrive)?;
    let mut redrive = Redrive { filter, note, rate, options };
    let mut open = OpenArchive::new(file)?;
    let stats = args.preview(&mut open, &mut redrive.filter)?;
    if let Some(id) = args.id.filter(|_| stats.total > 0) {
        let record = redrive.options.apply(&open.archive.letter(id)?.record, &open.config, clock::wall());
        let record = record
            .map_err(|why| anyhow!("dead letter {id} would die again. {why} See --to and --drop-expiry."))?;
        if redrive.options.is_repair() && !args.report.json {
            output::line("\nThe original is kept. It is sent as:\n")?;
            view::print_record(&record)?;
        }
    }
    let takes = output::duration(Duration::from_secs(stats.total.div_ceil(rate.get().into())));
    let entry = open.config.entry_topic();
    let plan = format!("Send {} back through {entry}, at {rate} a second ({takes})", stats.total);
    let OpenArchive { config, cluster, archive, .. } = &mut open;
    let work = |report: Reporter<'_>| redrive.run(archive, config, cluster, report);
    let complete = args.apply(&plan, "sent back", &stats, &redrive.filter, work)?;
    Ok(if complete { open.outcome() } else { Outcome::Findings })
}

pub(super) fn discard(file: &ConfigFile, args: Args) -> anyhow::Result<Outcome> {
    let (mut filter, note) = args.checked(Action::Discard)?;
    let mut open = OpenArchive::new(file)?;
    let stats = args.preview(&mut open, &mut filter)?;
    let kept = crate::protocol::time::whole_units(open.config.archive.keep_resolved);
    let plan = format!("Discard {}, to be cleared from the archive after {kept}", stats.total);
    let work = |report: Reporter<'_>| dead_letters::discard(&mut open.archive, &filter, &note, report);
    let complete = args.apply(&plan, "discarded", &stats, &filter, work)?;
    Ok(if complete { open.outcome() } else { Outcome::Findings })
}

type Reporter<'a> = &'a dyn Fn(&Progress) -> bool;

impl Args {
    fn checked(&self, action: Action) -> anyhow::Result<(Filter, AuditNote)> {
        let filter = self.filter.clone().select(self.id);
        let note = AuditNote { by: self.by.clone(), reason: self.why.clone() };
        filter.check_for(action)?;
        note.check()?;
        Ok((filter, note))
    }

    fn preview(&self, open: &mut OpenArchive, filter: &mut Filter) -> anyhow::Result<Stats> {
        let stats = open.archive.preview(filter)?;
        if let Some(id) = self.id.filter(|_| stats.total == 0) {
            let state = open.archive.letter(id)?.state().as_str();
            anyhow::bail!(
                "dead letter {id} is {state}, and the filters do not match it; --state is open unless it is given"
            );
        }
        if stats.total > 0 && !self.report.json {
            view::print_stats(&stats)?;
        }
        Ok(stats)
    }

    /// Returns false if something is left to do.
    fn apply(
        &self,
        plan: &str,
        verb: &str,
        stats: &Stats,
        filter: &Filter,
        work: impl FnOnce(Reporter<'_>) -> anyhow::Result<Progress>,
    ) -> anyhow::Result<bool> {
        let applies = stats.total > 0 && !self.dry_run;
        if stats.total > 0 && !self.report.json {
            output::line(format!("\n{plan}."))?;
        }
        let mut progress = Progress::default();
        if applies {
            output::confirm(
                &if self.report.json { format!("{plan}?") } else { "Go ahead?".to_owned() },
                self.yes,
            )?;
            progress = with_bar(stats.total, work)?;
        }
        let up_to = filter.up_to.unwrap_or_default();
        if self.report.json {
            let mut report = json!(progress);
            report["matched"] = json!(stats);
            report["up_to"] = json!(up_to);
            report["applied"] = json!(applies);
            output::json(&report)?;
        } else if applies {
            print_progress(&progress, verb, stats.total, filter)?;
        } else {
            output::ending(stats.total > 0, self.dry_run)?;
        }
        Ok(!applies || progress.finished && progress.left_open == 0)
    }
}

/// A signal stops the work between two batches, so that none is sent twice. A second one ends the process.
fn with_bar(
    total: u64,
    work: impl FnOnce(Reporter<'_>) -> anyhow::Result<Progress>,
) -> anyhow::Result<Progress> {
    let stopping = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 2, stopping.clone())?;
        signal_hook::flag::register(signal, stopping.clone())?;
    }
    let bar = ProgressBar::new(total)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?);
    let result = work(&|progress| {
        bar.set_position(progress.done + progress.left_open);
        !stopping.load(Relaxed)
    });
    bar.finish_and_clear();
    result
}

fn print_progress(progress: &Progress, verb: &str, total: u64, filter: &Filter) -> std::io::Result<()> {
    let Progress { done, left_open, problems, finished } = progress;
    for problem in problems {
        output::text(&format!("finding: dead letter {} was not sent. {}", problem.id, problem.problem))?;
    }
    let mut parts = vec![format!("{done} {verb}")];
    parts.extend((*left_open > 0).then(|| format!("{left_open} could not be")));
    let others = total.saturating_sub(done + left_open);
    parts.extend((*finished && others > 0).then(|| format!("{others} resolved by someone else meanwhile")));
    let mut bounds = vec![format!("--up-to {}", filter.up_to.unwrap_or_default())];
    bounds.extend(filter.since.map(|since| format!("--since {}", since.0)));
    bounds.extend(filter.until.map(|until| format!("--until {}", until.0)));
    output::line(match finished {
        true => format!("Done: {}.", parts.join(", ")),
        false => format!("Stopped: {}. To go on, run it again with {}.", parts.join(", "), bounds.join(" ")),
    })
}
