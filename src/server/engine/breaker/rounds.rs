//! Lets an open breaker's records out: one probe at a time, and once one succeeds, more in each round.
//!
//! A retry has succeeded if the group is past it, and the entry tier has since been read without finding it.

use std::time::Duration;

use super::progress::{Progress, Totals};
use super::signs::is_nearly_all;
use crate::protocol::breaker::Permit;
use crate::protocol::time::{Now, Tick};
use crate::server::engine::config::{Breaker, Table};

/// Each round has this many times the records of the one before.
const GROWTH: u64 = 4;
/// A probe that the group has not reached gets company after this, in case only its partition is stuck.
const UNANSWERED_PROBE: Duration = Duration::from_secs(60);
/// A permit of which nothing has been heard is given again after this.
const UNHEARD_PERMIT: Duration = Duration::from_secs(5);
/// A round's records have all been returned once none has been for this long.
const QUIET: Duration = Duration::from_secs(1);
/// Word that the entry tier was read takes no longer than this to arrive.
const NOTE_DELAY: Duration = Duration::from_millis(300);
/// How long a round waits for word of more records, beyond the time for which they may hop.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Permit(Permit),
    Recover,
    Reopen,
    /// It is `sure` if a fair sample has succeeded.
    Close {
        sure: bool,
    },
}

pub struct Surroundings<'a> {
    pub breaker: &'a Breaker,
    pub table: &'a Table,
    /// When every partition of the entry tier was last said to be read.
    pub entry_read: Tick,
    pub now: Now,
}

pub struct Rounds {
    /// Since when the breaker recovers.
    recovering: Option<i64>,
    round: Option<Round>,
    /// When the last permit was given.
    permitted: Tick,
    succeeded: u64,
}

struct Round {
    permit: Permit,
    began: Tick,
    before: Totals,
    /// Whether records are left, once the permit is used.
    more: Option<bool>,
    /// Its retries so far, and when it last had news of any.
    returned: (u64, Tick),
    /// So many were tried by then, and the entry tier has yet to be read.
    tried: Option<(u64, Tick)>,
}

impl Rounds {
    pub fn new(recovering: Option<i64>, now: Tick) -> Rounds {
        Rounds { recovering, round: None, permitted: now, succeeded: 0 }
    }

    pub fn handle_used(&mut self, id: u32, more: bool, now: Tick) {
        if let Some(round) = self.round.as_mut().filter(|round| round.permit.id == id) {
            (round.more, round.returned.1) = (round.more.max(Some(more)), now);
        }
    }

    pub fn advance(&mut self, progress: &mut Progress, around: &Surroundings<'_>) -> Option<Verdict> {
        if self.recovering.is_some() { self.release(progress, around) } else { self.probe(progress, around) }
    }

    fn probe(&mut self, progress: &mut Progress, around: &Surroundings<'_>) -> Option<Verdict> {
        let waited = around.now.tick.since(self.permitted);
        if let Some(round) = &mut self.round {
            let Totals { returned, tried, back, .. } = round.counts(progress);
            if round.once_read(tried, tried > back, around).is_some_and(|tried| tried > back) {
                return Some(Verdict::Recover);
            }
            if back < returned {
                let again = waited >= UNANSWERED_PROBE.max(around.breaker.probe_interval);
                return again.then(|| self.permit_again(around.now.tick))?;
            }
        }
        (waited >= around.breaker.probe_interval).then(|| self.begin(1, progress, around.now))
    }

    fn release(&mut self, progress: &mut Progress, around: &Surroundings<'_>) -> Option<Verdict> {
        let Surroundings { breaker, table, now, .. } = *around;
        let Some(round) = &mut self.round else { return Some(self.begin(GROWTH, progress, now)) };
        let Totals { returned, tried, back, .. } = round.counts(progress);
        if returned != round.returned.0 {
            (round.returned, round.tried) = ((returned, now.tick), None);
        }
        if round.more.is_none() && now.tick < round.began + table.pause_wait() + table.entry.0 + PATIENCE {
            let again = returned == 0 && now.tick >= self.permitted + UNHEARD_PERMIT;
            return again.then(|| self.permit_again(now.tick))?;
        }
        round.once_read(tried, tried >= returned && now.tick >= round.returned.1 + QUIET, around)?;
        self.succeeded += returned.saturating_sub(back);
        let records = round.permit.records;
        Some(match round.more {
            Some(true) if back > returned / 2 && returned > 0 => Verdict::Reopen,
            Some(true) if returned == 0 => self.begin(records, progress, now),
            Some(true) => self.begin(records.saturating_mul(GROWTH), progress, now),
            // The last few may all be poison, and must not keep it open.
            _ if is_nearly_all(back, returned, breaker) => Verdict::Reopen,
            _ => Verdict::Close { sure: self.succeeded >= breaker.sample },
        })
    }

    fn begin(&mut self, records: u64, progress: &mut Progress, now: Now) -> Verdict {
        progress.forget_untried();
        // Poison that comes back is held again, and must not fill the later rounds.
        let permit = Permit { id: now.wall.0 as u32, records, due_by: self.recovering };
        let (began, before) = (now.tick, progress.totals);
        self.round = Some(Round { permit, began, before, more: None, returned: (0, began), tried: None });
        self.permitted = began;
        Verdict::Permit(permit)
    }

    fn permit_again(&mut self, now: Tick) -> Option<Verdict> {
        self.permitted = now;
        Some(Verdict::Permit(self.round.as_ref()?.permit))
    }
}

impl Round {
    fn counts(&self, progress: &Progress) -> Totals {
        let (now, before) = (progress.totals, self.before);
        let (returned, tried) = (now.returned - before.returned, now.tried - before.tried);
        Totals { returned, tried, back: now.back - before.back, ..Totals::default() }
    }

    /// Gives what had been `tried` when it was first `ready`, once all that came back of those has been counted.
    fn once_read(&mut self, tried: u64, ready: bool, around: &Surroundings<'_>) -> Option<u64> {
        self.tried = self.tried.or(Some((tried, around.now.tick))).filter(|_| ready);
        self.tried.take_if(|(_, at)| around.entry_read >= *at + NOTE_DELAY).map(|(tried, _)| tried)
    }
}
