//! The headers that belong to one trip through the router, in the groups that are dropped together.

use super::Name::{self, *};
use super::{foreign, without};
use crate::protocol::record::Record;

/// Where the record was when it failed.
const ORIGIN: &[Name] = &[OriginTopic, OriginPartition, OriginOffset, OriginTimestamp, OriginGroup];
const FAILURE: &[Name] = &[FailureReason, FailureTrace, Retryable];
pub const TIMING: &[Name] = &[RetryAfter, DeliverAt, DeliverAfter, DelayLevel];
pub const TIMER: &[Name] = &[TimerId, TimerCancel];
/// Its retries so far, and the redrive that began them.
pub const COUNT: &[Name] = &[RetryCount, FirstFailureTime, RetryRedrive];
/// Which topic those retries belong to.
pub const RETURN: &[Name] = &[RetryOrigin, ReturnedTo];
pub const DEAD_LETTER: &[Name] = &[DeadLetterCause, DeadLetterDetail, DeadLetterTime, DeadLetterPrefix];

/// A copy that the router will take for a new request. It keeps its retries so far if `counted`.
pub fn forget(record: &Record, counted: bool) -> Record {
    let mut stale =
        vec![ORIGIN, FAILURE, TIMING, TIMER, DEAD_LETTER, &[RetryHop, RetriesLeft, RetrySubscription]];
    stale.extend([COUNT, RETURN].into_iter().filter(|_| !counted));
    without(&foreign::without_rivals(record), &stale)
}
