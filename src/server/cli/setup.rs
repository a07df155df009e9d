//! `setup`: show the plan, then apply it.

use serde_json::json;

use super::output::{Outcome, Report};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::topics::{Inventory, Plan};

#[derive(clap::Args)]
pub struct Args {
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let Plan { changes, findings } = Plan::new(&config, &Inventory::take(&cluster, &config)?);
    changes.iter().try_for_each(|change| args.report.line(change))?;
    findings.iter().try_for_each(|finding| args.report.line(format!("finding: {finding}")))?;
    if !args.dry_run {
        changes.iter().try_for_each(|change| change.apply(&cluster))?;
    }
    let json = json!({ "changes": changes, "findings": findings, "applied": !args.dry_run });
    args.report.end(&json, !changes.is_empty(), args.dry_run)?;
    Ok(Outcome::findings_if(!findings.is_empty()))
}
