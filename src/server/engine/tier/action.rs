//! What the core asks its driver to do, and what it tells it.

use std::ops::{Range, RangeInclusive};

use crate::kafka::state::{Commits, GroupAction, ProducerKind};
use crate::protocol::record::Record;
use crate::server::engine::breaker::Request;
use crate::server::engine::catalog::Topic;
use crate::server::engine::config::Tier;
use crate::server::engine::route::{RoutedRecord, Step};

/// A partition of a tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TierPartition {
    pub tier: Tier,
    pub partition: usize,
}

impl TierPartition {
    pub(super) fn all_of(tier: Tier) -> RangeInclusive<TierPartition> {
        TierPartition { tier, partition: 0 }..=TierPartition { tier, partition: usize::MAX }
    }
}

#[derive(Debug)]
pub enum Action {
    /// To be answered once, by `handle_written`.
    Write(Write),
    /// Make a consumer for the tier, whose group's events go to `handle_group`.
    Join {
        tier: Tier,
        batched: bool,
    },
    /// For that consumer.
    Group(Tier, GroupAction),
    /// With exactly-once, in place of writes and commits. Each write is to be answered by
    /// `handle_written`, and then the whole by `handle_transacted`.
    Transact(Transaction),
    /// Answers `handle_slow_written` with the slow transaction's commits, or with `None` if it must be aborted.
    GiveTurn(Option<Vec<(Tier, Commits)>>),
    Pause(TierPartition),
    /// Go on reading, from this offset.
    Resume(TierPartition, i64),
    Breaker(Request),
    Report(Report),
}

#[derive(Clone, Debug)]
pub struct Write {
    pub id: usize,
    pub source: TierPartition,
    pub producer: ProducerKind,
    /// It is for a producer that only slow destinations use.
    pub slow: bool,
    pub topic: Topic,
    pub partition: usize,
    pub record: Record,
}

#[derive(Debug)]
pub struct Transaction {
    pub producer: ProducerKind,
    /// It is open beside the others, and gets its commits once it is written.
    pub slow: bool,
    pub writes: Vec<Write>,
    pub commits: Vec<(Tier, Commits)>,
}

/// Something for the logs and metrics.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every report is the large one")]
pub enum Report {
    Written {
        source: TierPartition,
        offset: i64,
        step: Step,
        routed: RoutedRecord,
        origin_exists: bool,
    },
    /// No topic takes the record, so it stays uncommitted and is tried again.
    Stuck {
        source: TierPartition,
        offset: i64,
    },
    /// Retention deleted these offsets before they were read.
    Lost {
        source: TierPartition,
        offsets: Range<i64>,
    },
    /// The group had no commit, and the log no longer starts at zero.
    StartedLate {
        source: TierPartition,
        offset: i64,
    },
    /// The log went back to this offset, and is read again from there.
    Truncated {
        source: TierPartition,
        offset: i64,
    },
    /// A revoked partition ran out of time with work uncommitted, which may be repeated.
    Abandoned {
        source: TierPartition,
    },
}
