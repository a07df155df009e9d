//! Each sample is what that framework's source writes, in its order and its encoding.

use super::*;

type Headers = Vec<(&'static str, Option<Vec<u8>>)>;

fn text(value: &str) -> Option<Vec<u8>> {
    Some(value.into())
}

/// Spring Kafka 4.2: `DeadLetterPublishingRecoverer`.
fn spring() -> Headers {
    vec![
        ("kafka_dlt-exception-fqcn", text("ListenerExecutionFailedException")),
        ("kafka_dlt-exception-cause-fqcn", text("java.io.IOException")),
        ("kafka_dlt-exception-message", text("timed out")),
        ("kafka_dlt-exception-stacktrace", text("at Orders.process")),
        ("kafka_dlt-original-topic", text("orders")),
        ("kafka_dlt-original-partition", Some(7i32.to_be_bytes().into())),
        ("kafka_dlt-original-offset", Some(12_345i64.to_be_bytes().into())),
        ("kafka_dlt-original-timestamp", Some(T0.0.to_be_bytes().into())),
        ("kafka_dlt-original-timestamp-type", text("CreateTime")),
        ("kafka_dlt-original-consumer-group", text("billing")),
    ]
}

/// Spring Cloud Stream 5.0: `KafkaMessageChannelBinder`.
fn cloud_stream() -> Headers {
    vec![
        ("x-original-topic", text("orders")),
        ("x-original-partition", Some(7i32.to_be_bytes().into())),
        ("x-original-offset", Some(12_345i64.to_be_bytes().into())),
        ("x-original-timestamp", Some(T0.0.to_be_bytes().into())),
        ("x-original-timestamp-type", text("CreateTime")),
        ("x-exception-fqcn", text("java.io.IOException")),
        ("x-exception-message", text("timed out")),
        ("x-exception-stacktrace", text("at Orders.process")),
    ]
}

/// Kafka Connect 4.3: `DeadLetterQueueReporter`.
fn connect() -> Headers {
    vec![
        ("__connect.errors.topic", text("orders")),
        ("__connect.errors.partition", text("7")),
        ("__connect.errors.offset", text("12345")),
        ("__connect.errors.connector.name", text("sink")),
        ("__connect.errors.task.id", text("0")),
        ("__connect.errors.stage", text("TASK_PUT")),
        ("__connect.errors.class.name", text("SinkTask")),
        ("__connect.errors.exception.class.name", text("java.io.IOException")),
        ("__connect.errors.exception.message", text("timed out")),
        ("__connect.errors.exception.stacktrace", text("at Orders.process")),
    ]
}

/// Kafka Streams 4.2: `ExceptionHandlerUtils`.
fn streams() -> Headers {
    vec![
        ("__streams.errors.exception", text("java.io.IOException")),
        ("__streams.errors.message", text("timed out")),
        ("__streams.errors.stacktrace", text("at Orders.process")),
        ("__streams.errors.topic", text("orders")),
        ("__streams.errors.partition", text("7")),
        ("__streams.errors.offset", text("12345")),
    ]
}

/// SmallRye Reactive Messaging 4.33: `KafkaDeadLetterQueue`.
fn smallrye() -> Headers {
    vec![
        ("dead-letter-exception-class-name", text("java.io.IOException")),
        ("dead-letter-reason", text("timed out")),
        ("dead-letter-cause-class-name", text("java.net.SocketException")),
        ("dead-letter-cause", text("reset")),
        ("dead-letter-topic", text("orders")),
        ("dead-letter-partition", text("7")),
        ("dead-letter-offset", text("12345")),
    ]
}

fn fail(mut record: Record, headers: &Headers) -> Record {
    record.extend(headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref())));
    record
}

fn blank() -> Record {
    Record::new(Some(b"k"), Some(b"v"), 0)
}

fn changed(mut headers: Headers, name: &str, value: Option<Vec<u8>>) -> Record {
    headers.iter_mut().find(|header| header.0 == name).unwrap().1 = value;
    fail(blank(), &headers)
}

