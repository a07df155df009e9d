//! The timers' leader, with the real index, and the applications that arm, replace and cancel.

use std::time::Duration;

use super::audit::Verdict;
use super::broker::STEADY;
use super::workload::{Due, OWN_HEADERS, Order};
use super::world::{Sabotage, World};
use crate::protocol::headers::Name;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::protocol::timer_state::Line;
use crate::server::engine::config::Guarantee;
use crate::server::engine::tier::TierPartition;
use crate::server::engine::timers::TimerIndex;

/// So few that most are replaced or cancelled, some just as they fire.
const IDS: usize = 6;

impl World {
    pub fn write_timer(&mut self) {
        let (id, name, cancels) = (self.audit.next_id(), self.rng.usize(..IDS), self.rng.u8(..4) == 0);
        if let Some((earlier, due)) = self.timers.armed.remove(&name) {
            self.audit.withdraw(earlier, due.since(self.now) >= Duration::from_secs(1));
        }
        let due = Time(self.now.0 + (self.rng.i64(0..25_000) >> self.rng.u32(..5)));
        let written = if self.sabotage == Sabotage::MissTimers { id } else { name };
        let mut record = Record::new(Some(id.to_string().as_bytes()), Some(b"timer"), 0);
        record.extend(OWN_HEADERS);
        record.extend([Name::OriginTopic.with(STEADY), Name::TimerId.with(&written.to_string())]);
        if cancels {
            record.push_header(Name::TimerCancel.with("true"));
        } else {
            record.push_header(Name::DeliverAt.with(&due.0.to_string()));
            self.timers.armed.insert(name, (id, due));
            let (record, due) = (record.clone(), Due::At(due));
            let order = Order { record, origin: STEADY, due, retry_count: None, level: None, cause: None };
            self.audit.open(order, 0, self.now);
        }
        self.append_timer(record);
    }

    pub fn append_timer(&mut self, record: Record) {
        let offset = self.timers.log.len() as i64;
        self.timers.log.push(Fetched { offset, timestamp: Some(self.now), record });
        self.wake_leader(50);
    }

    pub fn rewind_leader(&mut self) {
        self.timers.cursor = 0;
        self.wake_leader(50);
    }

    fn wake_leader(&mut self, within_ms: i64) {
        if !std::mem::replace(&mut self.timers.awake, true) {
            let at = Time(self.now.0 + self.rng.i64(1..=within_ms));
            self.schedule(at, World::lead_timers);
        }
    }

    fn lead_timers(&mut self) -> Verdict {
        let (now, timers) = (self.clock(0).wall, &mut self.timers);
        timers.awake = false;
        let mut position = timers.position.clone();
        let mut index = timers.index.take().unwrap_or_else(|| {
            timers.cursor = position.offsets.get(&0).map_or(0, |&next| next as usize);
            let mut index = TimerIndex::default();
            for record in timers.stored.values() {
                let Ok(Some(Line::Timer(key, armed))) = Line::decode(record) else { unreachable!() };
                index.restore(&key, armed);
            }
            index
        });
        let (config, catalog, end) = (self.config.clone(), self.broker.catalog.clone(), timers.log.len());
        let unread = timers.log[timers.cursor..].iter().filter(|fetched| position.advance(0, fetched));
        let routed = unread.filter_map(|fetched| index.read(0, fetched, &config, &catalog, now).1);
        let hops: Vec<_> = routed
            .map(|routed| {
                let step = routed.first_hop(end, &config, &catalog, now).expect("the tiers exist");
                (routed.outgoing(&step), step)
            })
            .collect();
        let (arrives, answered) = (self.network.transmit().is_some(), self.network.transmit().is_some());
        let fails = std::mem::take(&mut timers.crashes)
            || !arrives
            || self.broker.commits_fail
            || hops.iter().any(|(_, step)| self.broker.down.contains(&step.topic));
        for (record, step) in hops {
            if !fails || config.guarantee == Guarantee::AtLeastOnce && self.rng.u8(..4) == 0 {
                let tier = config.names.tier_of(&step.topic).ok_or("the leader wrote past the tiers")?;
                self.append(TierPartition { tier, partition: step.partition }, record);
            }
        }
        if fails {
            self.wake_leader(10_000);
            return Ok(());
        }
        for record in index.take_changes().map(|line| line.encode()) {
            let key = record.key().unwrap_or_default().to_vec();
            match record.value() {
                Some(_) => self.timers.stored.insert(key, record),
                None => self.timers.stored.remove(&key),
            };
        }
        (self.timers.position, self.timers.cursor, self.timers.index) =
            (position, end, answered.then_some(index));
        Ok(())
    }
}
