mod frameworks;
mod holds;
mod policies;
mod subscriptions;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::protocol::headers::Cause;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, Topic, TopicFacts};
use crate::server::engine::config::{Config, Tier};

const T0: Time = Time(1_800_000_000_000);
const ENTRY: Tier = Tier(Duration::from_secs(5));

struct Cluster {
    config: Config,
    catalog: Catalog,
    catalog_time: Time,
    throttles: RefCell<Throttles>,
}

impl Destinations for Cluster {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn catalog_time(&self) -> Time {
        self.catalog_time
    }

    fn open(&self, topic: &str) -> Result<(&Topic, &[bool]), Closed> {
        self.catalog.get(topic).map(|(name, facts)| (name, &facts.writable[..])).ok_or(Closed::Missing)
    }
}

/// Where a record ended, after how long, and through which tiers.
struct Arrival {
    topic: String,
    ms: i64,
    tiers: String,
    record: Record,
}

fn config(more: &str) -> Config {
    let file = "levels = [\"5s\", \"30s\", \"2m\", \"10m\"]\norigins = [\"orders*\", \"refunds\"]";
    Config::parse(&format!("{file}\n{more}"), &|_| None).unwrap()
}

impl Cluster {
    fn with(topics: &[&str]) -> Cluster {
        let facts = TopicFacts { writable: vec![true; 12], ..TopicFacts::default() };
        let all = ["retry_5s", "retry_30s", "retry_2m", "retry_10m"].iter().chain(topics);
        Cluster {
            config: config(""),
            catalog: all.map(|&name| (name.into(), facts.clone())).collect(),
            catalog_time: Time(i64::MAX),
            throttles: RefCell::default(),
        }
    }

    fn usual() -> Cluster {
        Cluster::with(&["orders", "refunds", "orders.dlq", "retry_dlq"])
    }

    /// In the topic of the pauses.
    fn store(&self, key: &str, value: &str) {
        let record = Record::new(Some(key.as_bytes()), Some(value.as_bytes()), 0);
        let holds = &mut self.throttles.borrow_mut().holding.holds;
        Arc::make_mut(holds).read(&Fetched { offset: 0, timestamp: None, record });
    }

    fn admit(&self, record: &Record, tier: Tier, time: Time) -> RoutedRecord {
        // Partition 0 is the limiter of `orders`.
        let entry = Entry { tier, partition: 1, offset: 0, time };
        admit_under(&self.throttles.borrow().holding.holds, record, entry, &self.config, &self.catalog, time)
    }

    fn step(&self, routed: &mut RoutedRecord, planned: Time, now: Time) -> Step {
        routed.next_step(0, planned, &self.config, self, &mut self.throttles.borrow_mut(), now).unwrap()
    }

    /// Follows a record until it leaves the tiers, or for at most `hops`.
    fn follow(&self, mut record: Record, mut tier: Tier, start: Time, hops: usize) -> Arrival {
        let (mut now, mut tiers) = (start, Vec::new());
        loop {
            tiers.push(tier.to_string());
            let mut routed = self.admit(&record, tier, now);
            now = routed.note.ready_at().min(now + tier.0).max(now);
            let step = self.step(&mut routed, now, now);
            record = routed.outgoing(&step);
            match self.config.names.tier_of(&step.topic) {
                Some(next) if tiers.len() < hops => tier = next,
                _ => {
                    return Arrival {
                        topic: step.topic.to_string(),
                        ms: now.0 - start.0,
                        tiers: tiers.join(" "),
                        record,
                    };
                }
            }
        }
    }

    fn arrival(&self, headers: &[(&str, &str)]) -> Arrival {
        self.follow(failure(headers), ENTRY, T0, 10_000)
    }
}

impl Arrival {
    fn header(&self, name: &str) -> Option<String> {
        let mut values = self.record.headers().filter(|header| header.0 == name.as_bytes());
        let value = values.next().map(|header| String::from_utf8_lossy(header.1.unwrap()).into_owned());
        assert!(values.next().is_none(), "{name} is repeated");
        value
    }

    fn dead(&self) -> (&str, String) {
        (&self.topic, self.header("dead_letter_cause").unwrap_or_default())
    }
}

