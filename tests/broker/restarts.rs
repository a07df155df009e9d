//! Nothing is lost across a stop, a crash, or commits and logs that are not what was left.

use std::time::Duration;

use rdkafka::producer::Producer;

use crate::support::*;

#[test]
fn transactions_waiting_in_a_tier_survive_a_sigkill_with_their_due_times() {
    let deployment = Deployment::new("1s 20s");
    deployment.configure(SHORT_SESSION);
    let router = deployment.start();
    let writer = deployment.kafka.writer(&[("transactional.id", &deployment.id)]);
    let timeout = Duration::from_secs(30);
    writer.0.init_transactions(timeout).unwrap();
    let mut sent = Vec::new();
    for (key, keep) in [("a", true), ("aborted", false), ("b", true), ("c", true)] {
        writer.0.begin_transaction().unwrap();
        sent.extend(writer.write(&deployment.tier("20s"), [deployment.failure(key).on(0)]));
        if keep { writer.0.commit_transaction(timeout) } else { writer.0.abort_transaction(timeout) }
            .unwrap();
    }
    router.await_metric("waiting_records", &[], |waiting| waiting == 3.0);
    wait_for("the first commit", || deployment.kafka.committed(&deployment.tier("20s"), 0));
    drop(router);

    let router = deployment.start();
    let arrived = deployment.delivered(3);
    // They return to different partitions, perhaps in one millisecond.
    assert_eq!(sorted_ids(&arrived), ["a", "b", "c"]);
    arrived.iter().for_each(|record| record.assert_on_time(find(&sent, record.id()), 20_000));
    // The tier ends in a transaction marker, and still counts as empty.
    router.await_metric("waiting_records", &[], |waiting| waiting == 0.0);
    wait_until("the commit to pass the marker", || {
        deployment.kafka.committed(&deployment.tier("20s"), 0).unwrap().0 == 8
    });
}

#[test]
fn a_router_that_was_frozen_for_longer_than_its_timeouts_goes_on_when_it_thaws() {
    let deployment = Deployment::new("1s");
    let router = deployment.start();
    router.signal(Signal::SIGSTOP);
    // The length of the freeze is the fault: the router's longest timeouts are ten seconds.
    std::thread::sleep(Duration::from_secs(12));
    wait_until("its session to end", || deployment.kafka.members(&deployment.entry) == 0);
    router.signal(Signal::SIGCONT);
    let router = router.ready();
    deployment.hand_over([deployment.failure("after")]);
    assert_eq!(ids(&deployment.delivered(1)), ["after"]);
    router.stop();
}

#[test]
fn records_finished_behind_a_waiting_one_are_not_repeated_after_a_restart() {
    let deployment = Deployment::new("10s");
    let router = deployment.start();
    deployment
        .hand_over((0..1000).map(|n| deployment.scheduled(n, if n % 2 == 0 { 10_000 } else { 0 }).on(0)));
    deployment.kafka.expect(&deployment.origin, 500);
    router.stop();
    let (offset, metadata) = deployment.kafka.committed(&deployment.entry, 0).unwrap();
    assert!(offset == 0 && metadata.starts_with("rr1 "), "{offset} {metadata}");
    assert_eq!(deployment.json(&["status"])["tiers"][0]["waiting"], 500);
    let _router = deployment.start();
    assert_eq!(deployment.delivered(1000).len(), 1000);
}

#[test]
fn metadata_kept_under_a_moved_offset_skips_nothing() {
    let deployment = Deployment::new("8s");
    let router = deployment.start();
    let delays = [8000, 8000, 0, 0, 8000, 8000];
    deployment.hand_over(delays.iter().enumerate().map(|(n, &delay)| deployment.scheduled(n, delay).on(0)));
    deployment.kafka.expect(&deployment.origin, 2);
    router.stop();
    let (_, metadata) = deployment.kafka.committed(&deployment.entry, 0).unwrap();
    deployment.kafka.commit(&deployment.entry, 0, 2, metadata.as_bytes());
    let _router = deployment.start();
    assert_eq!(sorted_ids(&deployment.delivered(6)), ["2", "2", "3", "3", "4", "5"]);
}

