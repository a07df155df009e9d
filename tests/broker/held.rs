//! Pauses of one group and for a time, and the topic in which their records wait.

use crate::support::*;

/// Without the held topic, a record would look at its pause every two minutes.
const LEVELS: &str = "500ms 2m";
const FLOWS_WITHIN_MS: i64 = 10_000;

impl Deployment {
    fn failures_of(&self, group: &str, count: usize) -> Vec<Record> {
        self.hand_over((0..count).map(|n| self.failure(format!("{group}-{n}")).with("origin_group", group)))
    }

    fn pause_group(&self, group: &str, more: &[&str], router: &Process) {
        assert_eq!(self.cli(&[&["pause", &self.origin, "--group", group], more].concat()).code, 0);
        router.await_metric("paused", &[&format!("group=\"{group}\"")], |paused| paused == 1.0);
    }

    #[track_caller]
    fn await_held(&self, count: usize) {
        wait_until("the held records", || self.json(&["status"])["held"]["records"] == count);
    }
}

fn one_hold_ends_while_a_larger_one_stays(guarantee: &str) {
    let deployment = Deployment::new(LEVELS);
    deployment.configure(guarantee);
    let (origin, router) = (&*deployment.origin, deployment.start());
    deployment.pause_group("large", &[], &router);
    deployment.pause_group("small", &[], &router);
    deployment.failures_of("large", 5000);
    deployment.failures_of("small", 10);
    let mail = deployment.failures_of("mail", 1);
    deployment.await_held(5010);
    assert_eq!(ids(&deployment.kafka.read(origin)), ids(&mail));
    assert_eq!(deployment.json(&["status"])["paused"][1]["held"], 10);

    router.stop();
    let _router = deployment.start();
    assert!(deployment.cli(&["resume", origin]).stdout.contains("(group small) stays paused"));
    assert!(deployment.cli(&["resume", origin, "--group", "smal"]).stdout.contains("(group small) stays"));
    assert_eq!(deployment.cli(&["resume", origin, "--group", "small"]).code, 0);
    let resumed = now_ms();
    assert!(deployment.kafka.expect(origin, 11)[1].time() < resumed + FLOWS_WITHIN_MS);
    deployment.await_held(5000);
    assert_eq!(deployment.kafka.read(&deployment.held()).len(), 5010, "a record was written again");

    assert_eq!(deployment.cli(&["resume", origin, "--group", "large"]).code, 0);
    deployment.await_held(0);
    let arrived = deployment.delivered(5011);
    assert!(arrived.len() == 5011 && arrived.iter().all(|record| record.header("retry_count") == Some("1")));
}

#[test]
fn one_groups_records_flow_within_ten_seconds_and_no_others_are_written_again() {
    one_hold_ends_while_a_larger_one_stays("");
}

#[test]
fn held_records_arrive_once_with_exactly_once() {
    one_hold_ends_while_a_larger_one_stays(EXACTLY_ONCE);
}

#[test]
fn a_pause_for_a_time_ends_by_itself_and_a_held_record_expires() {
    let deployment = Deployment::new(LEVELS);
    let (origin, router) = (&*deployment.origin, deployment.start());
    for (flag, bad) in [("--for", "0s"), ("--for", "2"), ("--for", "400d"), ("--group", " ")] {
        assert_eq!(deployment.cli(&["pause", origin, flag, bad]).code, 2, "{flag} {bad}");
    }
    let glob = deployment.cli(&["pause", origin, "--group", "bill*", "--dry-run"]);
    assert!(glob.stdout.contains("lists no such group"), "{}", glob.stdout);
    let ends = now_ms() + 20_000;
    deployment.pause_group("billing", &["--for", "20s"], &router);
    deployment.failures_of("billing", 1);
    let expiring = deployment.failure("expiring").with("origin_group", "billing");
    deployment.hand_over([expiring.with("expires_at", now_ms() + 3000)]);
    let dead = &deployment.kafka.expect(&deployment.dead_letters, 1)[0];
    assert!(dead.cause() == "expired" && dead.time() < ends);
    let arrived = deployment.kafka.expect(origin, 1)[0].time();
    assert!((ends..ends + FLOWS_WITHIN_MS).contains(&arrived), "{}", arrived - ends);
    assert_eq!(deployment.json(&["status"])["paused"], serde_json::json!([]));
    // The first release skips a key that is no topic's name. A router's tombstone could erase a new pause.
    sleep_until(ends + 14_000);
    assert_eq!(ids(&deployment.kafka.read(&deployment.pauses())), [format!("{origin} billing")]);
}

