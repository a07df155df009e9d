//! Where a record goes when its tier lets go of it. Whatever cannot be written now is deferred
//! to a tier, so that it holds up nothing behind it.

use std::time::Duration;

use super::destinations::{Closed, Destinations, Move, Step, overflows};
use super::entry::{java_hash, limiter_of};
use super::request::{expiry, may_return_to, no_retry};
use super::routed::MISSING_GRACE;
use super::throttles::{Limited, RateCheck};
use super::{RoutedRecord, Throttles};
use crate::protocol::headers::{Cause, Contract, Hold, Name, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::holds::Holds;

/// A hop no later than this is routed as if it were on time, so that records of one level all
/// take the same path and stay in order.
const HOP_TOLERANCE: Duration = Duration::from_secs(1);
/// A delivery that is tried again within this time is not counted again. Those of a longer run of
/// aborted transactions are, or they would all arrive together.
const PASS_LASTS: Duration = Duration::from_secs(2);

impl RoutedRecord {
    /// The write to make for a record from `partition` of a tier that was to let go of it at
    /// `planned`. Fails only if no tier takes it, and it must then stay where it is.
    pub fn next_step(
        &mut self,
        partition: usize,
        planned: Time,
        config: &Config,
        destinations: &impl Destinations,
        throttles: &mut Throttles,
        now: Time,
    ) -> Result<Step, Closed> {
        if self.note.timer.is_none() {
            self.reconsider(config, destinations.catalog(), now);
        } else if let Some(step) = self.back_to_timers(config, destinations, now) {
            return Ok(step);
        }
        if self.note.ready_at() <= now {
            self.end_grace(config, &throttles.holding.holds, now);
            if let Some(step) = self.hold_if_needed(config, destinations, &mut throttles.holding, now) {
                return Ok(step);
            }
        }
        if self.note.ready_at() <= now {
            let goes_on = |step: &Step| !overflows(&step.topic, step.partition, destinations);
            match self.final_step(partition, config, destinations, now).filter(goes_on) {
                Some(step) => match self.within_rate(step, config, destinations, throttles, now) {
                    Some(step) if goes_on(&step) => return Ok(step),
                    Some(_) => self.defer(now),
                    None if self.cause.is_some() => {
                        return self.next_step(partition, planned, config, destinations, throttles, now);
                    }
                    None => {}
                },
                None => self.defer(now),
            }
        }
        let from = if planned <= now && now.since(planned) <= HOP_TOLERANCE { planned } else { now };
        match self.hop(partition, self.note.ready_at().since(from), config, destinations) {
            Err(Closed::Refused) if self.cause.is_none() => {
                let detail =
                    "No tier accepts the record with the router's headers; raise their max.message.bytes.";
                self.dead_letter(Cause::Undeliverable, detail, now);
                self.next_step(partition, planned, config, destinations, throttles, now)
            }
            step => step,
        }
    }

    /// The way into the tiers for a record of the timers' topic.
    pub fn first_hop(
        &self,
        partition: usize,
        config: &Config,
        catalog: &Catalog,
        now: Time,
    ) -> Result<Step, Closed> {
        self.hop(partition, self.note.ready_at().since(now), config, catalog)
    }

    /// After each stay a timer is checked, so that one that was withdrawn travels no further.
    fn back_to_timers(
        &mut self,
        config: &Config,
        destinations: &impl Destinations,
        now: Time,
    ) -> Option<Step> {
        let timers = config.names.timers();
        match destinations.open(&timers) {
            Ok((topic, [true, ..])) if !overflows(topic, 0, destinations) => {
                return Some(Step { kind: Move::Hop, topic: topic.clone(), partition: 0, batched: true });
            }
            Err(Closed::Refused) => {
                let detail = format!("{timers} no longer accepts the timer; raise its max.message.bytes.");
                self.dead_letter(Cause::Undeliverable, &detail, now);
            }
            _ if self.note.ready_at() <= now => self.defer(now),
            _ => {}
        }
        None
    }

    /// The record that a step writes.
    pub fn outgoing(&self, step: &Step) -> Record {
        match step.kind {
            Move::Deliver => self.for_delivery(),
            Move::Hop | Move::Defer | Move::Throttle | Move::Hold => self.for_hop(false),
            Move::ToLimiter => self.for_hop(true),
            Move::DeadLetter => self.record.clone(),
        }
    }

    /// Applies what may have changed while the record waited.
    fn reconsider(&mut self, config: &Config, catalog: &Catalog, now: Time) {
        let (Some(origin), None) = (&self.origin, self.cause) else { return };
        if let Some(Err(why)) = (!self.is_subscribed).then(|| config.allows(origin, catalog)) {
            self.dead_letter(Cause::ForbiddenOrigin, &format!("{origin} {why}."), now);
            self.origin = None;
        } else if let Some(Err(detail)) = self
            .return_to
            .as_ref()
            .filter(|_| !self.is_subscribed)
            .map(|topic| may_return_to(topic, config, catalog))
        {
            self.dead_letter(Cause::ForbiddenOrigin, &detail, now);
        } else if let Some(expires_at) = self.expires_at.filter(|&at| now > at) {
            self.dead_letter(Cause::Expired, &expiry(expires_at, now), now);
        } else if let Some(Hold::Slot(interval)) = self.note.hold
            && config.policies.of(origin, &self.record).interval() != Some(interval)
        {
            // The slot was booked at another rate, and may be hours too far off for this one.
            (self.note.hold, self.note.retry_at) = (None, None);
        }
    }

    /// Makes a dead letter of a failure that has no retry left, unless its breaker has opened meanwhile.
    fn end_grace(&mut self, config: &Config, holds: &Holds, now: Time) {
        if !std::mem::take(&mut self.note.last) || self.breaker_phase(holds, now).is_some() {
            return;
        }
        let Some(policy) = self.origin.as_ref().map(|origin| config.policies.of(origin, &self.record)) else {
            return;
        };
        let first_failure =
            Contract::of(&self.record).read(Name::FirstFailureTime, value::time).ok().flatten();
        if let Some((cause, detail)) = no_retry(policy, self.retry_count, first_failure, now) {
            self.dead_letter(cause, &detail, now);
        }
    }

    /// Puts the way to the limiter in place of a delivery that `max_rate` has yet to count, or
    /// nothing if the record must wait for a slot or has expired for want of one.
    fn within_rate(
        &mut self,
        step: Step,
        config: &Config,
        destinations: &impl Destinations,
        throttles: &mut Throttles,
        now: Time,
    ) -> Option<Step> {
        let counted = self.passed_at.is_some_and(|at| now.since(at) <= PASS_LASTS);
        let uncounted = self.origin.as_ref().filter(|_| step.kind == Move::Deliver && !counted);
        let policy = uncounted.map(|origin| (origin, config.policies.of(origin, &self.record)));
        let Some((origin, policy, interval)) = policy.and_then(|(o, it)| Some((o, it, it.interval()?)))
        else {
            return Some(step);
        };
        // If the whole entry tier is out of reach, this router counts by itself.
        if !self.note.at_limiter
            && let Ok(limiter) =
                hop_to(config.table.entry, limiter_of(origin), Move::ToLimiter, config, destinations)
        {
            return Some(limiter);
        }
        let has_slot = self.note.hold == Some(Hold::Slot(interval));
        match throttles.check_rate(
            Limited::new(origin, policy, &self.record),
            interval,
            has_slot,
            self.expires_at,
            now,
        ) {
            RateCheck::Pass => {
                self.passed_at = Some(now);
                return Some(step);
            }
            RateCheck::Wait(slot) => self.hold(Hold::Slot(interval), slot),
            RateCheck::TooLate(slot) => {
                let detail = format!(
                    "Under max_rate the record could not be delivered before {slot}, which is after its expires_at."
                );
                self.dead_letter(Cause::Expired, &detail, now);
            }
        }
        None
    }

    /// The write that takes the record out of the tiers, if it can be made now.
    fn final_step(
        &mut self,
        partition: usize,
        config: &Config,
        destinations: &impl Destinations,
        now: Time,
    ) -> Option<Step> {
        if let (Some(origin), None) = (self.destination().cloned(), self.cause) {
            match self.step_to(Move::Deliver, &origin, partition, destinations) {
                Ok(step) => return Some(step),
                Err(Closed::Missing) => {
                    let since = *self.note.missing_since.get_or_insert(now);
                    // An old catalog proves nothing: the router may have been cut off.
                    if now < since + MISSING_GRACE || destinations.catalog_time() < since + MISSING_GRACE / 2
                    {
                        return None;
                    }
                    let detail = format!("{origin} does not exist, or the router may not write to it.");
                    self.dead_letter(Cause::Undeliverable, &detail, now);
                }
                Err(Closed::Unavailable | Closed::Refused) => {
                    self.note.missing_since = None;
                    return None;
                }
            }
        }
        self.name_prefix(&config.names.prefix);
        let own = self.origin.as_ref().map(|origin| config.names.dead_letters(origin));
        own.into_iter()
            .chain([config.names.shared_dead_letters()])
            // Compaction would keep only the last dead letter of each key.
            .filter(|topic| !destinations.catalog().get(topic).is_some_and(|(_, facts)| facts.compacted))
            .find_map(|topic| self.step_to(Move::DeadLetter, &topic, partition, destinations).ok())
    }

    fn step_to(
        &self,
        kind: Move,
        topic: &str,
        source: usize,
        destinations: &impl Destinations,
    ) -> Result<Step, Closed> {
        let (topic, writable) = destinations.open(topic)?;
        let partition = self
            .origin_partition
            .filter(|&named| named < writable.len())
            .unwrap_or_else(|| self.record.key().map_or(source, java_hash) % writable.len());
        if !writable[partition] {
            return Err(Closed::Unavailable);
        }
        Ok(Step { kind, topic: topic.clone(), partition, batched: false })
    }

    /// A hop keeps its partition number where it can, which keeps the tiers nearly sorted.
    fn hop(
        &self,
        source: usize,
        left: Duration,
        config: &Config,
        destinations: &impl Destinations,
    ) -> Result<Step, Closed> {
        let kind = match self.note.hold {
            Some(Hold::Paused | Hold::Queued(_)) => Move::Hold,
            Some(Hold::Slot(_)) => Move::Throttle,
            None if self.note.deferrals > 0 => Move::Defer,
            None => Move::Hop,
        };
        let mut closed = Closed::Refused;
        for tier in config.table.hops(left) {
            match hop_to(tier, source, kind, config, destinations) {
                Ok(step) => return Ok(step),
                Err(Closed::Refused) => {}
                Err(other) => closed = other,
            }
        }
        Err(closed)
    }
}

/// To the first partition that takes writes, counting on from `wanted`, and that has room if any has.
fn hop_to(
    tier: Tier,
    wanted: usize,
    kind: Move,
    config: &Config,
    destinations: &impl Destinations,
) -> Result<Step, Closed> {
    let (topic, writable) = destinations.open(&config.names.tier(tier))?;
    let mut open = (0..writable.len()).map(|n| (wanted + n) % writable.len()).filter(|&it| writable[it]);
    let roomy = open.clone().find(|&partition| match kind {
        // Another partition would be counted by another router.
        Move::ToLimiter => true,
        Move::Defer => !destinations.is_slow(topic, partition),
        _ => !destinations.is_congested(topic, partition),
    });
    let partition = roomy.or_else(|| open.next()).ok_or(Closed::Unavailable)?;
    Ok(Step { kind, topic: topic.clone(), partition, batched: config.table.is_batched(tier) })
}
