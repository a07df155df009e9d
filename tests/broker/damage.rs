//! A batch that is damaged on the broker's disk is never passed on, and holds up only its own partition.

use crate::support::*;

#[test]
fn a_tier_waits_at_a_damaged_batch_until_it_is_restored_or_deleted() {
    let deployment = Deployment::new("500ms");
    deployment.configure("kafka.check.crcs = false");
    for (key, partition) in [("a", 0), ("restored", 0), ("b", 0), ("deleted", 1), ("c", 1)] {
        deployment.hand_over([deployment.failure(key).on(partition)]);
    }
    deployment.kafka.damage(&deployment.entry, 0, "restored");
    deployment.kafka.damage(&deployment.entry, 1, "deleted");
    let router = deployment.spawn();
    router.await_problem("damaged batch in partition 0 at offset 1");
    router.await_metric("damaged_partitions", &[], |damaged| damaged == 2.0);

    let mut sent = Vec::new();
    for n in 0..4 {
        sent.extend(deployment.hand_over([deployment.failure(n).on(2)]));
        deployment.kafka.expect(&deployment.origin, n + 2);
    }
    let arrived = deployment.kafka.read(&deployment.origin);
    assert_eq!(sorted_ids(&arrived), ["0", "1", "2", "3", "a"]);
    sent.iter().for_each(|sent| find(&arrived, sent.id()).assert_on_time(sent, 500));
    let found = deployment.cli(&["find", "Restored"]);
    assert!([found.stdout, found.stderr].concat().contains("a batch is damaged"));

    deployment.kafka.damage(&deployment.entry, 0, "restored");
    deployment.kafka.delete_before(&deployment.entry, 1, 1);
    assert_eq!(sorted_ids(&deployment.delivered(8))[4..], ["a", "b", "c", "restored"]);
    assert_eq!(router.ready().metric("lost_records_total", &[]), 1.0);
}

#[test]
fn the_timers_wait_at_a_damaged_batch() {
    let deployment = Deployment::new("500ms").with_timers("");
    deployment.set_timers([deployment.timer("id", "payment", 0)]);
    deployment.kafka.damage(&deployment.timers(), 0, "payment");
    let router = deployment.spawn();
    router.await_problem("a batch is damaged");
    deployment.kafka.damage(&deployment.timers(), 0, "payment");
    assert_eq!(ids(&deployment.delivered(1)), ["payment"]);
}

#[test]
fn the_archive_waits_at_a_damaged_batch_and_takes_the_other_partitions() {
    let deployment = Deployment::new("500ms");
    deployment.configure("dead_letters.archive = \"sqlite:letters.db\"");
    for (key, partition) in [("before", 0), ("payment", 0), ("after", 0), ("other", 1), ("third", 2)] {
        deployment.writer.write(&deployment.dead_letters, [deployment.failure(key).on(partition)]);
    }
    deployment.kafka.damage(&deployment.dead_letters, 0, "payment");
    let router = deployment.start();
    router.await_log("a batch is damaged");
    assert_eq!(router.metric("archived_total", &[]), 3.0);
    deployment.kafka.damage(&deployment.dead_letters, 0, "payment");
    router.await_metric("archived_total", &[], |archived| archived == 5.0);
}
