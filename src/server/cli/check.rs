//! `check`: what a configuration means, without a broker.

use serde::Serialize;

use super::output::{self, Outcome, Report};
use super::schedule::{self, Retry, schedule};
use crate::protocol::time::millis;
use crate::server::engine::config::{Config, ConfigError, Policy};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::topics::{Acl, Role, Wanted, acls, wanted};

/// The most retries that the policies' schedules list together. Past it, each gets an equal share.
const MAX_LISTED: u64 = 50_000;

#[derive(Serialize)]
struct ConfigSummary<'a> {
    entry: String,
    origins: Vec<&'a str>,
    schedule: Vec<Retry>,
    policies: Vec<PolicySummary<'a>>,
    warnings: Vec<ConfigError>,
    topics: Vec<Wanted>,
    groups: Vec<String>,
    acls: Vec<Acl>,
}

#[derive(Serialize)]
struct PolicySummary<'a> {
    origin: &'a str,
    line: usize,
    schedule: Vec<Retry>,
    /// The schedule goes on, past what is listed.
    schedule_is_cut: bool,
    jitter: f64,
    max_age_ms: Option<i64>,
    max_rate: Option<f64>,
    return_to: Option<&'a str>,
}

pub fn run(file: &ConfigFile, report: &Report) -> anyhow::Result<Outcome> {
    let (config, _) = file.load()?;
    let timers = (config.max_timers > 0).then(|| config.names.timers());
    let listed = &config.policies.listed;
    let fits = listed.iter().map(|policy| policy.retries).sum::<u64>() <= MAX_LISTED;
    let most = if fits { usize::MAX } else { MAX_LISTED as usize / listed.len() };
    let summary = ConfigSummary {
        entry: config.entry_topic(),
        origins: config.origins.entries(),
        schedule: schedule(&config.policies.fallback, &config).collect(),
        policies: listed.iter().map(|policy| summarise(policy, most, &config)).collect(),
        warnings: config.warnings(),
        topics: wanted(&config, None),
        groups: config.tier_topics().chain(timers).collect(),
        acls: acls(&config),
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

fn summarise<'a>(policy: &'a Policy, most: usize, config: &Config) -> PolicySummary<'a> {
    let mut retries = schedule(policy, config);
    PolicySummary {
        origin: &policy.origin,
        line: policy.line,
        schedule: retries.by_ref().take(most).collect(),
        schedule_is_cut: retries.next().is_some(),
        jitter: policy.jitter,
        max_age_ms: policy.max_age.map(millis),
        max_rate: policy.max_rate,
        return_to: policy.return_to.as_deref(),
    }
}

fn print(summary: &ConfigSummary<'_>, config: &Config) -> std::io::Result<()> {
    output::line(format!(
        "Applications write failures to {}. Origins: {}\n",
        summary.entry,
        summary.origins.join(", ")
    ))?;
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
        output::line("Any other origin: the level table")?;
    }
    schedule::print(&summary.schedule)?;
    let names = &config.names;
    output::line(format!(
        "\nAfter its last retry a record is a dead letter, in {} or else {}.\n",
        names.dead_letter_pattern,
        names.shared_dead_letters()
    ))?;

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
