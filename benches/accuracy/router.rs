//! Runs of the router's release binary.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tempfile::NamedTempFile;
use testkit::{Audit, Due, Observer, Process, Sender, at_rate, now_ms, wait_until};

use crate::cluster::{BenchCluster, Topics, await_count, await_size, burst_due_ms, write_steadily};
use crate::sample::{Sample, cpu_seconds, peak_mib};
use crate::workloads::{Delays, Shape, Workload};

/// Records a second, for filling a tier.
const FILL_RATE: f64 = 100_000.0;

pub struct Run<'a> {
    pub cluster: &'a BenchCluster,
    pub workload: &'a Workload,
    pub origin: String,
    pub tiers: Vec<String>,
    pub audit: Arc<Audit>,
    pub sender: Sender,
    pub file: NamedTempFile,
    pub topics: Topics<'a>,
}

pub fn run(cluster: &BenchCluster, workload: &Workload) -> Sample {
    let run = || Run::new(cluster, workload);
    match workload.shape {
        Shape::Steady { rate } => run().steady(rate),
        Shape::Burst { count } => run().burst(count),
        Shape::Flood { count, quiet_rate } => run().flood(count, quiet_rate),
        Shape::Backlog { count } => run().backlog(count),
        Shape::Waiting { count } => run().waiting(count),
        Shape::Idle => run().idle(),
        Shape::Archive { count } => crate::archive::run(cluster, workload, count),
        Shape::Timers { count } => run().with_timers().live_timers(count),
        Shape::Renewals { rate } => run().with_timers().renewals(rate),
        Shape::Held { count } => run().held(count),
        Shape::LongHold { count, .. } => run().long_hold(count),
        Shape::Fastest => unreachable!("it becomes a steady workload once its rate is found"),
    }
}

