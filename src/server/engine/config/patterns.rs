//! The names or globs that a policy's `group` or `exception` has.

use std::fmt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use toml::Spanned;

use super::origins;
use super::text::{ConfigError, FileText, Text};

const MAX_PATTERNS: usize = 100;
const MAX_LENGTH: usize = 255;

#[derive(Clone, Debug)]
pub struct Patterns {
    pub written: Vec<String>,
    globs: GlobSet,
}

impl Patterns {
    pub fn matches(&self, text: &str) -> bool {
        self.written.iter().any(|name| name == text) || self.globs.is_match(text)
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.written.join(" or ").escape_debug())
    }
}

impl FileText<'_> {
    pub(super) fn patterns(self, key: &str, list: &Spanned<Vec<Text>>) -> Result<Patterns, ConfigError> {
        if !(1..=MAX_PATTERNS).contains(&list.get_ref().len()) {
            let message =
                format!("`{key}` takes 1 to {MAX_PATTERNS} names or globs; leave it out to match any");
            return Err(self.error(list.span(), message));
        }
        let (mut written, mut globs) = (Vec::new(), GlobSetBuilder::new());
        for text in list.get_ref() {
            let pattern = text.get_ref().trim();
            if !(1..=MAX_LENGTH).contains(&pattern.len()) {
                return Err(
                    self.error(text.span(), format!("`{key}` takes names of 1 to {MAX_LENGTH} bytes"))
                );
            }
            // PHP's classes have backslashes in their names.
            let glob = GlobBuilder::new(pattern).backslash_escape(false).build();
            globs.add(glob.map_err(|error| self.error(text.span(), format!("`{key}`: {}", error.kind())))?);
            written.push(pattern.to_owned());
        }
        let globs =
            origins::compile(&globs, &format!("`{key}`")).map_err(|why| self.error(list.span(), why))?;
        Ok(Patterns { written, globs })
    }
}
