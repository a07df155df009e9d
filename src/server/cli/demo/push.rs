//! `demo --url`: a subscription posts a few orders to the user's own service.

use std::time::{Duration, Instant};

use anyhow::ensure;

use super::service::{ORIGIN, PARTITIONS};
use crate::kafka::Writer;
use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::state::ProducerKind;
use crate::protocol::headers::{Contract, Name, value};
use crate::protocol::record::Record;
use crate::protocol::subscription::State;
use crate::server::cli::output;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::ops::subscriptions::{SubscriptionReader, SubscriptionStatus};

pub const SECTION: &str = r#"
[[subscription]]
group = "billing"
topics = ["orders"]
url = "${URL}"
secret = "${SECRET:-}"
start = "earliest"
timeout = "5s"
"#;
/// Too few to look like an outage, so a service that fails them all sees each retry.
const ORDERS: u64 = 3;

/// Runs until every order is done or dead.
pub fn run(config: &Config, cluster: &Cluster, deadline: Instant) -> anyhow::Result<()> {
    let (started, dead_letters) = (Instant::now(), config.names.dead_letters(ORIGIN));
    let say = |text: &str| output::text(&format!("{:7.3} s  {text}", started.elapsed().as_secs_f64()));
    let readers = [
        Reader::new(&cluster.settings, &config.entry_topic())?,
        Reader::new(&cluster.settings, &dead_letters)?,
    ];
    readers.iter().try_for_each(|reader| reader.start((0..PARTITIONS).map(|partition| (partition, 0))))?;
    let writer = Writer::open(&cluster.settings.router_producer(ProducerKind::Shared, None), None)?;
    for number in 1..=ORDERS {
        let (key, value) =
            (format!("order-{number}"), format!(r#"{{"order":{number},"amount":{}.90}}"#, number * 10));
        let mut record = Record::new(Some(key.as_bytes()), Some(value.as_bytes()), 0);
        record.push_header((b"content-type", Some(b"application/json")));
        writer.write_all(&[(ORIGIN, None, &record)])?;
        say(&format!("{key}  is written to {ORIGIN}: {value}"))?;
    }
    let (cluster, mut subscriptions) = (cluster.keeping_readers(), SubscriptionReader::default());
    let (mut dead, mut said) = (0, None);
    loop {
        for reader in &readers {
            while let Some(read) = reader.next(Duration::from_millis(50))? {
                let Read::Record(_, fetched) = read else { continue };
                let (headers, key) =
                    (Contract::of(&fetched.record), value::escape(fetched.record.key().unwrap_or_default()));
                let text = |name| headers.bytes(name).map(String::from_utf8_lossy);
                match (text(Name::RetryHop), text(Name::DeadLetterCause)) {
                    (Some(_), _) => {}
                    (None, None) => say(&format!(
                        "{key}  failed: {}",
                        output::cell(&text(Name::FailureReason).unwrap_or_default(), 90)
                    ))?,
                    (None, Some(cause)) => {
                        dead += 1;
                        say(&format!("{key}  dead letter in {dead_letters}: {cause}"))?;
                    }
                }
            }
        }
        let SubscriptionStatus { state, problem, calls, .. } =
            subscriptions.read(config, &cluster, &Holds::default()).remove(0);
        if calls.done + dead >= ORDERS {
            return Ok(output::line(format!(
                "\nYour service took {} of {ORDERS} orders. Dead letters: {dead}.",
                calls.done
            ))?);
        }
        if state == Some(State::Down) && said != problem {
            say(&format!(
                "your service is down, so the orders wait for it: {}",
                problem.as_deref().unwrap_or_default()
            ))?;
        }
        said = problem;
        ensure!(
            Instant::now() < deadline,
            "the orders did not finish in time{}",
            said.map(|it| format!(": {it}")).unwrap_or_default()
        );
    }
}
