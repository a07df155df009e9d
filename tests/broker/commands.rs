//! `setup`, `send` and `status`, and what `run` does before it routes.

use crate::support::*;

#[test]
fn setup_makes_safe_topics_once_and_a_dry_run_makes_none() {
    let deployment = Deployment::without_topics("5s 2d");
    deployment.kafka.create(&deployment.origin, 5, &[("max.message.bytes", "4000000")]);
    let plan = deployment.json(&["setup", "--dry-run"]);
    assert_eq!(
        (plan["changes"].as_array().unwrap().len(), deployment.kafka.partitions(&deployment.entry)),
        (7, 0)
    );

    deployment.setup();
    let number = |topic: &str, key| deployment.kafka.setting(topic, key).parse::<i64>().unwrap();
    for (tier, days) in [(deployment.tier("5s"), 7), (deployment.tier("2d"), 20)] {
        assert_eq!(deployment.kafka.setting(&tier, "message.timestamp.type"), "LogAppendTime");
        assert_eq!(deployment.kafka.setting(&tier, "cleanup.policy"), "delete");
        assert_eq!(
            (number(&tier, "retention.ms"), number(&tier, "retention.bytes")),
            (days * 86_400_000, -1)
        );
        assert!(
            (4_020_000..number(&deployment.dead_letters, "max.message.bytes"))
                .contains(&number(&tier, "max.message.bytes"))
        );
    }
    assert_eq!(
        (
            deployment.kafka.partitions(&deployment.entry),
            deployment.kafka.partitions(&deployment.dead_letters)
        ),
        (3, 5)
    );
    assert_eq!(deployment.kafka.setting(&deployment.pauses(), "cleanup.policy"), "compact");
    assert_eq!(deployment.cli(&["setup"]).stdout, "Nothing to change.\n");
}

#[test]
fn run_refuses_an_unsafe_tier_by_its_setting_until_setup_corrects_it() {
    for (key, unsafe_value) in
        [("message.timestamp.type", "CreateTime"), ("cleanup.policy", "compact"), ("retention.ms", "4000")]
    {
        let deployment = Deployment::without_topics("5s");
        deployment.kafka.create(
            &deployment.entry,
            1,
            &[(key, unsafe_value), ("segment.ms", "999999"), ("max.message.bytes", "9000000")],
        );
        let refusal = deployment.cli(&["run"]);
        assert!(
            refusal.code == 2 && refusal.stderr.contains(&format!("{key}={unsafe_value}")),
            "{}",
            refusal.stderr
        );
        assert_eq!(deployment.kafka.partitions(&deployment.shared_dead_letters), 0);

        let deployment = deployment.with_topics(1, &[]);
        wait_until("the correction", || deployment.kafka.setting(&deployment.entry, key) != unsafe_value);
        deployment.start().stop();
        let kept =
            ["segment.ms", "max.message.bytes"].map(|key| deployment.kafka.setting(&deployment.entry, key));
        assert_eq!(
            (kept, deployment.kafka.partitions(&deployment.entry)),
            (["999999".into(), "9000000".into()], 3)
        );
    }
}

#[test]
fn setup_shrinks_nothing_and_reports_what_it_cannot_do() {
    let deployment = Deployment::without_topics("5s");
    deployment.kafka.create(&deployment.entry, 9, &[("retention.ms", "-1")]);
    deployment.kafka.create(&deployment.shared_dead_letters, 3, &[("cleanup.policy", "compact")]);
    let output = deployment.cli(&["setup"]);
    assert!(
        output.code == 1
            && output.stdout.contains(&format!("the origin {} does not exist", deployment.origin))
    );
    wait_until("the correction", || {
        deployment.kafka.setting(&deployment.shared_dead_letters, "cleanup.policy") == "delete"
    });
    for topic in [&deployment.entry, &deployment.shared_dead_letters] {
        assert_eq!(deployment.kafka.setting(topic, "retention.ms"), "-1");
    }
    assert_eq!(
        (deployment.kafka.partitions(&deployment.entry), deployment.kafka.partitions(&deployment.origin)),
        (9, 0)
    );
}

