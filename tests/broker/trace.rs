//! `trace`, on what a real router leaves behind.

use std::time::Duration;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::*;

impl Deployment {
    /// The events, and after a bar where it is now.
    fn story(&self, arguments: &[&str]) -> String {
        let trace = self.json(&[&["trace"], arguments].concat());
        assert_eq!(trace["gaps"], json!([]));
        format!(
            "{} | {}",
            column(&trace["events"], "event").join(" "),
            column(&trace["now"], "event").join(" ")
        )
    }

    /// Commits trail what the router does.
    #[track_caller]
    fn await_story(&self, arguments: &[&str], expected: &str) {
        let mut last = String::new();
        wait_until(expected, || {
            let story = self.story(arguments);
            if std::mem::replace(&mut last, story) != last {
                println!("{arguments:?}: {last}");
            }
            last == expected
        });
    }
}

fn column<'a>(events: &'a Value, name: &str) -> Vec<&'a str> {
    events.as_array().unwrap().iter().filter_map(|event| event[name].as_str()).collect()
}

#[test]
fn a_record_is_followed_through_its_retries_its_death_its_redrive_and_a_pause() {
    let deployment = Deployment::new("500ms 2s");
    let router = deployment.start();
    let _billing = deployment.application("billing", |record| record.header("retry_redrive").is_some());
    let order = Record::keyed("1234").valued("pay").with("business_id", "order-1").with("tenant", "acme");
    deployment.writer.write(&deployment.origin, [order, Record::keyed("12345")]);
    let died = "failed waiting delivered failed waiting waiting delivered failed died";
    deployment.kafka.expect(&deployment.dead_letters, 2);
    deployment.await_story(&["1234"], &format!("{died} | died"));

    let between = jiff::Timestamp::now().to_string();
    assert_eq!(deployment.cli(&["pause", &deployment.origin]).code, 0);
    router.await_metric("paused", &[], |paused| paused == 1.0);
    deployment.dlq(&["redrive", "--key", "1234", "--yes", "--by", "on-call", "--why", "mended"]);
    deployment.kafka.expect(&deployment.held(), 1);
    deployment.await_story(&["--since", &between, "1234"], "redriven scheduled held | held");
    // What still waits is found however old it is.
    deployment.await_story(&["--since", "0s", "1234"], " | held");
    assert_eq!(deployment.cli(&["resume", &deployment.origin]).code, 0);
    for search in [&["1234"][..], &["order-1"], &["--business-id", "order-1"], &["--header", "tenant=acme"]] {
        deployment.await_story(search, &format!("{died} redriven scheduled held delivered | delivered"));
    }

    let trace = deployment.json(&["trace", "1234"]);
    let events = trace["events"].as_array().unwrap();
    assert!(column(&trace["events"], "time").is_sorted());
    assert!(
        events.iter().all(|it| it["group"] == "billing" && it["inferred"] == (it["event"] == "delivered"))
    );
    assert_eq!(events[0]["reason"], "java.net.ConnectException: refused");
    assert_eq!(
        json!([events[9]["by"], events[9]["reason"], events[9]["redrive"]]),
        json!(["on-call", "mended", 1])
    );
    let records = |topic: &str| deployment.kafka.read(topic).len();
    for searched in trace["searched"].as_array().unwrap() {
        assert_eq!(searched["records"], records(searched["topic"].as_str().unwrap()), "{searched}");
    }
    let text = deployment.cli(&["trace", "1234"]).stdout;
    let pause = format!("by the pause of {}", deployment.origin);
    for says in ["delivered (inferred)", &pause, "Now: for billing, delivered to", "value: pay", "back to 20"]
    {
        assert!(text.contains(says), "{text}");
    }

    let never = deployment.cli(&["trace", "123"]);
    assert!(never.code == 0 && never.stdout.contains("No such record failed"), "{}", never.stdout);
    let cut_short = deployment.cli(&["trace", "1234", "--timeout", "0s"]);
    assert!(cut_short.code == 1 && cut_short.stdout.contains("raise --timeout"), "{}", cut_short.stdout);
}