fn with(mut record: Record, headers: &[(&str, &str)]) -> Record {
    record.extend(headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))));
    record
}

fn failure(headers: &[(&str, &str)]) -> Record {
    with(with(Record::new(Some(b"k"), Some(b"v"), 0), &[("origin_topic", "orders")]), headers)
}

#[test]
fn an_application_that_copies_everything_back_climbs_the_table_and_stays_the_same_size() {
    let cluster = Cluster::usual();
    let (reason, trace) = ("é".repeat(5000), "t".repeat(10_000));
    let fail = |record| {
        with(record, &[("origin_topic", "orders"), ("failure_reason", &reason), ("failure_trace", &trace)])
    };
    let (mut record, mut now, mut sizes) = (Record::new(None, None, 0), T0, Vec::new());
    for (count, ms, tiers) in
        [("1", 5000, "5s"), ("2", 30_000, "5s 30s"), ("3", 120_000, "5s 2m"), ("4", 600_000, "5s 10m")]
    {
        let arrival = cluster.follow(fail(record), ENTRY, now, 10);
        assert_eq!((&*arrival.topic, arrival.ms, &*arrival.tiers), ("orders", ms, tiers));
        assert_eq!(arrival.header("retry_count").unwrap(), count);
        assert_eq!(arrival.header("retry_origin").unwrap(), "orders");
        assert_eq!(arrival.header("retries_left").unwrap(), (3 - sizes.len()).to_string());
        assert_eq!(arrival.header("first_failure_time").unwrap(), T0.0.to_string());
        assert_eq!(arrival.header("failure_reason").unwrap(), "é".repeat(512));
        assert_eq!((arrival.header("failure_trace"), arrival.header("retry_hop")), (None, None));
        (record, now) = (arrival.record, Time(now.0 + ms));
        record.shrink();
        sizes.push(record.size());
    }
    assert_eq!(sizes, [sizes[0]; 4]);
    let last = cluster.follow(fail(record), ENTRY, now, 10);
    assert_eq!((last.dead(), last.ms), (("orders.dlq", "exhausted".into()), 0));
    assert_eq!((last.header("retry_count").unwrap(), last.header("retries_left")), ("4".into(), None));
    assert_eq!(last.header("failure_trace").unwrap().len(), 8192);
}

#[test]
fn a_record_that_is_redriven_again_and_again_has_all_its_retries_and_stays_the_same_size() {
    let (cluster, reason) = (Cluster::usual(), "r".repeat(10_000));
    let (mut record, mut now, mut rounds) = (Record::new(None, None, 0), T0, Vec::new());
    for _ in 0..50 {
        let failure = with(record, &[("origin_topic", "orders"), ("failure_reason", &reason)]);
        let mut arrival = cluster.follow(failure, ENTRY, now, 10);
        now = Time(now.0 + arrival.ms);
        rounds.push((arrival.ms, arrival.record.as_bytes().len()));
        if arrival.topic == "orders.dlq" {
            let redriven = RedriveOptions::default().apply(&arrival.record, &cluster.config, now).unwrap();
            arrival = cluster.follow(redriven, ENTRY, now, 10);
            assert_eq!((&*arrival.topic, arrival.ms), ("orders", 0));
        }
        record = arrival.record;
    }
    assert_eq!(
        rounds[..5].iter().map(|round| round.0).collect::<Vec<_>>(),
        [5000, 30_000, 120_000, 600_000, 0]
    );
    assert_eq!(rounds, rounds[..5].repeat(10));
}

#[test]
fn a_repair_to_another_origin_is_no_groups_retry() {
    let options = RedriveOptions { to: Some("orders".into()), ..RedriveOptions::default() };
    for (origin, keeps_group) in [(Some("payments"), false), (Some("orders"), true), (None, true)] {
        let mut dead = with(Record::new(None, None, 0), &[("origin_group", "billing")]);
        dead.extend(origin.map(|origin| (&b"origin_topic"[..], Some(origin.as_bytes()))));
        let redriven = options.apply(&dead, &Cluster::usual().config, T0).unwrap();
        assert_eq!(redriven.headers().any(|(name, _)| name == b"origin_group"), keeps_group, "{origin:?}");
    }
}