#[test]
fn records_are_written_again_before_retention_ends_and_go_back_to_the_tiers_for_a_rollback() {
    let deployment = Deployment::without_topics("500ms 1s");
    deployment.kafka.create(&deployment.held(), 1, &[("retention.ms", "8000")]);
    deployment.kafka.create(&deployment.origin, 1, &[]);
    let router = deployment.start();
    deployment.pause_group("billing", &[], &router);
    deployment.failures_of("billing", 3);
    let written = deployment.kafka.expect(&deployment.held(), 6);
    assert!(written[3].time() < written[0].time() + 8000);
    deployment.kafka.delete_before(&deployment.held(), 0, 3);

    deployment.configure("topics.held = false");
    router.await_log("topics.held: default -> false");
    deployment.await_held(0);
    assert_eq!(deployment.kafka.size(&deployment.origin), 0);
    assert_eq!(deployment.cli(&["resume", &deployment.origin, "--group", "billing"]).code, 0);
    assert_eq!((deployment.delivered(3).len(), router.metric("lost_records_total", &[])), (3, 0.0));
}

#[test]
fn a_record_that_the_entry_tier_refuses_is_a_dead_letter_and_blocks_no_hold() {
    for guarantee in ["", EXACTLY_ONCE] {
        let deployment = Deployment::without_topics(LEVELS);
        deployment.configure(guarantee);
        deployment.kafka.create(&deployment.entry, 1, &[("max.message.bytes", "100000")]);
        deployment.kafka.create(&deployment.origin, 1, &[]);
        let router = deployment.start();
        deployment.pause_group("billing", &[], &router);
        deployment.failures_of("billing", 20);
        deployment.await_held(20);
        let large = deployment.failure("large").valued(random_bytes(200_000));
        deployment.writer.write(&deployment.held(), [large.clone()]);
        assert_eq!(deployment.cli(&["resume", &deployment.origin, "--group", "billing"]).code, 0);
        let dead = &deployment.kafka.expect(&deployment.shared_dead_letters, 1)[0];
        assert_eq!((dead.cause(), &dead.value), ("undeliverable", &large.value));
        deployment.await_held(0);
        assert_eq!(deployment.delivered(20).len(), 20);
    }
}

#[test]
fn an_upgraded_router_neither_makes_the_held_topic_unasked_nor_takes_over_an_applications() {
    let deployment = Deployment::without_topics("500ms 1s");
    deployment.kafka.create(&deployment.pauses(), 1, &[("cleanup.policy", "compact")]);
    deployment.kafka.create(&deployment.origin, 1, &[]);
    deployment.start().stop();
    assert_eq!(deployment.kafka.partitions(&deployment.held()), 0);
    assert!(deployment.cli(&["pause", &deployment.origin]).stdout.contains("`retry-router setup` makes"));

    deployment.kafka.create(&deployment.held(), 1, &[("message.timestamp.type", "CreateTime")]);
    deployment.writer.write(&deployment.held(), [Record::keyed("an application's")]);
    let router = deployment.start();
    deployment.failures_of("billing", 1);
    router.await_metric("records_total", &["\"held\""], |hops| hops >= 3.0);
    assert_eq!(
        [deployment.held(), deployment.shared_dead_letters.clone()].map(|it| deployment.kafka.size(&it)),
        [1, 0]
    );
    assert!(deployment.cli(&["doctor"]).stdout.contains("is taken for an application's"));
}

#[test]
fn matrix_a_leader_that_is_killed_while_it_releases_loses_nothing() {
    const RECORDS: usize = 60_000;
    for guarantee in ["", EXACTLY_ONCE] {
        let deployment = Deployment::new(LEVELS);
        deployment.configure(&format!("{guarantee}\n{SHORT_SESSION}"));
        let router = deployment.start();
        deployment.pause_group("billing", &[], &router);
        deployment.failures_of("billing", RECORDS);
        deployment.await_held(RECORDS);
        deployment.cli(&["resume", &deployment.origin, "--group", "billing"]);
        wait_until("the release to be under way", || deployment.kafka.size(&deployment.origin) > 2000);
        drop(router);
        assert!(deployment.json(&["status"])["held"]["records"].as_u64() > Some(0), "it was killed too late");
        let _router = deployment.start();
        deployment.await_held(0);
        let arrived = deployment.delivered(RECORDS);
        let mut distinct = sorted_ids(&arrived);
        distinct.dedup();
        assert!(
            distinct.len() == RECORDS && (guarantee.is_empty() || arrived.len() == RECORDS),
            "{}",
            arrived.len()
        );
    }
}
