//! `dlq list`, `stats` and `show`.

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};
use serde_json::json;

use super::select::OpenArchive;
use crate::protocol::record::Record;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{DeadLetter, Filter, Stats, Summary};
use crate::server::ops::readable::{inert_json, readable, readable_key, readable_value};
use crate::server::ops::schemas::Schemas;

const STATS_LINES: usize = 30;

pub(super) fn list(
    mut open: OpenArchive,
    filter: &Filter,
    limit: usize,
    report: &Report,
) -> anyhow::Result<Outcome> {
    let schemas = open.archive.schemas.clone();
    if report.json {
        let (letters, last) = open.archive.page(filter, limit, |letter| letter.report(&schemas))?;
        output::json(&json!({ "dead_letters": letters, "more": last.is_some(), "next": last }))?;
        return Ok(open.outcome());
    }
    let (rows, last) = open.archive.page(filter, limit, |letter| row(letter, &schemas))?;
    match rows.is_empty() {
        true => output::line("No dead letter matches.")?,
        false => output::table(["ID", "DIED", "STATE", "ORIGIN", "GROUP", "KEY", "CAUSE", "REASON"], rows)?,
    }
    if let Some(last) = last {
        output::line(format!("\nThere are more: add --before {last}"))?;
    }
    Ok(open.outcome())
}

fn row(letter: &DeadLetter, schemas: &Schemas) -> [String; 8] {
    let summary = Summary::decoded(&letter.record, schemas);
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
    let (links, schemas) = (open.archive.links(&letter)?, &open.archive.schemas);
    if only_value {
        ensure!(!io::stdout().is_terminal(), "--value writes raw bytes; send them to a file or a pipe");
        io::stdout().write_all(letter.record.value().unwrap_or_default())?;
    } else if report.json {
        output::json(&letter.full_report(&links, schemas))?;
    } else {
        let DeadLetter { topic, partition, offset, time, .. } = &letter;
        let state = letter.state().as_str();
        output::line(format!(
            "Dead letter {id}, {state}. It died at {time}: {topic} partition {partition} offset {offset}."
        ))?;
        if let Some(earlier) = links.redriven_from {
            output::line(format!("It is dead letter {earlier}, which was redriven and died again."))?;
        }
        output::line("")?;
        print_record(&letter.record, schemas)?;
        for event in &letter.history {
            output::line("")?;
            output::text(&format!("{} at {}, {}", event.action.as_str(), event.time, event.note))?;
            if let Some(redrive) = event.redrive {
                let doubt =
                    if event.in_doubt { " It is not known whether Kafka took the record." } else { "" };
                output::line(format!("That was redrive {redrive}.{doubt}"))?;
            }
            if let Some(sent) = &event.sent {
                output::line("It was sent as:\n")?;
                print_record(&sent.into(), schemas)?;
            }
        }
        for later in &links.died_again_as {
            output::line(format!("\nIt died again, as dead letter {later}."))?;
        }
    }
    Ok(open.outcome())
}

pub(super) fn value_json(mut open: OpenArchive, id: i64) -> anyhow::Result<Outcome> {
    let shown = readable_value(open.archive.letter(id)?.record.value(), &open.archive.schemas);
    match (shown.form, shown.schema) {
        ("json", Some(_)) => output::line(inert_json(&shown.text))?,
        (_, Some(schema)) if open.config.schema_registry.is_some() => {
            bail!("the value cannot be decoded: {schema}")
        }
        (_, Some(schema)) => {
            bail!("the value ({schema}) can be decoded only with [schema_registry] in the configuration")
        }
        (_, None) => bail!("the value is not in Confluent's wire format; use --value"),
    }
    Ok(open.outcome())
}

pub(super) fn print_record(record: &Record, schemas: &Schemas) -> io::Result<()> {
    output::field("key", &readable_key(record.key(), schemas))?;
    for (name, value) in record.headers() {
        output::field(&format!("header {}", name.escape_ascii()), &readable(value))?;
    }
    output::field("value", &readable_value(record.value(), schemas))
}
