//! `find`: one line for each place that a record is in.

use std::time::Duration;

use super::{Outcome, Report, output};
use crate::kafka::clock;
use crate::protocol::headers::value;
use crate::server::ops::dead_letters::{Sought, Summary};
use crate::server::ops::find::find;
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sought: Sought,
    /// How long to read the tiers for, at the most
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = |text: &str| value::duration(text.as_bytes()))]
    timeout: Duration,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let (config, settings) = file.load()?;
    let found = find(&args.sought, args.timeout, &config, &settings)?;
    if args.report.json {
        output::json(&found)?;
        return Ok(Outcome::findings_if(!found.gaps.is_empty()));
    }
    let waiting = found.waiting.iter().map(|waiting| {
        let left = output::duration(Duration::from_secs(waiting.due.since(clock::wall()).as_secs()));
        let place = format!("{} partition {} offset {}", waiting.topic, waiting.partition, waiting.offset);
        row(place, waiting.state, format!("due {} (in {left})", waiting.due), &waiting.summary)
    });
    let dead = found.dead_letters.iter().map(|dead| {
        row(format!("dead letter {}", dead.id), dead.state, format!("died {}", dead.time), &dead.summary)
    });
    let rows: Vec<_> = waiting.chain(dead).collect();
    match rows.is_empty() {
        true => {
            output::line("No such record waits in a tier or is a dead letter. It may have been delivered.")?
        }
        false => output::table(["PLACE", "STATE", "ORIGIN", "KEY", "RETRY", "WHEN", "REASON"], rows)?,
    }
    found.gaps.iter().try_for_each(|gap| output::text(&format!("finding: there may be more: {gap}")))?;
    Ok(Outcome::findings_if(!found.gaps.is_empty()))
}

fn row(place: String, state: &str, when: String, summary: &Summary) -> [String; 7] {
    let cell = |text: &Option<String>| output::cell(text.as_deref().unwrap_or("-"), 40);
    let retry = summary.retry_count.unwrap_or(0).to_string();
    [
        place,
        state.to_owned(),
        cell(&summary.origin),
        cell(&summary.key),
        retry,
        when,
        output::cell(summary.why(), 60),
    ]
}
