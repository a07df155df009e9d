//! The `retry-router` program. Each folder uses only those before it: `engine`, `ops`, `http`, `daemon`, `cli`.

mod cli;
mod daemon;
pub mod engine;
mod http;
mod ops;

pub use cli::main;
