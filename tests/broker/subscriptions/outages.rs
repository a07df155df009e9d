//! A service that is down or slow, and a pause.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

#[test]
fn a_service_that_is_down_stops_its_subscription_and_costs_no_record() {
    const RECORDS: usize = 300;
    for (ordered, keys) in [(false, None), (true, Some(30))] {
        let (deployment, broken) = (Deployment::new("200ms"), Arc::new(AtomicBool::new(true)));
        let is_broken = broken.clone();
        let mut service = Service::start(move |_| if is_broken.load(Relaxed) { 404 } else { 200 });
        deployment.configure(&deployment.subscription(&service.url, &format!("ordered = {ordered}")));
        deployment.writer.write(&deployment.origin, events(0..RECORDS, 30));
        let router = deployment.start();
        let await_problem = |text: &str| {
            wait_until(text, || {
                deployment.cli(&["status"]).stdout.contains(&format!("is down, so its records wait: {text}"))
            })
        };
        await_problem("HTTP 404");
        let (calls, status) = (service.calls(), deployment.subscription_status());
        let seconds = (calls[calls.len() - 1].time_ms - calls[0].time_ms) as usize / 1000;
        assert!(calls.len() <= 16 + 2 * 4 + seconds, "{} calls in {seconds} s", calls.len());
        assert!(
            status["topics"][0]["lag"].as_u64() >= Some(RECORDS as u64 - 4)
                && status["calls"]["failed"].as_u64() >= Some(5)
        );
        assert_eq!((deployment.cli(&["status"]).code, router.get("/readyz").0), (1, 200));

        service.kill();
        await_problem("cannot connect: Connection refused");
        broken.store(false, Relaxed);
        service.restart();
        assert_eq!(audit(&service.await_done(RECORDS), RECORDS, keys), 0);
        await_state(&router, &deployment.group(), "running");
        assert!(deployment.kafka.size(&deployment.entry) <= 4);
        assert_eq!(deployment.kafka.size(&deployment.dead_letters), 0);
    }
}

#[test]
fn a_lone_record_outlasts_its_schedule_while_no_connection_can_be_made() {
    let (deployment, mut service) = (Deployment::new("200ms"), Service::start(|_| 200));
    service.kill();
    deployment.configure(&deployment.subscription(&service.url, "[[policy]]\norigin = '*'\nretries = 0"));
    deployment.writer.write(&deployment.origin, [Record::keyed(1)]);
    let router = deployment.start();
    await_state(&router, &deployment.group(), "down");
    wait_until("its note", || deployment.subscription_status()["state"] == "down");
    assert!(deployment.doctor().fix("subscription", &deployment.group()).contains("mend the service"));
    service.restart();
    assert_eq!((service.await_done(1)[0].retries(), deployment.kafka.read(&deployment.entry).len()), (0, 0));
}

#[test]
fn one_keys_events_outlast_a_service_that_says_it_is_unavailable() {
    let (deployment, is_back) =
        (Deployment::new("100ms 200ms 300ms 400ms"), Arc::new(AtomicBool::new(false)));
    let back = is_back.clone();
    let service = Service::start(move |_| if back.load(Relaxed) { 200 } else { 503 });
    deployment.configure(&deployment.subscription(&service.url, "ordered = true"));
    deployment.writer.write(&deployment.origin, events(0..10, 1));
    let router = deployment.spawn();
    await_state(&router, &deployment.group(), "down");
    assert_eq!(deployment.kafka.size(&deployment.entry), 0);
    is_back.store(true, Relaxed);
    assert_eq!(audit(&service.await_done(10), 10, Some(1)), 0);
}

