//! `pause`, `resume` and `breaker close`.

use std::time::Duration;

use serde_json::json;

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::kafka::router::GroupReader;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::value;
use crate::protocol::scope::Scope;
use crate::protocol::time::Time;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::pauses::{self, Change};

#[derive(clap::Args)]
pub struct Args {
    /// An origin, or one group's return_to topic
    origin: String,
    /// Only the records with this origin_group. A pause of a group also stops its subscription's calls
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub struct NotedArgs {
    #[command(flatten)]
    args: Args,
    /// Who is doing this, for the record
    #[arg(long, value_name = "NAME", default_value_t = whoami::username().unwrap_or_default())]
    by: String,
    /// Why, for the record
    #[arg(long, visible_alias = "why", value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    noted: NotedArgs,
    /// End it by itself after this long, like 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = |text: &str| value::duration(text.as_bytes()))]
    length: Option<Duration>,
}

#[derive(clap::Subcommand)]
pub enum BreakerCommand {
    /// Close an open breaker now: its records are delivered, and use their retries as usual
    Close(NotedArgs),
}

pub fn pause(file: &ConfigFile, PauseArgs { noted, length }: PauseArgs) -> anyhow::Result<Outcome> {
    let NotedArgs { args, by, reason } = noted;
    run(file, &args, Some((AuditNote::typed(by, reason), length)))
}

/// Without a note and a length, it resumes.
pub fn run(
    file: &ConfigFile,
    args: &Args,
    pause: Option<(AuditNote, Option<Duration>)>,
) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let (scope, pausing) = (pauses::scope(&args.origin, args.group.as_deref())?, pause.is_some());
    let (origin, now, length) =
        (&scope.origin, clock::wall(), pause.as_ref().and_then(|(_, length)| *length));
    let change = match pause {
        Some((note, length)) => Change::pause(&scope, note, length, &config)?,
        None => Change::resume(&scope),
    };
    let holds = pauses::read(&cluster, &config.names)?;
    let before = holds.pause(&scope, now);
    // A slip of the finger during an outage must not look like success.
    let doubtful = before.is_none() && !cluster.has_topic(origin)?;
    let changes = pausing || holds.pauses.contains_key(&scope);
    let end = length.map_or("until it is resumed".to_owned(), |it| format!("for {}", output::duration(it)));
    let (held, has_held) = (config.names.held(), cluster.has_topic(&config.names.held())?);
    let wait = output::duration(config.table.pause_wait());
    args.report.line(output::printable(&match (pausing, before) {
        (true, None) => format!("pause {scope}: its records use no retries, and are held {end}"),
        (true, Some(pause)) => format!("pause {scope} anew, {end}; it was paused {pause}"),
        (false, Some(pause)) if has_held => {
            format!("resume {scope}, paused {pause}; its records start to flow within 10s")
        }
        (false, Some(pause)) => format!("resume {scope}, paused {pause}; its records flow within {wait}"),
        (false, None) => format!("{scope} is not paused"),
    }))?;
    for group in config.subscriptions.keys().filter(|group| pausing && config.is_subscribed(group, origin)) {
        match &scope.group {
            None => args
                .report
                .line(format!("the subscription {group} goes on calling; --group {group} stops that"))?,
            Some(named) if named == group => args.report.line("its subscription makes no calls meanwhile")?,
            Some(_) => {}
        }
    }
    if pausing && config.topics.held && !has_held {
        args.report.line(format!(
            "they are written again every {wait}; `retry-router setup` makes {held}, where they would stay"
        ))?;
    }
    let overlaps = |other: &Scope| before.is_none() || other.group.is_some() != scope.group.is_some();
    let others = holds.lasting_pauses(now).filter(|(other, _)| other.origin == *origin && overlaps(other));
    for (other, pause) in others.filter(|_| !pausing) {
        args.report.line(output::printable(&format!("{other} stays paused {pause}")))?;
    }
    if !pausing && holds.holding(&scope, now).is_some() {
        args.report.line("its breaker is open, and holds its retries; `breaker close` ends that")?;
    }
    // The permission to see a group is optional, so this is no finding.
    let is_listed = |group| GroupReader::new(&cluster.settings, group)?.listed().map(|it| it.is_some());
    if pausing && scope.group.as_deref().is_some_and(|group| matches!(is_listed(group), Ok(false))) {
        args.report.line("the cluster lists no such group; --group takes one exact name, so check it")?;
    }
    if doubtful {
        args.report.line(format!("finding: {origin} does not exist or may not be seen; check the name"))?;
    }
    let applied = changes && !args.dry_run;
    if applied {
        change.store(&cluster, &config.names)?;
    }
    let json = json!({
        "origin": origin,
        "group": scope.group,
        "paused": pausing,
        "until": length.map(|length| now + length),
        "was_paused": before.is_some(),
        "applied": applied,
    });
    args.report.end(&json, changes, args.dry_run)?;
    Ok(Outcome::findings_if(doubtful))
}

pub fn breaker(file: &ConfigFile, BreakerCommand::Close(noted): BreakerCommand) -> anyhow::Result<Outcome> {
    let (NotedArgs { args, by, reason }, (config, cluster)) = (noted, file.connect()?);
    let scope = pauses::scope(&args.origin, args.group.as_deref())?;
    let holds = pauses::read(&cluster, &config.names)?;
    let opening = holds.breakers.get(&scope);
    let change = opening.map(|it| Change::close(&scope, it, AuditNote::typed(by, reason))).transpose()?;
    args.report.line(output::printable(&match opening {
        Some(opening) => format!(
            "close the breaker of {scope}, open since {}; its records are delivered, and use their retries",
            Time(opening.since)
        ),
        None => format!("the breaker of {scope} is not open"),
    }))?;
    let others: Vec<_> = holds.breakers.keys().filter(|_| opening.is_none()).collect();
    for other in &others {
        args.report.line(output::printable(&format!(
            "finding: the breaker of {other} is open; check the origin and --group"
        )))?;
    }
    let change = change.filter(|_| !args.dry_run);
    change.as_ref().map(|change| change.store(&cluster, &config.names)).transpose()?;
    let Scope { origin, group } = &scope;
    let json = json!({ "origin": origin, "group": group, "was_open": opening.is_some(), "applied": change.is_some() });
    args.report.end(&json, opening.is_some(), args.dry_run)?;
    Ok(Outcome::findings_if(!others.is_empty()))
}
