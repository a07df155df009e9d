//! What goes wrong, and when.

use std::time::Duration;

use super::audit::Promises;
use super::broker::{FLAKY, STEADY, TIMERS};
use super::world::{Rebalance, Router, World};
use crate::kafka::state::WRITE_TIMEOUT;

/// What the simulated network and rebalances add to a record's delay, at the most.
const ON_TIME: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    /// Rebalances and clean stops.
    Rebalances,
    RebalancesExactlyOnce,
    OneOriginDown,
    /// Everything, with little memory.
    AllFaults,
    /// The same, but for garbled commit metadata, which is allowed to cost duplicates.
    AllFaultsExactlyOnce,
}

impl Scenario {
    pub fn promises(self) -> Promises {
        match self {
            Scenario::Rebalances => Promises { once: true, in_order: true, late_by_at_most: Some(ON_TIME) },
            Scenario::OneOriginDown => {
                Promises { late_by_at_most: Some(WRITE_TIMEOUT + ON_TIME), ..Promises::default() }
            }
            Scenario::AllFaults => Promises::default(),
            Scenario::RebalancesExactlyOnce | Scenario::AllFaultsExactlyOnce => {
                Promises { once: true, ..Promises::default() }
            }
        }
    }
}

impl Router {
    fn set_paused(&mut self, paused: bool) {
        self.core.handle_pauses(paused.then(|| STEADY.into()));
        self.paused = paused;
    }
}

impl World {
    pub fn inject_fault(&mut self, scenario: Scenario) {
        let router = self.rng.usize(..self.routers.len());
        let tier = self.config.table.levels[self.rng.usize(..self.config.table.levels.len())];
        let kind = match scenario {
            Scenario::Rebalances | Scenario::RebalancesExactlyOnce => self.rng.u8(0..2),
            Scenario::OneOriginDown => 2,
            Scenario::AllFaults => self.rng.u8(0..18),
            Scenario::AllFaultsExactlyOnce => self.rng.u8(0..17),
        };
        match kind {
            0 => self.rebalance(router, tier, Rebalance::Revoke),
            1 => {
                self.timers.index = None;
                self.routers[router].core.handle_stop();
            }
            2 => self.toggle(FLAKY),
            3 => self.toggle(&self.config.names.tier(tier)),
            4 => {
                let topic = ["orders", "orders.dlq", "retry_dlq", TIMERS][self.rng.usize(..4)];
                self.toggle(topic);
            }
            5 | 6 => {
                self.timers.crashes |= router == 0;
                self.restart(router, 3000);
            }
            7 => self.expel(router, tier),
            8 => self.routers[router].skew_ms = self.rng.i64(-4000..4000),
            9 => self.broker.commits_fail ^= true,
            10 => {
                // One router alone gets another entry tier, which changes where it hops to, and less memory.
                let mut config = (*self.config).clone();
                config.table.entry = config.table.entry.max(tier);
                config.memory = self.rng.usize(1000..=config.memory);
                self.routers[router].core.handle_config(config.into());
                self.routers[router].reconfigured = true;
            }
            11 => self.routers[router].set_paused(self.rng.bool()),
            12..15 => {
                let delay = self.rng.bool().then(|| Duration::from_millis(self.rng.u64(1..20_000)));
                self.network.faults.insert(self.network.messages + self.rng.u64(1..20), delay);
            }
            15 => self.routers[router].producer.is_stuck = true,
            16 => {
                self.routers[router].knows_a_broker = false;
                self.tell(router, Duration::from_secs(1), World::check_brokers);
            }
            _ => {
                let mut commits: Vec<_> =
                    self.broker.logs.values_mut().filter_map(|log| log.commit.as_mut()).collect();
                if let Some(commit) = self.rng.choice(commits.iter_mut()) {
                    commit.metadata = "written by another tool".into();
                }
            }
        }
    }

    pub fn heal(&mut self) {
        self.broker.down.clear();
        (self.broker.commits_fail, self.healed) = (false, true);
        self.routers.iter_mut().for_each(|router| router.set_paused(false));
    }

    fn toggle(&mut self, topic: &str) {
        if !self.broker.down.remove(topic) {
            self.broker.down.insert(topic.into());
        }
    }
}
