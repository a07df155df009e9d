//! `pause` and `resume`.

use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::protocol::audit_note::AuditNote;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::pauses::{self, PauseChange};

#[derive(clap::Args)]
pub struct Args {
    /// An origin, or one group's return_to topic
    origin: String,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    args: Args,
    /// Who is doing this, for the record
    #[arg(long, value_name = "NAME", default_value_t = whoami::username().unwrap_or_default())]
    by: String,
    /// Why, for the record
    #[arg(long, visible_alias = "why", value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

pub fn pause(file: &ConfigFile, PauseArgs { args, by, reason }: PauseArgs) -> anyhow::Result<Outcome> {
    run(file, &args, Some(AuditNote { by, reason }))
}

/// Without a note, it resumes.
pub fn run(file: &ConfigFile, args: &Args, note: Option<AuditNote>) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let (origin, pausing) = (args.origin.trim(), note.is_some());
    let change = PauseChange::new(origin, note, &config)?;
    let before = pauses::read(&cluster, &config.names)?.remove(origin);
    // A slip of the finger during an outage must not look like success.
    let doubtful = before.is_none() && !cluster.has_topic(origin)?;
    let changes = pausing || before.is_some();
    let wait = output::duration(config.table.pause_wait());
    args.report.line(output::printable(&match (pausing, &before) {
        (true, None) => {
            format!("pause {origin}: its records use no retries, and hop every {wait} until it is resumed")
        }
        (true, Some(pause)) => format!("pause {origin} anew; it was paused {pause}"),
        (false, Some(pause)) => format!("resume {origin}, paused {pause}; its records flow within {wait}"),
        (false, None) => format!("{origin} is not paused"),
    }))?;
    if doubtful {
        args.report.line(format!("finding: {origin} does not exist or may not be seen; check the name"))?;
    }
    let applied = changes && !args.dry_run;
    if applied {
        change.store(&cluster)?;
    }
    let json =
        json!({ "origin": origin, "paused": pausing, "was_paused": before.is_some(), "applied": applied });
    args.report.end(&json, changes, args.dry_run)?;
    Ok(Outcome::findings_if(doubtful))
}
