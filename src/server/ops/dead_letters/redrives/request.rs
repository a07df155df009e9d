//! A redrive as it is asked for: what is refused or said in its preview, and its start as a job.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use anyhow::{anyhow, bail, ensure};
use sea_query::{ExprTrait, Query};

use super::jobs::{LockedJob, Options};
use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::headers::Name;
use crate::protocol::headers::value::is_topic_name;
use crate::protocol::record::Record;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Config, nearest};
use crate::server::engine::redrive_job::{Job, JobState};
use crate::server::engine::route::{Entry, RedriveOptions, admit};
use crate::server::ops::dead_letters::db::{col, select, text};
use crate::server::ops::dead_letters::{Action, Archive, Bytes, Filter};
use crate::server::ops::pauses;
use crate::server::ops::topics::Inventory;

pub const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(100).unwrap();
/// Origins and groups beyond these get no warning.
const MAX_SCOPES: u64 = 1000;

pub struct Redrive {
    pub filter: Filter,
    pub note: AuditNote,
    /// Records a second.
    pub rate: NonZeroU32,
    pub options: RedriveOptions,
}

impl Redrive {
    /// Refuses a request that cannot work.
    pub fn check(&self, config: &Config, cluster: &Cluster) -> anyhow::Result<()> {
        self.filter.state_for(Action::Redrive)?;
        self.note.check()?;
        let is_one = self.filter.id.iter().chain(&self.filter.ids).count() == 1;
        ensure!(is_one || !self.options.is_repair(), "a repair is for one dead letter; give its id");
        let Some(to) = &self.options.to else { return Ok(()) };
        ensure!(
            is_topic_name(to),
            "{to:?} is not a topic's name, which has only letters, digits, dots, _ and -"
        );
        let inventory = Inventory::take(cluster, config)?;
        config.allows(to, &inventory.catalog()).map_err(|why| anyhow!("it would die again: {to} {why}"))?;
        if cluster.lacks_topic(to)? {
            let origins = inventory.topics.keys().map(String::as_str).filter(|it| !config.names.is_own(it));
            let meant =
                nearest(to, origins).map(|name| format!("; the nearest is {name}")).unwrap_or_default();
            bail!("it would die again: there is no topic {to}{meant}");
        }
        Ok(())
    }

    /// Makes a job of its preview, or of the letters that match now if it had none.
    pub fn start(mut self, archive: &mut Archive) -> anyhow::Result<Job> {
        let (state, selection) = (self.filter.state_for(Action::Redrive)?, archive.select(&mut self.filter)?);
        let is_repair = self.options.is_repair();
        let RedriveOptions { drop_expiry, to, value } = self.options;
        let options = Options { state, drop_expiry, to, value: value.map(Bytes) };
        archive.db.exclusively(|db| {
            let total = db.unconfirmed(selection)?;
            ensure!(
                total <= 1 || !is_repair,
                "a repair is for one dead letter, and that preview has {total}"
            );
            let id = db.numbers(&select("retry_archive", ["next_redrive"]))?[0];
            db.rows(
                Query::update().table("retry_archive").value("next_redrive", col("next_redrive").add(1_i64)),
            )?;
            let mut locked =
                LockedJob { db, selection, job: Job::new(id, self.note, self.rate, total, clock::wall()) };
            locked.store(Some(&options))?;
            Ok(locked.job)
        })
    }
}

impl Archive {
    /// What will hold the letters up or kill them again, if they are sent to their origins or `to` another.
    /// It leaves out what this principal may not see.
    pub fn warnings(
        &mut self,
        filter: &Filter,
        to: Option<&str>,
        config: &Config,
        cluster: &Cluster,
    ) -> anyhow::Result<BTreeSet<String>> {
        let mut query = select("dead_letters", ["origin", "origin_group"]);
        let scopes = self
            .conditions(&filter.selected())
            .and_then(|it| self.db.rows(query.distinct().cond_where(it).limit(MAX_SCOPES)))?;
        let (now, mut warnings) = (clock::wall(), BTreeSet::new());
        let read = cluster.layout().and_then(|layout| match pauses::read(cluster, &config.names) {
            Err(error) if error.is_forbidden() => Ok((layout, Default::default())),
            holds => Ok((layout, holds?)),
        });
        let Ok((layout, holds)) = read else {
            return Ok(["Kafka does not say whether their origins are paused.".to_owned()].into());
        };
        for job in self.active_jobs()?.iter().filter(|job| job.state == JobState::Running) {
            warnings.insert(format!(
                "Redrive {} is running too, at {} a second. No letter is sent twice.",
                job.id, job.rate
            ));
        }
        for row in &scopes {
            let (own, group) = (text(row, 0)?, text(row, 1)?);
            let (origin, mut record) = (to.unwrap_or(&own), Record::new(None, None, 0));
            record.extend([Name::OriginTopic.with(origin), Name::DeliverAfter.with("0s")]);
            record.extend((own == origin || own.is_empty()).then(|| Name::OriginGroup.with(&group)));
            let entry = Entry::now(config, now);
            let routed = admit(&record, entry, config, &Catalog::default(), now);
            if let Some(scope) = routed.pause(&holds, now) {
                let pause = &holds.pauses[&scope];
                warnings
                    .insert(format!("{scope} is paused, {pause}. Its records are held until it is resumed."));
            }
            if let Some(topic) = routed.destination().filter(|topic| !layout.topics.contains_key(&***topic))
                && cluster.lacks_topic(topic)?
            {
                warnings.insert(format!("There is no topic {topic}, so its records will die again."));
            }
        }
        Ok(warnings)
    }
}
