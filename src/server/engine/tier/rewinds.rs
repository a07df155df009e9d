//! A consumer that goes back by itself: was the log truncated, or are these the same records again?
//!
//! librdkafka goes back a little when a rebalance pauses a partition, and to the log's start when one
//! answer calls its offset out of range. So going back proves nothing. A truncation shows in a record that
//! is newer than all that its offset could have held, or in a log that keeps ending too soon. A topic that
//! was made again shows in the same two ways.

use super::partition::Rewind;
use super::{Action, Core, Report, TierPartition};
use crate::protocol::ledger::Checkpoint;
use crate::protocol::record::Fetched;
use crate::protocol::time::Time;

/// The first may have been taken before the rewind, and a broker that has just thawed can be wrong for a moment.
const SHORT_LOOKS: u32 = 3;

impl Core {
    /// Takes a record from below the partition's position.
    pub(super) fn handle_old_offset(&mut self, source: TierPartition, fetched: &Fetched) {
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        let to = partition.rewind.get_or_insert(Rewind { to: fetched.offset, short_looks: 0 }).to;
        let newest = Some(partition.ledger.newest()).filter(|&it| it > Time(0)).unwrap_or(partition.assigned);
        match fetched.timestamp {
            Some(timestamp) if timestamp <= newest => {}
            Some(_) => self.truncate(source, to),
            // Nothing tells its records apart, so none counts as finished.
            None => self.read_again(source, Checkpoint { offset: to, ..Checkpoint::default() }),
        }
    }

    pub(super) fn judge_rewind(&mut self, source: TierPartition, log_end: i64) {
        let Some(partition) = self.partitions.get_mut(&source).filter(|it| !it.paused) else { return };
        let (Some(rewind), position) = (&mut partition.rewind, partition.ledger.position()) else { return };
        rewind.short_looks = if log_end < position { rewind.short_looks + 1 } else { 0 };
        match *rewind {
            // The log may also have been truncated and have grown again, which the last record will show.
            Rewind { short_looks: 0, .. } => {
                let last = partition.last_read.unwrap_or(i64::MAX).min(position - 1);
                self.actions.push_back(Action::Resume(source, last));
            }
            Rewind { short_looks: SHORT_LOOKS.., to } => self.truncate(source, to),
            _ => {}
        }
    }

    /// What was finished stays so, until the ledger meets a record that is newer.
    fn truncate(&mut self, source: TierPartition, to: i64) {
        let Some(partition) = self.partitions.get_mut(&source) else { return };
        partition.ledger.rewind(to);
        let checkpoint = partition.ledger.checkpoint();
        self.read_again(source, checkpoint);
    }

    fn read_again(&mut self, source: TierPartition, checkpoint: Checkpoint) {
        self.report(Report::Truncated { source, offset: checkpoint.offset });
        self.restart(source, Some(checkpoint));
        // It resumes at once, from its new position.
        self.pause(source);
    }
}
