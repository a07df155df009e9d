//! Records return when they are due, where they belong, and unchanged.

use crate::support::*;

/// The one codec that every client reads.
const GZIP: u8 = 1;

#[test]
fn failures_and_scheduled_records_return_when_due() {
    let deployment = Deployment::new("1s 4s 8s");
    let _router = deployment.start();
    let at = now_ms() + 6500;
    let sent = deployment.hand_over([
        deployment.failure("first"),
        deployment.failure("third").with("retry_count", 2),
        deployment.failure("own delay").with("retry_after", 3),
        deployment.scheduled("between tiers", 5300),
        deployment.scheduled("beyond the table", 11_000),
        deployment.failure("level").with("delay_level", 2),
        deployment.failure("at").with("deliver_at", at),
    ]);
    let arrived = deployment.delivered(sent.len());
    let expected = [
        (1000, Some("1")),
        (8000, Some("3")),
        (3000, Some("1")),
        (5300, None),
        (11_000, None),
        (4000, None),
        (at - sent[6].time(), None),
    ];
    for (sent, (delay, count)) in sent.iter().zip(expected) {
        let record = find(&arrived, sent.id());
        record.assert_on_time(sent, delay);
        assert_eq!(
            (record.header("retry_count"), record.header("retry_origin")),
            (count, Some(&*deployment.origin))
        );
    }
    assert_eq!(arrived.len(), sent.len());
}

#[test]
fn most_records_are_late_by_far_less_than_the_bound_on_each() {
    let deployment = Deployment::new("1s 3s");
    let _router = deployment.start();
    // Spread over seconds, so that one stall of the machine does not move the median.
    let sent = deployment.hand_over((0..100).map(|n| deployment.scheduled(n, n * 53)));
    let arrived = deployment.delivered(sent.len());
    let mut late: Vec<i64> =
        sent.iter().zip(0..).map(|(sent, n)| find(&arrived, sent.id()).lateness_ms(sent, n * 53)).collect();
    late.sort_unstable();
    assert!(late[0] >= 0 && late[50] < ON_TIME_MS / 10, "{late:?}");
}

#[test]
fn a_short_delay_does_not_wait_behind_a_longer_one() {
    let deployment = Deployment::new("5s");
    let _router = deployment.start();
    let sent = deployment
        .hand_over([deployment.scheduled("slow", 4000).on(0), deployment.scheduled("quick", 1000).on(0)]);
    let arrived = deployment.delivered(2);
    assert_eq!(ids(&arrived), ["quick", "slow"]);
    arrived[0].assert_on_time(&sent[1], 1000);
    arrived[1].assert_on_time(&sent[0], 4000);
}

#[test]
fn failures_of_one_level_and_partition_keep_their_order() {
    let deployment = Deployment::new("1s 3s");
    let _router = deployment.start();
    let failure = |n| deployment.failure(n).with("retry_count", 1).with("origin_partition", 2).on(1);
    let sent = deployment.hand_over((0..3000).map(failure));
    assert_eq!(ids(&deployment.delivered(sent.len())), ids(&sent));
}

#[test]
fn an_old_timestamp_waits_its_full_delay_and_leaves_with_a_current_one() {
    let deployment =
        Deployment::without_topics("2s").with_topics(1, &[("message.timestamp.type", "CreateTime")]);
    let _router = deployment.start();
    let month_ago = now_ms() - 30 * 86_400_000;
    let sent = deployment.hand_over([Record { timestamp: Some(month_ago), ..deployment.failure("old") }]);
    assert!(sent[0].time() > month_ago + 86_400_000);
    deployment.delivered(1)[0].assert_on_time(&sent[0], 2000);
}

