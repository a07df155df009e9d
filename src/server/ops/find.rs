//! Where a record is now: waiting in a tier, held, or in the archive. It moves no offset.

use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;

use crate::kafka::router::Cluster;
use crate::kafka::{clock, lock};
use crate::protocol::headers::Hold;
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::route::{Entry, RoutedRecord, admit};
use crate::server::ops::dead_letters::{Archive, Archiver, DeadLetter, Search, Summary};
use crate::server::ops::held::HeldStatus;
use crate::server::ops::status::{self, Depth};

/// Of each kind.
const LIMIT: usize = 1000;

#[derive(Default, Serialize)]
pub struct Found {
    pub waiting: Vec<Waiting>,
    pub dead_letters: Vec<Dead>,
    /// Why there may be more.
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct Waiting {
    pub topic: String,
    pub partition: usize,
    pub offset: i64,
    /// `waiting`, `paused` by a pause or a breaker, `throttled`, `deferred`, `timer` (perhaps withdrawn), or `dying` on its way to a dead-letter topic.
    pub state: &'static str,
    pub due: Time,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Dead {
    pub id: i64,
    pub state: &'static str,
    pub time: Time,
    pub topic: String,
    #[serde(flatten)]
    pub summary: Summary,
}

/// Records move from the tiers to the archive, so they are searched in that order.
pub fn find(search: &Search, time: Duration, config: &Config, cluster: &Cluster) -> anyhow::Result<Found> {
    let waiting = Mutex::new(Vec::new());
    let note = |topic: String, entry, routed: RoutedRecord| {
        if search.matches(&routed.record) {
            let mut waiting = lock(&waiting);
            if waiting.len() < LIMIT {
                waiting.push(Waiting::new(topic, entry, &routed));
            }
        }
    };
    let visit = |entry: Entry, routed| note(config.names.tier(entry.tier), entry, routed);
    let tiers = status::status(config, cluster, Depth { time, records: u64::MAX }, &visit);
    let visit = |fetched: &Fetched| {
        let entry = Entry::of(fetched, config.table.entry, 0, clock::wall());
        note(
            config.names.held(),
            entry,
            admit(&fetched.record, entry, config, &Catalog::default(), entry.time),
        );
    };
    let held = HeldStatus::read(cluster, &config.names, time, Some(&visit));
    let mut found = Found { waiting: waiting.into_inner()?, ..Found::default() };
    found.waiting.sort_by_key(|waiting| waiting.due);
    found.gaps.extend(tiers.as_ref().err().map(|error| format!("the tiers were not read: {error:#}")));
    found.gaps.extend(held.as_ref().err().map(|error| format!("held records were not read: {error:#}")));
    let unfinished = tiers.iter().flatten().filter(|it| !it.exact).map(|it| config.names.tier(it.tier));
    for tier in unfinished.chain(held.iter().flatten().filter(|it| !it.exact).map(|_| config.names.held())) {
        found.gaps.push(format!(
            "{tier} was not read to its end; raise --timeout, or look for an open transaction"
        ));
    }
    let searched = Archive::open(config).and_then(|mut archive| {
        let caught_up = Archiver::new(cluster, |_, _| {}).catch_up(&mut archive, config);
        archive.find(search, |letter| {
            found.dead_letters.push(Dead::new(letter));
            found.dead_letters.len() < LIMIT
        })?;
        caught_up
    });
    found.gaps.extend(searched.err().map(|error| format!("{error:#}")));
    if found.waiting.len().max(found.dead_letters.len()) == LIMIT {
        found.gaps.push(format!("only {LIMIT} of each kind are shown"));
    }
    Ok(found)
}

impl Waiting {
    fn new(topic: String, Entry { partition, offset, .. }: Entry, routed: &RoutedRecord) -> Waiting {
        let state = match routed.note.hold {
            _ if routed.cause.is_some() || routed.note.last => "dying",
            _ if routed.note.timer.is_some() => "timer",
            Some(Hold::Paused | Hold::Queued(_)) => "paused",
            Some(Hold::Slot(_)) => "throttled",
            None if routed.note.deferrals > 0 => "deferred",
            None => "waiting",
        };
        let due = routed.note.ready_at().max(routed.note.due);
        Waiting { topic, partition, offset, state, due, summary: Summary::of(&routed.record) }
    }
}

impl Dead {
    fn new(letter @ DeadLetter { id, time, topic, record, .. }: &DeadLetter) -> Dead {
        let (state, summary) = (letter.state().as_str(), Summary::of(record));
        Dead { id: *id, state, time: *time, topic: topic.clone(), summary }
    }
}
