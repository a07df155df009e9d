//! The state of a simulation: its clock, its queue of events, the cluster and the routers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::audit::{Audit, Verdict};
use super::broker::Broker;
use super::shop::Shop;
use crate::kafka::state::{Bootstrap, ProducerHealth};
use crate::protocol::ledger::Commit;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::{Now, Tick, Time};
use crate::protocol::timer_state::Position;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::held::HeldLog;
use crate::server::engine::holds::Holds;
use crate::server::engine::route::HeldTopic;
use crate::server::engine::suspects::Suspects;
use crate::server::engine::tier::{Core, TierPartition, Write};
use crate::server::engine::timers::TimerIndex;
use crate::server::engine::transactor::{Attempt, PRODUCERS, Transactor};

/// A fault in the router itself, to show that the audit would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    None,
    /// Every commit is one offset too far.
    CommitAhead,
    /// The same, with the check of each commit switched off.
    CommitAheadUnseen,
    /// Records are released a millisecond before they are due.
    ClockAhead,
    /// Cancels and replacements miss their timers.
    MissTimers,
    /// A revoked partition goes to its next owner without waiting for the last commit.
    ReleaseBeforeCommit,
    /// Every commit counts as stored, whatever its answer.
    BelieveCommits,
    /// A transaction whose commit was not answered counts as aborted.
    AssumeAborted,
    /// A producer is kept however often it times out.
    KeepProducer,
}

type Event = Box<dyn FnOnce(&mut World) -> Verdict>;

pub struct World {
    pub config: Arc<Config>,
    pub sabotage: Sabotage,
    pub rng: Rng,
    /// The true time, which is also the broker's.
    pub now: Time,
    pub broker: Broker,
    pub network: Network,
    pub routers: Vec<Router>,
    /// The groups' count of each partition's assignments. It fences commits.
    pub generations: BTreeMap<TierPartition, u64>,
    pub audit: Audit,
    pub timers: Timers,
    /// What the topic of the pauses has.
    pub holds: Arc<Holds>,
    pub held: Held,
    pub shop: Shop,
    /// There will be no more faults.
    pub healed: bool,
    pub events: BTreeMap<(Time, u64), Event>,
    pub scheduled: u64,
}

#[derive(Default)]
pub struct Network {
    /// The requests and answers so far.
    pub messages: u64,
    /// By their number, the messages to hold back for a time, or to drop.
    pub faults: BTreeMap<u64, Option<Duration>>,
}

