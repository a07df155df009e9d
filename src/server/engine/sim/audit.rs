//! Checks the promises from what reached the broker, trusting nothing that the core says.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;

use super::broker::{FLAKY, Log, STEADY};
use super::workload::{Due, OWN_HEADERS, Order};
use crate::protocol::headers::Name;
use crate::protocol::ledger::Checkpoint;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::tier::{TierPartition, Write};

pub type Verdict = Result<(), String>;

/// The promises that hold only under some conditions.
#[derive(Clone, Copy, Default)]
pub struct Promises {
    pub once: bool,
    pub in_order: bool,
    /// For the origin that is always there.
    pub late_by_at_most: Option<Duration>,
    /// That holds only for what falls due after the slow origin's first record has arrived.
    pub once_slowness_is_seen: bool,
    /// Then the shop judges where each record ends, and with what count.
    pub failures_come_back: bool,
}

struct Account {
    order: Order,
    partition: usize,
    /// Its timestamp, or the earliest that a router's clock showed on reading it.
    entered: Time,
    arrivals: usize,
    /// It was a timer, and was cancelled or replaced: in time, or perhaps too late.
    withdrawn: Option<bool>,
}

#[derive(Default)]
pub struct Audit {
    pub promises: Promises,
    accounts: Vec<Account>,
    slowness_seen: Option<Time>,
    /// Tier records for which the next topic has acknowledged a write.
    passed_on: HashSet<(TierPartition, i64)>,
    /// The latest arrival from each entry partition and level.
    last_in_line: BTreeMap<(usize, u64), usize>,
}

pub fn id_of(record: &Record) -> usize {
    std::str::from_utf8(record.key().expect("keyed")).expect("text").parse().expect("a number")
}

fn header<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    std::str::from_utf8(record.headers().filter(|header| header.0 == name.as_bytes()).last()?.1?).ok()
}

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

impl Account {
    fn due(&self) -> Time {
        match self.order.due {
            Due::After(delay) => self.entered + delay,
            Due::At(time) => time,
        }
    }
}

impl Audit {
    pub fn next_id(&self) -> usize {
        self.accounts.len()
    }

    pub fn open(&mut self, order: Order, partition: usize, entered: Time) {
        self.accounts.push(Account { order, partition, entered, arrivals: 0, withdrawn: None });
    }

    pub fn withdraw(&mut self, id: usize, in_time: bool) {
        self.accounts[id].withdrawn = Some(in_time);
    }

    pub fn read(&mut self, record: &Record, router_clock: Time) {
        if header(record, "retry_hop").is_none() {
            let entered = &mut self.accounts[id_of(record)].entered;
            *entered = router_clock.min(*entered);
        }
    }

    /// A router is making this write, at this time by its own clock.
    pub fn sent(&self, write: &Write, router_clock: Time) -> Verdict {
        let id = id_of(&write.record);
        let (account, record) = (&self.accounts[id], &write.record);
        let own = record.headers().filter(|(name, _)| Name::of(name).is_none());
        require!(
            record.value() == account.order.record.value() && own.eq(OWN_HEADERS),
            "record {id} was altered"
        );
        let due = account.due();
        require!(
            *write.topic != *account.order.origin || router_clock >= due,
            "record {id} was {:?} early",
            due.since(router_clock)
        );
        Ok(())
    }

    pub fn passed_on(&mut self, source: TierPartition, offset: i64) {
        self.passed_on.insert((source, offset));
    }

    /// A record has reached a topic that is not a tier.
    pub fn arrived(&mut self, topic: &str, record: &Record, now: Time) -> Verdict {
        let id = id_of(record);
        let account = &mut self.accounts[id];
        account.arrivals += 1;
        require!(account.withdrawn != Some(true), "timer {id} fired although it was withdrawn");
        require!(account.arrivals == 1 || !self.promises.once, "record {id} was duplicated");
        if self.promises.failures_come_back {
            return Ok(());
        }
        let (order, cause) = (&account.order, header(record, "dead_letter_cause"));
        require!(
            cause == order.cause,
            "record {id} reached {topic} with cause {cause:?}, not {:?}",
            order.cause
        );
        require!(header(record, "retry_hop").is_none(), "record {id} kept its hop note");
        if cause.is_some() {
            require!(topic.ends_with("dlq"), "dead letter {id} reached {topic}");
            return Ok(());
        }
        require!(topic == order.origin, "record {id} reached {topic}");
        let count = header(record, "retry_count").and_then(|count| count.parse().ok());
        require!(count == order.retry_count, "record {id} has retry_count {count:?}");
        self.slowness_seen = self.slowness_seen.or((topic == FLAKY).then_some(now));
        if topic != STEADY {
            return Ok(());
        }
        let late = now.since(account.due());
        let counts = !self.promises.once_slowness_is_seen
            || self.slowness_seen.is_some_and(|seen| seen < account.due());
        let limit = self.promises.late_by_at_most.filter(|_| counts);
        require!(
            account.arrivals > 1 || limit.is_none_or(|limit| late <= limit),
            "record {id} was {late:?} late"
        );
        if let Some(level) = order.level.filter(|_| self.promises.in_order) {
            let ahead = self.last_in_line.insert((account.partition, level), id);
            require!(ahead < Some(id), "record {id} was overtaken by {ahead:?}");
        }
        Ok(())
    }

    /// Whatever a commit covers, by its offset or its set, must have been passed on.
    pub fn committed(&self, source: TierPartition, log: &Log, checkpoint: &Checkpoint) -> Verdict {
        let covered = |offset: &i64| {
            *offset < checkpoint.offset || checkpoint.finished.iter().any(|run| run.contains(offset))
        };
        let before = log.commit.as_ref().map_or(0, |commit| commit.offset);
        let mut offsets = log.from(before).iter().map(|record| record.offset).filter(covered);
        let skipped = offsets.find(|&offset| !self.passed_on.contains(&(source, offset)));
        require!(
            skipped.is_none() && checkpoint.offset <= log.end,
            "{source:?} was committed past {skipped:?}"
        );
        require!(
            checkpoint.offset >= before,
            "the commit of {source:?} fell from {before} to {}",
            checkpoint.offset
        );
        Ok(())
    }

    pub fn close(&self) -> Verdict {
        let lost: Vec<usize> = (0..self.accounts.len())
            .filter(|&id| matches!(self.accounts[id], Account { arrivals: 0, withdrawn: None, .. }))
            .collect();
        require!(lost.is_empty(), "records {lost:?} were lost");
        Ok(())
    }
}
