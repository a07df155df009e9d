//! The breakers that this router decides for: those of the origins whose rate-limit partition it has.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::progress::GroupOffsets;
use super::rounds::Surroundings;
use super::tally::MAX_SCOPES;
use super::watch::{Request, Watch};
use crate::protocol::breaker::Note;
use crate::protocol::scope::Scope;
use crate::protocol::time::{Now, Tick};
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::engine::route::limiter_of;

const INTERVAL: Duration = Duration::from_millis(100);
/// How often a breaker that the configuration no longer has is removed, until that is read back.
const REMOVAL_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Decider {
    watches: BTreeMap<Scope, Watch>,
    /// For each partition of the entry tier, when a router last said that it had read it.
    entry_read: Vec<Tick>,
    owned: BTreeSet<usize>,
    next_decision: Tick,
    next_removal: Tick,
}

impl Decider {
    /// The entry tier has so many `partitions`, and this router has these.
    pub fn handle_partitions(&mut self, partitions: usize, owned: BTreeSet<usize>) {
        self.entry_read.resize(partitions, Tick::default());
        self.owned = owned;
    }

    pub fn handle_note(&mut self, note: Note, now: Tick) {
        match note {
            Note::Counts(scope, counts) => {
                if self.watches.contains_key(&scope)
                    || self.watches.len() < MAX_SCOPES && self.decides(&scope)
                {
                    let watch = self.watches.entry(scope).or_insert_with_key(|scope| Watch::new(scope, now));
                    watch.handle_counts(counts, now);
                }
            }
            Note::Read(partitions) => {
                for partition in partitions {
                    self.entry_read.get_mut(partition).into_iter().for_each(|read| *read = now);
                }
            }
            Note::Used { scope, id, more } => {
                self.watches.get_mut(&scope).into_iter().for_each(|it| it.rounds.handle_used(id, more, now))
            }
            Note::Permit(..) => {}
        }
    }

    pub fn handle_offsets(&mut self, scope: &Scope, offsets: GroupOffsets) {
        self.watches
            .get_mut(scope)
            .into_iter()
            .for_each(|watch| watch.handle_offsets(scope, offsets.clone()));
    }

    /// When to call `advance`, if it has anything to look at.
    pub fn next_decision(&self, holds: &Holds) -> Option<Tick> {
        (!self.watches.is_empty() || !holds.breakers.is_empty()).then_some(self.next_decision)
    }

    pub fn advance(&mut self, config: &Config, holds: &Holds, now: Now) -> Vec<Request> {
        self.next_decision = now.tick + INTERVAL;
        let mut watches = std::mem::take(&mut self.watches);
        let mut requests = Vec::new();
        let removes = now.tick >= self.next_removal;
        for scope in holds.breakers.keys().filter(|scope| self.decides(scope)) {
            if config.policies.breaker(scope).is_none() {
                requests.extend(removes.then(|| Request::Store(scope.clone(), None)));
            } else if !watches.contains_key(scope) {
                watches.insert(scope.clone(), Watch::new(scope, now.tick));
            }
        }
        if !requests.is_empty() {
            self.next_removal = now.tick + REMOVAL_INTERVAL;
        }
        let entry_read = self.entry_read.iter().copied().min().unwrap_or_default();
        watches.retain(|scope, watch| {
            let Some((policy, breaker)) = config.policies.breaker(scope).filter(|_| self.decides(scope))
            else {
                return false;
            };
            let around = Surroundings { breaker, table: &config.table, entry_read, now };
            watch.handle_stored(holds.breakers.get(scope), now.tick);
            requests.extend(watch.decide(scope, &around));
            let return_topic =
                scope.group.as_ref().and_then(|group| match config.is_subscribed(group, &scope.origin) {
                    true => Some(config.names.return_topic(group, &scope.origin)),
                    false => policy.return_topic(&scope.origin, group),
                });
            requests.extend(watch.ask(scope, return_topic, &around));
            !watch.is_idle(policy, now.tick)
        });
        self.watches = watches;
        requests
    }

    fn decides(&self, scope: &Scope) -> bool {
        limiter_of(&scope.origin)
            .checked_rem(self.entry_read.len())
            .is_some_and(|it| self.owned.contains(&it))
    }
}
