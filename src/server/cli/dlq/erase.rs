//! `dlq erase`.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tracing::warn;

use super::change::{Args, Preview};
use super::progress::{Watcher, merged, tally};
use super::select::OpenArchive;
use crate::protocol::time::whole_units;
use crate::server::cli::output::{self, Outcome};
use crate::server::engine::config::topics::{CLEANUP_POLICY, RETENTION_MS};
use crate::server::engine::redrive_job::Wish;
use crate::server::ops::dead_letters::{Action, Progress};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::topics::Inventory;

/// A topic that has, or may have, the same records.
#[derive(Serialize)]
struct KafkaCopy {
    topic: String,
    /// -1 is for ever. `None` if it may not be read.
    retention_ms: Option<i64>,
}

pub(super) fn run(file: &ConfigFile, args: &Args) -> anyhow::Result<Outcome> {
    let (filter, note) = args.checked(Action::Erase)?;
    args.with_preview(args.open(file)?, filter, |open, preview| {
        let (total, copies) = (preview.stats.total, kafka_copies(open, preview)?);
        let uncompared = open.archive.uncompared.take();
        uncompared.iter().for_each(|why| warn!("some letters may be left: {}", output::printable(why)));
        for (other, own) in open.archive.same_records(&preview.filter)? {
            preview.warnings.push(format!("Dead letter {other} is the same record as {own}, and is not erased by this."));
        }
        preview.warnings.extend(copies.iter().map(KafkaCopy::sentence));
        preview.warnings.push(
            "Exports and database backups made before now keep their copies too, and so do origins and return topics."
                .to_owned(),
        );
        let plan =
            format!("Erase the keys, values, headers and reasons of {total} in all. This cannot be undone");
        if !args.confirm(&plan, preview)? {
            // An earlier run may have failed at this last step.
            (!args.dry_run).then(|| open.archive.overwrite_deleted()).transpose()?;
            return Ok(args.end_unapplied(preview)? && uncompared.is_none());
        }
        let watcher = Watcher::start(total)?;
        let (counts, finished) =
            open.archive.erase(&mut preview.filter, &note, |it| watcher.show(it) == Wish::Continue)?;
        drop(watcher);
        let overwritten = open.archive.overwrite_deleted();
        let progress = Progress { counts, finished, redrive: None };
        if args.report.json {
            let mut report = merged(&progress, preview.json(true));
            report["kafka_copies"] = json!(copies);
            output::json(&report)?;
        } else {
            print_end(&progress, matches!(overwritten, Ok(false)))?;
        }
        overwritten?;
        Ok(finished && progress.counts.left_open == 0 && uncompared.is_none())
    })
}

fn print_end(Progress { counts, finished, .. }: &Progress, is_on_a_server: bool) -> std::io::Result<()> {
    for problem in &counts.problems {
        output::line(format!("dead letter {}: {}", problem.id, problem.problem))?;
    }
    if is_on_a_server {
        output::line(
            "The database server has the old bytes in its files and logs until it reuses that space.",
        )?;
    }
    output::line(match finished {
        true => format!("Done: {}.", tally(counts, "erased")),
        false => format!("Stopped: {}. To go on, run it again.", tally(counts, "erased")),
    })
}

fn kafka_copies(open: &mut OpenArchive, preview: &Preview) -> anyhow::Result<Vec<KafkaCopy>> {
    let (inventory, names) = (Inventory::take(&open.cluster, &open.config).ok(), &open.config.names);
    let known = |topic: &String| inventory.as_ref().and_then(|it| it.topics.get(topic));
    let waiting = [names.held(), names.timers()].into_iter().filter(|topic| known(topic).is_some());
    let topics =
        open.archive.topics(&preview.filter)?.into_iter().chain(open.config.tier_topics()).chain(waiting);
    let copy = |topic| {
        let state = known(&topic);
        let is_only_compacted = state.is_some_and(|it| it.setting(CLEANUP_POLICY) == Some("compact"));
        KafkaCopy {
            retention_ms: if is_only_compacted {
                Some(-1)
            } else {
                state.and_then(|it| it.number(RETENTION_MS))
            },
            topic,
        }
    };
    Ok(topics.map(copy).collect())
}

impl KafkaCopy {
    fn sentence(&self) -> String {
        let how_long = match self.retention_ms.map(u64::try_from) {
            Some(Ok(ms)) => {
                format!("for at least {} after it was written", whole_units(Duration::from_millis(ms)))
            }
            Some(Err(_)) => "with no time limit".to_owned(),
            None => "for as long as its retention.ms says, which could not be read".to_owned(),
        };
        format!("Kafka keeps its own copy of what was in {}, {how_long}.", self.topic)
    }
}
