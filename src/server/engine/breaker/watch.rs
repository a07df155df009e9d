//! One breaker, on the router that decides for it.

use std::collections::VecDeque;
use std::time::Duration;

use super::progress::{GroupOffsets, Progress};
use super::rounds::{Rounds, Surroundings, Verdict};
use super::signs::{SAMPLE_INTERVAL, Signs};
use crate::protocol::breaker::{Counts, Note, Opening, Phase};
use crate::protocol::scope::Scope;
use crate::protocol::time::{Tick, Time};
use crate::server::engine::config::Policy;

/// A change that has not been read back after this is decided again.
const UNSTORED: Duration = Duration::from_secs(3);
/// How often commits are read while a round waits for them.
const WAITING_POLL: Duration = Duration::from_millis(200);
/// The same when nothing has failed for `BUSY`.
const IDLE_POLL: Duration = Duration::from_secs(10);
const BUSY: Duration = Duration::from_secs(60);
/// A question with no answer is asked again after this.
const UNANSWERED: Duration = Duration::from_secs(60);
/// A closed breaker that has had no counts for this long, beyond its first delay, is forgotten.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
/// The commonest failure is that of so many notes.
const RECENT_NOTES: usize = 16;

/// What the breakers need done.
#[derive(Debug)]
pub enum Request {
    /// For every router's `handle_note`, this one's too.
    Publish(Note),
    /// In the topic of the pauses. `None` closes the breaker.
    Store(Scope, Option<Opening>),
    /// The group's commits on these topics, for `handle_group_offsets`.
    ReadOffsets(Scope, Vec<String>),
}

pub struct Watch {
    progress: Progress,
    signs: Signs,
    /// As it was last read back.
    stored: Option<Opening>,
    pub rounds: Rounds,
    /// Until then a change is on its way to Kafka.
    storing_until: Tick,
    /// It is being closed on little evidence, so retries alone can open it again.
    closes_unsure: bool,
    /// When it last saw an outage that it no longer holds records for.
    last_outage: Tick,
    exceptions: VecDeque<(String, u64)>,
    last_counts: Tick,
    /// When the commits were last asked for, and whether that has been answered.
    asked: (Tick, bool),
}

impl Watch {
    pub fn new(scope: &Scope, now: Tick) -> Watch {
        let progress = if scope.group.is_some() { Progress::default() } else { Progress::without_group() };
        Watch {
            signs: Signs::new(progress.totals, now),
            progress,
            stored: None,
            rounds: Rounds::new(None, now),
            storing_until: now,
            closes_unsure: false,
            last_outage: now,
            exceptions: VecDeque::new(),
            last_counts: now,
            asked: (Tick::default(), true),
        }
    }

    pub fn handle_counts(&mut self, counts: Counts, now: Tick) {
        self.progress.handle_counts(&counts, now);
        self.signs.backdate(&counts, now);
        self.last_counts = now;
        self.exceptions.extend(counts.exception.map(|it| (it, counts.first.saturating_add(counts.back))));
        if self.exceptions.len() > RECENT_NOTES {
            self.exceptions.pop_front();
        }
    }

    pub fn handle_offsets(&mut self, scope: &Scope, offsets: GroupOffsets) {
        self.progress.handle_offsets(&scope.origin, offsets, self.asked.0);
        self.asked.1 = true;
    }

    pub fn handle_stored(&mut self, stored: Option<&Opening>, now: Tick) {
        if stored == self.stored.as_ref() {
            return;
        }
        if stored.is_none() {
            self.progress.forget_untried();
            match self.closes_unsure {
                true => self.signs.forget_retries(self.progress.totals),
                false => self.signs = Signs::new(self.progress.totals, now),
            }
        }
        self.rounds = Rounds::new(stored.and_then(|it| it.recovering), now);
        (self.stored, self.storing_until, self.closes_unsure) = (stored.cloned(), now, false);
    }

    pub fn is_idle(&self, policy: &Policy, now: Tick) -> bool {
        self.stored.is_none()
            && now >= self.last_counts + FORGOTTEN_AFTER + policy.delay(0).unwrap_or_default()
    }

    /// Each question takes a client, so a closed breaker asks only once a few records have failed.
    pub fn ask(
        &mut self,
        scope: &Scope,
        return_topic: Option<String>,
        around: &Surroundings<'_>,
    ) -> Option<Request> {
        scope.group.as_ref()?;
        let (totals, now) = (self.progress.totals, around.now.tick);
        let interval = match self.stored {
            _ if !self.asked.1 => UNANSWERED,
            None if totals.first < around.breaker.sample / 4 => return None,
            Some(_) if totals.tried < totals.returned => WAITING_POLL,
            _ if now >= self.last_counts + BUSY => IDLE_POLL,
            _ => SAMPLE_INTERVAL,
        };
        if self.asked.0 != Tick::default() && now < self.asked.0 + interval {
            return None;
        }
        self.asked = (now, false);
        let mut topics = self.progress.topics();
        topics.extend([scope.origin.clone()].into_iter().chain(return_topic));
        Some(Request::ReadOffsets(scope.clone(), topics.into_iter().collect()))
    }

    pub fn decide(&mut self, scope: &Scope, around: &Surroundings<'_>) -> Option<Request> {
        let Surroundings { breaker, now, .. } = *around;
        self.progress.advance(breaker.silence, now.tick);
        if now.tick < self.storing_until {
            return None;
        }
        let next = match &self.stored {
            None => {
                self.signs.show_an_outage(&self.progress, breaker, now.tick).then_some(())?;
                let (since, until) = (now.wall.0, (now.wall + breaker.max_hold).0);
                Some(Opening { since, until, recovering: None, exception: self.commonest_exception() })
            }
            // What it held must get through the table, and the outage must be over, before it can open again.
            Some(opening) if opening.phase(now.wall) == Phase::PastMaxHold => {
                if self.signs.show_an_outage(&self.progress, breaker, now.tick) {
                    (self.signs, self.last_outage) = (Signs::new(self.progress.totals, now.tick), now.tick);
                }
                let calm = now.wall.since(Time(opening.until)).min(now.tick.since(self.last_outage));
                (calm >= breaker.schedule + breaker.grace).then_some(None)?
            }
            Some(opening) => match self.rounds.advance(&mut self.progress, around)? {
                Verdict::Permit(permit) => {
                    return Some(Request::Publish(Note::Permit(scope.clone(), permit)));
                }
                Verdict::Recover => Some(Opening { recovering: Some(now.wall.0), ..opening.clone() }),
                Verdict::Reopen => Some(Opening { recovering: None, ..opening.clone() }),
                Verdict::Close { sure } => {
                    self.closes_unsure = !sure;
                    None
                }
            },
        };
        self.storing_until = now.tick + UNSTORED;
        Some(Request::Store(scope.clone(), next))
    }

    fn commonest_exception(&self) -> Option<String> {
        let weight =
            |name: &String| self.exceptions.iter().filter(|it| it.0 == *name).map(|it| it.1).sum::<u64>();
        self.exceptions.iter().map(|(name, _)| name).max_by_key(|name| weight(name)).cloned()
    }
}
