//! Judges the values that are in effect where the cluster did not take ours. Each setting is mentioned once.

use std::collections::{BTreeMap, BTreeSet};

use super::inventory::Inventory;
use super::limits::Refusal;
use super::plan::{Plan, satisfies};
use super::wanted::{Role, Wanted};
use crate::protocol::time::millis;
use crate::server::engine::config::Config;
use crate::server::engine::config::topics::*;

/// More topics than these are only counted.
const MAX_NAMED: usize = 3;

pub struct Remark {
    pub text: String,
    /// Otherwise it needs nothing done.
    pub is_finding: bool,
}

impl Plan {
    pub fn remarks(&self, config: &Config, inventory: &Inventory) -> Vec<Remark> {
        // Some services accept a setting, and then ignore or change it.
        let ignored = self.created().flat_map(|topic| {
            topic.settings.iter().filter_map(|(key, wanted)| {
                let found = inventory.topics.get(&topic.name)?.setting(key)?;
                (!satisfies(key, found, wanted, false)).then(|| Refusal {
                    topic: topic.name.clone(),
                    key: key.clone(),
                    wanted: wanted.clone(),
                    cap: None,
                    reason: "it accepted the value, and shows another".to_owned(),
                })
            })
        });
        let mut by_key: BTreeMap<String, Vec<Refusal>> = BTreeMap::new();
        for refusal in self.refusals.iter().cloned().chain(ignored) {
            by_key.entry(refusal.key.clone()).or_default().push(refusal);
        }
        by_key.values().map(|refusals| self.remark(refusals, config, inventory)).collect()
    }

    fn remark(&self, refusals: &[Refusal], config: &Config, inventory: &Inventory) -> Remark {
        let Refusal { key, wanted, reason, .. } = &refusals[0];
        let mut topics = refusals.iter().take(MAX_NAMED).map(|it| &*it.topic).collect::<Vec<_>>().join(", ");
        if refusals.len() > MAX_NAMED {
            topics += &format!(" and {} more", refusals.len() - MAX_NAMED);
        }
        let (mut values, mut harms) = (BTreeSet::new(), BTreeSet::new());
        for Refusal { topic, cap, .. } in refusals {
            let Some(found) = inventory.topics.get(topic) else {
                values.insert(cap.map_or("its own value".to_owned(), |cap| format!("at most {cap}")));
                continue;
            };
            // A change to an existing topic may not show yet.
            let value = cap.map(|cap| cap.to_string()).or(found.setting(key).map(str::to_owned));
            let wanted = self.wanted.iter().find(|wanted| wanted.topic.name == *topic);
            harms.extend(wanted.and_then(|wanted| harm(config, wanted, key, value.as_deref())));
            values.insert(match value {
                Some(value) if cap.is_some() => format!("at most {value}"),
                shown => shown.unwrap_or("a value that it does not show".to_owned()),
            });
        }
        let is_finding = !harms.is_empty() || config.topics.settings.contains_key(key);
        let values = Vec::from_iter(values).join(" or ");
        let harms: String = harms.into_iter().map(|harm| format!(", {harm}")).collect();
        let text = format!(
            "the cluster does not take {key}={wanted} on {topics}, and uses {values}{harms}. It says: {reason}"
        );
        Remark { text, is_finding }
    }
}

/// `value` is `None` if the cluster hides it.
fn harm(config: &Config, wanted: &Wanted, key: &str, value: Option<&str>) -> Option<&'static str> {
    let number = value.and_then(|value| value.parse::<i64>().ok());
    let (waits, deletes) = (wanted.role.waits(), !wanted.role.is_compacted());
    match key {
        _ if matches!(wanted.role, Role::Suspects | Role::Breakers | Role::Subscriptions) => None,
        RETENTION_MS | RETENTION_BYTES if waits && value.is_none() => {
            Some("so check that it keeps a waiting record for long enough")
        }
        RETENTION_MS if deletes && (0..wanted.least_retention_ms).contains(&number?) => {
            Some("which can delete a record too soon")
        }
        RETENTION_MS
            if deletes
                && !waits
                && !matches!(wanted.role, Role::Held | Role::Return)
                && (0..millis(config.dead_letter_retention?)).contains(&number?) =>
        {
            Some("which is less than `dead_letters.retention`")
        }
        RETENTION_BYTES if deletes && number? >= 0 => Some("which lets a backlog push records out"),
        TIMESTAMP_TYPE if waits => Some("which returns a record with an old timestamp early"),
        CLEANUP_POLICY => Some("which can delete what must be kept"),
        UNCLEAN_ELECTION if value? == "true" => Some("which can drop acknowledged records"),
        MIN_INSYNC_REPLICAS if wanted.topic.replication >= 3 && number? < 2 => {
            Some("which acknowledges a record that only one broker has")
        }
        _ => None,
    }
}
