//! One origin's flood, and a busy entry tier's fetches.

use crate::support::*;

#[test]
fn a_quiet_origin_does_not_wait_for_a_flood_ahead_of_it_that_fills_memory() {
    for guarantee in ["", EXACTLY_ONCE] {
        let deployment = Deployment::new("10m");
        deployment.configure(&format!("memory = \"1MiB\"\n{guarantee}"));
        let flooded = deployment.topic("flooded");
        deployment.kafka.create(&flooded, 3, &[]);
        let router = deployment.start();
        let flood = (0..10_000).map(|n| deployment.failure(n).with("origin_topic", &flooded));
        deployment.hand_over(flood);
        // The flood stays for ten minutes, so these can arrive only by passing it.
        let sent = deployment.hand_over((0..30).map(|n| deployment.scheduled(n, 500)));
        assert_eq!(sorted_ids(&deployment.kafka.expect(&deployment.origin, 30)), sorted_ids(&sent));
        assert!(router.metric("held_bytes", &[]) <= 1.01 * f64::from(1 << 20));
        router.await_metric("waiting_records", &[], |waiting| waiting == 10_000.0);
        router.stop();

        // The next owner skips what has passed the flood.
        let _router = deployment.start();
        deployment.hand_over((0..3).map(|partition| deployment.scheduled("last", 0).on(partition)));
        assert_eq!(deployment.kafka.expect(&deployment.origin, 33).len(), 33);
        assert_eq!(deployment.kafka.size(&flooded), 0);
    }
}

#[test]
fn the_entry_tiers_fetches_gather_records_only_while_it_is_busy() {
    const GATHERING: (i32, i32) = (5, 65_536);
    let deployment = Deployment::new("1s");
    let (_router, proxy) = deployment.start_behind_proxy(&[]);
    wait_until("a fetch that gathers records", || {
        deployment.hand_over((0..500).map(|n| deployment.failure(n)));
        proxy.take_fetch_waits().contains(&GATHERING)
    });
    wait_until("fetches that wait for one record", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        proxy.take_fetch_waits() == [(200, 1)].into()
    });
}
