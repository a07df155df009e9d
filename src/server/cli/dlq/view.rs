//! `dlq list`, `stats` and `show`.

use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use serde_json::json;

use super::select::OpenArchive;
use crate::protocol::record::Record;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{DeadLetter, Filter, Stats, Summary, readable};

const STATS_LINES: usize = 30;

pub(super) fn list(
    mut open: OpenArchive,
    filter: &Filter,
    limit: usize,
    report: &Report,
) -> anyhow::Result<Outcome> {
    if report.json {
        let (letters, last) = open.archive.page(filter, limit, DeadLetter::report)?;
        output::json(&json!({ "dead_letters": letters, "more": last.is_some() }))?;
        return Ok(open.outcome());
    }
    let (rows, last) = open.archive.page(filter, limit, row)?;
    match rows.is_empty() {
        true => output::line("No dead letter matches.")?,
        false => output::table(["ID", "DIED", "STATE", "ORIGIN", "GROUP", "KEY", "CAUSE", "REASON"], rows)?,
    }
    if let Some(last) = last {
        output::line(format!("\nThere are more: add --up-to {}", last - 1))?;
    }
    Ok(open.outcome())
}

fn row(letter: &DeadLetter) -> [String; 8] {
    let summary = Summary::of(&letter.record);
    let [origin, group, key, cause] =
        [&summary.origin, &summary.group, &summary.key, &summary.cause].map(output::optional_cell);
    let (state, why) = (letter.state().as_str().to_owned(), output::cell(summary.why(), 60));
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

pub(super) fn show(
    mut open: OpenArchive,
    id: i64,
    only_value: bool,
    report: &Report,
) -> anyhow::Result<Outcome> {
    let letter = open.archive.letter(id)?;
    if only_value {
        ensure!(!io::stdout().is_terminal(), "--value writes raw bytes; send them to a file or a pipe");
        io::stdout().write_all(letter.record.value().unwrap_or_default())?;
    } else if report.json {
        output::json(&letter.full_report())?;
    } else {
        let DeadLetter { topic, partition, offset, time, .. } = &letter;
        let state = letter.state().as_str();
        output::line(format!(
            "Dead letter {id}, {state}. It died at {time}: {topic} partition {partition} offset {offset}.\n"
        ))?;
        print_record(&letter.record)?;
        for event in &letter.history {
            output::line("")?;
            output::text(&format!("{} at {}, {}", event.action.as_str(), event.time, event.note))?;
            if let Some(sent) = &event.sent {
                output::line("It was sent as:\n")?;
                print_record(&sent.into())?;
            }
        }
    }
    Ok(open.outcome())
}

pub(super) fn print_record(record: &Record) -> io::Result<()> {
    field("key", record.key())?;
    for (name, value) in record.headers() {
        field(&format!("header {}", name.escape_ascii()), value)?;
    }
    field("value", record.value())
}

/// Further lines are indented, so that none can pass for a field.
fn field(name: &str, bytes: Option<&[u8]>) -> io::Result<()> {
    let shown = readable(bytes);
    match (shown.form, shown.text.contains('\n')) {
        ("null", _) => output::line(format!("{name} is null")),
        ("text" | "json", false) => output::text(&format!("{name}: {}", shown.text)),
        (form, _) => {
            output::line(format!("{name} ({form}):"))?;
            shown
                .text
                .lines()
                .try_for_each(|line| output::text(&format!("    {}", line.replace('\t', "    "))))
        }
    }
}
