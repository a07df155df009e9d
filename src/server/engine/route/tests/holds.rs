//! Policies by group and by failure, and what pauses and breakers do to one record.

use super::*;
use crate::protocol::held::HoldId;
use crate::protocol::scope::{Key, Scope};
use crate::server::engine::held::note_of;

const BILLING: (&str, &str) = ("origin_group", "billing");
const OPEN: &str = r#"{"since":0,"until":1800000900000,"exception":null}"#;

fn with_policies(policies: &[&str]) -> Cluster {
    let file: String =
        policies.iter().map(|keys| format!("[[policy]]\norigin = 'orders'\n{keys}\n")).collect();
    let cluster = Cluster { config: config(&file), ..Cluster::with(&["orders", "orders.dlq", "retry_held"]) };
    cluster.throttles.borrow_mut().holding.topic = HeldTopic::InUse;
    cluster
}

#[test]
fn the_first_policy_that_matches_group_and_failure_applies_at_every_hop() {
    let cluster = with_policies(&[
        "exception = 'ValidationException, HTTPError 4*'\nretries = 0",
        "group = 'bill*'\nexception = ['java.net.*', 'i/o timeout']\ndelays = '1h'\nretries = 24",
        "group = ['billing', 'mail']\ndelays = '40s'",
    ]);
    let arrival = |group, reason| cluster.arrival(&[("origin_group", group), ("failure_reason", reason)]);
    for reason in ["shop.ValidationException: no amount", "<HTTPError 404: 'Not Found'>"] {
        assert_eq!(arrival("billing", reason).dead().1, "exhausted", "{reason}");
    }
    for (group, reason, ms, left) in [
        (" billing ", "java.net.SocketTimeoutException: after 3012 ms", 3_600_000, "23"),
        ("billing-eu", "charge order 17: dial tcp 10.0.0.7:443: i/o timeout", 3_600_000, "23"),
        ("billing", "<HTTPError 503: 'Service Unavailable'>", 40_000, "0"),
        ("mail", "java.net.SocketTimeoutException", 40_000, "0"),
        ("audit", "shop.NoValidationException", 5000, "3"),
        ("", "", 5000, "3"),
    ] {
        let arrival = arrival(group, reason);
        assert_eq!((arrival.ms, &*arrival.header("retries_left").unwrap()), (ms, left), "{group} {reason}");
    }
}

#[test]
fn each_group_has_its_own_max_rate() {
    let cluster = with_policies(&["group = '*'\nmax_rate = 0.01"]);
    let waits = ["billing", "mail", "billing"].map(|group| cluster.arrival(&[("origin_group", group)]).ms);
    assert!(waits[..2] == [5000, 5000] && waits[2] > 100_000, "{waits:?}");
}

#[test]
fn a_groups_pause_holds_only_that_group_and_only_until_its_end() {
    let cluster = with_policies(&[]);
    cluster.store("orders billing", r#"{"by":"","reason":"","since":0,"until":1800000060000}"#);
    let held = cluster.arrival(&[BILLING]);
    let hold = HoldId::of(&Key::Pause(Scope::new("orders", Some("billing"))));
    assert_eq!((&*held.topic, note_of(&held.record).unwrap().1.hold()), ("retry_held", hold));
    assert_eq!(
        [cluster.arrival(&[]).topic, cluster.arrival(&[("origin_group", "mail")]).topic],
        ["orders"; 2]
    );
    assert_eq!(cluster.follow(failure(&[BILLING]), ENTRY, Time(T0.0 + 55_000), 9).topic, "orders");
}

#[test]
fn a_record_that_the_entry_tier_might_not_take_back_hops() {
    let cluster = with_policies(&[]);
    cluster.store("orders", "{}");
    let large = failure(&[]).with_content(None, Some(&vec![0; 1 << 20]));
    assert_eq!(cluster.follow(large, ENTRY, T0, 3).topic, "retry_2m");
}

#[test]
fn an_open_breaker_holds_its_groups_failures_and_counts_none_of_them() {
    let cluster = with_policies(&["exception = 'Invalid*'\nretries = 0", "breaker = true\nmax_age = '1m'"]);
    cluster.store("breaker:orders billing", OPEN);
    for (came_with, kept) in [("0", "1"), ("1", "1"), ("4", "4")] {
        let held =
            cluster.arrival(&[BILLING, ("retry_count", came_with), ("first_failure_time", "1700000000000")]);
        assert_eq!((&*held.topic, &*held.header("retry_count").unwrap()), ("retry_held", kept));
    }
    for (header, topic) in [
        (("origin_group", "mail"), "orders"),
        (("deliver_after", "1s"), "orders"),
        (("retryable", "false"), "orders.dlq"),
        (("failure_reason", "shop.InvalidAmountException"), "orders.dlq"),
        (("expires_at", "1800000001000"), "orders.dlq"),
    ] {
        assert_eq!(cluster.arrival(&[BILLING, header]).topic, topic, "{header:?}");
    }
    let past_max_hold =
        cluster.follow(failure(&[BILLING, ("retry_count", "1")]), ENTRY, Time(T0.0 + 900_000), 9);
    assert_eq!((&*past_max_hold.topic, &*past_max_hold.header("retry_count").unwrap()), ("orders", "2"));
}

#[test]
fn failures_with_a_schedule_of_their_own_keep_their_groups_breaker_unless_it_is_switched_off() {
    let cluster = with_policies(&[
        "exception = '*Timeout*'\nretries = 9",
        "exception = 'Busy*'\nbreaker = false",
        "group = 'mail'",
        "breaker = true",
    ]);
    ["billing", "mail"].iter().for_each(|group| cluster.store(&format!("breaker:orders {group}"), OPEN));
    for (group, reason, topic) in [
        ("billing", "TimeoutException", "retry_held"),
        ("billing", "BusyException", "orders"),
        ("mail", "TimeoutException", "orders"),
    ] {
        let arrival = cluster.arrival(&[("origin_group", group), ("failure_reason", reason)]);
        assert_eq!(arrival.topic, topic, "{group} {reason}");
    }
}

#[test]
fn a_last_failure_waits_to_see_whether_the_breaker_opens() {
    let (cluster, last) = (with_policies(&["breaker = true"]), failure(&[BILLING, ("retry_count", "4")]));
    let dead = cluster.follow(last.clone(), ENTRY, T0, 9);
    assert_eq!((dead.dead().1, dead.ms), ("exhausted".to_owned(), 15_000));
    assert_eq!((dead.header("retry_count").as_deref(), dead.header("retry_hop")), (Some("4"), None));

    let waiting = cluster.follow(last, ENTRY, T0, 1);
    cluster.store("breaker:orders billing", OPEN);
    let held = cluster.follow(waiting.record, ENTRY, Time(T0.0 + waiting.ms), 9);
    assert!(held.topic == "retry_held" && !note_of(&held.record).unwrap().0.last);
}

#[test]
fn an_operators_closing_outlasts_a_routers_late_write_and_not_the_next_opening() {
    let cluster = with_policies(&["breaker = true"]);
    cluster.store("closed:orders billing", r#"{"by":"on-call","reason":"","opened":0}"#);
    cluster.store("breaker:orders billing", OPEN);
    assert_eq!(cluster.arrival(&[BILLING]).topic, "orders");
    cluster.store("breaker:orders billing", &OPEN.replace("\"since\":0", "\"since\":1"));
    assert_eq!(cluster.arrival(&[BILLING]).topic, "retry_held");
}
