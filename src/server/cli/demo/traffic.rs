//! Steady traffic for `demo --stay`, so that the console has something to show.

use std::time::{Duration, Instant};

use crate::kafka::router::{Read, Reader};
use crate::kafka::state::ProducerKind;
use crate::kafka::{Producer, Settings};
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::Record;
use crate::server::engine::config::Config;

use super::service::PARTITIONS;

pub const ORIGIN: &str = "payments";
const INTERVAL: Duration = Duration::from_millis(40);
/// Out of 1,000 payments, how many fail for this reason, and how often at the most.
const FAILURES: [(u64, u64, &str); 4] = [
    (300, 4, "java.net.SocketTimeoutException: the payment provider did not answer in 3000 ms"),
    (20, u64::MAX, "shop.ProviderUnavailableException: 503 Service Unavailable"),
    (8, u64::MAX, "java.sql.SQLTransientException: deadlock detected"),
    (5, 0, "shop.InvalidAmountException: the amount is negative"),
];

/// Makes payments and fails some of them, until the process ends.
pub fn run(config: &Config, settings: &Settings) -> anyhow::Result<()> {
    let producer = Producer::new(&settings.router_producer(ProducerKind::Shared, None), |_, _| {})?;
    let (entry, reader) = (config.entry_topic(), Reader::new(settings, ORIGIN)?);
    reader.start((0..PARTITIONS).map(|partition| (partition, 0)))?;
    for number in 1000_u64.. {
        let sign = if failure_of(number).is_some_and(|(times, _)| times == 0) { "-" } else { "" };
        let value = format!(r#"{{"payment":{number},"amount":{sign}{}.90,"currency":"EUR"}}"#, number % 187);
        let mut record = Record::new(Some(format!("payment-{number}").as_bytes()), Some(value.as_bytes()), 0);
        record.push_header(Name::BusinessId.with(&number.to_string()));
        producer.send(0, ORIGIN, None, &record);
        let until = Instant::now() + INTERVAL;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if let Some(Read::Record(_, fetched)) = reader.next(left)?
                && let Some(failure) = process(fetched.record)
            {
                producer.send(0, &entry, None, &failure);
            }
        }
    }
    Ok(())
}

/// A payment that was sent back succeeds, once its amount is right.
fn process(mut record: Record) -> Option<Record> {
    let headers = Contract::of(&record);
    let count = |name| headers.read(name, value::count).ok().flatten();
    let (times, reason) = failure_of(count(Name::BusinessId)?)?;
    let redriven = headers.has(Name::RetryOrigin) && !headers.has(Name::RetryCount);
    let invalid = record.value()?.contains(&b'-');
    if !invalid && (redriven || count(Name::RetryCount).unwrap_or(0) >= times) {
        return None;
    }
    record.extend([
        Name::OriginTopic.with(ORIGIN),
        Name::OriginGroup.with("billing"),
        Name::FailureReason.with(reason),
    ]);
    record.extend(invalid.then(|| Name::Retryable.with("false")));
    Some(record)
}

/// How often a payment fails, and why.
fn failure_of(number: u64) -> Option<(u64, &'static str)> {
    let mut rng = fastrand::Rng::with_seed(number);
    let (_, most, reason) = FAILURES.into_iter().find(|&(share, ..)| rng.u64(..1000) < share)?;
    Some((rng.u64(most.min(1)..=most), reason))
}
