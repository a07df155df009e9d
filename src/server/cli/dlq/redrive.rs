//! `dlq redrive`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::change::{Args, Preview};
use super::progress::Running;
use super::select::OpenArchive;
use super::show::print_record;
use crate::kafka::clock;
use crate::server::cli::output::{self, Outcome};
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::{Action, DEFAULT_RATE, MAX_VALUE, Redrive, Runner};
use crate::server::ops::load::{ConfigFile, read_limited};
use crate::server::ops::readable::readable;
use crate::server::ops::schemas::schema_id;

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

impl RedriveArgs {
    pub fn run(&self, file: &ConfigFile) -> anyhow::Result<Outcome> {
        let read = |path: &Path| {
            read_limited(path, MAX_VALUE).with_context(|| format!("cannot read {}", path.display()))
        };
        let value = self.value_file.as_deref().or(self.value_json.as_deref()).map(read).transpose()?;
        let options = RedriveOptions { drop_expiry: self.drop_expiry, to: self.to.clone(), value };
        let (filter, note) = self.args.checked(Action::Redrive)?;
        let (mut redrive, open) = (Redrive { filter, note, rate: self.rate, options }, self.args.open(file)?);
        redrive.check(&open.config, &open.cluster)?;
        self.running.check(&open.config)?;
        self.args.with_preview(open, redrive.filter.clone(), |open, preview| {
            for &id in &self.args.ids {
                preview.warnings.extend(self.try_one(id, open, &mut redrive.options)?);
            }
            self.confirm_and_run(Redrive { filter: preview.filter.clone(), ..redrive }, open, preview)
        })
    }

    /// Refuses a letter that would die again, and encodes and shows a repair. Returns a warning if it has one.
    fn try_one(
        &self,
        id: i64,
        open: &mut OpenArchive,
        options: &mut RedriveOptions,
    ) -> anyhow::Result<Option<String>> {
        let letter = open.archive.letter(id)?;
        let (dead, original) = (&letter.record, letter.record.value().unwrap_or_default());
        if let (Some(path), Some(value)) =
            (self.value_file.as_ref().or(self.value_json.as_ref()), &mut options.value)
        {
            let repaired = letter.repaired(value, self.value_json.is_some(), &open.archive);
            *value = repaired.with_context(|| format!("cannot send {}", path.display()))?;
        }
        let record = options
            .apply(dead, &open.config, clock::wall())
            .map_err(|why| anyhow!("dead letter {id} would die again. {why} See --to and --drop-expiry."))?;
        if options.is_repair() && !self.args.report.json {
            output::line("\nThe original is kept. It is sent as:\n")?;
            print_record(&open.archive.view.strictest_mask().show(&record, &open.archive.schemas))?;
        }
        let is_json = |bytes| readable(Some(bytes)).form == "json";
        Ok(options.value.as_deref().and_then(|value| match (schema_id(original), schema_id(value)) {
            (Some(schema), None) => Some(format!(
                "The letter's value is in Confluent's wire format, with schema {schema}, and the file is not. \
                 Its consumers will probably fail to read it; use --value-json."
            )),
            _ => (is_json(original) && !is_json(value)).then(|| "The letter's value is JSON, and the file is not.".into()),
        }))
    }

    fn confirm_and_run(
        &self,
        redrive: Redrive,
        open: &mut OpenArchive,
        preview: &mut Preview,
    ) -> anyhow::Result<bool> {
        let (RedriveArgs { args, running, rate, to, .. }, total) = (self, preview.stats.total);
        let OpenArchive { config, cluster, archive, .. } = open;
        if total == 0 {
            return args.end_unapplied(preview);
        }
        preview.warnings.extend(archive.warnings(&preview.filter, to.as_deref(), config, cluster)?);
        let mut runner = None;
        match Runner::new(archive, config, cluster) {
            Err(error) if args.dry_run => preview.warnings.push(format!("{error:#}")),
            new => preview.warnings.extend(running.check_owner(runner.insert(new?))?),
        }
        let takes = output::duration(Duration::from_secs(total.div_ceil(rate.get().into())));
        let plan =
            format!("Send {total} back through {}, at {rate} a second ({takes})", config.entry_topic());
        let (true, Some(mut runner)) = (args.confirm(&plan, preview)?, runner) else {
            return args.end_unapplied(preview);
        };
        running.claim(&mut runner, &args.by)?;
        let id = redrive.start(archive)?.context("no dead letter matches any more")?.id;
        running.attend(id, runner, archive, cluster, &args.report, preview.json(true))
    }
}
