//! A redrive as it is asked for: what is refused or said in its preview, and its start as a job.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use anyhow::{Context, anyhow, bail, ensure};
use sea_query::{Condition, ExprTrait, Query};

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
use crate::server::ops::dead_letters::matching::is_selected;
use crate::server::ops::dead_letters::{Action, Archive, Bytes, DeadLetter, Filter};
use crate::server::ops::mask::MASK;
use crate::server::ops::pauses;
use crate::server::ops::schemas::schema_id;
use crate::server::ops::topics::Inventory;

pub const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(100).unwrap();
pub const MAX_VALUE: usize = 10 << 20;
/// Origins and groups beyond these get no warning.
const MAX_SCOPES: u64 = 1000;
/// A redrive of more is only for those who have every origin.
const MAX_ORIGINS: usize = 1000;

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
        ensure!(
            self.options.value.as_ref().is_none_or(|value| value.len() <= MAX_VALUE),
            "the value is larger than {} MiB, which is the limit",
            MAX_VALUE >> 20
        );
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

    /// Makes a job of its preview, or of the letters that match now if it had none. No letters make no job.
    pub fn start(mut self, archive: &mut Archive) -> anyhow::Result<Option<Job>> {
        self.options.to.iter().try_for_each(|to| archive.view.require(to, to))?;
        let (state, selection) = (self.filter.state_for(Action::Redrive)?, archive.select(&mut self.filter)?);
        let is_repair = self.options.is_repair();
        let RedriveOptions { drop_expiry, to, value } = self.options;
        let mut origins = archive.distinct("origin", Condition::all().add(is_selected(selection)))?;
        origins.extend(to.clone());
        let options = Options { state, drop_expiry, to, value: value.map(Bytes) };
        archive.db.exclusively(|db| {
            let total = db.unconfirmed(selection)?;
            if total == 0 {
                return Ok(None);
            }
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
            locked.job.origins = Some(origins).filter(|origins| origins.len() <= MAX_ORIGINS);
            locked.store(Some(&options))?;
            Ok(Some(locked.job))
        })
    }
}

impl DeadLetter {
    /// The value that a repair sends for what a person gave, which `is_json` for the letter's own schema or else
    /// the very bytes.
    pub fn repaired(&self, given: &[u8], is_json: bool, archive: &Archive) -> anyhow::Result<Vec<u8>> {
        let (id, original) = (self.id, self.record.value().unwrap_or_default());
        let has_mask = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(MASK);
        ensure!(
            !archive.view.has_mask() || !has_mask(given) || has_mask(original),
            "the new value has {MASK} in it, and a mask is never sent; start from the revealed value"
        );
        if !is_json {
            return Ok(given.to_vec());
        }
        ensure!(
            schema_id(original).is_some(),
            "the value of dead letter {id} is not in Confluent's wire format, so it has no schema; give its bytes"
        );
        archive
            .schemas
            .encode(original, given)
            .with_context(|| format!("cannot encode the JSON for dead letter {id}"))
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
        let active = self.active_jobs()?;
        let is_shown =
            |job: &&Job| job.state == JobState::Running && self.view.rights.sees_each(job.origins.as_deref());
        for job in active.iter().filter(is_shown) {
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
