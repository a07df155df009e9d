//! `check`: what a configuration means, without a broker.

use std::collections::BTreeMap;

use anyhow::anyhow;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{self, Outcome, Report};
use super::schedule::{self, Retry, schedule};
use crate::protocol::headers::{Contract, Name};
use crate::protocol::record::Record;
use crate::protocol::scope::Scope;
use crate::protocol::time::millis;
use crate::server::engine::config::{Config, ConfigError, Policy, Subscription};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::topics::{Acl, Role, Wanted, acls, wanted};

/// The most retries that the policies' schedules list together. Past it, each gets an equal share.
const MAX_LISTED: u64 = 50_000;

#[derive(clap::Args)]
pub struct Args {
    /// Show only which policy a failure of this origin gets
    #[arg(long, value_name = "TOPIC")]
    origin: Option<String>,
    /// That failure's origin_group
    #[arg(long, value_name = "NAME", requires = "origin")]
    group: Option<String>,
    /// Its failure_reason, or its kind
    #[arg(long, value_name = "TEXT", requires = "origin", visible_alias = "reason")]
    exception: Option<String>,
    #[command(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct ConfigSummary<'a> {
    entry: String,
    origins: Vec<&'a str>,
    schedule: Vec<Retry>,
    policies: Vec<PolicySummary<'a>>,
    subscriptions: Vec<Value>,
    warnings: Vec<ConfigError>,
    topics: Vec<Wanted>,
    groups: Vec<String>,
    acls: Vec<Acl>,
    /// Who may use the console, by the key that lets them.
    access: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct PolicySummary<'a> {
    origin: &'a str,
    group: Option<&'a [String]>,
    exception: Option<&'a [String]>,
    line: usize,
    schedule: Vec<Retry>,
    /// The schedule goes on, past what is listed.
    schedule_is_cut: bool,
    jitter: f64,
    max_age_ms: Option<i64>,
    max_rate: Option<f64>,
    return_to: Option<&'a str>,
    breaker: Option<Value>,
}

pub fn run(file: &ConfigFile, args @ Args { report, .. }: &Args) -> anyhow::Result<Outcome> {
    let (config, _) = file.load()?;
    if let Some(origin) = &args.origin {
        return show_winner(origin.trim(), args, &config);
    }
    let timers = (config.max_timers > 0).then(|| config.names.timers());
    let listed = &config.policies.listed;
    let fits = listed.iter().map(|policy| policy.retries).sum::<u64>() <= MAX_LISTED;
    let most = if fits { usize::MAX } else { MAX_LISTED as usize / listed.len() };
    let summary = ConfigSummary {
        entry: config.entry_topic(),
        origins: config.origins.entries(),
        schedule: schedule(&config.policies.fallback, &config).collect(),
        policies: listed.iter().map(|policy| summarise(policy, most, &config)).collect(),
        subscriptions: config.subscriptions.values().map(|it| summarise_subscription(it, &config)).collect(),
        warnings: config.warnings(),
        topics: wanted(&config, None),
        groups: config
            .tier_topics()
            .chain(timers)
            .chain(config.topics.held.then(|| config.names.held()))
            .chain(config.subscriptions.keys().cloned())
            .collect(),
        acls: acls(&config),
        access: config.access.entries().into_iter().map(|(key, (allowed, _))| (key, allowed)).collect(),
    };
    if report.json {
        output::json(&summary)?;
    } else {
        output::line(format!("{} is valid.", file.path.display()))?;
        print(&summary, &config)?;
        summary.warnings.iter().try_for_each(|warning| output::line(format!("\nwarning: {warning}")))?;
    }
    Ok(Outcome::findings_if(!summary.warnings.is_empty()))
}

fn show_winner(origin: &str, args: &Args, config: &Config) -> anyhow::Result<Outcome> {
    config
        .allows_for(origin, args.group.as_deref().map(str::trim))
        .map_err(|why| anyhow!("{origin} {why}"))?;
    let mut record = Record::new(None, None, 0);
    record.extend(args.group.iter().map(|group| Name::OriginGroup.with(group)));
    record.extend(args.exception.iter().map(|reason| Name::FailureReason.with(reason)));
    let (headers, policy) = (Contract::of(&record), config.policies.of(origin, &record));
    let (scope, kind) = (Scope::new(origin, headers.group().as_deref()), headers.exception());
    let (summary, is_listed) = (summarise(policy, usize::MAX, config), policy.line > 0);
    let breaker = config.policies.breaker_policy(policy, origin, &record);
    let breaker_line = breaker.breaker.as_ref().map(|_| breaker.line);
    if args.report.json {
        let (policy, schedule) = (is_listed.then_some(&summary), &summary.schedule);
        let group = &scope.group;
        output::json(&json!({
            "origin": origin,
            "group": group,
            "exception": kind,
            "policy": policy,
            "breaker_line": breaker_line,
            "schedule": schedule,
        }))?;
        return Ok(Outcome::Fine);
    }
    let failure =
        format!("A failure of {scope}{}", kind.map(|it| format!(" of the kind {it}")).unwrap_or_default());
    output::text(&match is_listed {
        true => format!("{failure} gets the policy of line {}: {policy}", policy.line),
        false => format!("{failure} matches no policy, and gets the level table."),
    })?;
    if let Some(line) = breaker_line.filter(|&line| line != policy.line) {
        output::line(format!("It shares the breaker of the policy of line {line}."))?;
    }
    schedule::print(&summary.schedule)?;
    if (summary.schedule.len() as u64) < policy.retries {
        output::line("max_age leaves time for no more.")?;
    }
    Ok(Outcome::Fine)
}

