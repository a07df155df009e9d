//! The core's state, and the calls that concern it as a whole.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::memory::Memory;
use super::partition::Partition;
use super::topics::Topics;
use super::window::Buffered;
use super::{Action, Report, TierPartition, Write};
use crate::kafka::state::{LateRequests, Membership, ProducerKind, RequestId};
use crate::protocol::time::{Now, Tick, Time};
use crate::server::engine::breaker::{Decider, Tally};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Guarantee, Tier};
use crate::server::engine::holds::Holds;
use crate::server::engine::route::{HeldTopic, Step, Throttles};

/// How long every catalog must lack a tier's topic before it counts as deleted.
const DELETION_DOUBT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Transactions {
    /// The writes of this round.
    pub writes: Vec<Write>,
    /// Those of them that go to slow destinations.
    pub slow_writes: Vec<Write>,
    /// Since when one has had the turn to commit, and its commit of each tier.
    pub open: Option<(Tick, Vec<(Tier, RequestId)>)>,
    pub not_before: Tick,
    /// The slow transaction, and the ids of its writes.
    pub slow: Option<(SlowStage, Vec<usize>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SlowStage {
    /// Or being aborted.
    Writing,
    AwaitingTurn,
    Committing,
}

pub struct Core {
    pub(super) config: Arc<Config>,
    /// The tiers to serve, if they have a topic.
    pub(super) wanted: BTreeSet<Tier>,
    /// The consumers may no longer be those that are wanted.
    pub(super) review_tiers: bool,
    pub(super) stopping: bool,
    /// Those that have a consumer.
    pub(super) tiers: BTreeMap<Tier, TierState>,
    pub(super) late_requests: LateRequests,
    pub(super) partitions: BTreeMap<TierPartition, Partition>,
    pub(super) topics: Topics,
    pub(super) throttles: Throttles,
    pub(super) tally: Tally,
    /// When the tally may next be published.
    pub(super) next_notes: Tick,
    pub(super) decider: Decider,
    pub(super) pending: Slab<PendingWrite>,
    pub(super) transactions: Transactions,
    /// The most of a tier's delay that a hop has spent on arrival: the longest entry delay so far.
    pub(super) head_start: Duration,
    pub(super) memory: Memory,
    pub(super) epochs: u64,
    /// Where the last round of releases found a destination full; the next starts after it.
    pub(super) turn: Option<TierPartition>,
    /// The records that are aside may be able to leave now.
    pub(super) recall: bool,
    /// When a full topic's writes may next be searched for slow ones.
    pub(super) next_search: Tick,
    pub(super) catalog_wanted: bool,
    /// The partitions that no router is known to serve, and since when.
    pub(super) unserved: BTreeMap<TierPartition, Tick>,
    /// As of the last call of `advance`.
    pub(super) wall: Time,
    pub(super) actions: VecDeque<Action>,
}

#[derive(Debug, Default)]
pub(super) struct TierState {
    pub group: Membership,
    /// Its consumer fetches in large batches.
    pub batched: bool,
    /// When its consumer was last forbidden to read, and whether it has tried again since.
    pub forbidden: Option<(Tick, bool)>,
    /// Since when it has been without an assignment.
    pub outside_since: Option<Tick>,
    /// Since when the catalogs have lacked its topic, while that may still be one broker's mistake.
    pub missing_since: Option<Tick>,
    /// The cost of the due records that are waiting for room at a destination.
    pub backlog: usize,
    /// Some partition has been read far enough for its unread records to be on time.
    pub timely: bool,
    pub stuck_until: Tick,
    /// For each second in which put-off records come up again, the earliest they were due, and their number.
    pub put_off: BTreeMap<i64, (Time, u64)>,
}

#[derive(Debug)]
pub(super) struct PendingWrite {
    pub source: TierPartition,
    pub buffered: Box<Buffered>,
    pub epoch: u64,
    pub step: Step,
    pub producer: ProducerKind,
    pub slow: bool,
    pub sent: Tick,
}

impl Core {
    /// It serves nothing until it has a catalog.
    pub fn new(config: Arc<Config>) -> Core {
        Core {
            head_start: config.table.entry.0,
            memory: Memory::default(),
            config,
            wanted: BTreeSet::new(),
            review_tiers: false,
            stopping: false,
            tiers: BTreeMap::new(),
            late_requests: LateRequests::default(),
            partitions: BTreeMap::new(),
            topics: Topics::default(),
            throttles: Throttles::default(),
            tally: Tally::default(),
            next_notes: Tick::default(),
            decider: Decider::default(),
            pending: Slab::new(),
            transactions: Transactions::default(),
            epochs: 0,
            turn: None,
            recall: false,
            next_search: Tick::default(),
            catalog_wanted: false,
            unserved: BTreeMap::new(),
            wall: Time::default(),
            actions: VecDeque::new(),
        }
    }

    /// Records that have been read keep their due times.
    pub fn handle_config(&mut self, config: Arc<Config>) {
        self.head_start = self.head_start.max(config.table.entry.0);
        self.memory.set_limit(config.memory, self.partitions.len());
        self.throttles.forget_changed_limiters(&config);
        (self.config, self.review_tiers) = (config, true);
    }

    /// `tiers` are the table's, and any other that still has a topic.
    pub fn handle_catalog(&mut self, catalog: Arc<Catalog>, tiers: BTreeSet<Tier>, now: Now) {
        (self.wanted, self.review_tiers, self.catalog_wanted) = (tiers, true, false);
        for (&tier, state) in &mut self.tiers {
            let since = state.missing_since.take().unwrap_or(now.tick);
            let lacking = catalog.get(&self.config.names.tier(tier)).is_none() && !state.group.is_stopping();
            if lacking && now.tick < since + DELETION_DOUBT {
                (state.missing_since, self.catalog_wanted) = (Some(since), true);
                self.wanted.insert(tier);
            }
        }
        self.topics.set_catalog(catalog, now);
        self.throttles.forget_idle_limiters(now.wall);
    }

    pub fn handle_holds(&mut self, holds: Arc<Holds>) {
        let holding = &mut self.throttles.holding;
        holding.permits.retain(|scope, _| holds.breakers.get(scope) == holding.holds.breakers.get(scope));
        holding.holds = holds;
    }

    /// Without metadata, its group's commit could not say which records have left it.
    pub fn handle_held_topic(&mut self, topic: HeldTopic) {
        let takes_metadata = self.tiers.values().all(|state| state.group.takes_metadata());
        self.throttles.holding.topic = if takes_metadata { topic } else { HeldTopic::Unused };
    }

    pub fn catalog_and_holds(&self) -> (Arc<Catalog>, Arc<Holds>) {
        (self.topics.catalog().clone(), self.throttles.holding.holds.clone())
    }

    /// Gives up every partition, and closes every consumer.
    pub fn handle_stop(&mut self) {
        (self.stopping, self.review_tiers) = (true, true);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Whether a record has met a topic that a newer catalog may show differently.
    pub fn wants_catalog(&self) -> bool {
        self.catalog_wanted
    }

    /// Does what is due, and returns how long nothing else will be, unless an event comes.
    pub fn advance(&mut self, now: Now) -> Duration {
        self.wall = now.wall;
        self.serve_wanted_tiers(now.tick);
        let release = self.release_due(now);
        let resume = self.resume_due(now.wall);
        let groups = self.advance_groups(now.tick).into_iter().chain(self.advance_breakers(now));
        let wall = release.into_iter().chain(resume).map(|time| time.since(now.wall));
        wall.chain(groups.map(|tick| tick.since(now.tick))).min().unwrap_or(Duration::MAX)
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn memory_used(&self) -> usize {
        self.memory.used()
    }

    /// Whether its consumer of the tier is in its group, and stays.
    pub fn is_joined(&self, tier: Tier) -> bool {
        self.tiers.get(&tier).is_some_and(|state| state.group.is_joined() && !state.group.is_stopping())
    }

    /// The partitions that this router has.
    pub fn sources(&self) -> impl Iterator<Item = TierPartition> {
        self.partitions.keys().copied()
    }

    pub(super) fn partitions_of(&self, tier: Tier) -> impl Iterator<Item = (&TierPartition, &Partition)> {
        self.partitions.range(TierPartition::all_of(tier))
    }

    pub(super) fn is_transactional(&self) -> bool {
        self.config.guarantee == Guarantee::ExactlyOnce
    }

    pub(super) fn report(&mut self, report: Report) {
        self.actions.push_back(Action::Report(report));
    }
}
