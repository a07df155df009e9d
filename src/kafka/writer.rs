//! A producer whose answers are waited for, with or without transactions. Every call blocks, for a bounded time.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::producer::Producer as _;

use super::error::{Error, REQUEST_TIMEOUT};
use super::producer::{Answer, Producer, Stored};
use super::state::{ErrorClass, RequestError};
use crate::protocol::record::Record;

const PURGE_INTERVAL: Duration = Duration::from_millis(10);

/// A record with its topic and partition. Without a partition, the key picks one.
pub type Outgoing<'a> = (&'a str, Option<usize>, &'a Record);

pub struct Writer {
    pub(super) producer: Producer,
    answers: Receiver<(usize, Answer, Instant)>,
    transactional: bool,
    /// Of each step of a transaction.
    timeout: Duration,
}

impl Writer {
    /// With a transactional id, this fences the id's last producer and ends what that left open.
    pub fn open(config: &ClientConfig, timeout: Option<Duration>) -> Result<Writer, Error> {
        let ((answer, answers), timeout) = (mpsc::channel(), timeout.unwrap_or(REQUEST_TIMEOUT));
        let producer =
            Producer::new(config, move |index, outcome| drop(answer.send((index, outcome, Instant::now()))))?;
        let id = config.get("transactional.id");
        if let Some(id) = id {
            let started = producer.0.init_transactions(timeout);
            started.map_err(|error| Error::request(format!("start transactions as {id}"), error))?;
        }
        Ok(Writer { producer, answers, transactional: id.is_some(), timeout })
    }

    /// The answer to each, in their order, and how long it took.
    pub fn write_each(&self, records: &[Outgoing<'_>]) -> Vec<(Answer, Duration)> {
        let started = Instant::now();
        for (index, &(topic, partition, record)) in records.iter().enumerate() {
            self.producer.send(index, topic, partition, record);
        }
        let (mut answers, mut unanswered, mut failed) =
            (vec![(Ok(Stored::default()), Duration::ZERO); records.len()], records.len(), false);
        while unanswered > 0 {
            match self.answers.recv_timeout(PURGE_INTERVAL) {
                Ok((index, answer, at)) => {
                    failed |= answer.is_err();
                    (answers[index], unanswered) = ((answer, at - started), unanswered - 1);
                }
                // A transaction's writes behind a failed one are queued again, never to be sent.
                Err(_) if failed && self.transactional => self.producer.purge(false),
                Err(_) => {}
            }
        }
        answers
    }

    /// The error is that of the write that caused any others.
    pub fn write_all(&self, records: &[Outgoing<'_>]) -> Result<(), Error> {
        let failures = records
            .iter()
            .zip(self.write_each(records))
            .filter_map(|(to, (answer, _))| Some((to.0, answer.err()?)));
        let cause = failures.min_by_key(|(_, error)| error.class == ErrorClass::Aborted);
        cause.map_or(Ok(()), |(topic, error)| Err(Error::request(format!("write to {topic}"), error)))
    }

    /// Why it must be replaced before another transaction, if it must.
    pub fn defect(&self) -> Option<String> {
        self.producer.defect()
    }

    pub fn begin(&self) -> Result<(), RequestError> {
        if let Some(defect) = self.defect() {
            return Err(RequestError::new(ErrorClass::Fatal, defect));
        }
        Ok(self.producer.0.begin_transaction()?)
    }

    /// After an error it may have been committed.
    pub fn commit(&self) -> Result<(), RequestError> {
        Ok(self.producer.0.commit_transaction(self.timeout)?)
    }

    pub fn abort(&self) -> Result<(), RequestError> {
        Ok(self.producer.0.abort_transaction(self.timeout)?)
    }
}
