//! The changes that bring the topics to what they should be, as far as the cluster takes them.
//! None deletes anything, or makes a topic keep less.

use std::time::Duration;

use super::change::{Change, Correction};
use super::inventory::{Inventory, TopicState};
use super::limits::{Limits, Refusal, Request};
use super::wanted::{Role, Wanted, wanted_within};
use crate::kafka;
use crate::kafka::router::{Cluster, NewTopic};
use crate::kafka::state::ErrorClass;
use crate::server::engine::config::Config;
use crate::server::engine::config::topics::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    MissingTopics,
    AllTopics,
    /// All topics, but a new one is not validated. Some brokers, such as Kafka 3.0, would make it.
    DryRun,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What is wrong and cannot be put right from here.
    pub findings: Vec<String>,
    /// The changes that the cluster does not take, or that failed.
    pub failures: Vec<String>,
    pub(super) refusals: Vec<Refusal>,
    pub(super) wanted: Vec<Wanted>,
}

/// Says why the cluster would refuse a change, if it would.
type Validator<'a> = &'a mut dyn FnMut(&Change) -> Option<String>;

impl Plan {
    pub fn new(config: &Config, inventory: &Inventory, cluster: &Cluster, scope: Scope) -> Plan {
        let (cluster, mut answers) = (cluster.validating(), true);
        // Any other error says nothing of the settings. It shows when the change is made.
        let mut refuses = |change: &Change| {
            let may_ask = scope != Scope::DryRun || !matches!(change, Change::Create(_));
            let error = (answers && may_ask).then(|| change.apply(&cluster))?.err()?;
            answers = error.class != ErrorClass::TimedOut;
            (error.class == ErrorClass::Refused).then_some(error.reason)
        };
        let mut limits = Limits::default();
        let mut plan = Plan::within(config, inventory, scope, &mut limits, &mut refuses);
        // The topics' sizes depend on each other, so a cap on one changes the rest.
        if limits.cap(MAX_MESSAGE_BYTES).is_some() {
            limits.refusals.retain(|refusal| refusal.key == MAX_MESSAGE_BYTES);
            plan = Plan::within(config, inventory, scope, &mut limits, &mut refuses);
        }
        Plan { refusals: limits.refusals, ..plan }
    }

    fn within(
        config: &Config,
        inventory: &Inventory,
        scope: Scope,
        limits: &mut Limits,
        refuses: Validator<'_>,
    ) -> Plan {
        let mut plan = Plan::default();
        let all =
            wanted_within(config, Some(inventory), limits.cap(MAX_MESSAGE_BYTES).map(|cap| cap as usize));
        // Routers of the first release may run here, and would not read the held topic after a rollback.
        let spares_held = scope == Scope::MissingTopics
            && inventory.topics.contains_key(&config.names.pauses())
            && !(config.topics.held_is_set || config.policies.have_a_breaker());
        for wanted in all.iter().filter(|wanted| !(spares_held && wanted.role == Role::Held)) {
            let NewTopic { name, replication, .. } = &wanted.topic;
            let changes = match inventory.topics.get(name) {
                Some(_) if scope == Scope::MissingTopics => continue,
                Some(found) => plan.corrections(wanted, found, config),
                None if *replication > inventory.brokers.len() => {
                    plan.findings.push(format!(
                        "{name} needs {replication} replicas, and the cluster has {} brokers up; start more, or lower `replication`",
                        inventory.brokers.len()
                    ));
                    continue;
                }
                None => vec![Change::Create(wanted.topic.clone())],
            };
            for change in changes {
                match limits.agree(request(wanted, &change), |settings| refuses(&change.with(settings)?)) {
                    Ok(taken) => plan.changes.extend(change.with(&taken)),
                    Err(reason) => plan.failures.push(change.failure(reason)),
                }
            }
        }
        for origin in
            config.named_origins().into_iter().filter(|origin| !inventory.topics.contains_key(*origin))
        {
            plan.findings.push(format!(
                "the origin {origin} does not exist or may not be seen; create it, then run setup again for its dead-letter topic"
            ));
        }
        Plan { wanted: all, ..plan }
    }

