//! What the `dlq` commands share: the archive, caught up, and the flags that select from it.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::from_value;
use tracing::warn;

use crate::kafka::router::Cluster;
use crate::protocol::headers::Cause;
use crate::server::cli::output::{Outcome, printable};
use crate::server::engine::config::Config;
use crate::server::ops::dead_letters::{Archive, Archiver, Filter, States, TimeBound};
use crate::server::ops::load::ConfigFile;
use crate::server::ops::search::Header;

const STATES: [&str; 6] = ["open", "redriven", "discarded", "in_doubt", "erased", "all"];

/// What every command but `import` starts with.
pub struct OpenArchive {
    pub config: Config,
    pub cluster: Cluster,
    pub archive: Archive,
    /// The archive could not be caught up, which is a finding. What it has is still of use.
    pub behind: bool,
}

impl OpenArchive {
    pub fn new(file: &ConfigFile) -> anyhow::Result<OpenArchive> {
        OpenArchive::as_it_is(file).map(OpenArchive::caught_up)
    }

    /// For a dry run or a backup: it deletes no open letter, whatever `keep_open` says.
    pub fn sparing(file: &ConfigFile) -> anyhow::Result<OpenArchive> {
        let mut open = OpenArchive::as_it_is(file)?;
        open.config.archive.keep_open = None;
        Ok(open.caught_up())
    }

    fn caught_up(mut self) -> OpenArchive {
        self.catch_up();
        self.settle_doubts();
        self
    }

    pub fn as_it_is(file: &ConfigFile) -> anyhow::Result<OpenArchive> {
        let (config, cluster) = file.connect()?;
        Ok(OpenArchive { archive: Archive::open(&config)?, config, cluster, behind: false })
    }

    pub fn catch_up(&mut self) {
        if let Err(error) = Archiver::new(&self.cluster, |_, _| {}).catch_up(&mut self.archive, &self.config)
        {
            warn!(reason = format!("{error:#}"), "the archive may lack the newest dead letters");
            self.behind = true;
        } else if let Some(warning) = self.archive.other_owner(&self.config, &self.cluster) {
            warn!("{}", printable(&warning));
        }
    }

    pub fn settle_doubts(&mut self) {
        if let Err(error) = self.archive.settle_doubts(&self.config, &self.cluster) {
            warn!(reason = format!("{error:#}"), "the letters in doubt were not looked for");
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::findings_if(self.behind)
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// The topic that it was to return to
    #[arg(long, value_name = "TOPIC")]
    origin: Option<String>,
    /// The consumer group that failed
    #[arg(long)]
    group: Option<String>,
    /// Why the router gave up
    #[arg(long, value_parser = PossibleValuesParser::new(Cause::ALL.map(Cause::as_str)))]
    cause: Option<String>,
    /// A line of `dlq stats`
    #[arg(long, value_name = "TEXT")]
    exception: Option<String>,
    /// Text in failure_reason or dead_letter_detail, in any case
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Its business_id header
    #[arg(long, value_name = "ID")]
    business_id: Option<String>,
    /// Its key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// Any header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE")]
    headers: Vec<Header>,
    /// It died again after this redrive
    #[arg(long, value_name = "ID")]
    after_redrive: Option<i64>,
    /// It died at or after this: RFC 3339, a date in UTC, or an age like 2h
    #[arg(long, value_name = "TIME")]
    since: Option<TimeBound>,
    /// It died before this
    #[arg(long, value_name = "TIME")]
    until: Option<TimeBound>,
    /// [default: open; for export and erase, all]
    #[arg(long, value_parser = PossibleValuesParser::new(STATES).try_map(|name| from_value::<States>(name.into())))]
    state: Option<States>,
    /// Its id is at most this
    #[arg(long, value_name = "ID")]
    up_to: Option<i64>,
}

impl FilterArgs {
    pub fn select(self) -> Filter {
        let FilterArgs { origin, group, cause, exception, reason, business_id, key, .. } = self;
        let FilterArgs { since, until, state, up_to, headers, after_redrive, .. } = self;
        Filter {
            origin,
            group,
            cause,
            exception,
            reason,
            business_id,
            key,
            since,
            until,
            state,
            up_to,
            headers,
            after_redrive,
            ..Filter::default()
        }
    }
}
