//! What one router has seen of the records that have a breaker, since it last told the others.

use std::collections::BTreeMap;

use crate::protocol::breaker::{Counts, Note};
use crate::protocol::headers::{Cause, Contract, Name, value};
use crate::protocol::scope::Scope;
use crate::protocol::time::Time;
use crate::server::engine::holds::Holds;
use crate::server::engine::route::{RoutedRecord, Step};

/// Groups come from headers, so there may be any number.
pub(super) const MAX_SCOPES: usize = 500;

#[derive(Default)]
pub struct Tally(BTreeMap<Scope, Counts>);

impl Tally {
    /// Takes a record from a partition that this router has had since `assigned`.
    pub fn count_failure(&mut self, routed: &RoutedRecord, assigned: Time, holds: &Holds, now: Time) {
        // An application that rejects a record has had an answer from its service.
        let Some(failure) = routed.failure.filter(|_| routed.cause != Some(Cause::Rejected)) else { return };
        // One from before then may have been counted. Only an open breaker must miss none.
        let is_new = routed.handed_over >= Some(assigned);
        let scope = routed.scope().filter(|scope| is_new || holds.holding(scope, now).is_some());
        let Some(counts) = self.of(scope) else { return };
        let late = now.since(routed.handed_over.unwrap_or(now));
        counts.late_ms = counts.late_ms.max(late.as_millis() as u64);
        let headers = Contract::of(&routed.record);
        if counts.exception.is_none() {
            counts.exception = headers.exception();
        }
        if !failure.first {
            return counts.back += 1;
        }
        counts.first += 1;
        let offset = headers.read(Name::OriginOffset, value::count).ok().flatten();
        if let Some((partition, offset)) =
            routed.origin_partition.zip(offset.and_then(|it| it.try_into().ok()))
            && counts.starts.len() < MAX_SCOPES
        {
            counts.starts.entry(partition).or_insert(offset);
        }
    }

    pub fn count_return(&mut self, routed: &RoutedRecord, step: &Step, offset: i64) {
        let Some(counts) = self.of(routed.scope()) else { return };
        let returned =
            counts.returned.entry(step.topic.to_string()).or_default().entry(step.partition).or_default();
        (returned.records, returned.offset) = (returned.records + 1, returned.offset.max(offset));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take_notes(&mut self) -> impl Iterator<Item = Note> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|(scope, counts)| Note::Counts(scope, counts))
    }

    fn of(&mut self, scope: Option<Scope>) -> Option<&mut Counts> {
        let scope = scope.filter(|scope| self.0.len() < MAX_SCOPES || self.0.contains_key(scope))?;
        Some(self.0.entry(scope).or_default())
    }
}
