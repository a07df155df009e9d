//! Delay accuracy under load, beside a floor, a plain loop, Spring Kafka, RocketMQ and Parallel Consumer.
//! `cargo bench -- --help` lists the options, and docs/performance.md gives the method.

mod archive;
mod cluster;
mod consumers;
mod flood;
mod held;
mod plain;
mod plot;
mod report;
mod rocketmq;
mod router;
mod sample;
mod spring;
mod subscriptions;
mod timers;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use cluster::BenchCluster;
use report::Row;
use sample::Sample;
use workloads::{Shape, Subject, Workload};

#[derive(Parser)]
#[command(name = "cargo bench --")]
pub struct Args {
    /// Run only the workloads whose names contain one of these
    only: Vec<String>,
    /// Leave out those whose names contain this; may be repeated
    #[arg(long)]
    skip: Vec<String>,
    /// A few workloads, once each: about two minutes
    #[arg(long)]
    quick: bool,
    /// Every kind of run, tiny, to show that the benchmark works. Its figures mean nothing
    #[arg(long, conflicts_with = "quick")]
    smoke: bool,
    /// How often each workload is run [default: 3]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: Option<u32>,
    /// Use this cluster instead of starting a broker. Its clocks must agree with this machine's
    #[arg(long, value_name = "HOST:PORT,...")]
    brokers: Option<String>,
    /// A librdkafka property for reaching that cluster; may be repeated
    #[arg(short = 'X', value_name = "KEY=VALUE", value_parser = property, requires = "brokers")]
    properties: Vec<(String, String)>,
    /// The same for the peers' Java clients
    #[arg(long = "java", value_name = "KEY=VALUE", value_parser = property, requires = "brokers")]
    java_properties: Vec<(String, String)>,
    /// Every topic and group that it makes starts with this, and it touches no other
    #[arg(long, default_value = "retry-bench")]
    prefix: String,
    /// Where results.json and lateness.svg go
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench"))]
    output: PathBuf,
    /// List the workloads, and run none
    #[arg(long)]
    list: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Be the plain loop, from one topic to another
    #[arg(long, hide = true, num_args = 2)]
    plain_loop: Vec<String>,
    /// Be a consumer: its kind, its topic, and how many records to time
    #[arg(long, hide = true, num_args = 3)]
    consume: Vec<String>,
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    if let [from, to] = &args.plain_loop[..] {
        plain::forward(&args, from, to);
    }
    if let [kind, topic, count] = &args.consume[..] {
        return consumers::consume(&args, kind, topic, count.parse()?).map(|()| ExitCode::SUCCESS);
    }
    let mut chosen = if args.smoke { workloads::smoke() } else { workloads::all() };
    chosen.retain(|workload| workload.quick || !args.quick);
    chosen.retain(|workload| {
        args.only.is_empty() || args.only.iter().any(|part| workload.name().contains(part))
    });
    chosen.retain(|workload| !args.skip.iter().any(|part| workload.name().contains(part)));
    // On a cluster of the user's, these would only repeat the others.
    chosen.retain(|workload| workload.brokers == 1 || args.brokers.is_none());
    anyhow::ensure!(!chosen.is_empty(), "no workload has such a name; --list shows them");
    if args.list {
        chosen.iter().for_each(|workload| println!("{}", workload.name()));
        return Ok(ExitCode::SUCCESS);
    }
    std::fs::create_dir_all(&args.output)?;

    let (started, total, mut rows) = (Instant::now(), chosen.len(), Vec::new());
    let repeats = args.repeats.unwrap_or(if args.quick || args.smoke { 1 } else { 3 });
    for workloads in chosen.chunk_by(|one, next| one.brokers == next.brokers) {
        let cluster = BenchCluster::new(&args, workloads[0].brokers);
        if args.brokers.is_none() && !args.smoke {
            eprintln!("warming the cluster up");
            for warm_up in workloads::warm_ups(workloads[0].brokers, args.quick) {
                router::run(&cluster, &warm_up);
            }
        }
        let mut runner = Runner { cluster: &cluster, args: &args, spring: None, rocketmq: None };
        for workload in workloads.iter().cloned() {
            let workload =
                if workload.shape == Shape::Fastest { fastest(&cluster, workload) } else { workload };
            let samples = (1..=if workload.once { 1 } else { repeats }).map(|repeat| {
                let (number, seconds) = (rows.len() + 1, started.elapsed().as_secs());
                eprint!("[{number}/{total}, {seconds:4} s] {} #{repeat} ... ", workload.name());
                let sample = runner.run(&workload);
                eprintln!("{sample}");
                sample
            });
            rows.push(Row::new(&workload, samples.collect()));
            report::write(&rows, &cluster, &args.output.join("results.json"))?;
        }
    }
    report::print(&rows);
    plot::draw(&rows, &args.output.join("lateness.svg"))?;
    eprintln!("wrote results.json and lateness.svg in {}", args.output.display());
    let failed = rows.iter().filter(|row| row.broke_a_promise()).count();
    println!("benchmark: {} passed, {failed} failed", rows.len() - failed);
    Ok(ExitCode::from(u8::from(failed > 0)))
}

/// One warm JVM serves all the runs of its kind, and is ended before any other.
struct Runner<'a> {
    cluster: &'a BenchCluster,
    args: &'a Args,
    spring: Option<spring::Peer<'a>>,
    rocketmq: Option<rocketmq::Peer>,
}

impl Runner<'_> {
    fn run(&mut self, workload: &Workload) -> Sample {
        let (cluster, args, subject) = (self.cluster, self.args, workload.subject);
        self.spring.take_if(|peer| subject != Subject::Spring { tuned: peer.tuned });
        self.rocketmq.take_if(
            |peer| !matches!(subject, Subject::RocketMq { precision_ms, .. } if precision_ms == peer.precision_ms),
        );
        match subject {
            Subject::Router => router::run(cluster, workload),
            Subject::Floor => plain::floor(cluster, workload),
            Subject::PlainLoop => plain::drain(cluster, workload, args),
            Subject::BareConsumer | Subject::LibraryConsumer => consumers::drain(cluster, workload, args),
            Subject::Subscription | Subject::ParallelConsumer => subscriptions::run(cluster, workload, args),
            Subject::Spring { tuned } => {
                self.spring.get_or_insert_with(|| spring::Peer::start(cluster, tuned, args)).run(workload)
            }
            Subject::RocketMq { precision_ms, .. } => {
                let start = || rocketmq::Peer::start(workload, precision_ms, args);
                self.rocketmq.get_or_insert_with(start).run(workload)
            }
        }
    }
}

/// Raises the rate until the router, or the load itself, no longer keeps up.
fn fastest(cluster: &BenchCluster, workload: Workload) -> Workload {
    let at = |rate| Workload { shape: Shape::Steady { rate }, ..workload.clone() };
    let holds = |&rate: &u32| {
        let sample = router::run(cluster, &at(rate));
        eprintln!("trying {rate}/s: {sample}");
        sample.get("p99_ms") < Some(100.0) && sample.get("written_per_s") > Some(0.98 * f64::from(rate))
    };
    let rates = std::iter::successors(Some(20_000), |rate| Some(rate * 3 / 2 / 1000 * 1000));
    at(rates.take_while(holds).last().unwrap_or(10_000))
}
