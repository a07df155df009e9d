//! Outcomes, commits, rebalances, and groups that share a topic.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[test]
fn each_outcome_takes_its_way_through_the_router() {
    let deployment = Deployment::new("500ms 1s");
    let (_router, calls) = (deployment.start(), Calls::default());
    let keys = ["done", "error", "later", "reject", "panic", "slow"];
    let sent = deployment.publish(keys.map(|key| Record::keyed(key).with("traceparent", TRACE).on(2)));
    deployment.publish([Record::keyed("expired").with("expires_at", now_ms() - 1000)]);
    let consumer = calls.run(deployment.consumer().timeout(ms(300)), async |call| match &*call.key {
        "error" => Ok("x".parse::<u8>().map(drop)?),
        "later" if call.retry_count == 0 => Err(Failure::retry_after(ms(2500), "busy")),
        "reject" => Err(Failure::reject("no such account")),
        "panic" => panic!("on purpose"),
        "slow" => std::future::pending().await,
        _ => Ok(()),
    });

    let dead = deployment.kafka.expect(&deployment.dead_letters, 5);
    for (key, cause, reason, tries) in [
        ("error", "exhausted", "invalid digit found in string", 3),
        ("panic", "exhausted", "the handler panicked: on purpose", 3),
        ("slow", "exhausted", "the handler timed out: 300ms", 3),
        ("reject", "rejected", "no such account", 1),
        ("expired", "expired", "expired before it was handled", 0),
    ] {
        let letter = find(&dead, key);
        assert_eq!((letter.cause(), letter.header("failure_reason")), (cause, Some(reason)));
        assert!(calls.of(key).iter().map(|call| call.retry_count).eq(0..tries), "{key}");
    }
    let place = ["origin_topic", "origin_group", "origin_partition", "origin_offset", "origin_timestamp"];
    assert_eq!(
        place.map(|name| find(&dead, "reject").header(name).unwrap()),
        [&*deployment.origin, &deployment.origin, "2", "3", &sent[3].time().to_string()]
    );
    assert_eq!(find(&dead, "error").header("traceparent"), Some(TRACE));
    let later = wait_for("the retry", || Some(calls.of("later")).filter(|calls| calls.len() == 2));
    assert!(later[1].ms - later[0].ms >= 2499);
    consumer.stop();
    deployment.await_committed();
    assert_eq!(calls.of("done").len(), 1);
}

#[test]
fn the_commit_waits_for_an_unfinished_record_and_the_next_owner_repeats_only_that() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    deployment.publish((0..100).map(|n| Record::keyed(n).on(0)));
    let first = calls.run(deployment.consumer().timeout(ms(600_000)), async |call| match &*call.key {
        "40" => std::future::pending().await,
        _ => Ok(()),
    });
    calls.expect(100);
    // Commits go in turn, so one that has this record has all that finished before it.
    deployment.publish([Record::keyed("marker").on(1)]);
    wait_until("a commit", || deployment.offset(1) == 1);
    assert_eq!(deployment.offset(0), 40);
    drop(first);

    let second = calls.run(deployment.consumer(), async |_| Ok(()));
    deployment.await_committed();
    second.stop();
    assert_eq!(calls.all()[101..].iter().map(|call| &*call.key).collect::<Vec<_>>(), ["40"]);
}

#[test]
fn a_hand_over_that_is_refused_stops_the_consumer_with_the_record_uncommitted() {
    let deployment = Deployment::without_topics("1s");
    deployment.kafka.create(&deployment.origin, 1, &[]);
    deployment.publish([Record::keyed("good"), Record::keyed("bad").valued(random_bytes(5000))]);
    let run = || {
        Calls::default().run(
            deployment.consumer(),
            async |call| if call.key == "bad" { Err("no".into()) } else { Ok(()) },
        )
    };
    assert!(matches!(run().error(), Error::Denied(text) if text.contains(&deployment.entry)));
    deployment.kafka.create(&deployment.entry, 1, &[("max.message.bytes", "1000")]);
    assert!(matches!(run().error(), Error::Refused(text) if text.contains("offset 1) stays uncommitted")));
    assert_eq!(deployment.offset(0), 1);
}

