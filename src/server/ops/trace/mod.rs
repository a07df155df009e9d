//! `trace`: finds the copies of one record in the router's topics and the archive. It moves no offset.

mod logs;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde::Serialize;
use utoipa::ToSchema;

use crate::kafka::lock;
use crate::kafka::router::Cluster;
use crate::protocol::headers::{Contract, Name};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::protocol::timer_state::Key;
use crate::server::engine::config::Config;
use crate::server::engine::story::{self, Act, Copy, Kind, Letter, Story, Topic};
use crate::server::ops::dead_letters::{Action, Archive, Archiver, DeadLetter, State, Summary};
use crate::server::ops::mask::Mask;
use crate::server::ops::parallel::in_parallel;
use crate::server::ops::readable::{self, Readable};
use crate::server::ops::schemas::Schemas;
use crate::server::ops::search::{Search, has};
use crate::server::ops::view::{View, origin_of};
use logs::{Log, Searched};

pub use logs::Progress;

/// Of the copies that match, and of the letters.
const MAX_FOUND: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;

#[derive(Default, Serialize, ToSchema)]
pub struct Trace {
    #[serde(flatten)]
    pub story: Story,
    /// Of the newest copy.
    pub key: Option<String>,
    pub value: Option<Readable>,
    pub since: Option<Time>,
    pub searched: Vec<Searched>,
    /// Without credentials. Null if it could not be opened.
    pub archive: Option<String>,
    /// Why the story may lack something.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
}

pub struct Tracer<'a> {
    pub search: &'a Search,
    pub since: Option<Time>,
    pub timeout: Duration,
    pub config: &'a Config,
    pub cluster: &'a Cluster,
    pub progress: &'a Progress,
    pub view: &'a View,
}

#[derive(Default)]
struct Found {
    copies: Vec<Copy>,
    letters: Vec<Letter>,
    bytes: usize,
    /// With its origin.
    newest: Option<(Time, Record, String)>,
    /// Those that the search names by their id alone.
    has_named_timer: bool,
}

impl Found {
    fn is_full(&self) -> bool {
        self.copies.len().max(self.letters.len()) >= MAX_FOUND || self.bytes >= MAX_BYTES
    }

    fn offer(&mut self, time: Time, record: &Record, origin: &str) {
        let is_cancel = Contract::of(record).has(Name::TimerCancel) && self.newest.is_some();
        if !is_cancel && self.newest.as_ref().is_none_or(|(newest, ..)| time >= *newest) {
            self.newest = Some((time, record.clone(), origin.to_owned()));
        }
    }
}

