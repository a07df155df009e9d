//! Metrics, health and logs.

use serde_json::Value;

use crate::support::*;

#[test]
fn metrics_follow_the_records_and_no_header_adds_a_label() {
    let deployment = Deployment::new("1s 6s");
    let router = deployment.start();
    let origin = format!("origin=\"{}\"", deployment.origin);
    deployment.hand_over([
        deployment.failure("first").with("failure_reason", "Timeout: after 30 ms"),
        deployment.failure("second").with("retry_count", 1).with("failure_reason", "Timeout: after 31 ms"),
        deployment.failure("no").with("retryable", false),
    ]);
    deployment.hand_over((0..200).map(|n| {
        let invented = Record::keyed(n)
            .with("origin_topic", if n < 100 { deployment.topic(&n.to_string()) } else { n.to_string() });
        invented.with("retryable", false)
    }));
    deployment.hand_over((0..100).map(|n| deployment.scheduled(n, 0).with("retry_count", 1000 + n)));
    router.await_metric("waiting_records", &[&deployment.tier("6s")], |waiting| waiting == 1.0);
    deployment.delivered(102);

    assert_eq!(router.metric("records_total", &[&origin, &deployment.entry, "delivered"]), 101.0);
    assert_eq!(router.metric("records_total", &[&origin, &deployment.entry, "hopped"]), 1.0);
    assert_eq!(router.metric("deliveries_total", &[&origin, "retry_count=\"2\""]), 1.0);
    assert_eq!(router.metric("deliveries_total", &[&origin, "retry_count=\"20\""]), 100.0);
    assert_eq!(router.metric("dead_letters_total", &[&origin, "rejected"]), 1.0);
    assert_eq!(router.metric("dead_letters_total", &["(unknown)"]), 200.0);
    assert_eq!(router.metric("failures_total", &[&origin, "exception=\"Timeout\""]), 2.0);
    assert_eq!(router.metric("last_retries_total", &[&origin]), 1.0);
    assert_eq!(router.metric("lateness_seconds_bucket", &["le=\"+Inf\""]), 102.0);
    assert!(router.get("/metrics").1.lines().count() < 180);
    assert_eq!(router.get("/healthz").0, 200);
}

#[test]
fn the_debug_log_has_a_line_for_each_decision_and_no_payload_or_secret() {
    let deployment = Deployment::new("500ms 1s");
    deployment.configure("kafka.sasl.password = \"${PASSWORD}\"");
    let mut command = deployment.command(&["run", "--log-format", "json", "--log-level", "debug"]);
    let router = Process::spawn(command.env("PASSWORD", "hunter2")).ready();
    let record =
        deployment.failure("private key").valued("private value").with("failure_reason", "private reason");
    let sent = deployment
        .hand_over([record.with("retry_count", 1).with("business_id", "order\n\x1b[2J7")])
        .remove(0);
    router.await_log("\"delivered\"");

    let log = router.log();
    assert!(!log.contains("private") && !log.contains("hunter2") && !log.contains('\x1b'));
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let decisions: Vec<&Value> =
        lines.iter().filter(|line| line["business_id"] == r"order\n\x1b[2J7").collect();
    assert_eq!(decisions.iter().map(|line| &line["message"]).collect::<Vec<_>>(), ["hopped", "delivered"]);
    let place = (&decisions[0]["tier"], &decisions[0]["partition"], &decisions[0]["offset"]);
    assert_eq!(place, (&deployment.entry.clone().into(), &sent.partition.into(), &sent.offset.into()));
}
