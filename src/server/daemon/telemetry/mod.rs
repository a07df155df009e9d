//! Turns the core's reports into metrics and log lines, and shows them to the checks on applications.
//!
//! Neither ever carries a key, a value or a secret. Labels are bounded: an origin is named only if it exists and is allowed, and only so many are.

mod holds;
mod origins;

use std::sync::Mutex;

use foldhash::HashMap;
use metrics::{Histogram, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle};
use tracing::{debug, error, info, warn};

use crate::kafka::lock;
use crate::kafka::logs::throttled;
use crate::kafka::state::{ErrorClass, GroupAction, GroupEvent, RequestError, TopicPartition};
use crate::protocol::headers::{Cause, Contract, Name, prepare_exceptions, value};
use crate::protocol::suspect::Kind;
use crate::protocol::time::Now;
use crate::server::engine::catalog::Topic;
use crate::server::engine::config::{Names, Tier};
use crate::server::engine::route::{Move, RoutedRecord, Step};
use crate::server::engine::suspects::Suspects;
use crate::server::engine::tier::{Report, STALLED, TierPartition, TierStats};
pub use holds::{breaker, paused};
use origins::{
    DEAD_LETTERS, DELIVERIES, FAILURES, GROUP_DEAD_LETTERS, GROUP_FAILURES, LAST_RETRIES, Origins, RECORDS,
    outcome,
};

const LATENESS: &str = "retry_router_lateness_seconds";
const WAITING: &str = "retry_router_waiting_records";
const OVERDUE: &str = "retry_router_overdue_seconds";
const OVERDUE_RECORDS: &str = "retry_router_overdue_records";
const SUSPECTS: &str = "retry_router_suspects_total";
const ARCHIVED: &str = "retry_router_archived_total";
const ARCHIVE_MISSED: &str = "retry_router_archive_missed_total";
const ARCHIVE_BEHIND: &str = "retry_router_archive_behind_seconds";
const PARTITIONS: &str = "retry_router_partitions";
const UNSERVED: &str = "retry_router_unserved_partitions";
const DAMAGED: &str = "retry_router_damaged_partitions";
const UNCONFIRMED: &str = "retry_router_group_unconfirmed";
const DROPPED_LINES: &str = "retry_router_dropped_log_lines_total";
const HELD: &str = "retry_router_held_bytes";
const FAILED_WRITES: &str = "retry_router_failed_writes_total";
const FAILED_COMMITS: &str = "retry_router_failed_commits_total";
const LOST: &str = "retry_router_lost_records_total";
const TRANSACTIONS: &str = "retry_router_transactions_total";
const HELD_RECORDS: &str = "retry_router_held_topic_records";
const TIMERS: &str = "retry_router_timers";
const TIMER_EVENTS: &str = "retry_router_timer_events_total";
const RELOADS: &str = "retry_router_config_reloads_total";
const REJECTED: &str = "retry_router_config_rejected";
const NEEDS_RESTART: &str = "retry_router_config_needs_restart";

const LATENESS_BUCKETS: [f64; 16] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 3600.0];

