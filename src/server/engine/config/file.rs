//! The configuration as typed, and the checks that turn it into a [`Config`].

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::access::HttpSection;
use super::archive::DeadLettersSection;
use super::names::PLACEHOLDER;
use super::policy_file::{PolicyReader, PolicySection};
use super::registry::RegistrySection;
use super::subscription_file::{SubscriptionReader, SubscriptionSection};
use super::text::{DAY, FileText, LONG_TIME, Number, Text};
use super::topics::TopicsSection;
use super::variables::{Env, Variables};
use super::{Config, ConfigError, Guarantee, Names, Origins, Table, Tier, kafka};
use crate::protocol::headers::value::is_topic_name;

pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_LEVELS: usize = 64;
const MAX_ORIGINS: usize = 10_000;
const MAX_TIMERS: usize = 10_000_000;
/// A tier's name must leave room for the rest of a commit's metadata.
const MAX_PREFIX_LENGTH: usize = 100;
const LEVEL: RangeInclusive<Duration> = Duration::from_millis(100)..=DAY.saturating_mul(30);
const MEMORY: RangeInclusive<ByteSize> = ByteSize::mib(1)..=ByteSize::gib(64);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    levels: Option<Spanned<Vec<Text>>>,
    origins: Option<Spanned<Vec<Text>>>,
    entry: Option<Text>,
    prefix: Option<Text>,
    #[serde(default)]
    guarantee: Guarantee,
    max_delay: Option<Text>,
    max_timers: Option<Number<i64>>,
    memory: Option<Text>,
    /// Read by [`kafka::properties`]; listed so that a misspelt section finds it.
    #[serde(rename = "kafka")]
    _kafka: Option<serde::de::IgnoredAny>,
    #[serde(default)]
    topics: TopicsSection,
    #[serde(default)]
    dead_letters: DeadLettersSection,
    #[serde(default)]
    http: HttpSection,
    schema_registry: Option<RegistrySection>,
    #[serde(default)]
    policy: Vec<PolicySection>,
    #[serde(default)]
    subscription: Vec<SubscriptionSection>,
}

impl Config {
    /// Reads a configuration file's text; `env` looks up `${VAR}`.
    pub fn parse(text: &str, env: Env<'_>) -> Result<Config, ConfigError> {
        Config::parse_without(text, env, &[])
    }

    /// The variables of the `unused` keys and sections need not be set. Those then have their defaults.
    pub fn parse_without(text: &str, env: Env<'_>, unused: &[&str]) -> Result<Config, ConfigError> {
        let file_text = FileText(text);
        let mut root = DeTable::parse(text).map_err(|error| file_text.explain_syntax(&error))?;
        Variables { file_text, env, unused }.fill(root.get_mut(), "")?;
        file_text.split_lists(root.get_mut())?;
        let kafka = kafka::properties(root.get_mut().remove("kafka").as_ref(), file_text)?;
        let topic_settings = match root.get_mut().get_mut("topics").map(Spanned::get_mut) {
            Some(DeValue::Table(topics)) => topics.remove("settings"),
            _ => None,
        };
        let file =
            File::deserialize(Deserializer::from(root)).map_err(|error| file_text.explain_content(&error))?;

        let names = file_text.names(&file)?;
        let table = file_text.table(&file)?;
        let max_delay = file_text.max_delay(&file, &table)?;
        let retention =
            file.dead_letters.retention.as_ref().map(|text| file_text.duration("retention", text, LONG_TIME));
        let origins = file_text.origins(&file, &names)?;
        let policies =
            PolicyReader { file_text, table: &table, names: &names, max_delay }.read(&file.policy)?;
        Ok(Config {
            guarantee: file.guarantee,
            origins,
            subscriptions: SubscriptionReader { file_text, names: &names, policies: &policies, unused }
                .read(&file.subscription)?,
            policies,
            max_delay,
            max_timers: file_text.number("max_timers", &file.max_timers, 0..=MAX_TIMERS)?.unwrap_or(0),
            memory: file_text.memory(file.memory.as_ref())?,
            topics: file_text.topics(&file.topics, topic_settings.as_ref(), &table)?,
            dead_letter_retention: retention.transpose()?,
            archive: file_text.archive(&file.dead_letters)?,
            schema_registry: file.schema_registry.map_or(Ok(None), |section| file_text.registry(&section))?,
            listen: file_text.listen(&file.http)?,
            access: file_text.access(&file.http)?,
            pause_reasons_in_metrics: file.http.pause_reasons_in_metrics.is_none_or(|it| it.get_ref().0),
            table,
            names,
            kafka,
        })
    }
}

