//! Checks that no router says "ready" for long while its records are overdue.
//!
//! What was overdue comes from the topics, afterwards. Whose it was comes from the routers' logs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::Message;
use testkit::{Kafka, Observer, Process, now_ms};

use crate::deployment::Topics;

const LIMIT_MS: i64 = 15_000;
const POLL: Duration = Duration::from_millis(500);

/// A tier's topic and partition.
type Partition = (String, i32);

/// By process: the times for which every answer of `/readyz` was 200.
#[derive(Default)]
pub struct Readiness(Arc<Mutex<BTreeMap<u32, Vec<Range<i64>>>>>);

impl Readiness {
    /// Asks the router until it has gone.
    pub fn add(&self, router: &Process) {
        let (spans, id, url) = (self.0.clone(), router.id(), format!("http://{}/readyz", router.address()));
        let agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(2 * POLL)).build().new_agent();
        std::thread::spawn(move || {
            let mut since = None;
            loop {
                match agent.get(&url).call() {
                    Ok(_) => {
                        let (now, mut spans) = (now_ms(), spans.lock().unwrap());
                        let own = spans.entry(id).or_default();
                        let start = *since.get_or_insert(now);
                        own.pop_if(|span| span.start == start);
                        own.push(start..now);
                    }
                    Err(ureq::Error::Io(error)) if error.kind() == std::io::ErrorKind::ConnectionRefused => {
                        return;
                    }
                    Err(_) => since = None,
                }
                std::thread::sleep(POLL);
            }
        });
    }

    /// A line for each time that a router was ready for [`LIMIT_MS`] while one of its partitions had an overdue record.
    pub fn false_claims<'a>(
        &self,
        routers: impl Iterator<Item = &'a Process>,
        stalls: &[(Partition, Range<i64>)],
    ) -> Vec<String> {
        let (spans, mut claims) = (self.0.lock().unwrap(), Vec::new());
        for router in routers {
            for (partition, owned) in ownership(&router.log()) {
                let stalls = stalls.iter().filter(|(stalled, _)| *stalled == partition);
                let ready = spans.get(&router.id()).into_iter().flatten();
                let both = stalls.flat_map(|(_, stall)| ready.clone().map(|ready| overlap(stall, ready)));
                let long =
                    both.map(|both| overlap(&both, &owned)).find(|all| all.end - all.start >= LIMIT_MS);
                claims.extend(long.map(|during| {
                    format!("process {} was ready while {partition:?} was overdue, {during:?}", router.id())
                }));
            }
        }
        claims
    }
}

fn overlap(one: &Range<i64>, other: &Range<i64>) -> Range<i64> {
    one.start.max(other.start)..one.end.min(other.end)
}

fn ownership(log: &str) -> Vec<(Partition, Range<i64>)> {
    let mut owned: Vec<(Partition, Range<i64>)> = Vec::new();
    for line in log.lines() {
        let field = |start: &str, end: char| line.split_once(start)?.1.split(end).next();
        let time = line.split(' ').next().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let (Some(time), Some(tier)) = (time.map(|time| time.as_millisecond()), field("tier=\"", '"')) else {
            continue;
        };
        let numbers = field("partitions=[", ']').unwrap_or_default().split(", ").flat_map(str::parse);
        if line.contains("took partitions") {
            owned.extend(numbers.map(|number| ((tier.to_owned(), number), time..i64::MAX)));
            continue;
        }
        let gives_up = |number| line.contains("giving up") && numbers.clone().any(|it| it == number);
        for ((topic, number), during) in &mut owned {
            if topic == tier && (gives_up(*number) || line.contains("dropped from the group")) {
                during.end = during.end.min(time);
            }
        }
    }
    owned
}

/// The times for which a record stayed in a tier past that tier's delay, where they reach [`LIMIT_MS`].
pub fn stalls(kafka: &Kafka, prefix: &str) -> Vec<(Partition, Range<i64>)> {
    let topics = Topics::all(kafka, prefix);
    let writes = Arc::new(Mutex::new(Vec::new()));
    let (noted, names) = (writes.clone(), topics.clone());
    let note = move |id, message: &rdkafka::message::BorrowedMessage<'_>| {
        let topic = names.iter().position(|name| name == message.topic()).unwrap();
        noted.lock().unwrap().push((
            id,
            message.timestamp().to_millis().unwrap(),
            topic,
            message.partition(),
        ));
    };
    Observer::reading(kafka, &topics.iter().map(String::as_str).collect::<Vec<_>>(), note).finish(kafka);
    let mut writes = writes.lock().unwrap();
    writes.sort_unstable();
    let stall = |pair: &[(usize, i64, usize, i32)]| {
        let ((id, entered, topic, partition), (next_id, left, ..)) = (pair[0], pair[1]);
        let seconds: i64 = topics[topic].rsplit('_').next()?.strip_suffix('s')?.parse().ok()?;
        let due = entered + seconds * 1000;
        (id == next_id && left - due >= LIMIT_MS).then(|| ((topics[topic].clone(), partition), due..left))
    };
    writes.windows(2).filter_map(stall).collect()
}
