//! The console in headless Chromium. `console.py` acts as the person on call, and this checks what
//! came of it on Kafka.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::service::Service;
use crate::support::*;

const TOKEN: &str = "the-token-of-this-test";
/// With the others, more than a page.
const TIMEOUTS: usize = 55;
const BINARY: &[u8] = b"\x00\xff\xfe binary";
const HOSTILE: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>'\"; --\x1b[31m\u{202e}\nline";

fn browse(router: &Process, deployment: &Deployment, part: &str) {
    let mut browser = Command::new("python3");
    browser.arg(project_file("tests/broker/console.py"));
    let status = browser.args([part, &router.address(), &deployment.id, TOKEN, HOSTILE]).status().unwrap();
    assert!(status.success(), "console.py {part} failed");
}

#[test]
fn the_console_finds_repairs_redrives_and_discards_dead_letters() {
    let deployment = Deployment::new("500ms 1h");
    let other = deployment.topic("other");
    deployment.kafka.create(&other, 1, &[]);
    let archive = deployment.file.with_file_name("archive.db");
    deployment.configure(&format!(
        "dead_letters.archive = \"sqlite:{}\"\nhttp.token = {TOKEN:?}",
        archive.display()
    ));
    let router = deployment.start();

    let dead = |key: &str, reason: &str| {
        deployment
            .failure(key)
            .with("business_id", key)
            .with("failure_reason", reason)
            .with("retryable", false)
    };
    let long = format!("{HOSTILE}{}", "W".repeat(600));
    let timeouts: Vec<String> = (0..TIMEOUTS).map(|n| format!("timeout-{n}")).collect();
    deployment.hand_over(timeouts.iter().map(|key| dead(key, "TimeoutException: the provider is slow")));
    deployment.hand_over([
        dead("typo", "ParseException: no such currency")
            .valued(r#"{"id":12345678901234567890,"currency":"EURO"}"#)
            .with("failure_trace", "at Prices.parse(Prices.java:7)"),
        dead("misrouted", "ParseException: not an order").valued("two\r\nlines"),
        dead("binary", "ParseException: not text").valued(BINARY),
        dead("hostile", &long).valued(&*long).with(HOSTILE, &long).with("failure_trace", &long),
    ]);
    deployment.kafka.expect(&deployment.dead_letters, TIMEOUTS + 4);

    browse(&router, &deployment, "dead_letters");

    let arrived = deployment.delivered(TIMEOUTS + 3);
    let mut expected: Vec<&str> = timeouts.iter().map(String::as_str).collect();
    expected.extend(["typo", "binary", "late"]);
    expected.sort_unstable();
    assert_eq!(sorted_ids(&arrived), expected);
    let value = |records: &[Record], key| find(records, key).value.clone().unwrap();
    assert_eq!(value(&arrived, "typo"), br#"{"id":12345678901234567890,"currency":"EUR"}"#);
    assert_eq!(value(&arrived, "binary"), b"\x00\xfd mended");
    assert_eq!(value(&deployment.kafka.expect(&other, 1), "misrouted"), b"two\r\nlines");
}

#[test]
fn the_console_shows_the_tiers_pauses_an_origin_and_closes_a_breaker() {
    let deployment = Deployment::new("500ms 1h").with_timers(PAYMENTS_BREAKER);
    let (mut service, invoices) = (Service::start(|_| 200), deployment.topic("invoices"));
    service.kill();
    deployment.kafka.create(&invoices, 1, &[]);
    deployment.writer.write(&invoices, (0..6).map(Record::keyed));
    let subscription = deployment.subscription(&service.url, "").replace(&deployment.origin, &invoices);
    deployment.configure(&[TIMERS, PAYMENTS_BREAKER, &subscription].join("\n"));
    let router = deployment.start();
    deployment.open_breaker("payments", HOSTILE, 3_600_000);
    deployment.hand_over((0..4).map(|n| deployment.scheduled(n, 3 * 3_600_000)));
    deployment.set_timers((0..3).map(|n| deployment.timer(n, n, 3 * 3_600_000)));

    browse(&router, &deployment, "tiers");

    let paused = &deployment.json(&["status"])["paused"];
    assert_eq!(paused.as_array().unwrap().len(), 1);
    assert_eq!([&paused[0]["origin"], &paused[0]["by"]], [&deployment.topic("misspelt"), "on-call"]);
    assert_eq!(ids(&deployment.kafka.expect(&deployment.origin, 2)), ["failing", "held"]);
    router.await_log("all poison");
}

#[test]
fn viewers_share_one_survey_which_keeps_its_clients_and_follows_the_tiers() {
    let deployment = Deployment::new("500ms 1h").with_timers("kafka.debug = \"consumer\"");
    let router = Process::spawn(&mut deployment.command(&["run", "--log-level", "debug"])).ready();
    let waiting = || {
        let overview: Value = serde_json::from_str(&router.get("/api/overview").1).unwrap();
        overview["tiers"][1]["waiting"].as_i64()
    };
    let count = |text| router.log().matches(text).count();
    let (clients, surveys) = (|| count("initialized (builtin.features"), || count("Fetch committed offsets"));
    let before = clients();
    deployment.hand_over([deployment.scheduled(0, 3 * 3_600_000)]);
    wait_until("the first record", || waiting() == Some(1));
    assert!(clients() > before);

    let (started, clients_before, surveys_before) = (Instant::now(), clients(), surveys());
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..20).for_each(|_| assert_eq!(waiting(), Some(1))));
        }
    });
    for total in 2..4 {
        deployment.hand_over([deployment.scheduled(total, 3 * 3_600_000)]);
        wait_until("the next record", || waiting() == Some(total));
    }
    // Each survey reads the commits of both tiers, and is shared for a second.
    let most = 2 * (started.elapsed().as_secs() as usize + 2);
    assert!((1..=most).contains(&(surveys() - surveys_before)), "{}", surveys() - surveys_before);
    assert_eq!(clients(), clients_before);
}
