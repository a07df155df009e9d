//! The changes that bring the topics to what they should be. None shrinks or deletes anything.

use std::fmt;

use serde::Serialize;

use super::inventory::*;
use super::wanted::{Role, Wanted, wanted};
use crate::kafka;
use crate::kafka::router::{Cluster, NewTopic};
use crate::server::engine::config::Config;

#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What is wrong and cannot be put right from here.
    pub findings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Create(NewTopic),
    Alter { name: String, settings: Vec<Correction> },
    AddPartitions { name: String, from: usize, to: usize },
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Correction {
    pub key: String,
    pub from: String,
    pub to: String,
}

impl Plan {
    pub fn new(config: &Config, inventory: &Inventory) -> Plan {
        let mut plan = Plan::default();
        for wanted in wanted(config, Some(inventory)) {
            match inventory.topics.get(&wanted.topic.name) {
                Some(found) => plan.correct(wanted, found),
                None if wanted.topic.replication > inventory.brokers.len() => plan.findings.push(format!(
                    "{} needs {} replicas, and the cluster has {} brokers up; start more, or lower `replication`",
                    wanted.topic.name, wanted.topic.replication, inventory.brokers.len()
                )),
                None => plan.changes.push(Change::Create(wanted.topic)),
            }
        }
        for origin in config.origins.named.iter().filter(|origin| !inventory.topics.contains_key(*origin)) {
            plan.findings.push(format!(
                "the origin {origin} does not exist or may not be seen; create it, then run setup again for its dead-letter topic"
            ));
        }
        plan
    }

    fn correct(&mut self, Wanted { topic, role }: Wanted, found: &TopicState) {
        let NewTopic { name, partitions, replication, mut settings } = topic;
        if found.partitions.len() < partitions {
            self.changes.push(Change::AddPartitions {
                name: name.clone(),
                from: found.partitions.len(),
                to: partitions,
            });
        }
        if found.replication() < replication {
            let has = found.replication();
            self.findings.push(format!("{name} has {has} replicas and should have {replication}; add them with kafka-reassign-partitions"));
            // Requiring every replica would stop writes whenever one broker restarts.
            settings.remove(MIN_INSYNC_REPLICAS);
        }
        if found.settings.is_none() {
            return self
                .findings
                .push(format!("the settings of {name} may not be read; allow DescribeConfigs on it"));
        }
        if !matches!(role, Role::Tier | Role::Timers) {
            settings.remove(TIMESTAMP_TYPE);
        }
        if found.setting(CLEANUP_POLICY) == Some("compact") {
            // It has kept records for ever; a retention that starts to apply would delete them.
            settings.insert(RETENTION_MS.to_owned(), "-1".to_owned());
        }
        let corrections = settings.into_iter().filter_map(|(key, to)| {
            let from = found.setting(&key)?.to_owned();
            (!satisfies(&key, &from, &to)).then_some(Correction { key, from, to })
        });
        let settings: Vec<Correction> = corrections.collect();
        if !settings.is_empty() {
            self.changes.push(Change::Alter { name, settings });
        }
    }
}

/// A segment's limits are the most that they may be. Every other number is a least value, and -1 is no limit.
fn satisfies(key: &str, found: &str, wanted: &str) -> bool {
    match (found.parse::<i64>(), wanted.parse::<i64>()) {
        (Ok(found), Ok(wanted)) if key.starts_with("segment.") => found <= wanted,
        (Ok(found), Ok(wanted)) => found < 0 || (0..=found).contains(&wanted),
        _ => found == wanted,
    }
}

impl Change {
    pub fn apply(&self, cluster: &Cluster) -> Result<(), kafka::Error> {
        match self {
            Change::Create(topic) => cluster.create(topic),
            Change::AddPartitions { name, to, .. } => cluster.add_partitions(name, *to),
            Change::Alter { name, settings } => {
                let changes: Vec<_> =
                    settings.iter().map(|change| (change.key.as_str(), change.to.as_str())).collect();
                cluster.alter(name, &changes)
            }
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Change::Create(NewTopic { name, partitions, replication, .. }) => {
                write!(f, "create {name} (partitions {partitions}, replication {replication})")
            }
            Change::AddPartitions { name, from, to } => {
                write!(f, "grow {name} from {from} to {to} partitions")
            }
            Change::Alter { name, settings } => {
                let changes: Vec<_> =
                    settings.iter().map(|c| format!("{} {} -> {}", c.key, c.from, c.to)).collect();
                write!(f, "alter {name}: {}", changes.join(", "))
            }
        }
    }
}
