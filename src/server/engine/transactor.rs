//! The steps of one transaction after another. It always finds out how each one ended.
//!
//! Every router has transactional ids of its own, so replicas do not fence each other. A router
//! that has lost its partitions is fenced by its groups, which refuse the offsets of a past generation.

use std::time::Duration;

use super::config::Tier;
use super::tier::Transaction;
use crate::kafka::state::{Commits, ErrorClass, ProducerHealth, ProducerKind, RequestError, Starts};
use crate::protocol::time::Tick;

/// Two take turns at being [`ProducerKind::Shared`]: a producer's next transaction must wait until
/// the markers of its last are written, and librdkafka makes that a wait of 20 ms.
pub const PRODUCERS: [ProducerKind; 3] = [ProducerKind::Shared, ProducerKind::Shared, ProducerKind::Alone];
const ALONE: usize = 2;
/// How long [`Request::Wait`] takes.
pub const RETRY: Duration = Duration::from_millis(500);
/// How often a group must say that a partition has no commit, before that is believed.
const NO_COMMIT_ANSWERS: u32 = 3;

/// For the transaction's producer. Each is to be answered once, within a bounded time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Make it anew. That fences the last with its id, and ends what that left open.
    Open,
    /// Begin, and make every write.
    Write,
    /// Ask the core for a slow transaction's commits.
    TakeTurn,
    SendOffsets,
    Commit,
    Abort,
    /// Read what the groups have stored for the transaction's partitions.
    ReadCommits,
    Wait,
}

pub enum Answer {
    Done,
    /// In the order of the transaction's writes, the offset of each and how long it took.
    Written(Vec<(Result<i64, RequestError>, Duration)>),
    /// `None` if its writes can no longer be committed, as when their partition is gone.
    Turn(Option<Vec<(Tier, Commits)>>),
    Commits(Starts),
    Failed(RequestError),
}

pub struct Outcome {
    pub slow: bool,
    /// Every write of the transaction with its id, its offset and how long it took, in the order of their answers.
    pub writes: Vec<(usize, Result<i64, RequestError>, Duration)>,
    pub commit: Result<(), RequestError>,
}

#[derive(Default)]
pub struct Transactor {
    /// Which producers are ready for a transaction. One may be opened ahead, while there is none.
    pub open: [bool; PRODUCERS.len()],
    turn: usize,
    brokers: Vec<i32>,
}

/// When a transactor's producers were lately fenced. A KIP-848 group does not know a router's name, so this
/// is all that shows two routers with one.
#[derive(Default)]
pub struct Fencings(Vec<Tick>);

impl Fencings {
    /// Takes note of another. A transaction that times out fences its producer too, but that takes longer.
    pub fn show_a_namesake(&mut self, now: Tick) -> bool {
        self.0.retain(|&earlier| now < earlier + Duration::from_secs(30));
        self.0.push(now);
        self.0.len() > 2 * PRODUCERS.len()
    }
}

/// A transaction that has not ended.
pub struct Attempt {
    pub transaction: Transaction,
    /// Its place in [`PRODUCERS`].
    pub producer: usize,
    pub request: Request,
    written: Vec<Result<i64, RequestError>>,
    took: Vec<Duration>,
    no_commit_answers: u32,
    health: ProducerHealth,
    /// The first thing that went wrong.
    error: Option<RequestError>,
    /// Its commit failed, and so may have happened.
    in_doubt: bool,
}

impl Transactor {
    /// Takes the cluster's brokers between transactions. If one has left, it closes every producer and says so.
    /// librdkafka does not forget a coordinator that left while the producer was idle, and waits for it in vain.
    pub fn handle_brokers(&mut self, brokers: Vec<i32>) -> bool {
        let has_left = self.brokers.iter().any(|known| !brokers.contains(known));
        self.open.iter_mut().for_each(|open| *open &= !has_left);
        self.brokers = brokers;
        has_left
    }

    pub fn begin(&mut self, transaction: Transaction) -> Attempt {
        self.turn = 1 - self.turn;
        let producer = if transaction.producer == ProducerKind::Alone { ALONE } else { self.turn };
        let request = if self.open[producer] { Request::Write } else { Request::Open };
        let (written, took, no_commit_answers, health) = Default::default();
        Attempt {
            transaction,
            producer,
            request,
            written,
            took,
            no_commit_answers,
            health,
            error: None,
            in_doubt: false,
        }
    }

