//! `dlq`: the commands that work on dead letters. They need no router.

mod backup;
mod change;
mod look;

use tracing::warn;

use super::{Outcome, Report};
use crate::kafka::Settings;
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::ops::dead_letters::{Archive, Filter, Intake};
use crate::server::ops::load::ConfigFile;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters, newest first
    List {
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        filter: Filter,
    },
    /// Count dead letters by exception, the most frequent first
    Stats {
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        filter: Filter,
    },
    /// Print one dead letter, and what has been done with it
    Show {
        id: i64,
        /// Write only the value, byte for byte, to a file or a pipe
        #[arg(long, conflicts_with = "json")]
        value: bool,
        #[command(flatten)]
        report: Report,
    },
    /// Send dead letters back to their origins, or repair one and send it
    Redrive(change::RedriveArgs),
    /// Mark dead letters as not to be sent back
    Discard(change::Args),
    /// Write dead letters out as JSON Lines, losing nothing
    Export(backup::ExportArgs),
    /// Read an export into the archive
    Import(backup::ImportArgs),
}

/// What every command but `import` starts with.
struct Desk {
    config: Config,
    settings: Settings,
    cluster: Cluster,
    archive: Archive,
    /// The archive could not be caught up, which is a finding. What it has is still of use.
    behind: bool,
}

impl Desk {
    fn open(file: &ConfigFile) -> anyhow::Result<Desk> {
        let (config, settings) = file.load()?;
        let (cluster, mut archive) = (Cluster::connect(&settings)?, Archive::open(&config)?);
        let trouble = Intake::new(&cluster, &settings).catch_up(&mut archive, &config).err();
        if let Some(error) = &trouble {
            warn!(reason = format!("{error:#}"), "the archive may lack the newest dead letters");
        }
        Ok(Desk { config, settings, cluster, archive, behind: trouble.is_some() })
    }

    fn outcome(&self) -> Outcome {
        Outcome::findings_if(self.behind)
    }
}

pub fn run(file: &ConfigFile, command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::List { limit, report, filter } => {
            look::list(Desk::open(file)?, &filter, limit as usize, &report)
        }
        Command::Stats { report, filter } => look::stats(Desk::open(file)?, &filter, &report),
        Command::Show { id, value, report } => look::show(Desk::open(file)?, id, value, &report),
        Command::Redrive(args) => change::redrive(file, args),
        Command::Discard(args) => change::discard(file, args),
        Command::Export(args) => backup::export(Desk::open(file)?, args),
        Command::Import(args) => backup::import(file, &args),
    }
}
