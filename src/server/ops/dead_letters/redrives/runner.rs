//! Sends a job's batches at a steady rate. Commands and routers run the same code.

use std::time::{Duration, Instant};

use anyhow::ensure;

use super::jobs::LockedJob;
use super::owner::Ownership;
use crate::kafka::router::Cluster;
use crate::kafka::state::{ErrorClass, ProducerKind, RequestError, WRITE_TIMEOUT};
use crate::kafka::{Writer, clock};
use crate::protocol::headers::Name;
use crate::protocol::record::Record;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::redrive_job::{Job, LEASE, Turn, Wish};
use crate::server::engine::route::RedriveOptions;
use crate::server::ops::dead_letters::letter::{Event, State};
use crate::server::ops::dead_letters::selection::Status;
use crate::server::ops::dead_letters::{Action, Archive};

/// How often it looks at a job that another process runs.
const WATCH: Duration = Duration::from_millis(250);

pub struct Runner<'a> {
    id: u32,
    pub config: &'a Config,
    pub ownership: Ownership<'a>,
    topic: String,
    batching: Writer,
    /// Finds out which record of a refused batch is at fault.
    alone: Writer,
}

struct Batch {
    time: Time,
    /// Each letter's id, and what is sent for it.
    records: Vec<(i64, Record)>,
}

impl<'a> Runner<'a> {
    /// It changes nothing.
    pub fn new(
        archive: &mut Archive,
        config: &'a Config,
        cluster: &'a Cluster,
    ) -> anyhow::Result<Runner<'a>> {
        let topic = config.entry_topic();
        ensure!(
            cluster.has_topic(&topic)?,
            "the entry tier {topic} does not exist or may not be seen; create it with `retry-router setup`"
        );
        let ownership = Ownership::read(archive, config, cluster)?;
        let open = |kind| Writer::open(&cluster.settings.router_producer(kind, None), None);
        let (batching, alone) = (open(ProducerKind::Shared)?, open(ProducerKind::Alone)?);
        Ok(Runner { id: fastrand::u32(..), config, ownership, topic, batching, alone })
    }

    /// Runs the job until it has finished or stopped, and watches it while another process runs it.
    /// `wish` is asked before each batch.
    pub fn run(
        &mut self,
        id: i64,
        archive: &mut Archive,
        mut wish: impl FnMut(&Job) -> Wish,
    ) -> anyhow::Result<Job> {
        let Some(options) = archive.db.options(id)? else { return archive.job(id) };
        let (mut job, state, options) = (archive.job(id)?, options.state, options.for_routing());
        loop {
            let (wish, refusal) = (wish(&job), self.ownership.refreshed().err());
            let started = Instant::now();
            let (turn, batch) = archive.with_job(id, |locked| {
                refusal.as_ref().inspect(|refusal| locked.job.stop(Some(refusal.to_string())));
                let turn = locked.job.turn(self.id, wish, clock::wall());
                let batch = (turn == Turn::Send).then(|| self.take(locked, state, &options)).transpose()?;
                job = locked.job.clone();
                Ok((turn, batch))
            })?;
            let pause = match (turn, batch) {
                (Turn::End, _) => return Ok(job),
                (_, None) => WATCH,
                // The process was suspended, and an operator may since have taken these letters for unsent.
                (_, Some(batch)) if clock::wall() + WRITE_TIMEOUT > batch.time + LEASE => {
                    let mut ids = batch.records.iter().map(|&(id, _)| id);
                    archive.with_job(id, |locked| ids.try_for_each(|id| locked.withdraw(id, None)))?;
                    WATCH
                }
                (_, Some(batch)) => {
                    let errors = self.send(&batch.records);
                    job = archive.with_job(id, |locked| self.conclude(locked, &batch, errors))?;
                    Duration::from_secs(batch.records.len() as u64) / job.rate.get()
                }
            };
            // Time that was lost is not made up for with a burst.
            std::thread::sleep(pause.saturating_sub(started.elapsed()));
        }
    }

    fn take(
        &self,
        locked: &mut LockedJob<'_>,
        state: State,
        options: &RedriveOptions,
    ) -> anyhow::Result<Batch> {
        let LockedJob { db, selection, job } = locked;
        let (time, archive) = (clock::wall(), &*self.ownership.archive);
        let mut selected = db.next_selected(*selection, state, job.batch_size(), &mut job.counts)?;
        let (mut records, mut hopeless) = (Vec::new(), Vec::new());
        for (id, letter) in db.records(&Vec::from_iter(selected.iter().map(|&(id, _)| id)))? {
            let applied = letter.ok_or("It is damaged in the archive.".to_owned()).and_then(|record| {
                options.apply(&record, self.config, time).map_err(|why| format!("It would die again. {why}"))
            });
            match applied {
                Ok(mut record) => {
                    let mark = RedriveMark { archive, redrive: job.id, letter: id };
                    record.push_header(Name::RetryRedrive.with(&mark.to_string()));
                    records.push((id, record));
                }
                Err(problem) => {
                    job.counts.leave_open(id, problem);
                    hopeless.push(id);
                }
            }
        }
        selected.retain(|(id, _)| hopeless.binary_search(id).is_err());
        db.unselect(*selection, Status::Pending, hopeless.into_iter())?;
        let action = if options.is_repair() { Action::Repair } else { Action::Redrive };
        let event = Event {
            sent: records.first().filter(|_| options.is_repair()).map(|(_, record)| record.into()),
            archive: Some(archive.to_owned()),
            redrive: Some(job.id),
            in_doubt: true,
            ..Event::new(action, job.note.clone(), time)
        };
        locked.begin(&selected, &event)?;
        Ok(Batch { time, records })
    }

    /// Each record's error, if it has one.
    fn send(&self, records: &[(i64, Record)]) -> Vec<Option<RequestError>> {
        let mut errors = vec![None::<RequestError>; records.len()];
        let mut unsent: Vec<usize> = (0..records.len()).collect();
        for writer in [&self.batching, &self.alone] {
            let outgoing: Vec<_> =
                unsent.iter().map(|&index| (&*self.topic, None, &records[index].1)).collect();
            unsent
                .iter()
                .zip(writer.write_each(&outgoing))
                .for_each(|(&index, (answer, _))| errors[index] = answer.err());
            unsent.retain(|&index| {
                errors[index].as_ref().is_some_and(|error| error.class == ErrorClass::Refused)
            });
        }
        errors
    }

    /// Any trouble with Kafka stops the job, because each further try could put another batch in doubt.
    fn conclude(
        &self,
        locked: &mut LockedJob<'_>,
        batch: &Batch,
        errors: Vec<Option<RequestError>>,
    ) -> anyhow::Result<Job> {
        let (mut sent, mut unknown, topic) = (Vec::new(), Vec::new(), &self.topic);
        for (&(id, _), error) in batch.records.iter().zip(errors) {
            let Some(error) = error else {
                sent.push(id);
                continue;
            };
            if error.class == ErrorClass::Refused {
                locked.withdraw(id, Some(format!("{topic} refuses it: {error}")))?;
                continue;
            }
            locked.job.stop(Some(format!("cannot write to {topic}: {error}")));
            match error.class {
                ErrorClass::Forbidden | ErrorClass::Missing => locked.withdraw(id, None)?,
                _ => unknown.push(id),
            }
        }
        locked.confirm(&sent)?;
        if !unknown.is_empty() {
            locked.doubt(Some(&unknown), batch.time)?;
        }
        Ok(locked.job.clone())
    }
}
