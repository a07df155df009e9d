//! The records of one partition that have been read and are waiting in memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::ledger::Span;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Topic;
use crate::server::engine::route::RoutedRecord;

/// What the indexes and the allocator add to a buffered record.
const OVERHEAD: usize = 128;

#[derive(Debug)]
pub struct Buffered {
    pub span: Span,
    pub entered: Time,
    /// When its tier is to let go of it.
    pub release: Time,
    /// When to look at it next: `release`, or later if it can wait or no topic took it then.
    pub wake: Time,
    pub routed: RoutedRecord,
    /// Its batch was refused, so it is sent by itself.
    pub alone: bool,
    /// Topics that refused it even so.
    pub refused_by: Vec<Topic>,
    /// Its share of `memory`, fixed when it is read.
    pub cost: usize,
}

impl Buffered {
    pub fn new(span: Span, entered: Time, release: Time, routed: RoutedRecord) -> Box<Buffered> {
        let cost = routed.record.size() + size_of::<Buffered>() + OVERHEAD;
        Box::new(Buffered {
            span,
            entered,
            release,
            wake: release,
            routed,
            alone: false,
            refused_by: Vec::new(),
            cost,
        })
    }

    pub fn offset(&self) -> i64 {
        self.span.end - 1
    }
}

/// Each record is timed, ready, or aside until it is recalled. Ready ones leave in offset order.
#[derive(Debug, Default)]
pub struct Window {
    records: BTreeMap<i64, Box<Buffered>>,
    /// With each record's cost.
    timers: BTreeMap<(Time, i64), usize>,
    ready: BTreeSet<i64>,
    aside: BTreeSet<i64>,
    cost: usize,
    ready_cost: usize,
}

impl Window {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    pub fn ready_cost(&self) -> usize {
        self.ready_cost
    }

    pub fn contains(&self, offset: i64) -> bool {
        self.last().is_some_and(|last| last.offset() >= offset) && self.records.contains_key(&offset)
    }

    pub fn insert(&mut self, buffered: Box<Buffered>) {
        self.cost += buffered.cost;
        self.timers.insert((buffered.wake, buffered.offset()), buffered.cost);
        self.records.insert(buffered.offset(), buffered);
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.timers.first_key_value().map(|(&(wake, _), _)| wake)
    }

    /// The first record in offset order whose time has come.
    pub fn first_ready(&mut self, now: Time) -> Option<&mut Buffered> {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let ((_, offset), cost) = timer.remove_entry();
            self.ready.insert(offset);
            self.ready_cost += cost;
        }
        self.records.get_mut(self.ready.first()?).map(Box::as_mut)
    }

    pub fn take_first_ready(&mut self) -> Option<Box<Buffered>> {
        let buffered = self.records.remove(&self.ready.pop_first()?)?;
        self.ready_cost -= buffered.cost;
        self.cost -= buffered.cost;
        Some(buffered)
    }

    /// Lets the records behind the first ready one pass it.
    pub fn set_first_aside(&mut self) {
        if let Some(offset) = self.ready.pop_first() {
            self.ready_cost -= self.records[&offset].cost;
            self.aside.insert(offset);
        }
    }

    pub fn recall(&mut self) {
        self.ready_cost += self.aside.iter().map(|offset| self.records[offset].cost).sum::<usize>();
        self.ready.extend(std::mem::take(&mut self.aside));
    }

    /// When each record that is aside should have left.
    pub fn aside(&self) -> impl Iterator<Item = Time> + Clone {
        self.aside.iter().map(|offset| self.records[offset].release)
    }

    pub fn last(&self) -> Option<&Buffered> {
        self.records.last_key_value().map(|(_, buffered)| buffered.as_ref())
    }

    pub fn take_last(&mut self) -> Option<Box<Buffered>> {
        let (offset, buffered) = self.records.pop_last()?;
        self.timers.remove(&(buffered.wake, offset));
        self.aside.remove(&offset);
        if self.ready.remove(&offset) {
            self.ready_cost -= buffered.cost;
        }
        self.cost -= buffered.cost;
        Some(buffered)
    }

    pub fn due_before(&self, time: Time) -> usize {
        let ready = self.ready.iter().filter(|offset| self.records[offset].release < time);
        ready.count() + self.timers.range(..(time, 0)).count()
    }

    /// The earliest release time among ready records, and among the rest as far as timers show.
    pub fn oldest_release(&self) -> Option<Time> {
        let ready = self.ready.iter().map(|offset| self.records[offset].release);
        ready.chain(self.next_wake()).min()
    }
}
