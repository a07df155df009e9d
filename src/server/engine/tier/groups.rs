//! The tiers' consumers: which there are, and the core's part in their rebalances and commits.

use super::core::TierState;
use super::health::STALLED;
use super::reading::READ_RETRY;
use super::{Action, Core, Report, TierPartition};
use crate::kafka::state::{
    Commits, GroupAction, GroupEvent, LAST_COMMIT, Membership, OVERDUE, Progress, RequestId, TopicPartition,
};
use crate::protocol::ledger::Checkpoint;
use crate::protocol::time::Tick;
use crate::server::engine::config::Tier;

impl Core {
    pub fn handle_group(&mut self, tier: Tier, event: GroupEvent, now: Tick) {
        self.late_requests.handle(&event, now);
        if let Some(state) = self.tiers.get_mut(&tier) {
            state.group.handle(event, now);
            self.follow_group(tier);
        }
    }

    /// The tier's consumer has failed for good. Returns whether it is replaced; otherwise the router cannot go on.
    pub fn handle_fatal(&mut self, tier: Tier, now: Tick) -> bool {
        let is_replaced = self.late_requests.may_arrive(now);
        if is_replaced {
            self.tiers.entry(tier).and_modify(|state| state.group.abandon(now));
            self.follow_group(tier);
        }
        is_replaced
    }

    /// The broker would not let it read the tier.
    pub fn handle_forbidden(&mut self, tier: Tier, now: Tick) {
        self.tiers.entry(tier).and_modify(|state| state.forbidden = Some((now, false)));
        let sources: Vec<_> = self.partitions_of(tier).map(|(&source, _)| source).collect();
        self.actions.extend(sources.into_iter().map(Action::Pause));
    }

    /// Has a consumer on each wanted tier that has a topic, and on no other.
    pub(super) fn serve_wanted_tiers(&mut self, now: Tick) {
        if !std::mem::take(&mut self.review_tiers) {
            return;
        }
        for tier in self.tiers.keys().chain(&self.wanted).copied().collect::<Vec<_>>() {
            let (exists, batched) = (self.has_topic(tier), self.config.table.is_batched(tier));
            let wanted = exists && !self.stopping && self.wanted.contains(&tier);
            // A named router that restarts gets what it had, even if the topic has grown meanwhile. Leaving makes a rebalance.
            let rejoins = self.unserved(tier, now).next().is_some()
                && self.partitions_of(tier).any(|(_, partition)| self.wall > partition.assigned + STALLED);
            match self.tiers.get_mut(&tier) {
                // A new entry delay can call for another kind of consumer.
                Some(TierState { group, batched: was_batched, .. })
                    if !wanted || rejoins || *was_batched != batched =>
                {
                    // Should the topic be made again, these offsets would skip its first records.
                    if exists {
                        group.stop(now)
                    } else {
                        group.abandon(now)
                    }
                    self.follow_group(tier);
                }
                None if wanted => {
                    // That is time enough for the writes in flight too.
                    let group = Membership::leased(LAST_COMMIT, self.config.session_timeout());
                    self.tiers.insert(tier, TierState { group, batched, ..TierState::default() });
                    self.actions.push_back(Action::Join { tier, batched });
                }
                _ => {}
            }
        }
    }

    pub(super) fn has_topic(&self, tier: Tier) -> bool {
        self.topics.catalog().get(&self.config.names.tier(tier)).is_some()
            || self.tiers.get(&tier).is_some_and(|state| state.missing_since.is_some())
    }

    /// Commits and releases what is ready for it, and says when to look again.
    pub(super) fn advance_groups(&mut self, now: Tick) -> Option<Tick> {
        let mut next = None;
        for tier in self.tiers.keys().copied().collect::<Vec<_>>() {
            let read = self.retry_reading(tier, now);
            let draining = self.partitions.range(TierPartition::all_of(tier)).filter(|(_, it)| it.draining);
            let progress =
                || draining.map(|(_, partition)| partition.progress()).min().unwrap_or(Progress::Done);
            let group = self.tiers.get_mut(&tier).and_then(|state| {
                state.outside_since = (!state.group.is_joined()).then(|| state.outside_since.unwrap_or(now));
                state.group.advance(now, progress)
            });
            self.follow_group(tier);
            let commit = if self.is_transactional() { None } else { self.commit(tier, now) };
            next = [next, commit, read, group, self.review_tiers.then_some(now)].into_iter().flatten().min();
        }
        let transaction = if self.is_transactional() { self.transact(now) } else { None };
        next.into_iter().chain(transaction).min()
    }

