//! The router's decisions. They use no tokio, rdkafka, files or clock, so all of them run in the simulation.

pub mod breaker;
pub mod catalog;
pub mod config;
pub mod held;
pub mod holds;
pub mod redrive_job;
pub mod route;
#[cfg(test)]
mod sim;
pub mod story;
pub mod subscription;
pub mod suspects;
pub mod tier;
pub mod timers;
pub mod transactor;
