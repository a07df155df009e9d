//! Values as they stand in the file, and errors that name their line.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::delay_text;
use crate::protocol::headers::value;
use crate::protocol::time::{millis, whole_units};

pub(super) const DAY: Duration = Duration::from_secs(86_400);
pub(super) const LONG_TIME: RangeInclusive<Duration> = Duration::from_secs(1)..=DAY.saturating_mul(3650);

pub(super) type Text = Spanned<String>;
pub(super) type Number<T> = Spanned<Quotable<T>>;
type Leaf<'a, 'i> = (String, &'a Spanned<DeValue<'i>>);

/// A number or a flag. It may be in quotes, as it must be to come from a variable.
pub(super) struct Quotable<T>(pub T);

impl<'de, T: DeserializeOwned + FromStr> Deserialize<'de> for Quotable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let quoted = value.as_str().and_then(|text| text.trim().parse().ok());
        quoted
            .map_or_else(|| value.try_into(), Ok)
            .map(Quotable)
            .map_err(|error| D::Error::custom(error.message()))
    }
}

/// What is wrong with a configuration, and what to do about it.
#[derive(Debug, serde::Serialize, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ConfigError {
    pub line: Option<usize>,
    pub message: String,
}

/// The file's text, for turning a position into a line.
#[derive(Clone, Copy)]
pub(super) struct FileText<'a>(pub &'a str);

impl FileText<'_> {
    pub(super) fn line(self, span: Range<usize>) -> usize {
        1 + self.0.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    pub(super) fn error(self, span: Range<usize>, message: impl Into<String>) -> ConfigError {
        ConfigError { line: Some(self.line(span)), message: message.into() }
    }

    /// The values of a section that takes any key, in the file's order. Dotted and quoted keys mean the same.
    pub(super) fn leaves<'a, 'i>(
        self,
        name: &str,
        section: Option<&'a Spanned<DeValue<'i>>>,
    ) -> Result<Vec<Leaf<'a, 'i>>, ConfigError> {
        let mut leaves = Vec::new();
        match section.map(|section| (section.get_ref(), section.span())) {
            Some((DeValue::Table(table), _)) => flatten("", table, &mut leaves),
            Some((_, span)) => {
                return Err(self.error(span, format!("`{name}` is a section; start it with [{name}]")));
            }
            None => {}
        }
        leaves.sort_by_key(|(_, value)| value.span().start);
        let mut seen = BTreeMap::new();
        for (key, value) in &leaves {
            if let Some(first) = seen.insert(key, value.span()) {
                let message = format!(
                    "`{}` is already set on line {}; remove one",
                    key.escape_debug(),
                    self.line(first)
                );
                return Err(self.error(value.span(), message));
            }
        }
        Ok(leaves)
    }

    pub(super) fn number(
        self,
        key: &str,
        number: &Option<Number<i64>>,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, ConfigError> {
        let Some(number) = number else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        match usize::try_from(number.get_ref().0) {
            Ok(value) if range.contains(&value) => Ok(Some(value)),
            _ => Err(self.error(number.span(), format!("`{key}` takes a number from {least} to {most}"))),
        }
    }

    pub(super) fn real(
        self,
        key: &str,
        number: &Option<Number<f64>>,
        range: RangeInclusive<f64>,
        meaning: &str,
    ) -> Result<Option<f64>, ConfigError> {
        match number {
            Some(number) if !range.contains(&number.get_ref().0) => {
                let message =
                    format!("`{key}` takes a number from {} to {}; {meaning}", range.start(), range.end());
                Err(self.error(number.span(), message))
            }
            _ => Ok(number.as_ref().map(|number| number.get_ref().0)),
        }
    }

    /// A duration that is one item of a list.
    pub(super) fn listed_duration(
        self,
        key: &str,
        text: &Text,
        range: RangeInclusive<Duration>,
    ) -> Result<Duration, ConfigError> {
        if delay_text::is_several(text.get_ref()) {
            let advice = "leave out the brackets, or give each its own quotes";
            let message =
                format!("`{key}` has {:?}, which looks like several delays; {advice}", text.get_ref());
            return Err(self.error(text.span(), message));
        }
        self.duration(key, text, range)
    }

    pub(super) fn duration(
        self,
        key: &str,
        text: &Text,
        range: RangeInclusive<Duration>,
    ) -> Result<Duration, ConfigError> {
        let fail =
            |why: &str| self.error(text.span(), format!("`{key}` has {:?}, which {why}", text.get_ref()));
        if delay_text::repeats_unit(text.get_ref()) {
            return Err(fail("looks like several durations; it takes one, like \"90s\" or \"1h 30m\""));
        }
        let duration = value::duration(text.get_ref().as_bytes()).map_err(fail)?;
        if !range.contains(&duration) {
            let (least, most) = (whole_units(*range.start()), whole_units(*range.end()));
            return Err(fail(&format!("is not between {least} and {most}")));
        }
        Ok(Duration::from_millis(millis(duration).unsigned_abs()))
    }
}

fn flatten<'a, 'i>(path: &str, table: &'a DeTable<'i>, into: &mut Vec<Leaf<'a, 'i>>) {
    for (key, value) in table {
        let path = format!("{path}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => flatten(&format!("{path}."), inner, into),
            _ => into.push((path, value)),
        }
    }
}

pub(super) fn scalar(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&word, candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