impl Network {
    /// How late the next message is. `None` if it is dropped.
    pub fn transmit(&mut self) -> Option<Duration> {
        self.messages += 1;
        self.faults.remove(&self.messages).unwrap_or(Some(Duration::ZERO))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Connection {
    Admin,
    Coordinator(Tier),
    /// By its generation, and whether it is for slow destinations.
    Producer(u64, bool),
    /// By its number and its epoch.
    Transactional(usize, u64),
}

pub struct Router {
    pub core: Core,
    pub suspects: Suspects,
    /// Rises with each restart, so that nothing reaches the process that replaced it.
    pub life: u64,
    pub skew_ms: i64,
    pub wake: Time,
    pub consumers: BTreeMap<Tier, Consumer>,
    /// The partitions that the groups have given it, whether or not it has heard, each with its generation.
    pub grants: BTreeMap<TierPartition, u64>,
    pub cursors: BTreeMap<TierPartition, Cursor>,
    pub producer: Producer,
    /// The usual one, and the slow one.
    pub transactors: [Transactor; 2],
    pub epochs: [u64; 2 * PRODUCERS.len()],
    /// The slow transaction, while it waits for its turn.
    pub awaiting_turn: Option<(Attempt, Vec<Sent>)>,
    pub next_probe: Time,
    /// When the last request on each reaches the cluster.
    pub connections: BTreeMap<Connection, Time>,
    pub knows_a_broker: bool,
    pub bootstrap: Bootstrap,
    pub catalog_asked: bool,
    pub reconfigured: bool,
    /// It has heard that the steady origin is paused.
    pub paused: bool,
}

#[derive(Default)]
pub struct Consumer {
    pub id: u64,
    pub rebalances: VecDeque<Rebalance>,
    /// It hears of no rebalance before this.
    pub silent_until: Time,
    /// For the answer to its last rebalance.
    pub waits: bool,
    /// It has heard that it lost its partitions, and has had no assignment since.
    pub is_outside: bool,
    /// When the first commit since the last successful one was sent.
    pub unconfirmed_since: Option<Time>,
    /// When its group dropped it without a word.
    pub dropped: Option<Time>,
}

pub enum Rebalance {
    Assign(Option<TierPartition>),
    /// Any of its partitions.
    Revoke,
    Lose,
}

/// The consumer's side of an assigned partition.
pub struct Cursor {
    pub generation: u64,
    pub next: i64,
    /// When the next fetch can return. `None` while paused.
    pub fetching: Option<Time>,
}

#[derive(Default)]
pub struct Producer {
    pub generation: u64,
    /// Its writes time out, for as long as it lives.
    pub is_stuck: bool,
    pub health: ProducerHealth,
}

/// A write, and the offset that it comes from.
#[derive(Clone)]
pub struct Sent {
    pub write: Write,
    pub offset: i64,
}

#[derive(Default)]
pub struct Timers {
    pub log: Vec<Fetched>,
    /// The compacted topic.
    pub stored: BTreeMap<Vec<u8>, Record>,
    pub position: Position,
    /// The next record that the leader's consumer gives.
    pub cursor: usize,
    /// `None` until the stored lines are read again.
    pub index: Option<TimerIndex>,
    /// Its next round is not stored.
    pub crashes: bool,
    pub awake: bool,
    /// The record and due time that each id was last armed with.
    pub armed: BTreeMap<usize, (usize, Time)>,
}

#[derive(Default)]
pub struct Held {
    pub is_used: bool,
    pub log: Vec<Fetched>,
    pub commit: Option<Commit>,
    /// `None` until the commit is read again.
    pub leader: Option<HeldLog>,
    /// Its next round is not committed.
    pub crashes: bool,
    pub awake: bool,
}

impl World {
    pub fn clock(&self, router: usize) -> Now {
        let tick = Tick(Duration::from_millis(self.now.0.unsigned_abs()));
        Now { wall: Time(self.now.0 + self.routers[router].skew_ms), tick }
    }

    pub fn schedule(&mut self, at: Time, event: impl FnOnce(&mut World) -> Verdict + 'static) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), Box::new(event));
    }

    pub fn after(&mut self, ms: u64, event: impl FnOnce(&mut World) + 'static) {
        self.schedule(self.now + Duration::from_millis(ms), |world| {
            event(world);
            world.routers.iter_mut().for_each(|router| router.wake = world.now);
            Ok(())
        });
    }

    /// Has something reach a router later, unless it has restarted by then.
    pub fn tell(&mut self, index: usize, delay: Duration, event: impl FnOnce(&mut World, usize) + 'static) {
        let life = self.routers[index].life;
        self.schedule(self.now + delay, move |world| {
            if world.routers[index].life == life {
                event(world, index);
                world.routers[index].wake = world.now;
            }
            Ok(())
        });
    }

    pub fn append(&mut self, source: TierPartition, record: Record) {
        self.append_at(self.now, source, record);
    }

    pub fn append_at(&mut self, stamped: Time, source: TierPartition, record: Record) {
        self.broker.append(source, record, stamped, &mut self.rng);
        for router in self.routers.iter_mut().filter(|router| router.cursors.contains_key(&source)) {
            router.wake = self.now;
        }
    }

    /// Starts a router, in the place of any with this index, whose partitions move within a time.
    pub fn restart(&mut self, index: usize, within_ms: u64) {
        let old =
            self.routers.get(index).map(|old| (old.life, old.grants.keys().copied().collect::<Vec<_>>()));
        let (life, granted) = old.unwrap_or_default();
        granted.into_iter().for_each(|source| self.give_away(index, source, within_ms));
        let mut router = Router {
            core: Core::new(self.config.clone()),
            suspects: Suspects::default(),
            life: life + 1,
            skew_ms: 0,
            wake: self.now,
            consumers: BTreeMap::new(),
            grants: BTreeMap::new(),
            cursors: BTreeMap::new(),
            producer: Producer::default(),
            transactors: Default::default(),
            awaiting_turn: None,
            next_probe: self.now,
            epochs: Default::default(),
            connections: BTreeMap::new(),
            knows_a_broker: true,
            bootstrap: Bootstrap::default(),
            catalog_asked: false,
            reconfigured: false,
            paused: false,
        };
        router.core.handle_holds(self.holds.clone());
        router.core.handle_held_topic(if self.held.is_used { HeldTopic::InUse } else { HeldTopic::Unused });
        self.held.crashes |= index == 0 && self.held.awake;
        self.routers.splice(index..self.routers.len().min(index + 1), [router]);
        self.give_catalog(index);
    }

    pub fn give_catalog(&mut self, index: usize) {
        let (now, tiers) = (self.clock(index), self.config.table.levels.iter().copied().collect());
        self.routers[index].core.handle_catalog(self.broker.catalog.clone(), tiers, now);
    }
}
