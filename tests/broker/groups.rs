//! Several routers share the work, under each of Kafka's ways of assigning partitions.

use crate::support::*;

pub const EAGER: &str = "kafka.partition.assignment.strategy = \"range\"";
pub const KIP_848: &str = "kafka.group.protocol = \"consumer\"";

/// A second router joins and leaves while every partition is paused, with records finished
/// beyond the commit.
fn join_and_leave_while_paused(assignment: &str) {
    let deployment = Deployment::new("1s 25s");
    deployment.configure(&format!("memory = \"1MiB\"\n{assignment}"));
    let tier = deployment.tier("25s");
    let first = deployment.start();
    let failure =
        |n: i32| deployment.failure(n).with("retryable", n % 10 != 5).valued(random_bytes(4000)).on(n % 3);
    let sent = deployment.writer.write(&tier, (0..180).map(failure));
    first.await_metric("partitions", &["paused", &tier], |paused| paused == 3.0);

    let second = deployment.start();
    second.await_metric("partitions", &[&tier], |partitions| partitions > 0.0);
    first.await_metric("partitions", &[&tier], |partitions| (1.0..3.0).contains(&partitions));
    second.stop();
    first.await_metric("partitions", &[&tier], |partitions| partitions == 3.0);
    let back = now_ms();

    let arrived = deployment.delivered(162);
    assert_eq!((arrived.len(), deployment.kafka.size(&deployment.dead_letters)), (162, 18));
    for record in &arrived {
        let entered = find(&sent, record.id());
        let late = record.lateness_ms(entered, 25_000);
        let rebalancing = (back - entered.time() - 25_000).max(0);
        assert!((0..rebalancing + ON_TIME_MS).contains(&late), "{} was {late} ms late", record.id());
    }
}

#[test]
fn paused_partitions_survive_cooperative_rebalances() {
    join_and_leave_while_paused("");
}

#[test]
fn paused_partitions_survive_eager_rebalances() {
    join_and_leave_while_paused(EAGER);
}

#[test]
fn paused_partitions_survive_kip_848_rebalances() {
    join_and_leave_while_paused(KIP_848);
}

#[test]
fn a_delay_longer_than_the_poll_interval_causes_no_rebalance() {
    let deployment = Deployment::new("1s 10s");
    deployment
        .configure("memory = \"1MiB\"\nkafka.session.timeout.ms = 6000\nkafka.max.poll.interval.ms = 6000");
    let router = deployment.start();
    let sent = deployment.writer.write(
        &deployment.tier("10s"),
        (0..90).map(|n| deployment.failure(n).valued(random_bytes(8000)).on(n % 3)),
    );
    router.await_metric("partitions", &["paused"], |paused| paused == 3.0);
    deployment
        .delivered(90)
        .iter()
        .for_each(|record| record.assert_on_time(find(&sent, record.id()), 10_000));
    assert_eq!(router.log().matches("took partitions").count(), 2);
}

fn two_routers_are_ready_with_one_partition(assignment: &str) {
    let deployment = Deployment::without_topics("1s");
    std::fs::write(
        &deployment.file,
        deployment.configuration(&deployment.levels, assignment).replace("partitions = 3", "partitions = 1"),
    )
    .unwrap();
    let routers = [deployment.start(), deployment.start()];
    wait_until("one owner", || {
        routers.iter().map(|router| router.metric("partitions", &[])).sum::<f64>() == 1.0
    });
    assert!(routers.iter().all(|router| router.get("/readyz").0 == 200));
}

#[test]
fn a_router_with_no_partitions_is_ready() {
    two_routers_are_ready_with_one_partition("");
}

#[test]
fn a_router_with_no_partitions_is_ready_in_a_kip_848_group() {
    two_routers_are_ready_with_one_partition(KIP_848);
}

#[test]
fn a_router_whose_consumer_is_fenced_for_good_exits_and_says_why() {
    let deployment = Deployment::new("1s 2s");
    deployment.configure("kafka.group.instance.id = \"shared-by-mistake\"");
    let mut first = deployment.start();
    let _second = deployment.start();
    assert_eq!(first.exit().code(), Some(2));
    assert!(first.log().contains("cannot go on"));
}
