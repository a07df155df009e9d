//! What the page shows when the router or Kafka goes away.

use serde_json::{Value, json};

use super::{archive, as_usual, browse};
use crate::support::*;

#[test]
fn a_frozen_routers_figures_are_stale_and_an_action_still_ends_with_its_outcome() {
    let deployment = Deployment::new("500ms 1h");
    deployment.configure(&archive(&deployment));
    let router = deployment.start();

    browse("liveness.frozen", &router.address(), &deployment, |words| {
        match words {
            ["freeze"] => router.signal(Signal::SIGSTOP),
            ["thaw"] => router.signal(Signal::SIGCONT),
            _ => return as_usual(&deployment, words),
        }
        Value::Null
    });

    assert_eq!(deployment.json(&["status"])["paused"][0]["origin"], deployment.origin);
}

#[test]
fn matrix_the_page_follows_a_lost_broker_a_lost_topic_and_a_restart() {
    let deployment = Deployment::new("500ms 1h");
    let proxy = Proxy::to(&deployment.brokers);
    let start = || deployment.spawn_with(&["--brokers", &proxy.address]).ready();
    let router = start();
    let (address, mut router) = (router.address(), Some(router));

    browse("liveness.outages", &address, &deployment, |words| {
        match words {
            ["lose kafka"] => proxy.drop_answers(),
            ["find kafka"] => proxy.cut(),
            // The page may show it before the router obeys it.
            ["await the pause"] => {
                router.iter().for_each(|it| it.await_metric("paused", &["a migration"], |n| n > 0.0))
            }
            ["delete the pauses"] => deployment.kafka.delete(&deployment.pauses()),
            ["stop"] => router.take().unwrap().stop(),
            ["start"] => return json!(router.insert(start()).address()),
            _ => return as_usual(&deployment, words),
        }
        Value::Null
    });
}
