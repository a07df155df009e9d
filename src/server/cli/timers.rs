//! `timers list` and `timers cancel`.

use anyhow::{anyhow, ensure};
use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::headers::Name;
use crate::protocol::record::Record;
use crate::protocol::timer_state::Key;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::timers;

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

fn require_topics(config: &Config, cluster: &Cluster) -> anyhow::Result<()> {
    for topic in [config.names.timers(), config.names.timer_state()] {
        ensure!(
            cluster.has_topic(&topic)?,
            "{topic} does not exist or may not be seen; set max_timers, and run `retry-router setup`"
        );
    }
    Ok(())
}

fn list(
    origin: Option<&str>,
    limit: usize,
    report: &Report,
    config: &Config,
    cluster: &Cluster,
) -> anyhow::Result<Outcome> {
    require_topics(config, cluster)?;
    let wanted = |key: &Key| origin.is_none_or(|origin| origin.trim() == key.origin_and_id().0);
    let (timers, now) = (timers::list(cluster, &config.names, wanted)?, clock::wall());
    let shown = timers.iter().take(limit).map(|(due, key)| (key.origin_and_id(), *due));
    if report.json {
        let shown = shown.map(|((origin, id), due)| json!({ "origin": origin, "id": id, "due": due }));
        output::json(&json!({ "live": timers.len(), "timers": shown.collect::<Vec<_>>() }))?;
    } else {
        let row =
            |((origin, id), due)| [output::printable(origin), output::printable(id), output::due(due, now)];
        output::table(["ORIGIN", "ID", "DUE"], shown.map(row))?;
        output::line(format!("\n{} of {} live timers.", timers.len().min(limit), timers.len()))?;
    }
    Ok(Outcome::Fine)
}

fn cancel(args: &Cancel, config: &Config, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let mut record = Record::new(None, None, 0);
    record.extend([
        Name::OriginTopic.with(&args.origin),
        Name::TimerId.with(&args.id),
        Name::TimerCancel.with("true"),
    ]);
    let key = Key::of(&record).map_err(|detail| anyhow!("{detail} Nothing was written."))?;
    let (origin, id) = key.origin_and_id();
    require_topics(config, cluster)?;
    let due = timers::list(cluster, &config.names, |other| *other == key)?.pop().map(|(due, _)| due);
    if due.is_none() {
        config.allows(origin, &Catalog::default()).map_err(|why| anyhow!("{origin} {why}"))?;
    }
    let state = due.map_or("no router knows of it, but it may have just been armed".to_owned(), |due| {
        format!("it is due {}", output::due(due, clock::wall()))
    });
    args.report.line(output::printable(&format!("cancel the timer {id} of {origin}; {state}")))?;
    if !args.dry_run {
        output::confirm("Cancel it?", args.yes)?;
        cluster.write(&config.names.timers(), Some(0), &record)?;
    }
    let json = json!({ "origin": origin, "id": id, "due": due, "written": !args.dry_run });
    args.report.end(&json, true, args.dry_run)?;
    Ok(Outcome::Fine)
}
