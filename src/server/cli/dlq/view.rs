//! `dlq list` and `stats`.

use std::io;

use serde_json::json;

use super::select::OpenArchive;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{Filter, ListedLetter, Stats};

const STATS_LINES: usize = 30;

pub(super) fn list(
    mut open: OpenArchive,
    filter: &Filter,
    limit: usize,
    report: &Report,
) -> anyhow::Result<Outcome> {
    let (schemas, view) = (open.archive.schemas.clone(), open.archive.view.clone());
    let (letters, last) =
        open.archive.page(filter, limit, |letter| letter.listed(view.strictest_mask(), &schemas))?;
    if report.json {
        output::json(&json!({ "dead_letters": letters, "more": last.is_some(), "next": last }))?;
        return Ok(open.outcome());
    }
    let rows = Vec::from_iter(letters.iter().map(row));
    match rows.is_empty() {
        true => output::line("No dead letter matches.")?,
        false => output::table(["ID", "DIED", "STATE", "ORIGIN", "GROUP", "KEY", "CAUSE", "REASON"], rows)?,
    }
    if let Some(last) = last {
        output::line(format!("\nThere are more: add --before {last}"))?;
    }
    Ok(open.outcome())
}

fn row(letter @ ListedLetter { summary, .. }: &ListedLetter) -> [String; 8] {
    let [origin, group, key, cause] =
        [&summary.origin, &summary.group, &summary.key, &summary.cause].map(output::optional_cell);
    let (state, why) = (letter.state.as_str().to_owned(), output::cell(summary.why(), 60));
    [letter.id.to_string(), letter.time.to_string(), state, origin, group, key, cause, why]
}

pub(super) fn stats(mut open: OpenArchive, filter: &Filter, report: &Report) -> anyhow::Result<Outcome> {
    let stats = open.archive.stats(filter)?;
    match (report.json, stats.total) {
        (true, _) => output::json(&stats)?,
        (false, 0) => output::line("No dead letter matches.")?,
        (false, total) => {
            print_stats(&stats)?;
            output::line(format!("\n{total} in all."))?;
        }
    }
    Ok(open.outcome())
}

pub(super) fn print_stats(stats: &Stats) -> io::Result<()> {
    let rows = stats.exceptions.iter().take(STATS_LINES).map(|line| {
        [
            line.count.to_string(),
            format!("{:.0}%", 100.0 * line.count as f64 / stats.total as f64),
            output::printable(&line.exception),
            output::cell(&line.origins.join(", "), 40),
            output::cell(&line.causes.join(", "), 40),
            line.first.to_string(),
            line.last.to_string(),
        ]
    });
    output::table(["COUNT", "SHARE", "EXCEPTION", "ORIGINS", "CAUSES", "FIRST", "LAST"], rows)?;
    let shown: u64 = stats.exceptions.iter().take(STATS_LINES).map(|line| line.count).sum();
    if shown < stats.total {
        output::line(format!(" and {} with rarer exceptions", stats.total - shown))?;
    }
    Ok(())
}
