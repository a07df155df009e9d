//! The producers behind the core's writes, for either guarantee.

use std::sync::mpsc::Sender;

use super::inbox::{Mailbox, Message};
use super::transactions::{self, Job};
use crate::kafka::logs::throttled;
use crate::kafka::router::Cluster;
use crate::kafka::state::ProducerKind::{self, Alone, Batched, Shared};
use crate::kafka::{self, Producer, Settings, clock};
use crate::server::engine::config::{Config, Guarantee};
use crate::server::engine::tier::Write;

/// Each plain producer's kind, and whether it is for slow destinations.
const PLAIN: [(ProducerKind, bool); 5] =
    [(Shared, false), (Batched, false), (Alone, false), (Shared, true), (Alone, true)];

pub enum Writers {
    /// Each with whether its replacement is being made.
    Plain(Vec<(Producer, bool)>),
    Transactional {
        usual: Sender<Job>,
        slow: Sender<Job>,
    },
}

impl Writers {
    /// Under an `instance` name, a restarted router ends the transactions that it left open.
    pub fn new(
        config: &Config,
        cluster: &Cluster,
        instance: Option<&str>,
        mailbox: &Mailbox,
    ) -> Result<Writers, kafka::Error> {
        if config.guarantee == Guarantee::AtLeastOnce {
            let producers = PLAIN
                .iter()
                .map(|&(kind, _)| Ok((producer(&cluster.settings, kind, mailbox.clone())?, false)));
            return producers.collect::<Result<_, _>>().map(Writers::Plain);
        }
        let router = instance.map_or_else(|| format!("{:016x}", fastrand::u64(..)), str::to_owned);
        let start =
            |slow| transactions::start(cluster, &config.names, &router, instance.is_some(), slow, mailbox);
        Ok(Writers::Transactional { usual: start(false), slow: start(true) })
    }

    pub fn write(&self, write: &Write) {
        let Writers::Plain(producers) = self else {
            unreachable!("with exactly-once, writes come in transactions")
        };
        let index = PLAIN
            .iter()
            .position(|&it| it == (write.producer, write.slow))
            .expect("slow writes are not batched");
        producers[index].0.send(write.id, &write.topic, Some(write.partition), &write.record);
    }

    pub fn transact(&self, job: Job) -> anyhow::Result<()> {
        let Writers::Transactional { usual, slow } = self else {
            unreachable!("transactions come only with exactly-once")
        };
        let jobs =
            if matches!(&job, Job::Transaction(transaction, _) if !transaction.slow) { usual } else { slow };
        jobs.send(job).map_err(|_| anyhow::anyhow!("the transaction thread has ended"))
    }

    /// Has new ones made on other threads, since that may block. The transactors see to their own.
    pub fn replace_defective(&mut self, settings: &Settings, mailbox: &Mailbox) {
        let Writers::Plain(producers) = self else { return };
        for (index, (old, replacing)) in producers.iter_mut().enumerate() {
            if let (false, Some(reason)) = (*replacing, old.defect()) {
                throttled!(warn, reason, "replacing a producer");
                let (settings, answers) = (settings.clone(), mailbox.clone());
                mailbox.spawn(move || Message::Producer(index, producer(&settings, PLAIN[index].0, answers)));
                *replacing = true;
            }
        }
    }

    pub fn replace(&mut self, index: usize, new: Result<Producer, kafka::Error>) {
        let Writers::Plain(producers) = self else { return };
        producers[index].1 = false;
        match new {
            Ok(new) => producers[index].0 = new,
            Err(error) => throttled!(warn, "cannot make a producer, and tries again: {error}"),
        }
    }
}

fn producer(settings: &Settings, kind: ProducerKind, mailbox: Mailbox) -> Result<Producer, kafka::Error> {
    Producer::new(&settings.router_producer(kind, None), move |id, outcome| {
        mailbox.send(Message::Written(id, outcome.map(|stored| stored.offset), clock::wall()))
    })
}
