//! Hops, commits, pauses and timers, as a router left them when it was stopped.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fixtures::*;
use super::replay::replay;
use super::topic_id::topic_id;
use crate::support::*;

/// The release's configuration and state, with empty origins and no router.
fn restored() -> Deployment {
    let deployment = Deployment::without_topics("5s 30s");
    let brokers = format!("kafka.bootstrap.servers = {:?}\n", deployment.brokers);
    std::fs::write(&deployment.file, brokers + &renamed("levels.toml", &deployment)).unwrap();
    for origin in ["orders", "emails", "texts", "missing"] {
        deployment.kafka.create(&deployment.topic(origin), 3, &[]);
    }
    deployment.setup();
    for topic in [deployment.timers(), format!("{}_state", deployment.timers())] {
        wait_until("the timers' topics", || deployment.kafka.partitions(&topic) > 0);
    }

    // The timers' position holds only for the topic whose id it has.
    let records = renamed("router-records.jsonl", &deployment);
    let position = json_lines(&records).into_iter().find(|line| line["key"] == "position").unwrap();
    let position: Value = serde_json::from_str(text(&position, "value")).unwrap();
    let records = records.replace(text(&position, "topic_id"), &topic_id(&deployment, &deployment.timers()));
    replay(&deployment, &json_lines(&records), &json_lines(&renamed("router-commits.jsonl", &deployment)));
    deployment
}

#[test]
fn unfinished_records_and_live_timers_are_delivered_intact_and_no_others() {
    let deployment = restored();
    let timers = json_lines(&renamed("router-timers.jsonl", &deployment));
    assert_includes(&deployment.json(&["timers", "list"])["timers"], &timers.into());
    assert_eq!(deployment.cli(&["resume", &deployment.topic("emails")]).code, 0);

    let _router = deployment.start();
    deployment.await_drained();
    let delivered = json_lines(&renamed("router-delivered.jsonl", &deployment));
    let mut topics: BTreeSet<&str> = delivered.iter().map(|line| text(line, "topic")).collect();
    topics.insert(&deployment.dead_letters);
    for topic in topics {
        let (mut found, mut expected) = (deployment.kafka.read(topic), records_of(topic, &delivered));
        // All are overdue, so they race.
        found.sort_by_key(|record| record.key.clone());
        expected.sort_by_key(|record| record.key.clone());
        assert_intact(&found, &expected);
    }
}

#[test]
fn a_paused_origin_stays_paused_and_a_resumed_one_does_not() {
    let deployment = restored();
    let pauses = json_lines(&renamed("router-pauses.jsonl", &deployment));
    assert_includes(&deployment.json(&["status"])["paused"], &pauses.into());

    let (tier, paused) = (deployment.tier("30s"), deployment.topic("emails"));
    let held = find(&deployment.kafka.read(&tier), "paused").clone();
    let _router = deployment.start();
    wait_until("the router to move the held record on", || {
        let commit = deployment.kafka.committed(&tier, held.partition.unwrap());
        commit.is_some_and(|(offset, _)| offset > held.offset)
    });
    assert_eq!(deployment.kafka.expect(&deployment.held(), 1)[0].id(), "paused");
    assert_eq!(deployment.kafka.size(&paused), 0);
    deployment.kafka.expect(&deployment.origin, 1);
}
