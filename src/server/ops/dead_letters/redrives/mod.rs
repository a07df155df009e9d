//! Redrives: stored jobs that send the letters of one preview back through the entry tier.
//!
//! A batch is recorded as in doubt before it is written, and as sent once Kafka has acknowledged it. So whatever
//! fails in between, no letter is lost, and none is sent again unless an operator asks.

mod batch;
mod doubts;
mod jobs;
mod outcomes;
mod owner;
mod request;
mod runner;

pub use outcomes::{Outcome, Progress, Retrying};
pub use request::{DEFAULT_RATE, MAX_VALUE, Redrive};
pub use runner::Runner;