/// As the router names a tier.
fn level(ms: u64) -> String {
    match ms {
        _ if ms.is_multiple_of(60_000) => format!("{}m", ms / 60_000),
        _ if ms.is_multiple_of(1000) => format!("{}s", ms / 1000),
        _ => format!("{ms}ms"),
    }
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a BenchCluster, workload: &'a Workload) -> Run<'a> {
        let mut topics = cluster.topics();
        let levels: Vec<String> = workload.table.iter().map(|&ms| level(ms)).collect();
        let origin = topics.create("-orders", workload.partitions);
        let tiers =
            levels.iter().map(|level| topics.create(&format!("_{level}"), workload.partitions)).collect();
        topics.create("_dlq", 1);
        topics.create("_pauses", 1);
        topics.create("_suspects", 1);
        if workload.breaker {
            topics.create("_breakers", 1);
        }
        match workload.shape {
            Shape::LongHold { held_topic: false, .. } => {}
            // A record stays for a quarter of the retention at most, which brings its hour to the table's scale.
            Shape::LongHold { .. } => drop(topics.create_keeping("_held", 1, 4 * 30 * workload.table[0])),
            _ => drop(topics.create("_held", 1)),
        }
        let guarantee = if workload.exactly_once { "exactly-once" } else { "at-least-once" };
        let policy = if workload.breaker { "[[policy]]\norigin = \"*\"\nbreaker = true\n" } else { "" };
        // The defaults, but for librdkafka's statistics, which count the bytes fetched. They take memory for each partition.
        let statistics_ms = if matches!(workload.shape, Shape::Waiting { .. }) { 0 } else { 2000 };
        let text = format!(
            "levels = {levels:?}\norigins = [{origin:?}, \"{origin}-*\"]\nprefix = {:?}\nguarantee = {guarantee:?}\ntopics.create = false\n\
             {}statistics.interval.ms = {statistics_ms}\n{policy}",
            topics.prefix,
            cluster.kafka_section()
        );
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let audit = Arc::new(Audit::default());
        Run {
            sender: Sender::new(&cluster.kafka, audit.clone(), workload.size),
            cluster,
            workload,
            origin,
            tiers,
            audit,
            file,
            topics,
        }
    }

    fn spawn(&self) -> Vec<Process> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_retry-router"));
        command
            .args([
                "run",
                "--log-format",
                "json",
                "--log-level",
                "info",
                "--listen",
                "127.0.0.1:0",
                "--config",
            ])
            .arg(self.file.path());
        (0..self.workload.routers).map(|_| Process::spawn(&mut command)).collect()
    }

    /// Routers that have shared the partitions out.
    pub fn start(&self) -> Vec<Process> {
        let routers: Vec<Process> = self.spawn().into_iter().map(Process::ready).collect();
        let share = (self.tiers.len() * (self.workload.partitions as usize / routers.len())) as f64;
        wait_until("the routers to share the partitions", || {
            routers.iter().all(|router| router.metric("partitions", &[]) >= share)
        });
        routers
    }

    pub fn observe(&self) -> Observer {
        Observer::start(
            &self.cluster.kafka,
            &[&self.origin],
            self.audit.clone(),
            self.workload.size,
            |_, _| true,
        )
    }

    fn send(&self, id: usize, rng: &mut fastrand::Rng) {
        let (name, value, delay) = self.workload.delay(rng);
        self.hand_over(id, Due::AfterMs(delay), name, &value);
    }

    /// So many records, all due at one instant.
    pub fn schedule(&self, count: usize, due_ms: i64) {
        (0..count)
            .for_each(|id| self.hand_over(id, Due::AtUs(due_ms * 1000), "deliver_at", &due_ms.to_string()));
        self.sender.flush();
        assert!(now_ms() < due_ms, "the burst took too long to write");
    }

    fn hand_over(&self, id: usize, due: Due, name: &str, value: &str) {
        let headers = [("origin_topic", self.origin.as_bytes()), (name, value.as_bytes())];
        self.sender.send(&self.tiers[0], id, due, &[&headers, self.workload.headers].concat());
    }

    fn steady(&self, rate: u32) -> Sample {
        let (routers, _observer) = (self.start(), self.observe());
        let (cpu, mut rng) = (cpu_seconds(&routers), fastrand::Rng::with_seed(0));
        let written = write_steadily(self.workload, rate, |id, _| self.send(id, &mut rng));
        self.sender.flush();
        let mut sample = self.finish(&routers, cpu, written.count);
        sample.add_lateness(&self.audit, &written.steady_us);
        sample.set("written_per_s", written.per_second);
        sample
    }

    fn burst(&self, count: usize) -> Sample {
        let (routers, _observer) = (self.start(), self.observe());
        let (cpu, due_ms) = (cpu_seconds(&routers), burst_due_ms(count));
        self.schedule(count, due_ms);
        let mut sample = self.finish(&routers, cpu, count);
        sample.add_lateness(&self.audit, &(0..i64::MAX));
        sample.add_drain_rate(&self.audit);
        sample
    }

    /// The origin is read afterwards, so that the audit takes no core from the drain.
    fn backlog(&self, count: usize) -> Sample {
        let mut rng = fastrand::Rng::with_seed(0);
        (0..count).for_each(|id| self.send(id, &mut rng));
        self.sender.flush();
        std::thread::sleep(self.workload.longest_delay());
        let routers = self.spawn();
        await_size(&self.cluster.kafka, std::slice::from_ref(&self.origin), count);
        let _observer = self.observe();
        let mut sample = self.finish(&routers, 0.0, count);
        sample.add_drain_rate(&self.audit);
        sample
    }

    /// The run ends long before these are due, so it checks that all have reached a longer tier.
    fn waiting(&self, count: usize) -> Sample {
        let routers = self.start();
        let (cpu, mut rng) = (cpu_seconds(&routers), fastrand::Rng::with_seed(0));
        at_rate(FILL_RATE, |id, _| {
            self.send(id, &mut rng);
            id + 1 < count
        });
        self.sender.flush();
        let held = await_size(&self.cluster.kafka, &self.tiers[1..], count);
        let (mut sample, surplus) = (Sample::default(), (held - count as i64) as f64);
        sample.figures.extend([("lost", (-surplus).max(0.0)), ("duplicated", surplus.max(0.0))]);
        sample.set("early", self.cluster.kafka.size(&self.origin) as f64);
        sample.add_cost(&routers, cpu, count);
        sample
    }

    fn idle(&self) -> Sample {
        let routers = self.start();
        let before = fresh_statistics(&routers[0], &self.tiers);
        let (cpu, started) = (cpu_seconds(&routers), Instant::now());
        std::thread::sleep(self.workload.measured);
        let mut sample = Sample::default();
        sample.set("cpu_percent", (cpu_seconds(&routers) - cpu) / started.elapsed().as_secs_f64() * 100.0);
        sample.set("peak_mib", peak_mib(&routers[0]));
        let rates = fresh_statistics(&routers[0], &self.tiers).into_iter().flat_map(|(tier, after)| {
            let before = &before[&tier];
            let seconds = (number(&after["ts"]) - number(&before["ts"])) / 1e6;
            let brokers = after["brokers"].as_object().unwrap().iter();
            let fetches = brokers.map(|(name, broker)| {
                number(&broker["req"]["Fetch"]) - number(&before["brokers"][name]["req"]["Fetch"])
            });
            fetches.map(|fetches| fetches / seconds).collect::<Vec<_>>()
        });
        sample.set("fetches_per_s", rates.fold(0.0, f64::max));
        sample
    }

    fn finish(&self, routers: &[Process], cpu_before: f64, count: usize) -> Sample {
        await_count(count, || self.audit.arrivals());
        let mut sample = Sample::audit(&self.audit);
        sample.add_cost(routers, cpu_before, count);
        // Everything on the wire, over the key, value and headers that the application wrote.
        let tiers = match self.workload.delays {
            Delays::Level(index) => &self.tiers[index..=index],
            _ => &self.tiers[..],
        };
        let (mut fetched, mut forwarded) = (0.0, 0.0);
        for router in routers {
            for (tier, statistics) in fresh_statistics(router, tiers) {
                fetched += number(&statistics["rx_bytes"]);
                forwarded += router.metric("records_total", &[&format!("tier=\"{tier}\"")]);
            }
        }
        sample.set("fetched_mib", fetched / f64::from(1 << 20));
        sample.set(
            "fetched_per_forwarded",
            fetched / (forwarded * self.sender.bytes_sent() as f64 / count as f64),
        );
        sample
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// The next statistics that each of these tiers' consumers logs.
fn fresh_statistics(router: &Process, tiers: &[String]) -> BTreeMap<String, Value> {
    let (mut found, mut read) = (BTreeMap::new(), 0);
    router.new_lines(&mut read);
    wait_until("librdkafka's statistics", || {
        for line in
            router.new_lines(&mut read).lines().filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            if let (Some(tier), Some(statistics)) = (line["tier"].as_str(), line["statistics"].as_str())
                && tiers.iter().any(|wanted| wanted == tier)
            {
                found.insert(tier.to_owned(), serde_json::from_str(statistics).unwrap());
            }
        }
        found.len() == tiers.len()
    });
    found
}
