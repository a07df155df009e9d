//! `dlq export` and `import`.

use std::io::{self, ErrorKind};

use anyhow::Context;
use serde_json::json;

use super::select::{FilterArgs, OpenArchive};
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{self, Archive, Location};
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A file, s3://BUCKET/KEY, or - for stdout
    #[arg(default_value = "-", value_hint = clap::ValueHint::FilePath)]
    to: Location,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// A file, s3://BUCKET/KEY, or - for stdin
    #[arg(value_hint = clap::ValueHint::FilePath)]
    from: Location,
    /// Check every line and show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
}

pub(super) fn export(
    mut open: OpenArchive,
    ExportArgs { to, report, filter }: ExportArgs,
) -> anyhow::Result<Outcome> {
    let mut filter = filter.select().or_all();
    open.archive.close(&mut filter)?;
    let written = to.write(|out| dead_letters::export(&mut open.archive, &filter, out));
    let reader_has_gone = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match (&to, written.with_context(|| format!("cannot export to {to}"))) {
        (Location::Standard, Err(error)) if !reader_has_gone(&error) => return Err(error),
        (Location::Standard, _) => {}
        (_, count) if report.json => output::json(&json!({ "exported": count?, "to": to.to_string() }))?,
        (_, count) => output::text(&format!("Exported {} to {to}.", count?))?,
    }
    Ok(open.outcome())
}

/// It does not catch the archive up, so that an empty one gives each letter its old id.
pub(super) fn import(
    file: &ConfigFile,
    ImportArgs { from, dry_run, report }: &ImportArgs,
) -> anyhow::Result<Outcome> {
    let mut archive = Archive::open(&file.load()?.0)?;
    let stored = from.read(|lines| dead_letters::import(&mut archive, lines, *dry_run));
    let stored = stored.with_context(|| format!("cannot import {from}"))?;
    if stored.erased > 0 && !dry_run {
        archive.overwrite_deleted()?;
    }
    let changes = stored.added + stored.updated > 0;
    let (added, updated, unchanged) = (stored.added, stored.updated, stored.unchanged);
    report
        .line(format!("{added} new, {updated} with a longer history, {unchanged} in the archive already."))?;
    if stored.erased > 0 {
        report.line(format!(
            "The export has {} of them as erased, so they are erased here too.",
            stored.erased
        ))?;
    }
    let mut json = json!(stored);
    json["applied"] = json!(changes && !dry_run);
    report.end(&json, changes, *dry_run)?;
    Ok(Outcome::Fine)
}
