//! The counters that have an origin for a label. Looking a series up by its labels costs more than routing a record, so they are kept.

use std::borrow::Cow;

use foldhash::HashMap;
use metrics::{Counter, counter};

use crate::protocol::headers::Cause;
use crate::server::engine::catalog::{OTHER, Topic, UNKNOWN};
use crate::server::engine::config::{Names, Tier};
use crate::server::engine::route::{Failure, Move, RoutedRecord};

pub const RECORDS: &str = "retry_router_records_total";
pub const DELIVERIES: &str = "retry_router_deliveries_total";
pub const DEAD_LETTERS: &str = "retry_router_dead_letters_total";
pub const FAILURES: &str = "retry_router_failures_total";
pub const GROUP_FAILURES: &str = "retry_router_group_failures_total";
pub const GROUP_DEAD_LETTERS: &str = "retry_router_group_dead_letters_total";
pub const LAST_RETRIES: &str = "retry_router_last_retries_total";

const MAX_TOPIC_LABELS: usize = 1000;
/// Pairs of an origin and an exception, and as many of an origin and a group.
const MAX_FAILURE_LABELS: usize = 200;
/// Higher counts are reported as this one.
const MAX_COUNT_LABEL: u64 = 20;
const NONE: &str = "(none)";

pub struct Origins {
    /// Places in `series`, which starts with those of `UNKNOWN` and `OTHER`.
    places: HashMap<Topic, usize>,
    series: Vec<Series>,
    failure_labels: usize,
    group_labels: usize,
}

#[derive(Default)]
struct Series {
    label: Topic,
    records: HashMap<(Tier, Move), Counter>,
    deliveries: HashMap<u64, Counter>,
    dead_letters: HashMap<Cause, Counter>,
    failures: HashMap<Cow<'static, str>, Counter>,
    last_retries: Option<Counter>,
    /// Each group's failures, and its dead letters of each cause.
    groups: HashMap<String, HashMap<Option<Cause>, Counter>>,
}

/// One label's counters.
#[derive(Clone, Copy)]
pub struct Place(usize);

impl Origins {
    pub fn new() -> Origins {
        let series = [UNKNOWN, OTHER].map(|label| Series { label: label.into(), ..Series::default() });
        Origins { places: HashMap::default(), series: series.into(), failure_labels: 0, group_labels: 0 }
    }

    pub fn place(&mut self, topic: Option<&Topic>) -> Place {
        let Some(topic) = topic else { return Place(0) };
        if let Some(&place) = self.places.get(topic) {
            return Place(place);
        }
        if self.places.len() >= MAX_TOPIC_LABELS {
            return Place(1);
        }
        self.places.insert(topic.clone(), self.series.len());
        self.series.push(Series { label: topic.clone(), ..Series::default() });
        Place(self.series.len() - 1)
    }

    pub fn label(&mut self, topic: &Topic) -> Topic {
        let Place(place) = self.place(Some(topic));
        self.series[place].label.clone()
    }

    pub fn count(
        &mut self,
        Place(place): Place,
        tier: Tier,
        kind: Move,
        routed: &RoutedRecord,
        names: &Names,
    ) {
        let Series { label, records, deliveries, dead_letters, .. } = &mut self.series[place];
        let series = || counter!(RECORDS, "tier" => names.tier(tier), "origin" => label.clone(), "outcome" => outcome(kind));
        records.entry((tier, kind)).or_insert_with(series).increment(1);
        match (kind, routed.cause) {
            (Move::Deliver, _) => {
                let count = routed.retry_count.min(MAX_COUNT_LABEL);
                let series =
                    || counter!(DELIVERIES, "origin" => label.clone(), "retry_count" => count.to_string());
                deliveries.entry(count).or_insert_with(series).increment(1);
            }
            (Move::DeadLetter, Some(cause)) => {
                let series = || counter!(DEAD_LETTERS, "origin" => label.clone(), "cause" => cause.as_str());
                dead_letters.entry(cause).or_insert_with(series).increment(1);
            }
            _ => {}
        }
    }

    pub fn count_failure(&mut self, Place(place): Place, failure: Failure, exception: Option<String>) {
        let Series { label, failures, last_retries, .. } = &mut self.series[place];
        let mut exception = exception.map_or(NONE.into(), Cow::Owned);
        if self.failure_labels >= MAX_FAILURE_LABELS && !failures.contains_key(&exception) {
            exception = OTHER.into();
        }
        let series = |exception: &Cow<'static, str>| {
            self.failure_labels += 1;
            counter!(FAILURES, "origin" => label.clone(), "exception" => exception.clone())
        };
        failures.entry(exception).or_insert_with_key(series).increment(1);
        if failure.nearly_exhausted {
            last_retries
                .get_or_insert_with(|| counter!(LAST_RETRIES, "origin" => label.clone()))
                .increment(1);
        }
    }

    /// Counts a dead letter with this `cause`, or else a failure.
    pub fn count_for_group(&mut self, Place(place): Place, group: Option<&str>, cause: Option<Cause>) {
        let Series { label, groups, .. } = &mut self.series[place];
        let mut group = group.unwrap_or(NONE);
        if !groups.contains_key(group) {
            if self.group_labels >= MAX_FAILURE_LABELS {
                group = OTHER;
            }
            self.group_labels = self.group_labels.saturating_add(1);
            groups.entry(group.to_owned()).or_default();
        }
        let series = || match cause.map(Cause::as_str) {
            Some(cause) => {
                counter!(GROUP_DEAD_LETTERS, "origin" => label.clone(), "group" => group.to_owned(), "cause" => cause)
            }
            None => counter!(GROUP_FAILURES, "origin" => label.clone(), "group" => group.to_owned()),
        };
        groups.get_mut(group).expect("it was just added").entry(cause).or_insert_with(series).increment(1);
    }
}

pub fn outcome(kind: Move) -> &'static str {
    match kind {
        Move::Deliver => "delivered",
        Move::Hop | Move::ToLimiter => "hopped",
        Move::Throttle => "throttled",
        Move::Hold => "held",
        Move::Defer => "deferred",
        Move::DeadLetter => "dead_lettered",
    }
}
