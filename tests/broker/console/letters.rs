//! Finding, repairing, redriving and discarding dead letters.

use super::{HOSTILE, archive, as_usual, browse, doomed};
use crate::support::*;

/// More than a page.
const TIMEOUTS: usize = 55;
const TIMEOUT: &str = "com.example.shop.payments.providers.internal.transport.TimeoutException: it is slow";

#[test]
fn one_letter_is_found_read_repaired_or_discarded() {
    let deployment = Deployment::new("500ms 1h");
    let other = deployment.topic("other");
    deployment.kafka.create(&other, 1, &[]);
    deployment.configure(&format!("{}\nhttp.token = 'the-token-of-this-test'", archive(&deployment)));
    let router = deployment.start();

    let long = format!("{HOSTILE}{}", "W".repeat(600));
    let dead = |key: &str| doomed(&deployment, key, "ParseException: it makes no sense");
    deployment.hand_over([
        dead("typo")
            .valued(r#"{"id":12345678901234567890,"town":"K\u00f6ln","currency":"EURO"}"#)
            .with("failure_trace", "at Prices.parse(Prices.java:7)"),
        dead("misrouted").valued("two\r\nlines"),
        Record { key: Some(b"\xff\x00\x01".into()), ..dead("") }.valued(b"\x00\xff\r binary"),
        dead("contested").valued(""),
        doomed(&deployment, "hostile", &long)
            .valued(&*long)
            .with(HOSTILE, &long)
            .with("failure_trace", &long),
    ]);
    deployment.kafka.expect(&deployment.dead_letters, 5);

    browse("letters.one_by_one", &router.address(), &deployment, |words| as_usual(&deployment, words));

    let mut values =
        Vec::from_iter(deployment.delivered(3).into_iter().map(|it| it.value.unwrap_or_default()));
    values.sort();
    let mended = br#"{"id":12345678901234567890,"town":"K\u00f6ln","currency":"EUR"}"#;
    assert_eq!(values, [&b""[..], b"\x00\xfd mended", mended]);
    assert_eq!(deployment.kafka.expect(&other, 1)[0].value.as_deref(), Some(&b"two\r\nlines"[..]));
}

#[test]
fn many_letters_are_paged_redriven_and_discarded() {
    let deployment = Deployment::new("500ms 1h");
    deployment.configure(&archive(&deployment));
    let router = deployment.start();
    let mut keys = Vec::from_iter((0..TIMEOUTS).map(|n| format!("timeout-{n}")));
    deployment.hand_over(keys.iter().map(|key| doomed(&deployment, key, TIMEOUT)));
    let rare = |letter| doomed(&deployment, "rare", &format!("shop.Rare{letter}aultException"));
    deployment.hand_over(('A'..='V').map(rare));
    deployment.kafka.expect(&deployment.dead_letters, TIMEOUTS + 22);

    browse("letters.in_bulk", &router.address(), &deployment, |words| match words {
        ["fail again", key] => {
            let returned = deployment.kafka.read_until(&deployment.origin, |all, _| ids(all).contains(key));
            let failure = Record { partition: None, timestamp: None, ..find(&returned, key).clone() };
            let failure = failure.with("origin_topic", &deployment.origin).with("failure_reason", TIMEOUT);
            deployment.hand_over([failure.with("retryable", false)]);
            serde_json::Value::Null
        }
        _ => as_usual(&deployment, words),
    });

    keys.sort_unstable();
    assert_eq!(sorted_ids(&deployment.delivered(TIMEOUTS)), keys);
    assert_eq!(deployment.json(&["dlq", "stats", "--state", "discarded"])["total"], 22);
}
