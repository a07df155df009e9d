//! The survey behind the overview: that it is shared, and its figures where a plain reading of a topic would mislead.

use std::time::Instant;

use super::*;

fn overview(router: &Process) -> Value {
    Caller::default().get(router, "overview").ok()
}

#[test]
fn the_incoming_rate_is_unknown_at_first_and_counts_no_transaction_markers() {
    const RECORDS: usize = 8;
    let deployment = Deployment::new("500ms 1h");
    deployment.configure(EXACTLY_ONCE);
    let router = deployment.start();
    let before_first = Instant::now();
    assert_eq!(overview(&router)["tiers"][1]["incoming"], Value::Null);
    let after_first = Instant::now();
    // Each hop has a transaction of its own, and so a marker.
    for n in 1..=RECORDS {
        deployment.hand_over([deployment.scheduled(n, 3 * 3_600_000)]);
        deployment.kafka.expect(&deployment.tier("1h"), n);
    }
    let (tier, least, most) = wait_for("a survey of them all", || {
        let (asked, tier) = (Instant::now(), overview(&router)["tiers"][1].take());
        let least = asked.saturating_duration_since(after_first);
        (tier["waiting"] == RECORDS)
            .then(|| (tier, least.as_secs_f64(), before_first.elapsed().as_secs_f64()))
    });
    assert_eq!(tier["written"], 2 * RECORDS);
    let rate = tier["incoming"].as_f64().unwrap();
    assert!(
        rate * least <= RECORDS as f64 && rate * most >= RECORDS as f64,
        "{rate} a second, in {least} to {most} s"
    );
}

#[test]
fn without_their_topic_the_pauses_are_those_that_the_router_obeys() {
    let deployment = Deployment::new("500ms");
    deployment.cli(&["pause", &deployment.origin, "--reason", "down"]);
    let router = deployment.start();
    deployment.kafka.delete(&deployment.pauses());
    wait_until("the topic to go", || !deployment.kafka.topics().contains(&deployment.pauses()));
    let overview =
        wait_for("a warning", || Some(overview(&router)).filter(|it| it["warnings"][0].is_string()));
    assert_eq!(overview["paused"][0]["reason"], "down");
}

#[test]
fn a_count_that_may_have_a_record_twice_says_so() {
    let deployment = Deployment::new("500ms 1h");
    let later = (0..3).map(|n| deployment.scheduled(n, 3_600_000).on(0));
    // With no router they stay where they are, and are first about to leave and then overdue.
    wait_until("records that are about to leave", || {
        deployment.hand_over(later.clone());
        deployment.cli(&["status"]).stdout.contains("about ")
    });
    wait_until("them to be overdue", || deployment.json(&["status"])["tiers"][0]["leaving"] == 0);
    assert!(!deployment.cli(&["status"]).stdout.contains("about "));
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
