//! `setup`: show the plan, then apply it.

use serde_json::json;

use super::output::{self, Outcome, Report};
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
    if !args.report.json {
        changes.iter().try_for_each(output::line)?;
        findings.iter().try_for_each(|finding| output::line(format!("finding: {finding}")))?;
    }
    if !args.dry_run {
        changes.iter().try_for_each(|change| change.apply(&cluster))?;
    }
    if args.report.json {
        output::json(&json!({ "changes": changes, "findings": findings, "applied": !args.dry_run }))?;
    } else {
        output::ending(!changes.is_empty(), args.dry_run)?;
    }
    Ok(Outcome::findings_if(!findings.is_empty()))
}
