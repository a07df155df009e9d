//! Where a record is now: waiting in a tier, held, or in the archive. It moves no offset.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;

use crate::kafka::router::Cluster;
use crate::kafka::{clock, lock};
use crate::protocol::headers::Hold;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::protocol::timer_state::Key;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::route::{Entry, RoutedRecord, admit};
use crate::server::engine::story::Place;
use crate::server::engine::timers::Event;
use crate::server::ops::dead_letters::{Archive, Archiver, DeadLetter, Summary, preview};
use crate::server::ops::held::HeldStatus;
use crate::server::ops::mask::Mask;
use crate::server::ops::readable::{self, framed_line};
use crate::server::ops::schemas::Schemas;
use crate::server::ops::search::Search;
use crate::server::ops::status::{self, Depth};
use crate::server::ops::timers;

/// Of each kind.
const LIMIT: usize = 1000;

#[derive(Default, Serialize)]
pub struct Found {
    pub waiting: Vec<Waiting>,
    pub dead_letters: Vec<Dead>,
    /// Why there may be more.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Waiting {
    #[serde(flatten)]
    pub place: Place,
    /// `waiting`, `paused` by a pause or a breaker, `throttled`, `deferred`, `dying` on its way to a
    /// dead-letter topic, or a `timer`, which may be `cancelled` or `replaced`.
    pub state: &'static str,
    pub due: Time,
    #[serde(flatten)]
    pub summary: Summary,
    /// The start of a value in Confluent's wire format: its JSON, or else its schema.
    pub value: Option<String>,
    /// The offset of a timer's arm, and the timer.
    #[serde(skip)]
    timer: Option<(i64, Key)>,
}

#[derive(Serialize)]
pub struct Dead {
    pub id: i64,
    pub state: &'static str,
    pub time: Time,
    pub topic: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub value: Option<String>,
}

/// Records move from the tiers to the archive, so they are searched in that order.
pub fn find(search: &Search, time: Duration, config: &Config, cluster: &Cluster) -> anyhow::Result<Found> {
    let (waiting, schemas) = (Mutex::new(Vec::new()), Arc::new(readable::schemas(config)));
    let mask = Mask::new(&config.archive.mask, false);
    let note = |topic: String, entry, routed: RoutedRecord| {
        if search.matches(&routed.record, &schemas) {
            let mut waiting = lock(&waiting);
            if waiting.len() < LIMIT {
                waiting.push(Waiting::new(topic, entry, &routed, mask, &schemas));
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
    let unfinished = tiers.iter().flatten().filter(|it| !it.is_exact()).map(|it| config.names.tier(it.tier));
    for tier in unfinished.chain(held.iter().flatten().filter(|it| !it.exact).map(|_| config.names.held())) {
        found.gaps.push(format!(
            "{tier} was not read to its end; raise --timeout, or look for an open transaction"
        ));
    }
    let arms = found.waiting.iter().filter_map(|waiting| waiting.timer.clone()).collect();
    match timers::ended(&arms, time, config, cluster) {
        Ok(ended) => {
            for waiting in &mut found.waiting {
                let end = waiting
                    .timer
                    .as_ref()
                    .and_then(|(arm, _)| ended.get(arm))
                    .filter(|&&end| end != Event::Fired);
                waiting.state = end.map_or(waiting.state, |end| end.as_str());
            }
        }
        Err(error) => found.gaps.push(format!("a timer may have been cancelled: {error:#}")),
    }
    let searched = Archive::open(config).and_then(|mut archive| {
        archive.schemas = schemas.clone();
        let caught_up = Archiver::new(cluster, |_, _| {}).catch_up(&mut archive, config);
        archive.find(search, |letter| {
            found.dead_letters.push(Dead::new(letter, mask, &schemas));
            found.dead_letters.len() < LIMIT
        })?;
        caught_up.map(|()| found.notes.extend(archive.other_owner(config, cluster)))
    });
    found.gaps.extend(searched.err().map(|error| format!("{error:#}")));
    if found.waiting.len().max(found.dead_letters.len()) == LIMIT {
        found.gaps.push(format!("only {LIMIT} of each kind are shown"));
    }
    found.notes.extend(search.note());
    Ok(found)
}

impl Waiting {
    fn new(
        topic: String,
        Entry { partition, offset, .. }: Entry,
        routed: &RoutedRecord,
        mask: Mask<'_>,
        schemas: &Schemas,
    ) -> Waiting {
        let state = match routed.note.hold {
            _ if routed.cause.is_some() || routed.note.last => "dying",
            _ if routed.note.timer.is_some() => "timer",
            Some(Hold::Paused | Hold::Queued(_)) => "paused",
            Some(Hold::Slot(_)) => "throttled",
            None if routed.note.deferrals > 0 => "deferred",
            None => "waiting",
        };
        let due = routed.note.ready_at().max(routed.note.due);
        let (summary, value) =
            (Summary::shown(&routed.record, mask, schemas), framed_value(&routed.record, mask, schemas));
        let timer = routed.note.timer.zip(Key::of(&routed.record).ok());
        Waiting { place: Place { topic, partition, offset }, state, due, summary, value, timer }
    }
}

impl Dead {
    fn new(
        letter @ DeadLetter { id, time, topic, record, .. }: &DeadLetter,
        mask: Mask<'_>,
        schemas: &Schemas,
    ) -> Dead {
        let (state, summary) = (letter.state().as_str(), letter.summary(mask, schemas));
        Dead {
            id: *id,
            state,
            time: *time,
            topic: topic.clone(),
            summary,
            value: framed_value(record, mask, schemas),
        }
    }
}

fn framed_value(record: &Record, mask: Mask<'_>, schemas: &Schemas) -> Option<String> {
    let line = match framed_line(record.value()?, schemas)? {
        Ok(json) => mask.value(record.value()?, schemas).unwrap_or(json.into()),
        Err(schema) => schema.into(),
    };
    Some(preview(&line))
}
