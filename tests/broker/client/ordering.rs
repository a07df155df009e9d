//! Ordered mode.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

fn values(calls: Vec<Call>) -> Vec<String> {
    calls.into_iter().map(|call| call.value).collect()
}

#[test]
fn a_failing_record_holds_up_its_key_and_no_other_until_it_succeeds_or_is_a_dead_letter() {
    let deployment = Deployment::new("1s");
    let (_router, calls) = (deployment.start(), Calls::default());
    let records =
        [("a", "twice"), ("b", "always"), ("a", "next"), ("b", "next"), ("c", "free"), ("c", "next")];
    deployment.publish(records.map(|(key, value)| Record::keyed(key).valued(value).on(0)));
    let consumer = calls.run(deployment.consumer().ordered([ms(1000), ms(200)]), async |call| {
        match (&*call.value, call.retry_count) {
            ("twice", 0 | 1) | ("always", _) => Err("not yet".into()),
            _ => Ok(()),
        }
    });
    deployment.await_committed();
    consumer.stop();
    assert_eq!(values(calls.of("a")), ["twice", "twice", "twice", "next"]);
    assert_eq!(values(calls.of("b")), ["always", "always", "always", "next"]);
    assert_eq!(values(calls.all())[..4], ["twice", "always", "free", "next"]);
    assert!(calls.of("a")[1].ms - calls.of("a")[0].ms >= 999);
    assert_eq!(ids(&deployment.kafka.expect(&deployment.dead_letters, 1)), ["b"]);
    assert_eq!(deployment.kafka.size(&deployment.entry), 1);
}

#[test]
fn order_holds_across_a_rebalance_and_a_crash() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    // The value that each key has reached, and any call that skipped one or overlapped another.
    let state = Arc::new(Mutex::new((HashMap::<String, u64>::new(), Vec::new())));
    let mended = Arc::new(AtomicBool::new(false));
    let start = |calls: &Calls| {
        let (state, mended) = (state.clone(), mended.clone());
        calls.run(deployment.consumer().ordered([ms(20); 10_000]), move |call| {
            let (state, mended) = (state.clone(), mended.clone());
            async move {
                let value: u64 = call.value.parse().unwrap();
                let reached = state.lock().unwrap().0.get(&call.key).copied().unwrap_or(0);
                tokio::time::sleep(ms(fastrand::u64(..5))).await;
                if fastrand::u8(..5) == 0 || call.key.ends_with('0') && value == 3 && !mended.load(SeqCst) {
                    return Err("not yet".into());
                }
                let (all, faults) = &mut *state.lock().unwrap();
                let now = all.entry(call.key.clone()).or_default();
                faults.extend((value > reached + 1 || *now != reached).then_some(call));
                *now = value.max(reached);
                Ok(())
            }
        })
    };
    let mut rounds = 0;
    let mut feed_until = |calls: &Calls| {
        wait_until("calls", || {
            rounds += 1;
            deployment.publish((0..30).map(|key| Record::keyed(key).valued(rounds.to_string()).on(key / 10)));
            calls.all().len() > 300
        })
    };
    let first = start(&calls);
    feed_until(&calls);
    let calls = Calls::default();
    let second = start(&calls);
    feed_until(&calls);
    drop(first);
    wait_until("it to take all", || ["0", "10", "20"].iter().all(|key| !calls.of(key).is_empty()));
    assert!((0..3).all(|partition| deployment.offset(partition) <= 20));
    mended.store(true, SeqCst);
    deployment.await_committed();
    second.stop();
    let (reached, faults) = &*state.lock().unwrap();
    assert!(faults.is_empty(), "{faults:?}");
    assert!(reached.len() == 30 && reached.values().all(|&value| value == rounds));
}

#[test]
fn reading_stops_when_too_much_waits_behind_a_key() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    let large = |count| (0..count).map(|_| Record::keyed("stuck").valued([b'x'; 100_000]).on(0));
    let records = large(30).chain([Record::keyed("within").on(0)]).chain(large(30));
    deployment.publish(records.chain([Record::keyed("beyond").on(0), Record::keyed("elsewhere").on(1)]));
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let consumer = calls.run(deployment.consumer().ordered([ms(100); 10_000]), move |call| {
        std::future::ready(if call.key == "stuck" && !is_mended.load(SeqCst) {
            Err("no".into())
        } else {
            Ok(())
        })
    });
    wait_until("the others", || calls.of("within").len() + calls.of("elsewhere").len() == 2);
    calls.expect(calls.all().len() + 20);
    assert!(calls.of("beyond").is_empty());
    mended.store(true, SeqCst);
    deployment.await_committed();
    consumer.stop();
    assert_eq!(calls.of("beyond").len(), 1);
}

#[test]
fn a_stop_repeats_nothing_however_much_was_finished_behind_a_key() {
    let (deployment, calls) = (Deployment::new("1s"), Calls::default());
    let key = |n: usize| if n.is_multiple_of(20) { "stuck".to_owned() } else { n.to_string() };
    deployment.publish((0..60_000).map(|n| Record::keyed(key(n)).on(0)));
    let consumer = || deployment.consumer().ordered([ms(100); 10_000]);
    let first =
        calls.run(consumer(), async |call| if call.key == "stuck" { Err("no".into()) } else { Ok(()) });
    let read_on = calls.expect(20_000).len();
    wait_until("twenty more tries", || {
        calls.all()[read_on..].iter().filter(|call| call.key == "stuck").count() > 20
    });
    first.stop();
    let second = calls.run(consumer(), async |_| Ok(()));
    deployment.await_committed();
    second.stop();
    assert_eq!(calls.all().iter().filter(|call| call.key != "stuck").count(), 57_000);
}
