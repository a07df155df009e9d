//! How fast a backlog is read with nothing to do: by the library's consumer, and by a bare one.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use retry_router::client::{Consumer, Kafka};
use testkit::{Audit, Due, Process, Sender, wait_for};

use crate::Args;
use crate::cluster::BenchCluster;
use crate::sample::Sample;
use crate::workloads::{Shape, Subject, Workload};

pub fn drain(cluster: &BenchCluster, workload: &Workload, args: &Args) -> Sample {
    let Shape::Backlog { count } = workload.shape else { unreachable!("consumers are for backlogs") };
    let mut topics = cluster.topics();
    let topic = topics.create("-orders", workload.partitions);
    let sender = Sender::new(&cluster.kafka, Arc::new(Audit::default()), workload.size);
    (0..count).for_each(|id| {
        sender.send(&topic, id, Due::AfterMs(0), &[("business_id", id.to_string().as_bytes())])
    });
    sender.flush();

    let kind = if workload.subject == Subject::BareConsumer { "bare" } else { "library" };
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--brokers", &cluster.brokers, "--consume", kind, &topic, &count.to_string()]);
    let process =
        Process::spawn(command.args(args.properties.iter().map(|(key, value)| format!("-X{key}={value}"))));
    let seconds: f64 =
        wait_for("the last record", || process.log().split_once(" seconds")?.0.lines().last()?.parse().ok());
    let mut sample = Sample::default();
    sample.set("drained_per_s", count as f64 / seconds);
    sample.add_cost(&[process], 0.0, count);
    sample
}

/// Reads until it is killed, and prints the time from the first record to number `count`.
pub fn consume(args: &Args, kind: &str, topic: &str, count: usize) -> anyhow::Result<()> {
    let (seen, first) = (AtomicUsize::new(0), std::sync::OnceLock::new());
    let note = || {
        let first = first.get_or_init(Instant::now);
        if seen.fetch_add(1, Relaxed) + 1 == count {
            println!("{} seconds", first.elapsed().as_secs_f64());
        }
    };
    let brokers = args.brokers.clone().unwrap_or_default();
    if kind == "library" {
        let kafka =
            args.properties.iter().fold(Kafka::new(brokers), |kafka, (key, value)| kafka.set(key, value));
        let running = Consumer::new(&kafka, topic, [topic]).run(async |_| {
            note();
            Ok(())
        });
        return Ok(tokio::runtime::Runtime::new()?.block_on(running)?);
    }
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).extend(args.properties.clone());
    // The default back-off of a second would make it several times slower.
    config.set("group.id", topic).set("auto.offset.reset", "earliest").set("fetch.queue.backoff.ms", "10");
    let consumer: BaseConsumer = config.create()?;
    consumer.subscribe(&[topic])?;
    loop {
        if let Some(Ok(_)) = consumer.poll(Duration::from_secs(1)) {
            note();
        }
    }
}
