//! The consumer: `builder` is what an application sets up, and `driver` runs it.

mod attempt;
mod breaker;
mod builder;
mod driver;
mod input;
mod lanes;
mod message;
mod partition;
mod subscriber;

pub use builder::Consumer;
pub use message::{Failure, Message, MessageBuilder};
#[cfg(feature = "server")]
pub use {message::Blame, subscriber::Subscriber};
