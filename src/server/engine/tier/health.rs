//! How the router stands: the figures of each tier, and what `/readyz` says.

use std::time::Duration;

use super::Core;
use super::groups::READ_RETRY;
use crate::kafka::state::OVERDUE;
use crate::protocol::time::{Tick, Time};
use crate::server::engine::config::Tier;

/// How a tier stands, over the partitions that this router has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TierStats {
    pub partitions: usize,
    pub paused: usize,
    pub waiting: u64,
    pub overdue: Duration,
    /// At least so many records are over a second overdue.
    pub overdue_records: u64,
}

/// What the other parts of the router last said was wrong.
#[derive(Default)]
pub struct Troubles {
    /// Why the last question to the cluster failed.
    pub cluster: Option<String>,
    /// Why transactions cannot be started.
    pub writer: Option<String>,
    /// What has made a tier unsafe since the start. Its records are still better moved than left.
    pub hazard: Option<String>,
    pub timers: Option<String>,
}

impl Core {
    /// Why the router is not ready, if it is not.
    pub fn problem(
        &self,
        Troubles { cluster, writer, hazard, timers }: &Troubles,
        now: Tick,
    ) -> Option<String> {
        if self.stopping {
            return Some("stopping".to_owned());
        }
        let name = |tier| self.config.names.tier(tier);
        let missing = self.config.table.levels.iter().find(|&&tier| !self.has_topic(tier));
        let missing = missing.map(|&tier| format!("{} does not exist", name(tier)));
        let mut reasons: Vec<String> =
            [&missing, cluster, writer, hazard, timers].into_iter().flatten().cloned().collect();
        let transaction_overdue =
            self.transactions.open.as_ref().is_some_and(|&(since, _)| now >= since + OVERDUE);
        for (&tier, state) in self.tiers.iter().filter(|(_, state)| !state.group.is_stopping()) {
            let problem = if !state.group.is_joined() {
                "is not in its consumer group"
            } else if state.unreadable.is_some_and(|(at, _)| now < at + 2 * READ_RETRY) {
                "may not be read, or has a damaged batch"
            } else if now < state.stuck_until || transaction_overdue || state.group.is_commit_overdue(now) {
                "cannot write or commit"
            } else {
                continue;
            };
            reasons.push(format!("{} {problem}", name(tier)));
        }
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    pub fn stats(&self, tier: Tier, now: Time) -> TierStats {
        let mut stats = TierStats::default();
        let late = now - Duration::from_secs(1);
        for (_, partition) in self.partitions_of(tier) {
            stats.partitions += 1;
            stats.paused += usize::from(partition.paused);
            stats.waiting += partition.waiting();
            stats.overdue = stats.overdue.max(partition.overdue(tier, now));
            stats.overdue_records += partition.due_before(tier, late);
        }
        let Some(state) = self.tiers.get(&tier) else { return stats };
        let pending = self.pending.iter().filter(|(_, write)| write.source.tier == tier);
        let pending = pending.map(|(_, write)| write.buffered.release);
        let put_off = state.put_off.range(now.0 / 1000 - 1..).map(|(_, &(due, _))| due);
        let waiting = state.put_off.range(now.0 / 1000 + 1..).filter(|(_, (due, _))| *due < late);
        stats.overdue_records += waiting.map(|(_, (_, count))| count).sum::<u64>()
            + pending.clone().filter(|&release| release < late).count() as u64;
        stats.overdue = stats.overdue.max(now.since(pending.chain(put_off).min().unwrap_or(now)));
        stats
    }
}
