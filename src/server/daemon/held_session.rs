//! The held topic's leader between two elections. Each round reads, writes what leaves to the entry tier, and commits.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::election::Election;
use super::telemetry;
use crate::kafka::router::{Cluster, Read, Reader};
use crate::kafka::state::{Commits, ErrorClass, RequestError};
use crate::kafka::{self, Writer};
use crate::protocol::held::{Index, QueueId};
use crate::protocol::ledger::Commit;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, Guarantee};
use crate::server::engine::held::{Conditions, HeldLog, Leaving};

/// A round that writes takes this long at least. That spares the entry tier.
const ROUND: Duration = Duration::from_millis(50);
/// How long a round waits for a new record if nothing is held.
const IDLE: Duration = Duration::from_millis(500);

pub struct HeldSession {
    pub log: HeldLog,
    topic: String,
    /// The last commit that was begun.
    commit: Option<Commit>,
    /// `None` after a failure.
    clients: Option<Clients>,
    /// A transaction has failed, and may have been committed.
    in_doubt: bool,
    leaving: Leaving,
}

struct Clients {
    writer: Writer,
    /// At the log's end.
    new: Reader,
    /// For the queues, with the offset that it gives next, while any is held.
    old: Option<(Reader, Option<i64>)>,
}

impl HeldSession {
    pub fn new(topic: &str, commit: Option<&Commit>) -> HeldSession {
        let log = HeldLog::new(Index::of(topic, commit));
        let (topic, commit) = (topic.to_owned(), commit.cloned());
        HeldSession { log, topic, commit, clients: None, in_doubt: false, leaving: Leaving::default() }
    }

    /// Returns false if it must wait for the group. After an error, what had not been stored leaves again.
    pub fn work(
        &mut self,
        election: &mut Election,
        config: &Config,
        catalog: &Catalog,
        conditions: &Conditions,
        cluster: &Cluster,
    ) -> anyhow::Result<bool> {
        let mut clients = self.clients.take().map_or_else(|| self.connect(config, cluster), Ok)?;
        // Nothing more leaves until what has left is committed, so a crash repeats one round at most.
        let (began, works) = (Instant::now(), election.is_sure() && !election.unconfirmed);
        let mut log = self.log.clone();
        self.leaving.clear();
        if works {
            let lost = clients.read(&mut log, &mut self.leaving, conditions, cluster, &self.topic)?;
            (lost > 0).then(|| telemetry::lost_held(&self.topic, lost));
        }
        let (entry, dead_letters) = (config.entry_topic(), config.names.shared_dead_letters());
        let writable = catalog.get(&entry).map_or(&[][..], |(_, facts)| &facts.writable);
        let partition = fastrand::choice(Vec::from_iter((0..writable.len()).filter(|&it| writable[it])));
        let (records, letter) = self.leaving.take(config, catalog, conditions.now);
        let to_entry = records.iter().map(|record| (&*entry, partition, record));
        let writes: Vec<_> = to_entry.chain(letter.iter().map(|it| (&*dead_letters, None, it))).collect();
        let mut write = |writer: &Writer| {
            let written = writer.write_all(&writes);
            match &written {
                Err(kafka::Error::Request { cause, .. }) if cause.class == ErrorClass::Refused => {
                    self.leaving.handle_refused()
                }
                Err(_) => {}
                Ok(()) => self.leaving.handle_written(),
            }
            written
        };
        let commit = log.index.encode(&self.topic);
        let changed = self.commit.as_ref() != Some(&commit);
        let mut begin = |election: &mut Election| {
            let begun = election.begin_commit(commit.clone(), changed, !writes.is_empty());
            begun.inspect(|_| self.commit = Some(commit.clone()))
        };
        if config.guarantee == Guarantee::AtLeastOnce {
            write(&clients.writer)?;
            begin(election).map(|commit| election.send_commit(commit)).transpose()?;
        } else if let Some((id, commits)) = begin(election) {
            let outcome = clients.transact(write, &commits, election);
            self.in_doubt = outcome.is_err();
            election.committed(id, outcome.clone());
            outcome?;
        } else {
            ensure!(writes.is_empty(), "a commit is still under way");
        }
        (self.log, self.clients) = (log, Some(clients));
        if !writes.is_empty() {
            std::thread::sleep(ROUND.saturating_sub(began.elapsed()));
        }
        Ok(works)
    }

