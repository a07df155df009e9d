//! Looks for the letters that are in doubt. One that is in the entry tier was sent.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::kafka::router::{Cluster, Read};
use crate::kafka::{self, clock};
use crate::protocol::redrive::RedriveMark;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::ops::dead_letters::Archive;
use crate::server::ops::dead_letters::db::BATCH;
use crate::server::ops::dead_letters::selection::Status;

/// How far a broker's clock may be behind that of the process that sent a batch.
const SKEW: Duration = Duration::from_secs(60);
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

impl Archive {
    /// Also puts the batch of a runner that has gone in doubt. Without Read on the tier, letters stay in doubt.
    pub fn settle_doubts(&mut self, config: &Config, cluster: &Cluster) -> anyhow::Result<()> {
        let now = clock::wall();
        for job in
            self.active_jobs()?.into_iter().filter(|job| !job.has_runner(now) || job.search_since().is_some())
        {
            let (since, letters) = self.with_job(job.id, |locked| {
                let letters =
                    locked.db.selected(locked.selection, Status::InDoubt, None, i32::MAX as usize)?;
                Ok((locked.job.search_since(), BTreeSet::from_iter(letters.into_iter().map(|(id, _)| id))))
            })?;
            let Some(since) = since else { continue };
            let (began, archive) = (clock::wall(), self.id()?);
            let is_ours = |mark: &RedriveMark<'_>| (mark.archive, mark.redrive) == (&*archive, job.id);
            let found = match search(letters, is_ours, since, &config.entry_topic(), cluster) {
                Err(error) if error.is_forbidden() => Vec::new(),
                found => found?,
            };
            self.with_job(job.id, |locked| {
                locked.job.handle_searched(began);
                found.chunks(BATCH).try_for_each(|ids| locked.confirm(ids))
            })?;
        }
        Ok(())
    }
}

fn search(
    mut letters: BTreeSet<i64>,
    is_ours: impl Fn(&RedriveMark<'_>) -> bool,
    since: Time,
    topic: &str,
    cluster: &Cluster,
) -> Result<Vec<i64>, kafka::Error> {
    let partitions = Vec::from_iter((0..cluster.partitions(topic)?).map(|number| (topic.to_owned(), number)));
    let (logs, starts) = (cluster.offsets(&partitions)?, cluster.offsets_since(&partitions, since)?);
    let before = cluster.offsets_since(&partitions, since - SKEW)?;
    let (reader, until, mut found) = (cluster.reader(topic)?, Instant::now() + LONGEST_SEARCH, Vec::new());
    // The likeliest place comes first, because a busy tier cannot be read far in the time.
    for (from, to) in [(&starts, &vec![i64::MAX; logs.len()]), (&before, &starts)] {
        let ranges =
            logs.iter().enumerate().map(|(number, log)| (number, from[number]..to[number].min(log.end)));
        let mut scan = reader.scan(ranges.collect())?;
        scan.until = Some(until);
        while !letters.is_empty()
            && let Some(read) = scan.next()
        {
            if let Read::Record(_, fetched) = read? {
                found.extend(
                    RedriveMark::of(&fetched.record).filter(&is_ours).and_then(|it| letters.take(&it.letter)),
                );
            }
        }
    }
    Ok(found)
}
