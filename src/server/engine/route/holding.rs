//! What a pause or a breaker does to a record that is due: it goes to the held topic, or else hops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::RoutedRecord;
use super::destinations::{Closed, Destinations, Move, Step, overflows};
use crate::protocol::breaker::{Note, Permit, Phase};
use crate::protocol::headers::{Contract, Hold};
use crate::protocol::held::HoldId;
use crate::protocol::scope::{Key, Scope};
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;

/// Kafka's default `max.message.bytes`, for an entry tier whose own is not known.
const USUAL_MAX_BYTES: usize = 1 << 20;
/// For the hop note, and the batch around the record.
const ROOM: usize = 1024;

/// Whether records can wait in the held topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HeldTopic {
    #[default]
    Unused,
    /// It is not yet known that a router reads it.
    Starting,
    InUse,
}

#[derive(Debug, Default)]
pub struct Holding {
    pub holds: Arc<Holds>,
    pub topic: HeldTopic,
    /// For the records that hop, each with what is left of this router's share.
    pub permits: BTreeMap<Scope, Permit>,
    /// To tell the other routers.
    pub notes: Vec<Note>,
}

impl Holding {
    fn takes_permit(&mut self, scope: &Scope, due: Time) -> bool {
        let Some(permit) = self.permits.get_mut(scope).filter(|permit| permit.covers(due)) else {
            return false;
        };
        if permit.records > 0 {
            permit.records -= 1;
            return true;
        }
        self.notes.push(Note::Used { scope: scope.clone(), id: permit.id, more: true });
        self.permits.remove(scope);
        false
    }
}

impl RoutedRecord {
    /// Its origin and its group.
    pub fn scope(&self) -> Option<Scope> {
        Some(Scope::new(self.origin.as_ref()?, Contract::of(&self.record).group().as_deref()))
    }

    /// Its breaker's phase, if that holds records.
    pub(super) fn breaker_phase(&self, holds: &Holds, now: Time) -> Option<(Scope, Phase)> {
        let scope = (self.has_breaker && !holds.breakers.is_empty()).then(|| self.scope())??;
        holds.holding(&scope, now).map(|phase| (scope, phase))
    }

    /// Returns the write that holds a due record in the held topic. One that must hop instead is no longer ready.
    pub(super) fn hold_if_needed(
        &mut self,
        config: &Config,
        destinations: &impl Destinations,
        holding: &mut Holding,
        now: Time,
    ) -> Option<Step> {
        let (key, phase) = self.held_by(&holding.holds, now)?;
        (self.note.missing_since, self.note.permitted) = (None, false);
        let closed = match self.to_held_topic(config, destinations, holding.topic) {
            Ok(step) => {
                let time_left = self.expires_at.map_or(Duration::MAX, |at| at.since(now));
                self.hold(Hold::Queued(HoldId::of(&key).queue(time_left).0), now);
                return Some(step);
            }
            Err(closed) => closed,
        };
        if let Key::Breaker(scope) = &key
            && holding.takes_permit(scope, self.note.due)
        {
            self.note.permitted = true;
            return None;
        }
        let (usual, soon) = (config.table.pause_wait(), closed == Closed::Unavailable);
        let wait =
            if soon || phase == Some(Phase::Recovering) { usual.min(config.table.entry.0) } else { usual };
        self.hold(Hold::Paused, now + wait);
        None
    }

    fn held_by(&self, holds: &Holds, now: Time) -> Option<(Key, Option<Phase>)> {
        if self.cause.is_some() {
            return None;
        }
        let pause = (!holds.pauses.is_empty()).then(|| self.pause(holds, now)).flatten();
        pause.map(|scope| (Key::Pause(scope), None)).or_else(|| {
            let (scope, phase) = self.breaker_phase(holds, now).filter(|_| !self.note.permitted)?;
            Some((Key::Breaker(scope), Some(phase)))
        })
    }

    /// The pause that holds it, if one does.
    pub fn pause(&self, holds: &Holds, now: Time) -> Option<Scope> {
        self.pause_scopes().find(|scope| holds.pause(scope, now).is_some())
    }

    /// Those under which a pause would hold it.
    pub fn pause_scopes(&self) -> impl Iterator<Item = Scope> {
        let group = Contract::of(&self.record).group();
        let topics = self.origin.iter().chain(&self.return_to);
        topics.flat_map(move |topic| [None, group.as_deref()].map(|it| Scope::new(topic, it)))
    }

    fn to_held_topic(
        &self,
        config: &Config,
        destinations: &impl Destinations,
        state: HeldTopic,
    ) -> Result<Step, Closed> {
        // The entry tier must take it back, however it is compressed.
        let entry = destinations.catalog().get(&config.entry_topic());
        let most = entry.and_then(|(_, facts)| facts.max_bytes).unwrap_or(USUAL_MAX_BYTES);
        match state {
            _ if self.record.size() + ROOM > most => return Err(Closed::Refused),
            HeldTopic::Unused => return Err(Closed::Missing),
            HeldTopic::Starting => return Err(Closed::Unavailable),
            HeldTopic::InUse => {}
        }
        match destinations.open(&config.names.held())? {
            (topic, [true, ..]) if !overflows(topic, 0, destinations) => {
                Ok(Step { kind: Move::Hold, topic: topic.clone(), partition: 0, batched: true })
            }
            _ => Err(Closed::Unavailable),
        }
    }
}
