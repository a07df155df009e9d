//! Which archive may redrive a prefix's letters. Each knows only what it has sent itself, so one alone may.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::kafka::router::Cluster;
use crate::kafka::{self, clock};
use crate::protocol::redrive::Claim;
use crate::server::engine::config::{Config, Database};
use crate::server::ops::dead_letters::Archive;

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
    claim: Option<Claim>,
    /// `None` if the topic is missing or may not be read.
    offsets: Option<Range<i64>>,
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
            Ownership { archive, config, cluster, claim: None, offsets: None, read_at: Instant::now() };
        new.read_again()?;
        Ok(new)
    }

    pub fn check(&self) -> Result<(), OtherArchive> {
        self.claim.clone().filter(|claim| claim.archive != self.archive).map(OtherArchive).map_or(Ok(()), Err)
    }

    /// Records this archive as the owner, if none is or it `takes_over`. Returns a warning if it may not.
    pub fn claim(&mut self, by: &str, takes_over: bool) -> anyhow::Result<Option<String>> {
        let topic = self.config.names.pauses();
        let unguarded = Some(format!(
            "nothing keeps another archive from sending these letters too; that needs Read and Write on {topic}"
        ));
        // The preview may have been on the screen for long.
        self.read_again()?;
        if self.offsets.is_none() {
            return Ok(unguarded);
        }
        if self.claim.is_none() || takes_over && self.check().is_err() {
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
                Err(error) if error.is_forbidden() && self.claim.is_none() => return Ok(unguarded),
                written => written?,
            }
            // Another archive's claim may have come first.
            self.read_again()?;
        }
        Ok(self.check().map(|()| None)?)
    }

    /// For a running job. While Kafka does not answer, the last claim stands.
    pub(super) fn refreshed(&mut self) -> Result<(), OtherArchive> {
        if self.offsets.is_some() && self.read_at.elapsed() > REFRESH {
            self.read_again().ok();
            self.read_at = Instant::now();
        }
        self.check()
    }

    fn read_again(&mut self) -> Result<(), kafka::Error> {
        let (topic, cluster) = (self.config.names.pauses(), self.cluster);
        if !cluster.has_topic(&topic)? {
            return Ok(());
        }
        let offsets = cluster.offsets(&[(topic.clone(), 0)])?.remove(0);
        if self.offsets.as_ref() == Some(&offsets) {
            return Ok(());
        }
        let reader = cluster.reader(&topic)?;
        match reader
            .records(offsets.clone())?
            .try_fold(None, |claim, it| Ok(Claim::after(claim, &it?.record)))
        {
            Ok(claim) => (self.claim, self.offsets) = (claim, Some(offsets)),
            Err(error) if kafka::Error::is_forbidden(&error) => self.offsets = None,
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
