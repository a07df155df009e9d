//! The router's producers, as far as its decisions depend on them.

use std::time::Duration;

/// How long a write may go unanswered.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
pub const BATCH_BYTES: usize = 512 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProducerKind {
    /// Batches of up to [`BATCH_BYTES`].
    Shared,
    /// One record to a batch, so that a refusal concerns that record only.
    Alone,
    /// Like `Shared`, for hops that have time to wait for a full batch. Not used in transactions.
    Batched,
}
