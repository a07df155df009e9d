//! `dlq redrive` and `discard`: preview, confirm, and apply.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde_json::json;
use tracing::warn;

use super::progress::{self, Running, Watcher};
use super::select::{FilterArgs, OpenArchive};
use super::view;
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::engine::redrive_job::Wish;
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{Action, DEFAULT_RATE, Filter, Progress, Redrive, Runner, Stats};
use crate::server::ops::load::{ConfigFile, read_limited};
use crate::server::ops::schemas::schema_id;

const MAX_VALUE: usize = 10 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Dead letters [default: all that the filters match]
    #[arg(value_name = "ID", value_delimiter = ',')]
    ids: Vec<i64>,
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
    #[arg(long, value_name = "FILE", requires = "ids", value_hint = clap::ValueHint::FilePath)]
    value_file: Option<PathBuf>,
    /// Repair it: send this file's JSON, encoded with the letter's own schema
    #[arg(long, value_name = "FILE", requires = "ids", conflicts_with = "value_file", value_hint = clap::ValueHint::FilePath)]
    value_json: Option<PathBuf>,
    /// Repair it: send it to this origin
    #[arg(long, value_name = "TOPIC", requires = "ids")]
    to: Option<String>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    args: Args,
}

/// What an action would do.
struct Preview {
    filter: Filter,
    stats: Stats,
    warnings: Vec<String>,
}

pub(super) fn redrive(file: &ConfigFile, all: RedriveArgs) -> anyhow::Result<Outcome> {
    let RedriveArgs { rate, drop_expiry, value_file, value_json, to, running, args } = all;
    let read = |path: &Path| {
        read_limited(path, MAX_VALUE).with_context(|| format!("cannot read {}", path.display()))
    };
    let value = value_file.as_deref().or(value_json.as_deref()).map(read).transpose()?;
    let (filter, note) = args.checked(Action::Redrive)?;
    let mut redrive = Redrive { filter, note, rate, options: RedriveOptions { drop_expiry, to, value } };
    let mut open = OpenArchive::new(file)?;
    redrive.check(&open.config, &open.cluster)?;
    running.check(&open.config)?;
    let mut preview = args.preview(&mut open, redrive.filter.clone())?;
    let ended = (|| {
        preview.warnings.extend(args.try_each(&mut open, &mut redrive.options, value_json.as_deref())?);
        let OpenArchive { config, cluster, archive, .. } = &mut open;
        let mut runner = None;
        if preview.stats.total > 0 {
            preview.warnings.extend(archive.warnings(
                &preview.filter,
                redrive.options.to.as_deref(),
                config,
                cluster,
            )?);
            match Runner::new(archive, config, cluster) {
                Err(error) if args.dry_run => preview.warnings.push(format!("{error:#}")),
                new => preview.warnings.extend(running.check_owner(runner.insert(new?))?),
            }
        }
        let (total, entry) = (preview.stats.total, config.entry_topic());
        let takes = output::duration(Duration::from_secs(total.div_ceil(rate.get().into())));
        let plan = format!("Send {total} back through {entry}, at {rate} a second ({takes})");
        let (true, Some(mut runner)) = (args.confirm(&plan, &preview)?, runner) else {
            return args.end_unapplied(&preview);
        };
        running.claim(&mut runner, &args.by)?;
        let id = Redrive { filter: preview.filter.clone(), ..redrive }.start(archive)?.id;
        running.attend(id, runner, archive, cluster, &args.report, preview.json(true))
    })();
    open.archive.abandon(&preview.filter).ok();
    Ok(if ended? { open.outcome() } else { Outcome::Findings })
}

pub(super) fn discard(file: &ConfigFile, args: Args) -> anyhow::Result<Outcome> {
    let (filter, note) = args.checked(Action::Discard)?;
    let mut open = OpenArchive::new(file)?;
    let mut preview = args.preview(&mut open, filter)?;
    let kept = crate::protocol::time::whole_units(open.config.archive.keep_resolved);
    let plan = format!("Discard {}, to be cleared from the archive after {kept}", preview.stats.total);
    let ended = (|| {
        if !args.confirm(&plan, &preview)? {
            return args.end_unapplied(&preview);
        }
        let watcher = Watcher::start(preview.stats.total)?;
        let (counts, finished) =
            open.archive.discard(&mut preview.filter, &note, |it| watcher.show(it) == Wish::Continue)?;
        drop(watcher);
        if args.report.json {
            output::json(&progress::merged(
                &Progress { counts, finished, redrive: None },
                preview.json(true),
            ))?;
        } else if finished {
            output::line(format!("Done: {}.", progress::tally(&counts, "discarded")))?;
        } else {
            let Filter { up_to, since, until, .. } = &preview.filter;
            let mut bounds = vec![format!("--up-to {}", up_to.unwrap_or_default())];
            bounds.extend(since.map(|since| format!("--since {}", since.0)));
            bounds.extend(until.map(|until| format!("--until {}", until.0)));
            let tally = progress::tally(&counts, "discarded");
            output::line(format!("Stopped: {tally}. To go on, run it again with {}.", bounds.join(" ")))?;
        }
        Ok(finished)
    })();
    open.archive.abandon(&preview.filter).ok();
    Ok(if ended? { open.outcome() } else { Outcome::Findings })
}

