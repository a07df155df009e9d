//! `timers list` and `timers cancel`.

use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::timers::{self, LiveTimer, TimerList};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the live timers, the soonest first
    List {
        /// Only those that fire into this topic
        #[arg(long, value_name = "TOPIC")]
        origin: Option<String>,
        /// Show at most this many
        #[arg(long, default_value_t = 50)]
        limit: usize,
        #[command(flatten)]
        report: Report,
    },
    /// Withdraw a timer; harmless if it is unknown or has fired
    Cancel(Cancel),
}

#[derive(clap::Args)]
pub struct Cancel {
    /// The topic that it fires into
    #[arg(long, value_name = "TOPIC")]
    origin: String,
    /// The timer's id
    id: String,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, command: &Command) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    match command {
        Command::List { origin, limit, report } => list(origin.as_deref(), *limit, report, &config, &cluster),
        Command::Cancel(args) => cancel(args, &config, &cluster),
    }
}

fn list(
    origin: Option<&str>,
    limit: usize,
    report: &Report,
    config: &Config,
    cluster: &Cluster,
) -> anyhow::Result<Outcome> {
    let wanted = |own: &str, _: &str| origin.is_none_or(|origin| origin.trim() == own);
    let (list, now) = (TimerList::read(wanted, limit, &config.names, cluster)?, clock::wall());
    if report.json {
        output::json(&list)?;
    } else {
        let row = |it: &LiveTimer| {
            [output::printable(&it.origin), output::printable(&it.id), output::due(it.due, now)]
        };
        output::table(["ORIGIN", "ID", "DUE"], list.timers.iter().map(row))?;
        output::line(format!("\n{} of {} live timers.", list.timers.len(), list.live))?;
    }
    Ok(Outcome::Fine)
}

fn cancel(args: &Cancel, config: &Config, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let key = timers::Cancel::key(&args.origin, &args.id)?;
    let (cancel, (origin, id)) = (timers::Cancel::check(&key, config, cluster)?, key.origin_and_id());
    let due = cancel.due;
    let state = due.map_or("no router knows of it, but it may have just been armed".to_owned(), |due| {
        format!("it is due {}", output::due(due, clock::wall()))
    });
    args.report.line(output::printable(&format!("cancel the timer {id} of {origin}; {state}")))?;
    if !args.dry_run {
        output::confirm("Cancel it?", args.yes)?;
        cancel.write(&config.names, cluster)?;
    }
    let json = json!({ "origin": origin, "id": id, "due": due, "written": !args.dry_run });
    args.report.end(&json, true, args.dry_run)?;
    Ok(Outcome::Fine)
}
