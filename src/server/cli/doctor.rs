//! `doctor`: print an audit's findings, worst first.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueHint;
use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::server::engine::config::MAX_FILE_BYTES;
use crate::server::ops::doctor::{Finding, Severity, audit_client, audit_cluster};
use crate::server::ops::load::{ConfigFile, read_limited};

#[derive(clap::Args)]
pub struct Args {
    /// Audit this application's Kafka properties file instead of the cluster
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    client: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let findings = match &args.client {
        Some(path) => audit_file(path).with_context(|| path.display().to_string())?,
        None => {
            let (config, cluster) = file.connect()?;
            audit_cluster(&config, &cluster)?
        }
    };
    if args.report.json {
        output::json(&json!({ "findings": findings }))?;
    } else {
        print(&findings)?;
    }
    Ok(Outcome::findings_if(findings.iter().any(|finding| finding.severity <= Severity::Unknown)))
}

fn audit_file(path: &Path) -> anyhow::Result<Vec<Finding>> {
    let mut pairs = Vec::new();
    let bytes = read_limited(path, MAX_FILE_BYTES)?;
    java_properties::PropertiesIter::new(&bytes[..]).read_into(|key, value| pairs.push((key, value)))?;
    audit_client(pairs).map_err(anyhow::Error::msg)
}

fn print(findings: &[Finding]) -> std::io::Result<()> {
    let (fine, rest): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.severity == Severity::Ok);
    for Finding { check, severity, subjects, message, fix } in rest {
        let severity = format!("{severity:?}").to_lowercase();
        output::line(format!("{severity:8} {check}: {}", subjects.join(", ")))?;
        output::line(format!("         {}", output::printable(message)))?;
        output::line(format!("         fix: {}\n", fix.as_deref().unwrap_or_default()))?;
    }
    if !fine.is_empty() {
        output::line(format!(
            "ok       {}",
            fine.iter().map(|finding| finding.check).collect::<Vec<_>>().join(", ")
        ))?;
    }
    Ok(())
}
