//! The Kafka layer's decisions. They use no rdkafka, thread or clock, so they run in the simulation.

mod errors;
#[cfg(feature = "server")]
mod fetch_pace;
#[cfg(feature = "server")]
mod late_requests;
mod lease;
mod membership;
#[cfg(feature = "server")]
mod producers;
mod renewal;
mod rereads;

pub use errors::{ErrorClass, RequestError};
#[cfg(feature = "server")]
pub use fetch_pace::FetchPace;
#[cfg(feature = "server")]
pub use late_requests::LateRequests;
pub use membership::*;
#[cfg(feature = "server")]
pub use producers::{BATCH_BYTES, ProducerKind, WRITE_TIMEOUT};
pub use renewal::{Bootstrap, ProducerHealth};
pub use rereads::RecentReads;