pub fn install_recorder() -> Result<PrometheusHandle, BuildError> {
    let handle = PrometheusBuilder::new().set_buckets(&LATENESS_BUCKETS)?.install_recorder()?;
    describe_counter!(RECORDS, "Records written out of a tier, by where they went.");
    describe_counter!(DELIVERIES, "Records returned to their origin, by the retry_count they carry.");
    describe_counter!(DEAD_LETTERS, "Dead letters written, by cause.");
    describe_histogram!(LATENESS, "From a record's due time to its origin's acknowledgement.");
    describe_gauge!(WAITING, "Records waiting in this router's partitions of a tier.");
    describe_gauge!(OVERDUE, "How long ago the oldest waiting record should have left. Alert on this.");
    describe_gauge!(OVERDUE_RECORDS, "At least this many records are over a second overdue.");
    describe_counter!(FAILURES, "Failures that applications handed over, by their kind.");
    describe_counter!(GROUP_FAILURES, "Failures that applications handed over, by their origin_group.");
    describe_counter!(GROUP_DEAD_LETTERS, "Dead letters written, by their origin_group and cause.");
    describe_counter!(LAST_RETRIES, "Failures whose next retry is at or past 80% of their limit.");
    describe_counter!(SUSPECTS, "Records that show a likely mistake in an application, by its kind.");
    describe_counter!(ARCHIVED, "Dead letters that this router put into the archive.");
    describe_counter!(
        ARCHIVE_MISSED,
        "Offsets of dead-letter topics that were deleted before they were archived."
    );
    describe_gauge!(ARCHIVE_BEHIND, "How long ago the archive last had every dead letter.");
    describe_gauge!(PARTITIONS, "This router's partitions of a tier, reading or paused.");
    describe_gauge!(
        UNSERVED,
        "Partitions that are stalled on this router, or that no router is known to serve."
    );
    describe_gauge!(DAMAGED, "This router's partitions that wait at a damaged batch.");
    describe_gauge!(
        UNCONFIRMED,
        "1 while a tier's group has not confirmed this router as a member for too long."
    );
    describe_counter!(DROPPED_LINES, "Log lines that were dropped because stderr did not take them.");
    describe_gauge!(HELD, "The part of `memory` that records take while they are read ahead or written.");
    describe_counter!(
        FAILED_WRITES,
        "Writes that were not acknowledged. Each is tried again or dead-lettered."
    );
    describe_counter!(FAILED_COMMITS, "Offset commits that failed. Each is tried again.");
    describe_counter!(LOST, "Offsets that retention deleted before the router read them.");
    describe_counter!(TRANSACTIONS, "Transactions, with exactly-once, by how they ended.");
    holds::describe();
    describe_gauge!(
        HELD_RECORDS,
        "Records in the held topic, on the router that serves it; 0 on the others."
    );
    describe_gauge!(TIMERS, "Live timers, on the router that keeps them; 0 on the others.");
    describe_counter!(TIMER_EVENTS, "Records of the timers' topic, by what each did.");
    describe_counter!(RELOADS, "Changes of the configuration file, applied or rejected.");
    describe_gauge!(REJECTED, "1 while the configuration file is not the one that is running.");
    describe_gauge!(NEEDS_RESTART, "1 while the file has changes that only a restart takes up.");
    Ok(handle)
}

pub fn dropped_log_lines(total: usize) {
    counter!(DROPPED_LINES).absolute(total as u64);
}

pub fn config_loaded() {
    gauge!(REJECTED).set(0);
    gauge!(NEEDS_RESTART).set(0);
}

pub fn config_applied(needs_restart: bool) {
    gauge!(REJECTED).set(0);
    gauge!(NEEDS_RESTART).set(u8::from(needs_restart));
    counter!(RELOADS, "outcome" => "applied").increment(1);
}

pub fn config_rejected() {
    gauge!(REJECTED).set(1);
    counter!(RELOADS, "outcome" => "rejected").increment(1);
}

pub fn suspects(origin: Topic, kind: Kind, total: u64) {
    counter!(SUSPECTS, "origin" => origin, "kind" => kind.as_str()).absolute(total);
}

pub fn archived(stored: u64, missed: u64) {
    counter!(ARCHIVED).increment(stored);
    counter!(ARCHIVE_MISSED).increment(missed);
}

pub fn archive_behind(by: std::time::Duration) {
    gauge!(ARCHIVE_BEHIND).set(by);
}

pub fn lost(tier: String, partition: usize, offsets: std::ops::Range<i64>) {
    let count = (offsets.end - offsets.start).unsigned_abs();
    error!(
        tier,
        partition,
        first_offset = offsets.start,
        count,
        "records were deleted before they were delivered; check the tier's retention"
    );
    counter!(LOST, "tier" => tier).increment(count);
}

/// Unread records of the timers' topic are overdue as those of a tier are.
pub fn timers(topic: &str, live: usize, behind: std::time::Duration) {
    gauge!(UNSERVED, "tier" => topic.to_owned()).set(u8::from(behind > STALLED));
    gauge!(TIMERS).set(live as f64);
    gauge!(OVERDUE, "tier" => topic.to_owned()).set(behind);
}

