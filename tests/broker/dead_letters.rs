//! A bad record becomes a dead letter that names its cause, and holds up nothing.

use crate::support::*;

#[test]
fn each_bad_record_names_its_cause_and_its_neighbours_are_on_time() {
    let deployment = Deployment::new("1s");
    let (compacted, missing) = (deployment.topic("state"), deployment.topic("missing"));
    deployment.kafka.create(&compacted, 1, &[("cleanup.policy", "compact")]);
    let _router = deployment.start();
    let to = |key: &str, origin: &str| Record::keyed(key).with("origin_topic", origin);
    let own = [
        (deployment.failure("255").with("retry_count", 255), "exhausted"),
        (deployment.failure("2^64").with("retry_count", "18446744073709551616"), "malformed"),
        (deployment.failure("-1").with("retry_count", -1), "malformed"),
        (deployment.failure("abc").with("retry_count", "abc"), "malformed"),
        (deployment.failure("empty").with("retry_count", ""), "malformed"),
        (deployment.failure("rejected").with("retryable", false), "rejected"),
        (deployment.failure("expired").with("expires_at", now_ms()), "expired"),
    ];
    let shared = [
        (Record::keyed("nameless"), "malformed"),
        (to("foreign", "someone-elses"), "forbidden_origin"),
        (to("internal", "__consumer_offsets"), "forbidden_origin"),
        (to("compacted", &compacted), "forbidden_origin"),
        (to("tier", &deployment.entry), "forbidden_origin"),
        (to("dead letters", &deployment.dead_letters), "forbidden_origin"),
        (to("shared dead letters", &deployment.shared_dead_letters), "forbidden_origin"),
        (to("missing", &missing), "undeliverable"),
    ];
    let bad = own.iter().chain(&shared).map(|(record, _)| record.clone());
    let sent =
        deployment.hand_over(bad.enumerate().flat_map(|(n, bad)| [bad.on(0), deployment.failure(n).on(0)]));

    let neighbours = deployment.delivered(own.len() + shared.len());
    neighbours.iter().for_each(|record| record.assert_on_time(find(&sent, record.id()), 1000));
    for (topic, cases) in
        [(&deployment.dead_letters, &own[..]), (&deployment.shared_dead_letters, &shared[..])]
    {
        let dead = deployment.kafka.read(topic);
        assert_eq!(dead.len(), cases.len());
        for (record, cause) in cases {
            let dead = find(&dead, record.id());
            assert_eq!(dead.cause(), *cause, "{}", record.id());
            assert!(dead.header("dead_letter_detail").unwrap().ends_with('.'));
            assert!(dead.header("dead_letter_time").unwrap().parse::<i64>().unwrap() >= sent[0].time());
        }
    }
    assert_eq!((deployment.kafka.partitions(&missing), deployment.kafka.size(&compacted)), (0, 0));
}

#[test]
fn one_record_too_large_for_its_origin_stops_no_other() {
    // Below and above the size of the router's batches.
    for limit in [10_000, 200_000] {
        let deployment =
            Deployment::without_topics("1s").with_topics(1, &[("max.message.bytes", &limit.to_string())]);
        let _router = deployment.start();
        let big = deployment.failure("big").valued(random_bytes(limit * 5));
        deployment.hand_over(
            [deployment.failure("before"), big, deployment.failure("after")].map(|record| record.on(0)),
        );
        assert_eq!(ids(&deployment.delivered(2)), ["before", "after"]);
        let dead = deployment.kafka.read(&deployment.dead_letters);
        assert_eq!((ids(&dead), dead[0].cause()), (vec!["big"], "undeliverable"));
    }
}

#[test]
fn a_dead_letter_waits_visibly_while_no_topic_takes_it() {
    let deployment = Deployment::new("1s");
    let router = deployment.start();
    deployment.kafka.delete(&deployment.dead_letters);
    deployment.kafka.delete(&deployment.shared_dead_letters);
    let sent = deployment.hand_over([
        deployment.failure("exhausted").with("retry_count", 1).on(0),
        deployment.failure("normal").on(0),
    ]);
    deployment.kafka.expect(&deployment.origin, 1)[0].assert_on_time(&sent[1], 1000);
    router.await_log("no dead-letter topic takes this record");
    router.await_metric("overdue_seconds", &[], |overdue| overdue > 1.0);
    wait_until("status to show it", || deployment.json(&["status"])["tiers"][0]["overdue"] == 1);

    deployment.kafka.create(&deployment.shared_dead_letters, 1, &[]);
    deployment.await_drained();
    let dead = deployment.kafka.read(&deployment.shared_dead_letters);
    assert_eq!(
        (ids(&dead), dead[0].cause(), dead[0].header("retry_hop")),
        (vec!["exhausted"], "exhausted", None)
    );
    router.await_metric("overdue_seconds", &[], |overdue| overdue == 0.0);
}

#[test]
fn an_origin_that_appears_within_the_grace_gets_its_record_with_no_retry_used() {
    let deployment = Deployment::new("1s");
    let router = deployment.start();
    let late = deployment.topic("late");
    deployment.hand_over([Record::keyed("patient").with("origin_topic", &late)]);
    router.await_metric("records_total", &["deferred"], |deferred| deferred > 0.0);
    deployment.kafka.create(&late, 1, &[]);
    assert_eq!(deployment.kafka.expect(&late, 1)[0].header("retry_count"), Some("1"));
}

#[test]
fn a_record_with_too_many_headers_is_a_dead_letter_that_names_the_limit() {
    let deployment = Deployment::new("500ms 2s");
    let _router = deployment.start();
    let with = |key: &str, count: usize| {
        let mut record = deployment.failure(key).with("retry_count", 1);
        record.headers.resize(count, (b"h".to_vec(), None));
        record
    };
    deployment.hand_over([with("most", 99_980), with("too many", 99_981), with("far too many", 99_999)]);
    assert!(deployment.delivered(1)[0].headers.len() > 99_980);
    let dead = deployment.kafka.read(&deployment.dead_letters);
    assert_eq!(sorted_ids(&dead), ["far too many", "too many"]);
    assert!(
        find(&dead, "too many").header("dead_letter_detail").unwrap().contains("more than 99980 headers")
    );
}
