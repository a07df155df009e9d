//! The real transactor, and a coordinator that keeps each producer's epoch and open transaction.

use super::audit::Verdict;
use super::broker::DENIED;
use super::groups::Stamped;
use super::world::{Connection, Sabotage, Sent, World};
use crate::kafka::state::{ErrorClass, RequestError, WRITE_TIMEOUT};
use crate::server::engine::tier::Transaction;
use crate::server::engine::transactor::{Answer, Attempt, Outcome, RETRY, Request};

impl World {
    pub fn transact(&mut self, index: usize, transaction: Transaction) -> Verdict {
        let writes = transaction.writes.iter().map(|write| self.audit_write(index, write));
        let mut writes: Vec<Sent> = writes.collect::<Result<_, _>>()?;
        writes.iter_mut().for_each(|sent| sent.write.producer = transaction.producer);
        let commits = transaction
            .commits
            .iter()
            .flat_map(|(tier, commits)| self.stamp(index, *tier, commits))
            .collect();
        let attempt = self.routers[index].transactor.begin(transaction);
        self.step(index, attempt, (writes, commits));
        Ok(())
    }

    fn step(&mut self, index: usize, mut attempt: Attempt, content: (Vec<Sent>, Stamped)) {
        let (request, id) = (attempt.request, (index, self.routers[index].life, attempt.producer));
        // A new producer's epoch is above any before it, in whatever order their requests arrive.
        self.routers[index].epochs[attempt.producer] += u64::from(request == Request::Open);
        let (epoch, sent) = (self.routers[index].epochs[attempt.producer], content.clone());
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
            let (now, router) = (world.clock(index), &mut world.routers[index]);
            let Some(Outcome { writes, commit }) =
                router.transactor.handle(&mut attempt, answer.unwrap_or_else(Answer::Failed))
            else {
                return world.step(index, attempt, content);
            };
            writes.into_iter().for_each(|(id, outcome)| {
                router.core.handle_written(id, outcome.map_err(|error| error.class), now)
            });
            router.core.handle_transacted(commit, now.tick);
        };
        match request {
            Request::Wait => self.tell(index, RETRY, |world, index| answered(world, index, Ok(Answer::Done))),
            _ => self.request(
                (index, Connection::Transactional(id.2, epoch)),
                Some(WRITE_TIMEOUT),
                serve,
                answered,
            ),
        }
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
            Request::Write if forbidden => {
                Ok(Answer::Written(vec![Err(RequestError::new(ErrorClass::Aborted, "purged")); writes.len()]))
            }
            Request::SendOffsets if forbidden => Err(RequestError::new(ErrorClass::Forbidden, "forbidden")),
            Request::Write => {
                let answers = writes.iter().map(|sent| self.broker.judge(&sent.write, &mut self.rng));
                let Some(answers) = answers.collect::<Option<Vec<_>>>() else { return Ok(None) };
                Ok(Answer::Written(answers))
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
