//! Log output, on stderr.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// At the `chosen` level, or else as `RUST_LOG` says, or else at the `usual` one.
pub fn start_logging(format: LogFormat, chosen: Option<Level>, usual: Level) {
    let filter = EnvFilter::builder().with_default_directive(chosen.unwrap_or(usual).into());
    let filter = if chosen.is_some() { filter.parse_lossy("") } else { filter.from_env_lossy() };
    // A log that cannot be written must not stop the routing.
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_target(false).with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
