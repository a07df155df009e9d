//! Exactly once: what one round releases is written together with its commits, or not at all.
//!
//! One transaction is open at a time, and what falls due meanwhile makes up the next. Records
//! stay in memory until their transaction commits, so an abort rewinds without a seek.
//!
//! Writes to slow destinations have a second transaction, which is open beside the others. Two commits of
//! one partition must not cross, so it gets its commits only once it is written, and then takes a turn.

use std::time::Duration;

use super::core::SlowStage;
use super::partition::Partition;
use super::window::Buffered;
use super::{Action, Core, TierPartition, Transaction, Write};
use crate::kafka::state::{Commits, GroupEvent, OVERDUE, ProducerKind, RequestError};
use crate::protocol::time::{Tick, Time};
use crate::server::engine::config::{Table, Tier};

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
    /// Ends a transaction, once each of its writes has been answered.
    pub fn handle_transacted(&mut self, slow: bool, outcome: Result<(), RequestError>, now: Tick) {
        self.recall |= slow;
        if !slow || matches!(self.transactions.slow.take(), Some((SlowStage::Committing, _))) {
            for (tier, id) in self.transactions.open.take().into_iter().flat_map(|(_, commits)| commits) {
                self.handle_group(tier, GroupEvent::Committed(id, outcome.clone()), now);
            }
        }
        if outcome.is_err() {
            self.transactions.not_before = now + ABORT_PAUSE;
        }
    }

    /// The slow transaction has made its writes, and waits for [`Action::GiveTurn`].
    pub fn handle_slow_written(&mut self) {
        self.transactions.slow.iter_mut().for_each(|(stage, _)| *stage = SlowStage::AwaitingTurn);
    }

    pub(super) fn awaits_transaction(&self, now: Tick) -> bool {
        self.transactions.open.is_some()
            || now < self.transactions.not_before
            || matches!(self.transactions.slow, Some((SlowStage::AwaitingTurn, _)))
    }

    /// A topic that has failed shares no transaction until it has succeeded in one of its own.
    pub(super) fn fits_slow_transaction(&self, topic: &str) -> bool {
        let isolated = |topic| self.topics.is_isolated(topic);
        let shares = |first: &Write| {
            *first.topic == *topic || !isolated(topic) && !self.topics.is_isolated(&first.topic)
        };
        self.transactions.slow.is_none() && self.transactions.slow_writes.first().is_none_or(shares)
    }

    /// Starts the transactions that there is anything for, or says when to look again.
    pub(super) fn transact(&mut self, now: Tick) -> Option<Tick> {
        let slow_writes = std::mem::take(&mut self.transactions.slow_writes);
        if !slow_writes.is_empty() {
            self.transactions.slow = Some((SlowStage::Writing, slow_writes.iter().map(|it| it.id).collect()));
            self.start_transaction(true, slow_writes, Vec::new());
        }
        if self.transactions.open.is_none() {
            self.give_turn(now);
        }
        if self.awaits_transaction(now) {
            return Some(self.transactions.not_before).filter(|&at| at > now);
        }
        let (commits, next) = self.take_commits(now);
        if !commits.is_empty() {
            let writes = std::mem::take(&mut self.transactions.writes);
            self.start_transaction(false, writes, commits);
        }
        next
    }

    fn start_transaction(&mut self, slow: bool, writes: Vec<Write>, commits: Vec<(Tier, Commits)>) {
        // A transaction has one producer, so one record that must go alone makes them all.
        let alone = writes.iter().any(|write| write.producer == ProducerKind::Alone);
        let producer = if alone { ProducerKind::Alone } else { ProducerKind::Shared };
        writes.iter().for_each(|write| self.pending[write.id].producer = producer);
        self.actions.push_back(Action::Transact(Transaction { producer, slow, writes, commits }));
    }

    fn give_turn(&mut self, now: Tick) {
        let Some((stage @ SlowStage::AwaitingTurn, ids)) = &mut self.transactions.slow else { return };
        let is_owned = |&id: &usize| {
            let write = &self.pending[id];
            self.partitions.get(&write.source).is_some_and(|partition| partition.epoch == write.epoch)
        };
        let fits = |(source, partition): (&TierPartition, &Partition)| {
            partition.can_commit_slow_claims(self.tiers[&source.tier].group.takes_metadata())
        };
        if !ids.iter().all(is_owned) || !self.partitions.iter().all(fits) {
            *stage = SlowStage::Writing;
            return self.actions.push_back(Action::GiveTurn(None));
        }
        *stage = SlowStage::Committing;
        for partition in self.partitions.values_mut() {
            partition.dirty |= !std::mem::take(&mut partition.slow_claims).is_empty();
        }
        let (commits, _) = self.take_commits(now);
        self.actions.push_back(Action::GiveTurn(Some(commits)));
    }

    /// The commits of the tiers that are written from, or due one. If there are any, they have the turn.
    fn take_commits(&mut self, now: Tick) -> (Vec<(Tier, Commits)>, Option<Tick>) {
        let (mut commits, mut next) = (Vec::new(), Vec::new());
        for tier in self.tiers.keys().copied().collect::<Vec<_>>() {
            let writes_from_it = self.partitions_of(tier).any(|(_, p)| p.in_flight > p.slow_claims.len());
            match self.commit_time(tier) {
                Some(at) if writes_from_it || at <= now => {
                    commits.extend(self.begin_commit(tier, now).map(|it| (tier, it)))
                }
                later => next.extend(later),
            }
        }
        if !commits.is_empty() {
            self.transactions.open = Some((now, commits.iter().map(|&(tier, (id, _))| (tier, id)).collect()));
            next.push(now + OVERDUE);
        }
        (commits.into_iter().map(|(tier, (_, commits))| (tier, commits)).collect(), next.into_iter().min())
    }
}
