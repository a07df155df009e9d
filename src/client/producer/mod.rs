//! The producer: `builder` is what an application calls, and `sender` or `spool` takes its records on.

mod builder;
#[cfg(feature = "spool")]
mod forwarder;
mod record;
mod sender;
#[cfg(feature = "spool")]
mod spool;
#[cfg(feature = "spool")]
mod spool_file;

pub use builder::{Producer, ProducerBuilder};
pub use record::Record;
