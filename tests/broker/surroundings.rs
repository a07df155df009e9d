//! Nothing beside the routing can block it, or use up its descriptors.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::*;

#[test]
fn with_stderr_a_full_pipe_lines_are_dropped_and_counted_and_the_router_goes_on() {
    let deployment = Deployment::new("500ms");
    let (router, _pipe) = Process::spawn_unread(&mut deployment.command(&["run", "--log-level", "debug"]));
    deployment.hand_over((0..10_000).map(|n| deployment.failure(n)));
    wait_until("the records", || deployment.kafka.size(&deployment.origin) == 10_000);
    router.await_metric("dropped_log_lines_total", &[], |dropped| dropped > 0.0);
    router.stop();
}

#[test]
fn half_sent_requests_are_capped_and_timed_out() {
    let deployment = Deployment::new("500ms");
    let router = deployment.start();
    let (address, [_, before]) = (router.address(), router.resources());
    let half_sent = |text: &str| {
        let mut caller = TcpStream::connect(&address).unwrap();
        caller.write_all(text.as_bytes()).unwrap();
        caller
    };
    let _callers: Vec<_> = (0..600).map(|_| half_sent("GET /healthz HTTP/1.1\r\nHo")).collect();
    assert_eq!(router.get("/healthz").0, 200);
    assert!(router.resources()[1] < before + 150);

    let head = format!("POST /api/preview HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n");
    for mut caller in [half_sent("GET /"), half_sent(&format!("{head}Content-Length: 9\r\n\r\n{{"))] {
        caller.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        caller.read_to_end(&mut Vec::new()).unwrap();
    }
}