#[test]
fn nulls_and_strange_bytes_come_through_delivery_and_dead_lettering() {
    let deployment = Deployment::new("500ms 1s");
    let _router = deployment.start();
    let shapes = [None, Some(vec![]), Some(vec![0xff, 0])];
    let mut own: Headers = shapes.iter().map(|value| (b"repeated".to_vec(), value.clone())).collect();
    own.extend([(b"\xff\xfe".to_vec(), Some(b"x".to_vec())), (vec![], None)]);
    let mut sent = Vec::new();
    for (key, value) in
        shapes.iter().flat_map(|key| shapes.iter().map(move |value| (key.clone(), value.clone())))
    {
        let record = Record { key, value, headers: own.clone(), ..Record::default() };
        sent.push(record.with("origin_topic", &deployment.origin).with("business_id", sent.len()));
    }
    deployment.hand_over(
        sent.iter().flat_map(|record| [1, 2].map(|count| record.clone().with("retry_count", count))),
    );
    for topic in [&deployment.origin, &deployment.dead_letters] {
        for record in deployment.kafka.expect(topic, sent.len()) {
            let original = &sent[record.header("business_id").unwrap().parse::<usize>().unwrap()];
            assert_eq!((&record.key, &record.value), (&original.key, &original.value));
            assert_eq!(record.headers[..original.headers.len()], original.headers);
        }
    }
}

#[test]
fn a_record_returns_to_its_partition_or_else_the_one_its_key_hashes_to() {
    let deployment = Deployment::without_topics("500ms");
    deployment.kafka.create(&deployment.origin, 12, &[]);
    deployment.kafka.create(&deployment.dead_letters, 1, &[]);
    let _router = deployment.start();
    let hashed = deployment.writer.write(&deployment.origin, (0..100).map(Record::keyed));
    deployment.hand_over(
        (0..100).map(|n| deployment.failure(n).with("origin_partition", if n < 50 { 11 } else { 12 })),
    );
    deployment.hand_over([deployment.failure("dead").with("origin_partition", 11).with("retryable", false)]);
    for record in deployment.delivered(200).iter().filter(|record| record.header("retry_count").is_some()) {
        let number: usize = record.id().parse().unwrap();
        assert_eq!(record.partition, if number < 50 { Some(11) } else { hashed[number].partition });
    }
    assert_eq!(ids(&deployment.kafka.read(&deployment.dead_letters)), ["dead"]);
}

#[test]
fn an_origin_that_is_made_or_grown_under_a_running_router_is_used() {
    let deployment = Deployment::new("2s");
    let _router = deployment.start();
    deployment.hand_over([deployment.failure("before")]);
    deployment.delivered(1);
    let late = deployment.topic("late");
    deployment.kafka.create(&late, 1, &[]);
    deployment.kafka.grow(&deployment.origin, 8);
    deployment.hand_over([
        deployment.failure("grown").with("origin_partition", 7),
        Record::keyed("new").with("origin_topic", &late),
    ]);
    assert_eq!(find(&deployment.delivered(2), "grown").partition, Some(7));
    assert_eq!(ids(&deployment.kafka.read(&late)), ["new"]);
}

#[test]
fn a_record_that_fits_only_compressed_is_delivered_intact() {
    let deployment = Deployment::new("500ms 1s");
    let _router = deployment.start();
    let zeros = vec![0; 3_000_000];
    let record = deployment.failure("zeros").with("retry_count", 1).valued(zeros.clone());
    deployment.kafka.writer(&[("compression.type", "zstd")]).write(&deployment.entry, [record]);
    assert!(deployment.delivered(1)[0].value == Some(zeros));
    let partition = deployment.delivered(1)[0].partition.unwrap();
    assert_eq!(deployment.kafka.codecs(&deployment.origin, partition), [GZIP]);
}

#[test]
fn the_largest_record_that_an_origin_takes_makes_the_round_trip() {
    let deployment =
        Deployment::without_topics("500ms 1s").with_topics(1, &[("max.message.bytes", "3000000")]);
    let _router = deployment.start();
    let big =
        deployment.failure("big").valued(random_bytes(2_990_000)).with("failure_trace", "x".repeat(30_000));
    deployment.hand_over([1, 2].map(|count| big.clone().with("retry_count", count)));
    assert!(deployment.delivered(1)[0].value == big.value);
    assert!(deployment.kafka.read(&deployment.dead_letters)[0].value == big.value);
}

