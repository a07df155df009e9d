//! Routing, as pure functions of a record, the configuration and the time.
//!
//! [`admit`] reads a record's headers once and makes a [`RoutedRecord`]. When its tier lets go of
//! it, [`RoutedRecord::next_step`] says where it goes: to its origin, another tier or a dead-letter topic.

mod admit;
mod destinations;
mod entry;
mod holding;
mod redrive;
mod request;
mod routed;
mod step;
#[cfg(test)]
mod tests;
mod throttles;

pub use admit::{admit, admit_under};
pub use destinations::{Closed, Destinations, Move, Step};
pub use entry::{Entry, java_hash, limiter_of};
pub use holding::HeldTopic;
pub use redrive::RedriveOptions;
pub use routed::{Failure, RoutedRecord};
pub use throttles::Throttles;
