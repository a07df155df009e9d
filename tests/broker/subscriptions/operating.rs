//! Where a subscription starts, what `setup` makes for it, and what the commands need of its file.

use super::*;

#[test]
fn latest_is_committed_at_once_so_that_no_later_record_or_partition_is_skipped() {
    let (deployment, service) = (Deployment::new("500ms"), Service::start(|_| 200));
    let section = deployment.subscription(&service.url, "").replace("start = 'earliest'", "");
    deployment.configure(&format!("{SHORT_SESSION}\n{section}"));
    deployment.writer.write(&deployment.origin, (0..2).map(|partition| Record::keyed("old").on(partition)));
    let router = deployment.spawn();
    router.await_log("starts at its end");
    drop(router);

    deployment.kafka.grow(&deployment.origin, 4);
    deployment
        .kafka
        .writer(&[])
        .write(&deployment.origin, (0..4).map(|n| Record::keyed(n).valued(n.to_string()).on(n)));
    let router = deployment.start();
    assert_eq!(audit(&service.await_done(4), 4, None), 0);

    // A topic that is added to a running subscription starts at its end too.
    let added = deployment.topic("added");
    deployment.kafka.create(&added, 1, &[]);
    deployment.writer.write(&added, [Record::keyed("old")]);
    deployment.configure(&format!(
        "{SHORT_SESSION}\n{}",
        section.replace("topics = [", &format!("topics = ['{added}', "))
    ));
    router.await_log("starts at its end");
    deployment.writer.write(&added, [Record::keyed(4).valued("4")]);
    assert_eq!(audit(&service.await_done(5), 5, None), 0);
}

#[test]
fn matrix_a_record_that_the_entry_tier_refuses_keeps_it_failing_until_setup_makes_room() {
    let (deployment, service) = (Deployment::new("500ms"), Service::start(|_| 422));
    let large = deployment.topic("large");
    deployment.kafka.create(&large, 1, &[("max.message.bytes", "3000000")]);
    deployment.configure(&deployment.subscription(&service.url, "").replace(&deployment.origin, &large));
    let record = Record::keyed("large").valued(random_bytes(1_500_000));
    deployment.kafka.writer(&[("message.max.bytes", "3000000")]).write(&large, [record]);
    let router = deployment.spawn();
    await_state(&router, &deployment.group(), "failing");
    wait_until("two more starts", || {
        assert_eq!(router.metric("subscription_state", &["failing"]), 1.0);
        service.calls().len() >= 3
    });
    deployment.setup();
    assert_eq!(ids(&deployment.kafka.expect(&format!("{large}.dlq"), 1)), ["large"]);
    await_state(&router, &deployment.group(), "running");
}

#[test]
fn setup_makes_its_topics_and_no_command_but_run_and_check_needs_its_secrets() {
    let (mut deployment, service) = (Deployment::without_topics("500ms"), Service::start(|_| 200));
    let more = "secret = '${SECRET}'\nheaders.x-key = '${KEY}'";
    let sections = format!("topics.create = false\n{}", deployment.subscription("${URL}", more));
    std::fs::write(
        &deployment.file,
        deployment.configuration(&deployment.levels, &sections).replace("origins = ", "# "),
    )
    .unwrap();
    deployment =
        deployment.with_topics(3, &[("cleanup.policy", "compact"), ("max.message.bytes", "2000000")]);
    let (returns, group) = (deployment.return_topic(), deployment.group());
    wait_until("the return topic", || deployment.kafka.partitions(&returns) == 1);
    let size = |topic: &str| deployment.kafka.setting(topic, "max.message.bytes").parse::<usize>().unwrap();
    assert!(2_000_000 < size(&deployment.entry) && size(&deployment.entry) < size(&returns));
    let doctor = deployment.doctor();
    assert_eq!(doctor.severity("subscription", &group), "error");
    assert_eq!(doctor.severity("compacted_origin", &deployment.origin), "not mentioned");
    assert!(deployment.cli(&["check"]).stderr.contains("which is not set"));

    deployment.kafka.delete(&returns);
    deployment.set_env(&[("URL", &service.url), ("SECRET", SECRET), ("KEY", "k")]);
    let router = deployment.start();
    router.await_log("create it with `retry-router setup`");
    deployment.setup();
    deployment.writer.write(&deployment.origin, [Record::keyed(1)]);
    service.await_done(1);
    wait_until("the call to show", || deployment.subscription_status()["calls"]["done"] == 1);
    let doctor = deployment.doctor();
    assert_eq!(["subscription", "subscription_lag"].map(|check| doctor.severity(check, &group)), ["ok"; 2]);
}
