//! The names of what the router owns in Kafka.

use super::Tier;
use crate::protocol::headers::value;

pub const PLACEHOLDER: &str = "{origin}";
/// It follows the prefix in a subscription's return topic.
const RETURN: &str = "_subscription.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub prefix: String,
    /// A topic name with at most one [`PLACEHOLDER`].
    pub dead_letter_pattern: String,
}

impl Names {
    /// A tier's topic, which is also the name of its consumer group.
    pub fn tier(&self, tier: Tier) -> String {
        format!("{}_{tier}", self.prefix)
    }

    /// The tier that a topic is named for, whether or not the table has it.
    pub fn tier_of(&self, topic: &str) -> Option<Tier> {
        let suffix = self.suffix(topic)?;
        let tier = Tier(value::humantime(suffix)?);
        (!tier.0.is_zero() && tier.to_string() == suffix).then_some(tier)
    }

    pub fn shared_dead_letters(&self) -> String {
        format!("{}_dlq", self.prefix)
    }

    pub fn pauses(&self) -> String {
        format!("{}_pauses", self.prefix)
    }

    /// Where the records of pauses and breakers wait. It is also its group and its transactional id.
    pub fn held(&self) -> String {
        format!("{}_held", self.prefix)
    }

    /// Where routers tell each other their counts for the breakers.
    pub fn breakers(&self) -> String {
        format!("{}_breakers", self.prefix)
    }

    /// Where routers note applications' likely mistakes.
    pub fn suspects(&self) -> String {
        format!("{}_suspects", self.prefix)
    }

    /// Where routers tell how their subscriptions stand.
    pub fn subscriptions(&self) -> String {
        format!("{}_subscriptions", self.prefix)
    }

    /// Where a subscription's records of `origin` return.
    pub fn return_topic(&self, group: &str, origin: &str) -> String {
        format!("{}{RETURN}{group}.{origin}", self.prefix)
    }

    pub fn is_return_topic(&self, topic: &str) -> bool {
        topic.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with(RETURN))
    }

    /// Each router has ids of its own, so that they do not fence each other.
    pub fn transactional_id(&self, router: &str, producer: usize) -> String {
        format!("{}_{router}_{producer}", self.prefix)
    }

    /// Where timers are armed and cancelled. It is also their group and their transactional id.
    pub fn timers(&self) -> String {
        format!("{}_timers", self.prefix)
    }

    pub fn timer_state(&self) -> String {
        format!("{}_timers_state", self.prefix)
    }

    pub fn dead_letters(&self, origin: &str) -> String {
        self.dead_letter_pattern.replace(PLACEHOLDER, origin)
    }

    /// The one topic for every origin's dead letters, if the pattern has no placeholder.
    pub fn common_dead_letters(&self) -> Option<&str> {
        Some(self.dead_letter_pattern.as_str()).filter(|pattern| !pattern.contains(PLACEHOLDER))
    }

    /// The origin whose dead-letter topic `topic` would be.
    pub fn origin_of<'a>(&self, topic: &'a str) -> Option<&'a str> {
        let (before, after) = self.dead_letter_pattern.split_at(self.dead_letter_pattern.find('{')?);
        topic.strip_prefix(before)?.strip_suffix(&after[PLACEHOLDER.len()..])
    }

    /// Whether `topic` is named like a tier, a dead-letter topic, or another of the router's topics.
    pub fn is_own(&self, topic: &str) -> bool {
        self.origin_of(topic).is_some() || topic == self.dead_letter_pattern || self.is_fixed(topic)
    }

    /// Whether it is one of those that the prefix alone names.
    pub fn is_fixed(&self, topic: &str) -> bool {
        const SUFFIXES: [&str; 8] =
            ["dlq", "pauses", "held", "breakers", "suspects", "subscriptions", "timers", "timers_state"];
        self.suffix(topic).is_some_and(|suffix| SUFFIXES.contains(&suffix))
            || self.tier_of(topic).is_some()
            || self.is_return_topic(topic)
    }

    /// The names of the routers that would own `topic`, if it is named like one of their topics.
    pub fn of_owner(topic: &str) -> Option<Names> {
        let prefixes = topic.rmatch_indices('_').take(2).chain(topic.match_indices(RETURN));
        prefixes
            .map(|(end, _)| topic[..end].to_owned())
            .map(|prefix| Names { prefix, dead_letter_pattern: String::new() })
            .find(|it| it.is_fixed(topic))
    }

    fn suffix<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(&self.prefix)?.strip_prefix('_')
    }
}
