//! An ordered and an unordered subscription, while routers, their services and a broker are killed.

use std::collections::HashSet;

use super::*;
use crate::service::{Answer, Service};
use crate::subscriptions::{audit, events};

const KEYS: usize = 50;

#[test]
fn matrix_every_record_succeeds_whatever_is_killed() {
    let own = OwnCluster::up(3, "", &[]);
    let deployment = own.deployment("300ms 1s");
    deployment.kafka.create_with_replicas(&deployment.origin, 6, 3, &[("min.insync.replicas", "2")]);
    let mut services = [(); 2].map(|()| {
        Service::start(|_| {
            let status = if fastrand::u8(..20) == 0 { 500 } else { 200 };
            Answer { after: std::time::Duration::from_millis(fastrand::u64(..20)), ..status.into() }
        })
    });
    let unordered = deployment.subscription(&services[1].url, "").replace("billing", "mail");
    let ordered = deployment.subscription(&services[0].url, "ordered = true");
    deployment
        .configure(&format!("{SHORT_SESSION}\n{ordered}{unordered}[[policy]]\norigin = '*'\nretries = 12"));
    deployment.setup();
    let (mut routers, mut written) = (vec![deployment.start(), deployment.start()], 0);
    let mut flow = |rounds| {
        for _ in 0..rounds {
            deployment.writer.write(&deployment.origin, events(written..written + KEYS / 2, KEYS));
            written += KEYS / 2;
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    };
    flow(40);
    for broker in [
        deployment.kafka.coordinator(&deployment.group()),
        deployment.kafka.leader(&deployment.return_topic(), 0),
    ] {
        // Dropping a process kills it with SIGKILL.
        drop(routers.remove(0));
        routers.push(deployment.spawn());
        flow(80);
        services.iter_mut().for_each(Service::kill);
        flow(30);
        services.iter_mut().for_each(Service::restart);
        flow(20);
        own.cluster.signal("KILL", broker);
        flow(30);
        own.cluster.restart(broker);
        wait_until("the broker to catch up", || deployment.kafka.is_in_sync());
    }

    for (service, keys) in services.iter().zip([Some(KEYS), None]) {
        wait_until("every record", || {
            service
                .calls()
                .iter()
                .filter(|call| call.is_done())
                .map(|call| call.text())
                .collect::<HashSet<_>>()
                .len()
                == written
        });
        let repeats = audit(&service.calls(), written, keys);
        println!("{written} records, ordered: {}, {repeats} successes repeated", keys.is_some());
    }
    assert_eq!(deployment.kafka.size(&deployment.dead_letters), 0);
    assert_eq!(deployment.kafka.size(&deployment.origin), written as i64);
}