fn missing(key: &str, example: &str) -> ConfigError {
    let message = format!("`{key}` is missing; add a line like {key} = {example} above the first [section]");
    ConfigError { line: None, message }
}

impl FileText<'_> {
    fn table(self, file: &File) -> Result<Table, ConfigError> {
        let list = file.levels.as_ref().ok_or_else(|| missing("levels", r#"["5s", "30s", "2m", "10m"]"#))?;
        if !(1..=MAX_LEVELS).contains(&list.get_ref().len()) {
            return Err(self.error(list.span(), format!("`levels` takes 1 to {MAX_LEVELS} delays")));
        }
        let mut levels: Vec<Tier> = Vec::new();
        for text in list.get_ref() {
            let tier = Tier(self.listed_duration("levels", text, LEVEL)?);
            if let Some(last) = levels.last().filter(|&&last| last >= tier) {
                let advice = "list each delay once, shortest first";
                return Err(self.error(text.span(), format!("`levels` has {tier} after {last}; {advice}")));
            }
            levels.push(tier);
        }
        let Some(text) = &file.entry else {
            return Ok(Table { entry: levels[0], levels });
        };
        let entry = Tier(self.duration("entry", text, LEVEL)?);
        if !levels.contains(&entry) {
            return Err(self.error(text.span(), format!("`entry` is {entry}; it must be one of `levels`")));
        }
        Ok(Table { levels, entry })
    }

    fn origins(self, file: &File, names: &Names) -> Result<Origins, ConfigError> {
        // A file that is only for subscriptions needs none.
        let (least, none) = (usize::from(file.subscription.is_empty()), Spanned::new(0..0, Vec::new()));
        let list = file.origins.as_ref().or((least == 0).then_some(&none));
        let list = list.ok_or_else(|| missing("origins", r#"["orders", "payments.*"]"#))?;
        let entries = list.get_ref();
        if !(least..=MAX_ORIGINS).contains(&entries.len()) {
            return Err(self.error(list.span(), format!("`origins` takes 1 to {MAX_ORIGINS} names or globs")));
        }
        if let Some(own) = entries.iter().find(|entry| names.is_own(entry.get_ref().trim())) {
            let message = format!("{:?} {}; remove it", own.get_ref(), super::Forbidden::Own);
            return Err(self.error(own.span(), message));
        }
        Origins::new(entries.iter().map(|entry| entry.get_ref().trim()))
            .map_err(|(index, why)| self.error(entries[index].span(), why))
    }

    fn names(self, file: &File) -> Result<Names, ConfigError> {
        let mut names = Names { prefix: "retry".into(), dead_letter_pattern: format!("{PLACEHOLDER}.dlq") };
        if let Some(prefix) = &file.prefix {
            names.prefix.clone_from(prefix.get_ref());
            if !is_topic_name(&names.prefix) || names.prefix.len() > MAX_PREFIX_LENGTH {
                let rule = format!("1 to {MAX_PREFIX_LENGTH} letters, digits, dots, underscores and hyphens");
                return Err(self.error(prefix.span(), format!("`prefix` takes {rule}")));
            }
        }
        if let Some(topic) = &file.dead_letters.topic {
            let pattern = topic.get_ref();
            if pattern == PLACEHOLDER
                || !is_topic_name(&pattern.replacen(PLACEHOLDER, "x", 1))
                || names.is_fixed(pattern) && *pattern != names.shared_dead_letters()
            {
                let rule = "a topic name of its own with at most one {origin} in it, like \"{origin}.dlq\"";
                return Err(self.error(topic.span(), format!("`topic` must be {rule}")));
            }
            names.dead_letter_pattern.clone_from(pattern);
        }
        Ok(names)
    }

    fn max_delay(self, file: &File, table: &Table) -> Result<Duration, ConfigError> {
        let Some(text) = &file.max_delay else { return Ok(DAY * 30) };
        let max_delay = self.duration("max_delay", text, LONG_TIME)?;
        match table.levels.iter().find(|tier| tier.0 > max_delay) {
            Some(tier) => {
                Err(self.error(text.span(), format!("`max_delay` is below the level {tier}; raise it")))
            }
            None => Ok(max_delay),
        }
    }

    fn memory(self, text: Option<&Text>) -> Result<usize, ConfigError> {
        let Some(text) = text else { return Ok(64 << 20) };
        let size = text.get_ref().trim().parse().ok().filter(|size| MEMORY.contains(size));
        size.and_then(|size: ByteSize| size.as_u64().try_into().ok()).ok_or_else(|| {
            self.error(text.span(), "`memory` takes a size from 1MiB to 64GiB, like \"64MiB\"")
        })
    }
}
