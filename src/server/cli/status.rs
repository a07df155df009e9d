//! `status`: one line for each tier.

use super::output::{self, Outcome, Report};
use crate::kafka::clock;
use crate::server::ops::load::ConfigFile;
use crate::server::ops::pauses;
use crate::server::ops::status::{self, Depth, OVERDUE_AFTER, TierStatus};
use crate::server::ops::timers::TimerStatus;

pub fn run(file: &ConfigFile, report: &Report) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let tiers = status::status(&config, &cluster, Depth::USUAL, &|_, _| {})?;
    let paused = pauses::read(&cluster, &config.names)?;
    let timers = TimerStatus::read(&cluster, &config.names)?;
    let behind = timers.as_ref().map(|timers| timers.behind).filter(|&behind| behind > OVERDUE_AFTER);
    let name = |status: &TierStatus| config.names.tier(status.tier);
    if report.json {
        output::json(&status::report(&tiers, &paused, timers.as_ref(), &config))?;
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
        for (origin, pause) in &paused {
            output::line(format!("\n{origin} is paused {}", output::printable(&pause.to_string())))?;
        }
    }
    Ok(Outcome::findings_if(
        behind.is_some() || tiers.iter().any(|status| !status.exists || status.overdue > 0),
    ))
}

fn row(name: String, status: &TierStatus) -> [String; 4] {
    if !status.exists {
        return [name, "-".into(), "-".into(), "the topic is missing; run `retry-router setup`".into()];
    }
    let (about, at_least) = if status.exact { ("", "") } else { ("about ", "at least ") };
    let overdue = match status.overdue {
        0 => "0".to_owned(),
        count => format!("{at_least}{count}, by up to {}", output::seconds(status.most_overdue)),
    };
    let next_due = status.next_due.map_or("-".to_owned(), |due| output::due(due, clock::wall()));
    [name, format!("{about}{}", status.waiting), overdue, next_due]
}
