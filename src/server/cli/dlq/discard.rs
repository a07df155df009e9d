//! `dlq discard`.

use super::change::{Args, Preview};
use super::progress::{Watcher, merged, tally};
use crate::protocol::time::whole_units;
use crate::server::cli::output::{self, Outcome};
use crate::server::engine::redrive_job::Wish;
use crate::server::ops::dead_letters::{Action, Filter, Progress};
use crate::server::ops::load::ConfigFile;

pub(super) fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let (filter, note) = args.checked(Action::Discard)?;
    args.with_preview(args.open(file)?, filter, |open, preview| {
        let (total, kept) = (preview.stats.total, whole_units(open.config.archive.keep_resolved));
        if !args.confirm(
            &format!("Discard {total} in all, to be cleared from the archive after {kept}"),
            preview,
        )? {
            return args.end_unapplied(preview);
        }
        let watcher = Watcher::start(total)?;
        let (counts, finished) =
            open.archive.discard(&mut preview.filter, &note, |it| watcher.show(it) == Wish::Continue)?;
        drop(watcher);
        print_end(&Progress { counts, finished, redrive: None }, preview, args)?;
        Ok(finished)
    })
}

fn print_end(progress: &Progress, preview: &Preview, args: &Args) -> std::io::Result<()> {
    if args.report.json {
        return output::json(&merged(progress, preview.json(true)));
    }
    let (tally, Filter { up_to, since, until, .. }) = (tally(&progress.counts, "discarded"), &preview.filter);
    let mut bounds = vec![format!("--up-to {}", up_to.unwrap_or_default())];
    bounds.extend(since.map(|since| format!("--since {}", since.0)));
    bounds.extend(until.map(|until| format!("--until {}", until.0)));
    output::line(match progress.finished {
        true => format!("Done: {tally}."),
        false => format!("Stopped: {tally}. To go on, run it again with {}.", bounds.join(" ")),
    })
}
