//! Serves the subscriptions, each on a thread of its own. None can hold up another, or the tiers.

mod caller;
mod notes;
mod serving;
mod standing;
mod supervisor;

pub use supervisor::Supervisor;
