//! Applications whose failures come back: a group with a breaker that calls a gateway, and a group that sends mail.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::broker::{PARTITIONS, STEADY};
use crate::protocol::breaker::Opening;
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::breaker::{GroupOffsets, PartitionOffsets};

pub const PAYMENTS: &str = "payments";
pub const MAIL: &str = "mail";

/// Times are milliseconds from the start.
#[derive(Clone, Default)]
pub struct Day {
    /// So many orders come in each second of these.
    pub orders: Vec<(Range<i64>, u64)>,
    pub outages: Vec<Range<i64>>,
    /// One order in so many always fails.
    pub poison_in: Option<usize>,
    /// The part of all tries that fail.
    pub flaky: f64,
    /// The payments' consumers do nothing, and afterwards catch up.
    pub stopped: Vec<Range<i64>>,
    /// They come to a record this long after it is written.
    pub lag_ms: i64,
    /// Routers can read a failure only this long after its timestamp, as in a long transaction.
    pub hidden_ms: i64,
    /// Each partition has its own turn.
    pub commit_ms: i64,
    pub commits: Commits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Commits {
    #[default]
    Readable,
    Forbidden,
    /// The consumers keep their offsets elsewhere.
    None,
    /// The same, but Kafka still has old ones.
    Stale,
    /// All partitions at once, as at a checkpoint.
    Together,
    /// The failures name no group.
    NoGroup,
}

#[derive(Default)]
pub struct Shop {
    pub day: Day,
    pub start: Time,
    pub logs: [Vec<Item>; PARTITIONS],
    /// The payments' and the mail's, for each partition.
    pub positions: [[usize; PARTITIONS]; 2],
    pub commits: [Option<i64>; PARTITIONS],
    pub orders: usize,
    pub paid: BTreeSet<usize>,
    pub dead: BTreeSet<usize>,
    /// When each retry of a payment was tried, its count, and whether it succeeded.
    pub retries: Vec<(i64, u64, bool)>,
    /// When each order's mail failed, and the longest that one's retry took.
    pub mail_failed: Vec<i64>,
    pub slowest_mail: Duration,
    /// What the routers stored for the breaker.
    pub states: Vec<(Time, Option<Opening>)>,
}

pub struct Item {
    pub order: usize,
    pub written: Time,
    pub retry: Option<Record>,
}

pub fn order_of(record: &Record) -> usize {
    value::count(record.value().expect("it has a value")).expect("a number") as usize
}

impl Shop {
    pub fn is_poison(&self, order: usize) -> bool {
        self.day.poison_in.is_some_and(|every| order % every == every / 2)
    }

    pub fn offsets(&self) -> GroupOffsets {
        let partition = |partition: usize| PartitionOffsets {
            topic: STEADY.to_owned(),
            partition,
            commit: match self.day.commits {
                Commits::Readable | Commits::Together => self.commits[partition],
                Commits::Stale => Some(0),
                _ => None,
            },
            log: 0..self.logs[partition].len() as i64,
        };
        match self.day.commits {
            Commits::Forbidden => GroupOffsets::Forbidden,
            _ => GroupOffsets::Read((0..PARTITIONS).map(partition).collect()),
        }
    }

    /// A record has left the router.
    pub fn take(&mut self, topic: &str, partition: usize, record: Record, now: Time) {
        let (order, headers) = (order_of(&record), Contract::of(&record));
        if topic != STEADY {
            self.dead.insert(order);
            return;
        }
        if headers.bytes(Name::OriginGroup) == Some(MAIL.as_bytes()) {
            self.slowest_mail =
                self.slowest_mail.max(now.since(Time(self.start.0 + self.mail_failed[order])));
        }
        self.logs[partition].push(Item { order, written: now, retry: Some(record) });
    }
}