#[test]
fn any_delay_is_kept_exactly_and_only_a_failure_uses_a_retry() {
    let at = (T0.0 + 47_123).to_string();
    for (name, value, ms, count) in [
        ("retry_after", "2", 2000, Some("1")),
        ("retry_after", "90s", 90_000, Some("1")),
        ("deliver_after", "1ms", 1, None),
        ("deliver_after", "30d", 30 * 86_400_000, None),
        ("deliver_at", &at, 47_123, None),
        ("deliver_at", "2001-01-01T00:00:00Z", 0, None),
        ("delay_level", "3", 120_000, None),
        ("delay_level", "0", 0, None),
        ("deliver_after", "PT30S", 30_000, None),
        ("retry_after", "Fri, 15 Jan 2027 08:01:30 GMT", 90_000, Some("1")),
    ] {
        let arrival = Cluster::usual().arrival(&[(name, value)]);
        assert_eq!((&*arrival.topic, arrival.ms), ("orders", ms), "{name} {value}");
        assert_eq!((arrival.header("retry_count").as_deref(), arrival.header(name)), (count, None));
        assert_eq!(arrival.header("first_failure_time").is_some(), count.is_some());
    }
}

#[test]
fn a_record_written_to_a_longer_tier_waits_at_least_its_delay() {
    let cluster = Cluster::usual();
    let thirty = Tier(Duration::from_secs(30));
    assert_eq!(cluster.follow(failure(&[]), thirty, T0, 9).ms, 30_000);
    assert_eq!(cluster.follow(failure(&[("deliver_after", "1s")]), thirty, T0, 9).ms, 30_000);
    assert_eq!(cluster.follow(failure(&[("retry_count", "2")]), thirty, T0, 99).ms, 120_000);
}

#[test]
fn a_malformed_record_keeps_its_headers_and_says_which_is_wrong() {
    for headers in [
        &[("retry_count", "-1")][..],
        &[("retry_count", "abc")],
        &[("retry_count", "")],
        &[("retry_count", "18446744073709551616")],
        &[("retry_count", "1"), ("retry_count", "one")],
        &[("retryable", "maybe")],
        &[("deliver_after", "30")],
        &[("deliver_after", "31d")],
        &[("retry_after", "9223372036854775807")],
        &[("deliver_at", "1800000000")],
        &[("deliver_at", "1800000000000000")],
        &[("deliver_after", "1s"), ("delay_level", "1")],
        &[("retry_after", "1"), ("deliver_after", "1s")],
        &[("delay_level", "-1")],
        &[("expires_at", "1799996400000000")],
        &[("delay_level", "5")],
        &[("expires_at", "tomorrow")],
        &[("origin_partition", "first")],
        &[("retry_hop", "v9 due=1")],
    ] {
        let arrival = Cluster::usual().arrival(headers);
        assert_eq!((arrival.dead(), arrival.ms), (("orders.dlq", "malformed".into()), 0), "{headers:?}");
        assert!(arrival.header("dead_letter_detail").unwrap().contains(headers[0].0), "{headers:?}");
        assert!(
            arrival.record.headers().take(headers.len() + 1).eq(failure(headers).headers()),
            "{headers:?}"
        );
    }
}

#[test]
fn each_cause_goes_to_the_origins_dead_letters_or_else_the_shared_ones() {
    let soon = (T0.0 + 4999).to_string();
    for (headers, topic, cause) in [
        (&[("retry_count", "255")][..], "orders.dlq", "exhausted"),
        (&[("retry_count", "9223372036854775807")], "orders.dlq", "exhausted"),
        (&[("retry_count", "4"), ("retry_after", "1")], "orders.dlq", "exhausted"),
        (&[("retryable", " False ")], "orders.dlq", "rejected"),
        (&[("expires_at", &soon)], "orders.dlq", "expired"),
        (&[("origin_topic", "refunds"), ("retryable", "false")], "retry_dlq", "rejected"),
        (&[("origin_topic", "retry_18446744073709551615s1000ms")], "retry_dlq", "forbidden_origin"),
        (&[("origin_topic", "users")], "retry_dlq", "forbidden_origin"),
        (&[("origin_topic", "orders.dlq")], "retry_dlq", "forbidden_origin"),
        (&[("origin_topic", "no such/topic")], "retry_dlq", "malformed"),
    ] {
        let arrival = Cluster::usual().arrival(headers);
        assert_eq!((arrival.dead(), arrival.ms), ((topic, cause.into()), 0), "{headers:?}");
    }
    let nameless = Cluster::usual().follow(Record::new(None, None, 0), ENTRY, T0, 9);
    assert_eq!(nameless.dead(), ("retry_dlq", "malformed".into()));
}