    /// Takes the answer to the attempt's request. Returns its outcome, or sets its next request.
    pub fn handle(&mut self, attempt: &mut Attempt, answer: Answer) -> Option<Outcome> {
        let open = &mut self.open[attempt.producer];
        let failed = matches!(answer, Answer::Failed(_));
        *open |= attempt.request == Request::Open && !failed;
        match answer {
            Answer::Done => {}
            Answer::Commits(found) => {
                attempt.no_commit_answers += 1;
                if found.iter().all(|it| it.1.is_some()) || attempt.no_commit_answers == NO_COMMIT_ANSWERS {
                    return Some(attempt.as_committed(&found));
                }
            }
            Answer::Turn(Some(commits)) => attempt.transaction.commits = commits,
            Answer::Turn(None) => {
                attempt.fail(RequestError::new(ErrorClass::Aborted, "its offsets cannot be committed"))
            }
            Answer::Failed(error) => attempt.fail(error),
            Answer::Written(answers) => {
                let written: Vec<_>;
                (written, attempt.took) = answers.into_iter().unzip();
                let errors = written.iter().filter_map(|answer| answer.as_ref().err());
                errors
                    .filter(|error| error.class != ErrorClass::Aborted)
                    .for_each(|error| attempt.fail(error.clone()));
                attempt.written = written;
            }
        }
        // Writes that were merely aborted are no cause. Sending the offsets has told the cause, if there is one.
        if attempt.request == Request::SendOffsets {
            attempt.error =
                attempt.error.take().or_else(|| attempt.written.iter().find_map(|it| it.clone().err()));
        }
        attempt.in_doubt |= attempt.request == Request::Commit && failed;
        attempt.request = match (attempt.request, attempt.error.is_some()) {
            (Request::Open, false) => Request::Write,
            (Request::Write, false) if attempt.transaction.slow => Request::TakeTurn,
            (Request::Write | Request::TakeTurn, false) => Request::SendOffsets,
            (Request::SendOffsets, false) => Request::Commit,
            (_, false) => return Some(attempt.outcome(|_| Ok(()))),
            (Request::Write | Request::TakeTurn | Request::SendOffsets, _)
                if attempt.health.defect().is_none() =>
            {
                Request::Abort
            }
            (Request::Abort, _) if !failed => return Some(attempt.as_aborted()),
            // Until a new producer takes the id, the open transaction holds up its topics' readers.
            (
                Request::Write | Request::TakeTurn | Request::SendOffsets | Request::Commit | Request::Abort,
                _,
            ) => Request::Open,
            (Request::Open, _) if failed => Request::Wait,
            (Request::ReadCommits, _) => Request::Wait,
            // A new producer settles a commit either way, and the groups' offsets then tell which.
            // Until they do, nothing else may be written.
            _ if attempt.in_doubt && *open => Request::ReadCommits,
            _ if attempt.in_doubt => Request::Open,
            _ => return Some(attempt.as_aborted()),
        };
        *open &= attempt.request != Request::Open;
        None
    }
}

impl Attempt {
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Ends it before its first request, because a tier's consumer is not in its group.
    pub fn refuse(mut self) -> Outcome {
        self.fail(RequestError::new(ErrorClass::Aborted, "a consumer is not in its group"));
        self.as_aborted()
    }

    fn fail(&mut self, error: RequestError) {
        self.health.handle_error(&error);
        self.error.get_or_insert(error);
    }

    /// Each partition is judged by itself: one that has moved on to another router says nothing
    /// about those that have stayed.
    fn as_committed(&self, found: &Starts) -> Outcome {
        let Transaction { writes, commits, .. } = &self.transaction;
        let sent =
            commits.iter().flat_map(|(tier, commits)| commits.iter().map(move |commit| (*tier, commit)));
        let stored = sent.filter(|(_, (of, commit))| found.contains(&(of.clone(), Some(commit.clone()))));
        let stored: Vec<_> = stored.map(|(tier, (of, _))| (tier, of.partition)).collect();
        self.outcome(|index| {
            let source = writes[index].source;
            stored.contains(&(source.tier, source.partition)).then_some(()).ok_or_else(aborted)
        })
    }

    fn as_aborted(&self) -> Outcome {
        let own = |index: usize| {
            self.written.get(index)?.clone().err().filter(|it| it.class != ErrorClass::Aborted)
        };
        // The coordinator refuses a transaction's topics together, without saying which it minds.
        let writes = &self.transaction.writes;
        let of_others = match self.error.clone().filter(|error| error.class == ErrorClass::Forbidden) {
            Some(_) if (0..writes.len()).any(|index| own(index).is_some()) => aborted(),
            Some(error) if writes.iter().all(|write| write.topic == writes[0].topic) => error,
            Some(error) => RequestError { class: ErrorClass::Implicated, ..error },
            None => aborted(),
        };
        self.outcome(|index| Err(own(index).unwrap_or_else(|| of_others.clone())))
    }

    fn outcome(&self, of: impl Fn(usize) -> Result<(), RequestError>) -> Outcome {
        let took = |index| self.took.get(index).copied().unwrap_or_default();
        let writes = self.transaction.writes.iter().enumerate();
        let offset = |index: usize| of(index).and_then(|()| self.written[index].clone());
        let mut writes: Vec<_> =
            writes.map(|(index, write)| (write.id, offset(index), took(index))).collect();
        writes.sort_by_key(|&(.., took)| took);
        Outcome { slow: self.transaction.slow, writes, commit: self.error.clone().map_or(Ok(()), Err) }
    }
}

fn aborted() -> RequestError {
    RequestError::new(ErrorClass::Aborted, "its transaction was aborted")
}
