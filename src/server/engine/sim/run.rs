//! One run: it writes a mix of records, injects faults, heals, and must then come to rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::audit::{Audit, Verdict};
use super::broker::{Broker, DENIED, PARTITIONS};
use super::faults::Scenario;
use super::shop::Shop;
use super::workload::{self, Order};
use super::world::{Held, Network, Sabotage, Timers, World};
use crate::protocol::ledger::Commit;
use crate::protocol::time::Time;
use crate::server::engine::config::{Config, Guarantee};
use crate::server::engine::tier::TierPartition;

const START: i64 = 1_800_000_000_000;
const WRITING_MS: u64 = 20_000;
const FAULTS_MS: u64 = 40_000;
const SETTLING_MS: u64 = 200_000;
const TABLES: [&str; 4] = [
    r#"levels = ["4s", "12s", "40s"]"#,
    r#"levels = ["1s", "4s", "15s"]"#,
    r#"levels = ["500ms", "2s", "3s", "20s"]"#,
    "levels = [\"300ms\", \"2s\", \"12s\"]\nentry = \"2s\"",
];

impl World {
    /// There is a timer for every five `records`, and up to a fault for every three.
    pub fn new(seed: u64, records: usize, scenario: Scenario, sabotage: Sabotage) -> World {
        let mut rng = Rng::with_seed(seed);
        let all_faults = matches!(scenario, Scenario::AllFaults | Scenario::AllFaultsExactlyOnce);
        let mut file = format!("origins = [\"*\"]\nmax_timers = 100\n{}", TABLES[rng.usize(..TABLES.len())]);
        if all_faults && sabotage == Sabotage::None && rng.bool() {
            file += "\n[[policy]]\norigin = \"*\"\nmax_rate = 2\njitter = 0.2";
        }
        let parse = |file: &str| Config::parse(file, &|_| None).expect("the tables are valid");
        let mut config = parse(&file);
        if scenario.is_exactly_once() {
            config.guarantee = Guarantee::ExactlyOnce;
        }
        // The smaller sizes hold what is due soon but not all that waits; with all faults, hardly anything.
        config.memory = if all_faults { rng.usize(1000..40_000) } else { rng.usize(32_000..100_000) };
        let mut broker = Broker::new(&config);
        broker.slowness = scenario.slowness(&mut rng);
        // A group that has never had a commit starts a second late.
        if !all_faults {
            broker.logs.values_mut().for_each(|log| log.commit = Some(Commit::default()));
        }
        if all_faults && rng.u8(..10) == 0 {
            broker.metadata_limit = 0;
        }
        let mut audit = Audit::default();
        audit.promises = scenario.promises();
        config.topics.held = seed.is_multiple_of(2);
        let mut world = World::empty(config, broker, audit, sabotage, rng);
        // Each router has to see slowness for itself, and the audit knows only when the first has.
        let routers = if world.broker.slowness.is_zero() || all_faults { world.rng.usize(1..=3) } else { 1 };
        world.start_routers(routers);
        for _ in 0..records {
            // Whole seconds make bursts.
            let at = world.rng.u64(0..WRITING_MS);
            let at = if world.rng.u8(..4) == 0 { at / 1000 * 1000 } else { at };
            world.after(at, World::write_order);
        }
        for _ in 0..records / 5 {
            let at = world.rng.u64(0..WRITING_MS);
            world.after(at, World::write_timer);
        }
        for _ in 0..world.rng.usize(records / 20..records * 3 / 10) {
            let at = world.rng.u64(0..FAULTS_MS);
            world.after(at, move |world| world.inject_fault(scenario));
        }
        world.after(FAULTS_MS, World::heal);
        if all_faults {
            // The faults can make thousands of duplicates, which would take hours at its rate.
            let policies = parse(&file.replace("max_rate = 2", "max_rate = 2000")).policies;
            let config = Arc::new(Config { policies, ..(*world.config).clone() });
            world.after(2 * FAULTS_MS, move |world| {
                world.routers.iter_mut().for_each(|router| router.core.handle_config(config.clone()));
            });
        }
        world
    }

    /// It has no workload and no faults.
    pub fn with_three_routers(seed: u64, config: Config) -> World {
        let (mut broker, mut audit) = (Broker::new(&config), Audit::default());
        broker.logs.values_mut().for_each(|log| log.commit = Some(Commit::default()));
        audit.promises.once = config.guarantee == Guarantee::ExactlyOnce;
        let mut world = World::empty(config, broker, audit, Sabotage::None, Rng::with_seed(seed));
        world.start_routers(3);
        world
    }

    fn empty(config: Config, broker: Broker, audit: Audit, sabotage: Sabotage, rng: Rng) -> World {
        World {
            held: Held { is_used: config.topics.held, ..Held::default() },
            config: Arc::new(config),
            generations: broker.logs.keys().map(|&source| (source, 0)).collect(),
            now: Time(START),
            routers: Vec::new(),
            timers: Timers::default(),
            holds: Arc::default(),
            shop: Shop::default(),
            events: BTreeMap::new(),
            scheduled: 0,
            network: Network::default(),
            healed: false,
            sabotage,
            rng,
            broker,
            audit,
        }
    }

    fn start_routers(&mut self, routers: usize) {
        (0..routers).for_each(|index| self.restart(index, 0));
        for source in self.generations.keys().copied().collect::<Vec<_>>() {
            self.reassign(source, 0);
        }
    }

    /// Goes on to the next moment at which anything happens.
    pub fn turn(&mut self) -> Verdict {
        let next_event =
            self.events.first_key_value().map_or(self.now + Duration::from_secs(1), |(&(at, _), _)| at);
        self.now = self.routers.iter().map(|router| router.wake).fold(next_event, Time::min);
        while let Some(event) = self.events.first_entry().filter(|event| event.key().0 <= self.now) {
            event.remove()(self)?;
        }
        for index in 0..self.routers.len() {
            if self.routers[index].wake <= self.now {
                self.drive(index)?;
            }
        }
        Ok(())
    }

    pub fn run(&mut self) -> Verdict {
        while !(self.events.is_empty()
            && self.broker.is_drained()
            && (0..self.routers.len()).all(|it| self.is_ready(it)))
        {
            if self.now > Time(START) + Duration::from_millis(FAULTS_MS + SETTLING_MS) {
                self.audit.close()?;
                return Err(
                    "the routers did not drain the tiers and get ready after the faults had healed".into()
                );
            }
            self.turn()?;
        }
        self.audit
            .close()
            .and(self.timers.stored.is_empty().then_some(()).ok_or("a timer is still stored".into()))
    }

    fn write_order(&mut self) {
        // A forbidden topic's companions in a transaction are tried in a slow one, which may have to wait.
        let (id, apart) = (self.audit.next_id(), self.audit.promises.once_slowness_is_seen);
        let mut orders =
            std::iter::repeat_with(|| workload::order(id, &self.config, self.now, &mut self.rng));
        let order = orders.find(|order| !apart || order.origin != DENIED).expect("there is no end to them");
        self.write_to_entry(order);
    }

    pub fn write_to_entry(&mut self, order: Order) {
        let partition = self.rng.usize(..PARTITIONS);
        self.append(TierPartition { tier: self.config.table.entry, partition }, order.record.clone());
        self.audit.open(order, partition, self.now);
    }
}
