//! The producer with no spool.

use std::time::SystemTime;

use retry_router::client::{Producer, Record as Outgoing};

use super::*;

#[test]
fn records_arrive_now_later_in_their_lane_or_not_after_their_expiry() {
    let deployment = Deployment::new("500ms 2s");
    let (_router, vip) = (deployment.start(), format!("{}.vip", deployment.origin));
    deployment.kafka.create(&vip, 1, &[]);
    let record =
        |key: &str| Outgoing::new(&deployment.origin, "value").key(key).header("traceparent", "trace");
    let (started, soon) = (now_ms(), SystemTime::now() + ms(3000));
    let sending = async {
        let producer = Producer::builder(&deployment.client()).build().await?;
        producer.send(record("now").business_id("order-1")).await?;
        producer.send(Outgoing::tombstone(&deployment.origin, "null")).await?;
        let copied = record("past").header("origin_group", "another").header("retryable", "false");
        producer.send_at(copied, SystemTime::UNIX_EPOCH).await?;
        producer.send_at(record("at"), soon).await?;
        producer.send_after(record("after").lane("vip"), ms(2500)).await?;
        producer.send_after(record("expires").expires_at(soon), ms(60_000)).await
    };
    runtime().block_on(sending).unwrap();

    let (arrived, in_lane) = (deployment.delivered(4), deployment.kafka.expect(&vip, 1).remove(0));
    assert_eq!(sorted_ids(&arrived), ["at", "now", "null", "past"]);
    let entered = deployment.kafka.read(&deployment.entry);
    for (record, earliest) in [(find(&arrived, "at"), started + 3000), (&in_lane, started + 2500)] {
        let latest = find(&entered, record.id()).time() + earliest - started + ON_TIME_MS;
        assert!((earliest..latest).contains(&record.time()), "{}", record.id());
    }
    assert_eq!((in_lane.header("traceparent"), &find(&arrived, "null").value), (Some("trace"), &None));
    assert_eq!(find(&arrived, "past").header("origin_group"), None);
    let now = find(&arrived, "now");
    let as_java_would = deployment.publish([Record::keyed("now")])[0].partition;
    assert_eq!((now.header("business_id"), now.partition), (Some("order-1"), as_java_would));
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 1)[0].cause(), "expired");
}

#[test]
fn several_records_are_written_all_or_none_and_each_error_names_its_cause() {
    let deployment = Deployment::new("1s");
    let small = deployment.topic("small");
    deployment.kafka.create(&small, 1, &[("max.message.bytes", "1000")]);
    let pair = |key: &str, size| {
        [&deployment.origin, &small].map(|topic| Outgoing::new(topic, random_bytes(size)).key(key))
    };
    runtime().block_on(async {
        let producer = Producer::builder(&deployment.client()).build().await.unwrap();
        producer.send_all(pair("before", 10)).await.unwrap();
        assert!(matches!(producer.send_all(pair("neither", 5000)).await, Err(Error::Refused(text)) if text.contains(&small)));
        let (one, other) = tokio::join!(producer.send_all(pair("one", 10)), producer.send_all(pair("other", 10)));
        one.and(other).unwrap();

        let missing = deployment.topic("missing");
        assert!(matches!(producer.send(Outgoing::new(&missing, "")).await, Err(Error::Denied(text)) if text.contains(&missing)));
        assert!(matches!(producer.send(Outgoing::new("a b", "")).await, Err(Error::Invalid(_))));
        let unsafe_kafka = [("enable.idempotence", "false"), ("request.required.acks", "1")];
        for kafka in unsafe_kafka.map(|(name, value)| deployment.client().set(name, value)) {
            assert!(matches!(Producer::builder(&kafka).build().await, Err(Error::Invalid(text)) if text.contains("always")));
        }
    });
    for topic in [&deployment.origin, &small] {
        assert_eq!(sorted_ids(&deployment.kafka.expect(topic, 3)), ["before", "one", "other"]);
    }
}

#[test]
fn sends_keep_to_the_rate_with_a_spool_or_without() {
    let deployment = Deployment::new("1s");
    for spooled in [false, true] {
        let builder = Producer::builder(&deployment.client()).rate_limit(50);
        let builder =
            if spooled { builder.spool(deployment.file.with_file_name("spool"), 1 << 20) } else { builder };
        let started = now_ms();
        runtime().block_on(async {
            let producer = builder.build().await.unwrap();
            let sends = (0..100).map(|_| producer.send(Outgoing::new(&deployment.origin, "value")));
            futures_util::future::try_join_all(sends).await.unwrap();
            producer.flush().await;
        });
        assert!(now_ms() - started >= 1950);
    }
    assert_eq!(deployment.kafka.size(&deployment.origin), 200);
}

#[test]
fn cancelled_sends_use_up_none_of_the_rate() {
    let deployment = Deployment::new("1s");
    runtime().block_on(async {
        let producer = Producer::builder(&deployment.client()).rate_limit(1).build().await.unwrap();
        let send = || producer.send(Outgoing::new(&deployment.origin, "value"));
        (0..1000).for_each(|_| drop(futures_util::FutureExt::now_or_never(send())));
        tokio::time::timeout(ms(90_000), send()).await.unwrap().unwrap();
    });
}
