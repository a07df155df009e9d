//! What goes wrong, and when.

use std::time::Duration;

use fastrand::Rng;

use super::audit::Promises;
use super::broker::{Broker, FLAKY, TIMERS};
use super::world::{Rebalance, World};
use crate::kafka::state::WRITE_TIMEOUT;
use crate::server::engine::config::Tier;

/// What the simulated network and rebalances add to a record's delay, at the most.
const ON_TIME: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    /// Rebalances and clean stops.
    Rebalances,
    RebalancesExactlyOnce,
    OneOriginDown,
    OneOriginSlow,
    OneOriginSlowExactlyOnce,
    /// Routers are dropped from their groups, and are not told.
    SilentGroups,
    /// Single answers about the cluster lack a tier.
    LackingCatalogs,
    /// Consumers go back by themselves, with exactly-once.
    Rewinds,
    /// The timer leader's does.
    TimerRewinds,
    /// Groups say for a moment that they have no commits, with exactly-once.
    ForgetfulGroups,
    /// Everything, with little memory.
    AllFaults,
    /// The same, but for garbled commit metadata, which is allowed to cost duplicates.
    AllFaultsExactlyOnce,
}

impl Scenario {
    pub fn is_exactly_once(self) -> bool {
        use Scenario::*;
        matches!(
            self,
            RebalancesExactlyOnce
                | OneOriginSlowExactlyOnce
                | Rewinds
                | TimerRewinds
                | ForgetfulGroups
                | AllFaultsExactlyOnce
        )
    }

    /// How long the flaky origin takes to answer.
    pub fn slowness(self, rng: &mut Rng) -> Duration {
        Duration::from_millis(match self {
            Scenario::OneOriginSlow => 800,
            Scenario::OneOriginSlowExactlyOnce => 3500,
            Scenario::AllFaults | Scenario::AllFaultsExactlyOnce => [0, 800, 3500][rng.usize(..3)],
            _ => 0,
        })
    }

    pub fn promises(self) -> Promises {
        let usual = Promises { once: self.is_exactly_once(), ..Promises::default() };
        let within = |late| Promises { late_by_at_most: Some(late), ..usual };
        match self {
            Scenario::Rebalances => Promises { once: true, in_order: true, ..within(ON_TIME) },
            Scenario::LackingCatalogs => Promises { once: true, ..usual },
            Scenario::OneOriginDown => within(WRITE_TIMEOUT + ON_TIME),
            Scenario::OneOriginSlow => within(Duration::from_secs(1)),
            Scenario::OneOriginSlowExactlyOnce => {
                Promises { once_slowness_is_seen: true, ..within(Duration::from_secs(1)) }
            }
            _ => usual,
        }
    }
}

impl World {
    pub fn inject_fault(&mut self, scenario: Scenario) {
        let router = self.rng.usize(..self.routers.len());
        let tier = self.config.table.levels[self.rng.usize(..self.config.table.levels.len())];
        let kind = match scenario {
            Scenario::Rebalances | Scenario::RebalancesExactlyOnce => self.rng.u8(0..2),
            Scenario::OneOriginDown => 2,
            Scenario::OneOriginSlow | Scenario::OneOriginSlowExactlyOnce => return,
            Scenario::Rewinds => 17,
            Scenario::TimerRewinds => 18,
            Scenario::ForgetfulGroups => 19,
            Scenario::LackingCatalogs => return self.omit_tier(router, tier),
            Scenario::SilentGroups => return self.drop_in_silence(router, tier),
            Scenario::AllFaults => self.rng.u8(0..20),
            Scenario::AllFaultsExactlyOnce => self.rng.u8(0..19),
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
            11 => {
                let paused = self.rng.bool();
                self.set_paused(router, paused);
            }
            12..15 => {
                let delay = self.rng.bool().then(|| Duration::from_millis(self.rng.u64(1..20_000)));
                self.network.faults.insert(self.network.messages + self.rng.u64(1..20), delay);
            }
            15 => self.routers[router].producer.is_stuck = true,
            16 => {
                self.routers[router].knows_a_broker = false;
                self.tell(router, Duration::from_secs(1), World::check_brokers);
            }
            17 => {
                for cursor in self.routers[router].cursors.values_mut() {
                    cursor.next = if self.rng.bool() { 0 } else { self.rng.i64(0..=cursor.next) };
                }
            }
            18 => self.rewind_leader(),
            _ if scenario == Scenario::ForgetfulGroups => {
                if self.now > self.broker.forgetful_until + Duration::from_secs(2) {
                    self.broker.forgetful_until = self.now + Duration::from_millis(900);
                    self.restart(router, 100);
                }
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
        (self.broker.commits_fail, self.broker.slowness, self.healed) = (false, Duration::ZERO, true);
        (0..self.routers.len()).for_each(|index| self.set_paused(index, false));
    }

    /// The next answer, a moment later, is whole again.
    fn omit_tier(&mut self, index: usize, tier: Tier) {
        let (now, lacking) = (self.clock(index), self.config.names.tier(tier));
        let catalog = Broker::catalog(&self.config, |topic| *topic != lacking);
        self.routers[index].core.handle_catalog(
            catalog,
            self.config.table.levels.iter().copied().collect(),
            now,
        );
        self.tell(index, Duration::from_millis(100), World::give_catalog);
    }

    fn toggle(&mut self, topic: &str) {
        if !self.broker.down.remove(topic) {
            self.broker.down.insert(topic.into());
        }
    }
}
