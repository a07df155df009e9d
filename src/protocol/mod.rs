//! What is written to Kafka, and read back by every release. Nothing here does I/O.

pub mod headers;
pub mod ledger;
pub mod record;
pub mod time;

#[cfg(feature = "server")]
pub mod audit_note;
#[cfg(feature = "server")]
pub mod breaker;
#[cfg(all(test, feature = "server"))]
mod formats;
#[cfg(feature = "server")]
pub mod held;
#[cfg(feature = "server")]
pub mod pause;
#[cfg(feature = "server")]
pub mod redrive;
#[cfg(feature = "server")]
pub mod scope;
#[cfg(feature = "server")]
pub mod subscription;
#[cfg(feature = "server")]
pub mod suspect;
#[cfg(feature = "server")]
pub mod timer_state;
