//! `find`: one line for each place that a record is in.

use std::time::Duration;

use super::output::{self, Outcome, Report};
use super::search::{SearchArgs, duration};
use crate::kafka::clock;
use crate::server::ops::dead_letters::Summary;
use crate::server::ops::find::find;
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// How long to read the tiers for, at the most
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let found = find(&args.search.into(), args.timeout, &config, &cluster)?;
    if args.report.json {
        output::json(&found)?;
        return Ok(Outcome::findings_if(!found.gaps.is_empty()));
    }
    let waiting = found.waiting.iter().map(|waiting| {
        let left = output::seconds(waiting.due.since(clock::wall()));
        let when = match waiting.place.topic == config.names.held() {
            _ if ["cancelled", "replaced"].contains(&waiting.state) => format!("was due {}", waiting.due),
            true => format!("since {}, by a pause or a breaker", waiting.due),
            false => format!("due {} (in {left})", waiting.due),
        };
        row(waiting.place.to_string(), waiting.state, when, &waiting.summary)
    });
    let dead = found.dead_letters.iter().map(|dead| {
        row(format!("dead letter {}", dead.id), dead.state, format!("died {}", dead.time), &dead.summary)
    });
    let rows: Vec<_> = waiting.chain(dead).collect();
    match rows.is_empty() {
        true => output::line(
            "No such record waits in a tier, is held or is a dead letter. `trace` shows whether it was delivered.",
        )?,
        false => {
            output::table(["PLACE", "STATE", "ORIGIN", "GROUP", "KEY", "RETRY", "WHEN", "REASON"], rows)?
        }
    }
    let waiting = found.waiting.iter().map(|it| (it.place.to_string(), &it.value));
    for (place, value) in
        waiting.chain(found.dead_letters.iter().map(|it| (format!("dead letter {}", it.id), &it.value)))
    {
        value.iter().try_for_each(|value| output::text(&format!("value of {place}: {value}")))?;
    }
    found.notes.iter().try_for_each(|note| output::text(&format!("note: {note}")))?;
    found.gaps.iter().try_for_each(|gap| output::text(&format!("finding: there may be more: {gap}")))?;
    Ok(Outcome::findings_if(!found.gaps.is_empty()))
}

fn row(place: String, state: &str, when: String, summary: &Summary) -> [String; 8] {
    let [origin, group, key] = [&summary.origin, &summary.group, &summary.key].map(output::optional_cell);
    let retry = summary.retry_count.unwrap_or(0).to_string();
    [place, state.to_owned(), origin, group, key, retry, when, output::cell(summary.why(), 60)]
}
