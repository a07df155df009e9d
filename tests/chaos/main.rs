//! The fault suite: three brokers and three routers under load and seeded faults, audited by id.
//! `scripts/chaos` runs it; docs/testing.md explains it.

mod deployment;
mod faults;
mod load;
mod readiness;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use testkit::{Audit, Observer, Sender, Tally};

use deployment::{Deployment, ProxiedCluster};
use faults::Fault;

/// How long a healed cluster may take to drain. What has not arrived by then is lost.
const DRAIN_LIMIT: Duration = Duration::from_secs(180);
/// Longer than any takeover.
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
/// How many missing records are traced through the topics.
const TRACED: usize = 40;

#[derive(Parser)]
#[command(name = "chaos")]
pub struct Args {
    /// Picks the records and the faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Writing goes on for at least this many records,
    #[arg(long, default_value_t = 20_000)]
    records: usize,
    /// and for as long as these faults take
    #[arg(long, default_value_t = Fault::value_variants().len())]
    faults: usize,
    /// The kinds of fault [default: all]
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Fault>,
    /// Give the routers instance names, and start a killed one again under its name
    #[arg(long)]
    named: bool,
    /// Records a second
    #[arg(long, default_value_t = 500)]
    rate: u32,
    /// Afterwards, kill a router this often on the healed cluster, and time each takeover
    #[arg(long, default_value_t = 0)]
    takeovers: usize,
    /// Print the routers' logs even if a round passes
    #[arg(long)]
    logs: bool,
    /// One round for each
    #[arg(long, value_delimiter = ',', default_value = "at-least-once,exactly-once")]
    rounds: Vec<Round>,
    /// The first of the 30 loopback ports to use; a multiple of 10
    #[arg(long, default_value_t = 19_400)]
    port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Round {
    AtLeastOnce,
    ExactlyOnce,
    /// At least once, in KIP-848 groups
    #[value(name = "kip-848")]
    Kip848,
    /// No faults, but records are skipped and forged. It passes only if the audit finds each kind
    Sabotage,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("seed {seed}");
    let cluster = ProxiedCluster::up(args.port);
    let failed = args.rounds.iter().filter(|&&round| !run_round(round, &args, seed, &cluster)).count();
    println!("chaos: {} passed, {failed} failed", args.rounds.len() - failed);
    ExitCode::from(u8::from(failed > 0))
}

fn passes(round: Round, tally: Tally, false_claims: usize) -> bool {
    let Tally { acknowledged, lost, early, altered, duplicated, withdrawn, fired, .. } = tally;
    match round {
        Round::Sabotage => {
            [lost, early, altered, duplicated, fired, false_claims].iter().all(|&count| count > 0)
        }
        _ => {
            acknowledged.min(withdrawn) > 0
                && lost + early + altered + fired + false_claims == 0
                && (duplicated == 0 || round != Round::ExactlyOnce)
        }
    }
}

fn run_round(round: Round, args: &Args, seed: u64, cluster: &ProxiedCluster) -> bool {
    println!("\n== {round:?}");
    let mut deployment = Deployment::start(cluster, round, args.named);
    let audit = Arc::new(Audit::default());
    let topics = deployment.topics.clone();
    let belongs = move |id, topic: &str| load::is_rejected(id) == topic.ends_with("dlq");
    let observer = Observer::start(
        &cluster.kafka,
        &[&topics.origin, &topics.dead_letters, &topics.shared_dead_letters],
        audit.clone(),
        load::SIZE,
        belongs,
    );
    let sender = Sender::new(&cluster.kafka, audit.clone(), load::SIZE);

    let enough = AtomicBool::new(false);
    let least = if round == Round::Sabotage { 1000 } else { args.records };
    std::thread::scope(|scope| {
        // Also on a panic, so that the load always stops.
        let _done = SetOnDrop(&enough);
        scope.spawn(|| {
            load::write(&sender, &topics, seed, args.rate, |id| id < least || !enough.load(Relaxed))
        });
        if round == Round::Sabotage {
            return;
        }
        let kinds = if args.kinds.is_empty() { Fault::value_variants() } else { &args.kinds };
        let counts = faults::inject(&mut deployment, kinds, args.faults, seed);
        println!("faults {counts:?}");
        println!("recovery after the last fault was healed took {}", settle(&audit, &deployment));
        for _ in 0..args.takeovers {
            deployment.restore_routers();
            settle(&audit, &deployment);
            deployment.kill_an_owner();
            if args.named {
                deployment.add_router();
            }
            println!("a killed router's partitions were on time again after {}", settle(&audit, &deployment));
        }
    });
    sender.flush();
    if round == Round::Sabotage {
        deployment.sabotage(&sender, &audit);
    }

    let deadline = Instant::now() + DRAIN_LIMIT;
    while !deployment.is_drained() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(500));
    }
    // The observer may trail the routers; duplicates count only if it reads to the end.
    Observer::of_input(&cluster.kafka, &[&topics.entry, &topics.timers], audit.clone())
        .finish(&cluster.kafka);
    observer.finish(&cluster.kafka);
    let tally = audit.tally();
    let Tally { acknowledged, unknown, lost, early, altered, duplicated, doubled, withdrawn, fired } = tally;
    println!(
        "written {acknowledged} ok, {unknown} unknown, {doubled} twice; lost {lost}, early {early}, altered {altered}, \
         duplicated {duplicated}; of {withdrawn} withdrawn timers {fired} fired"
    );
    assert!(Instant::now() < deadline, "the tiers did not drain");
    let mut stalls = readiness::stalls(&cluster.kafka, &deployment.prefix);
    if round == Round::Sabotage {
        stalls.push(((topics.entry.clone(), 0), 0..i64::MAX));
    }
    let false_claims = deployment.readiness.false_claims(deployment.all_routers(), &stalls);
    println!(
        "{} records stalled for 15 s; routers were ready meanwhile {} times",
        stalls.len(),
        false_claims.len()
    );
    false_claims.iter().for_each(|claim| println!("{claim}"));
    if lost > 0 && round != Round::Sabotage {
        deployment.print_paths(audit.missing().into_iter().take(TRACED).collect());
    }
    let passed = passes(round, tally, false_claims.len());
    if !passed || args.logs {
        deployment.print_logs();
    }
    passed
}

/// How long it takes until no record is more than a second overdue, and that lasts. Records that
/// flow but stay late show a slow machine, which is no failure; a stall is one.
fn settle(audit: &Audit, deployment: &Deployment<'_>) -> String {
    let since = Instant::now();
    let (mut last_behind, mut worst) = (since, Duration::ZERO);
    while last_behind.elapsed() < Duration::from_secs(3) {
        let (overdue, elapsed) = (audit.overdue().unwrap_or_default(), since.elapsed());
        worst = worst.max(overdue);
        if elapsed > SETTLE_LIMIT && overdue < elapsed / 2 {
            return format!(
                "over {elapsed:.0?}, with records flowing {overdue:.1?} late; at worst {worst:.1?}"
            );
        }
        if elapsed > DRAIN_LIMIT {
            deployment.print_paths(audit.missing().into_iter().take(TRACED).collect());
            deployment.print_logs();
            panic!("records are stalled, the oldest for {overdue:.1?}: {:?}", audit.tally());
        }
        if overdue > Duration::from_secs(1) {
            last_behind = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    format!("{:.1} s; at worst records were {worst:.1?} overdue", (last_behind - since).as_secs_f64())
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
