//! Ops change the table while routers run.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::*;

fn table(deployment: &Deployment, levels: &str, more: &str) -> String {
    deployment.configuration(&levels.split(' ').map(str::to_owned).collect::<Vec<_>>(), more)
}

fn edit(deployment: &Deployment, levels: &str, more: &str) {
    std::fs::write(&deployment.file, table(deployment, levels, more)).unwrap();
}

fn status_of(deployment: &Deployment, level: &str) -> Option<Value> {
    deployment.json(&["status"])["tiers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tier| tier["topic"] == deployment.tier(level))
        .cloned()
}

#[test]
fn a_swapped_symlink_changes_the_table_and_a_stamped_record_keeps_its_due_time() {
    let deployment = Deployment::new("1s 15s");
    // As Kubernetes mounts a ConfigMap: levels.toml -> ..data/levels.toml, ..data -> a version.
    let folder = deployment.file.parent().unwrap();
    let publish = |version: &str, levels| {
        std::fs::create_dir(folder.join(version)).unwrap();
        std::fs::write(folder.join(version).join("levels.toml"), table(&deployment, levels, "")).unwrap();
        symlink(version, folder.join("..next")).unwrap();
        std::fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
    };
    publish("..1", "1s 15s");
    std::fs::remove_file(&deployment.file).unwrap();
    symlink("..data/levels.toml", &deployment.file).unwrap();
    let router = deployment.start();
    let stamped = deployment.hand_over([deployment.failure("stamped").with("retry_count", 1)]);
    deployment.kafka.expect(&deployment.tier("15s"), 1);

    publish("..2", "1s 4s");
    router.await_log("levels: 1s 15s -> 1s 4s");
    router.await_metric("partitions", &[&deployment.tier("4s")], |count| count == 3.0);
    let fresh = deployment.hand_over([deployment.failure("fresh").with("retry_count", 1)]);
    let arrived = deployment.delivered(2);
    find(&arrived, "stamped").assert_on_time(&stamped[0], 15_000);
    find(&arrived, "fresh").assert_on_time(&fresh[0], 4000);
}

#[test]
fn a_removed_tier_is_served_across_a_restart_until_its_topic_is_deleted() {
    let deployment = Deployment::new("1s 10s");
    let removed = deployment.tier("10s");
    let router = deployment.start();
    let mut sent = deployment.hand_over([deployment.failure("waiting").with("retry_count", 1)]);
    deployment.kafka.expect(&removed, 1);
    router.stop();
    edit(&deployment, "1s 2s", "");
    let router = deployment.start();
    sent.extend(deployment.writer.write(&removed, [deployment.failure("written after")]));
    let status = status_of(&deployment, "10s").unwrap();
    assert_eq!((&status["in_table"], &status["can_be_deleted"]), (&false.into(), &false.into()));

    deployment.delivered(2).iter().for_each(|record| record.assert_on_time(find(&sent, record.id()), 10_000));
    assert_eq!(status_of(&deployment, "10s").unwrap()["can_be_deleted"], true);
    let advice = deployment.cli(&["status"]).stdout;
    assert!(advice.contains("can be deleted") && advice.contains("last written to at 20"), "{advice}");
    deployment.kafka.delete(&removed);
    router.await_metric("partitions", &[&removed], |count| count == 0.0);
    assert_eq!(status_of(&deployment, "10s"), None);
    router.ready().stop();
}

#[test]
fn a_file_that_cannot_be_applied_leaves_the_old_table_running() {
    let deployment = Deployment::new("1s");
    let router = deployment.start();
    let mut rejections = 0.0;
    let mut rejected = |says: &str| {
        rejections += 1.0;
        router.await_metric("config_reloads_total", &["rejected"], |count| count == rejections);
        router.await_log(says);
        assert_eq!((router.metric("config_rejected", &[]), router.get("/readyz").0), (1.0, 200));
    };
    edit(&deployment, "1s soon", "");
    rejected("line 1: `levels` has");
    std::fs::remove_file(&deployment.file).unwrap();
    rejected("cannot read");
    deployment.kafka.create(&deployment.tier("2s"), 1, &[("message.timestamp.type", "CreateTime")]);
    edit(&deployment, "1s 2s", "");
    rejected("message.timestamp.type=CreateTime");
    edit(&deployment, "1s 3s", "topics.replication = 3");
    rejected("needs 3 replicas");
    edit(&deployment, "1s 3s", "topics.create = false");
    rejected("create it with `retry-router setup`");
    deployment.hand_over([deployment.failure("second failure").with("retry_count", 1)]);
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 1)[0].cause(), "exhausted");

    // The file stays as it is, and is taken up once its tier exists.
    deployment.setup();
    router.await_metric("config_rejected", &[], |rejected| rejected == 0.0);
    router.await_log("levels: 1s -> 1s 3s");
}

#[test]
fn sighup_reads_the_file_and_a_key_that_needs_a_restart_says_so() {
    let deployment = Deployment::new("1s");
    let router = deployment.start();
    router.signal(Signal::SIGHUP);
    router.await_log("nothing changes");
    edit(
        &deployment,
        "1s",
        &format!("{EXACTLY_ONCE}\nmax_delay = \"1h\"\nkafka.sasl.password = \"hunter2\""),
    );
    router.await_log("keys=\"guarantee kafka.sasl.password\"");
    assert!(router.log().contains("max_delay: 30d -> 1h") && !router.log().contains("hunter2"));
    router.await_metric("config_needs_restart", &[], |needed| needed == 1.0);
    deployment.hand_over([deployment.scheduled("too far", 7_200_000), deployment.failure("usual")]);
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 1)[0].cause(), "malformed");
    assert_eq!((deployment.delivered(1).len(), router.metric("transactions_total", &[])), (1, 0.0));
}

#[test]
fn routers_that_disagree_about_the_table_lose_nothing() {
    let deployment = Deployment::new("1s 3s");
    let old = deployment.start();
    let other_file = deployment.file.with_file_name("other.toml");
    std::fs::write(&other_file, table(&deployment, "500ms 1s 2s 5s", "entry = \"1s\"")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_retry-router"));
    let new = Process::spawn(command.args(["run", "--config"]).arg(other_file)).ready();
    new.await_metric("partitions", &[&deployment.entry], |count| count > 0.0);
    let sent = deployment.hand_over((0..600).map(|n| deployment.scheduled(n, n * 20)));
    new.await_metric("records_total", &["hopped"], |hopped| hopped > 100.0);
    // The old router is left with records in tiers that its own table has never had.
    new.stop();
    let arrived = deployment.delivered(600);
    assert_eq!(sorted_ids(&arrived), sorted_ids(&sent));
    assert!(
        arrived.iter().all(|record| record.time()
            >= find(&sent, record.id()).time() + record.id().parse::<i64>().unwrap() * 20)
    );
    assert!(old.metric("records_total", &[&deployment.tier("5s")]) > 0.0);
}
