//! Which archive may redrive a prefix's letters. Each knows only what it has sent itself, so one alone may.

use std::time::{Duration, Instant};

use crate::kafka::router::Cluster;
use crate::kafka::{self, clock};
use crate::protocol::redrive::Claim;
use crate::server::engine::config::{Config, Database};
use crate::server::ops::dead_letters::Archive;
use crate::server::ops::pauses::PauseReader;

/// How soon a running job notices that another archive has taken over.
const REFRESH: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error(
    "another archive redrives these letters, and may have sent them already: {} (since {}, by {}). Use that archive. \
     If this one is to replace it, `dlq import` its export, and add --take-over",
    .0.place, .0.time, .0.by
)]
pub struct OtherArchive(Claim);

impl OtherArchive {
    pub fn place(&self) -> &str {
        &self.0.place
    }
}

pub struct Ownership<'a> {
    /// Its id.
    pub archive: String,
    config: &'a Config,
    cluster: &'a Cluster,
    /// It has not found its topic if that is missing or may not be read.
    reader: PauseReader,
    read_at: Instant,
}

impl<'a> Ownership<'a> {
    pub(super) fn read(
        archive: &mut Archive,
        config: &'a Config,
        cluster: &'a Cluster,
    ) -> anyhow::Result<Self> {
        let archive = archive.id()?;
        let mut new =
            Ownership { archive, config, cluster, reader: PauseReader::default(), read_at: Instant::now() };
        new.read_again()?;
        Ok(new)
    }

    pub fn check(&self) -> Result<(), OtherArchive> {
        self.reader
            .claim
            .clone()
            .filter(|claim| claim.archive != self.archive)
            .map(OtherArchive)
            .map_or(Ok(()), Err)
    }

    /// Records this archive as the owner, if none is or it `takes_over`. Returns a warning if it may not.
    pub fn claim(&mut self, by: &str, takes_over: bool) -> anyhow::Result<Option<String>> {
        let topic = self.config.names.pauses();
        let unguarded = Some(format!(
            "nothing keeps another archive from sending these letters too; that needs Read and Write on {topic}"
        ));
        // The preview may have been on the screen for long.
        self.read_again()?;
        if !self.reader.found_its_topic() {
            return Ok(unguarded);
        }
        if self.reader.claim.is_none() || takes_over && self.check().is_err() {
            let place = match &self.config.archive.database {
                Database::File(path) => {
                    format!(
                        "sqlite:{} on {}",
                        std::path::absolute(path)?.display(),
                        whoami::hostname().unwrap_or_default()
                    )
                }
                server => server.to_string(),
            };
            let claim = Claim {
                archive: self.archive.clone(),
                place,
                by: by.into(),
                time: clock::wall(),
                takes_over,
            };
            match self.cluster.write(&topic, Some(0), &claim.encode(fastrand::u64(..))) {
                Err(error) if error.is_forbidden() && self.reader.claim.is_none() => return Ok(unguarded),
                written => written?,
            }
            // Another archive's claim may have come first.
            self.read_again()?;
        }
        Ok(self.check().map(|()| None)?)
    }

    /// For a running job. While Kafka does not answer, the last claim stands.
    pub(super) fn refreshed(&mut self) -> Result<(), OtherArchive> {
        if self.reader.found_its_topic() && self.read_at.elapsed() > REFRESH {
            self.read_again().ok();
            self.read_at = Instant::now();
        }
        self.check()
    }

    fn read_again(&mut self) -> Result<(), kafka::Error> {
        match self.reader.clone().refreshed(self.cluster, &self.config.names) {
            Ok(read) if read.found_its_topic() => self.reader = read,
            Ok(_) => {}
            Err(error) if error.is_forbidden() => self.reader = PauseReader::default(),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Archive {
    /// A warning for whoever reads this archive, if Kafka says that it is not the one that counts.
    pub fn other_owner(&mut self, config: &Config, cluster: &Cluster) -> Option<String> {
        let other = Ownership::read(self, config, cluster).ok()?.check().err()?;
        Some(format!(
            "another archive redrives these letters, so this one does not know which were sent, and a discard here stops none: {}",
            other.place()
        ))
    }
}
