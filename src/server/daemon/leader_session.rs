//! The timer leader's work between two failures or elections: read the index, then store what each round of records does to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use tracing::{debug, info};

use super::suspecting::SharedSuspects;
use super::telemetry;
use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::state::ErrorClass;
use crate::kafka::{self, Settings, Writer, clock, lock};
use crate::protocol::headers::Contract;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::protocol::timer_state::{Key, Line, Position};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Guarantee};
use crate::server::engine::route::Step;
use crate::server::engine::timers::{Event, TimerIndex};

/// How long a round gathers records.
const ROUND: Duration = Duration::from_millis(50);
/// The same while more are at hand. Each round waits for several answers, so with slow brokers short ones never catch up.
const LONGEST_ROUND: Duration = Duration::from_millis(250);
const MAX_ROUND_BYTES: usize = 2 << 20;
/// How long the stored index may give no record.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub struct LeaderSession {
    index: TimerIndex,
    position: Position,
    writer: StateWriter,
    reader: Reader,
    /// After a failure it starts at one record and doubles, so that a record that cannot be written ends up first in
    /// its round, where no other is repeated with each try.
    round_bytes: usize,
    /// The timestamp of the last record read, if more were there.
    pub behind_since: Option<Time>,
}

impl LeaderSession {
    pub fn begin(config: &Config, cluster: &Cluster, after_failure: bool) -> anyhow::Result<LeaderSession> {
        let (topic, writer) = (config.names.timers(), StateWriter::open(&cluster.settings, config)?);
        let (index, mut position) = load(&writer, &config.names.timer_state(), cluster)?;
        let topic_id = id_of(&topic, cluster)?;
        if position.topic_id != topic_id {
            position = Position { topic_id, ..Position::default() };
        }
        position.newest.get_or_insert(clock::wall().0);
        let reader = cluster.reader(&topic)?;
        for partition in 0..reader.partitions()? {
            let log = reader.offsets(partition)?;
            let next = position.offsets.entry(partition).or_insert(log.start);
            if *next < log.start {
                telemetry::lost(topic.clone(), partition, *next..log.start);
                *next = log.start;
            }
        }
        reader.start(position.offsets.clone())?;
        info!(live = index.live(), "read the timers");
        let round_bytes = if after_failure { 1 } else { MAX_ROUND_BYTES };
        Ok(LeaderSession { index, position, writer, reader, round_bytes, behind_since: None })
    }

    pub fn live(&self) -> usize {
        self.index.live()
    }

    /// The next offset of the timers' partition.
    pub fn offset(&self) -> i64 {
        self.position.offsets.get(&0).copied().unwrap_or(0)
    }

    /// `refused` is the place of the last record that a tier refused by itself. It outlives a session.
    pub fn round(
        mut self,
        config: &Config,
        catalog: &Catalog,
        cluster: &Cluster,
        suspects: &SharedSuspects,
        refused: &mut Option<(usize, i64)>,
    ) -> anyhow::Result<LeaderSession> {
        let topic = config.names.timers();
        let partitions = catalog.get(&topic).map_or(0, |(_, facts)| facts.writable.len());
        ensure!(partitions <= self.position.offsets.len(), "{topic} has new partitions");
        let (before, began) = (self.position.offsets.clone(), Instant::now());
        let (mut hops, mut last_hop, mut events, mut bytes) = (Vec::new(), None, BTreeMap::new(), 0);
        // One partition of each tier makes for few, full batches.
        let spread = fastrand::usize(..1 << 30);
        while bytes < self.round_bytes && began.elapsed() < LONGEST_ROUND {
            let left = ROUND.saturating_sub(began.elapsed());
            match self.reader.next(left)? {
                Some(Read::Record(partition, fetched)) => {
                    let went_back = self.position.has_passed(partition, fetched.offset);
                    if !self.position.advance(partition, &fetched) {
                        self.behind_since.get_or_insert_with(clock::wall);
                        continue;
                    }
                    if went_back {
                        ensure!(id_of(&topic, cluster)? == self.position.topic_id, "{topic} was made again");
                    }
                    let now = clock::wall();
                    let (event, routed) = self.index.read(partition, &fetched, config, catalog, now);
                    debug!(topic, partition, offset = fetched.offset, "a timer: {}", event.as_str());
                    let existing = |origin: &str| catalog.get(origin).map(|(name, _)| name);
                    if event == Event::Stray
                        && let Ok(key) = Key::of(&fetched.record)
                    {
                        lock(suspects).handle_stray_cancel(existing(key.origin_and_id().0), fetched.offset);
                    }
                    if let Some(mut routed) = routed {
                        last_hop = Some((partition, fetched.offset));
                        if routed.cause.is_some() && last_hop == *refused {
                            routed.abridge(&topic, partition, fetched.offset, now);
                        }
                        let Ok(step) = routed.first_hop(spread, config, catalog, now) else {
                            bail!("no tier takes writes")
                        };
                        if routed.handed_over.is_some() {
                            let origin = routed.origin.as_deref().and_then(existing);
                            lock(suspects).handle_record(
                                &routed,
                                &Contract::of(&routed.record),
                                step.kind,
                                origin,
                                clock::tick(),
                            );
                        }
                        let record = routed.outgoing(&step);
                        hops.push((step, record));
                    }
                    *events.entry(event).or_insert(0) += 1;
                    bytes += fetched.record.size();
                    self.behind_since = fetched.timestamp;
                }
                Some(Read::End(partition, offset)) => {
                    let ahead = offset.filter(|&offset| !self.position.has_passed(partition, offset));
                    self.position.offsets.extend(ahead.map(|offset| (partition, offset)));
                    self.behind_since = None;
                }
                None if left.is_zero() => break,
                None => {}
            }
        }
        if self.position.offsets != before {
            self.position.live = self.index.live();
            let lines = self.index.take_changes().chain([Line::Position(self.position.clone())]);
            let stored = self.writer.store(&lines.map(|line| line.encode()).collect::<Vec<_>>(), &hops);
            if let (Err(kafka::Error::Request { cause, .. }), [_]) = (&stored, &hops[..])
                && cause.class == ErrorClass::Refused
            {
                *refused = last_hop;
            }
            stored?;
            events.into_iter().for_each(|(event, count)| telemetry::timer_events(event.as_str(), count));
            self.round_bytes = (2 * bytes).clamp(self.round_bytes, MAX_ROUND_BYTES);
        }
        Ok(self)
    }
}

