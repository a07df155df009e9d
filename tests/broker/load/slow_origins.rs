//! An origin that answers slowly, over the same connection as a healthy one, takes neither its time nor its room.

use std::time::Duration;

use crate::support::*;

/// For some seconds, hands over `per_tenth` records of this size to the slow origin ten times a second, and one to
/// the healthy one. Returns how many were deferred.
fn healthy_is_on_time(
    guarantee: &str,
    delay_ms: u64,
    size: usize,
    per_tenth: impl Fn(usize) -> usize,
) -> f64 {
    let deployment = Deployment::new("1s");
    deployment.configure(guarantee);
    let slow = deployment.topic("slow");
    deployment.kafka.create(&slow, 3, &[]);
    let (router, proxy) = deployment.start_behind_proxy(&[]);
    // The room for deferrals matters only if the tier takes time too, as a replicated one does.
    // The router is new, so this also shows that caution leaves that room whole.
    proxy.slow_writes(&deployment.entry, Duration::from_millis(20));
    proxy.slow_writes(&slow, Duration::from_millis(delay_ms));
    let to_slow = |key: String| Record::keyed(key).with("origin_topic", &slow).valued(vec![7; size]).on(0);
    let mut slow_sent = deployment.hand_over([to_slow("first".to_owned())]);
    router.await_metric("records_total", &[&slow], |delivered| delivered > 0.0);

    let mut sent = Vec::new();
    at_rate(10.0, |n, _| {
        slow_sent.extend(deployment.hand_over((0..per_tenth(n)).map(|it| to_slow(format!("{n}-{it}")))));
        sent.extend(deployment.hand_over([deployment.failure(n).on(0)]));
        n < 49
    });
    let arrived = deployment.kafka.expect(&deployment.origin, 50);
    sent.iter().for_each(|sent| find(&arrived, sent.id()).assert_on_time(sent, 1000));
    proxy.slow_writes(&slow, Duration::ZERO);
    deployment.await_drained();
    assert_eq!(sorted_ids(&deployment.kafka.read(&slow)), sorted_ids(&slow_sent));
    router.metric("records_total", &["deferred"])
}

#[test]
fn a_slow_origin_with_much_to_take_has_its_records_deferred() {
    assert!(healthy_is_on_time("", 800, 30_000, |_| 15) > 0.0);
}

#[test]
fn a_slow_origin_has_transactions_of_its_own() {
    assert_eq!(healthy_is_on_time(EXACTLY_ONCE, 3500, 100, |n| usize::from(n % 5 == 0)), 0.0);
}
