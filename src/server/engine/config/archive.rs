//! The `[dead_letters]` section. The archive's URL may hold a secret.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::MaskedNames;
use super::text::{ConfigError, DAY, FileText, LONG_TIME, Text};

const DEFAULT_FILE: &str = "dead-letters.db";

#[derive(Clone, Debug)]
pub struct ArchiveConfig {
    pub database: Database,
    /// The file names it. The default one is for commands alone, so that `run` needs no disk.
    pub named: bool,
    pub keep_resolved: Duration,
    /// `None` is for ever.
    pub keep_open: Option<Duration>,
    pub mask: MaskedNames,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [dead_letters] section")]
pub(super) struct DeadLettersSection {
    pub topic: Option<Text>,
    pub retention: Option<Text>,
    archive: Option<Text>,
    keep_resolved: Option<Text>,
    keep_open: Option<Text>,
    mask: Option<Spanned<Vec<Text>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Database {
    File(PathBuf),
    Server(Secret),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub(super) String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// Without the user, the password and the parameters.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Database::File(path) => write!(f, "sqlite:{}", path.display()),
            Database::Server(Secret(url)) => {
                let (scheme, rest) = url.split_once("://").unwrap_or_default();
                // With an @ after a ?, there is no telling which part is the password.
                let (before, parameters) = rest.split_once('?').unwrap_or((rest, ""));
                let place = before.rsplit('@').next().filter(|_| !parameters.contains('@'));
                write!(f, "{scheme}://{}", place.unwrap_or("..."))
            }
        }
    }
}

impl FileText<'_> {
    pub(super) fn archive(self, section: &DeadLettersSection) -> Result<ArchiveConfig, ConfigError> {
        let time = |key, text: &Option<Text>| {
            text.as_ref().map(|text| self.duration(key, text, LONG_TIME)).transpose()
        };
        let database = section.archive.as_ref().map(|text| self.database(text)).transpose()?;
        Ok(ArchiveConfig {
            named: database.is_some(),
            database: database.unwrap_or_else(|| Database::File(DEFAULT_FILE.into())),
            keep_resolved: time("keep_resolved", &section.keep_resolved)?.unwrap_or(DAY * 30),
            keep_open: time("keep_open", &section.keep_open)?,
            mask: section.mask.as_ref().map(|list| self.masked_names(list)).transpose()?.unwrap_or_default(),
        })
    }

    fn database(self, text: &Text) -> Result<Database, ConfigError> {
        let fail = |why: &str| self.error(text.span(), format!("`archive` {why}"));
        let url = text.get_ref();
        match url.trim().split_once(':').unwrap_or_default() {
            ("sqlite", path) => match path.strip_prefix("//").unwrap_or(path) {
                path if path.is_empty() || path == ":memory:" || path.contains('?') => {
                    Err(fail("needs a file and takes no parameters, like \"sqlite:dead-letters.db\""))
                }
                path => Ok(Database::File(path.into())),
            },
            ("mysql" | "mariadb" | "postgres" | "postgresql", rest) if rest.starts_with("//") => {
                Ok(Database::Server(Secret(url.trim().to_owned())))
            }
            _ => Err(fail("takes \"sqlite:FILE\", or a URL that starts with mysql:// or postgres://")),
        }
    }
}
