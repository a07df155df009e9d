//! `trace`: one line for each thing that happened to a record, and then where it is.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::output::{self, Outcome, Report};
use super::search::{SearchArgs, duration};
use crate::server::engine::story::{Event, Kind};
use crate::server::ops::dead_letters::{Archive, TimeBound};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::trace::{Progress, Trace, Tracer};
use crate::server::ops::view::View;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// Only what happened since: RFC 3339, a date in UTC, or an age like 2h [default: all that is kept]
    #[arg(long, value_name = "TIME")]
    since: Option<TimeBound>,
    /// How long to read the tiers for, at the most
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    report: Report,
}

pub fn run(file: &ConfigFile, Args { search, since, timeout, report }: Args) -> anyhow::Result<Outcome> {
    let ((config, cluster), search, progress) = (file.connect()?, search.into(), Progress::default());
    let since = since.map(|TimeBound(time)| time);
    let view = &View::of_command(&config);
    let tracer = Tracer {
        search: &search,
        since,
        timeout,
        config: &config,
        cluster: &cluster,
        progress: &progress,
        view,
    };
    let trace = std::thread::scope(|scope| {
        let (bar, tracing) = (output::bar(0), scope.spawn(|| tracer.run(Some(Archive::open(&config)))));
        while !tracing.is_finished() {
            bar.set_length(progress.total.load(Relaxed));
            bar.set_position(progress.read.load(Relaxed));
            std::thread::sleep(Duration::from_millis(20));
        }
        tracing.join().expect("a search does not panic")
    });
    if report.json {
        output::json(&trace)?
    } else {
        print(&trace)?
    }
    Ok(Outcome::findings_if(!trace.gaps.is_empty()))
}

fn print(trace: &Trace) -> std::io::Result<()> {
    let Trace { story, key, value, searched, archive, gaps, notes, since } = trace;
    if !story.events.is_empty() {
        output::table(["TIME", "EVENT", "ORIGIN", "GROUP", "WHAT"], story.events.iter().map(row))?;
        output::line("")?;
    }
    story.now.iter().try_for_each(|end| output::text(&format!("Now: {}", now(end))))?;
    if story.events.is_empty() && story.now.is_empty() {
        output::line(match gaps.is_empty() {
            true => {
                "No such record failed, was scheduled or had a timer, in all that was searched. One that succeeds at its first try never comes to the router."
            }
            false => "No such record was found, but the search was not complete.",
        })?;
    }
    notes.iter().try_for_each(|note| output::text(&format!("note: {note}")))?;
    if let Some(value) = value {
        output::line("")?;
        output::text(&format!("key: {}", key.as_deref().unwrap_or("-")))?;
        output::field("value", value)?;
    }
    output::line(
        since.map_or("\nSearched all that is kept:".to_owned(), |time| format!("\nSearched since {time}:")),
    )?;
    for topic in searched {
        let back_to = topic.oldest.map(|time| format!(", back to {time}")).unwrap_or_default();
        output::line(format!("  {}: {} records{back_to}", topic.topic, topic.records.unwrap_or_default()))?;
    }
    archive.iter().try_for_each(|archive| {
        output::text(&format!("  the archive, {archive}: every dead letter in it"))
    })?;
    gaps.iter().try_for_each(|gap| output::text(&format!("finding: there may be more: {gap}")))
}

fn row(event: &Event) -> [String; 5] {
    let [origin, group] = [&event.origin, &event.group].map(output::optional_cell);
    let name = <&str>::from(event.event).to_owned() + if event.inferred { " (inferred)" } else { "" };
    [event.time.to_string(), name, origin, group, output::cell(&event.text, 160)]
}

fn now(end: &Event) -> String {
    let (Event { time, text, .. }, letter) = (end, end.dead_letter.unwrap_or_default());
    let whose = end.group.as_ref().map(|group| format!("for {group}, ")).unwrap_or_default();
    let what = match end.event {
        Kind::Delivered => {
            format!("delivered {text}, at {time} or later, and the search found no later failure")
        }
        Kind::Died => format!("dead letter {letter}, open; `dlq show {letter}` prints it"),
        Kind::Waiting | Kind::Held | Kind::Throttled => format!("{} {text}", <&str>::from(end.event)),
        Kind::Deferred => format!("deferred, because {text}"),
        _ => text.clone(),
    };
    format!("{whose}{what}.")
}
