//! The example order service, while each of its parts is killed and the broker goes away.

use std::io::Write;
use std::process::{Command, Stdio};

use sqlx::{ConnectOptions, Connection};

use super::*;

const ORDERS: i64 = 1500;

#[test]
fn every_order_is_applied_exactly_once() {
    let own = OwnCluster::up(1, "", &[]);
    let (deployment, mut redis) = (own.deployment("1s 2s 3s 5s").with_topics(3, &[]), Redis::start());
    deployment.configure(SHORT_SESSION);
    let (folder, url) = (deployment.file.parent().unwrap(), redis.url());
    let part = |name: &str| {
        let mut command = Command::new(example("orders"));
        command.args([name, "--brokers", &deployment.brokers, "--topic", &deployment.origin]);
        Process::spawn(
            command
                .args(["--entry-tier", &deployment.entry, "--redis", &url])
                .current_dir(folder)
                .stdin(Stdio::piped()),
        )
    };
    // Returns once it has said that the orders up to `safe` are.
    let place = |orders: std::ops::RangeInclusive<i64>, safe: i64| {
        let mut producer = part("place");
        producer
            .stdin()
            .write_all(orders.map(|order| format!("{order}\n")).collect::<String>().as_bytes())
            .unwrap();
        producer.await_log(&format!("placed {safe}\n"));
        producer
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // How many orders were applied, their sum, and how often the accounts changed.
    let books = || {
        let read = async {
            let options = sqlx::sqlite::SqliteConnectOptions::new().filename(folder.join("orders.db"));
            let mut connection = options.connect().await?;
            let sums = sqlx::query_as(
                "SELECT (SELECT COUNT(*) FROM applied), SUM(balance), SUM(version) FROM accounts",
            );
            let sums: (i64, i64, i64) = sums.fetch_one(&mut connection).await?;
            connection.close().await.map(|()| sums)
        };
        runtime.block_on(read).unwrap_or_default()
    };

    // Dropping a process kills it with SIGKILL.
    let (router, consumer) = (deployment.start(), part("apply"));
    drop(place(1..=600, 400));
    let producer = place(401..=900, 401);
    wait_until("the first orders", || books().0 > 100);
    drop(consumer);
    router.await_metric("records_total", &[], |written| written > 0.0);
    drop(router);
    let _running = [deployment.spawn(), part("apply")];
    producer.await_log("placed 900\n");

    own.cluster.signal("KILL", 1);
    redis.kill();
    drop(producer);
    // Only the spool has these when their producer dies.
    drop(place(901..=1200, 1200));
    let mut producer = place(1201..=ORDERS, ORDERS);
    redis.restart();
    own.cluster.restart(1);

    assert!(producer.exit().success());
    wait_until("every order", || books().0 == ORDERS);
    deployment.await_drained();
    let group = format!("{}-books", deployment.origin);
    wait_until("every copy to be handled", || {
        (0..3).all(|partition| {
            deployment.kafka.committed_by(&group, &deployment.origin, partition).map(|it| it.0)
                == Some(deployment.kafka.end(&deployment.origin, partition))
        })
    });
    assert_eq!(books(), (ORDERS, (1..=ORDERS).sum(), ORDERS));
    assert_eq!(deployment.kafka.size(&deployment.dead_letters), 0);
}
