//! Paused groups: a great many held records, and what a long hold writes.

use std::process::Command;
use std::time::Instant;

use testkit::{Due, Process, at_rate, wait_until};

use crate::cluster::{await_count, await_size};
use crate::router::Run;
use crate::sample::{Sample, peak_mib};

const FILL_RATE: f64 = 50_000.0;
/// One record in so many is of the small group.
const SMALL_IN: usize = 1000;

impl Run<'_> {
    fn command(&self, name: &str, group: &str) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_retry-router"));
        command.args([name, &self.origin, "--group", group, "--config"]).arg(self.file.path());
        assert!(Process::spawn(&mut command).exit().success());
    }

    fn fill(&self, count: usize, routers: &[Process]) {
        ["large", "small"].iter().for_each(|group| self.command("pause", group));
        routers.iter().for_each(|router| router.await_metric("paused", &[], |paused| paused == 2.0));
        at_rate(FILL_RATE, |id, _| {
            let group = if id % SMALL_IN == SMALL_IN - 1 { "small" } else { "large" };
            let headers = [("origin_topic", self.origin.as_bytes()), ("origin_group", group.as_bytes())];
            self.sender.send(&self.tiers[0], id, Due::AfterMs(self.workload.table[0] as i64), &headers);
            id + 1 < count
        });
        self.sender.flush();
    }

    /// Returns the seconds until the group's first record is in the origin.
    fn resume(&self, group: &str) -> f64 {
        let (before, resumed) = (self.cluster.kafka.size(&self.origin), Instant::now());
        self.command("resume", group);
        wait_until("the first record", || self.cluster.kafka.size(&self.origin) > before);
        resumed.elapsed().as_secs_f64()
    }

    /// The small group's records are spread among the large one's, and it is resumed first.
    pub fn held(&self, count: usize) -> Sample {
        let (routers, origin) = (self.start(), std::slice::from_ref(&self.origin));
        self.fill(count, &routers);
        assert_eq!(await_count(count, || routers[0].metric("held_topic_records", &[]) as usize), count);
        let (holding_mib, first_s) = (peak_mib(&routers[0]), self.resume("small"));
        await_size(&self.cluster.kafka, origin, count / SMALL_IN);
        let (_, began) = (self.resume("large"), Instant::now());
        await_size(&self.cluster.kafka, origin, count);
        let (released_per_s, _observer) = (count as f64 / began.elapsed().as_secs_f64(), self.observe());
        await_count(count, || self.audit.arrivals());
        let mut sample = Sample::audit(&self.audit);
        sample.figures.extend([
            ("holding_mib", holding_mib),
            ("first_s", first_s),
            ("released_per_s", released_per_s),
        ]);
        sample.set("peak_mib", peak_mib(&routers[0]));
        sample
    }

    /// Bytes are those of the records as they were handed over, before any compression.
    pub fn long_hold(&self, count: usize) -> Sample {
        let (routers, kafka) = (self.start(), &self.cluster.kafka);
        self.fill(count, &routers);
        std::thread::sleep(self.workload.measured);
        let topics = self.tiers.iter().cloned().chain([format!("{}_held", self.topics.prefix)]);
        let writes = topics.map(|topic| kafka.size(&topic)).sum::<i64>() as f64 / count as f64 - 1.0;
        let _observer = self.observe();
        ["large", "small"].iter().for_each(|group| self.command("resume", group));
        await_count(count, || self.audit.arrivals());
        let mut sample = Sample::audit(&self.audit);
        let held_mb = self.sender.bytes_sent() as f64 / 1e6;
        sample.figures.extend([
            ("writes_per_record", writes),
            ("held_mb", held_mb),
            ("written_mb", writes * held_mb),
        ]);
        sample
    }
}
