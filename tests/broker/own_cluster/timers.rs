//! Timers on a broker that compacts at once, and then goes away.

use std::time::Duration;

use retry_router::client::{self, LastWill};

use super::*;

#[test]
fn the_state_shrinks_as_timers_end_and_a_last_will_is_armed_again_after_an_outage() {
    let own = OwnCluster::up(1, "log.cleaner.backoff.ms=200\nlog.cleaner.min.cleanable.ratio=0.01", &[]);
    let deployment = own.deployment("1s 1h").with_topics(3, &[]);
    let state = format!("{}_state", deployment.timers());
    let prompt = [("cleanup.policy", "compact"), ("segment.ms", "300"), ("delete.retention.ms", "300")];
    deployment.kafka.create(&state, 1, &prompt);
    deployment.configure(&[TIMERS, SHORT_SESSION].join("\n"));
    let router = deployment.start();
    deployment.set_timers((0..1000).map(|n| deployment.timer(n, n, 600_000)));
    router.await_metric("timers", &[], |live| live == 1000.0);
    deployment.set_timers((1..1000).map(|n| deployment.cancel(n)));

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (kafka, gone) =
        (client::Kafka::new(&deployment.brokers).entry_tier(&deployment.entry), deployment.topic("gone"));
    deployment.kafka.create(&gone, 1, &[]);
    let will = LastWill::arm(&kafka, "will", client::Record::new(&gone, "offline"), Duration::from_secs(3));
    let will = runtime.block_on(will).unwrap();
    wait_until("compaction", || deployment.kafka.read(&state).len() < 100);

    own.cluster.signal("KILL", 1);
    own.cluster.restart(1);
    let (router, renewals) = (router.ready(), deployment.kafka.size(&deployment.timers()));
    wait_until("the will to be renewed", || {
        deployment
            .kafka
            .read(&deployment.timers())
            .iter()
            .any(|record| record.offset >= renewals && record.header("retry_hop").is_none())
    });
    router.stop();
    let _router = deployment.start();
    wait_until("both timers", || deployment.json(&["timers", "list"])["live"] == 2);
    // It may have fired meanwhile, and does once it is dropped.
    let dropped = now_ms();
    drop(will);
    deployment.kafka.read_until(&gone, |wills, _| wills.iter().any(|will| will.time() > dropped));
    wait_until("one timer", || deployment.json(&["timers", "list"])["live"] == 1);
    assert_eq!(deployment.json(&["timers", "list"])["timers"][0]["id"], "0");
}
