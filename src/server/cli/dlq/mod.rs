//! `dlq`: the commands that work on dead letters. They need no router.

mod backup;
mod change;
mod discard;
mod erase;
mod progress;
mod redrive;
mod redrives;
mod select;
mod show;
mod view;

use super::output::{Outcome, Report};
use crate::server::ops::dead_letters::Filter;
use crate::server::ops::load::ConfigFile;
use select::{FilterArgs, OpenArchive};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters, newest first
    List {
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
        /// Go on after this letter
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Count dead letters by exception, the most frequent first
    Stats {
        #[command(flatten)]
        report: Report,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Print one dead letter, and what has been done with it
    Show(show::Args),
    /// Send dead letters back to their origins, or repair one and send it
    Redrive(redrive::RedriveArgs),
    /// List the redrives and what came of each, or stop or resume one
    Redrives(redrives::Args),
    /// Mark dead letters as not to be sent back
    Discard(change::Args),
    /// Remove the keys, values, headers and reasons of dead letters from the archive, for good
    Erase(change::Args),
    /// Write dead letters out as JSON Lines, losing nothing
    Export(backup::ExportArgs),
    /// Read an export into the archive
    Import(backup::ImportArgs),
}

pub fn run(file: &ConfigFile, command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::List { limit, before, report, filter } => view::list(
            OpenArchive::new(file)?,
            &Filter { before, ..filter.select() },
            limit as usize,
            &report,
        ),
        Command::Stats { report, filter } => view::stats(OpenArchive::new(file)?, &filter.select(), &report),
        Command::Show(args) => show::run(OpenArchive::new(file)?, &args),
        Command::Redrive(args) => args.run(file),
        Command::Redrives(args) => redrives::run(file, args),
        Command::Discard(args) => discard::run(file, &args),
        Command::Erase(args) => erase::run(file, &args),
        Command::Export(args) => backup::export(OpenArchive::sparing(file)?, args),
        Command::Import(args) => backup::import(file, &args),
    }
}
