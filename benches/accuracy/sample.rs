//! The figures of one run.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use hdrhistogram::Histogram;
use testkit::{Audit, Process, Tally};

/// The points of a lateness curve, as "nines": 2 is the 99th percentile.
pub const NINES: [f64; 13] = [0.05, 0.15, 0.3, 0.5, 0.75, 1.0, 1.33, 1.66, 2.0, 2.33, 2.66, 3.0, 3.5];

#[derive(Default)]
pub struct Sample {
    pub figures: BTreeMap<&'static str, f64>,
    /// Lateness in milliseconds at each of [`NINES`].
    pub curve: Vec<f64>,
}

impl Sample {
    pub fn get(&self, figure: &str) -> Option<f64> {
        self.figures.get(figure).copied()
    }

    pub fn set(&mut self, figure: &'static str, value: f64) {
        self.figures.insert(figure, value);
    }

    /// Counts over every record of the run.
    pub fn audit(audit: &Audit) -> Sample {
        let tally = audit.tally();
        assert!(tally.unknown == 0, "the load could not be written: {tally:?}");
        Sample::of(tally)
    }

    /// The same for a broker that may refuse some writes.
    pub fn of(tally: Tally) -> Sample {
        assert!(tally.acknowledged > 0, "no record was written: {tally:?}");
        let counts = [
            ("early", tally.early),
            ("lost", tally.lost),
            ("altered", tally.altered),
            ("duplicated", tally.duplicated),
        ];
        Sample { figures: counts.map(|(figure, count)| (figure, count as f64)).into(), curve: Vec::new() }
    }

    /// Of the records that were due within `due_us`.
    pub fn add_lateness(&mut self, audit: &Audit, due_us: &Range<i64>) {
        let mut late_us = Histogram::<u64>::new(3).unwrap();
        for (due, arrived) in audit.timings().into_iter().filter(|(due, _)| due_us.contains(due)) {
            late_us.record((arrived - due).max(0).unsigned_abs()).unwrap();
        }
        assert!(!late_us.is_empty(), "no record arrived");
        let at = |quantile: f64| late_us.value_at_quantile(quantile) as f64 / 1000.0;
        self.figures.extend(
            [("p50_ms", 0.5), ("p99_ms", 0.99), ("p999_ms", 0.999), ("max_ms", 1.0)]
                .map(|(figure, q)| (figure, at(q))),
        );
        self.curve = NINES.map(|nines| at(1.0 - 0.1f64.powf(nines))).into();
    }

    /// From the first record out to the last.
    pub fn add_drain_rate(&mut self, audit: &Audit) {
        self.set("drained_per_s", audit.arrivals() as f64 * 1000.0 / audit.stamped_span_ms().max(1) as f64);
    }

    pub fn add_cost(&mut self, processes: &[Process], cpu_before: f64, records: usize) {
        self.set("cpu_us_per_record", (cpu_seconds(processes) - cpu_before) * 1e6 / records as f64);
        self.set("peak_mib", processes.iter().map(peak_mib).fold(0.0, f64::max));
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut figures = self.figures.iter().filter(|&(_, &value)| value != 0.0);
        figures.try_for_each(|(figure, &value)| write!(f, "{figure} {}  ", rounded(value)))
    }
}

pub fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 || value >= 100.0 {
        0
    } else if value >= 2.0 {
        1
    } else {
        2
    };
    format!("{value:.decimals$}")
}

fn proc_file(process: &Process, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{name}", process.id()))
        .expect("the benchmark reads Linux's /proc")
}

/// User and system time, of all threads.
pub fn cpu_seconds(processes: &[Process]) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks = |process| {
        let stat = proc_file(process, "stat");
        stat.rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    processes.iter().map(ticks).sum::<f64>() / TICKS_PER_SECOND
}

pub fn peak_mib(process: &Process) -> f64 {
    peak_mib_so_far(process).expect("the process is running")
}

/// `None` once it has ended.
pub fn peak_mib_so_far(process: &Process) -> Option<f64> {
    let status = proc_file(process, "status");
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.map(|kib| kib / 1024.0)
}
