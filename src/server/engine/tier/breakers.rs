//! The core's part in the breakers: it counts, says how far it has read, and runs this router's decider.

use std::time::Duration;

use super::partition::Partition;
use super::{Action, Core};
use crate::protocol::breaker::{Note, Permit};
use crate::protocol::scope::Scope;
use crate::protocol::time::{Now, Tick, Time};
use crate::server::engine::breaker::{GroupOffsets, Request};

const NOTE_INTERVAL: Duration = Duration::from_millis(250);
/// How long after an assignment the end of a partition's log is surely known.
const END_KNOWN: Duration = Duration::from_secs(3);

/// Whether every failure that has reached the partition has been counted, but for the last moment's.
fn is_read(partition: &Partition, now: Time) -> bool {
    !partition.paused
        && now >= partition.assigned + END_KNOWN
        && partition.ledger.unread(partition.log_end) == 0
}

impl Core {
    /// Takes a record of the topic of the breakers.
    pub fn handle_note(&mut self, note: Note, now: Tick) {
        let (partitions, owned) = self.show_partitions();
        match note {
            Note::Permit(scope, permit) if self.throttles.holding.holds.breakers.contains_key(&scope) => {
                // Records that hop are spread over all routers.
                let records = permit.records.saturating_mul(owned.max(1)).div_ceil(partitions.max(1));
                self.throttles.holding.permits.insert(scope, Permit { records, ..permit });
            }
            note => self.decider.handle_note(note, now),
        }
    }

    pub fn handle_group_offsets(&mut self, scope: &Scope, offsets: GroupOffsets) {
        self.decider.handle_offsets(scope, offsets);
    }

    /// Says when to call it again.
    pub(super) fn advance_breakers(&mut self, now: Now) -> Option<Tick> {
        let holds = self.throttles.holding.holds.clone();
        let has_news = |core: &Core| !core.tally.is_empty() || !holds.breakers.is_empty();
        let mut requests = Vec::new();
        if has_news(self) && now.tick >= self.next_notes {
            self.next_notes = now.tick + NOTE_INTERVAL;
            let read = holds.breakers.keys().any(|scope| holds.holding(scope, now.wall).is_some());
            let read = read.then(|| Note::Read(self.read_entry_partitions(now.wall)));
            let notes = self.tally.take_notes().chain(self.throttles.holding.notes.drain(..)).chain(read);
            requests.extend(notes.map(Request::Publish));
        }
        if self.decider.next_decision(&holds).is_some_and(|at| at <= now.tick) {
            self.show_partitions();
            requests.extend(self.decider.advance(&self.config, &holds, now));
        }
        self.actions.extend(requests.into_iter().map(Action::Breaker));
        self.decider.next_decision(&holds).into_iter().chain(has_news(self).then_some(self.next_notes)).min()
    }

    /// Tells the decider of the entry tier's partitions. Returns how many there are, and how many this router has.
    fn show_partitions(&mut self) -> (u64, u64) {
        let facts = self.topics.catalog().get(&self.config.entry_topic());
        let partitions = facts.map_or(0, |(_, facts)| facts.writable.len());
        let owned = self.partitions_of(self.config.table.entry).map(|(source, _)| source.partition);
        let owned: std::collections::BTreeSet<_> = owned.collect();
        let counts = (partitions as u64, owned.len() as u64);
        self.decider.handle_partitions(partitions, owned);
        counts
    }

    fn read_entry_partitions(&self, now: Time) -> Vec<usize> {
        let entry = self.config.table.entry;
        let read = self.partitions_of(entry).filter(|(_, it)| self.wants_records(entry) && is_read(it, now));
        read.map(|(source, _)| source.partition).collect()
    }
}
