//! What the timer leader made of a few timers' records, found by reading them again as it did.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::headers::{Contract, HopNote, Name};
use crate::protocol::record::Fetched;
use crate::protocol::timer_state::{Armed, Key};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::timers::{Event, TimerIndex};

pub struct TimerReplay {
    config: Config,
    index: TimerIndex,
    seen: BTreeSet<Key>,
    /// The offset of each live timer's arm.
    live: BTreeMap<Key, i64>,
    /// By the offset of a timer's arm: the event that ended it.
    pub ended: BTreeMap<i64, Event>,
}

impl TimerReplay {
    pub fn new(config: &Config) -> TimerReplay {
        let (index, seen, live, ended) = Default::default();
        // How many were live at the time is not known.
        TimerReplay { config: Config { max_timers: usize::MAX, ..config.clone() }, index, seen, live, ended }
    }

    /// For a timer that may have been armed before the first record that is read.
    pub fn assume_live(&mut self, key: Key, offset: i64) {
        if self.seen.insert(key.clone()) {
            self.index.restore(&key, Some(Armed { offset, due: 0 }));
            self.live.insert(key, offset);
        }
    }

    /// Takes the records of the timers' topic in their order.
    pub fn read(&mut self, fetched: &Fetched) -> Event {
        let note = Contract::of(&fetched.record).read(Name::RetryHop, HopNote::parse).ok().flatten();
        let key = Key::of(&fetched.record).ok();
        if let Some((key, arm)) = key.clone().zip(note.and_then(|note| note.timer)) {
            self.assume_live(key, arm);
        }
        let time = fetched.timestamp.unwrap_or_default();
        let (event, _) = self.index.read(0, fetched, &self.config, &Catalog::default(), time);
        let Some(key) = key else { return event };
        let earlier = match event {
            Event::Armed | Event::Replaced => self.live.insert(key.clone(), fetched.offset),
            Event::Cancelled | Event::Fired => self.live.remove(&key),
            _ => return event,
        };
        self.seen.insert(key);
        self.ended.extend(earlier.map(|arm| (arm, event)));
        event
    }
}
