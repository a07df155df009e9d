//! Exactly once: what one round releases is written together with its commits, or not at all.
//!
//! One transaction is open at a time, and what falls due meanwhile makes up the next. Records
//! stay in memory until their transaction commits, so an abort rewinds without a seek.

use std::time::Duration;

use super::window::Buffered;
use super::{Action, Core, TierPartition, Transaction};
use crate::kafka::state::{GroupEvent, OVERDUE, ProducerKind, RequestError};
use crate::protocol::time::{Tick, Time};
use crate::server::engine::config::Table;

/// Keeps transactions that fail at once, as they do during a rebalance, from spinning.
const ABORT_PAUSE: Duration = Duration::from_millis(20);

/// How often a partition's batched hops join a transaction.
const HOP_PERIOD_MS: i64 = 250;

/// When to release a record. Every partition written to makes a transaction slower, so hops that
/// have time to spare are gathered up, and partitions take turns at sending theirs.
pub(super) fn transaction_time(buffered: &Buffered, source: TierPartition, table: &Table) -> Time {
    let left = buffered.routed.note.ready_at().since(buffered.release);
    if left.is_zero() || !table.hops(left).next().is_some_and(|tier| table.is_batched(tier)) {
        return buffered.release;
    }
    let turn = source.partition as i64 * 41;
    Time(buffered.release.0 + (turn - buffered.release.0).rem_euclid(HOP_PERIOD_MS))
}

impl Core {
    /// Ends the transaction, once each of its writes has been answered.
    pub fn handle_transacted(&mut self, outcome: Result<(), RequestError>, now: Tick) {
        for (tier, id) in self.transactions.open.take().into_iter().flat_map(|(_, commits)| commits) {
            self.handle_group(tier, GroupEvent::Committed(id, outcome.clone()), now);
        }
        if outcome.is_err() {
            self.transactions.not_before = now + ABORT_PAUSE;
        }
    }

    pub(super) fn awaits_transaction(&self, now: Tick) -> bool {
        self.transactions.open.is_some() || now < self.transactions.not_before
    }

    /// A topic that has failed shares no transaction until it has succeeded in one of its own.
    pub(super) fn fits_transaction(&self, topic: &str) -> bool {
        let isolated = |topic| self.topics.is_isolated(topic);
        self.transactions
            .writes
            .first()
            .is_none_or(|first| *first.topic == *topic || !isolated(topic) && !isolated(&first.topic))
    }

    /// Starts a transaction if there is anything for one, or says when to look again.
    pub(super) fn transact(&mut self, now: Tick) -> Option<Tick> {
        if self.awaits_transaction(now) {
            return Some(self.transactions.not_before).filter(|&at| at > now);
        }
        let writes = std::mem::take(&mut self.transactions.writes);
        let (mut commits, mut next) = (Vec::new(), Vec::new());
        for tier in self.tiers.keys().copied().collect::<Vec<_>>() {
            let writes_from_it = self.partitions_of(tier).any(|(_, p)| p.in_flight > 0);
            match self.commit_time(tier) {
                Some(at) if writes_from_it || at <= now => {
                    commits.extend(self.begin_commit(tier, now).map(|it| (tier, it)))
                }
                later => next.extend(later),
            }
        }
        if !commits.is_empty() {
            // A transaction has one producer, so one record that must go alone makes them all.
            let alone = writes.iter().any(|write| write.producer == ProducerKind::Alone);
            let producer = if alone { ProducerKind::Alone } else { ProducerKind::Shared };
            writes.iter().for_each(|write| self.pending[write.id].producer = producer);
            self.transactions.open = Some((now, commits.iter().map(|&(tier, (id, _))| (tier, id)).collect()));
            let commits = commits.into_iter().map(|(tier, (_, commits))| (tier, commits)).collect();
            self.actions.push_back(Action::Transact(Transaction { producer, writes, commits }));
            next.push(now + OVERDUE);
        }
        next.into_iter().min()
    }
}
