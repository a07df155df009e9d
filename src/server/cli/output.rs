//! What a command prints to stdout, and how it ends.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::protocol::time::Time;
use crate::server::ops::readable::{Readable, inert_json};

#[derive(clap::Args)]
pub struct Report {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Report {
    /// A line for people, which `--json` leaves out.
    pub fn line(&self, text: impl Display) -> io::Result<()> {
        if self.json { Ok(()) } else { line(text) }
    }

    /// Ends a command that changes something: with `value` for `--json`, or else with its [`ending`].
    pub fn end(&self, value: &impl Serialize, changes: bool, dry_run: bool) -> io::Result<()> {
        if self.json { json(value) } else { ending(changes, dry_run) }
    }
}

/// How a command that did not fail ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    Fine = 0,
    Findings = 1,
}

impl Outcome {
    pub fn findings_if(found: bool) -> Outcome {
        if found { Outcome::Findings } else { Outcome::Fine }
    }
}

/// A reader that has gone (`| head`) is no error, and does not stop a change half way.
pub fn line(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// A line that has other people's text in it.
pub fn text(text: &str) -> io::Result<()> {
    line(printable(text))
}

/// The last line of a command that changes something.
pub fn ending(changes: bool, dry_run: bool) -> io::Result<()> {
    line(match (changes, dry_run) {
        (false, _) => "Nothing to change.",
        (true, true) => "Dry run: nothing was changed.",
        (true, false) => "Done.",
    })
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(inert_json(&serde_json::to_string_pretty(value)?))
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    line(table.trim_fmt())
}

/// A key, a header or a value. Further lines are indented, so that none can pass for a field.
pub fn field(name: &str, shown: &Readable) -> io::Result<()> {
    match (shown.form, &shown.schema) {
        ("null", _) => return line(format!("{name} is null")),
        ("number", _) => return line(format!("{name}: {} (a binary number)", shown.text)),
        ("text" | "json", None) if !shown.text.contains('\n') => {
            return text(&format!("{name}: {}", shown.text));
        }
        (form, schema) => text(&format!("{name} ({}):", schema.as_deref().unwrap_or(form)))?,
    }
    shown.text.lines().try_for_each(|line| text(&format!("    {}", line.replace('\t', "    "))))
}

/// On stderr, if that is a terminal. It is cleared when it is dropped.
pub fn bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").expect("it is a template");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// `12m 35s`, to the millisecond.
pub fn duration(duration: Duration) -> String {
    humantime::format_duration(Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000))
        .to_string()
}

/// The same, to the second.
pub fn seconds(exact: Duration) -> String {
    duration(Duration::from_secs(exact.as_secs()))
}

pub fn due(due: Time, now: Time) -> String {
    match due >= now {
        true => format!("in {} ({due})", seconds(due.since(now))),
        false => format!("{} ago ({due})", seconds(now.since(due))),
    }
}

/// A table's cell: the start of the first line of other people's text.
pub fn cell(text: &str, width: usize) -> String {
    let line = text.lines().next().unwrap_or_default();
    let start: String = line.chars().take(width).collect();
    printable(&start) + if start.len() < text.trim_end().len() { "..." } else { "" }
}

/// The same for a key or a header, which a record may lack.
pub fn optional_cell(text: &Option<String>) -> String {
    cell(text.as_deref().unwrap_or("-"), 40)
}

/// Asks on the terminal, unless `--yes` has answered.
pub fn confirm(question: &str, yes: bool) -> anyhow::Result<()> {
    if !yes {
        anyhow::ensure!(
            io::stdin().is_terminal(),
            "nothing was changed: add --yes to go ahead without a terminal"
        );
        write!(io::stderr(), "{question} [y/N] ")?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        anyhow::ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
    }
    Ok(())
}

/// Text from elsewhere, with nothing left in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}
