//! Riding out an outage with `pause` and `resume`, on a cluster that has no held topic.

use crate::support::*;

const WAITING: usize = 500;
const RATE: i64 = 100;

fn an_outage_longer_than_the_table_costs_no_retry(guarantee: &str) {
    let deployment = Deployment::new("500ms 2s");
    let (origin, other) = (&*deployment.origin, deployment.topic("other"));
    deployment.kafka.create(&other, 1, &[]);
    deployment.kafka.delete(&deployment.held());
    deployment.configure(&format!(
        "{guarantee}\ntopics.create = false\n[[policy]]\norigin = {origin:?}\nmax_rate = {RATE}"
    ));
    let routers = [deployment.start(), deployment.start()];
    assert_eq!(
        deployment.cli(&["pause", origin, "--by", "on-call", "--reason", "the provider is down"]).code,
        0
    );
    for router in &routers {
        router.await_metric("paused", &[origin, "on-call", "the provider is down"], |paused| paused == 1.0);
    }

    deployment.hand_over((0..WAITING).map(|n| deployment.failure(n)));
    let unpaused = deployment.hand_over([Record::keyed("other").with("origin_topic", &other)]);
    deployment.kafka.expect(&other, 1)[0].assert_on_time(&unpaused[0], 500);
    let held = || routers.iter().map(|router| router.metric("records_total", &["held"])).sum::<f64>();
    wait_until("the records to have outlasted the table", || held() >= 3.0 * WAITING as f64);
    routers.into_iter().for_each(Process::stop);
    let router = deployment.start();
    router.await_metric("records_total", &["held"], |held| held >= 2.0 * WAITING as f64);
    let paused = &deployment.json(&["status"])["paused"][0];
    assert_eq!(
        [&paused["origin"], &paused["by"], &paused["reason"]],
        [origin, "on-call", "the provider is down"]
    );
    assert_eq!(deployment.kafka.size(origin), 0);

    assert_eq!(deployment.cli(&["resume", origin]).code, 0);
    let resumed = now_ms();
    let arrived = deployment.delivered(WAITING);
    assert!(
        arrived.len() == WAITING && arrived.iter().all(|record| record.header("retry_count") == Some("1"))
    );
    // The news takes 2 s, and a record looks again every 2 s.
    assert!(arrived[0].time() < resumed + 4000 + ON_TIME_MS);
    // With no rate they would all pass within one look.
    let took = arrived[WAITING - 1].time() - arrived[0].time();
    assert!(took > WAITING as i64 * 1000 / RATE - BURST_MS - ON_TIME_MS, "{took}");
    assert_eq!((router.metric("paused", &[]), deployment.kafka.size(&deployment.dead_letters)), (0.0, 0));
    assert_eq!(deployment.json(&["status"])["paused"], serde_json::json!([]));
}

#[test]
fn a_paused_origin_waits_through_a_restart_and_then_flows_at_its_rate() {
    an_outage_longer_than_the_table_costs_no_retry("");
}

#[test]
fn a_pause_and_a_rate_work_with_exactly_once() {
    an_outage_longer_than_the_table_costs_no_retry(EXACTLY_ONCE);
}

#[test]
fn pause_says_what_it_did_and_its_text_stays_text() {
    let deployment = Deployment::new("1s");
    let origin = &*deployment.origin;
    let paused = || deployment.json(&["status"])["paused"].as_array().unwrap().len();
    assert_eq!(deployment.json(&["pause", origin, "--dry-run"])["applied"], false);
    assert!(deployment.cli(&["resume", origin]).stdout.contains("is not paused") && paused() == 0);
    assert_eq!(deployment.cli(&["resume", &deployment.topic("misspelt")]).code, 1);

    let router = deployment.start();
    assert_eq!(deployment.cli(&["pause", origin, "--why", "a \"b\"\n\x1b[2J"]).code, 0);
    router.await_metric("paused", &[r#"a \"b\"\n"#], |paused| paused == 1.0);
    router.await_log("an origin is paused");
    let shown = [
        deployment.cli(&["status"]).stdout,
        deployment.cli(&["resume", origin, "--dry-run"]).stdout,
        router.log(),
    ];
    assert!(shown.iter().all(|text| text.contains("[2J") && !text.contains('\x1b')), "{shown:?}");

    deployment.writer.write(&deployment.pauses(), [Record::keyed(deployment.topic("garbled")).valued("?")]);
    assert_eq!(paused(), 2);
    deployment.kafka.delete(&deployment.pauses());
    let refusal = deployment.cli(&["pause", origin]);
    assert!(refusal.code == 2 && refusal.stderr.contains("retry-router setup"), "{}", refusal.stderr);
}
