//! How the router stands: the figures of each tier, and what `/readyz` says. It goes by progress, because
//! a partition can stall with no error.

use std::time::Duration;

use super::partition::Partition;
use super::reading::READ_RETRY;
use super::{Core, TierPartition};
use crate::kafka::state::OVERDUE;
use crate::protocol::time::{Now, Tick};
use crate::server::engine::config::Tier;

/// Longer than a rebalance or a failed write takes, and short enough to show within 15 s.
pub const STALLED: Duration = Duration::from_secs(10);

/// How a tier stands, over the partitions that this router has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TierStats {
    pub partitions: usize,
    pub paused: usize,
    pub waiting: u64,
    pub overdue: Duration,
    /// At least so many records are over a second overdue.
    pub overdue_records: u64,
    /// Those that are stalled here, and those that no router is known to serve.
    pub unserved: usize,
    pub damaged: usize,
    /// For a session's length its group has not confirmed that this router is a member.
    pub unconfirmed: bool,
}

/// What the other parts of the router last said was wrong.
#[derive(Default)]
pub struct Troubles {
    /// Why the last question to the cluster failed.
    pub cluster: Option<String>,
    /// Why the usual transactions cannot be started, and why the slow ones cannot.
    pub writers: [Option<String>; 2],
    /// What has made a tier unsafe since the start. Its records are still better moved than left.
    pub hazard: Option<String>,
    pub timers: Option<String>,
}

/// A backlog that it has just been given is no stall.
fn is_behind(partition: &Partition, tier: Tier, now: Now) -> bool {
    now.wall > partition.assigned + STALLED && partition.overdue(tier, now.wall) > STALLED
}

impl Core {
    /// These are all the partitions that no router was known to serve, when that was `asked`.
    pub fn handle_unserved(&mut self, tiers: Vec<(Tier, Vec<usize>)>, asked: Tick) {
        let earlier = std::mem::take(&mut self.unserved);
        self.review_tiers |= earlier.values().any(|&since| asked >= since + STALLED);
        for (tier, partitions) in tiers {
            let sources = partitions.into_iter().map(|partition| TierPartition { tier, partition });
            self.unserved
                .extend(sources.map(|source| (source, earlier.get(&source).copied().unwrap_or(asked))));
        }
    }

    /// Those that it has been so for too long.
    pub(super) fn unserved(&self, tier: Tier, now: Tick) -> impl Iterator<Item = usize> {
        let lasting = self
            .unserved
            .range(TierPartition::all_of(tier))
            .filter(move |&(_, &since)| now >= since + STALLED);
        lasting.map(|(source, _)| source.partition)
    }

    /// Why the router is not ready, if it is not.
    pub fn problem(
        &self,
        Troubles { cluster, writers, hazard, timers }: &Troubles,
        now: Now,
    ) -> Option<String> {
        if self.stopping {
            return Some("stopping".to_owned());
        }
        let name = |tier| self.config.names.tier(tier);
        let missing = self.config.table.levels.iter().find(|&&tier| !self.has_topic(tier));
        let missing = missing.map(|&tier| format!("{} does not exist", name(tier)));
        let writer = writers.iter().flatten().next().cloned();
        let mut reasons: Vec<String> =
            [&missing, cluster, &writer, hazard, timers].into_iter().flatten().cloned().collect();
        let serving = self.tiers.iter().filter(|(_, state)| !state.group.is_stopping());
        reasons.extend(
            serving
                .filter_map(|(&tier, _)| Some(format!("{} {}", name(tier), self.tier_problem(tier, now)?))),
        );
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn tier_problem(&self, tier: Tier, now: Now) -> Option<String> {
        let (state, tick) = (&self.tiers[&tier], now.tick);
        let partitions = || self.partitions_of(tier).map(|(source, partition)| (source.partition, partition));
        let transaction_overdue =
            self.transactions.open.as_ref().is_some_and(|&(since, _)| tick >= since + OVERDUE);
        Some(if !state.group.is_joined() {
            "is not in its consumer group".to_owned()
        } else if state.forbidden.is_some_and(|(at, _)| tick < at + 2 * READ_RETRY) {
            "may not be read".to_owned()
        } else if let Some((number, partition)) = partitions().find(|(_, it)| it.damaged.is_some()) {
            let offset = partition.ledger.position();
            format!(
                "has a damaged batch in partition {number} at offset {offset}; restore it from a replica or delete it, as the runbook says under RetryRouterDamagedBatch"
            )
        } else if state.group.is_unsure(tick) {
            "cannot commit, so it is not sure of its consumer group and has stopped".to_owned()
        } else if tick < state.stuck_until || transaction_overdue || state.group.is_commit_overdue(tick) {
            "cannot write or commit".to_owned()
        } else if let Some(number) = self.unserved(tier, tick).next() {
            format!("has a partition that no router is known to serve: {number}")
        } else {
            let (number, _) = partitions().find(|(_, it)| is_behind(it, tier, now))?;
            format!("is over {} s behind in partition {number}", STALLED.as_secs())
        })
    }

    pub fn stats(&self, tier: Tier, clock: Now) -> TierStats {
        let (mut stats, now) = (TierStats::default(), clock.wall);
        let Some(state) = self.tiers.get(&tier) else { return stats };
        let (late, unsure) = (now - Duration::from_secs(1), state.group.is_unsure(clock.tick));
        stats.unconfirmed = unsure || state.outside_since.is_some_and(|since| clock.tick >= since + STALLED);
        stats.unserved = self.unserved(tier, clock.tick).count();
        for (_, partition) in self.partitions_of(tier) {
            stats.partitions += 1;
            stats.paused += usize::from(partition.paused);
            stats.waiting += partition.waiting();
            stats.overdue = stats.overdue.max(partition.overdue(tier, now));
            stats.overdue_records += partition.due_before(tier, late);
            stats.damaged += usize::from(partition.damaged.is_some());
            stats.unserved +=
                usize::from(unsure || partition.damaged.is_some() || is_behind(partition, tier, clock));
        }
        let pending = self.pending.iter().filter(|(_, write)| write.source.tier == tier);
        let aside: Vec<_> = self.partitions_of(tier).flat_map(|(_, it)| it.window.aside()).collect();
        let pending = pending.map(|(_, write)| write.buffered.release).chain(aside);
        let put_off = state.put_off.range(now.0 / 1000 - 1..).map(|(_, &(due, _))| due);
        let waiting = state.put_off.range(now.0 / 1000 + 1..).filter(|(_, (due, _))| *due < late);
        stats.overdue_records += waiting.map(|(_, (_, count))| count).sum::<u64>()
            + pending.clone().filter(|&release| release < late).count() as u64;
        stats.overdue = stats.overdue.max(now.since(pending.chain(put_off).min().unwrap_or(now)));
        stats
    }
}
