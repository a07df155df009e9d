//! Tests that start a cluster of their own, to give it special settings or to break it.

mod clusters;
mod managed;
mod matrix_freezes;
mod orders;
mod security;
mod subscriptions;
mod timers;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::*;

const PASSWORD: &str = "hunter2";
/// Its listener's distance from the first port of the cluster.
const CONTROLLER: u16 = 9;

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

    fn administer(&self, request: &Value) {
        let mut command = Command::new("python3");
        command.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/broker/own_cluster/admin.py"),
            &self.cluster.brokers,
        ]);
        let mut admin = command.stdin(Stdio::piped()).spawn().unwrap();
        write!(admin.stdin.take().unwrap(), "{request}").unwrap();
        assert!(admin.wait().unwrap().success());
    }
}

/// Serves them on loopback until the test ends, and returns the URL.
fn serve(routes: axum::Router) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    url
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

/// The table that `main_path` expects.
const LEVELS: &str = "500ms 2s";
