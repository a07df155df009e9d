//! Lanes, the rate limit and the circuit breaker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

#[test]
fn the_higher_lane_goes_first_and_leaves_the_lower_its_share_and_a_retry_keeps_its_lane() {
    let deployment = Deployment::new("500ms");
    let (vip, calls) = (format!("{}.vip", deployment.origin), Calls::default());
    deployment.kafka.create(&vip, 1, &[]);
    let _router = deployment.start();
    deployment.publish((0..1000).map(|n| Record::keyed(n).on(0)));
    deployment.writer.write(&vip, (0..1000).map(Record::keyed).chain([Record::keyed("fails")]));
    let consumer = Consumer::new(&deployment.client(), &deployment.origin, [&vip, &deployment.origin]);
    let consumer = calls.run(consumer.lower_share(0.25).rate_limit(400), async |call| {
        if call.key == "fails" && call.retry_count == 0 { Err("once".into()) } else { Ok(()) }
    });
    let all = calls.expect(2002);
    consumer.stop();

    // From when both lanes have been fetched.
    let start =
        [&vip, &deployment.origin].map(|topic| all.iter().position(|call| call.topic == *topic).unwrap());
    let lower =
        all[start[0].max(start[1])..][..400].iter().filter(|call| call.topic == deployment.origin).count();
    assert!(lower.abs_diff(100) <= 2, "{lower}");
    assert!(calls.of("fails").iter().map(|call| &call.topic).eq([&vip, &vip]));
    assert!(all[2001].ms - all[0].ms >= 4500, "the rate was not kept");
}

#[test]
fn an_outage_opens_the_breaker_which_probes_and_then_resumes() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    deployment.publish((0..500).map(Record::keyed));
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let consumer = calls.run(deployment.consumer().concurrency(4).circuit_breaker(5, ms(400)), move |_| {
        std::future::ready(if is_mended.load(SeqCst) { Ok(()) } else { Err("the provider is down".into()) })
    });
    // At most eight had started when the fifth failed, so these are probes.
    let probes = calls.expect(12)[8..12].to_vec();
    mended.store(true, SeqCst);
    let failed = calls.all().len() as i64;
    assert!(probes.windows(2).all(|pair| pair[1].ms - pair[0].ms >= 399), "{probes:?}");
    deployment.await_committed();
    consumer.stop();
    assert_eq!(calls.all().len(), 500);
    assert!((11..=failed).contains(&deployment.kafka.size(&deployment.entry)));
}

#[test]
fn one_bad_record_does_not_keep_the_breaker_open() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    deployment.publish([Record::keyed("bad").on(0)]);
    let consumer = deployment.consumer().ordered([ms(1); 10_000]).circuit_breaker(2, ms(200));
    let consumer =
        calls.run(consumer, async |call| if call.key == "bad" { Err("no".into()) } else { Ok(()) });
    calls.expect(3);
    deployment.publish([Record::keyed("good").on(0)]);
    wait_until("the good record", || !calls.of("good").is_empty());
    consumer.stop();
}
