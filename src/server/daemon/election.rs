//! A consumer group that picks one router for a job: the one that has partition 0. It reads no records.

use std::thread;
use std::time::Duration;

use anyhow::ensure;

use super::telemetry;
use crate::kafka::logs::throttled;
use crate::kafka::router::{GroupMetadata, Subscription, TierConsumer};
use crate::kafka::state::{
    Commits, ErrorClass, GroupAction, GroupEvent, LateRequests, Membership, Progress, RequestError, RequestId,
};
use crate::kafka::{self, ConsumerEvent, clock};
use crate::protocol::ledger::{Checkpoint, Commit};

pub struct Election {
    subscription: Subscription,
    /// How long a revocation waits for the last commit.
    drain: Duration,
    session: Duration,
    consumer: TierConsumer,
    group: Membership,
    late: LateRequests,
    /// What partition 0 had when it was last assigned.
    pub found: Option<Commit>,
    /// The lease needs a commit, or the last one failed.
    renew: bool,
    /// The last commit is not known to be stored.
    pub unconfirmed: bool,
}

impl Election {
    /// The calling thread is unparked when there is something to follow.
    pub fn join(
        subscription: Subscription,
        drain: Duration,
        session: Duration,
    ) -> Result<Election, kafka::Error> {
        Ok(Election {
            consumer: subscription.join(thread::current())?,
            group: Membership::leased(drain, session),
            late: LateRequests::default(),
            found: None,
            renew: false,
            unconfirmed: false,
            subscription,
            drain,
            session,
        })
    }

    /// Serves the group. Returns whether partition 0 has come or gone.
    pub fn follow(&mut self) -> anyhow::Result<bool> {
        let mut changed = false;
        loop {
            // Each round is written before the next begins, so only its commit can be left to wait for.
            self.group.advance(clock::tick(), || Progress::of(false, self.unconfirmed));
            while let Some(action) = self.group.poll_action() {
                changed |= self.note(&action);
                let assigns = matches!(action, GroupAction::Assign(_));
                self.consumer.execute(action)?;
                self.group
                    .owned()
                    .iter()
                    .filter(|_| assigns)
                    .for_each(|of| self.consumer.pause(of.partition));
            }
            match self.consumer.poll_group().or_else(|| self.consumer.poll_records()) {
                None => break,
                Some(ConsumerEvent::Group(event)) => self.handle(event),
                Some(ConsumerEvent::Record(partition, _) | ConsumerEvent::Damaged(partition, _)) => {
                    self.consumer.pause(partition)
                }
                Some(ConsumerEvent::Error(error)) if error.class == ErrorClass::Fatal => {
                    ensure!(self.late.may_arrive(clock::tick()), error);
                    self.group.abandon(clock::tick());
                }
                Some(ConsumerEvent::Error(_)) => {}
            }
        }
        if self.group.is_stopping() {
            telemetry::replacing_consumer(&self.consumer.topic);
            self.group = Membership::leased(self.drain, self.session);
            self.consumer = self.subscription.join(thread::current())?;
        }
        Ok(changed)
    }

    pub fn is_joined(&self) -> bool {
        self.group.is_joined()
    }

    pub fn is_elected(&self) -> bool {
        self.group.owned().iter().any(|owned| owned.partition == 0)
    }

    /// Whether the group cannot have picked another router meanwhile.
    pub fn is_sure(&self) -> bool {
        !self.group.is_unsure(clock::tick())
    }

    /// Begins a commit with this for partition 0, if it is `urgent`, or one is due. Only one is under way at a time.
    pub fn begin_commit(
        &mut self,
        commit: Commit,
        changed: bool,
        urgent: bool,
    ) -> Option<(RequestId, Commits)> {
        let (owned, now) = (Vec::from_iter(self.group.owned().iter().cloned()), clock::tick());
        let wanted = (self.renew || changed || urgent) && !owned.is_empty();
        self.group.commit_time(wanted).filter(|&at| urgent || at <= now)?;
        (self.renew, self.unconfirmed) = (false, true);
        let (id, mut commits) =
            self.group.begin_commit(owned.into_iter().map(|of| (of, Checkpoint::default())), now);
        let metadata = if self.group.takes_metadata() { commit.metadata } else { String::new() };
        if let Some((_, first)) = commits.iter_mut().find(|(of, _)| of.partition == 0) {
            *first = Commit { metadata, ..commit };
        }
        Some((id, commits))
    }

    pub fn send_commit(&mut self, (id, commits): (RequestId, Commits)) -> Result<(), kafka::Error> {
        self.consumer.execute(GroupAction::Commit(id, commits))
    }

    /// For a commit that goes in a transaction.
    pub fn place(&self) -> Option<GroupMetadata> {
        self.consumer.group_metadata()
    }

    /// Takes that transaction's outcome.
    pub fn committed(&mut self, id: RequestId, outcome: Result<(), RequestError>) {
        self.handle(GroupEvent::Committed(id, outcome));
    }

    /// Returns once it has left the group.
    pub fn leave(self) {
        self.consumer.close().blocking_recv().ok();
    }

    fn handle(&mut self, event: GroupEvent) {
        match &event {
            GroupEvent::CommitsRead(_, Err(error)) => {
                throttled!(warn, "cannot take {}, and tries again: {error}", self.consumer.topic)
            }
            GroupEvent::Committed(_, outcome) => self.unconfirmed = outcome.is_err(),
            _ => {}
        }
        self.late.handle(&event, clock::tick());
        self.group.handle(event, clock::tick());
    }

    /// Returns whether partition 0 comes or goes.
    fn note(&mut self, action: &GroupAction) -> bool {
        self.renew |= *action == GroupAction::CommitAgain;
        match action {
            GroupAction::Assign(starts) => {
                let Some((_, commit)) = starts.iter().find(|(of, _)| of.partition == 0) else { return false };
                (self.found, self.unconfirmed) = (commit.clone(), false);
                true
            }
            GroupAction::Release { partitions, .. } => partitions.iter().any(|of| of.partition == 0),
            _ => false,
        }
    }
}