#[test]
fn a_topic_that_cannot_be_made_stops_no_other_and_has_the_brokers_sentence() {
    let deployment = Deployment::without_topics("5s");
    let longest = format!("{:x<249}", deployment.topic("a"));
    for topic in [&longest, &deployment.origin, &deployment.dead_letters.replace('.', "_")] {
        deployment.kafka.create(topic, 1, &[]);
    }
    let file = deployment.configuration(&deployment.levels, TIMERS);
    std::fs::write(&deployment.file, file.replace("origins = [", &format!("origins = [{longest:?}, ")))
        .unwrap();
    let Output { code, stderr, .. } = deployment.cli(&["setup"]);
    assert!(code == 2 && stderr.contains("collides with") && stderr.contains("249"), "{stderr}");
    assert_eq!(
        [deployment.pauses(), deployment.timers()].map(|topic| deployment.kafka.partitions(&topic)),
        [1, 1]
    );
    assert_eq!(deployment.json(&["setup"])["failures"].as_array().unwrap().len(), 2);
    deployment.start().await_log("collides with");
}

#[test]
fn setup_gives_topics_the_operators_settings_and_one_that_the_broker_does_not_know_is_a_finding() {
    let deployment = Deployment::new("5s");
    let settings = "compression.type = \"gzip\", segment.ms = 999999999, retention.ms = 86400000";
    deployment.configure(&format!("topics.settings = {{ {settings}, segmnet.bytes = 1 }}\n{TIMERS}"));
    let Output { code, stdout, .. } = deployment.cli(&["setup"]);
    assert!(code == 1 && stdout.contains("Unknown topic config name: segmnet.bytes"), "{stdout}");
    let shown = |topic: &str| {
        ["compression.type", "segment.ms", "retention.ms"].map(|key| deployment.kafka.setting(topic, key))
    };
    assert_eq!(shown(&deployment.timers()), ["gzip", "999999999", "86400000"]);
    // A topic is never made to keep less.
    wait_until("the correction", || shown(&deployment.entry) == ["gzip", "999999999", "604800000"]);
}

#[test]
fn run_waits_for_tiers_that_it_may_not_create() {
    let deployment = Deployment::without_topics("1s");
    deployment.configure("topics.create = false");
    let router = deployment.spawn();
    wait_until("the reason", || router.get("/readyz").1.contains("does not exist"));
    assert_eq!((router.get("/readyz").0, router.get("/healthz").0), (503, 200));
    assert_eq!(deployment.cli(&["status"]).code, 1);
    let refusal = deployment.cli(&["send", "--origin", &deployment.origin]);
    assert!(refusal.code == 2 && refusal.stderr.contains("retry-router setup"));
    let _deployment = deployment.with_topics(1, &[]);
    router.ready().stop();
}

#[test]
fn status_shows_what_send_wrote_until_a_router_delivers_it() {
    let deployment = Deployment::new("1s 1h");
    let send =
        |more: &[&str]| deployment.cli(&[&["send", "--origin", &deployment.origin], more].concat()).code;
    assert_eq!(send(&["--key", "ignored", "--dry-run"]), 0);
    assert_eq!(send(&["--key", "failure", "--value", "v", "--header", "own=a=b"]), 0);
    wait_until("it to be overdue", || deployment.json(&["status"])["tiers"][0]["overdue"] == 1);
    assert_eq!(deployment.cli(&["status"]).code, 1);

    let _router = deployment.start();
    let at = (now_ms() / 1000 + 7200) * 1000;
    assert_eq!(send(&["--key", "soon", "--after", "300ms"]), 0);
    assert_eq!(send(&["--key", "later", "--at", &at.to_string()]), 0);
    let arrived = deployment.kafka.expect(&deployment.origin, 2);
    assert_eq!(ids(&arrived), ["failure", "soon"]);
    assert_eq!((arrived[0].value.as_deref(), arrived[0].header("own")), (Some(&b"v"[..]), Some("a=b")));
    let waiting = || {
        deployment.json(&["status"])["tiers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tier| tier["waiting"].clone())
            .collect::<Vec<_>>()
    };
    wait_until("the hop", || waiting() == [0, 1]);
    let next_due = deployment.json(&["status"])["tiers"][1]["next_due"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert_eq!((next_due.as_millisecond(), deployment.cli(&["status"]).code), (at, 0));
}

#[test]
fn a_tier_that_comes_back_on_create_time_delivers_nothing_early_and_is_reported() {
    let deployment = Deployment::new("3s");
    let router = deployment.start();
    deployment.kafka.delete(&deployment.entry);
    wait_until("the router to notice", || router.get("/readyz").1.contains("does not exist"));
    deployment.kafka.create(&deployment.entry, 3, &[("message.timestamp.type", "CreateTime")]);
    let written = now_ms();
    deployment.hand_over([Record { timestamp: Some(written - 3_600_000), ..deployment.failure("old") }]);
    assert!(deployment.kafka.expect(&deployment.origin, 1)[0].time() >= written + 3000);
    wait_until("the reason", || router.get("/readyz").1.contains("message.timestamp.type=CreateTime"));
}
