//! The demo's order service. It knows only what any application knows: the entry tier's name.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::kafka::clock;
use crate::kafka::router::{Read, Reader};
use crate::kafka::state::ProducerKind;
use crate::kafka::{Producer, Settings};
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::{Header, Record};
use crate::protocol::time::Time;
use crate::server::cli::output;
use crate::server::engine::config::Config;

pub const ORIGIN: &str = "orders";
pub const PARTITIONS: usize = 3;
/// Orders that are measured but not narrated.
const UNNARRATED: u64 = 200;

#[derive(Clone, Copy)]
enum Behaviour {
    FailsTimes(u64),
    Invalid,
}

struct Order {
    behaviour: Behaviour,
    narrated: bool,
    handed_over: Option<Time>,
}

struct Service {
    producer: Producer,
    entry: String,
    started: Instant,
    open: HashMap<Vec<u8>, Order>,
    /// For each retry, how long its records took to return.
    gaps: Vec<Vec<Duration>>,
}

/// Runs until every order is processed or dead, and returns the measured delays of each retry.
pub fn run(config: &Config, settings: &Settings, deadline: Instant) -> anyhow::Result<Vec<Vec<Duration>>> {
    let (failure, failures) = mpsc::channel();
    let mut service = Service {
        producer: Producer::new(&settings.router_producer(ProducerKind::Shared, None), move |_, outcome| {
            failure.send(outcome).unwrap_or(())
        })?,
        entry: config.entry_topic(),
        started: Instant::now(),
        open: HashMap::new(),
        gaps: vec![Vec::new(); config.table.levels.len()],
    };
    let dead_letter_topic = config.names.dead_letters(ORIGIN);
    let (orders, dead_letters) = (Reader::new(settings, ORIGIN)?, Reader::new(settings, &dead_letter_topic)?);
    for reader in [&orders, &dead_letters] {
        reader.start((0..PARTITIONS).map(|partition| (partition, 0)))?;
    }
    service.place_orders();
    while !service.open.is_empty() {
        ensure!(Instant::now() < deadline, "{} orders did not finish in time", service.open.len());
        failures.try_iter().try_for_each(|outcome| outcome.map(drop))?;
        if let Some(Read::Record(_, fetched)) = orders.next(Duration::from_millis(5))? {
            service.process(fetched.record)?;
        }
        if let Some(Read::Record(_, fetched)) = dead_letters.next(Duration::ZERO)? {
            let cause = Contract::of(&fetched.record).bytes(Name::DeadLetterCause).map(value::escape);
            service.close(
                &fetched.record,
                &format!("dead letter in {dead_letter_topic}: {}", cause.unwrap_or_default()),
            )?;
        }
    }
    Ok(service.gaps)
}

impl Service {
    fn place_orders(&mut self) {
        use Behaviour::*;
        let followed = [FailsTimes(0), FailsTimes(1), FailsTimes(3), FailsTimes(u64::MAX), Invalid];
        let others = (0..UNNARRATED).map(|number| FailsTimes(number % 6));
        for (behaviour, number) in followed.into_iter().chain(others).zip(1..) {
            let key = format!("order-{number}").into_bytes();
            self.producer.send(0, ORIGIN, None, &Record::new(Some(&key), Some(b"{}"), 0));
            self.open.insert(key, Order { behaviour, narrated: number <= followed.len(), handed_over: None });
        }
    }

    fn process(&mut self, record: Record) -> anyhow::Result<()> {
        let Some(order) = record.key().and_then(|key| self.open.get_mut(key)) else { return Ok(()) };
        let retry = Contract::of(&record)
            .read(Name::RetryCount, value::count)
            .map_err(anyhow::Error::msg)?
            .unwrap_or(0);
        let mut prefix = String::new();
        if let (Some(handed_over), Some(gaps)) =
            (order.handed_over, self.gaps.get_mut((retry as usize).wrapping_sub(1)))
        {
            let gap = clock::wall().since(handed_over);
            gaps.push(gap);
            prefix = format!("retry {retry} after {:.3} s, ", gap.as_secs_f64());
        }
        let (what, header): (&str, Header) = match order.behaviour {
            Behaviour::FailsTimes(times) if retry >= times => {
                return self.close(&record, &(prefix + "processed"));
            }
            Behaviour::FailsTimes(_) => ("fails", Name::FailureReason.with("payment provider timed out")),
            Behaviour::Invalid => ("is invalid (retryable=false)", Name::Retryable.with("false")),
        };
        order.handed_over = Some(clock::wall());
        let mut failure = record.clone();
        failure.extend([Name::OriginTopic.with(ORIGIN), header]);
        self.producer.send(0, &self.entry, None, &failure);
        self.narrate(&record, &format!("{prefix}{what} -> {}", self.entry))
    }

    fn close(&mut self, record: &Record, how: &str) -> anyhow::Result<()> {
        self.narrate(record, how)?;
        self.open.remove(record.key().unwrap_or_default());
        Ok(())
    }

    fn narrate(&self, record: &Record, event: &str) -> anyhow::Result<()> {
        let key = record.key().unwrap_or_default();
        if self.open.get(key).is_some_and(|order| order.narrated) {
            output::line(format!(
                "{:7.3} s  {}  {event}",
                self.started.elapsed().as_secs_f64(),
                value::escape(key)
            ))?;
        }
        Ok(())
    }
}
