//! Arguments and printing. Data goes to stdout, and logs and errors to stderr.

mod check;
mod demo;
mod dlq;
mod doctor;
mod find;
mod init;
mod logs;
mod output;
mod pause;
mod schedule;
mod search;
mod send;
mod setup;
mod status;
mod timers;
mod trace;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use tracing::Level;

use crate::kafka::router::Cluster;
use crate::protocol::headers::value::is_topic_name;
use crate::server::daemon::{Daemon, Watched};
use crate::server::engine::config::SERVICE_KEYS;
use crate::server::http::Health;
use crate::server::ops::load::ConfigFile;
use logs::{LogFormat, Logs};
use output::{Outcome, Report};

/// Delayed retries for Kafka: failed records wait in tiers and return to their topic when due.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 is fine, 1 is findings, 2 is failure.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The configuration file
    #[arg(long, short, global = true, env = "RETRY_ROUTER_CONFIG", value_name = "FILE", default_value = "levels.toml", value_hint = ValueHint::FilePath)]
    config: PathBuf,
    /// Bootstrap brokers, in place of those in the file
    #[arg(long, short, global = true, env = "RETRY_ROUTER_BROKERS", value_name = "HOST:PORT,...", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    brokers: Option<String>,
    /// The form of log lines
    #[arg(
        long,
        global = true,
        env = "RETRY_ROUTER_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
    /// error, warn, info, or debug for a line about each record [default: info, or RUST_LOG]
    #[arg(long, global = true, env = "RETRY_ROUTER_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<Level>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the whole cycle on a stand-in broker; needs no Kafka
    Demo(demo::Args),
    /// Write a commented configuration file to start from
    Init(init::Args),
    /// Route records and serve the subscriptions, until stopped
    Run {
        /// The address for the console, /metrics, /healthz and /readyz, in place of that in the file
        #[arg(long, value_name = "IP:PORT")]
        listen: Option<SocketAddr>,
        /// A name of this router's own, such as its pod's. Restarted under it, it resumes its partitions at once
        #[arg(long, value_name = "NAME", value_parser = instance_name)]
        instance: Option<String>,
    },
    /// Validate the file offline; print the schedules, topics and ACLs
    Check(check::Args),
    /// Create or correct the router's topics
    Setup(setup::Args),
    /// Write one failure, scheduled record or timer, as an application would
    Send(send::Args),
    /// Show what is waiting in each tier, what is paused, which breakers are open, and how the subscriptions stand
    Status(Report),
    /// Hold an origin's records, or one group's, on all routers; it uses no retries
    Pause(pause::PauseArgs),
    /// Let a paused origin's records flow again
    Resume(pause::Args),
    /// Close a circuit breaker by hand; `status` lists those that are open
    #[command(subcommand)]
    Breaker(pause::BreakerCommand),
    /// List and cancel named timers
    #[command(subcommand)]
    Timers(timers::Command),
    /// Where is this record now: waiting in a tier, or a dead letter?
    Find(find::Args),
    /// What happened to this record: its failures, waits, deliveries, death and redrives
    Trace(trace::Args),
    /// Search, repair, send back, discard and back up dead letters
    #[command(subcommand)]
    Dlq(Box<dlq::Command>),
    /// Audit the cluster for whatever can lose or delay a record
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    // Containers pass a variable that has no value as an empty one.
    let is_empty =
        |arg: &clap::Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    let command = Cli::command().mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg });
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    let usual = if matches!(cli.command, Command::Demo(_)) { Level::WARN } else { Level::INFO };
    let logs = Logs::start(cli.log_format, cli.log_level, usual, matches!(cli.command, Command::Run { .. }));
    match cli.execute(&logs) {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            logs.end_with(&format!("error: {}", output::printable(&format!("{error:#}"))));
            ExitCode::from(2)
        }
    }
}

impl Cli {
    fn execute(self, logs: &Logs) -> anyhow::Result<Outcome> {
        let unused = self.command.unused_keys();
        let file = ConfigFile { path: self.config, brokers: self.brokers, listen: None, unused };
        match self.command {
            Command::Demo(args) => demo::run(&args, logs),
            Command::Init(args) => init::run(&file, &args),
            Command::Run { listen, instance } => run(ConfigFile { listen, ..file }, instance, logs),
            Command::Check(args) => check::run(&file, &args),
            Command::Setup(args) => setup::run(&with_policies(file), &args),
            Command::Send(args) => send::run(&file, &args),
            Command::Status(report) => status::run(&file, &report),
            Command::Pause(args) => pause::pause(&file, args),
            Command::Resume(args) => pause::run(&file, &args, None),
            Command::Breaker(command) => pause::breaker(&file, command),
            Command::Timers(command) => timers::run(&file, &command),
            Command::Find(args) => find::run(&file, args),
            Command::Trace(args) => trace::run(&file, args),
            Command::Dlq(command) => dlq::run(&file, *command),
            Command::Doctor(args) => doctor::run(&file, &args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
                output::line(String::from_utf8_lossy(&script))?;
                Ok(Outcome::Fine)
            }
        }
    }
}

impl Command {
    /// The keys and sections of the file that it can do without.
    fn unused_keys(&self) -> Vec<&'static str> {
        const ROUTER: &[&str] = &["http", "memory", "guarantee"];
        const ARCHIVE: &[&str] = &[
            "dead_letters.archive",
            "dead_letters.keep_resolved",
            "dead_letters.keep_open",
            "dead_letters.mask",
            "schema_registry",
        ];
        const TOPICS: &[&str] = &["topics", "dead_letters.retention"];
        let unused = match self {
            Command::Setup(_) => [ROUTER, ARCHIVE, &["policy"]].concat(),
            Command::Doctor(_) => [ROUTER, ARCHIVE].concat(),
            Command::Send(args) if args.dry_run => [ROUTER, ARCHIVE, TOPICS, &["kafka"]].concat(),
            Command::Send(_) | Command::Status(_) => [ROUTER, ARCHIVE, TOPICS].concat(),
            Command::Pause(_) | Command::Resume(_) | Command::Breaker(_) | Command::Timers(_) => {
                [ROUTER, ARCHIVE, TOPICS, &["policy"]].concat()
            }
            Command::Dlq(command) if matches!(**command, dlq::Command::Import(_)) => {
                [ROUTER, TOPICS, &["kafka", "policy", "schema_registry"]].concat()
            }
            Command::Find(_) | Command::Trace(_) | Command::Dlq(_) => [ROUTER, TOPICS].concat(),
            _ => return Vec::new(),
        };
        [&unused[..], &SERVICE_KEYS].concat()
    }
}

/// A breaker needs a topic, so the policies are read too if their variables are set.
fn with_policies(file: ConfigFile) -> ConfigFile {
    let mut whole = file.clone();
    whole.unused.retain(|&key| key != "policy");
    if whole.load().is_ok() { whole } else { file }
}

fn instance_name(name: &str) -> Result<String, &'static str> {
    is_topic_name(name)
        .then(|| name.to_owned())
        .ok_or("it takes 1 to 249 letters, digits, dots, underscores and hyphens")
}

fn run(file: ConfigFile, instance: Option<String>, logs: &Logs) -> anyhow::Result<Outcome> {
    let text = file.read()?;
    let (config, settings) = file.parse(&text)?;
    let cluster = Cluster::connect(&settings)?;
    let watched = Some(Watched { file, text });
    Daemon {
        config: Arc::new(config),
        cluster,
        health: Health::starting(),
        watched,
        instance,
        dropped_log_lines: logs.dropped_lines(),
    }
    .run(std::future::pending())?;
    Ok(Outcome::Fine)
}
