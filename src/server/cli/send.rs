//! `send`: hand one record to the router, as an application would.

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::headers::{Cause, Contract, Name};
use crate::protocol::record::{Fetched, Record};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::route::{Entry, admit};
use crate::server::engine::timers::TimerIndex;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::search::Header;
use crate::server::ops::topics::require_topic;

#[derive(clap::Args)]
pub struct Args {
    /// The topic that the record returns to
    #[arg(long, value_name = "TOPIC")]
    origin: String,
    /// The record's key [default: null]
    #[arg(long)]
    key: Option<String>,
    /// The record's value [default: null]
    #[arg(long, allow_hyphen_values = true)]
    value: Option<String>,
    /// Schedule it for this long from now, like 90s or 2h; uses no retry
    #[arg(long, value_name = "DURATION", group = "when")]
    after: Option<String>,
    /// Schedule it for this time, in RFC 3339 or epoch milliseconds; uses no retry
    #[arg(long, value_name = "TIME", group = "when")]
    at: Option<String>,
    /// Make it the timer of this id, in place of any that its origin has; needs --after or --at
    #[arg(long, value_name = "ID", requires = "when")]
    timer: Option<String>,
    /// Add a header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE")]
    headers: Vec<Header>,
    /// Show what would be written, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let (config, settings) = file.load()?;
    let record = args.record();
    let entry = if args.timer.is_some() { config.names.timers() } else { config.entry_topic() };
    let now = clock::wall();
    let arrival = Entry::now(&config, now);
    let routed = if args.timer.is_some() {
        ensure!(config.max_timers > 0, "timers are off; set max_timers in {}", file.path.display());
        let fetched = Fetched { offset: 0, timestamp: Some(now), record: record.clone() };
        let (_, routed) = TimerIndex::default().read(0, &fetched, &config, &Catalog::default(), now);
        routed.context("this would arm no timer; to cancel one, use `retry-router timers cancel`")?
    } else {
        admit(&record, arrival, &config, &Catalog::default(), now)
    };
    let effect = match routed.cause {
        Some(Cause::Malformed | Cause::ForbiddenOrigin) => {
            let detail = Contract::of(&routed.record).bytes(Name::DeadLetterDetail).unwrap_or_default();
            bail!("{} Nothing was written.", String::from_utf8_lossy(detail));
        }
        Some(cause) => format!("becomes a dead letter ({})", cause.as_str()),
        None => {
            let topic = routed.destination().map_or("", |topic| topic);
            format!("returns to {topic} in {}", output::duration(routed.note.due.since(now)))
        }
    };
    args.report.line(format!("write one record to {entry}; it {effect}"))?;
    if !args.dry_run {
        let cluster = Cluster::connect(&settings)?;
        require_topic(&cluster, &entry)?;
        cluster.write(&entry, args.timer.as_ref().map(|_| 0), &record)?;
    }
    if args.report.json {
        let due = routed.cause.is_none().then(|| (clock::wall() + routed.note.due.since(now)).to_string());
        let cause = routed.cause.map(Cause::as_str);
        output::json(
            &json!({ "topic": entry, "origin": args.origin, "due": due, "dead_letter_cause": cause, "written": !args.dry_run }),
        )?;
    } else {
        output::line(if args.dry_run { "Dry run: nothing was written." } else { "Done." })?;
    }
    Ok(Outcome::Fine)
}

impl Args {
    fn record(&self) -> Record {
        let mut record =
            Record::new(self.key.as_deref().map(str::as_bytes), self.value.as_deref().map(str::as_bytes), 0);
        record
            .extend(self.headers.iter().map(|Header(name, value)| (name.as_bytes(), Some(value.as_bytes()))));
        record.push_header(Name::OriginTopic.with(&self.origin));
        record.extend(self.after.iter().map(|after| Name::DeliverAfter.with(after)));
        record.extend(self.at.iter().map(|at| Name::DeliverAt.with(at)));
        record.extend(self.timer.iter().map(|id| Name::TimerId.with(id)));
        record
    }
}
