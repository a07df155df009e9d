//! What becomes of a record after each kind of answer, and where it returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

#[test]
fn each_answer_decides_its_records_fate_and_only_this_group_sees_a_retry_or_a_redrive() {
    let (deployment, elsewhere) = (Deployment::new("500ms 1s"), Service::start(|_| 200));
    let (location, mended) = (elsewhere.url.clone(), Arc::new(AtomicBool::new(false)));
    let is_mended = mended.clone();
    let service = Service::start(move |call| match (call.key(), call.retries()) {
        _ if is_mended.load(Relaxed) => 200.into(),
        ("slow", _) => Answer { after: Duration::from_secs(60), ..504.into() },
        ("429", 0) => Answer { headers: vec![("retry-after", "3".into())], ..429.into() },
        ("429", _) => 202.into(),
        ("307", _) => Answer { headers: vec![("location", location.clone())], ..307.into() },
        ("500", _) => {
            Answer { body: format!("the ledger\r\nis locked {}", "x".repeat(8 << 20)), ..500.into() }
        }
        (status, _) => status.parse::<u16>().unwrap().into(),
    });
    let other = Service::start(|_| 200);
    let sections = deployment.subscription(&service.url, "timeout = '2s'\nstop_after = 0")
        + &deployment.subscription(&other.url, "").replace("billing", "mail");
    // It needs no `origins`.
    let text = deployment.configuration(&deployment.levels, &sections).replace("origins = ", "# ");
    std::fs::write(&deployment.file, text).unwrap();
    let keys = ["204", "307", "400", "401", "404", "413", "415", "422", "429", "500", "slow"];
    deployment.writer.write(&deployment.origin, keys.map(Record::keyed));
    let _router = deployment.start();

    let (dead, calls) = (deployment.kafka.expect(&deployment.dead_letters, 9), service.await_done(2));
    for (key, cause, tries, reason) in [
        ("400", "rejected", 1, "HTTP 400 Bad Request"),
        ("413", "rejected", 1, "HTTP 413"),
        ("415", "rejected", 1, "HTTP 415"),
        ("422", "rejected", 1, "HTTP 422"),
        ("307", "exhausted", 3, "HTTP 307"),
        ("401", "exhausted", 3, "HTTP 401"),
        ("404", "exhausted", 3, "HTTP 404"),
        ("500", "exhausted", 3, "HTTP 500 Internal Server Error: the ledger is locked xx"),
        ("slow", "exhausted", 3, "timeout: no answer in 2s"),
    ] {
        let letter = find(&dead, key);
        assert_eq!((letter.cause(), of_key(&calls, key).len()), (cause, tries), "{key}");
        assert!(letter.header("failure_reason").unwrap().starts_with(reason), "{letter:?}");
        assert_eq!(letter.header("origin_topic"), Some(&*deployment.origin));
    }
    let gaps =
        |key| of_key(&calls, key).windows(2).map(|two| two[1].time_ms - two[0].time_ms).collect::<Vec<_>>();
    assert!(gaps("429")[0] >= 3000 && gaps("401")[0] >= 500 && gaps("401")[1] >= 1000);

    mended.store(true, Relaxed);
    assert_eq!(deployment.cli(&["dlq", "redrive", "--key", "401", "--yes"]).code, 0);
    // One with no mark comes here too, and one that names no group may not reach the origin.
    deployment.hand_over([
        deployment.failure("sent").with("origin_group", deployment.group()),
        deployment.failure("stray"),
    ]);
    let calls = service.await_done(4);
    let tries = of_key(&calls, "401");
    assert_eq!((tries[3].header("webhook-id"), tries[3].retries()), (tries[0].header("webhook-id"), 0));
    assert_eq!(of_key(&calls, "sent")[0].header("kafka-offset"), "");
    assert_eq!(deployment.kafka.expect(&deployment.shared_dead_letters, 1)[0].cause(), "forbidden_origin");
    assert_eq!(
        (other.await_done(keys.len()).len(), deployment.kafka.size(&deployment.origin)),
        (keys.len(), keys.len() as i64)
    );
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn a_retry_whose_subscription_has_left_the_file_waits_in_its_return_topic() {
    let deployment = Deployment::new("500ms");
    let service = Service::start(|call| match call.retries() {
        0 => Answer { headers: vec![("retry-after", "4".into())], ..503.into() },
        _ => 200.into(),
    });
    let section = deployment.subscription(&service.url, "");
    deployment.configure(&section);
    deployment.writer.write(&deployment.origin, [Record::keyed(1)]);
    let router = deployment.start();
    deployment.kafka.expect(&deployment.entry, 1);
    router.stop();

    deployment.configure("");
    let _router = deployment.start();
    deployment.kafka.expect(&deployment.return_topic(), 1);
    assert_eq!((deployment.kafka.size(&deployment.origin), service.calls().len()), (1, 1));
    deployment.configure(&section.replace("earliest", "latest"));
    let calls = service.await_done(1);
    assert_eq!((calls.len(), calls[1].header("webhook-id")), (2, calls[0].header("webhook-id")));
}

#[test]
fn deduplication_skips_a_business_id_that_is_done_and_a_record_that_is_read_again() {
    let (deployment, mut redis, service) =
        (Deployment::new("500ms"), Redis::start(), Service::start(|_| 200));
    deployment.configure(&deployment.subscription(&service.url, &format!("deduplicate = '{}'", redis.url())));
    let records = [("a", Some(1)), ("b", Some(1)), ("c", Some(2)), ("d", None), ("e", None)];
    let records = records
        .map(|(key, id)| id.into_iter().fold(Record::keyed(key).on(0), |it, id| it.with("business_id", id)));
    deployment.writer.write(&deployment.origin, records);
    redis.kill();
    let router = deployment.start();
    await_state(&router, &deployment.group(), "failing");
    assert!(router.log().contains("the Redis of `deduplicate` fails") && service.calls().is_empty());
    redis.restart();
    service.await_done(4);
    deployment.await_no_lag();
    router.stop();

    deployment.kafka.commit_for(&deployment.group(), &deployment.origin, 0, 0, b"");
    assert_eq!(deployment.subscription_status()["topics"][0]["lag"], 5);
    let _router = deployment.start();
    deployment.await_no_lag();
    assert_eq!(service.calls().len(), 4);
}
