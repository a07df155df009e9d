//! A record with what the router has decided about it.

use std::time::Duration;

use super::Entry;
use crate::protocol::headers::{self, Cause, Contract, Hold, HopNote, Name, trip};
use crate::protocol::record::Record;
use crate::protocol::time::{Time, doubled};
use crate::server::engine::catalog::Topic;

/// How long an origin may be missing or forbidden before its records are undeliverable.
pub const MISSING_GRACE: Duration = Duration::from_secs(10);
const FIRST_DEFERRAL: Duration = Duration::from_secs(1);
const LONGEST_DEFERRAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct RoutedRecord {
    /// With its count stamped, and without a hop note. If `cause` is set, a finished dead letter.
    pub record: Record,
    /// Set only if it is an allowed origin.
    pub origin: Option<Topic>,
    /// The topic that takes the origin's place, by `return_to` or for a subscription.
    pub return_to: Option<Topic>,
    /// It is a subscription's, so `origins` has no say.
    pub(super) is_subscribed: bool,
    pub origin_partition: Option<usize>,
    pub retry_count: u64,
    /// How many more its policy allows, should this try fail.
    pub retries_left: u32,
    pub expires_at: Option<Time>,
    pub note: HopNote,
    pub cause: Option<Cause>,
    /// Set if an application has just handed it over as one.
    pub failure: Option<Failure>,
    /// It is a failure or a retry, and its policy has a breaker.
    pub has_breaker: bool,
    /// When an application wrote it, unless the router has written it since.
    pub handed_over: Option<Time>,
    /// When its origin's `max_rate` counted it.
    pub(super) passed_at: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// The retry that it gets is at or past 80% of its limit.
    pub nearly_exhausted: bool,
    /// It has had no retry.
    pub first: bool,
}

impl RoutedRecord {
    /// Makes this a dead letter, to be written at once.
    pub fn dead_letter(&mut self, cause: Cause, detail: &str, now: Time) {
        self.record = headers::without(&self.record, &[trip::DEAD_LETTER]);
        self.record.extend([
            Name::DeadLetterCause.with(cause.as_str()),
            Name::DeadLetterDetail.with(detail),
            Name::DeadLetterTime.with(&now.0.to_string()),
        ]);
        self.record.shrink();
        self.cause = Some(cause);
        self.note = HopNote { dead: true, ..HopNote::due_at(now) };
    }

    /// Says whose dead letter it is, because routers with another prefix may write to the same topic.
    pub fn name_prefix(&mut self, prefix: &str) {
        if !Contract::of(&self.record).has(Name::DeadLetterPrefix) {
            self.record.push_header(Name::DeadLetterPrefix.with(prefix));
            self.record.shrink();
        }
    }

    /// Makes this a dead letter that only says where the record is. With no origin, it cannot be redriven.
    pub fn abridge(&mut self, topic: &str, partition: usize, offset: i64, now: Time) {
        self.record = Record::new(None, None, 0);
        let detail = format!(
            "No tier takes the record at {topic} partition {partition} offset {offset}, so this letter has none of it."
        );
        self.dead_letter(Cause::Undeliverable, &detail, now);
    }

    /// Puts the write off, for longer each time. It uses no retry.
    pub(super) fn defer(&mut self, now: Time) {
        let note = &mut self.note;
        let retry_at = now + doubled(FIRST_DEFERRAL, note.deferrals, LONGEST_DEFERRAL);
        let grace_ends = note.missing_since.map(|since| since + MISSING_GRACE);
        note.retry_at = Some(grace_ends.filter(|&end| end > now).map_or(retry_at, |end| end.min(retry_at)));
        note.deferrals = note.deferrals.saturating_add(1);
        (note.hold, note.at_limiter, self.passed_at) = (None, false, None);
    }

    /// Has the record wait on purpose. It uses no retry.
    pub(super) fn hold(&mut self, hold: Hold, until: Time) {
        let note = &mut self.note;
        (note.hold, note.retry_at, note.at_limiter, self.passed_at) = (Some(hold), Some(until), false, None);
    }

    /// Until when a tier keeps it: until it is ready, but no longer than the tier's delay.
    pub fn release_time(&self, entry: Entry) -> Time {
        self.note.ready_at().min(entry.time + entry.tier.0)
    }

    /// The topic that it is delivered to.
    pub fn destination(&self) -> Option<&Topic> {
        self.return_to.as_ref().or(self.origin.as_ref())
    }

    /// The record as another tier gets it.
    pub(super) fn for_hop(&self, at_limiter: bool) -> Record {
        let mut record = headers::without(&self.record, &[]);
        record.push_header(Name::RetryHop.with(&HopNote { at_limiter, ..self.note }.to_string()));
        record
    }

    /// The record as its origin gets it: without what belongs to this one trip, so that an
    /// application can copy every header back.
    pub(super) fn for_delivery(&self) -> Record {
        let mut record =
            headers::without(&self.record, &[trip::TIMING, trip::TIMER, trip::RETURN, &[Name::FailureTrace]]);
        record.push_header(Name::RetriesLeft.with(itoa::Buffer::new().format(self.retries_left)));
        record.extend(self.origin.as_deref().map(|origin| Name::RetryOrigin.with(origin)));
        record.extend(self.return_to.as_deref().map(|topic| Name::ReturnedTo.with(topic)));
        record
    }
}
