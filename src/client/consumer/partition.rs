//! One partition: what may be committed, and the records that wait for their key or their next try.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::Message;
use super::input::{Input, Outcome, check_read};
use crate::client::Error;
use crate::kafka::PartitionQueue;
use crate::kafka::state::TopicPartition;
use crate::protocol::ledger::{Checkpoint, Commit, Ledger, Span};
use crate::protocol::record::Fetched;

/// Reading stops while this much is unfinished.
const MAX_HELD: usize = 4 << 20;
/// So that a run of records with nothing to handle leaves the driver time for its other work.
const MAX_PASSED: usize = 1000;

pub struct Job {
    pub message: Message,
    /// The [`Partition::id`] that it was read under.
    pub owner: u64,
    span: Span,
    rewinds: u32,
}

impl Job {
    fn size(&self) -> usize {
        size_of::<Job>() + self.message.record.size()
    }
}

pub struct Partition {
    /// New with each assignment.
    pub id: u64,
    pub name: TopicPartition,
    /// It starts nothing more.
    pub draining: bool,
    pub running: usize,
    pub uncommitted: bool,
    input: Arc<Input>,
    pub queue: PartitionQueue,
    /// With no commit, it starts at the first record.
    ledger: Option<Ledger>,
    rewinds: u32,
    /// The unfinished records, and their bytes.
    unfinished: usize,
    held: usize,
    /// In ordered mode: each key that has an unfinished record, and those behind that one.
    keys: Option<HashMap<Vec<u8>, VecDeque<Job>>>,
    /// By time and offset.
    due: BTreeMap<(Instant, u32, i64), Job>,
}

impl Partition {
    pub fn new(
        id: u64,
        name: TopicPartition,
        input: Arc<Input>,
        queue: PartitionQueue,
        commit: Option<&Commit>,
    ) -> Partition {
        Partition {
            id,
            name,
            draining: false,
            running: 0,
            uncommitted: false,
            ledger: commit.map(|commit| Ledger::new(Checkpoint::decode(&input.topic, commit))),
            rewinds: 0,
            unfinished: 0,
            held: 0,
            keys: input.ordered.then(HashMap::new),
            due: BTreeMap::new(),
            input,
            queue,
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.first_key_value().filter(|_| !self.draining).map(|(&(time, ..), _)| time)
    }

    /// A waiting record that is due by this time, or else a new one.
    pub fn take(&mut self, due_by: Option<Instant>) -> Result<Option<Job>, Error> {
        let job = match self.next_due().zip(due_by) {
            Some((due, by)) if due <= by => self.due.pop_first().map(|(_, job)| job),
            _ if self.draining => None,
            _ => self.read()?,
        };
        self.running += usize::from(job.is_some());
        Ok(job)
    }

    fn read(&mut self) -> Result<Option<Job>, Error> {
        for _ in 0..MAX_PASSED {
            let fits = self.ledger.as_ref().is_none_or(|ledger| ledger.may_read(self.unfinished));
            match if fits && self.held < MAX_HELD { self.queue.poll() } else { None } {
                None => return Ok(None),
                Some(Ok(fetched)) => {
                    if let Some(job) = self.admit(fetched) {
                        return Ok(Some(job));
                    }
                }
                Some(Err(error)) => {
                    let TopicPartition { topic, partition } = &self.name;
                    check_read(&format!("{topic} partition {partition}"), error, true)?
                }
            }
        }
        self.queue.wakeup.raise();
        Ok(None)
    }

    fn admit(&mut self, Fetched { offset, timestamp, record }: Fetched) -> Option<Job> {
        // The log was truncated, and these offsets now hold other records.
        if self.ledger.take_if(|ledger| offset < ledger.position()).is_some() {
            self.rewinds += 1;
        }
        // Without a first commit, the next owner would start wherever `auto.offset.reset` says.
        self.uncommitted |= self.ledger.is_none();
        let ledger =
            self.ledger.get_or_insert_with(|| Ledger::new(Checkpoint { offset, ..Checkpoint::default() }));
        let Some(span) = ledger.read(offset, timestamp) else {
            self.uncommitted = true;
            return None;
        };
        ledger.claim(span.clone());
        let message = Message {
            input: self.input.clone(),
            partition: self.name.partition as i32,
            offset,
            timestamp,
            record,
            tries: 0,
        };
        if message.is_another_groups() {
            ledger.finish(span);
            self.uncommitted = true;
            self.input.count(Outcome::Skipped);
            return None;
        }
        let job = Job { message, owner: self.id, span, rewinds: self.rewinds };
        self.unfinished += 1;
        self.held += job.size();
        if let (Some(keys), Some(key)) = (&mut self.keys, job.message.key()) {
            match keys.entry(key.to_vec()) {
                Entry::Vacant(free) => drop(free.insert(VecDeque::new())),
                Entry::Occupied(mut busy) => {
                    busy.get_mut().push_back(job);
                    return None;
                }
            }
        }
        Some(job)
    }

    pub fn commit_again(&mut self) {
        self.uncommitted = self.ledger.is_some();
    }

    /// It keeps its key.
    pub fn postpone(&mut self, job: Job, until: Instant) {
        self.due.insert((until, job.rewinds, job.message.offset), job);
    }

    pub fn finish(&mut self, job: Job, now: Instant) {
        self.unfinished -= 1;
        self.held -= job.size();
        if let (Some(keys), Some(key)) = (&mut self.keys, job.message.key()) {
            match keys.get_mut(key).and_then(VecDeque::pop_front) {
                Some(next) => self.postpone(next, now),
                None => drop(keys.remove(key)),
            }
        }
        if let Some(ledger) = self.ledger.as_mut().filter(|_| job.rewinds == self.rewinds) {
            ledger.finish(job.span);
            self.uncommitted = true;
        }
    }

    /// `None` if there is nothing new.
    pub fn take_checkpoint(&mut self) -> Option<(TopicPartition, Checkpoint)> {
        let ledger = std::mem::take(&mut self.uncommitted).then_some(self.ledger.as_ref())??;
        Some((self.name.clone(), ledger.checkpoint()))
    }
}
