//! A shop's day: orders come in, its consumers try them, and their failures go to the real routers.

use std::ops::Range;
use std::time::Duration;

use super::audit::Verdict;
use super::broker::{PARTITIONS, STEADY};
use super::shop::{Commits, Day, Item, MAIL, PAYMENTS, Shop};
use super::workload::{Due, OWN_HEADERS, Order};
use super::world::World;
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::tier::TierPartition;

const STEP_MS: i64 = 100;
/// One order in so many has its mail fail once.
const FAILING_MAIL: usize = 20;

impl World {
    pub fn open_shop(&mut self, day: Day) {
        self.shop = Shop { day, start: self.now, ..Shop::default() };
        self.audit.promises.failures_come_back = true;
        self.after(STEP_MS as u64, World::trade);
    }

    /// Runs until so many seconds from the start.
    pub fn run_to(&mut self, seconds: u64) -> Verdict {
        while self.now < self.shop.start + Duration::from_secs(seconds) {
            self.turn()?;
        }
        Ok(())
    }

    fn trade(&mut self) {
        let ms = self.now.0 - self.shop.start.0;
        let rate: u64 = self.shop.day.orders.iter().filter(|it| it.0.contains(&ms)).map(|it| it.1).sum();
        for _ in 0..(rate * STEP_MS as u64 + self.rng.u64(..1000)) / 1000 {
            let item = Item { order: self.shop.orders, written: self.now, retry: None };
            self.shop.logs[self.rng.usize(..PARTITIONS)].push(item);
            self.shop.mail_failed.push(ms);
            self.shop.orders += 1;
        }
        for partition in 0..PARTITIONS {
            self.consume(1, partition, self.now);
            if !during(&self.shop.day.stopped, ms) {
                self.consume(0, partition, Time(self.now.0 - self.shop.day.lag_ms));
                let every = self.shop.day.commit_ms.max(STEP_MS);
                let turn = if self.shop.day.commits == Commits::Together { 0 } else { partition as i64 };
                if (ms + every * turn / PARTITIONS as i64) % every < STEP_MS {
                    self.shop.commits[partition] = Some(self.shop.positions[0][partition] as i64);
                }
            }
        }
        self.after(STEP_MS as u64, World::trade);
    }

    fn consume(&mut self, consumer: usize, partition: usize, written_by: Time) {
        let (group, ms) = ([PAYMENTS, MAIL][consumer], self.now.0 - self.shop.start.0);
        loop {
            let shop = &mut self.shop;
            let offset = shop.positions[consumer][partition];
            let Some(item) = shop.logs[partition].get(offset).filter(|item| item.written <= written_by)
            else {
                return;
            };
            let (order, retry) = (item.order, item.retry.clone());
            shop.positions[consumer][partition] += 1;
            let headers = retry.as_ref().map(Contract::of);
            if headers.as_ref().is_some_and(|it| it.group().as_deref().unwrap_or(PAYMENTS) != group) {
                continue;
            }
            let fails = match group {
                MAIL => retry.is_none() && order.is_multiple_of(FAILING_MAIL),
                _ => {
                    during(&shop.day.outages, ms) || shop.is_poison(order) || self.rng.f64() < shop.day.flaky
                }
            };
            if group == PAYMENTS {
                let count = headers.and_then(|it| it.read(Name::RetryCount, value::count).expect("a count"));
                shop.retries.extend(count.map(|count| (ms, count, !fails)));
                shop.paid.extend((!fails).then_some(order));
            }
            let place = (partition, offset);
            match shop.day.hidden_ms {
                _ if !fails => {}
                0 => self.hand_over(order, group, place, retry),
                ms => self.after(ms as u64, move |world| world.hand_over(order, group, place, retry)),
            }
        }
    }

    /// Each failure has a key of its own, by which the audit follows it through the router.
    fn hand_over(
        &mut self,
        order: usize,
        group: &str,
        (partition, offset): (usize, usize),
        retry: Option<Record>,
    ) {
        let (key, value) = (self.audit.next_id().to_string(), order.to_string());
        let mut record = Record::new(Some(key.as_bytes()), Some(value.as_bytes()), 0);
        match &retry {
            Some(retry) => record.extend(retry.headers()),
            None => record.extend(OWN_HEADERS),
        }
        record.extend([
            Name::OriginTopic.with(STEADY),
            Name::OriginPartition.with(&partition.to_string()),
            Name::OriginOffset.with(&offset.to_string()),
            Name::FailureReason.with("java.net.ConnectException: refused"),
        ]);
        if group == MAIL || self.shop.day.commits != Commits::NoGroup {
            record.push_header(Name::OriginGroup.with(group));
        }
        let source = TierPartition { tier: self.config.table.entry, partition: self.rng.usize(..PARTITIONS) };
        let stamped = Time(self.now.0 - self.shop.day.hidden_ms);
        self.append_at(stamped, source, record.clone());
        let due = Due::After(self.config.table.entry.0);
        let order = Order { record, origin: STEADY, due, retry_count: None, level: None, cause: None };
        self.audit.open(order, source.partition, stamped);
    }
}

fn during(times: &[Range<i64>], ms: i64) -> bool {
    times.iter().any(|time| time.contains(&ms))
}