#[test]
fn a_mistake_in_the_settings_is_an_error_that_names_it() {
    let deployment = Deployment::without_topics("1s");
    let with = |name, value| Consumer::new(&deployment.client().set(name, value), "group", ["topic"]);
    for (consumer, says) in [
        (deployment.consumer(), &*deployment.origin),
        (deployment.consumer().concurrency(0), "concurrency"),
        (deployment.consumer().rate_limit(0), "rate_limit"),
        (deployment.consumer().lower_share(f64::NAN), "lower_share"),
        (deployment.consumer().timeout(Duration::MAX), "over 6 h"),
        (deployment.consumer().return_to("{origin}"), "named twice"),
        (deployment.consumer().return_to("{topic}.retry"), "not a topic name"),
        (with("acks", "1"), "acks is always all"),
        (with("enable.auto.commit", "true"), "enable.auto.commit is always false"),
        (with("sasl.pasword", "hunter2"), "sasl.pasword"),
    ] {
        let error = Calls::default().run(consumer, async |_| Ok(())).error().to_string();
        assert!(error.contains(says) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn calls_run_together_up_to_the_limit_and_a_rebalance_or_a_stop_repeats_none() {
    for protocol in ["classic", "consumer"] {
        let (deployment, calls) = (Deployment::new("1s"), Calls::default());
        let start = || {
            let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
            let seen = most.clone();
            let consumer = Consumer::new(
                &deployment.client().set("group.protocol", protocol),
                &deployment.origin,
                [&deployment.origin],
            );
            let consumer = calls.run(consumer.concurrency(8), move |_| {
                let running = running.clone();
                most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                async move {
                    tokio::time::sleep(ms(fastrand::u64(..40))).await;
                    running.fetch_sub(1, SeqCst);
                    Ok(())
                }
            });
            (consumer, seen)
        };
        let mut sent = 0;
        let mut feed_until = |most: &AtomicUsize| {
            wait_until("eight calls at once", || {
                sent += deployment.publish((sent..sent + 30).map(Record::keyed)).len();
                most.load(SeqCst) >= 8
            })
        };
        let (first, first_most) = start();
        feed_until(&first_most);
        let (second, second_most) = start();
        feed_until(&second_most);
        first.stop();
        deployment.await_committed();
        second.stop();
        let keys: HashSet<String> = calls.all().into_iter().map(|call| call.key).collect();
        assert_eq!((keys.len(), calls.all().len()), (sent, sent));
        assert_eq!([first_most.load(SeqCst), second_most.load(SeqCst)], [8, 8]);
    }
}

#[test]
fn two_failing_groups_each_handle_only_their_own_retries_on_the_topic_or_their_return_topics() {
    for return_to in [None, Some("{origin}.{group}.retry")] {
        let deployment = Deployment::new("500ms 1s");
        deployment.configure(&return_to.map_or(String::new(), |to| {
            format!("[[policy]]\norigin = {:?}\nreturn_to = {to:?}", deployment.origin)
        }));
        let groups = ["billing", "shipping"].map(|name| deployment.topic(name));
        groups.iter().for_each(|group| {
            deployment.kafka.create(&format!("{}.{group}.retry", deployment.origin), 1, &[])
        });
        let _router = deployment.start();
        let running = groups.map(|group| {
            let (calls, consumer) =
                (Calls::default(), Consumer::new(&deployment.client(), group, [&deployment.origin]));
            let consumer = return_to.into_iter().fold(consumer, Consumer::return_to);
            (calls.run(consumer, async |_| Err("always".into())), calls)
        });
        // With what an application upstream passed on from its own retries.
        let record = Record::keyed("bad").with("retry_origin", "upstream").with("origin_group", "theirs");
        let record = record.with("retry_count", 2).with("deliver_after", "1h").with("retryable", false);
        deployment.publish([record.with("kafka_dlt-original-topic", "upstream")]);

        let dead = deployment.kafka.expect(&deployment.dead_letters, 2);
        assert!(dead.len() == 2 && dead[0].header("origin_group") != dead[1].header("origin_group"));
        assert_eq!(deployment.kafka.size(&deployment.origin), if return_to.is_some() { 1 } else { 5 });
        for (consumer, calls) in running {
            consumer.stop();
            assert!(
                calls
                    .all()
                    .iter()
                    .map(|call| (&call.topic, call.retry_count))
                    .eq((0..3).map(|n| (&deployment.origin, n)))
            );
        }
    }
}

#[test]
fn metrics_and_spans_describe_each_call() {
    let deployment = Deployment::new("1s");
    deployment.publish([Record::keyed("bad").with("traceparent", TRACE).on(0), Record::keyed("good").on(0)]);
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let log = tempfile::NamedTempFile::new().unwrap();
    // For the whole process, because under `cargo test` other tests' threads would switch off a local one's spans.
    tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).init();
    tracing::callsite::rebuild_interest_cache();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let last = tokio::sync::Notify::new();
    let consumer = deployment.consumer().concurrency(1).circuit_breaker(5, ms(1));
    let enough = async { tokio::time::timeout(ms(90_000), last.notified()).await };
    let running = consumer.run_until(enough, async |message| {
        tracing::info!("working");
        message.key().filter(|&key| key == b"good").ok_or("it is bad")?;
        last.notify_one();
        Ok(())
    });
    runtime().block_on(running).unwrap();

    let (scrape, origin) = (recorder.handle().render(), &deployment.origin);
    for series in [
        format!(r#"retry_client_handled_total{{group="{origin}",topic="{origin}",outcome="done"}} 1"#),
        format!(r#"retry_client_handled_total{{group="{origin}",topic="{origin}",outcome="retried"}} 1"#),
        format!(r#"retry_client_handler_seconds_count{{group="{origin}",topic="{origin}"}} 2"#),
        format!(r#"retry_client_breaker_open{{group="{origin}"}} 0"#),
    ] {
        assert!(scrape.contains(&series), "{series} is not in {scrape}");
    }
    let log = std::fs::read_to_string(log).unwrap();
    let span = format!("topic=\"{origin}\" partition=0 offset=0 retry_count=0 traceparent={TRACE}}}");
    assert!(log.lines().any(|line| line.contains(&span) && line.ends_with("working")), "{log}");
}
