//! Brokers that leave, or take connections and answer nothing. Each freeze must outlast a broker's session, so these are slow.

use std::time::Duration;

use super::*;

/// Returns another broker's address, once Kafka has moved the leaders.
fn remove_coordinator<'a>(own: &'a OwnCluster, group: &str, broker: i32, signal: &str) -> &'a str {
    let other = own.cluster.brokers.split(',').nth(broker as usize % 3).unwrap();
    own.cluster.signal(signal, broker);
    // A new client each time, which has only the broker that it starts with.
    wait_until("the leaders to move", || Kafka::at(other, &[]).coordinator(group) != broker);
    other
}

#[test]
fn with_one_broker_of_three_frozen_routers_flow_soon_after_kafka_has_moved_its_leaders() {
    let own = OwnCluster::up(3, "", &[]);
    let kinds = [("", &[][..]), (EXACTLY_ONCE, &[]), ("", &NAMED), (EXACTLY_ONCE, &NAMED)];
    let runs = kinds.map(|(guarantee, flags)| {
        let deployment = own.deployment("1s").with_topics(3, &[]);
        deployment.configure(guarantee);
        let router = deployment.spawn_with(flags).ready();
        deployment.hand_over((0..30).map(|n| deployment.failure(format!("warm {n}"))));
        deployment.delivered(30);
        (deployment, router)
    });
    for (deployment, _) in &runs {
        deployment.hand_over((0..300).map(|n| deployment.scheduled(n, n * 100)));
    }
    let (kafka, entry) = (&runs[0].0.kafka, &runs[0].0.entry);
    let frozen = kafka.coordinator(entry);
    let loses_coordinator = runs.each_ref().map(|(it, _)| kafka.coordinator(&it.entry) == frozen);
    let other = remove_coordinator(&own, entry, frozen, "STOP");
    let recovered = now_ms();

    let kafka = Kafka::at(other, &[]);
    let writer = kafka.writer(&[]);
    let sent = runs.each_ref().map(|(deployment, _)| {
        let probes = (0..9)
            .map(|n| deployment.scheduled(format!("probe {n}"), 0).with("origin_partition", n / 3).on(n % 3));
        writer.write(&deployment.entry, probes)
    });
    for (index, ((deployment, _), sent)) in runs.iter().zip(sent).enumerate() {
        let arrived =
            kafka.read_until(&deployment.origin, |all, _| ids(&sent).iter().all(|id| ids(all).contains(id)));
        let last = sent.iter().map(|sent| find(&arrived, sent.id()).time()).max().unwrap();
        let (kind, lost, took) = (kinds[index], loses_coordinator[index], last - recovered);
        println!(
            "{kind:?}, coordinator frozen: {lost}; every partition flowed {took} ms after Kafka's recovery"
        );
        // docs/guarantees.md lists the waits that remain. A client that stays on the frozen broker takes a minute.
        assert!(took < 30_000);
    }
}

#[test]
fn a_producer_that_was_idle_while_its_groups_coordinator_left_fails_no_transaction() {
    let own = OwnCluster::up(3, "", &[]);
    // This origin's records go alone, so their producer has no other work.
    let mut deployment = own.deployment("1s").with_topics(3, &[("max.message.bytes", "50000")]);
    // The first commit makes the topic that decides the coordinator.
    deployment.kafka.commit(&deployment.entry, 0, 0, b"");
    let coordinator = deployment.kafka.coordinator(&deployment.entry);
    // New producers must also do without the router's only bootstrap server.
    let bootstrap = own.cluster.brokers.split(',').nth(coordinator as usize - 1).unwrap();
    deployment.configure(EXACTLY_ONCE);
    let router = deployment.spawn_with(&[NAMED, ["--brokers", bootstrap]].concat()).ready();
    deployment.hand_over([deployment.scheduled("before", 0)]);
    deployment.delivered(1);
    let other = remove_coordinator(&own, &deployment.entry, coordinator, "TERM");
    router.await_log("replacing the producers");
    // An idle router renews its lease every 2 s. After four, its other producers have got over it.
    let committed = router.metric("transactions_total", &["committed"]);
    router.await_metric("transactions_total", &["committed"], |count| count >= committed + 4.0);
    let failed = router.metric("transactions_total", &["failed"]);

    deployment.kafka = Kafka::at(other, &[]);
    deployment.writer = deployment.kafka.writer(&[]);
    deployment.hand_over([deployment.scheduled("after", 0)]);
    assert_eq!(sorted_ids(&deployment.delivered(2)), ["after", "before"]);
    assert_eq!(router.metric("transactions_total", &["failed"]), failed, "{}", router.log());
}

/// `OUTAGES=100` makes it the long run, with `cargo test`: nextest would stop it after 6 minutes.
#[test]
fn threads_and_descriptors_stay_flat_over_outages() {
    // Kafka 4.4.0 can leave a transaction open for good when its only broker thaws (KAFKA-20734).
    let own = OwnCluster::up(1, "", &[("KAFKA_VERSION", "3.9.2")]);
    let mut deployment = own.deployment("1s").with_topics(3, &[]);
    deployment.configure(EXACTLY_ONCE);
    let mut router = deployment.start();
    let (outages, mut first) = (std::env::var("OUTAGES").map_or(4, |count| count.parse().unwrap()), None);
    for outage in 1..=outages {
        deployment.hand_over((0..200).map(|n| deployment.scheduled(format!("{outage}-{n}"), n * 10)));
        wait_until("deliveries", || {
            router.metric("records_total", &["delivered"]) > (outage * 200 - 190) as f64
        });
        own.cluster.signal("STOP", 1);
        std::thread::sleep(Duration::from_secs(12));
        own.cluster.signal("CONT", 1);
        wait_until("the router to recover", || router.metric("waiting_records", &[]) == 0.0);
        router = router.ready();
        // The test's own clients may have lost the broker.
        deployment.kafka = Kafka::at(&deployment.brokers, &[]);
        deployment.writer = deployment.kafka.writer(&[]);
        assert_eq!(deployment.delivered(outage * 200).len(), outage * 200);
        // Until it leads again and has made its clients, the count is too low.
        let last = |verb| router.log().rfind(&format!("{verb} {}", deployment.held()));
        wait_until("the router to lead the held records", || last("took") > last("gave up"));
        std::thread::sleep(Duration::from_secs(2));
        println!("after outage {outage}: {:?} threads and descriptors", router.resources());
        first.get_or_insert(router.resources());
    }
    // One producer that stays behind has four threads and six descriptors.
    let flat = || router.resources().iter().zip(first.unwrap()).all(|(&now, first)| now < first + 4);
    wait_until("replaced producers to end", flat);
}
