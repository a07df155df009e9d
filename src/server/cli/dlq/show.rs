//! `dlq show`.

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};

use super::select::OpenArchive;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::record::Record;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{DeadLetter, Links};
use crate::server::ops::mask::{Mask, Shown};
use crate::server::ops::readable::{inert_json, readable, readable_value};
use crate::server::ops::schemas::Schemas;

#[derive(clap::Args)]
pub struct Args {
    id: i64,
    /// Write only the value, byte for byte, to a file or a pipe; with a mask, this is a reveal
    #[arg(long, conflicts_with = "json")]
    value: bool,
    /// Write only the value, decoded, for `dlq redrive --value-json`; with a mask, this is a reveal
    #[arg(long, conflicts_with_all = ["json", "value"])]
    value_json: bool,
    /// Show what dead_letters.mask hides, which is recorded
    #[arg(long)]
    reveal: bool,
    /// Who reveals it, for the record
    #[arg(long, value_name = "NAME", default_value_t = whoami::username().unwrap_or_default())]
    by: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    why: String,
    #[command(flatten)]
    report: Report,
}

pub(super) fn run(mut open: OpenArchive, args: &Args) -> anyhow::Result<Outcome> {
    let (archive, id) = (&mut open.archive, args.id);
    ensure!(
        !args.value || !io::stdout().is_terminal(),
        "--value writes raw bytes; send them to a file or a pipe"
    );
    let (only_value, note) = (args.value || args.value_json, AuditNote::typed(&args.by, &args.why));
    let is_reveal = args.reveal || only_value;
    let letter = if is_reveal { archive.reveal(id, note)? } else { archive.letter(id)? };
    ensure!(!only_value || letter.erased.is_none(), "dead letter {id} is erased, so it has no value");
    let (links, schemas) = (archive.links(&letter)?, &archive.schemas);
    let mask = if is_reveal { Mask::NONE } else { archive.view.strictest_mask() };
    match args {
        Args { value: true, .. } => io::stdout().write_all(letter.record.value().unwrap_or_default())?,
        Args { value_json: true, .. } => output::line(decoded(&letter.record, schemas)?)?,
        _ if args.report.json => output::json(&letter.whole(links, mask, schemas))?,
        _ => print(&letter, &links, mask, schemas)?,
    }
    Ok(open.outcome())
}

fn print(letter: &DeadLetter, links: &Links, mask: Mask<'_>, schemas: &Schemas) -> io::Result<()> {
    let (DeadLetter { id, topic, partition, offset, time, .. }, state) = (letter, letter.state().as_str());
    output::line(format!(
        "Dead letter {id}, {state}. It died at {time}: {topic} partition {partition} offset {offset}."
    ))?;
    if let Some(earlier) = links.redriven_from {
        output::line(format!("It is dead letter {earlier}, which was redriven and died again."))?;
    }
    let shown = mask.show(&letter.record, schemas);
    if letter.erased.is_none() {
        output::line("")?;
        print_record(&shown)?;
    }
    for event in &letter.history {
        output::line("")?;
        output::text(&format!("{} at {}, {}", event.action.as_str(), event.time, event.note))?;
        if let Some(redrive) = event.redrive {
            let doubt = if event.in_doubt { " It is not known whether Kafka took the record." } else { "" };
            output::line(format!("That was redrive {redrive}.{doubt}"))?;
        }
        if let Some(sent) = &event.sent {
            output::line("It was sent as:\n")?;
            print_record(&mask.show(&sent.into(), schemas))?;
        }
    }
    for reveal in &letter.reveals {
        output::line("")?;
        output::text(&format!("reveal at {}, {}", reveal.time, reveal.note))?;
    }
    for later in &links.died_again_as {
        output::line(format!("\nIt died again, as dead letter {later}."))?;
    }
    if shown.is_masked {
        output::line("\nPart of it is masked. --reveal shows all of it, and is recorded.")?;
    }
    Ok(())
}

fn decoded(record: &Record, schemas: &Schemas) -> anyhow::Result<String> {
    let shown = readable_value(record.value(), schemas);
    match (shown.form, shown.schema) {
        ("json", Some(_)) => Ok(inert_json(&shown.text)),
        (_, Some(schema)) if schemas.has_registry() => bail!("the value cannot be decoded: {schema}"),
        (_, Some(schema)) => {
            bail!("the value ({schema}) can be decoded only with [schema_registry] in the configuration")
        }
        (_, None) => bail!("the value is not in Confluent's wire format; use --value"),
    }
}

pub(super) fn print_record(Shown { record, key, value, .. }: &Shown) -> io::Result<()> {
    output::field("key", key)?;
    for (name, value) in record.headers() {
        output::field(&format!("header {}", name.escape_ascii()), &readable(value))?;
    }
    output::field("value", value)
}