fn id_of(topic: &str, cluster: &Cluster) -> anyhow::Result<String> {
    cluster
        .topic_ids(std::iter::once(topic))?
        .remove(topic)
        .with_context(|| format!("{topic} does not exist"))
}

/// A broker that has just become the leader can show a log that ends too soon, so this reads up to a line of its own.
fn load(writer: &StateWriter, topic: &str, cluster: &Cluster) -> anyhow::Result<(TimerIndex, Position)> {
    let (own, reader) = (fastrand::u32(..), cluster.reader(topic)?);
    writer.store(&[Line::Session(own).encode()], &[])?;
    reader.start([(0, reader.offsets(0)?.start)])?;
    let (mut index, mut position, mut heard) = (TimerIndex::default(), Position::default(), Instant::now());
    loop {
        let Some(Read::Record(_, fetched)) = reader.next(ROUND)? else {
            ensure!(heard.elapsed() < READ_TIMEOUT, "{topic} cannot be read to its end");
            continue;
        };
        heard = Instant::now();
        match Line::decode(&fetched.record)? {
            Some(Line::Timer(key, armed)) => index.restore(&key, armed),
            Some(Line::Position(stored)) => position = stored,
            Some(Line::Session(session)) if session == own => return Ok((index, position)),
            Some(Line::Session(_)) | None => {}
        }
    }
}

/// The one writer of the timers' state. Opening it fences the last, so a former leader stores nothing.
struct StateWriter {
    topic: String,
    transactional: Writer,
    /// With at-least-once, hops stay out of the transaction, so that a crash holds up no tier.
    plain: Option<Writer>,
}

impl StateWriter {
    fn open(settings: &Settings, config: &Config) -> Result<StateWriter, kafka::Error> {
        let open = |id: Option<&str>| Writer::open(&settings.leader_producer(id), None);
        Ok(StateWriter {
            topic: config.names.timer_state(),
            transactional: open(Some(&config.names.timers()))?,
            plain: (config.guarantee == Guarantee::AtLeastOnce).then(|| open(None)).transpose()?,
        })
    }

    /// The lines are stored only if every hop is. After an error it must not be used again.
    fn store(&self, lines: &[Record], hops: &[(Step, Record)]) -> Result<(), kafka::Error> {
        let failed = |error| kafka::Error::request(format!("commit to {}", self.topic), error);
        self.transactional.begin().map_err(failed)?;
        // The lines go first, so that a writer who cannot store them repeats no hop.
        self.transactional
            .write_all(&lines.iter().map(|line| (&*self.topic, Some(0), line)).collect::<Vec<_>>())?;
        let hops: Vec<_> =
            hops.iter().map(|(step, record)| (&*step.topic, Some(step.partition), record)).collect();
        self.plain.as_ref().unwrap_or(&self.transactional).write_all(&hops)?;
        self.transactional.commit().map_err(failed)
    }
}
