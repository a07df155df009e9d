//! Tests that start a cluster of their own, to give it special settings or to break it.

mod clusters;
mod matrix_freezes;
mod orders;
mod security;
mod timers;

use crate::support::*;

/// Drops in order, so the ports are free only once the cluster is down.
struct OwnCluster {
    cluster: Cluster,
    _ports: Ports,
}

impl OwnCluster {
    fn up(brokers: usize, properties: &str, env: &[(&str, &str)]) -> OwnCluster {
        OwnCluster::on(Ports::reserve(), brokers, properties, env)
    }

    fn on(ports: Ports, brokers: usize, properties: &str, env: &[(&str, &str)]) -> OwnCluster {
        OwnCluster { cluster: Cluster::up(ports.first, brokers, properties, env), _ports: ports }
    }

    fn deployment(&self, levels: &str) -> Deployment {
        Deployment::on(&self.cluster.brokers, levels)
    }
}

/// Sends a failure that hops, one that is exhausted, and a scheduled record, and sees them arrive.
fn main_path(deployment: &Deployment) {
    let (delivered, dead) = (
        deployment.kafka.read(&deployment.origin).len(),
        deployment.kafka.read(&deployment.dead_letters).len(),
    );
    let sent = deployment.hand_over([
        deployment.failure("hops").with("retry_count", 1),
        deployment.failure("exhausted").with("retry_count", 2),
        deployment.scheduled("scheduled", 200),
    ]);
    let arrived = deployment.kafka.expect(&deployment.origin, delivered + 2).split_off(delivered);
    assert_eq!(sorted_ids(&arrived), ["hops", "scheduled"]);
    assert_not_stalled(find(&arrived, "hops"), &sent[0], 2000);
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, dead + 1)[dead].cause(), "exhausted");
}

/// A broker that has just started, or has just become a leader, can itself take over a second.
/// A router that waits for a failed write takes five.
#[track_caller]
fn assert_not_stalled(arrived: &Record, entered: &Record, delay_ms: i64) {
    let late = arrived.lateness_ms(entered, delay_ms);
    assert!((0..4000).contains(&late), "record {} was {late} ms late", arrived.id());
}

/// The environment for a cluster of the older release.
const KAFKA_3: &[(&str, &str)] = &[("KAFKA_VERSION", "3.9.2")];

/// The table that `main_path` expects.
const LEVELS: &str = "500ms 2s";
