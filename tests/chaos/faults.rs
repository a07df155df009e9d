//! The faults. A new one starts every few seconds, so they overlap; each is undone after a while.

use std::collections::BTreeMap;
use std::thread::Scope;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use fastrand::Rng;
use testkit::{Api, Holding, Signal};

use crate::deployment::{BROKERS, Deployment, ProxiedCluster};
use crate::load::TABLES;

const INTERVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    KillRouter,
    StopRouter,
    FreezeRouter,
    ScaleUp,
    ScaleDown,
    CutConnections,
    DropAnswers,
    ChangeTable,
    KillLeader,
    KillCoordinator,
    LoseInSyncMinimum,
    FreezeBroker,
    SlowAcknowledgements,
    HoldJoinGroup,
    HoldOffsetCommit,
    HoldEndTxn,
    AddPartitions,
}

impl Fault {
    fn is_outage(self) -> bool {
        matches!(self, KillLeader | KillCoordinator | LoseInSyncMinimum | FreezeBroker)
    }
}

use Fault::*;

/// Starts `count` faults, each of the `kinds` in turn in a shuffled order, and returns once all are healed.
pub fn inject(
    deployment: &mut Deployment<'_>,
    kinds: &[Fault],
    count: usize,
    seed: u64,
) -> BTreeMap<Fault, usize> {
    let mut rng = Rng::with_seed(seed);
    let mut plan: Vec<Fault> = Vec::new();
    while plan.len() < count {
        let mut kinds = kinds.to_vec();
        rng.shuffle(&mut kinds);
        plan.extend(kinds);
    }
    plan.truncate(count);
    let mut counts = BTreeMap::new();
    let started = Instant::now();
    std::thread::scope(|scope| {
        let mut outage: Option<std::thread::ScopedJoinHandle<'_, ()>> = None;
        let mut frozen: Vec<(Instant, u32)> = Vec::new();
        while !plan.is_empty() || !frozen.is_empty() {
            std::thread::sleep(INTERVAL);
            deployment.check_routers();
            for (_, pid) in frozen.extract_if(.., |(until, _)| *until <= Instant::now()) {
                deployment
                    .routers
                    .iter()
                    .filter(|router| router.id() == pid)
                    .for_each(|router| router.signal(Signal::SIGCONT));
            }
            // Brokers fail in one way at a time; a fault that must wait lets the next go first.
            let brokers_are_up = outage.as_ref().is_none_or(|outage| outage.is_finished());
            let Some(next) = plan.iter().position(|&fault| !fault.is_outage() || brokers_are_up) else {
                continue;
            };
            let fault = plan.remove(next);
            println!("{:6.1} s  {fault:?}", started.elapsed().as_secs_f64());
            *counts.entry(fault).or_default() += 1;
            let (router, broker) = (rng.usize(..deployment.routers.len()), rng.i32(1..=BROKERS));
            let lasts = Duration::from_millis(rng.u64(1000..16_000));
            let cluster = deployment.cluster;
            let proxy = &cluster.proxies[broker as usize - 1];
            match fault {
                KillRouter | StopRouter | ScaleDown => {
                    deployment.end_router(
                        router,
                        if fault == KillRouter { Signal::SIGKILL } else { Signal::SIGTERM },
                    );
                    if fault != ScaleDown || deployment.routers.is_empty() {
                        deployment.add_router();
                    }
                }
                FreezeRouter => {
                    deployment.routers[router].signal(Signal::SIGSTOP);
                    frozen.push((Instant::now() + lasts, deployment.routers[router].id()));
                }
                ScaleUp => deployment.add_router(),
                CutConnections => cluster.proxies.iter().for_each(|proxy| proxy.cut()),
                DropAnswers => {
                    proxy.drop_answers();
                    scope.spawn(move || {
                        std::thread::sleep(lasts / 2);
                        proxy.cut();
                    });
                }
                SlowAcknowledgements => {
                    proxy.slow_writes("", lasts / 4);
                    scope.spawn(move || {
                        std::thread::sleep(lasts);
                        proxy.slow_writes("", Duration::ZERO);
                    });
                }
                HoldJoinGroup | HoldOffsetCommit | HoldEndTxn => {
                    let api = match fault {
                        HoldJoinGroup => Api::JoinGroup,
                        HoldOffsetCommit => Api::OffsetCommit,
                        _ => Api::EndTxn,
                    };
                    let holding = if rng.bool() { Holding::One } else { Holding::OneAndCut };
                    let held: Vec<_> =
                        cluster.proxies.iter().map(|proxy| proxy.hold(api, &[""], holding)).collect();
                    if fault == HoldJoinGroup {
                        let router = rng.usize(..deployment.routers.len());
                        deployment.end_router(router, Signal::SIGTERM);
                        deployment.add_router();
                    }
                    scope.spawn(move || {
                        std::thread::sleep(lasts);
                        drop(held);
                    });
                }
                AddPartitions => drop(scope.spawn(deployment.add_partitions())),
                FreezeBroker => {
                    cluster.nodes.signal("STOP", broker);
                    outage = Some(scope.spawn(move || {
                        // Half of these outlast the broker's session.
                        std::thread::sleep(lasts + Duration::from_secs(2));
                        cluster.nodes.signal("CONT", broker);
                        testkit::wait_until("every replica to be in sync", || cluster.kafka.is_in_sync());
                    }));
                }
                ChangeTable => deployment.write_table(TABLES[counts[&fault] % TABLES.len()]),
                KillLeader | KillCoordinator | LoseInSyncMinimum => {
                    let victims = match fault {
                        KillLeader => vec![cluster.kafka.leader(&deployment.topics.origin, broker)],
                        KillCoordinator => vec![cluster.kafka.coordinator(&deployment.topics.entry)],
                        _ => (1..=BROKERS).filter(|&other| other != broker).collect(),
                    };
                    outage = Some(kill_brokers(scope, cluster, victims, lasts / 2));
                }
            }
        }
    });
    counts
}

/// The thread ends once the brokers are back, with every replica in sync.
fn kill_brokers<'scope>(
    scope: &'scope Scope<'scope, '_>,
    cluster: &'scope ProxiedCluster,
    victims: Vec<i32>,
    down_for: Duration,
) -> std::thread::ScopedJoinHandle<'scope, ()> {
    victims.iter().for_each(|&broker| cluster.nodes.signal("KILL", broker));
    scope.spawn(move || {
        std::thread::sleep(down_for);
        std::thread::scope(|starting| {
            victims.iter().for_each(|&broker| drop(starting.spawn(move || cluster.nodes.restart(broker))))
        });
        testkit::wait_until("every replica to be in sync", || cluster.kafka.is_in_sync());
    })
}
