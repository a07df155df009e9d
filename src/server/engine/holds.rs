//! The pauses and the breakers that the topic of the pauses has.

use std::collections::{BTreeMap, BTreeSet};

use super::config::Config;
use crate::protocol::breaker::{Closing, Opening, Phase};
use crate::protocol::held::HoldId;
use crate::protocol::pause::Pause;
use crate::protocol::record::Fetched;
use crate::protocol::scope::{Key, Scope};
use crate::protocol::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holds {
    /// With those whose time is up. A router's tombstone for one could erase a new pause.
    pub pauses: BTreeMap<Scope, Pause>,
    /// Those that are not closed.
    pub breakers: BTreeMap<Scope, Opening>,
    /// An operator's last closing of each.
    pub closings: BTreeMap<Scope, Closing>,
}

impl Holds {
    /// Takes the topic's next record.
    pub fn read(&mut self, Fetched { record, timestamp, .. }: &Fetched) {
        fn set<T>(all: &mut BTreeMap<Scope, T>, scope: &Scope, value: Option<T>) {
            all.remove(scope);
            all.extend(value.map(|value| (scope.clone(), value)));
        }
        let (Some(key), value) = (record.key().and_then(Key::decode), record.value()) else { return };
        match &key {
            Key::Pause(scope) => {
                let pause = value.map(|bytes| Pause::decode(bytes, timestamp.unwrap_or_default()));
                return set(&mut self.pauses, scope, pause);
            }
            Key::Breaker(scope) => {
                set(&mut self.breakers, scope, value.and_then(|it| serde_json::from_slice(it).ok()))
            }
            Key::Closing(scope) => {
                set(&mut self.closings, scope, value.and_then(|it| serde_json::from_slice(it).ok()))
            }
        }
        let is_closed = |scope: &Scope, since| self.closings.get(scope).is_some_and(|it| it.opened == since);
        self.breakers.retain(|scope, opening| !is_closed(scope, opening.since));
    }

    pub fn pause(&self, scope: &Scope, now: Time) -> Option<&Pause> {
        self.pauses.get(scope).filter(|pause| pause.lasts(now))
    }

    pub fn lasting_pauses(&self, now: Time) -> impl Iterator<Item = (&Scope, &Pause)> {
        self.pauses.iter().filter(move |(_, pause)| pause.lasts(now))
    }

    /// The breaker's phase, if it holds records.
    pub fn holding(&self, scope: &Scope, now: Time) -> Option<Phase> {
        Some(self.breakers.get(scope)?.phase(now)).filter(|&phase| phase != Phase::PastMaxHold)
    }

    /// All that hold records. A breaker that the configuration no longer has holds none.
    pub fn in_force(&self, config: &Config, now: Time) -> BTreeSet<HoldId> {
        let is_in_force =
            |scope: &&Scope| self.holding(scope, now).is_some() && config.policies.breaker(scope).is_some();
        let breakers = self.breakers.keys().filter(is_in_force).map(|scope| Key::Breaker(scope.clone()));
        let pauses = self.lasting_pauses(now).map(|(scope, _)| Key::Pause(scope.clone()));
        breakers.chain(pauses).map(|key| HoldId::of(&key)).collect()
    }
}