#[test]
fn a_timer_is_shown_as_armed_replaced_cancelled_or_fired() {
    const HOUR: i64 = 3_600_000;
    let deployment = Deployment::new("500ms 1h").with_timers("");
    deployment.configure("max_timers = 3");
    let _router = deployment.start();
    deployment.set_timers([
        deployment.timer("live", "a", 2 * HOUR),
        deployment.timer("cancelled", "b", 2 * HOUR),
        deployment.cancel("cancelled"),
        deployment.timer("fired", "c", 2 * HOUR),
        deployment.timer("fired", "c", 2500),
    ]);
    deployment.kafka.expect(&deployment.origin, 1);
    deployment.set_timers([deployment.cancel("fired")]);
    for (id, key, story) in [
        ("live", "a", "armed | armed"),
        ("cancelled", "b", "armed cancelled | cancelled"),
        ("fired", "c", "armed replaced fired delivered cancel_missed | delivered"),
    ] {
        for search in [&["--timer", id][..], &[id], &[key]] {
            deployment.await_story(search, story);
        }
    }
    deployment.await_story(&["b", "--since", "0s"], " | cancelled");
    let states = |key| column(&deployment.json(&["find", key])["waiting"], "state").join(" ");
    assert_eq!(["a", "b", "c"].map(states), ["timer", "cancelled", "replaced"]);

    deployment.set_timers(["second", "third", "refused"].map(|id| deployment.timer(id, "d", HOUR)));
    deployment.await_story(&["refused"], "refused died | died");
}

#[test]
fn with_exactly_once_the_story_is_the_same_and_an_open_transaction_is_a_gap() {
    let deployment = Deployment::new("500ms 2s");
    deployment.configure(EXACTLY_ONCE);
    let _router = deployment.start();
    deployment.hand_over([deployment.failure("42").with("retry_count", 1)]);
    deployment.kafka.expect(&deployment.origin, 1);
    deployment.await_story(&["42"], "failed waiting waiting delivered | delivered");

    let (writer, patience) =
        (deployment.kafka.writer(&[("transactional.id", &deployment.id)]), Duration::from_secs(30));
    writer.0.init_transactions(patience).unwrap();
    writer.0.begin_transaction().unwrap();
    writer.write(&deployment.tier("2s"), [deployment.failure("42")]);
    let trace = deployment.json(&["trace", "42"]);
    assert!(trace["gaps"][0].as_str().unwrap().contains("open transaction"), "{trace}");
    assert_eq!(column(&trace["now"], "event"), ["left"]);
    writer.0.abort_transaction(patience).unwrap();
    deployment.await_story(&["42"], "failed waiting waiting delivered | delivered");
}

#[test]
fn a_key_that_is_a_java_long_is_found_and_shown_as_its_number() {
    let deployment = Deployment::new("500ms 1h");
    let _router = deployment.start();
    let long = Record { key: Some(42_i64.to_be_bytes().into()), ..deployment.failure("") };
    deployment.hand_over([
        long.clone().with("retryable", false),
        long.with("retry_after", "1h").with("origin_group", "mail"),
    ]);
    deployment.kafka.expect(&deployment.dead_letters, 1);
    deployment.kafka.expect(&deployment.tier("1h"), 1);
    let found = deployment.json(&["find", "42"]);
    assert_eq!([&found["waiting"][0]["key"], &found["dead_letters"][0]["key"]], ["42", "42"]);
    assert_eq!(deployment.dlq(&["list", "--key", "42"])["dead_letters"][0]["key"], "42");
    assert!(deployment.dlq_text(&["show", "1"]).contains("key: 42"));
    assert_eq!(deployment.json(&["trace", "42"])["now"].as_array().unwrap().len(), 2);

    let mut on_a_terminal = deployment.on_a_terminal(&["trace", "42"]);
    assert!(
        on_a_terminal.exit().success() && on_a_terminal.log().contains(" left"),
        "{}",
        on_a_terminal.log()
    );
}
