//! Requests that are never answered, or that arrive late.

use std::time::{Duration, Instant};

use crate::support::*;

/// How soon trouble must show.
const SHOWN_WITHIN: Duration = Duration::from_secs(15);

#[test]
fn a_router_whose_join_is_never_answered_stops_within_its_session_and_comes_back() {
    let deployment = Deployment::new("1s");
    let (first, proxy) = deployment.start_behind_proxy(&[]);
    let joins = proxy.hold(Api::JoinGroup, &[""], Holding::All);
    let second = deployment.spawn();
    wait_until("the join", || joins.has_caught());
    let held = Instant::now();
    first.await_problem("not sure of its consumer group");
    first.await_metric("group_unconfirmed", &[], |unconfirmed| unconfirmed == 1.0);
    assert!(held.elapsed() < SHOWN_WITHIN);

    second.await_metric("partitions", &[], |partitions| partitions == 3.0);
    let sent = deployment.hand_over((0..300).map(|n| deployment.failure(n)));
    assert_eq!(sorted_ids(&deployment.delivered(300)), sorted_ids(&sent));
    drop(joins);
    assert_eq!(first.ready().metric("records_total", &[]), 0.0);
}

#[test]
fn a_router_that_cannot_commit_stops_piling_up_work() {
    let deployment = Deployment::new("10s");
    let (router, proxy) = deployment.start_behind_proxy(&[]);
    let commits = proxy.hold(Api::OffsetCommit, &[""], Holding::All);
    let sent = deployment.hand_over((0..3000).map(|n| deployment.scheduled(n, 1000 + n * 2)));
    router.await_problem("cannot");
    assert!(deployment.kafka.size(&deployment.origin) < 1000);
    drop(commits);
    deployment.kafka.read_until(&deployment.origin, |all, _| ids(all).contains(&sent[2999].id()));
}

#[test]
fn records_that_are_never_fetched_show_in_readiness_and_a_metric() {
    let deployment = Deployment::new("500ms");
    // So that the fetch that is caught is the tier's.
    deployment.kafka.delete(&deployment.held());
    let (router, proxy) = deployment.start_behind_proxy(&[]);
    let fetches = proxy.hold(Api::Fetch, &[""], Holding::All);
    wait_until("a fetch", || fetches.has_caught());
    deployment.hand_over([deployment.failure("waits").on(1)]);
    let due = Instant::now() + Duration::from_millis(500);
    router.await_problem("behind in partition 1");
    assert!(due.elapsed() < SHOWN_WITHIN);
    router.await_metric("unserved_partitions", &[], |unserved| unserved == 1.0);
    drop(fetches);
    deployment.delivered(1);
    router.ready().stop();
}

#[test]
fn new_partitions_are_served_within_ten_seconds_or_else_shown() {
    let deployment = Deployment::new("500ms");
    let router = deployment.start();
    deployment.kafka.grow(&deployment.entry, 4);
    let sent = deployment.kafka.writer(&[]).write(&deployment.entry, [deployment.failure("new").on(3)]);
    assert!(deployment.delivered(1)[0].lateness_ms(&sent[0], 500) < 10_000);

    router.stop();

    // This one's consumer does not hear of new partitions.
    deployment.configure(
        "kafka.topic.metadata.refresh.interval.ms = 300000\nkafka.coordinator.query.interval.ms = 300000",
    );
    let router = deployment.start();
    deployment.kafka.grow(&deployment.entry, 5);
    deployment.kafka.writer(&[]).write(&deployment.entry, [deployment.failure("unheard of").on(4)]);
    let written = Instant::now();
    router.await_problem("no router is known to serve: 4");
    assert!(written.elapsed() < SHOWN_WITHIN);
    router.await_metric("unserved_partitions", &[], |unserved| unserved == 1.0);
    // It joins anew, and so hears of them.
    deployment.delivered(2);
}

#[test]
fn an_end_of_a_transaction_that_arrives_late_does_not_end_the_next() {
    // Such a small topic is written to by one producer: the third, or for a slow topic the sixth.
    let deployment = Deployment::without_topics("500ms").with_topics(1, &[("max.message.bytes", "50000")]);
    deployment.configure(EXACTLY_ONCE);
    let (router, proxy) = deployment.start_behind_proxy(&NAMED);
    let names = [2, 5].map(|number| format!("_{}_{number}", NAMED[1]));
    let producer = names.each_ref().map(String::as_str);
    let end = proxy.hold(Api::EndTxn, &producer, Holding::OneAndCut);
    deployment.hand_over([deployment.failure("first")]);
    deployment.delivered(1);

    let offsets = proxy.hold(Api::AddOffsetsToTxn, &producer, Holding::All);
    deployment.hand_over([deployment.failure("second")]);
    wait_until("a transaction that has its record and lacks its offsets", || offsets.has_caught());
    end.release();
    drop(router);
    let _router = deployment.spawn_with(&NAMED);
    assert_eq!(ids(&deployment.delivered(2)), ["first", "second"]);
}

#[test]
fn a_first_write_that_is_refused_is_not_taken_for_written_when_the_next_succeeds() {
    let deployment = Deployment::without_topics("1s").with_topics(1, &[]);
    deployment.writer.write(&deployment.origin, [Record::keyed("older")]);
    let (_router, proxy) = deployment.start_behind_proxy(&[]);
    proxy.refuse_write(&deployment.origin);
    // So that the second is sent before the first is answered.
    proxy.slow_writes(&deployment.origin, Duration::from_millis(450));
    deployment.hand_over(
        [("first", 500), ("second", 700)].map(|(key, after)| deployment.scheduled(key, after).on(0)),
    );
    assert_eq!(sorted_ids(&deployment.delivered(2)), ["first", "older", "second"]);
}
