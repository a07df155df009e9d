//! The `[topics]` section: how the router's own topics are made.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::de::DeValue;

use super::table::Table;
use super::text::{ConfigError, FileText, Number, Quotable, scalar};

pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const CLEANUP_POLICY: &str = "cleanup.policy";
pub const RETENTION_MS: &str = "retention.ms";
pub const RETENTION_BYTES: &str = "retention.bytes";
pub const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

/// With less, the room that the router keeps for headers would leave little for a record.
pub const LEAST_MESSAGE_BYTES: usize = 128 * 1024;
const MAX_SETTINGS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDefaults {
    pub create: bool,
    /// Whether held records wait in the held topic, if there is one.
    pub held: bool,
    /// The file says so, and does not leave it to the default.
    pub held_is_set: bool,
    pub partitions: usize,
    /// Unless set: 3, or the number of brokers if that is less.
    pub replication: Option<usize>,
    /// In place of the router's own values. `None` leaves a setting to the cluster.
    pub settings: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [topics] section")]
pub(super) struct TopicsSection {
    create: Option<Quotable<bool>>,
    held: Option<Quotable<bool>>,
    partitions: Option<Number<i64>>,
    replication: Option<Number<i64>>,
    /// Read apart; listed so that a misspelt section finds it.
    #[serde(rename = "settings")]
    _settings: Option<serde::de::IgnoredAny>,
}

impl FileText<'_> {
    pub(super) fn topics(
        self,
        section: &TopicsSection,
        settings: Option<&Spanned<DeValue<'_>>>,
        table: &Table,
    ) -> Result<TopicDefaults, ConfigError> {
        let mut read = BTreeMap::new();
        for (key, value) in self.leaves("topics.settings", settings)? {
            let fail = |why: &str| self.error(value.span(), format!("`{}` {why}", key.escape_debug()));
            let is_name =
                key.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"._-".contains(&b));
            if key.is_empty() || !is_name {
                return Err(fail("is not the name of a topic's setting, like segment.bytes"));
            } else if read.len() == MAX_SETTINGS {
                return Err(fail(&format!("is past the limit of {MAX_SETTINGS} settings")));
            }
            let text = match value.get_ref() {
                DeValue::Boolean(false) => None,
                other => Some(
                    scalar(other)
                        .ok_or_else(|| fail("takes a string or a number, or false"))?
                        .trim()
                        .to_owned(),
                ),
            };
            if let Some(why) = objection(&key, text.as_deref(), table) {
                return Err(fail(&why));
            }
            read.insert(key, text);
        }
        Ok(TopicDefaults {
            create: section.create.as_ref().is_none_or(|create| create.0),
            held: section.held.as_ref().is_none_or(|held| held.0),
            held_is_set: section.held.is_some(),
            partitions: self.number("partitions", &section.partitions, 1..=10_000)?.unwrap_or(6),
            replication: self.number("replication", &section.replication, 1..=32)?,
            settings: read,
        })
    }
}

/// Nothing may weaken a setting that a promise needs.
fn objection(key: &str, value: Option<&str>, table: &Table) -> Option<String> {
    let number = value.and_then(|value| value.parse::<i64>().ok());
    let longest = table.levels[table.levels.len() - 1];
    let least = longest.least_retention_ms();
    Some(match key {
        TIMESTAMP_TYPE if value != Some("LogAppendTime") => {
            "must stay LogAppendTime, or a record with an old timestamp would return early. Remove the line"
                .to_owned()
        }
        CLEANUP_POLICY if value != Some("delete") => {
            "must stay delete on the tiers, or a waiting record could be compacted away. Remove the line"
                .to_owned()
        }
        RETENTION_BYTES if number != Some(-1) => {
            "must stay -1, or a backlog could push waiting records out. Remove the line".to_owned()
        }
        RETENTION_MS if number.is_none_or(|ms| ms != -1 && ms < least) => {
            format!("must be -1 or at least {least} ms, or a record that waits {longest} could be deleted")
        }
        MAX_MESSAGE_BYTES
            if value.is_some()
                && number
                    .is_none_or(|bytes| !(LEAST_MESSAGE_BYTES as i64..=i32::MAX.into()).contains(&bytes)) =>
        {
            format!("takes a number of bytes from {LEAST_MESSAGE_BYTES} to {}", i32::MAX)
        }
        _ if value == Some("") => "is empty; write false to leave it out".to_owned(),
        _ => return None,
    })
}
