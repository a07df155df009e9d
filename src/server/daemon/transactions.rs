//! Carries out the requests of a [`Transactor`]. They block, so each transactor has a thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use tracing::{info, trace};

use super::inbox::{Mailbox, Message};
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, GroupMetadata, Reader};
use crate::kafka::state::{Commits, RequestError};
use crate::kafka::{self, Writer, clock};
use crate::server::engine::config::{Names, Tier};
use crate::server::engine::tier::Transaction;
use crate::server::engine::transactor::{
    Answer, Attempt, Fencings, Outcome, PRODUCERS, RETRY, Request, Transactor,
};

/// Commits come with the place in its group of each tier's consumer, taken when they were made.
/// Without those places, the transaction is given up.
pub enum Job {
    Transaction(Transaction, Option<Vec<GroupMetadata>>),
    Turn(Vec<(Tier, Commits)>, Option<Vec<GroupMetadata>>),
}

/// Starts the thread for the usual transactions, or for the `slow` ones.
pub fn start(
    cluster: &Cluster,
    names: &Names,
    router: &str,
    named: bool,
    slow: bool,
    mailbox: &Mailbox,
) -> Sender<Job> {
    let ((jobs, queue), first) = (mpsc::channel(), if slow { PRODUCERS.len() } else { 0 });
    mailbox
        .send(Message::WriterTrouble { slow, trouble: Some("transactions have not started yet".to_owned()) });
    let thread = Transactions {
        cluster: cluster.clone(),
        names: names.clone(),
        ids: std::array::from_fn(|producer| names.transactional_id(router, first + producer)),
        transactor: Transactor::default(),
        writers: Default::default(),
        fencings: named.then(Fencings::default),
        mailbox: mailbox.clone(),
        queue,
    };
    std::thread::spawn(move || thread.serve(slow));
    jobs
}

struct Transactions {
    cluster: Cluster,
    names: Names,
    ids: [String; PRODUCERS.len()],
    transactor: Transactor,
    writers: [Option<Writer>; PRODUCERS.len()],
    /// Only a router with a name can share its ids with another.
    fencings: Option<Fencings>,
    mailbox: Mailbox,
    queue: Receiver<Job>,
}

impl Transactions {
    fn serve(mut self, slow: bool) {
        let mut troubled = true;
        loop {
            self.drop_defective();
            let closed = self.transactor.open.into_iter().enumerate().filter(|(_, open)| !open);
            let trouble = closed.map(|(producer, _)| self.open(producer)).find_map(Result::err);
            if std::mem::replace(&mut troubled, trouble.is_some()) || troubled {
                self.mailbox
                    .send(Message::WriterTrouble { slow, trouble: trouble.map(|error| error.to_string()) });
            }
            match self.queue.recv_timeout(Duration::from_secs(1)) {
                Ok(Job::Transaction(transaction, groups)) => {
                    self.drop_defective();
                    let outcome = self.run(transaction, groups);
                    self.mailbox.send(Message::Transacted(outcome));
                }
                Ok(Job::Turn(..)) => unreachable!("a turn is given only when it is asked for"),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn drop_defective(&mut self) {
        if self.transactor.handle_brokers(self.cluster.known_brokers()) {
            info!(reason = "a broker is gone", "replacing the producers");
        }
        for (writer, open) in self.writers.iter().zip(&mut self.transactor.open).filter(|(_, open)| **open) {
            if let Some(reason) = writer.as_ref().and_then(Writer::defect) {
                info!(reason, "replacing a producer");
                *open = false;
            }
        }
    }

    fn run(&mut self, transaction: Transaction, groups: Option<Vec<GroupMetadata>>) -> Outcome {
        let mut attempt = self.transactor.begin(transaction);
        let Some(mut groups) = groups else { return attempt.refuse() };
        loop {
            let asked = clock::tick();
            let answer = self.request(&attempt, &mut groups);
            trace!(request = ?attempt.request, took = ?clock::tick().since(asked), "a step of a transaction");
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
                let answers = writer().write_each(&writes).into_iter();
                let offsets = answers.map(|(answer, took)| (answer.map(|stored| stored.offset), took));
                return Ok(Answer::Written(offsets.collect()));
            }
            Request::TakeTurn => {
                self.mailbox.send(Message::SlowWritten);
                let Ok(Job::Turn(commits, Some(places))) = self.queue.recv() else {
                    return Ok(Answer::Turn(None));
                };
                *groups = places;
                return Ok(Answer::Turn(Some(commits)));
            }
            Request::SendOffsets => {
                writer().send_offsets(commits.iter().map(|it| &it.1).zip(groups.drain(..)))?
            }
            Request::Commit => writer().commit()?,
            Request::Abort => writer().abort()?,
            Request::ReadCommits => {
                let found = commits.iter().map(|(tier, commits)| {
                    Reader::new(&self.cluster.settings, &self.names.tier(*tier))?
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
        let config = self.cluster.settings.router_producer(PRODUCERS[producer], Some(&self.ids[producer]));
        let was_fenced = self.writers[producer].take().is_some_and(|writer| writer.is_fenced());
        if was_fenced
            && self.fencings.as_mut().is_some_and(|fencings| fencings.show_a_namesake(clock::tick()))
        {
            self.mailbox.send(Message::NameTaken);
        }
        self.writers[producer] = Some(Writer::open(&config, None)?);
        self.transactor.open[producer] = true;
        Ok(())
    }
}
