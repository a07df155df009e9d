//! Timers and last wills, through the two examples.

use std::io::Write;
use std::process::{Command, Stdio};

use retry_router::client::{LastWill, Producer};

use super::*;

fn start(name: &str, deployment: &Deployment, last: &str) -> Process {
    let arguments = [&*deployment.brokers, &deployment.origin, &deployment.entry, last];
    Process::spawn(Command::new(example(name)).args(arguments).stdin(Stdio::piped()))
}

#[test]
fn an_order_is_closed_unless_it_is_paid() {
    let deployment = Deployment::new("1s 3s").with_timers("");
    let (_router, mut shop) = (deployment.start(), start("unpaid_orders", &deployment, "8s"));
    shop.stdin().write_all(b"place 1\nplace 2\npay 1\npay 3\n").unwrap();
    assert!(shop.exit().success());
    assert_eq!(ids(&deployment.delivered(1)), ["2"]);
}

#[test]
fn a_last_will_fires_after_a_crash_and_neither_while_its_process_lives_nor_after_a_clean_close() {
    let deployment = Deployment::new("1s 3s").with_timers("");
    let router = deployment.start();
    let [crashes, mut leaves] = ["crashes", "leaves"].map(|device| start("presence", &deployment, device));
    router.await_metric("timer_events_total", &["replaced"], |renewals| renewals >= 8.0);
    assert_eq!(deployment.kafka.size(&deployment.origin), 2);
    drop(crashes);
    leaves.signal(Signal::SIGINT);
    assert!(leaves.exit().success());
    let said: Vec<_> =
        deployment.delivered(4).into_iter().map(|it| (it.id().to_owned(), it.value.unwrap())).collect();
    assert_eq!(said[2..], [("leaves".into(), b"left".into()), ("crashes".into(), b"offline".into())]);
}

#[test]
fn a_timer_that_could_not_work_is_an_error_at_once() {
    let (kafka, record) = (client::Kafka::new(shared_broker()), || client::Record::new("orders", ""));
    runtime().block_on(async {
        let producer = Producer::builder(&kafka).build().await.unwrap();
        for (result, cause) in [
            (producer.schedule("", record(), std::time::SystemTime::now()).await, "is empty"),
            (producer.cancel("orders", &"x".repeat(257)).await, "256 bytes"),
            (producer.cancel("no topic", "id").await, "not a topic name"),
            (LastWill::arm(&kafka, "id", record(), ms(2999)).await.map(drop), "3 s"),
        ] {
            assert!(matches!(&result, Err(Error::Invalid(text)) if text.contains(cause)), "{result:?}");
        }
    });
}
