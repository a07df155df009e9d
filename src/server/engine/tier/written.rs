//! What follows from each write's outcome.

use std::time::Duration;

use super::core::PendingWrite;
use super::loads::SLOW;
use super::{Core, Report};
use crate::kafka::state::{ErrorClass, ProducerKind};
use crate::protocol::headers::Cause;
use crate::protocol::time::Now;
use crate::server::engine::catalog::Topic;
use crate::server::engine::route::{Closed, Move, Step};

impl Core {
    /// The topic that a write in flight is for.
    pub fn destination(&self, id: usize) -> Option<&Topic> {
        self.pending.get(id).map(|write| &write.step.topic)
    }

    /// The offset that a write in flight comes from.
    #[cfg(test)]
    pub fn offset_of(&self, id: usize) -> Option<i64> {
        self.pending.get(id).map(|write| write.buffered.offset())
    }

    /// Takes the offset that a write got, or its error.
    ///
    /// A write in a transaction is answered when that ends, and so must say how long it `took` by itself.
    pub fn handle_written(
        &mut self,
        id: usize,
        outcome: Result<i64, ErrorClass>,
        took: Option<Duration>,
        now: Now,
    ) {
        let Some(mut write) = self.pending.try_remove(id) else { return };
        let load = self.topics.loads.end(&write.step, write.buffered.cost);
        self.recall |= load.in_flight == 0 && load.aside > 0;
        match outcome {
            Ok(_) => self.note_success(&write, took.unwrap_or(now.tick.since(write.sent)), now),
            Err(failure) => self.note_failure(&mut write, failure, now),
        }
        let transactional = self.is_transactional();
        let PendingWrite { source, buffered, epoch, step, .. } = write;
        self.memory.remove(&buffered);
        if let Some(partition) = self.partitions.get_mut(&source).filter(|partition| partition.epoch == epoch)
        {
            partition.in_flight -= 1;
            partition.slow_claims.remove(&buffered.offset());
            if outcome.is_err() {
                partition.ledger.unclaim(buffered.span.clone());
                if !partition.draining {
                    partition.keep(buffered, &mut self.memory);
                }
                return;
            }
            partition.ledger.finish(buffered.span.clone());
            partition.dirty |= !transactional;
        }
        if let Ok(stored_at) = outcome {
            let (offset, routed) = (buffered.offset(), buffered.routed);
            if routed.has_breaker && step.kind == Move::Deliver {
                self.tally.count_return(&routed, &step, stored_at);
            }
            if step.kind == Move::Defer {
                self.note_put_off(source, routed.note.due, routed.note.ready_at(), now.wall);
            }
            let catalog = self.topics.catalog();
            let origin_exists = routed.origin.as_ref().is_some_and(|origin| catalog.get(origin).is_some());
            self.report(Report::Written { source, offset, step, routed, origin_exists });
        }
    }

    fn note_success(&mut self, write: &PendingWrite, took: Duration, now: Now) {
        self.topics.succeeded(&write.step.topic);
        if write.slow {
            self.topics.loads.set_slow(&write.step, took > SLOW);
        } else if took > SLOW && self.topics.loads.blames(&write.step.topic, write.sent, now.tick) {
            self.mark_slow(&write.step);
        }
    }

    /// Finding each slow partition by itself would hold up other topics each time. So the topic's
    /// other partitions count as slow too, until they have answered in time.
    fn mark_slow(&mut self, step: &Step) {
        let is_new = !self.topics.loads.of(&step.topic, step.partition).slow;
        let facts = self.topics.catalog().get(&step.topic).filter(|_| is_new);
        for partition in (0..facts.map_or(0, |(_, facts)| facts.writable.len())).chain([step.partition]) {
            self.topics.loads.set_slow(&Step { partition, ..step.clone() }, true);
        }
    }

    /// Changes what the next try will do.
    fn note_failure(&mut self, write: &mut PendingWrite, failure: ErrorClass, now: Now) {
        let PendingWrite { buffered, step, .. } = write;
        match failure {
            ErrorClass::Refused if write.producer != ProducerKind::Alone => buffered.alone = true,
            ErrorClass::Refused if step.kind == Move::Deliver => {
                let detail = format!(
                    "{} refused the record as too large or invalid; check its max.message.bytes, and that the record has a key if it is compacted.",
                    step.topic
                );
                buffered.routed.dead_letter(Cause::Undeliverable, &detail, now.wall);
            }
            ErrorClass::Refused => buffered.refused_by.push(step.topic.clone()),
            ErrorClass::Aborted => {}
            ErrorClass::Implicated => self.topics.isolate(&step.topic),
            ErrorClass::Missing | ErrorClass::Forbidden => {
                self.topics.back_off(&step.topic, Closed::Missing, write.sent, now.tick)
            }
            _ => {
                self.topics.back_off(&step.topic, Closed::Unavailable, write.sent, now.tick);
                self.mark_slow(step);
            }
        }
    }
}
