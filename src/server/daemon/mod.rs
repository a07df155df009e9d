//! The running router: it connects the engine to Kafka, the clock, signals and the HTTP port.

mod archiving;
mod breaking;
mod consumers;
mod driver;
mod election;
mod held_leader;
mod held_session;
mod inbox;
mod leader_session;
mod metadata;
mod pausing;
mod process;
mod redriving;
mod reload;
mod startup;
mod subscriptions;
mod suspecting;
mod telemetry;
mod timer_leader;
mod transactions;
mod writer;

pub use process::Daemon;
pub use reload::Watched;