    fn connect(&mut self, config: &Config, cluster: &Cluster) -> anyhow::Result<Clients> {
        let id = (config.guarantee == Guarantee::ExactlyOnce).then_some(&*self.topic);
        let writer = Writer::open(&cluster.settings.leader_producer(id), None)?;
        let new = cluster.reader(&self.topic)?;
        // The new writer has settled the last one's transaction, and the commit shows how.
        if self.in_doubt {
            let stored = new.commits([0])?.pop().and_then(|(_, commit)| commit);
            let stored =
                stored.or((self.log.index.queues.is_empty()).then(|| self.log.index.encode(&self.topic)));
            let stored = stored.context("its group says that it has no commit")?;
            (self.log, self.in_doubt) = (HeldLog::new(Index::of(&self.topic, Some(&stored))), false);
        }
        let lost = self.log.handle_log_start(new.offsets(0)?.start);
        (lost > 0 && self.commit.is_some()).then(|| telemetry::lost_held(&self.topic, lost));
        new.start([(0, self.log.index.indexed)])?;
        Ok(Clients { writer, new, old: None })
    }
}

impl Clients {
    /// Returns how many held records the topic no longer has.
    fn read(
        &mut self,
        log: &mut HeldLog,
        leaving: &mut Leaving,
        conditions: &Conditions,
        cluster: &Cluster,
        topic: &str,
    ) -> Result<u64, kafka::Error> {
        let queue = log.next_queue(conditions);
        let mut wait = match queue {
            Some(_) => Duration::ZERO,
            None if log.index.queues.is_empty() => IDLE,
            None => ROUND,
        };
        let mut until = None;
        while !leaving.is_full()
            && until.is_none_or(|until| Instant::now() < until)
            && let Some(read) = self.new.next(std::mem::take(&mut wait))?
        {
            until.get_or_insert_with(|| Instant::now() + ROUND);
            match read {
                Read::Record(_, fetched) => leaving.add(fetched.offset, log.handle_new(&fetched, conditions)),
                Read::End(_, offset) => log.handle_end(offset.unwrap_or(0)),
            }
        }
        let lost = match queue {
            Some(queue) => self.read_queue(queue, log, leaving, conditions, || cluster.reader(topic))?,
            None => 0,
        };
        Ok(lost + log.drop_passed_queues())
    }

    fn read_queue(
        &mut self,
        (queue, from): (QueueId, i64),
        log: &mut HeldLog,
        leaving: &mut Leaving,
        conditions: &Conditions,
        reader: impl FnOnce() -> Result<Reader, kafka::Error>,
    ) -> Result<u64, kafka::Error> {
        let old = self.old.take().map_or_else(|| reader().map(|reader| (reader, None)), Ok)?;
        let (reader, position) = self.old.insert(old);
        if position.replace(from) != Some(from) {
            reader.start([(0, from)])?;
        }
        let until = Instant::now() + ROUND;
        while !leaving.is_full() && log.is_ready(queue, conditions) && Instant::now() < until {
            match reader.next(ROUND / 5)? {
                Some(Read::Record(_, fetched)) => {
                    *position = Some(fetched.offset + 1);
                    leaving.add(fetched.offset, log.handle_read(queue, &fetched, conditions));
                }
                Some(Read::End(_, offset)) => {
                    *position = offset.or(*position);
                    log.handle_passed(queue, offset.unwrap_or(0));
                    return Ok(log.handle_log_start(reader.offsets(0)?.start));
                }
                None => {}
            }
        }
        Ok(0)
    }

    fn transact(
        &self,
        write: impl FnOnce(&Writer) -> Result<(), kafka::Error>,
        commits: &Commits,
        election: &Election,
    ) -> Result<(), RequestError> {
        let place = election.place().ok_or_else(|| "its consumer is not in its group".to_owned())?;
        self.writer.begin()?;
        let written = write(&self.writer).map_err(|error| error.to_string().into());
        let sent = written.and_then(|()| self.writer.send_offsets([(commits, place)].into_iter()));
        // An open transaction holds up the entry tier's readers, and this router may not be the next to use its id.
        sent.inspect_err(|_| drop(self.writer.abort()))?;
        self.writer.commit()
    }
}