    fn commit(&mut self, tier: Tier, now: Tick) -> Option<Tick> {
        let at = self.commit_time(tier)?;
        if now < at {
            return Some(at);
        }
        let (id, commits) = self.begin_commit(tier, now)?;
        self.actions.push_back(Action::Group(tier, GroupAction::Commit(id, commits)));
        Some(now + OVERDUE)
    }

    /// When the tier's next commit may be made, if it has anything to commit.
    pub(super) fn commit_time(&mut self, tier: Tier) -> Option<Tick> {
        let changed = self.partitions_of(tier).any(|(_, partition)| partition.dirty);
        self.tiers.get_mut(&tier)?.group.commit_time(changed)
    }

    pub(super) fn begin_commit(&mut self, tier: Tier, now: Tick) -> Option<(RequestId, Commits)> {
        let (topic, transactional) = (self.config.names.tier(tier), self.is_transactional());
        let changed =
            self.partitions.range_mut(TierPartition::all_of(tier)).filter(|(_, partition)| partition.dirty);
        let checkpoints = changed.map(|(source, partition)| {
            partition.dirty = false;
            let ledger = &partition.ledger;
            let checkpoint = if transactional {
                ledger.checkpoint_with_claims(&partition.slow_claims)
            } else {
                ledger.checkpoint()
            };
            (TopicPartition { topic: topic.as_str().into(), partition: source.partition }, checkpoint)
        });
        Some(self.tiers.get_mut(&tier)?.group.begin_commit(checkpoints, now))
    }

    fn retry_reading(&mut self, tier: Tier, now: Tick) -> Option<Tick> {
        let (since, retried) =
            self.tiers.get_mut(&tier)?.forbidden.as_mut().filter(|(_, retried)| !retried)?;
        if now < *since + READ_RETRY {
            return Some(*since + READ_RETRY);
        }
        *retried = true;
        self.wake_fetchers(tier);
        None
    }

    /// Does the core's part of the group's actions, and passes each on to the consumer.
    fn follow_group(&mut self, tier: Tier) {
        let source = |of: &TopicPartition| TierPartition { tier, partition: of.partition };
        while let Some(action) = self.tiers.get_mut(&tier).and_then(|state| state.group.poll_action()) {
            let mut started = Vec::new();
            match &action {
                GroupAction::Assign(starts) => started.clone_from(starts),
                GroupAction::Drain(partitions) => {
                    for source in partitions.iter().map(source) {
                        self.pause(source);
                        self.drop_window(source);
                        self.partitions.entry(source).and_modify(|partition| partition.draining = true);
                    }
                }
                GroupAction::Release { partitions, lost } => {
                    for source in partitions.iter().map(source) {
                        if self.forget(source).is_some_and(|it| !lost && it.progress() != Progress::Done) {
                            self.report(Report::Abandoned { source });
                        }
                    }
                }
                GroupAction::CommitAgain => {
                    let partitions = self.partitions.range_mut(TierPartition::all_of(tier));
                    partitions.for_each(|(_, partition)| partition.dirty = partition.has_start);
                }
                GroupAction::Close => self.review_tiers = self.tiers.remove(&tier).is_some(),
                GroupAction::ReadCommits(..) | GroupAction::Commit(..) => {}
            }
            let ends_rebalance = matches!(action, GroupAction::Assign(_) | GroupAction::Release { .. });
            self.actions.push_back(Action::Group(tier, action));
            if ends_rebalance {
                self.wake_fetchers(tier);
            }
            for (of, commit) in started {
                self.restart(source(&of), commit.map(|commit| Checkpoint::decode(&of.topic, &commit)));
            }
            self.memory.set_limit(self.config.memory, self.partitions.len());
        }
    }

    /// librdkafka pauses every partition during a rebalance, and may sleep a second on afterwards.
    fn wake_fetchers(&mut self, tier: Tier) {
        let partitions = self.partitions.range_mut(TierPartition::all_of(tier));
        let fetching = partitions.filter(|(_, partition)| !partition.paused || partition.is_skimming());
        self.actions.extend(fetching.map(|(&source, it)| {
            Action::Resume(source, if it.paused { it.start_skim() } else { it.resume() })
        }));
    }
}