impl Tracer<'_> {
    /// Records move from the tiers to the archive, so they are searched in that order.
    pub fn run(&self, archive: Option<anyhow::Result<Archive>>) -> Trace {
        let (found, mut trace) =
            (Mutex::new(Found::default()), Trace { since: self.since, ..Trace::default() });
        let schemas = Arc::new(readable::schemas(self.config));
        match Log::list(self.since, self.config, self.cluster, &mut trace.gaps) {
            Ok(logs) => {
                logs.iter().for_each(|log| self.progress.expect(log));
                let until = Instant::now() + self.timeout;
                let (timers, others): (Vec<_>, Vec<_>) =
                    logs.into_iter().partition(|log| log.topic == Topic::Timers);
                trace.searched = in_parallel(others, |log| self.read(log, until, &found, &schemas));
                // The tiers show which timers are meant, and how far back their arms are.
                trace.searched.extend(timers.into_iter().map(|log| self.read(log, until, &found, &schemas)));
            }
            Err(error) => trace.gaps.push(format!("the tiers were not read: {error}")),
        }
        trace.gaps.extend(trace.searched.iter().filter_map(|searched| searched.problem.clone()));
        let mut found = found.into_inner().expect("no reader has panicked");
        let missing = || Err(anyhow!("this router keeps no archive, so dead letters were not searched"));
        let searched = archive.unwrap_or_else(missing).and_then(|mut archive| {
            (archive.schemas, archive.view) = (schemas.clone(), self.view.clone());
            trace.archive = Some(self.config.archive.database.to_string());
            self.read_archive(&mut archive, &mut found)?;
            trace.notes.extend(archive.other_owner(self.config, self.cluster));
            Ok(())
        });
        trace.gaps.extend(searched.err().map(|error| format!("{error:#}")));
        if found.is_full() {
            trace.gaps = vec![format!(
                "over {MAX_FOUND} records or 32 MiB of headers match; narrow the search, or add --since"
            )];
        }
        trace.notes.extend(self.search.note());
        trace.story = story::tell(&found.copies, &found.letters, trace.gaps.is_empty(), self.config);
        trace.story.events.retain(|event| self.since.is_none_or(|since| event.time >= since));
        if let Some((_, record, origin)) = &found.newest {
            let mask = self.view.mask(origin);
            trace.key = Summary::shown(record, mask, &schemas).key;
            trace.value = Some(mask.show(record, &schemas).value);
        }
        trace
            .searched
            .iter_mut()
            .for_each(|it| it.records = it.records.filter(|_| self.view.rights.sees_all()));
        if let Some(key) = trace.key.as_ref().filter(|_| found.has_named_timer) {
            trace.notes.push(format!(
                "a delivery has no timer_id, so trace the key {key} for any failures after it"
            ));
        }
        trace
    }

    fn read(&self, mut log: Log, until: Instant, found: &Mutex<Found>, schemas: &Schemas) -> Searched {
        // A cancel has nothing of its timer's record but the id, so the timers that match are followed by that.
        let (mut timers, topic) = (BTreeSet::new(), log.topic);
        for copy in lock(found).copies.iter().filter(|_| topic == Topic::Timers) {
            let Some((arm, key)) = copy.timer() else { continue };
            timers.insert(key);
            if !copy.is_finished {
                log.reach_back(arm, self.progress);
            }
        }
        let keys: Vec<_> = self.search.keys().flat_map(|key| &key.forms).collect();
        log.read(&keys, until, self.progress, |record, copy| {
            let origin = LazyCell::new(|| origin_of(record));
            let is_it = self.search.matches(record, schemas)
                && self.view.finds(self.search, record, &origin, schemas);
            let is_named = !is_it && self.names_timer(record) && self.view.rights.sees(&origin);
            let is_followed = topic == Topic::Timers && (is_it || is_named || !timers.is_empty()) && {
                Key::of(record).is_ok_and(|key| match is_it || is_named {
                    true => timers.insert(key),
                    false => !Contract::of(record).has(Name::RetryHop) && timers.remove(&key),
                })
            };
            if !(is_it || is_named || is_followed) {
                return true;
            }
            let (copy, mut found) = (copy(&self.view.mask(&origin).headers(record)), lock(found));
            if is_it || is_named {
                found.offer(copy.time, record, &origin);
            }
            found.has_named_timer |=
                is_named && !Contract::of(record).has(Name::TimerCancel) || self.search.timer.is_some();
            found.bytes += copy.size();
            found.copies.push(copy);
            !found.is_full()
        })
    }

    /// What is typed alone may be a timer's id too.
    fn names_timer(&self, record: &Record) -> bool {
        let Search { either: Some(text), key: None, business_id: None, timer: None, headers } = self.search
        else {
            return false;
        };
        headers.is_empty() && has(record, Name::TimerId, &text.text)
    }

    fn read_archive(&self, archive: &mut Archive, found: &mut Found) -> anyhow::Result<()> {
        let caught_up = Archiver::new(self.cluster, |_, _| {}).catch_up(archive, self.config);
        let timer = self.search.either.as_ref().filter(|_| found.has_named_timer).map(|it| it.text.clone());
        let by_timer = timer.map(|timer| Search { timer: Some(timer), ..Search::default() });
        let mut seen = BTreeSet::new();
        for search in [self.search].into_iter().chain(&by_timer) {
            archive.find(search, |dead| {
                if seen.insert(dead.id) {
                    let origin = dead.origin();
                    found.offer(dead.time, &dead.record, &origin);
                    found.bytes += dead.record.as_bytes().len() - dead.record.value().map_or(0, <[u8]>::len);
                    found.letters.push(letter(dead, self.view.mask(&origin)));
                }
                !found.is_full()
            })?;
        }
        caught_up
    }
}

fn letter(dead: &DeadLetter, mask: Mask<'_>) -> Letter {
    let acts = dead.history.iter().map(|event| Act {
        kind: match event.leads_to() {
            State::Discarded | State::Erased => Kind::Discarded,
            State::InDoubt => Kind::InDoubt,
            State::Open | State::Redriven => Kind::Redriven,
        },
        is_repair: event.action == Action::Repair,
        time: event.time,
        note: event.note.clone(),
        redrive: event.redrive,
    });
    Letter::new(dead.id, dead.time, acts.collect(), &mask.headers(&dead.record))
}