/// Its records are overdue for as long as its leader is `failing`.
pub fn held_topic(topic: &str, records: u64, failing: std::time::Duration) {
    gauge!(HELD_RECORDS).set(records as f64);
    gauge!(OVERDUE, "tier" => topic.to_owned()).set(failing);
    counter!(LOST, "tier" => topic.to_owned()).increment(0);
}

pub fn lost_held(tier: &str, count: u64) {
    error!(tier, count, "held records were deleted before they were delivered; check the topic's retention");
    counter!(LOST, "tier" => tier.to_owned()).increment(count);
}

pub fn replacing_consumer(topic: &str) {
    throttled!(
        warn,
        "replacing the consumer of {topic}, which failed soon after the router joined a group again"
    );
}

pub fn timer_events(event: &'static str, count: u64) {
    counter!(TIMER_EVENTS, "event" => event).increment(count);
}

pub struct Telemetry {
    names: Names,
    origins: Origins,
    lateness: HashMap<Tier, Histogram>,
}

impl Telemetry {
    pub fn new(names: Names) -> Telemetry {
        prepare_exceptions();
        Telemetry { names, origins: Origins::new(), lateness: HashMap::default() }
    }

    pub fn report(&mut self, report: Report, suspects: &Mutex<Suspects>, now: Now) {
        let at = |TierPartition { tier, partition }| (self.names.tier(tier), partition);
        match report {
            Report::Written { source, offset, step, routed, origin_exists } => {
                self.log_decision(source, offset, &step, &routed);
                let existing = routed.origin.as_ref().filter(|_| origin_exists);
                let origin = self.origins.place(existing);
                self.origins.count(origin, source.tier, step.kind, &routed, &self.names);
                if step.kind == Move::Deliver {
                    let series = || histogram!(LATENESS, "tier" => self.names.tier(source.tier));
                    let lateness = self.lateness.entry(source.tier).or_insert_with(series);
                    lateness.record(now.wall.since(routed.note.expected_at()));
                }
                // Most hops concern neither of these.
                if routed.handed_over.is_some() || routed.return_to.is_some() {
                    let headers = Contract::of(&routed.record);
                    lock(suspects).handle_record(&routed, &headers, step.kind, existing, now.tick);
                    if let Some(failure) = routed.failure {
                        self.origins.count_failure(origin, failure, headers.exception());
                        self.origins.count_for_group(origin, headers.group().as_deref(), None);
                    }
                }
                if step.kind == Move::DeadLetter {
                    let group = Contract::of(&routed.record).group();
                    self.origins.count_for_group(origin, group.as_deref(), routed.cause);
                }
            }
            Report::Stuck { source, offset } => throttled!(
                error,
                tier = at(source).0,
                partition = source.partition,
                offset,
                "no topic takes this record; it stays uncommitted and is tried again"
            ),
            Report::Lost { source, offsets } => {
                let (tier, partition) = at(source);
                lost(tier, partition, offsets);
            }
            Report::StartedLate { source, offset } => {
                let (tier, partition) = at(source);
                warn!(
                    tier,
                    partition,
                    offset,
                    "the group has no commit, and earlier offsets are already deleted; starting here"
                );
            }
            Report::Truncated { source, offset } => {
                let (tier, partition) = at(source);
                error!(
                    tier,
                    partition, offset, "the log was truncated or recreated; reading again from here"
                );
            }
            Report::Abandoned { source } => {
                let (tier, partition) = at(source);
                warn!(
                    tier,
                    partition,
                    "gave the partition up before its last commit; some records may be delivered twice"
                );
            }
        }
    }

