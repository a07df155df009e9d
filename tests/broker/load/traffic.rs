//! Much traffic: through a stop, a crash and a rebalance.

use std::collections::HashSet;
use std::time::Duration;

use crate::groups::{EAGER, KIP_848};
use crate::support::*;

const MANY: usize = 100_000;

/// Sends a mix, ends the router by `signal` while it is delivering, and sees every record arrive.
fn a_mix_comes_through(signal: Signal) {
    let deployment = Deployment::new("2s 5s 9s");
    deployment.configure(SHORT_SESSION);
    let mut router = deployment.start();
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut sent, mut delays) = (Vec::new(), Vec::new());
    let mut send = |count: usize| {
        let batch = (sent.len()..sent.len() + count).map(|n| {
            let (level, arbitrary) = (rng.usize(..6), rng.i64(0..12_000));
            let (record, delay) = match [2000, 5000, 9000].get(level) {
                Some(&delay) => (deployment.failure(n).with("retry_count", level), delay),
                None => (deployment.scheduled(n, arbitrary), arbitrary),
            };
            delays.push(delay);
            record.with("own", rng.u64(..)).valued(random_bytes(200))
        });
        sent.extend(deployment.hand_over(batch.collect::<Vec<_>>()));
    };
    for _ in 0..60 {
        send(MANY / 100);
        // Pacing, so that every tier holds records of every age.
        std::thread::sleep(Duration::from_millis(50));
    }
    router.await_metric("records_total", &["delivered"], |delivered| delivered > 1000.0);
    assert!(router.metric("records_total", &["delivered"]) < (MANY / 10 * 6) as f64);
    router.signal(signal);
    assert_eq!(router.exit().success(), signal == Signal::SIGTERM);
    let ended = now_ms();
    let _successor = deployment.spawn();
    (0..40).for_each(|_| send(MANY / 100));

    let arrived = deployment.delivered(MANY);
    let mut seen = HashSet::new();
    for record in &arrived {
        let n: usize = record.id().parse().unwrap();
        assert!(record.time() >= sent[n].time() + delays[n], "record {n} was early");
        assert_eq!((&record.value, record.header("own")), (&sent[n].value, sent[n].header("own")));
        seen.insert(n);
    }
    assert_eq!(seen.len(), MANY, "records were lost");
    match signal {
        Signal::SIGTERM => assert_eq!(arrived.len(), MANY),
        _ => deployment.assert_only_last_work_repeated(&arrived, ended),
    }
}

#[test]
fn a_hundred_thousand_records_come_through_a_sigkill() {
    a_mix_comes_through(Signal::SIGKILL);
}

#[test]
fn a_hundred_thousand_records_come_through_a_sigterm_once_each() {
    a_mix_comes_through(Signal::SIGTERM);
}

#[test]
fn a_partition_that_goes_away_and_comes_back_under_load_repeats_nothing() {
    for assignment in ["", EAGER, KIP_848] {
        let deployment = Deployment::new("1s 3s");
        deployment.configure(assignment);
        let first = deployment.start();
        let (mut count, mut commits) = (0, [0; 3]);
        let mut keep_busy_until = |what: &str, done: &dyn Fn() -> bool| {
            wait_until(what, || {
                deployment
                    .hand_over((count..count + 200).map(|n| deployment.scheduled(n, n as i64 * 37 % 4000)));
                count += 200;
                let partition = count / 200 % 3;
                let commit = deployment
                    .kafka
                    .committed(&deployment.entry, partition as i32)
                    .map_or(0, |commit| commit.0);
                assert!(commit >= std::mem::replace(&mut commits[partition], commit), "a commit fell");
                done()
            });
        };
        let second = deployment.spawn();
        keep_busy_until("the second router to deliver", &|| {
            second.metric("records_total", &[&deployment.entry]) > 300.0
        });
        second.signal(Signal::SIGTERM);
        keep_busy_until("the partitions to return", &|| first.metric("partitions", &[]) == 6.0);
        assert_eq!(deployment.delivered(count).len(), count, "{assignment}");
    }
}
