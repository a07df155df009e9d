//! A consumer and a producer that cannot lose a message. They run on Tokio.
//!
//! A [`Consumer`] commits an offset only once your handler has succeeded, or Kafka has acknowledged
//! the record's hand-over to the router. The router brings it back after a delay.
//!
//! ```no_run
//! use retry_router::client::{Consumer, Error, Failure, Kafka};
//! # async fn charge(_: &[u8]) -> std::io::Result<()> { Ok(()) }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let kafka = Kafka::new("localhost:9092");
//!     Consumer::new(&kafka, "billing", ["orders"])
//!         .run(async |message| {
//!             let order = message.value().ok_or_else(|| Failure::reject("it has no value"))?;
//!             charge(order).await?; // An error means: retry later.
//!             Ok(())
//!         })
//!         .await
//! }
//! ```
//!
//! A [`Producer`] returns only once every in-sync replica has the record, or its spool has. It also
//! arms and cancels named timers, and a [`LastWill`] is a timer that fires when your process is gone.

mod bucket;
mod consumer;
mod deduplicator;
mod error;
mod kafka;
mod last_will;
mod producer;
#[cfg(feature = "redis")]
mod redis;
mod writer;

#[cfg(feature = "server")]
pub(crate) use consumer::{Blame, Subscriber};
pub use consumer::{Consumer, Failure, Message, MessageBuilder};
pub use deduplicator::{Claim, Deduplicator, StoreError};
pub use error::Error;
pub use kafka::Kafka;
pub use last_will::LastWill;
pub use producer::{Producer, ProducerBuilder, Record};
#[cfg(feature = "redis")]
pub use redis::RedisDeduplicator;