    pub fn write_failed(&mut self, topic: &Topic, error: &RequestError) {
        let reason = match error.class {
            ErrorClass::Refused => "refused",
            ErrorClass::Missing | ErrorClass::Forbidden => "denied",
            ErrorClass::Aborted | ErrorClass::Implicated => return,
            _ => "unavailable",
        };
        throttled!(warn, topic = &**topic, reason, %error, "a write failed");
        counter!(FAILED_WRITES, "topic" => self.origins.label(topic), "reason" => reason).increment(1);
    }

    pub fn group_event(&self, tier: Tier, event: &GroupEvent) {
        let tier = self.names.tier(tier);
        match event {
            GroupEvent::Revoked { partitions, .. } => {
                info!(tier, partitions = ?numbers(partitions), "giving up partitions")
            }
            GroupEvent::Lost(_) => warn!(tier, "dropped from the group; joining again"),
            GroupEvent::CommitsRead(_, Err(error)) => {
                throttled!(warn, "cannot read the commits of the group {tier}: {error}; trying again")
            }
            GroupEvent::Committed(_, Err(error)) => {
                throttled!(warn, tier, error = error.reason, "a commit failed, and will be tried again");
                counter!(FAILED_COMMITS, "tier" => tier).increment(1);
            }
            _ => {}
        }
    }

    pub fn group_action(&self, tier: Tier, action: &GroupAction) {
        if let GroupAction::Assign(starts) = action
            && !starts.is_empty()
        {
            let partitions = numbers(starts.iter().map(|(partition, _)| partition));
            info!(tier = self.names.tier(tier), ?partitions, "took partitions");
        }
    }

    /// `failure` is why it was not committed.
    pub fn transacted(&self, failure: Option<&str>) {
        if let Some(error) = failure {
            throttled!(warn, error, "a transaction failed; what it did not write will be tried again");
        }
        counter!(TRANSACTIONS, "outcome" => if failure.is_some() { "failed" } else { "committed" })
            .increment(1);
    }

    pub fn tier(&self, tier: Tier, stats: TierStats) {
        let tier = self.names.tier(tier);
        gauge!(WAITING, "tier" => tier.clone()).set(stats.waiting as f64);
        gauge!(OVERDUE, "tier" => tier.clone()).set(stats.overdue);
        gauge!(OVERDUE_RECORDS, "tier" => tier.clone()).set(stats.overdue_records as f64);
        gauge!(PARTITIONS, "tier" => tier.clone(), "state" => "reading")
            .set((stats.partitions - stats.paused) as f64);
        gauge!(PARTITIONS, "tier" => tier.clone(), "state" => "paused").set(stats.paused as f64);
        gauge!(DAMAGED, "tier" => tier.clone()).set(stats.damaged as f64);
        gauge!(UNCONFIRMED, "tier" => tier.clone()).set(u8::from(stats.unconfirmed));
        gauge!(UNSERVED, "tier" => tier.clone()).set(stats.unserved as f64);
        // A counter that appears only with its first event would hide that event from `increase`.
        counter!(LOST, "tier" => tier.clone()).increment(0);
        counter!(FAILED_COMMITS, "tier" => tier).increment(0);
    }

    pub fn memory(&self, bytes: usize) {
        gauge!(HELD).set(bytes as f64);
    }

    fn log_decision(&self, source: TierPartition, offset: i64, step: &Step, routed: &RoutedRecord) {
        if let (Move::Defer, Some(cause)) = (step.kind, routed.cause) {
            throttled!(
                error,
                tier = self.names.tier(source.tier),
                partition = source.partition,
                offset,
                cause = cause.as_str(),
                "no dead-letter topic takes this record; it waits in the tiers until one does (`retry-router setup` creates them)"
            );
        }
        debug!(
            tier = self.names.tier(source.tier),
            partition = source.partition,
            offset,
            origin = routed.origin.as_deref(),
            business_id = Contract::of(&routed.record).bytes(Name::BusinessId).map(value::escape),
            retry_count = routed.retry_count,
            due = %routed.note.due,
            cause = routed.cause.map(Cause::as_str),
            to = &*step.topic,
            "{}",
            outcome(step.kind)
        );
    }
}

fn numbers<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<usize> {
    partitions.into_iter().map(|of| of.partition).collect()
}