#[test]
fn a_record_that_expires_while_it_waits_is_not_delivered() {
    let cluster = Cluster::usual();
    let record = failure(&[("expires_at", &(T0.0 + 6000).to_string())]);
    let mut routed = cluster.admit(&record, ENTRY, T0);
    let step = cluster.step(&mut routed, Time(T0.0 + 5000), Time(T0.0 + 6001));
    assert_eq!((step.kind, routed.cause), (Move::DeadLetter, Some(Cause::Expired)));
}

#[test]
fn a_bad_value_that_is_only_carried_along_is_left_alone() {
    let arrival = Cluster::usual().arrival(&[("origin_offset", "?"), ("first_failure_time", "once")]);
    assert_eq!((&*arrival.topic, arrival.header("origin_offset")), ("orders", Some("?".into())));
    assert_eq!(arrival.header("first_failure_time").unwrap(), "once");
}

#[test]
fn a_count_belongs_to_the_origin_that_it_was_made_on() {
    let passed_on = [("retry_count", "3"), ("first_failure_time", "1"), ("retry_origin", "refunds")];
    let afresh = Cluster::usual().arrival(&passed_on);
    assert_eq!((&*afresh.topic, afresh.ms, afresh.header("retry_count")), ("orders", 5000, Some("1".into())));
    assert_eq!(afresh.header("first_failure_time").unwrap(), T0.0.to_string());

    let returned = Cluster::usual().arrival(&[&passed_on[..], &[("returned_to", "orders")]].concat());
    assert_eq!((&*returned.topic, returned.header("retry_count")), ("refunds", Some("4".into())));
    assert_eq!(
        (returned.header("origin_topic"), returned.header("returned_to")),
        (Some("refunds".into()), None)
    );
}

#[test]
fn a_missing_origin_is_undeliverable_after_the_grace_but_not_by_an_old_catalog() {
    let mut cluster = Cluster::with(&["retry_dlq"]);
    let arrival = cluster.arrival(&[]);
    assert_eq!((arrival.dead(), arrival.ms), (("retry_dlq", "undeliverable".into()), 15_000));
    cluster.catalog_time = T0;
    assert!(cluster.follow(failure(&[]), ENTRY, T0, 50).header("retry_hop").is_some());
}

#[test]
fn a_dead_letter_that_no_topic_takes_waits_and_arrives_unchanged() {
    let headers = [("retry_count", "x"), ("retry_hop", "junk"), ("retry_count", "y")];
    let waiting = Cluster::with(&[]).follow(failure(&headers), ENTRY, T0, 12);
    assert!(waiting.ms > 60_000, "deferrals grow: {}", waiting.ms);
    let tier = Cluster::usual().config.names.tier_of(&waiting.topic).unwrap();
    let arrived = Cluster::usual().follow(waiting.record, tier, Time(T0.0 + waiting.ms), 9);
    assert_eq!(
        (arrived.topic, arrived.record),
        ("orders.dlq".into(), Cluster::usual().arrival(&headers).record)
    );
}

#[test]
fn a_record_returns_to_its_partition_or_the_one_java_picks() {
    let cluster = Cluster::usual();
    let partition = |key: &str, named: &str| {
        let headers = [("origin_topic", "orders"), ("origin_partition", named), ("deliver_after", "0s")];
        let record = with(Record::new(Some(key.as_bytes()), None, 0), &headers);
        let mut routed = cluster.admit(&record, ENTRY, T0);
        cluster.step(&mut routed, T0, T0).partition
    };
    assert_eq!(partition("a", "11"), 11);
    // From the Java client's `BuiltInPartitioner.partitionForKey(key, 12)`.
    for (key, java) in [("", 9), ("a", 4), ("order-1", 10), ("order-22", 9), ("ünïcode", 1)] {
        assert_eq!((partition(key, "12"), partition(key, "-1")), (java, java), "{key}");
    }
}