    fn corrections(&mut self, wanted: &Wanted, found: &TopicState, config: &Config) -> Vec<Change> {
        let NewTopic { name, partitions, replication, mut settings } = wanted.topic.clone();
        let mut changes = Vec::new();
        if found.partitions.len() < partitions {
            changes.push(Change::AddPartitions {
                name: name.clone(),
                from: found.partitions.len(),
                to: partitions,
            });
        }
        if let Some(has) = found.replication().filter(|&has| has < replication) {
            self.findings.push(format!("{name} has {has} replicas and should have {replication}; add them with kafka-reassign-partitions"));
            // Requiring every replica would stop writes whenever one broker restarts.
            settings.remove(MIN_INSYNC_REPLICAS);
        }
        if found.settings.is_none() {
            self.findings
                .push(format!("the settings of {name} may not be read; allow DescribeConfigs on it"));
        }
        if !wanted.role.waits() {
            settings.remove(TIMESTAMP_TYPE);
        }
        let chosen = |key: &str| config.topics.settings.contains_key(key);
        if found.setting(CLEANUP_POLICY) == Some("compact") {
            // It has kept records for ever; a retention that starts to apply would delete them.
            settings.insert(RETENTION_MS.to_owned(), "-1".to_owned());
            // Whoever made it has chosen how it is compacted.
            settings.retain(|key, _| !key.starts_with("segment.") || chosen(key));
        }
        let corrections = settings.into_iter().filter_map(|(key, to)| {
            let from = found.setting(&key)?.to_owned();
            (!satisfies(&key, &from, &to, chosen(&key))).then_some(Correction { key, from, to })
        });
        let settings: Vec<Correction> = corrections.collect();
        changes.extend((!settings.is_empty()).then_some(Change::Alter { name, settings }));
        changes
    }

    /// Makes every change that it can, and keeps those that it made. Returns the topics as they then are.
    pub fn apply(
        &mut self,
        cluster: &Cluster,
        config: &Config,
        before: Inventory,
    ) -> Result<Inventory, kafka::Error> {
        self.changes.retain(|change| {
            change.apply(cluster).map_err(|error| self.failures.push(change.failure(error))).is_ok()
        });
        let mut inventory = before;
        // Brokers hear of a new topic a moment after the controller has made it.
        for _ in 0..20 {
            let is_known =
                |topic: &NewTopic| inventory.topics.get(&topic.name).is_some_and(|it| it.settings.is_some());
            if self.created().all(is_known) {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
            inventory = inventory.refreshed(cluster, config)?;
        }
        Ok(inventory)
    }

    pub fn created(&self) -> impl Iterator<Item = &NewTopic> {
        self.changes
            .iter()
            .filter_map(|change| if let Change::Create(topic) = change { Some(topic) } else { None })
    }
}

/// Retention is never fixed, because the cluster's own may be enough. What is then in effect is judged.
fn request(wanted: &Wanted, change: &Change) -> Request {
    let mut fixed = vec![CLEANUP_POLICY];
    fixed.extend(wanted.role.waits().then_some(TIMESTAMP_TYPE));
    let mut floors =
        [(RETENTION_MS, wanted.least_retention_ms), (MAX_MESSAGE_BYTES, LEAST_MESSAGE_BYTES as i64)];
    if let Change::Alter { settings, .. } = change {
        let from = |key: &str| settings.iter().find(|it| it.key == key).map(|it| it.from.as_str());
        // Compaction ends only together with the retention that would then delete old records.
        fixed.extend((from(CLEANUP_POLICY) == Some("compact")).then_some(RETENTION_MS));
        for (key, floor) in &mut floors {
            // A topic that takes no more than it has shows no cap. It may take no change at all.
            *floor = from(key).and_then(|from| from.parse().ok()).map_or(0, |from: i64| from + 1).max(*floor);
        }
    }
    Request { topic: wanted.topic.name.clone(), settings: change.settings(), fixed, floors: floors.into() }
}

/// What the operator has `chosen` must be exact, unless it limits what a topic keeps. Otherwise a segment's limits
/// are the most that they may be, every other number is a least value, and -1 is no limit.
pub(super) fn satisfies(key: &str, found: &str, wanted: &str, chosen: bool) -> bool {
    match (found.parse::<i64>(), wanted.parse::<i64>()) {
        _ if chosen && !key.contains("retention") && key != MAX_MESSAGE_BYTES => found == wanted,
        (Ok(found), Ok(wanted)) if key.starts_with("segment.") => found <= wanted,
        (Ok(found), Ok(wanted)) => found < 0 || (0..=found).contains(&wanted),
        _ => found == wanted,
    }
}
