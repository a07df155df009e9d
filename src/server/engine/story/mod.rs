//! One record's story, from the copies of it that the router's topics and the archive still have. It does no I/O.
//!
//! Routing writes nothing for this. Each copy that the router wrote is joined to the one that it was made from,
//! and the last copy of such a trip says how the trip ended. A delivery leaves no copy, so it is inferred: the
//! last copy is committed, and no dead letter follows it.

mod event;
mod sentences;
mod telling;
#[cfg(test)]
mod tests;
mod timers;
mod trips;

pub use event::{Event, Kind, Place, Story};
pub use telling::tell;
pub use timers::TimerReplay;
pub use trips::{Act, Copy, Letter, Topic};
