//! The `dlq` commands on SQLite: archiving, searching, redriving and tracing, each as a process of its own.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use testkit::{Audit, Due, Observer, Process, Sender};

use crate::cluster::{BenchCluster, await_count};
use crate::sample::{Sample, peak_mib_so_far};
use crate::workloads::Workload;

const EXCEPTIONS: [&str; 3] = ["java.net.SocketTimeoutException", "java.sql.SQLException", "ValueError"];

/// The last two match nothing, so they read every row.
const PAGES: [&[&str]; 4] = [
    &["list", "--business-id", "order-7"],
    &["list", "--exception", "ValueError"],
    &["list", "--group", "nobody"],
    &["list", "--reason", "no such text"],
];

pub fn run(cluster: &BenchCluster, workload: &Workload, count: usize) -> Sample {
    let mut topics = cluster.topics();
    let [origin, dead_letters, ..] = ["-orders", "-orders.dlq", "_1s", "_dlq", "_pauses"]
        .map(|name| topics.create(name, workload.partitions));
    // On a disk, which the system's folder for temporary files may not be.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let text = format!("levels = [\"1s\"]\norigins = [{origin:?}]\nprefix = {:?}\n", topics.prefix);
    std::fs::write(folder.path().join("levels.toml"), text + &cluster.kafka_section()).unwrap();
    let spawn = |arguments: &[&str]| {
        Process::spawn(Command::new(env!("CARGO_BIN_EXE_retry-router")).args(arguments).current_dir(&folder))
    };
    let dlq = |arguments: &[&str]| cost(|| spawn(&[&["dlq"], arguments].concat()));

    let audit = Arc::new(Audit::default());
    let sender = Sender::new(&cluster.kafka, audit.clone(), workload.size);
    for id in 0..count {
        let reason =
            format!("{}: order {id} got no answer from the provider", EXCEPTIONS[id % EXCEPTIONS.len()]);
        let headers = [
            ("origin_topic", &*origin),
            ("business_id", &format!("order-{id}")),
            ("failure_reason", &reason),
            ("dead_letter_cause", "exhausted"),
            ("dead_letter_detail", "It failed again after its last retry."),
        ];
        sender.send(
            &dead_letters,
            id,
            Due::AfterMs(0),
            &headers.map(|(name, value)| (name, value.as_bytes())),
        );
    }
    sender.flush();

    let archiving = dlq(&["list"]);
    let page = PAGES.map(|page| dlq(page).seconds).into_iter().fold(0.0, f64::max);
    let stats = dlq(&["stats"]);
    let redriving = dlq(&["redrive", "--yes", "--rate", "1000000"]);

    let router = spawn(&["run", "--listen", "127.0.0.1:0"]);
    let _observer = Observer::start(&cluster.kafka, &[&origin], audit.clone(), workload.size, |_, _| true);
    await_count(count, || audit.arrivals());
    let mut sample = Sample::audit(&audit);
    // A trace goes by the last commit.
    router.stop();
    // The entry tier has kept every record, and the archive every letter.
    let tracing = cost(|| spawn(&["trace", &(count / 2).to_string()]));
    assert!(tracing.output.contains("Now: delivered"), "{}", tracing.output);
    sample.figures.extend([
        ("archived_per_s", count as f64 / archiving.seconds),
        ("archiving_mib", archiving.peak_mib),
        ("page_ms", page * 1000.0),
        ("stats_ms", stats.seconds * 1000.0),
        ("redriven_per_s", count as f64 / redriving.seconds),
        ("redriving_mib", redriving.peak_mib),
        ("trace_ms", tracing.seconds * 1000.0),
        ("trace_mib", tracing.peak_mib),
    ]);
    sample
}

struct Cost {
    seconds: f64,
    peak_mib: f64,
    output: String,
}

/// Of a command, from its start to its end.
fn cost(spawn: impl FnOnce() -> Process) -> Cost {
    let (started, mut process, mut peak_mib) = (Instant::now(), spawn(), 0.0);
    while process.ended().is_none() {
        peak_mib = peak_mib_so_far(&process).unwrap_or(peak_mib);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(process.exit().success());
    Cost { seconds: started.elapsed().as_secs_f64(), peak_mib, output: process.log() }
}
