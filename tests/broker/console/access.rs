//! Several teams on one console, with masks, signed in by a proxy that serves it with TLS under a sub-path.

use serde_json::json;

use super::{archive, as_usual, browse, doomed};
use crate::service::{Answer, Service};
use crate::support::*;

const SCHEMA: &str = r#"{"type": "record", "name": "Payment", "fields": [
    {"name": "card", "type": "string"}, {"name": "amount", "type": "int"}]}"#;

/// In Confluent's wire format, with schema 7.
fn payment(amount: i8) -> Vec<u8> {
    [&b"\0\0\0\0\x07\x104111-123"[..], &[((amount << 1) ^ (amount >> 7)) as u8]].concat()
}

#[test]
fn behind_a_proxy_an_operator_traces_reveals_and_repairs_and_a_viewer_only_looks() {
    let deployment = Deployment::new("500ms 1h");
    let (origin, other) = (&deployment.origin, deployment.topic("other"));
    deployment.kafka.create(&other, 1, &[]);
    let body = json!({ "schema": SCHEMA }).to_string();
    let registry = Service::start(move |_| Answer { status: 200, body: body.clone(), ..Answer::default() });
    deployment.configure(&format!(
        "{}\ndead_letters.mask = ['card']\nschema_registry.url = {:?}\n\
         http.proxy.secret = 'the-secret-of-the-proxy'\n\
         http.proxy.group = [\n\
           {{ name = 'payments', role = 'operator', origins = [{origin:?}] }},\n\
           {{ name = 'support', role = 'viewer', origins = [{origin:?}] }},\n\
         ]",
        archive(&deployment),
        registry.url,
    ));
    make_certificate(deployment.file.parent().unwrap(), "localhost", "");
    let router = deployment.start();

    let order = deployment.failure("order-7").with("business_id", "invoice-9").valued(payment(-7));
    deployment.hand_over([order.with("failure_reason", "ConnectException: refused")]);
    let returned = deployment.kafka.expect(origin, 1).remove(0);
    let failure = Record { partition: None, timestamp: None, ..returned }.with("origin_topic", origin);
    let reason = "AmountException: card 4111-123 cannot pay that";
    deployment.hand_over([failure.with("failure_reason", reason).with("retryable", false)]);
    wait_until("the first letter", || deployment.json(&["dlq", "stats"])["total"] == 1);
    deployment.hand_over([doomed(&deployment, "theirs", "OtherTeamsException").with("origin_topic", &other)]);
    wait_until("the other team's letter", || deployment.json(&["dlq", "stats"])["total"] == 2);

    browse("access.behind_a_proxy", &router.address(), &deployment, |words| as_usual(&deployment, words));

    let arrived = Vec::from_iter(deployment.delivered(2).into_iter().map(|record| record.value.unwrap()));
    assert_eq!(arrived, [payment(-7), payment(7)]);
    assert_eq!(deployment.json(&["dlq", "show", "1"])["history"][0]["by"], "on-call@example.org");
}
