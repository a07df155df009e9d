//! What differs between two configurations, and which of it a running router can take up.

use std::collections::BTreeSet;

use bytesize::ByteSize;

use super::{Config, Policy, Property, Tier};
use crate::protocol::time::whole_units;

pub struct Reload {
    /// The new configuration, with the old values of the keys that need a restart.
    pub config: Config,
    /// `key: old -> new`, for each key that changes now, but for those of [`Config::with_access_of`].
    pub changes: Vec<String>,
    /// Only their names: some are secrets.
    pub needs_restart: Vec<String>,
}

impl Config {
    pub fn reload(&self, mut new: Config) -> Reload {
        let mut needs_restart = Vec::new();
        for (key, differs) in [
            ("prefix", new.names.prefix != self.names.prefix),
            ("guarantee", new.guarantee != self.guarantee),
            ("http.listen", new.listen != self.listen),
            ("http.pause_reasons_in_metrics", new.pause_reasons_in_metrics != self.pause_reasons_in_metrics),
        ] {
            needs_restart.extend(differs.then(|| key.to_owned()));
        }
        let lacks = |all: &[Property], one: &Property| {
            !all.iter().any(|p| (&p.key, &p.value) == (&one.key, &one.value))
        };
        let properties = self.kafka.iter().chain(&new.kafka);
        let changed =
            properties.filter(|property| lacks(&self.kafka, property) || lacks(&new.kafka, property));
        needs_restart.extend(changed.map(|property| format!("kafka.{}", property.key)));
        needs_restart.sort();
        needs_restart.dedup();

        new.names.prefix.clone_from(&self.names.prefix);
        (new.guarantee, new.listen) = (self.guarantee, self.listen);
        new.pause_reasons_in_metrics = self.pause_reasons_in_metrics;
        let config = Config { kafka: self.kafka.clone(), ..new };
        let pairs = self.live_values().into_iter().zip(config.live_values());
        let changes = pairs
            .filter(|(old, new)| old != new)
            .map(|((key, old), (_, new))| format!("{key}: {old} -> {new}"));
        let changes = changes.chain(self.policy_changes(&config)).chain(self.subscription_changes(&config));
        Reload { changes: changes.collect(), config, needs_restart }
    }

    /// Itself with the users and the mask of `new`, and the changes that this makes.
    pub fn with_access_of(&self, new: &Config) -> (Config, Vec<String>) {
        let entries = [self, new].map(|config| config.access.entries());
        let keys: BTreeSet<_> = entries.iter().flat_map(|entries| entries.keys()).collect();
        let changes = keys.into_iter().filter_map(|key| {
            let pair = entries.each_ref().map(|entries| entries.get(key));
            let [old, new] = pair.map(|it| it.map_or("none", |(allowed, _)| allowed));
            let change = if old == new { "a new secret".to_owned() } else { format!("{old} -> {new}") };
            (pair[0] != pair[1]).then(|| format!("{key}: {change}"))
        });
        let [was, is] = [self, new].map(|config| format!("[{}]", config.archive.mask.0.join(", ")));
        let changes = changes.chain((was != is).then(|| format!("dead_letters.mask: {was} -> {is}")));
        let mut config = Config { access: new.access.clone(), ..self.clone() };
        config.archive.mask = new.archive.mask.clone();
        (config, changes.collect())
    }

    fn subscription_changes(&self, new: &Config) -> Vec<String> {
        let groups: BTreeSet<_> = self.subscriptions.keys().chain(new.subscriptions.keys()).collect();
        let changes = groups.into_iter().filter_map(|group| {
            let pair = [self, new].map(|config| config.subscriptions.get(group));
            let [old, new] = pair.map(|it| it.map_or("none".to_owned(), ToString::to_string));
            let change =
                if old == new { "a value that is not shown".to_owned() } else { format!("{old} -> {new}") };
            (pair[0] != pair[1]).then(|| format!("subscription {group}: {change}"))
        });
        changes.collect()
    }

    /// By position, because their order matters.
    fn policy_changes(&self, new: &Config) -> Vec<String> {
        let (old, new) = (&self.policies.listed, &new.policies.listed);
        let changes = (0..old.len().max(new.len())).filter_map(|index| {
            let [old, new] =
                [old, new].map(|all| all.get(index).map_or("none".to_owned(), Policy::to_string));
            (old != new).then(|| format!("policy {}: {old} -> {new}", index + 1))
        });
        changes.collect()
    }

    fn live_values(&self) -> Vec<(&'static str, String)> {
        let settings = self.topics.settings.iter();
        let settings =
            settings.map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("(left out)")));
        vec![
            ("levels", self.table.levels.iter().map(Tier::to_string).collect::<Vec<_>>().join(" ")),
            ("entry", self.table.entry.to_string()),
            ("origins", self.origins.entries().join(" ")),
            ("max_delay", whole_units(self.max_delay)),
            ("max_timers", self.max_timers.to_string()),
            ("memory", ByteSize(self.memory as u64).to_string()),
            ("topics.create", self.topics.create.to_string()),
            (
                "topics.held",
                if self.topics.held_is_set { self.topics.held.to_string() } else { "default".into() },
            ),
            ("topics.partitions", self.topics.partitions.to_string()),
            (
                "topics.replication",
                self.topics.replication.map_or("default".to_owned(), |count| count.to_string()),
            ),
            ("topics.settings", format!("{{{}}}", settings.collect::<Vec<_>>().join(", "))),
            ("dead_letters.topic", self.names.dead_letter_pattern.clone()),
            ("dead_letters.retention", self.dead_letter_retention.map_or("default".to_owned(), whole_units)),
            (
                "dead_letters.archive",
                if self.archive.named { self.archive.database.to_string() } else { "none".into() },
            ),
            ("dead_letters.keep_resolved", whole_units(self.archive.keep_resolved)),
            ("dead_letters.keep_open", self.archive.keep_open.map_or("for ever".to_owned(), whole_units)),
            ("schema_registry.url", self.schema_registry.as_ref().map_or("none".into(), |it| it.url.clone())),
        ]
    }
}
