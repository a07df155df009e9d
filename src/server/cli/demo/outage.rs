//! The demo's outage: a card gateway is down for longer than the table, and a breaker holds the charges.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::service::PARTITIONS;
use crate::kafka::router::{Cluster, Read};
use crate::kafka::state::ProducerKind;
use crate::kafka::{Producer, Settings, clock};
use crate::protocol::breaker::Phase;
use crate::protocol::headers::Name;
use crate::protocol::record::Record;
use crate::server::engine::config::Config;
use crate::server::ops::pauses::PauseReader;

pub const ORIGIN: &str = "charges";
pub const LENGTH: Duration = Duration::from_secs(12);
const CHARGES: usize = 60;

/// Sends a line for each event, and ends once every charge is paid and the breaker has closed.
pub fn run(
    config: &Config,
    settings: &Settings,
    deadline: Instant,
    lines: &Sender<String>,
) -> anyhow::Result<()> {
    let producer = Producer::new(&settings.router_producer(ProducerKind::Shared, None), |_, _| {})?;
    let (cluster, started) = (Cluster::mock(settings)?, Instant::now());
    let say = |text: &str| drop(lines.send(format!("{:7.3} s  {text}", started.elapsed().as_secs_f64())));
    let reader = cluster.reader(ORIGIN)?;
    reader.start((0..PARTITIONS).map(|partition| (partition, 0)))?;
    for number in 1..=CHARGES {
        producer.send(
            0,
            ORIGIN,
            None,
            &Record::new(Some(format!("charge-{number}").as_bytes()), Some(b"{}"), 0),
        );
    }
    say(&format!("the gateway is down, and {CHARGES} charges fail"));
    let (mut pauses, mut phase, mut failed, mut paid) = (PauseReader::default(), None, 0, 0);
    while paid < CHARGES || phase.is_some() {
        ensure!(Instant::now() < deadline, "{} charges were not paid in time", CHARGES - paid);
        while let Some(read) = reader.next(Duration::from_millis(50))? {
            let Read::Record(_, mut charge) = read else { continue };
            if started.elapsed() < LENGTH {
                let reason = "java.net.ConnectException: the gateway refused the connection";
                charge.record.extend([Name::OriginTopic.with(ORIGIN), Name::FailureReason.with(reason)]);
                producer.send(0, &config.entry_topic(), None, &charge.record);
                failed += 1;
            } else {
                paid += 1;
                (paid == 1).then(|| say("the gateway is back, and a probe is paid"));
            }
        }
        pauses = pauses.refreshed(&cluster, &config.names)?;
        let now = pauses.holds.breakers.values().next().map(|opening| opening.phase(clock::wall()));
        match (std::mem::replace(&mut phase, now) != now, now) {
            (false, _) => {}
            (true, Some(Phase::Open)) => {
                say("their retries fail too, so the breaker opens; it holds them, and sends probes")
            }
            (true, Some(_)) => say("the breaker releases the rest, more in each round"),
            (true, None) => say("the breaker closes"),
        }
    }
    let (futile, table) = (failed - CHARGES, CHARGES * config.table.levels.len());
    let summary = format!(
        "All {paid} were paid, after {futile} futile retries. The table alone allows {table}, and then gives up."
    );
    Ok(lines.send(format!("\n{summary}"))?)
}