#[test]
fn a_handshake_that_gets_no_answer_uses_no_retry() {
    let (deployment, silent) =
        (Deployment::new("200ms"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    deployment.configure(
        &deployment.subscription(&format!("https://{}", silent.local_addr().unwrap()), "timeout = '100ms'"),
    );
    deployment.writer.write(&deployment.origin, [Record::keyed(1)]);
    let router = deployment.spawn();
    router.await_log("cannot connect: no answer in 100ms");
    assert_eq!(deployment.kafka.size(&deployment.entry), 0);
}

#[test]
fn a_run_of_poison_stops_it_only_until_a_good_record_comes() {
    let deployment = Deployment::new("200ms");
    let service = Service::start(|call| if call.key() == "good" { 200 } else { 500 });
    deployment.configure(&deployment.subscription(&service.url, ""));
    deployment.writer.write(&deployment.origin, events(0..12, 12));
    let router = deployment.start();
    await_state(&router, &deployment.group(), "down");
    wait_until("the poison to die", || {
        deployment.writer.write(&deployment.origin, [Record::keyed("good")]);
        deployment.kafka.size(&deployment.dead_letters) == 12
    });
    deployment.await_no_lag();
}

#[test]
fn a_service_that_hangs_and_a_subscription_that_cannot_start_hold_up_nothing_else() {
    let (deployment, quick) = (Deployment::new("500ms 2s"), Service::start(|_| 200));
    let hung = Service::start(|_| Answer { after: Duration::from_secs(600), ..504.into() });
    let (late, late_group) = (deployment.topic("late"), deployment.topic("early-bird"));
    deployment.configure(
        &[
            deployment
                .subscription(&hung.url, "concurrency = 300\ntimeout = '10m'")
                .replace("billing", "hung"),
            deployment
                .subscription(&quick.url, "")
                .replace("billing", "early-bird")
                .replace(&deployment.origin, &late),
            deployment.subscription(&quick.url, ""),
        ]
        .concat(),
    );
    deployment.writer.write(&deployment.origin, events(0..400, 400));
    let router = deployment.start();
    quick.await_done(400);
    wait_until("all the calls that it may make", || hung.calls().len() == 300);
    await_state(&router, &late_group, "failing");
    router.await_log(&format!("{late} does not exist"));

    let sent = deployment.hand_over([deployment.failure("retried")]).remove(0);
    assert_eq!(quick.await_done(401)[400].key(), "retried");
    find(&deployment.kafka.read(&deployment.origin), "retried").assert_on_time(&sent, 500);
    deployment.kafka.create(&late, 1, &[]);
    deployment.writer.write(&late, [Record::keyed("late")]);
    assert_eq!((quick.await_done(402)[401].key(), hung.calls().len()), ("late", 300));
}

#[test]
fn a_groups_pause_stops_its_calls_also_across_a_restart() {
    let (deployment, service) = (Deployment::new("500ms"), Service::start(|_| 200));
    let other = Service::start(|_| 200);
    let sections = deployment.subscription(&service.url, "")
        + &deployment.subscription(&other.url, "").replace("billing", "mail");
    std::fs::write(
        &deployment.file,
        deployment.configuration(&deployment.levels, &sections).replace("origins = ", "# "),
    )
    .unwrap();
    let (router, group) = (deployment.start(), deployment.group());
    await_state(&router, &group, "running");
    let slip = deployment.cli(&["pause", &deployment.origin, "--group", "biling"]).stderr;
    assert!(slip.contains(&format!("the group must be {group} or")), "{slip}");
    assert!(
        deployment.cli(&["pause", &deployment.origin, "--group", &group]).stdout.contains("makes no calls")
    );
    await_state(&router, &group, "paused");
    deployment.writer.write(&deployment.origin, events(0..10, 10));
    other.await_done(10);
    router.stop();
    assert_eq!(deployment.subscription_status()["state"], "unserved");

    let router = deployment.start();
    router.await_metric("subscription_lag", &[&group], |lag| lag == 10.0);
    wait_until("status to show it", || deployment.subscription_status()["state"] == "paused");
    assert!(service.calls().is_empty());
    assert_eq!(deployment.cli(&["resume", &deployment.origin, "--group", &group]).code, 0);
    assert_eq!(audit(&service.await_done(10), 10, None), 0);
}
