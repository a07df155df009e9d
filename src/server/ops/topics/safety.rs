//! The settings under which a tier would lose records or deliver them early.

use std::time::Duration;

use super::wanted::tier_retention;
use super::{CLEANUP_POLICY, RETENTION_MS, TIMESTAMP_TYPE, TopicState};
use crate::protocol::time::millis;
use crate::server::engine::config::Tier;

/// What a record must be kept for beyond its delay, so that a restart does not lose it.
const LEAST_SLACK: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub enum Hazard {
    CreateTime,
    Compaction,
    ShortRetention,
}

impl Hazard {
    pub const ALL: [Hazard; 3] = [Hazard::CreateTime, Hazard::Compaction, Hazard::ShortRetention];

    /// The setting as it is, and what it would do, if the tier has this hazard.
    pub fn found_in(self, tier: Tier, topic: &TopicState) -> Option<String> {
        let least = millis(tier.0 + tier.0.max(LEAST_SLACK));
        let (applies, effect) = match self {
            Hazard::CreateTime => (
                topic.stamps_records() == Some(false),
                "returns a record with an old timestamp early".to_owned(),
            ),
            Hazard::Compaction => (topic.is_compacted(), "can compact a waiting record away".to_owned()),
            Hazard::ShortRetention => (
                topic.number(RETENTION_MS).is_some_and(|ms| (0..least).contains(&ms)),
                format!("is below {least}, and can delete a waiting record"),
            ),
        };
        let (key, _) = self.remedy(tier);
        topic.setting(key).filter(|_| applies).map(|value| format!("{key}={value} {effect}"))
    }

    /// The setting, and a safe value for it.
    pub fn remedy(self, tier: Tier) -> (&'static str, String) {
        match self {
            Hazard::CreateTime => (TIMESTAMP_TYPE, "LogAppendTime".to_owned()),
            Hazard::Compaction => (CLEANUP_POLICY, "delete".to_owned()),
            Hazard::ShortRetention => (RETENTION_MS, millis(tier_retention(tier)).to_string()),
        }
    }
}

/// The setting as it is, and what it would do, if the topic of the timers' state does not keep them.
pub fn forgets_timers(topic: &TopicState) -> Option<String> {
    let policy = topic.setting(CLEANUP_POLICY).filter(|&policy| policy != "compact")?;
    Some(format!("{CLEANUP_POLICY}={policy} lets retention delete a live timer"))
}