#[test]
fn each_frameworks_failure_climbs_the_table_and_sheds_only_that_frameworks_headers() {
    let own = [
        ("x-request-id", "1"),
        ("dead-letter-note", "2"),
        ("kafka_dlt-mine", "3"),
        ("__connect.errors.mine", "4"),
    ];
    for headers in [spring(), cloud_stream(), connect(), streams(), smallrye()] {
        let (cluster, framework) = (Cluster::usual(), headers[0].0);
        let stale = [("origin_topic", "refunds"), ("origin_group", "stale"), ("failure_reason", "stale")];
        let mut record = with(with(blank(), &own), &stale);
        for ms in [5000, 30_000, 120_000, 600_000] {
            let arrival = cluster.follow(fail(record, &headers), ENTRY, T0, 9);
            assert_eq!((&*arrival.topic, arrival.ms), ("orders", ms), "{framework}");
            assert!(headers.iter().all(|(name, _)| arrival.header(name).is_none()), "{framework}");
            assert!(own.iter().all(|(name, value)| arrival.header(name).unwrap() == *value), "{framework}");
            record = arrival.record;
        }
        let last = cluster.follow(fail(record, &headers), ENTRY, T0, 9);
        assert_eq!(last.dead(), ("orders.dlq", "exhausted".into()));
        let said =
            ["origin_partition", "origin_offset", "failure_reason"].map(|name| last.header(name).unwrap());
        assert_eq!(said, ["7", "12345", "java.io.IOException: timed out"], "{framework}");
        let has = |suffix| headers.iter().any(|(name, _)| name.ends_with(suffix));
        assert_eq!(last.header("origin_group").as_deref(), has("group").then_some("billing"));
        assert_eq!(last.header("origin_timestamp"), has("timestamp").then(|| T0.0.to_string()));
        assert_eq!(last.header("failure_trace").as_deref(), has("trace").then_some("at Orders.process"));
    }
}

#[test]
fn of_repeated_headers_each_frameworks_newest_counts() {
    let appended = with(fail(blank(), &spring()), &[("kafka_dlt-original-topic", "refunds")]);
    let prepended = fail(with(blank(), &[("dead-letter-topic", "refunds")]), &smallrye());
    for record in [appended, prepended] {
        assert_eq!(Cluster::usual().follow(record, ENTRY, T0, 9).topic, "refunds");
    }
}

#[test]
fn a_null_message_or_an_unknown_position_is_no_fault() {
    for (record, name, value) in [
        (
            changed(connect(), "__connect.errors.exception.message", None),
            "failure_reason",
            Some("java.io.IOException"),
        ),
        (changed(streams(), "__streams.errors.partition", text("-1")), "origin_partition", None),
        (changed(streams(), "__streams.errors.offset", None), "origin_offset", None),
        (changed(spring(), "kafka_dlt-original-timestamp", Some(vec![255; 8])), "origin_timestamp", None),
    ] {
        let arrival = Cluster::usual().follow(record, ENTRY, T0, 9);
        assert_eq!((&*arrival.topic, arrival.header(name).as_deref()), ("orders", value), "{name}");
    }
}

#[test]
fn a_record_that_cannot_be_read_is_malformed_with_nothing_removed() {
    for (headers, name, value, topic) in [
        (spring(), "kafka_dlt-original-partition", Some(vec![0, 7]), "orders.dlq"),
        (cloud_stream(), "x-original-topic", text("\"orders\""), "retry_dlq"),
        (connect(), "__connect.errors.offset", text("many"), "orders.dlq"),
        (streams(), "__streams.errors.topic", None, "retry_dlq"),
        (smallrye(), "dead-letter-topic", Some(vec![255]), "retry_dlq"),
    ] {
        let (count, record) = (headers.len(), changed(headers, name, value));
        let arrival = Cluster::usual().follow(record.clone(), ENTRY, T0, 9);
        assert_eq!(arrival.dead(), (topic, "malformed".into()), "{name}");
        assert!(arrival.header("dead_letter_detail").unwrap().contains(name), "{name}");
        assert!(arrival.record.headers().take(count).eq(record.headers()), "{name}");
    }
}

#[test]
fn a_payload_that_smallrye_cannot_read_is_carried_once() {
    let mut record = blank();
    for round in ["1", "2", "3"] {
        let failed = fail(with(record, &[("deserialization-failure-value-data", round)]), &smallrye());
        let arrival = Cluster::usual().follow(failed, ENTRY, T0, 9);
        assert_eq!(arrival.header("deserialization-failure-value-data").unwrap(), round);
        record = arrival.record;
    }
}
