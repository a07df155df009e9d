//! The producers behind the core's writes, for either guarantee.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use tracing::warn;

use super::inbox::{Mailbox, Message};
use crate::kafka::logs::throttled;
use crate::kafka::router::{GroupMetadata, Reader};
use crate::kafka::state::{ProducerKind, RequestError};
use crate::kafka::{self, Producer, Settings, Writer, clock};
use crate::server::engine::config::{Config, Guarantee, Names};
use crate::server::engine::tier::{Transaction, Write};
use crate::server::engine::transactor::{Answer, Attempt, Outcome, PRODUCERS, RETRY, Request, Transactor};

const KINDS: [ProducerKind; 3] = [ProducerKind::Shared, ProducerKind::Alone, ProducerKind::Batched];

/// With the place in its group of each tier that it commits, taken when it was made.
type Job = (Transaction, Option<Vec<GroupMetadata>>);

pub enum Writers {
    /// One producer of each kind.
    Plain(Vec<Producer>),
    /// Transactions block, so they have a thread of their own.
    Transactional(Sender<Job>),
}

impl Writers {
    pub fn new(config: &Config, settings: &Settings, mailbox: &Mailbox) -> Result<Writers, kafka::Error> {
        if config.guarantee == Guarantee::AtLeastOnce {
            let producers = KINDS.iter().map(|&kind| producer(settings, kind, mailbox));
            return producers.collect::<Result<_, _>>().map(Writers::Plain);
        }
        let ((jobs, queue), mailbox) = (mpsc::channel(), mailbox.clone());
        let (settings, names, (transactor, writers)) =
            (settings.clone(), config.names.clone(), Default::default());
        let thread = Transactions { settings, names, process: fastrand::u64(..), transactor, writers };
        mailbox.send(Message::WriterTrouble(Some("transactions have not started yet".to_owned())));
        std::thread::spawn(move || thread.serve(&queue, &mailbox));
        Ok(Writers::Transactional(jobs))
    }

    pub fn write(&self, write: &Write) {
        let Writers::Plain(producers) = self else {
            unreachable!("with exactly-once, writes come in transactions")
        };
        producers[write.producer as usize].send(write.id, &write.topic, Some(write.partition), &write.record);
    }

    pub fn transact(&self, job: Job) -> anyhow::Result<()> {
        let Writers::Transactional(jobs) = self else {
            unreachable!("transactions come only with exactly-once")
        };
        jobs.send(job).map_err(|_| anyhow::anyhow!("the transaction thread has ended"))
    }

    /// The transactor sees to its own.
    pub fn replace_defective(&mut self, settings: &Settings, mailbox: &Mailbox) -> Result<(), kafka::Error> {
        let Writers::Plain(producers) = self else { return Ok(()) };
        for (old, kind) in producers.iter_mut().zip(KINDS) {
            if let Some(reason) = old.defect() {
                warn!(reason, "replacing a producer");
                *old = producer(settings, kind, mailbox)?;
            }
        }
        Ok(())
    }
}

fn producer(settings: &Settings, kind: ProducerKind, mailbox: &Mailbox) -> Result<Producer, kafka::Error> {
    let mailbox = mailbox.clone();
    Producer::new(&settings.router_producer(kind, None), move |id, outcome| {
        mailbox.send(Message::Written(id, outcome.map(drop), clock::wall()))
    })
}

/// Carries out the requests of a [`Transactor`].
struct Transactions {
    settings: Settings,
    names: Names,
    process: u64,
    transactor: Transactor,
    writers: [Option<Writer>; PRODUCERS.len()],
}

impl Transactions {
    fn serve(mut self, queue: &Receiver<Job>, mailbox: &Mailbox) {
        let mut troubled = true;
        loop {
            let closed = self.transactor.open.into_iter().enumerate().filter(|(_, open)| !open);
            let trouble = closed.map(|(producer, _)| self.open(producer)).find_map(Result::err);
            self.transactor.open = self.writers.each_ref().map(Option::is_some);
            if std::mem::replace(&mut troubled, trouble.is_some()) || troubled {
                mailbox.send(Message::WriterTrouble(trouble.map(|error| error.to_string())));
            }
            match queue.recv_timeout(Duration::from_secs(1)) {
                Ok(job) => mailbox.send(Message::Transacted(self.run(job))),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn run(&mut self, (transaction, groups): Job) -> Outcome {
        let mut attempt = self.transactor.begin(transaction);
        let Some(mut groups) = groups else { return attempt.refuse() };
        loop {
            let answer = self.request(&attempt, &mut groups);
            if let (true, Err(error)) = (attempt.is_in_doubt(), &answer) {
                throttled!(warn, "a transaction's outcome is still unknown: {error}");
            }
            if let Some(outcome) = self.transactor.handle(&mut attempt, answer.unwrap_or_else(Answer::Failed))
            {
                return outcome;
            }
        }
    }

    fn request(
        &mut self,
        attempt: &Attempt,
        groups: &mut Vec<GroupMetadata>,
    ) -> Result<Answer, RequestError> {
        let Transaction { writes, commits, .. } = &attempt.transaction;
        let writer = || self.writers[attempt.producer].as_ref().expect("it is opened before it is used");
        match attempt.request {
            Request::Open => self.open(attempt.producer).map_err(|error| error.to_string())?,
            Request::Write => {
                writer().begin()?;
                // Waiting for these first keeps the commit from sleeping in its own flush.
                let writes: Vec<_> =
                    writes.iter().map(|it| (&*it.topic, Some(it.partition), &it.record)).collect();
                return Ok(Answer::Written(
                    writer().write_each(&writes).into_iter().map(|it| it.map(drop)).collect(),
                ));
            }
            Request::SendOffsets => {
                writer().send_offsets(commits.iter().map(|it| &it.1).zip(groups.drain(..)))?
            }
            Request::Commit => writer().commit()?,
            Request::Abort => writer().abort()?,
            Request::ReadCommits => {
                let found = commits.iter().map(|(tier, commits)| {
                    Reader::new(&self.settings, &self.names.tier(*tier))?
                        .commits(commits.iter().map(|it| it.0.partition))
                });
                let found: Result<Vec<_>, _> = found.collect();
                return Ok(Answer::Commits(found.map_err(|error| error.to_string())?.concat()));
            }
            Request::Wait => std::thread::sleep(RETRY),
        }
        Ok(Answer::Done)
    }

    fn open(&mut self, producer: usize) -> Result<(), kafka::Error> {
        let id = self.names.transactional_id(self.process, producer);
        self.writers[producer] = None;
        self.writers[producer] =
            Some(Writer::open(&self.settings.router_producer(PRODUCERS[producer], Some(&id)), None)?);
        Ok(())
    }
}
