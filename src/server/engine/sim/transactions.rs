//! The real transactor, and a coordinator that keeps each producer's epoch and open transaction.

use std::time::Duration;

use super::audit::Verdict;
use super::broker::DENIED;
use super::groups::Stamped;
use super::world::{Connection, Sabotage, Sent, World};
use crate::kafka::state::{Commits, ErrorClass, RequestError, WRITE_TIMEOUT};
use crate::server::engine::config::Tier;
use crate::server::engine::tier::Transaction;
use crate::server::engine::transactor::{Answer, Attempt, Outcome, PRODUCERS, RETRY, Request};

impl World {
    pub fn transact(&mut self, index: usize, transaction: Transaction) -> Verdict {
        let writes = transaction.writes.iter().map(|write| self.audit_write(index, write));
        let mut writes: Vec<Sent> = writes.collect::<Result<_, _>>()?;
        writes.iter_mut().for_each(|sent| sent.write.producer = transaction.producer);
        let commits = self.stamp_all(index, &transaction.commits);
        let router = &mut self.routers[index];
        let transactor = &mut router.transactors[usize::from(transaction.slow)];
        transactor.handle_brokers(Vec::from_iter(router.knows_a_broker.then_some(1)));
        let attempt = transactor.begin(transaction);
        self.step(index, attempt, (writes, commits));
        Ok(())
    }

    pub fn give_turn(&mut self, index: usize, commits: Option<Vec<(Tier, Commits)>>) -> Verdict {
        let (attempt, writes) = self.routers[index].awaiting_turn.take().ok_or("nobody asked for a turn")?;
        let stamped = self.stamp_all(index, commits.as_deref().unwrap_or_default());
        self.answer(index, attempt, (writes, stamped), Answer::Turn(commits));
        Ok(())
    }

    fn stamp_all(&self, index: usize, commits: &[(Tier, Commits)]) -> Stamped {
        commits.iter().flat_map(|(tier, commits)| self.stamp(index, *tier, commits)).collect()
    }

    fn step(&mut self, index: usize, attempt: Attempt, content: (Vec<Sent>, Stamped)) {
        let producer = attempt.producer + usize::from(attempt.transaction.slow) * PRODUCERS.len();
        let (request, router) = (attempt.request, &mut self.routers[index]);
        if request == Request::TakeTurn {
            router.awaiting_turn = Some((attempt, content.0));
            return router.core.handle_slow_written();
        }
        // A new producer's epoch is above any before it, in whatever order their requests arrive.
        router.epochs[producer] += u64::from(request == Request::Open);
        let (id, epoch, sent) = ((index, router.life, producer), router.epochs[producer], content.clone());
        if request == Request::Write {
            let slowest = content.0.iter().map(|sent| self.broker.delay(&sent.write)).max();
            self.delay_next_request(slowest.unwrap_or_default());
        }
        let partitions = attempt.transaction.commits.clone();
        let serve = move |world: &mut World| match request {
            Request::ReadCommits if world.sabotage == Sabotage::AssumeAborted => {
                Ok(Some(Ok(Answer::Commits(Vec::new()))))
            }
            Request::ReadCommits => {
                let found = partitions
                    .into_iter()
                    .flat_map(|(tier, commits)| world.read_commits(tier, commits.into_iter().map(|it| it.0)));
                Ok(Some(Ok(Answer::Commits(found.collect()))))
            }
            _ => world.coordinate(id, epoch, request, sent),
        };
        let answered = move |world: &mut World, index: usize, answer: Result<Answer, RequestError>| {
            world.answer(index, attempt, content, answer.unwrap_or_else(Answer::Failed))
        };
        match request {
            Request::Wait => self.tell(index, RETRY, |world, index| answered(world, index, Ok(Answer::Done))),
            _ => self.request(
                (index, Connection::Transactional(producer, epoch)),
                Some(WRITE_TIMEOUT),
                serve,
                answered,
            ),
        }
    }

    fn answer(&mut self, index: usize, mut attempt: Attempt, content: (Vec<Sent>, Stamped), answer: Answer) {
        let (now, router) = (self.clock(index), &mut self.routers[index]);
        let transactor = &mut router.transactors[usize::from(attempt.transaction.slow)];
        let Some(Outcome { slow, writes, commit }) = transactor.handle(&mut attempt, answer) else {
            return self.step(index, attempt, content);
        };
        for (id, outcome, took) in writes {
            router.core.handle_written(id, outcome.map_err(|error| error.class), Some(took), now);
        }
        router.core.handle_transacted(slow, commit, now.tick);
    }

    fn coordinate(
        &mut self,
        id: (usize, u64, usize),
        epoch: u64,
        request: Request,
        (writes, commits): (Vec<Sent>, Stamped),
    ) -> Result<Option<Result<Answer, RequestError>>, String> {
        let current = self.broker.epochs.entry(id).or_default();
        *current = epoch.max(*current);
        if epoch < *current {
            return Ok(Some(Err(RequestError::new(ErrorClass::Aborted, "fenced"))));
        }
        let forbidden = writes.iter().any(|sent| &*sent.write.topic == DENIED);
        Ok(Some(match request {
            // The coordinator refuses a forbidden topic's companions with it, and says why only later.
            Request::Write if forbidden => Ok(Answer::Written(vec![
                (
                    Err(RequestError::new(ErrorClass::Aborted, "purged")),
                    Duration::ZERO
                );
                writes.len()
            ])),
            Request::SendOffsets if forbidden => Err(RequestError::new(ErrorClass::Forbidden, "forbidden")),
            Request::Write => {
                let answers = writes.iter().map(|Sent { write, .. }| {
                    Some(self.broker.judge(write, &mut self.rng)?.map(|()| self.next_offset(write)))
                });
                let Some(answers) = answers.collect::<Option<Vec<_>>>() else { return Ok(None) };
                Ok(Answer::Written(
                    answers.into_iter().zip(writes.iter().map(|it| self.broker.delay(&it.write))).collect(),
                ))
            }
            Request::SendOffsets => self.judge_commits(&commits).map(|()| Answer::Done),
            // A group shows no new owner a commit while a transaction has one pending, which comes to the same.
            Request::Commit => match self.judge_commits(&commits) {
                Ok(()) => {
                    writes.into_iter().try_for_each(|sent| self.store(sent, true))?;
                    commits
                        .into_iter()
                        .try_for_each(|(source, _, commit)| self.store_commit(source, commit))?;
                    Ok(Answer::Done)
                }
                Err(error) => Err(error),
            },
            _ => Ok(Answer::Done),
        }))
    }
}
