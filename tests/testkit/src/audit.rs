//! An account of numbered records, kept apart from the router: when each was written and is due,
//! and when and how often it arrived. All clocks are this machine's, or the broker's.

use std::sync::Mutex;
use std::time::Duration;

pub fn now_us() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Zero until its write is acknowledged.
    due_us: i64,
    arrived_us: i64,
    /// The earliest time at which a broker appended it to its destination.
    stamped_ms: i64,
    copies: u32,
    altered: bool,
    /// How often the router was given it, where that is watched, and the first and last timestamps.
    inputs: u32,
    entered_ms: (i64, i64),
    /// A cancel or a replacement was sent, and if not [`FAILED`], acknowledged at this time.
    withdrawn_us: Option<i64>,
}

impl Entry {
    fn is_missing(&self) -> bool {
        self.due_us > 0 && self.copies == 0 && self.withdrawn_us.is_none()
    }
}

#[derive(Default)]
pub struct Audit(Mutex<State>);

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    unknown: usize,
    /// Every entry below this has arrived, or will never be acknowledged.
    settled: usize,
    arrived: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub acknowledged: usize,
    /// Writes that failed or timed out. They may arrive or not.
    pub unknown: usize,
    pub lost: usize,
    pub early: usize,
    pub altered: usize,
    /// Copies beyond those that the router was given.
    pub duplicated: usize,
    /// Records that the load's own producer appended again.
    pub doubled: usize,
    /// Timers that were cancelled or replaced a second or more before they were due,
    pub withdrawn: usize,
    /// and those of them that fired.
    pub fired: usize,
}

const FAILED: i64 = -1;

impl State {
    fn entry(&mut self, id: usize) -> &mut Entry {
        if id >= self.entries.len() {
            self.entries.resize(id + 1, Entry::default());
        }
        &mut self.entries[id]
    }
}

impl Audit {
    /// `due_us` is `None` if the write failed.
    pub fn written(&self, id: usize, due_us: Option<i64>) {
        let mut state = self.0.lock().unwrap();
        state.entry(id).due_us = due_us.unwrap_or(FAILED);
        state.unknown += usize::from(due_us.is_none());
    }

    pub fn entered(&self, id: usize, ms: i64) {
        let mut state = self.0.lock().unwrap();
        let entry = state.entry(id);
        let (first, last) = if entry.inputs == 0 { (ms, ms) } else { entry.entered_ms };
        (entry.inputs, entry.entered_ms) = (entry.inputs + 1, (first.min(ms), last.max(ms)));
    }

    /// `acknowledged_us` is `None` while that is not known.
    pub fn withdrawn(&self, id: usize, acknowledged_us: Option<i64>) {
        self.0.lock().unwrap().entry(id).withdrawn_us = Some(acknowledged_us.unwrap_or(FAILED));
    }

    pub fn arrived(&self, id: usize, arrived_us: i64, stamped_ms: i64, intact: bool) {
        let mut state = self.0.lock().unwrap();
        let entry = state.entry(id);
        let first = entry.copies == 0;
        if first {
            (entry.arrived_us, entry.stamped_ms) = (arrived_us, stamped_ms);
        }
        entry.stamped_ms = entry.stamped_ms.min(stamped_ms);
        entry.copies += 1;
        entry.altered |= !intact;
        state.arrived += usize::from(first);
    }

    pub fn arrivals(&self) -> usize {
        self.0.lock().unwrap().arrived
    }

    /// How long ago the oldest missing record was due. `None` if none is missing.
    pub fn overdue(&self) -> Option<Duration> {
        let mut state = self.0.lock().unwrap();
        while state.entries.get(state.settled).is_some_and(|entry| entry.due_us != 0 && !entry.is_missing()) {
            state.settled += 1;
        }
        let missing = state.entries[state.settled..].iter().filter(|entry| entry.is_missing());
        missing
            .map(|entry| entry.due_us)
            .min()
            .map(|due| Duration::from_micros((now_us() - due).max(0) as u64))
    }

    /// The numbers of the records that were acknowledged and have not arrived.
    pub fn missing(&self) -> Vec<usize> {
        let state = self.0.lock().unwrap();
        (0..state.entries.len()).filter(|&id| state.entries[id].is_missing()).collect()
    }

    /// For each acknowledged record that has arrived: when it was due, and when it came.
    pub fn timings(&self) -> Vec<(i64, i64)> {
        let state = self.0.lock().unwrap();
        let arrived = state.entries.iter().filter(|entry| entry.copies > 0 && entry.due_us > 0);
        arrived.map(|entry| (entry.due_us, entry.arrived_us)).collect()
    }

    /// From the first record's append to its destination to the last one's.
    pub fn stamped_span_ms(&self) -> i64 {
        let state = self.0.lock().unwrap();
        let stamps = || state.entries.iter().filter(|entry| entry.copies > 0).map(|entry| entry.stamped_ms);
        stamps().max().unwrap_or(0) - stamps().min().unwrap_or(0)
    }

    pub fn tally(&self) -> Tally {
        let state = self.0.lock().unwrap();
        let mut tally = Tally { unknown: state.unknown, ..Tally::default() };
        for entry in &state.entries {
            let acknowledged = entry.due_us > 0;
            tally.acknowledged += usize::from(acknowledged);
            tally.lost += usize::from(entry.is_missing());
            // The receipt is that of the last copy, and the first is due sooner.
            let due_ms = entry.due_us / 1000 - (entry.entered_ms.1 - entry.entered_ms.0);
            tally.early += usize::from(acknowledged && entry.copies > 0 && entry.stamped_ms < due_ms);
            tally.altered += usize::from(entry.altered);
            tally.duplicated += entry.copies.saturating_sub(entry.inputs.max(1)) as usize;
            tally.doubled += entry.inputs.saturating_sub(1) as usize;
            let withdrawn =
                entry.withdrawn_us.is_some_and(|at| at != FAILED && at + 1_000_000 <= entry.due_us);
            tally.withdrawn += usize::from(withdrawn);
            tally.fired += usize::from(withdrawn && entry.copies > 0);
        }
        tally
    }
}
