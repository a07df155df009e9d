//! `[[policy]]`. The test of `max_rate` under load is in `load`.

use crate::support::*;

#[test]
fn a_policy_added_while_running_keeps_delays_that_no_tier_has() {
    let deployment = Deployment::new("5s 30s");
    let (jittered, aging) = (deployment.topic("jittered"), deployment.topic("aging"));
    deployment.kafka.create(&jittered, 1, &[]);
    let router = deployment.start();
    deployment.configure(&format!(
        "[[policy]]\norigin = {:?}\nbackoff = {{ first = \"1s\", factor = 2, max = \"8s\" }}\n\
         [[policy]]\norigin = {jittered:?}\ndelays = [\"6s\"]\njitter = 0.5\n\
         [[policy]]\norigin = {aging:?}\nmax_age = \"1m\"",
        deployment.origin
    ));
    router.await_log(&format!("policy 1: none -> {}, retries 4, backoff 1s x2 up to 8s", deployment.origin));
    router.await_metric("config_reloads_total", &["applied"], |reloads| reloads > 0.0);

    let sent = deployment.hand_over((0..5).map(|made| deployment.failure(made).with("retry_count", made)));
    let scattered = deployment.hand_over((0..200).map(|n| Record::keyed(n).with("origin_topic", &jittered)));
    deployment.hand_over([Record::keyed("old")
        .with("origin_topic", &aging)
        .with("first_failure_time", now_ms() - 61_000)]);
    assert_eq!(deployment.kafka.expect(&deployment.shared_dead_letters, 1)[0].cause(), "expired");
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 1)[0].cause(), "exhausted");
    let arrived = deployment.kafka.expect(&deployment.origin, 4);
    for (made, delay) in [1000, 2000, 4000, 8000].into_iter().enumerate() {
        find(&arrived, &made.to_string()).assert_on_time(&sent[made], delay);
    }
    let arrived = deployment.kafka.expect(&jittered, 200);
    let waits: Vec<i64> =
        scattered.iter().map(|sent| find(&arrived, sent.id()).time() - sent.time()).collect();
    assert!(waits.iter().all(|wait| (6000..9000 + ON_TIME_MS).contains(wait)), "{waits:?}");
    assert!(
        !ids(&arrived).is_sorted_by_key(|id| id.parse::<u32>().unwrap()) && waits.iter().max() > Some(&8500)
    );
}

#[test]
fn each_group_gets_its_own_retries_and_its_own_dead_letter() {
    let deployment = Deployment::new("500ms 2s");
    deployment.configure(&format!(
        "[[policy]]\norigin = {:?}\nreturn_to = \"{{origin}}.{{group}}.retry\"",
        deployment.origin
    ));
    let topics = ["billing", "shipping"].map(|group| (group, format!("{}.{group}.retry", deployment.origin)));
    topics.iter().for_each(|(_, topic)| deployment.kafka.create(topic, 1, &[]));
    let _router = deployment.start();
    for (group, topic) in &topics {
        deployment
            .hand_over([deployment.failure(group).with("origin_group", group).with("origin_partition", 2)]);
        for round in 0..2 {
            let returned = deployment.kafka.expect(topic, round + 1).remove(round);
            deployment.hand_over([returned.with("origin_topic", topic)]);
        }
        assert_eq!(
            deployment.retried_at_each_level(group, topic, &[500, 2000]).header("origin_topic"),
            Some(&*deployment.origin)
        );
    }
    assert_eq!(
        (deployment.kafka.size(&deployment.origin), deployment.kafka.size(&deployment.dead_letters)),
        (0, 2)
    );
}
