//! Which records of a partition are finished, and how a commit says so.

mod checkpoint;
mod offsets;
mod progress;

pub use checkpoint::{Checkpoint, Commit};
pub use progress::{Ledger, Span};
