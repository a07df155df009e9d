//! Medians and spreads, as tables and as JSON.

use std::collections::BTreeMap;
use std::path::Path;

use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::json;

use crate::cluster::BenchCluster;
use crate::sample::{Sample, rounded};
use crate::workloads::{Subject, Workload};

const FAULTS: [&str; 6] = ["early", "lost", "altered", "duplicated", "false_firings", "overtaken"];

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    runs: usize,
    figures: BTreeMap<&'static str, Spread>,
    /// The median of the runs at each point.
    pub curve: Vec<f64>,
    #[serde(skip)]
    is_router: bool,
}

#[derive(Clone, Copy, Serialize)]
struct Spread {
    median: f64,
    min: f64,
    max: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Spread {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Spread {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            min: values[0],
            max: values[last],
        }
    }
}

impl Row {
    pub fn new(workload: &Workload, samples: Vec<Sample>) -> Row {
        let figures = samples[0]
            .figures
            .keys()
            .map(|&figure| (figure, Spread::of(samples.iter().filter_map(|sample| sample.get(figure)))));
        let curve = (0..samples[0].curve.len())
            .map(|point| Spread::of(samples.iter().map(|sample| sample.curve[point])).median);
        Row {
            name: workload.name(),
            runs: samples.len(),
            figures: figures.collect(),
            curve: curve.collect(),
            is_router: matches!(workload.subject, Subject::Router | Subject::Subscription),
        }
    }

    pub fn broke_a_promise(&self) -> bool {
        self.is_router
            && FAULTS.iter().any(|&fault| self.figures.get(fault).is_some_and(|count| count.max > 0.0))
    }

    /// A count of faults is the worst run's. `figure~` is shown with its spread.
    fn cell(&self, figure: &str) -> String {
        let Some(Spread { median, min, max }) = self.figures.get(figure.trim_end_matches('~')).copied()
        else {
            return "-".to_owned();
        };
        match figure {
            _ if FAULTS.contains(&figure) => rounded(max),
            _ if figure.ends_with('~') && self.runs > 1 => {
                format!("{} ({}-{})", rounded(median), rounded(min), rounded(max))
            }
            _ => rounded(median),
        }
    }
}

pub fn print(rows: &[Row]) {
    let cost = [
        ("CPU µs/record", "cpu_us_per_record"),
        ("peak MiB", "peak_mib"),
        ("fetched/forwarded", "fetched_per_forwarded"),
    ];
    let faults = [("early", "early"), ("lost", "lost"), ("duplicated", "duplicated")];
    let lateness =
        [("p50 ms", "p50_ms"), ("p99 ms", "p99_ms~"), ("p99.9 ms", "p999_ms"), ("max ms", "max_ms")];
    let has = |row: &&Row, figure| row.figures.contains_key(figure);
    table(rows.iter().filter(|row| has(row, "p99_ms")), &[&lateness[..], &cost, &faults].concat());
    table(
        rows.iter().filter(|row| has(row, "drained_per_s")),
        &[&[("records/s", "drained_per_s~")], &cost[..], &faults].concat(),
    );
    let flood = [("quiet p99 ms", "p99_ms~"), ("worst of the run ms", "worst_ms~")];
    table(rows.iter().filter(|row| has(row, "worst_ms")), &flood);
    table(rows.iter().filter(|row| has(row, "refused")), &[("writes refused as busy", "refused~")]);
    let waiting = rows.iter().filter(|row| has(row, "lost") && !has(row, "altered"));
    table(waiting, &[&[("peak MiB", "peak_mib~")], &faults[..]].concat());
    let timers = [("armed/s", "armed_per_s"), ("peak MiB", "peak_mib~"), ("takeover s", "takeover_s~")];
    table(rows.iter().filter(|row| has(row, "takeover_s")), &timers);
    let renewals = [("renewed/s", "written_per_s"), ("false firings", "false_firings")];
    table(rows.iter().filter(|row| has(row, "false_firings")), &renewals);
    let held = [
        ("peak MiB holding", "holding_mib~"),
        ("peak MiB", "peak_mib~"),
        ("first record s", "first_s~"),
        ("released/s", "released_per_s"),
    ];
    table(rows.iter().filter(|row| has(row, "first_s")), &[&held[..], &faults].concat());
    let hold = [("held MB", "held_mb"), ("written MB", "written_mb"), ("writes/record", "writes_per_record")];
    table(rows.iter().filter(|row| has(row, "written_mb")), &[&hold[..], &faults].concat());
    let idle = [
        ("% of a core", "cpu_percent~"),
        ("fetches/s per tier and broker", "fetches_per_s"),
        ("peak MiB", "peak_mib"),
    ];
    table(rows.iter().filter(|row| has(row, "cpu_percent")), &idle);
    let archive = [
        ("archived/s", "archived_per_s~"),
        ("MiB", "archiving_mib"),
        ("redriven/s", "redriven_per_s~"),
        ("MiB", "redriving_mib"),
        ("slowest page ms", "page_ms~"),
        ("stats ms", "stats_ms"),
        ("trace ms", "trace_ms~"),
        ("MiB", "trace_mib"),
    ];
    table(rows.iter().filter(|row| has(row, "page_ms")), &[&archive[..], &faults].concat());
}

fn table<'a>(rows: impl Iterator<Item = &'a Row>, columns: &[(&str, &str)]) {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(
        ["workload"].into_iter().chain(columns.iter().map(|column| column.0)).collect::<Vec<_>>(),
    );
    table.add_rows(rows.map(|row| {
        [row.name.clone()]
            .into_iter()
            .chain(columns.iter().map(|column| row.cell(column.1)))
            .collect::<Vec<_>>()
    }));
    if !table.is_empty() {
        println!("\n{table}");
    }
}

pub fn write(rows: &[Row], cluster: &BenchCluster, path: &Path) -> anyhow::Result<()> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "processor": processors.lines().find_map(|line| line.strip_prefix("model name\t: ")),
        "cores": std::thread::available_parallelism()?,
        "broker_on_this_machine": cluster.started.is_some(),
        "curve_nines": crate::sample::NINES,
        "workloads": rows,
    });
    Ok(std::fs::write(path, serde_json::to_string_pretty(&report)? + "\n")?)
}
