//! The circuit breakers. Every router counts what it returns and what comes back (`tally`), and tells the others.
//!
//! One router decides for each origin (`decider`). It adds up the counts, and follows the group's commits
//! (`progress`). While the breaker is closed it looks for the signs of an outage (`signs`). While it is open it
//! lets records out in rounds (`rounds`). Like all routers, it goes by the state that it reads back from Kafka.

mod decider;
mod progress;
mod rounds;
mod signs;
mod tally;
mod watch;

pub use decider::Decider;
pub use progress::{GroupOffsets, PartitionOffsets};
pub use tally::Tally;
pub use watch::Request;