impl Preview {
    fn json(&self, applied: bool) -> serde_json::Value {
        json!({ "matched": self.stats, "up_to": self.filter.up_to, "applied": applied, "warnings": self.warnings })
    }
}

impl Args {
    fn checked(&self, action: Action) -> anyhow::Result<(Filter, AuditNote)> {
        let filter = Filter { ids: self.ids.clone(), ..self.filter.clone().select() };
        let note = AuditNote { by: self.by.clone(), reason: self.why.clone() };
        filter.state_for(action)?;
        note.check()?;
        Ok((filter, note))
    }

    fn preview(&self, open: &mut OpenArchive, mut filter: Filter) -> anyhow::Result<Preview> {
        for &id in &self.ids {
            if open.archive.stats(&Filter { ids: vec![id], ..filter.clone() })?.total == 0 {
                let state = open.archive.letter(id)?.state().as_str();
                bail!(
                    "dead letter {id} is {state}, and the filters do not match it; --state is open unless it is given"
                );
            }
        }
        open.archive.close(&mut filter)?;
        let stats =
            if self.dry_run { open.archive.stats(&filter)? } else { open.archive.preview(&mut filter)? };
        if stats.total > 0 && !self.report.json {
            view::print_stats(&stats)?;
        }
        Ok(Preview { filter, stats, warnings: Vec::new() })
    }

    /// Refuses a letter that is named and would die again, and shows a repair. Returns a warning if it has one.
    fn try_each(
        &self,
        open: &mut OpenArchive,
        options: &mut RedriveOptions,
        json_file: Option<&Path>,
    ) -> anyhow::Result<Option<String>> {
        let mut warning = None;
        for &id in &self.ids {
            let dead = open.archive.letter(id)?.record;
            let original = dead.value().unwrap_or_default();
            if let (Some(path), Some(json)) = (json_file, &mut options.value) {
                if schema_id(original).is_none() {
                    bail!(
                        "the value of dead letter {id} is not in Confluent's wire format, so it has no schema; use --value-file"
                    );
                }
                let encoded = open.archive.schemas.encode(original, json);
                *json = encoded
                    .with_context(|| format!("cannot encode {} for dead letter {id}", path.display()))?;
            }
            let loses_frame = options.value.as_ref().is_some_and(|value| schema_id(value).is_none());
            warning = schema_id(original).filter(|_| loses_frame).map(|schema| {
                format!("The letter's value is in Confluent's wire format, with schema {schema}, and the file is not. Its consumers will probably fail to read it; use --value-json.")
            });
            let record = options.apply(&dead, &open.config, clock::wall());
            let record = record.map_err(|why| {
                anyhow!("dead letter {id} would die again. {why} See --to and --drop-expiry.")
            })?;
            if options.is_repair() && !self.report.json {
                output::line("\nThe original is kept. It is sent as:\n")?;
                view::print_record(&record, &open.archive.schemas)?;
            }
        }
        Ok(warning)
    }

    /// Returns false if there is nothing to do, or this is a dry run.
    fn confirm(&self, plan: &str, preview: &Preview) -> anyhow::Result<bool> {
        if preview.stats.total == 0 {
            return Ok(false);
        }
        self.report.line("")?;
        for warning in &preview.warnings {
            match self.report.json {
                true => warn!("{}", output::printable(warning)),
                false => output::text(&format!("warning: {warning}"))?,
            }
        }
        self.report.line(format!("{plan}."))?;
        if !self.dry_run {
            output::confirm(
                &if self.report.json { format!("{plan}?") } else { "Go ahead?".to_owned() },
                self.yes,
            )?;
        }
        Ok(!self.dry_run)
    }

    fn end_unapplied(&self, preview: &Preview) -> anyhow::Result<bool> {
        let report = progress::merged(&Progress::default(), preview.json(false));
        self.report.end(&report, preview.stats.total > 0, self.dry_run)?;
        Ok(true)
    }
}
