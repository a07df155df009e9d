//! A redrive as the archive stores it, and who may send its next batch. It does no I/O.
//!
//! Each change is made under the archive's write lock. One runner at a time has the lease. A lease that runs out
//! lets another go on, and puts the batch that was being sent in doubt. So clocks decide only how soon that happens.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::protocol::audit_note::AuditNote;
use crate::protocol::time::Time;

/// Longer than a batch can wait for Kafka.
pub const LEASE: Duration = Duration::from_secs(15);
/// How long a broker that answers again may take to append a write that it had kept.
const LATE_WRITES: Duration = Duration::from_secs(60);
const BATCHES_A_SECOND: u32 = 10;
const MAX_PROBLEMS: usize = 20;

/// This is a stored format, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: i64,
    pub note: AuditNote,
    pub started: Time,
    /// Records a second.
    pub rate: NonZeroU32,
    pub state: JobState,
    /// Why it stopped by itself.
    pub trouble: Option<String>,
    pub counts: Counts,
    lease: Option<Lease>,
    search: Option<DoubtSearch>,
    /// Whoever has all of these may see the job. `None` stands for every origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origins: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    Stopped,
    Finished,
}

/// What has become of the letters of a redrive or a discard.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub total: u64,
    pub done: u64,
    /// Someone else had changed them since the preview.
    pub skipped: u64,
    pub in_doubt: u64,
    /// They could not be sent, and are as they were.
    pub left_open: u64,
    /// The first few of those.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub id: i64,
    pub problem: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Lease {
    runner: u32,
    /// No batch in hand was taken earlier.
    renewed: Time,
}

/// The letters in doubt are still looked for in the entry tier.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct DoubtSearch {
    since: Time,
    /// When the first search began that could read the tier.
    first_read: Option<Time>,
}

/// What a runner's own process wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    Continue,
    /// To end, and have another process go on.
    Leave,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Send,
    /// Another runner has it.
    Wait,
    End,
}

impl Counts {
    pub fn leave_open(&mut self, id: i64, problem: String) {
        self.left_open += 1;
        self.problems.extend((self.problems.len() < MAX_PROBLEMS).then_some(Problem { id, problem }));
    }

    /// Those that have had their turn.
    pub fn handled(&self) -> u64 {
        self.done + self.skipped + self.in_doubt + self.left_open
    }
}

impl Job {
    pub fn new(id: i64, note: AuditNote, rate: NonZeroU32, total: u64, now: Time) -> Job {
        let (state, counts) = (JobState::Running, Counts { total, ..Counts::default() });
        Job {
            id,
            note,
            started: now,
            rate,
            state,
            trouble: None,
            counts,
            lease: None,
            search: None,
            origins: None,
        }
    }

    pub fn batch_size(&self) -> usize {
        (self.rate.get() / BATCHES_A_SECOND).max(1) as usize
    }

    /// Whether it may change without an operator.
    pub fn is_active(&self) -> bool {
        self.state == JobState::Running || self.lease.is_some() || self.search.is_some()
    }

    pub fn has_runner(&self, now: Time) -> bool {
        self.lease.is_some_and(|lease| now < lease.renewed + LEASE)
    }

    /// `waiting` is for one that is to run, and that no process runs.
    pub fn state_name(&self, now: Time) -> &'static str {
        match self.state {
            JobState::Running if self.has_runner(now) => "running",
            JobState::Running => "waiting",
            JobState::Stopped => "stopped",
            JobState::Finished => "finished",
        }
    }

    /// Ends a lease that has run out. Returns since when a batch may have been on its way, which is now in doubt.
    pub fn expire(&mut self, now: Time) -> Option<Time> {
        self.lease.take_if(|lease| now >= lease.renewed + LEASE).map(|lease| lease.renewed)
    }

    /// For a runner with no batch in hand, after [`Job::expire`].
    pub fn turn(&mut self, runner: u32, wish: Wish, now: Time) -> Turn {
        if wish == Wish::Stop {
            self.stop(None);
        }
        self.release(runner);
        if wish == Wish::Leave {
            return Turn::End;
        }
        if self.lease.is_some() {
            return Turn::Wait;
        }
        if self.counts.handled() >= self.counts.total {
            self.state = JobState::Finished;
        }
        if self.state != JobState::Running {
            return Turn::End;
        }
        self.lease = Some(Lease { runner, renewed: now });
        Turn::Send
    }

    pub fn release(&mut self, runner: u32) {
        self.lease.take_if(|lease| lease.runner == runner);
    }

    /// The batch in hand is still finished.
    pub fn stop(&mut self, trouble: Option<String>) {
        if self.state == JobState::Running {
            (self.state, self.trouble) = (JobState::Stopped, trouble);
        }
    }

    pub fn resume(&mut self, rate: Option<NonZeroU32>) {
        if self.state != JobState::Finished {
            (self.state, self.trouble, self.rate) = (JobState::Running, None, rate.unwrap_or(self.rate));
        }
    }

    /// Of letters that were sent at `sent` or later.
    pub fn handle_doubt(&mut self, letters: u64, sent: Time) {
        if letters > 0 {
            self.counts.in_doubt += letters;
            let since = self.search.map_or(sent, |search| search.since.min(sent));
            self.search = Some(DoubtSearch { since, first_read: None });
        }
    }

    /// Kafka has these letters, of which some were in doubt.
    pub fn handle_sent(&mut self, letters: u64, were_in_doubt: u64) {
        self.counts.done += letters;
        self.counts.in_doubt -= were_in_doubt;
        self.search = self.search.filter(|_| self.counts.in_doubt > 0);
    }

    /// From when on the entry tier may have letters that are in doubt, if they are still looked for.
    pub fn search_since(&self) -> Option<Time> {
        self.search.map(|search| search.since)
    }

    pub fn handle_searched(&mut self, began: Time) {
        self.search.take_if(|search| began >= *search.first_read.get_or_insert(began) + LATE_WRITES);
    }
}

#[cfg(test)]
mod tests;