#[test]
fn whatever_exists_is_delivered_from_no_commit_a_wild_one_or_a_garbled_one() {
    let deployment = Deployment::new("500ms");
    let sent = deployment.hand_over((0..9).map(|n| deployment.failure(n).on(n % 3)));
    deployment.kafka.commit(&deployment.entry, 1, 1_000_000, b"");
    deployment.kafka.commit(&deployment.entry, 2, 0, b"\xff\xfe\x00 garbage");
    assert_ne!(deployment.cli(&["status"]).code, 2);
    let _router = deployment.start();
    assert_eq!(sorted_ids(&deployment.delivered(9)), ids(&sent));
    wait_until("the wild commit to be replaced", || {
        deployment.kafka.committed(&deployment.entry, 1).unwrap().0 == 3
    });
}

#[test]
fn a_tier_that_is_deleted_and_made_again_is_read_from_its_start() {
    let deployment = Deployment::new("500ms 2s");
    let router = deployment.start();
    let mut sent = Vec::new();
    for tier in [&deployment.entry, &deployment.tier("2s")] {
        let mut write = |count: usize| {
            let numbers = sent.len()..sent.len() + count;
            sent.extend(
                deployment.writer.write(tier, numbers.map(|n| deployment.failure(format!("{n:02}")).on(0))),
            );
            assert_eq!(sorted_ids(&deployment.delivered(sent.len())), ids(&sent));
        };
        write(5);
        deployment.kafka.delete(tier);
        wait_until("the reason", || router.get("/readyz").1.contains(&format!("{tier} does not exist")));
        deployment.kafka.create(tier, 3, &[]);
        write(20);
    }
    router.ready().stop();
}

#[test]
fn records_deleted_while_the_router_was_away_are_counted_and_reported() {
    let deployment = Deployment::new("500ms");
    deployment.hand_over((0..10).map(|n| deployment.failure(n).on(0)));
    deployment.kafka.commit(&deployment.entry, 0, 2, b"");
    deployment.kafka.delete_before(&deployment.entry, 0, 7);
    let router = deployment.start();
    assert_eq!(sorted_ids(&deployment.delivered(3)), ["7", "8", "9"]);
    assert_eq!(router.metric("lost_records_total", &[]), 5.0);
    router.await_log("records were deleted before they were delivered");
}

#[test]
fn records_deleted_under_a_paused_partition_are_counted_and_reported() {
    let deployment = Deployment::new("1s 12s");
    deployment.configure("memory = \"1MiB\"");
    let router = deployment.start();
    let tier = deployment.tier("12s");
    deployment
        .writer
        .write(&tier, (0..200).map(|n| deployment.failure(n).valued(random_bytes(10_000)).on(0)));
    router.await_metric("partitions", &["paused"], |paused| paused == 1.0);
    deployment.kafka.delete_before(&tier, 0, 150);
    router.await_metric("lost_records_total", &[&tier], |lost| lost > 0.0);
    let arrived = deployment.delivered(50);
    assert_eq!(arrived.len() as f64 + router.metric("lost_records_total", &[]), 200.0);
}

#[test]
fn a_tier_that_is_made_again_at_once_is_read_from_its_start() {
    let deployment = Deployment::new("500ms");
    let router = deployment.start();
    deployment.hand_over((10..30).map(|n| deployment.failure(n).on(0)));
    deployment.delivered(20);
    router.signal(Signal::SIGSTOP);
    deployment.kafka.delete(&deployment.entry);
    deployment.kafka.create(&deployment.entry, 3, &[]);
    deployment.kafka.writer(&[]).write(&deployment.entry, (30..33).map(|n| deployment.failure(n).on(0)));
    router.signal(Signal::SIGCONT);
    assert_eq!(deployment.delivered(23).len(), 23);
}