fn summarise<'a>(policy: &'a Policy, most: usize, config: &Config) -> PolicySummary<'a> {
    let mut retries = schedule(policy, config);
    PolicySummary {
        origin: &policy.origin,
        group: policy.group.as_ref().map(|patterns| &patterns.written[..]),
        exception: policy.exception.as_ref().map(|patterns| &patterns.written[..]),
        line: policy.line,
        schedule: retries.by_ref().take(most).collect(),
        schedule_is_cut: retries.next().is_some(),
        jitter: policy.jitter,
        max_age_ms: policy.max_age.map(millis),
        max_rate: policy.max_rate,
        return_to: policy.return_to.as_deref(),
        breaker: policy.breaker.as_ref().map(|it| {
            json!({
                "sample": it.sample,
                "share": it.share,
                "min_rate": it.min_rate,
                "probe_interval_ms": millis(it.probe_interval),
                "silence_ms": millis(it.silence),
                "max_hold_ms": millis(it.max_hold),
            })
        }),
    }
}

fn summarise_subscription(subscription: &Subscription, config: &Config) -> Value {
    let Subscription { group, topics, ordered, start, concurrency, max_rate, stop_after, service, .. } =
        subscription;
    json!({
        "group": group,
        "topics": topics,
        "return_topics": Vec::from_iter(topics.iter().map(|topic| config.names.return_topic(group, topic))),
        "service": service.to_string(),
        "ordered": ordered,
        "start": start,
        "concurrency": concurrency,
        "timeout_ms": millis(subscription.timeout),
        "max_rate": max_rate,
        "stop_after": stop_after,
        "signed": !service.keys.is_empty(),
        "deduplicated": subscription.deduplicate.is_some(),
    })
}

fn print(summary: &ConfigSummary<'_>, config: &Config) -> std::io::Result<()> {
    if !summary.origins.is_empty() {
        let origins = summary.origins.join(", ");
        output::line(format!("Applications write failures to {}. Origins: {origins}\n", summary.entry))?;
    }
    for (group, subscription) in &config.subscriptions {
        output::line(format!("Subscription {group}: {subscription}\n"))?;
    }
    let selects = summary.policies.iter().any(|policy| policy.group.or(policy.exception).is_some());
    if selects {
        output::line(
            "The first policy that matches wins. To try a failure, add --origin, --group and --exception.\n",
        )?;
    }
    for (policy, PolicySummary { schedule, schedule_is_cut, .. }) in
        config.policies.listed.iter().zip(&summary.policies)
    {
        output::line(format!("Policy of line {}: {policy}", policy.line))?;
        schedule::print(schedule)?;
        if *schedule_is_cut {
            output::line(format!("It goes on; all policies together list {MAX_LISTED} retries at most."))?;
        } else if (schedule.len() as u64) < policy.retries {
            output::line(format!("max_age leaves time for no more than these {}.", schedule.len()))?;
        }
        output::line("")?;
    }
    if !summary.policies.is_empty() {
        output::line(format!("Any other {}: the level table", if selects { "record" } else { "origin" }))?;
    }
    schedule::print(&summary.schedule)?;
    let names = &config.names;
    output::line(format!(
        "\nAfter its last retry a record is a dead letter, in {} or else {}.\n",
        names.dead_letter_pattern,
        names.shared_dead_letters()
    ))?;
    if !summary.access.is_empty() {
        output::line("The console lets in:")?;
        summary.access.iter().try_for_each(|(key, allowed)| output::text(&format!("  {key}: {allowed}")))?;
        output::line("")?;
    }

    // Settings that all topics share are printed once.
    let first = &summary.topics[0].topic.settings;
    let shared =
        |key: &String| summary.topics.iter().all(|wanted| wanted.topic.settings.get(key) == first.get(key));
    let settings = |wanted: &Wanted, common: bool| {
        let chosen = wanted.topic.settings.iter().filter(|(key, _)| shared(key) == common);
        chosen.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>()
    };
    output::table(
        ["TOPIC", "PARTITIONS", "REPLICATION", "SETTINGS"],
        summary.topics.iter().map(|wanted| {
            let number = |own: usize| match &wanted.role {
                Role::DeadLetters { origin } => format!("as {origin}"),
                _ => own.to_string(),
            };
            let topic = &wanted.topic;
            [
                topic.name.clone(),
                number(topic.partitions),
                number(topic.replication),
                settings(wanted, false).join(" "),
            ]
        }),
    )?;
    output::line(format!("\nOn all of them:\n  {}", settings(&summary.topics[0], true).join("\n  ")))?;
    output::line(
        "`setup` fits replication to the brokers it finds, and max.message.bytes to the origins.\n",
    )?;
    output::table(
        ["COMMAND", "RESOURCE", "PATTERN", "NAME", "ALLOW"],
        summary.acls.iter().map(|acl| {
            [acl.command, acl.resource_type, acl.pattern_type, &acl.name, &acl.operations.join(", ")]
                .map(str::to_owned)
        }),
    )
}
