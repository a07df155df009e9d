//! `find`: one line for each place that a record is in.

use std::time::Duration;

use super::output::{self, Outcome, Report};
use super::send::header;
use crate::kafka::clock;
use crate::protocol::headers::value;
use crate::server::ops::dead_letters::{Search, Summary};
use crate::server::ops::find::find;
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// How long to read the tiers for, at the most
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = |text: &str| value::duration(text.as_bytes()))]
    timeout: Duration,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
#[group(required = true)]
struct SearchArgs {
    /// A key or a business_id
    #[arg(value_name = "KEY_OR_BUSINESS_ID")]
    either: Option<String>,
    /// A key
    #[arg(long)]
    key: Option<String>,
    /// A business_id
    #[arg(long, value_name = "ID")]
    business_id: Option<String>,
    /// Any header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<Outcome> {
    let (config, cluster) = file.connect()?;
    let SearchArgs { either, key, business_id, headers } = args.search;
    let found = find(&Search { either, key, business_id, headers }, args.timeout, &config, &cluster)?;
    if args.report.json {
        output::json(&found)?;
        return Ok(Outcome::findings_if(!found.gaps.is_empty()));
    }
    let waiting = found.waiting.iter().map(|waiting| {
        let left = output::seconds(waiting.due.since(clock::wall()));
        let place = format!("{} partition {} offset {}", waiting.topic, waiting.partition, waiting.offset);
        let when = match waiting.topic == config.names.held() {
            true => format!("since {}, by a pause or a breaker", waiting.due),
            false => format!("due {} (in {left})", waiting.due),
        };
        row(place, waiting.state, when, &waiting.summary)
    });
    let dead = found.dead_letters.iter().map(|dead| {
        row(format!("dead letter {}", dead.id), dead.state, format!("died {}", dead.time), &dead.summary)
    });
    let rows: Vec<_> = waiting.chain(dead).collect();
    match rows.is_empty() {
        true => output::line(
            "No such record waits in a tier, is held or is a dead letter. It may have been delivered.",
        )?,
        false => {
            output::table(["PLACE", "STATE", "ORIGIN", "GROUP", "KEY", "RETRY", "WHEN", "REASON"], rows)?
        }
    }
    found.gaps.iter().try_for_each(|gap| output::text(&format!("finding: there may be more: {gap}")))?;
    Ok(Outcome::findings_if(!found.gaps.is_empty()))
}

fn row(place: String, state: &str, when: String, summary: &Summary) -> [String; 8] {
    let [origin, group, key] = [&summary.origin, &summary.group, &summary.key].map(output::optional_cell);
    let retry = summary.retry_count.unwrap_or(0).to_string();
    [place, state.to_owned(), origin, group, key, retry, when, output::cell(summary.why(), 60)]
}