#[test]
fn batch_mates_that_are_too_much_together_are_all_delivered_in_order() {
    let deployment = Deployment::without_topics("1s").with_topics(1, &[("max.message.bytes", "20000")]);
    let _router = deployment.start();
    let sent = deployment.hand_over((0..500).map(|n| deployment.failure(n).valued(random_bytes(1000)).on(0)));
    assert_eq!(ids(&deployment.delivered(500)), ids(&sent));
    assert!(deployment.kafka.codecs(&deployment.origin, 0).iter().all(|&codec| codec <= GZIP));
    assert_eq!(deployment.kafka.size(&deployment.dead_letters), 0);
}

#[test]
fn headers_stay_the_same_size_round_after_round() {
    let deployment = Deployment::new("100ms");
    let _router = deployment.start();
    let (mut record, mut sizes) = (Record::keyed("again"), Vec::new());
    for round in 1..=50 {
        let failed =
            record.with("origin_topic", &deployment.origin).with("failure_reason", "x".repeat(10_000));
        deployment.hand_over([Record { partition: None, timestamp: None, ..failed.with("retry_count", 0) }]);
        record = deployment.kafka.expect(&deployment.origin, round).pop().unwrap();
        sizes.push(
            record
                .headers
                .iter()
                .map(|(name, value)| name.len() + value.as_ref().unwrap().len())
                .sum::<usize>(),
        );
    }
    assert!(sizes == [sizes[0]; 50] && sizes[0] < 1300, "{sizes:?}");
}

#[test]
fn a_failure_with_only_a_frameworks_headers_returns_to_the_topic_that_they_name() {
    let deployment = Deployment::new("1s");
    let _router = deployment.start();
    let names = [
        "kafka_dlt-original-topic",
        "x-original-topic",
        "__connect.errors.topic",
        "__streams.errors.topic",
        "dead-letter-topic",
    ];
    let sent = deployment.hand_over(names.map(|name| Record::keyed(name).with(name, &deployment.origin)));
    let arrived = deployment.delivered(names.len());
    for (sent, name) in sent.iter().zip(names) {
        let record = find(&arrived, name);
        record.assert_on_time(sent, 1000);
        assert_eq!((record.header("retry_count"), record.header(name)), (Some("1"), None));
    }
}

#[test]
fn a_backlog_larger_than_memory_is_paused_and_still_on_time() {
    let deployment = Deployment::new("1s 15s");
    deployment.configure("memory = \"1MiB\"");
    let router = deployment.start();
    let mut sent = Vec::new();
    for batch in 0..20 {
        let failure =
            |n| deployment.failure(batch * 100 + n).with("retry_count", 1).valued(random_bytes(2000));
        sent.extend(deployment.hand_over((0..100).map(failure)));
        router.await_metric("records_total", &["hopped"], |hopped| hopped >= (batch - 3) as f64 * 100.0);
        assert!(router.metric("held_bytes", &[]) <= (1 << 20) as f64);
    }
    router.await_metric("partitions", &["paused", &deployment.tier("15s")], |paused| paused == 3.0);
    let arrived = deployment.delivered(sent.len());
    assert_eq!(arrived.len(), sent.len());
    arrived
        .iter()
        .for_each(|record| record.assert_on_time(&sent[record.id().parse::<usize>().unwrap()], 15_000));
}

#[test]
fn a_glob_never_matches_the_topics_of_another_prefix() {
    let deployment = Deployment::new("500ms");
    let other = deployment.topic("other");
    let text = deployment.configuration(&deployment.levels, TIMERS);
    std::fs::write(
        &deployment.file,
        text.replace(&format!("prefix = {:?}", deployment.id), &format!("prefix = {other:?}")),
    )
    .unwrap();
    assert_eq!(deployment.cli(&["setup"]).code, 0);
    deployment.configure("");
    let lookalike = deployment.topic("metrics_5m");
    deployment.kafka.create(&lookalike, 1, &[]);

    let _router = deployment.start();
    let topics = ["500ms", "timers", "dlq"].map(|suffix| format!("{other}_{suffix}"));
    deployment.hand_over(
        topics.iter().chain([&lookalike]).map(|topic| Record::keyed(topic).with("origin_topic", topic)),
    );
    let dead = deployment.kafka.expect(&deployment.shared_dead_letters, 3);
    assert!(
        dead.iter().all(|record| record.header("dead_letter_detail").unwrap().contains("another prefix"))
    );
    deployment.kafka.expect(&lookalike, 1);
}
