//! `status`: one line for each tier, subscription, pause and open breaker.

use tracing::warn;

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::protocol::breaker::Phase;
use crate::protocol::scope::Key;
use crate::protocol::subscription::{Calls, State};
use crate::protocol::time::Time;
use crate::server::engine::holds::Holds;
use crate::server::ops::held::HeldStatus;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::pauses;
use crate::server::ops::status::{self, Depth, OVERDUE_AFTER, TierStatus};
use crate::server::ops::status_report::Status;
use crate::server::ops::subscriptions::{SubscriptionReader, SubscriptionStatus};
use crate::server::ops::timers::TimerStatus;
use crate::server::ops::view::View;

pub fn run(file: &ConfigFile, report: &Report) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let tiers = status::status(&config, &cluster, Depth::USUAL, &|_, _| {})?;
    let holds = pauses::read(&cluster, &config.names)?;
    // The permission to read it is optional.
    let held = HeldStatus::read(&cluster, &config.names, Depth::USUAL.time, None).unwrap_or_else(|error| {
        warn!("held records are not counted: {error}");
        None
    });
    let timers = TimerStatus::read(&cluster, &config.names)?;
    let subscriptions = SubscriptionReader::default().read(&config, &cluster, &holds);
    let behind = timers.as_ref().map(|timers| timers.behind).filter(|&behind| behind > OVERDUE_AFTER);
    let name = |status: &TierStatus| config.names.tier(status.tier);
    let outcome = Outcome::findings_if(
        behind.is_some()
            || subscriptions.iter().any(SubscriptionStatus::needs_attention)
            || tiers.iter().any(|status| !status.exists || status.all().overdue > 0),
    );
    if report.json {
        let status = Status { tiers, holds, held, timers, subscriptions };
        output::json(&status.report(&View::of_command(&config), &config))?;
    } else {
        output::table(
            ["TIER", "WAITING", "OVERDUE", "NEXT DUE"],
            tiers.iter().map(|status| row(name(status), status)),
        )?;
        for status in tiers.iter().filter(|status| !status.in_table) {
            let written =
                status.last_write.map_or(String::new(), |time| format!(" It was last written to at {time}."));
            let advice = match status.can_be_deleted() {
                true => {
                    "is drained: its topic can be deleted once no application writes to it and every router has the new table"
                }
                false => "is still draining: keep its topic",
            };
            output::line(format!("\n{} is not in the table, and {advice}.{written}", name(status)))?;
        }
        if let Some(TimerStatus { live, .. }) = timers {
            let unread = |behind| {
                format!(" {} has not been read for {}.", config.names.timers(), output::seconds(behind))
            };
            output::line(format!("\nLive timers: {live}.{}", behind.map(unread).unwrap_or_default()))?;
        }
        print_subscriptions(&subscriptions)?;
        print_holds(&holds, held.as_ref(), &config.names.held())?;
    }
    Ok(outcome)
}

fn print_subscriptions(all: &[SubscriptionStatus]) -> std::io::Result<()> {
    if all.is_empty() {
        return Ok(());
    }
    let rows = all.iter().map(|SubscriptionStatus { group, state, routers, calls, topics, .. }| {
        let lag = |lag: Option<u64>| lag.map_or("?".to_owned(), |lag| lag.to_string());
        let lags: Vec<_> = topics.iter().map(|it| format!("{} {}", it.topic, lag(it.lag))).collect();
        let Calls { done, failed, rejected } = calls;
        let calls = format!("{done} done, {failed} failed, {rejected} rejected");
        [
            group.clone(),
            state.map_or("unknown", State::as_str).to_owned(),
            routers.to_string(),
            lags.join(", "),
            calls,
        ]
    });
    output::line("")?;
    output::table(["SUBSCRIPTION", "STATE", "ROUTERS", "LAG", "CALLS IN THE LAST MINUTE"], rows)?;
    for SubscriptionStatus { group, state, problem, .. } in all {
        let problem = problem.as_deref().unwrap_or_default();
        let line = match state {
            Some(State::Down) => format!("The service of {group} is down, so its records wait: {problem}"),
            Some(State::Failing) => format!("The subscription {group} cannot run: {problem}"),
            Some(State::Unserved) => format!("No router serves the subscription {group}."),
            _ => continue,
        };
        output::line(format!("\n{}", output::printable(&line)))?;
    }
    Ok(())
}

fn print_holds(holds: &Holds, held: Option<&HeldStatus>, topic: &str) -> std::io::Result<()> {
    let (now, mut lines) = (clock::wall(), Vec::new());
    // Records that hop are counted in their tiers.
    let count = |key| match held.map_or(0, |held| held.of(&key)) {
        0 => String::new(),
        records => format!(" ({records} held)"),
    };
    for (scope, pause) in holds.lasting_pauses(now) {
        lines.push(format!("{scope} is paused {pause}{}", count(Key::Pause(scope.clone()))));
    }
    for (scope, opening) in &holds.breakers {
        let state = match opening.phase(now) {
            Phase::Open => "it holds retries, and sends probes",
            Phase::Recovering => "it is recovering, and releases its records",
            Phase::PastMaxHold => "it is past max_hold, so records use their retries",
        };
        let on = opening.exception.as_ref().map(|it| format!(", on {it}")).unwrap_or_default();
        let (since, held) = (Time(opening.since), count(Key::Breaker(scope.clone())));
        lines.push(format!("The breaker of {scope} is open since {since}{on}: {state}{held}"));
    }
    if let Some(HeldStatus { records: records @ 1.., exact, .. }) = held {
        lines.push(format!("Records in {topic}: {}{records}.", if *exact { "" } else { "about " }));
    }
    lines.iter().try_for_each(|line| output::line(format!("\n{}", output::printable(line))))
}

fn row(name: String, status: &TierStatus) -> [String; 4] {
    if !status.exists {
        return [name, "-".into(), "-".into(), "the topic is missing; run `retry-router setup`".into()];
    }
    let (counted, is_exact) = (status.all(), status.is_exact());
    let about = if is_exact && counted.leaving == 0 { "" } else { "about " };
    let (at_least, or_sooner) = if is_exact { ("", "") } else { ("at least ", ", or sooner") };
    let overdue = match counted.overdue {
        0 => "0".to_owned(),
        count => format!("{at_least}{count}, by up to {}", output::seconds(counted.most_overdue)),
    };
    let next_due = counted.next_due.map_or("-".to_owned(), |due| output::due(due, clock::wall()) + or_sooner);
    [name, format!("{about}{}", counted.waiting), overdue, next_due]
}
