//! Lateness by percentile, one panel for each rate.

use std::path::Path;

use plotters::prelude::*;

use crate::report::Row;
use crate::sample::NINES;

const RATES: [u32; 3] = [100, 1000, 10_000];
/// A subject, what follows the rate in its workload's name, its legend, and its colour.
const LINES: [(&str, &str, &str, RGBColor); 8] = [
    ("rocketmq-timers", "", "RocketMQ, timers", RGBColor(204, 121, 167)),
    ("rocketmq-fine-timers", "", "RocketMQ, timers at 100 ms", RGBColor(120, 60, 150)),
    ("rocketmq-levels", "", "RocketMQ, delay levels", RGBColor(0, 158, 115)),
    ("spring", "", "Spring Kafka", RGBColor(213, 94, 0)),
    ("spring-tuned", "", "Spring Kafka, tuned", RGBColor(230, 159, 0)),
    ("router", " exactly-once", "retry-router, exactly-once", RGBColor(86, 180, 233)),
    ("router", "", "retry-router", RGBColor(0, 90, 160)),
    ("floor", "", "Kafka's floor: no delay, no router", RGBColor(130, 130, 130)),
];

pub fn draw(rows: &[Row], path: &Path) -> anyhow::Result<()> {
    let canvas = SVGBackend::new(path, (1080, 425)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (panels, legend) = canvas.split_vertically(365);
    for (panel, rate) in panels.split_evenly((1, RATES.len())).iter().zip(RATES) {
        // In hundredths of a nine.
        let percentiles = (0..350).with_key_points(vec![30, 100, 200, 300]);
        let mut chart = ChartBuilder::on(panel)
            .caption(format!("{rate} records/s"), ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(28)
            .y_label_area_size(58)
            .build_cartesian_2d(percentiles, (0.5..30_000.0).log_scale())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 14))
            .x_label_formatter(&|&at| ["p50", "p90", "p99", "p99.9"][at as usize / 100].to_owned())
            .y_label_formatter(&|ms| format!("{ms}"))
            .y_desc("late by (ms)")
            .draw()?;
        for (subject, suffix, _, colour) in LINES {
            if let Some(row) = rows.iter().find(|row| row.name == format!("{subject} {rate}/s{suffix}")) {
                chart.draw_series(LineSeries::new(
                    NINES.map(|nines| (nines * 100.0) as i32).into_iter().zip(row.curve.iter().copied()),
                    colour.stroke_width(2),
                ))?;
            }
        }
    }
    for (entry, (_, _, name, colour)) in legend.split_evenly((2, LINES.len() / 2)).iter().zip(LINES) {
        entry.draw(&PathElement::new([(14, 16), (38, 16)], colour.stroke_width(3)))?;
        entry.draw(&Text::new(name, (44, 9), ("sans-serif", 16)))?;
    }
    Ok(canvas.present()?)
}
