//! Values as they stand in the file, and errors that name their line.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use toml::Spanned;

use crate::protocol::headers::value;
use crate::protocol::time::{millis, whole_units};

pub(super) const DAY: Duration = Duration::from_secs(86_400);
pub(super) const LONG_TIME: RangeInclusive<Duration> = Duration::from_secs(1)..=DAY.saturating_mul(3650);

pub(super) type Text = Spanned<String>;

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

    pub(super) fn number(
        self,
        key: &str,
        number: &Option<Spanned<i64>>,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, ConfigError> {
        let Some(number) = number else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        match usize::try_from(*number.get_ref()) {
            Ok(value) if range.contains(&value) => Ok(Some(value)),
            _ => Err(self.error(number.span(), format!("`{key}` takes a number from {least} to {most}"))),
        }
    }

    pub(super) fn duration(
        self,
        key: &str,
        text: &Text,
        range: RangeInclusive<Duration>,
    ) -> Result<Duration, ConfigError> {
        let fail =
            |why: &str| self.error(text.span(), format!("`{key}` has {:?}, which {why}", text.get_ref()));
        let duration = value::duration(text.get_ref().as_bytes()).map_err(fail)?;
        if !range.contains(&duration) {
            let (least, most) = (whole_units(*range.start()), whole_units(*range.end()));
            return Err(fail(&format!("is not between {least} and {most}")));
        }
        Ok(Duration::from_millis(millis(duration).unsigned_abs()))
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&word, candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
