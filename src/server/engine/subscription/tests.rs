use std::collections::BTreeSet;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use proptest::prelude::*;

use super::*;
use crate::protocol::headers::{Contract, Name};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::config::{Config, Service};

const RETURN: &str = "retry_subscription.billing.orders";
const NOW: Time = Time(1_800_000_000_000);

fn record(headers: &[(&str, &str)]) -> Record {
    let mut record = Record::new(Some(b"42"), Some(b"pay"), 0);
    record.extend(headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))));
    record
}

fn read(record: &Record) -> Read<'_> {
    Read {
        group: "billing",
        origin: "orders",
        topic: "orders",
        partition: 1,
        offset: 7,
        timestamp: Some(NOW),
        record,
    }
}

fn request(record: &Record) -> Result<HeaderMap, String> {
    headers(&read(record), 0, &Service::default(), NOW)
}

#[test]
fn an_id_never_changes_and_differs_with_each_part_of_the_records_place() {
    let record = record(&[]);
    let first = read(&record);
    // The start of the SHA-256 of "billing orders 1 7 1800000000000".
    assert_eq!(first.identity().id, "msg_6a8d7900feadf330b2862b3e990002c4");
    let others = [
        Read { group: "mail", ..first },
        Read { topic: RETURN, ..first },
        Read { partition: 17, ..first },
        Read { offset: 8, ..first },
        Read { timestamp: None, ..first },
        first,
    ];
    assert_eq!(BTreeSet::from_iter(others.map(|it| it.identity().id)).len(), others.len());
}

#[test]
fn a_carried_identity_counts_only_on_the_return_topic_that_it_names() {
    let plain = record(&[]);
    let marked = read(&plain).mark(&plain, RETURN, None);
    let elsewhere =
        |topic, record| Read { topic, partition: 0, offset: 99, timestamp: None, ..read(record) }.identity();
    assert_eq!(elsewhere(RETURN, &marked), read(&plain).identity());
    assert_eq!(elsewhere("orders", &marked), elsewhere("orders", &plain));
    let others = "retry_subscription.mail.orders";
    assert_eq!(elsewhere(others, &marked).id, elsewhere(others, &plain).id);
    let split = record(&[("retry_subscription", &format!("{RETURN} a.b\r\nc"))]);
    assert_eq!(elsewhere(RETURN, &split), elsewhere(RETURN, &plain));
}

#[test]
fn a_records_headers_get_names_and_values_that_every_server_passes_on() {
    let headers = request(&record(&[
        ("X_Tenant", "a"),
        ("x-tenant", "100% b"),
        ("Content-Type", " text/plain; charset=utf-8"),
        ("traceparent", "a\nb"),
        ("ce_type", "first"),
        ("ce_type", "last"),
        ("ce_source", ""),
        ("ce_data", "d"),
        ("failure_reason", "an earlier try's"),
    ]))
    .unwrap();
    let all =
        |name: &str| Vec::from_iter(headers.get_all(name).iter().map(|it| it.to_str().unwrap())).join(" | ");
    for (name, expected) in [
        ("kafka-header-x-tenant", "a | 100%25%20b"),
        ("content-type", "text/plain; charset=utf-8"),
        ("traceparent", ""),
        ("kafka-header-traceparent", "a%0Ab"),
        ("ce-type", "last"),
        ("ce-source", "/topics/orders"),
        ("ce-time", "2027-01-15T08:00:00.000Z"),
        ("kafka-header-ce-data", "d"),
        ("kafka-header-failure-reason", ""),
        ("webhook-signature", ""),
    ] {
        assert_eq!(all(name), expected, "{name}");
    }
    let structured = request(&record(&[("content-type", "application/cloudevents+json")])).unwrap();
    assert!(!structured.keys().any(|name| name.as_str().starts_with("ce-")));
}

#[test]
fn a_record_with_too_much_in_its_headers_is_refused() {
    assert!(request(&record(&[("a", "b"); 1000])).is_ok());
    for headers in [&[("a", "b"); 1001][..], &[("a", &"b".repeat(65_536))], &[(&"%".repeat(30_000), "b")]] {
        assert!(request(&record(headers)).unwrap_err().contains("a request"));
    }
}

proptest! {
    #[test]
    fn no_record_can_set_or_split_a_header_of_the_routers(
        key in any::<Vec<u8>>(),
        own in prop::collection::vec(("(?i)(ce_|webhook-id|kafka-key|host|content-length|retry-count|)(\r\n|.{0,3})", any::<Vec<u8>>()), 0..8),
    ) {
        let bare = Record::new(Some(&key), None, 0);
        let mut record = bare.clone();
        record.extend(own.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..]))));
        let [mut found, mut usual] = [&record, &bare].map(|it| request(it).unwrap());
        prop_assert!(found.values().all(|value| value.as_bytes().iter().all(u8::is_ascii_graphic)));
        for name in found.clone().keys().filter(|it| it.as_str().starts_with("ce-") || it.as_str().starts_with("kafka-header-")) {
            found.remove(name);
            usual.remove(name);
        }
        prop_assert_eq!(found, usual);
    }
}

fn verdict(status: u16, retry_after: &str, body: &str) -> Verdict {
    let (status, hour) = (StatusCode::from_u16(status).unwrap(), Duration::from_secs(3600));
    Verdict::of(status, Some(retry_after.as_bytes()), body.as_bytes(), hour, NOW)
}

#[test]
fn retry_after_is_honoured_up_to_max_delay_unless_it_is_no_wait() {
    for (header, seconds) in [
        ("120", Some(120)),
        ("Fri, 15 Jan 2027 08:01:00 GMT", Some(60)),
        ("999999", Some(3600)),
        ("Fri, 15 Jan 2027 07:00:00 GMT", None),
        ("0", None),
        ("soon", None),
    ] {
        let (reason, delay) = ("HTTP 429 Too Many Requests".to_owned(), seconds.map(Duration::from_secs));
        assert_eq!(verdict(429, header, " \n"), Verdict::Failed { reason, delay }, "{header}");
    }
}

#[test]
fn the_kind_of_a_failure_starts_with_its_status_unless_the_body_names_a_root_cause() {
    for body in [
        "",
        "order 1234 is locked",
        r#"{"error":"out_of_stock","id":991}"#,
        "<!DOCTYPE html>\n<html><title>503 Service Unavailable</title></html>",
        "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'a'",
        "java.lang.IllegalStateException: a\n\tat a.B.c(B.java:1)",
    ] {
        let Verdict::Failed { reason, .. } = verdict(503, "", body) else { panic!("{body}") };
        let kind = Contract::of(&record(&[(Name::FailureReason.as_str(), &reason)])).exception().unwrap();
        assert!(kind.starts_with("HTTP 503"), "{body}: {kind}");
    }
}

#[test]
fn a_wait_in_place_follows_the_policy_with_its_jitter_and_its_max_age() {
    let text = "levels = '5s'\norigins = '*'\n[[policy]]\norigin = '*'\ndelays = '10s'\nretries = 9\njitter = 0.5\nmax_age = '25s'";
    let policy = Config::parse(text, &|_| None).unwrap().policies.listed.remove(0);
    let waits = [(0, 0.0), (2, 1.0), (3, 0.0)].map(|(made, chance)| wait_in_place(&policy, made, chance));
    assert_eq!(waits, [Some(Duration::from_secs(10)), Some(Duration::from_secs(15)), None]);
}
