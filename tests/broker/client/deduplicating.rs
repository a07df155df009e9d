//! Deduplication, on a real Redis.

use std::sync::LazyLock;

use retry_router::client::RedisDeduplicator;

use super::*;

fn consumer(deployment: &Deployment, redis: &Redis) -> Consumer {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(runtime);
    let _within = RUNTIME.enter();
    deployment.consumer().deduplicate(RedisDeduplicator::new(&redis.url(), ms(3_600_000)).unwrap())
}

fn order(key: &str) -> Record {
    Record::keyed(key).with("business_id", key)
}

#[test]
fn copies_are_handled_once_and_a_failure_leaves_no_mark() {
    let (deployment, calls, redis) = (Deployment::new("500ms"), Calls::default(), Redis::start());
    let _router = deployment.start();
    deployment.publish((0..6).map(|n| order("copied").on(n % 3)));
    deployment.publish([order("fails"), order("panics"), Record::keyed("no id"), Record::keyed("no id")]);
    let running = calls.run(consumer(&deployment, &redis), async |call| {
        tokio::time::sleep(ms(200)).await;
        match (&*call.key, call.retry_count) {
            ("fails", 0) => Err("once".into()),
            ("panics", 0) => panic!("on purpose"),
            _ => Ok(()),
        }
    });
    calls.expect(7);
    deployment.publish(["copied", "fails", "panics"].map(order));
    deployment.await_committed();
    running.stop();
    assert_eq!(["copied", "fails", "panics", "no id"].map(|key| calls.of(key).len()), [1, 2, 2, 2]);

    // A stored format.
    let (origin, mut connection) = (&deployment.origin, redis::Client::open(redis.url()).unwrap());
    let key = format!("retry-router:{}:{origin}:{origin}:copied", origin.len());
    assert_eq!(redis::cmd("GET").arg(key).query(&mut connection), Ok("done".to_owned()));
}

#[test]
fn a_record_waits_for_redis_and_for_a_crashed_handlers_lease_and_uses_no_retry() {
    let (deployment, calls, mut redis) = (Deployment::new("1s"), Calls::default(), Redis::start());
    redis.kill();
    deployment.publish([order("order").on(0), Record::keyed("no id").on(0)]);
    let crashing =
        calls.run(consumer(&deployment, &redis).timeout(ms(8000)), async |call| match &*call.key {
            "order" => std::future::pending().await,
            _ => Ok(()),
        });
    assert_eq!(calls.expect(1)[0].key, "no id");
    redis.restart();
    calls.expect(2);
    drop(crashing);

    let running = calls.run(consumer(&deployment, &redis), async |_| Ok(()));
    deployment.await_committed();
    running.stop();
    let tries = calls.of("order");
    assert!(tries.len() == 2 && tries[1].ms - tries[0].ms >= 8000, "{tries:?}");
    assert_eq!(deployment.kafka.size(&deployment.entry), 0);
}
