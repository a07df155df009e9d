//! Order for each key, lanes, and the rate.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

#[test]
fn a_keys_events_succeed_in_order_through_failures_rebalances_and_changes_of_the_file() {
    const KEYS: usize = 12;
    let (deployment, count) = (Deployment::new("200ms 300ms"), Arc::new(AtomicUsize::new(0)));
    let service = Service::start(move |call| {
        let fails = count.fetch_add(1, Relaxed).is_multiple_of(7) && call.retries() < 2;
        Answer { after: Duration::from_millis(40), ..if fails { 500 } else { 200 }.into() }
    });
    deployment.configure(&deployment.subscription(&service.url, "ordered = true"));
    let mut written = 0;
    let mut flow_until = |what: &str, reached: &dyn Fn() -> bool| {
        wait_until(what, || {
            deployment.writer.write(&deployment.origin, events(written..written + KEYS / 2, KEYS));
            written += KEYS / 2;
            reached()
        });
    };
    let has_called = |router: &Process| router.metric("subscription_calls_total", &[]) >= 20.0;
    let first = deployment.spawn();
    flow_until("the first router's calls", &|| has_called(&first));
    let second = deployment.spawn();
    flow_until("the second router's calls", &|| has_called(&second));
    deployment.configure(&deployment.subscription(&service.url.replace("orders", "v2"), "ordered = true"));
    flow_until("the new URL", &|| service.calls().iter().filter(|call| call.path == "/v2").count() >= 20);
    first.stop();

    deployment.await_no_lag();
    let calls = service.calls();
    assert_eq!(audit(&calls, written, Some(KEYS)), 0);
    assert!(calls.iter().any(|call| call.retries() == 1));
    assert_eq!(deployment.kafka.size(&deployment.entry), 0);
}

#[test]
fn an_ordered_record_follows_its_policy_and_its_dead_letter_lets_the_next_one_through() {
    let deployment = Deployment::new("200ms");
    let service = Service::start(|call| if call.text() == "0" { 500 } else { 200 });
    let policy = format!(
        "[[policy]]\norigin = '*'\ngroup = '{}'\nexception = 'HTTP 500*'\ndelays = ['1s', '100ms']\nretries = 7",
        deployment.group()
    );
    deployment.configure(&deployment.subscription(&service.url, &format!("ordered = true\n{policy}")));
    deployment.writer.write(&deployment.origin, events(0..4, 2).map(|record| record.on(0)));
    let _router = deployment.start();

    let calls = service.await_done(3);
    let tries = of_key(&calls, "0");
    assert_eq!(tries.iter().map(|call| call.retries()).collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5, 6, 7, 0]);
    assert!(tries[8].text() == "2" && tries[1].time_ms - tries[0].time_ms >= 1000);
    assert!(of_key(&calls, "1").iter().all(|other| other.time_ms <= tries[7].time_ms));
    let dead = &deployment.kafka.expect(&deployment.dead_letters, 1)[0];
    assert_eq!((dead.cause(), dead.header("retry_count")), ("exhausted", Some("7")));

    let repair = deployment.file.with_file_name("repair");
    std::fs::write(&repair, "mended").unwrap();
    let id = deployment.json(&["dlq", "list"])["dead_letters"][0]["id"].to_string();
    let redriven =
        deployment.cli(&["dlq", "redrive", &id, "--value-file", repair.to_str().unwrap(), "--yes"]);
    assert_eq!(redriven.code, 0, "{}", redriven.stderr);
    let last = service.await_done(4).pop().unwrap();
    assert_eq!((last.text(), last.header("webhook-id")), ("mended", tries[0].header("webhook-id")));
}

#[test]
fn the_urgent_lane_goes_first() {
    let (deployment, service) = (Deployment::new("500ms"), Service::start(|_| 200));
    let urgent = deployment.topic("urgent");
    deployment.kafka.create(&urgent, 3, &[]);
    let section = deployment.subscription(&service.url, "max_rate = 100");
    deployment.configure(&section.replace("topics = [", &format!("topics = ['{urgent}', ")));
    deployment.writer.write(&urgent, events(0..400, 400));
    deployment.writer.write(&deployment.origin, events(0..1000, 1000));
    let _router = deployment.spawn();

    // Either topic may be fetched first.
    let is_urgent = |call: &Call| call.header("kafka-topic") == urgent;
    let turns: Vec<bool> = wait_for("300 calls with both", || {
        let turns = Vec::from_iter(service.calls().iter().map(is_urgent).skip_while(|urgent| !urgent));
        turns.get(100..300).map(<[bool]>::to_vec)
    });
    let others = turns.iter().filter(|urgent| !**urgent).count();
    assert!((5..=30).contains(&others), "the lower lane had {others} of 200 turns");
}

#[test]
fn all_routers_together_keep_to_max_rate() {
    const RATE: i64 = 40;
    let (deployment, service) = (Deployment::new("500ms"), Service::start(|_| 200));
    deployment.configure(&deployment.subscription(&service.url, &format!("max_rate = {RATE}")));
    let routers = [deployment.spawn(), deployment.spawn()];
    routers.iter().for_each(|router| router.await_log(r#"billing"}: took partitions"#));
    deployment.writer.write(&deployment.origin, events(0..1000, 1000));

    let calls = service.await_done(160);
    let allowed = (calls[calls.len() - 1].time_ms - calls[0].time_ms + 1000) * RATE / 1000;
    assert!(calls.len() as i64 <= allowed, "{} calls, of {allowed} allowed", calls.len());
    assert!(routers.iter().all(|router| router.metric("subscription_calls_total", &[]) > 0.0));
}
