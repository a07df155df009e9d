//! Runs of Spring Kafka's `@RetryableTopic`, in the service under benches/spring.
//!
//! Spring hands a record to its listener from the retry topic, so it has one hop fewer than the
//! router, and writes nothing.

use std::process::Command;
use std::sync::Arc;

use testkit::{Audit, Due, Process, Sender, now_ms};

use crate::Args;
use crate::cluster::{BenchCluster, Topics, await_count, burst_due_ms, write_steadily};
use crate::sample::{Sample, cpu_seconds};
use crate::workloads::{SHORT_TABLE, Shape, Workload};

const PARTITIONS: i32 = 6;
/// Spring's manual says that precision is best with one partition to a consumer, and depends on
/// the poll timeout. A resumed partition also waits for the fetch in flight.
const TUNING: [&str; 3] = [
    "--spring.kafka.listener.concurrency=6",
    "--spring.kafka.listener.poll-timeout=50ms",
    "--spring.kafka.consumer.fetch-max-wait=50ms",
];

pub struct Peer<'a> {
    pub tuned: bool,
    process: [Process; 1],
    /// How much of its output has been read.
    read: u64,
    cluster: &'a BenchCluster,
    retry_topics: Vec<String>,
    _topics: Topics<'a>,
}

/// Builds a peer in this folder of `benches`, and returns where its output is.
pub fn maven(folder: &str, goals: &[&str]) -> String {
    let output = format!("{}/{folder}", env!("CARGO_TARGET_TMPDIR"));
    let mut maven = Command::new("mvn");
    maven.args([
        "--quiet",
        "--batch-mode",
        "--file",
        &format!("{}/benches/{folder}/pom.xml", env!("CARGO_MANIFEST_DIR")),
    ]);
    let built = maven
        .args(goals)
        .arg(format!("-Dpeer.output={output}"))
        .output()
        .expect("the peers' runs need Maven");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stdout));
    output
}

impl<'a> Peer<'a> {
    pub fn start(cluster: &'a BenchCluster, tuned: bool, args: &Args) -> Peer<'a> {
        let mut topics = cluster.topics();
        let main = topics.create("-orders", PARTITIONS);
        topics.create("-orders-dlt", PARTITIONS);
        let retry_topics =
            SHORT_TABLE.iter().map(|ms| topics.create(&format!("-orders-retry-{ms}"), PARTITIONS)).collect();
        let mut java = Command::new("java");
        java.args([
            "-jar",
            &format!("{}/spring-peer.jar", maven("spring", &["package"])),
            "--logging.level.root=WARN",
            "--spring.kafka.consumer.auto-offset-reset=earliest",
        ]);
        java.arg("--spring.kafka.consumer.value-deserializer=org.apache.kafka.common.serialization.ByteArrayDeserializer");
        java.args([
            format!("--spring.kafka.bootstrap-servers={}", cluster.brokers),
            format!("--peer.topic={main}"),
        ]);
        java.args(
            args.java_properties
                .iter()
                .map(|(key, value)| format!("--spring.kafka.properties.{key}={value}")),
        );
        let process = [Process::spawn(java.args(if tuned { &TUNING[..] } else { &[] }))];
        let mut peer = Peer { tuned, process, read: 0, cluster, retry_topics, _topics: topics };

        // Both of its paths get compiled: records that are due, and records that are not yet.
        let (audit, count) = (Arc::new(Audit::default()), if args.smoke { 100 } else { 100_000 });
        let sender = Sender::new(&cluster.kafka, audit.clone(), 200);
        (0..count).for_each(|id| {
            peer.send(&sender, id, id % SHORT_TABLE.len(), now_ms() + (id * 10_000 / count) as i64)
        });
        peer.collect(&sender, &audit, count);
        assert_eq!(audit.arrivals(), count, "Spring did not warm up");
        peer
    }

    pub fn run(&mut self, workload: &Workload) -> Sample {
        let audit = Arc::new(Audit::default());
        let sender = Sender::new(&self.cluster.kafka, audit.clone(), workload.size);
        let (cpu, mut rng) = (cpu_seconds(&self.process), fastrand::Rng::with_seed(0));
        let (count, due_us) = match workload.shape {
            Shape::Steady { rate } => {
                let written = write_steadily(workload, rate, |id, _| {
                    let level = workload.level(&mut rng);
                    self.send(&sender, id, level, now_ms() + SHORT_TABLE[level] as i64);
                });
                (written.count, written.steady_us)
            }
            Shape::Burst { count } => {
                let due_ms = burst_due_ms(count);
                (0..count).for_each(|id| self.send(&sender, id, 0, due_ms));
                (count, 0..i64::MAX)
            }
            _ => unreachable!("Spring gets steady loads and bursts"),
        };
        self.collect(&sender, &audit, count);
        let mut sample = Sample::audit(&audit);
        sample.add_lateness(&audit, &due_us);
        sample.add_cost(&self.process, cpu, count);
        if matches!(workload.shape, Shape::Burst { .. }) {
            sample.add_drain_rate(&audit);
        }
        sample
    }

    /// With the headers that Spring's own recoverer writes.
    fn send(&self, sender: &Sender, id: usize, level: usize, due_ms: i64) {
        let headers: [(&str, &[u8]); 2] = [
            ("retry_topic-backoff-timestamp", &due_ms.to_be_bytes()),
            ("retry_topic-attempts", &(level as i32 + 2).to_be_bytes()),
        ];
        sender.send(&self.retry_topics[level], id, Due::AtUs(due_ms * 1000), &headers);
    }

    fn collect(&mut self, sender: &Sender, audit: &Audit, count: usize) {
        sender.flush();
        await_count(count, || {
            for line in self.process[0].new_lines(&mut self.read).lines() {
                if let Some((id, time)) = line.strip_prefix("arrived ").and_then(|rest| rest.split_once(' '))
                {
                    let time_us: i64 = time.parse().unwrap();
                    audit.arrived(id.parse().unwrap(), time_us, time_us / 1000, true);
                }
            }
            audit.arrivals()
        });
    }
}
