//! Named timers: a great many that wait, and some that are renewed all the time.

use std::process::Command;
use std::time::Instant;

use testkit::{Due, Process, at_rate, wait_for};

use crate::cluster::await_count;
use crate::router::Run;
use crate::sample::{Sample, cpu_seconds, peak_mib};

/// Bytes a second, for arming. It keeps large records from filling the load's own memory.
const FILL_RATE: f64 = 40e6;
/// Each timer is renewed three times in its timeout, as a last will is.
const RENEWED_EVERY_S: usize = 2;

impl Run<'_> {
    /// `setup` makes their topics, because a takeover's time depends on how they are compacted.
    pub fn with_timers(mut self) -> Self {
        let (file, partitions) = (self.file.path(), self.workload.partitions);
        let more = format!("max_timers = 2000000\ntopics.partitions = {partitions}\n");
        std::fs::write(file, more + &std::fs::read_to_string(file).unwrap()).unwrap();
        let mut setup = Command::new(env!("CARGO_BIN_EXE_retry-router"));
        assert!(Process::spawn(setup.args(["setup", "--config"]).arg(file)).exit().success());
        ["_timers", "_timers_state", "-orders.dlq"].iter().for_each(|suffix| self.topics.adopt(suffix));
        self
    }

    fn arm(&self, id: usize, timer: usize, after_ms: i64, replaces: Option<usize>) {
        let (timer, after) = (format!("device-{timer}"), format!("{after_ms}ms"));
        let headers = [("origin_topic", &self.origin), ("timer_id", &timer), ("deliver_after", &after)];
        self.sender.send_in_place_of(
            replaces.into_iter().collect(),
            &format!("{}_timers", self.topics.prefix),
            id,
            Due::AfterMs(after_ms),
            &headers.map(|(name, value)| (name, value.as_bytes())),
        );
    }

    /// The takeover ends when the other router has them all, and has taken in one more.
    pub fn live_timers(&self, count: usize) -> Sample {
        let (mut routers, started) = (self.start(), Instant::now());
        let live = |router: &Process| router.metric("timers", &[]) as usize;
        at_rate(FILL_RATE / self.workload.size as f64, |id, _| {
            self.arm(id, id, 3_600_000, None);
            id + 1 < count
        });
        assert_eq!(await_count(count, || routers.iter().map(live).sum()), count);
        let mut sample = Sample::default();
        sample.set("armed_per_s", count as f64 / started.elapsed().as_secs_f64());
        let leader = routers.remove(routers.iter().position(|router| live(router) > 0).unwrap());
        let (first_peak, killed) = (peak_mib(&leader), Instant::now());
        drop(leader);
        self.arm(count, count, 3_600_000, None);
        let taken = wait_for("the takeover", || Some(live(&routers[0])).filter(|&live| live > count));
        sample.set("takeover_s", killed.elapsed().as_secs_f64());
        assert_eq!((taken, self.cluster.kafka.size(&self.origin)), (count + 1, 0));
        // By now it has also read ahead on the partitions of the tiers that it took over.
        std::thread::sleep(self.workload.measured.min(started.elapsed() / 4));
        sample.set("peak_mib", first_peak.max(peak_mib(&routers[0])));
        sample
    }

    /// Lateness is that of the last arm of each timer, which fires as the renewals' records still come back.
    pub fn renewals(&self, rate: u32) -> Sample {
        let (routers, _observer) = (self.start(), self.observe());
        let timers = rate as usize * RENEWED_EVERY_S;
        let count = timers + rate as usize * self.workload.measured.as_secs() as usize;
        let (cpu, started) = (cpu_seconds(&routers), Instant::now());
        at_rate(rate.into(), |id, _| {
            self.arm(id, id % timers, 3000 * RENEWED_EVERY_S as i64, id.checked_sub(timers));
            id + 1 < count
        });
        self.sender.flush();
        let per_second = count as f64 / started.elapsed().as_secs_f64();
        await_count(timers, || self.audit.arrivals());
        let mut sample = Sample::audit(&self.audit);
        sample.set("written_per_s", per_second);
        sample.set("false_firings", (self.audit.arrivals() + self.audit.tally().lost - timers) as f64);
        sample.add_cost(&routers, cpu, count);
        sample.add_lateness(&self.audit, &(0..i64::MAX));
        sample
    }
}
