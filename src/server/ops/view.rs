//! What one caller may see: which origins, and how much of their records.

use super::mask::Mask;
use super::schemas::Schemas;
use super::search::{Header, KeyText, Search};
use crate::protocol::headers::{Contract, Name, foreign};
use crate::protocol::record::Record;
use crate::server::engine::config::{Config, MaskedNames, Rights};

#[derive(Clone)]
pub struct View {
    pub rights: Rights,
    names: MaskedNames,
}

/// The caller's rights do not go so far.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotAllowed(pub String);

/// What a search or a filter looks for, as far as it could be hidden.
pub struct Sought<'a> {
    pub key: Option<&'a str>,
    pub business_id: Option<&'a str>,
    pub reason: Option<&'a str>,
    pub headers: &'a [Header],
}

impl View {
    pub fn new(rights: Rights, config: &Config) -> View {
        View { rights, names: config.archive.mask.clone() }
    }

    /// Whoever runs a command has the file's credentials, and so is an operator of everything.
    pub fn of_command(config: &Config) -> View {
        View::new(Rights::everything(), config)
    }

    pub fn as_operator(&self) -> View {
        View { rights: self.rights.as_operator(), names: self.names.clone() }
    }

    pub fn has_mask(&self) -> bool {
        self.names.is_set()
    }

    /// For the records of one origin.
    pub fn mask(&self, origin: &str) -> Mask<'_> {
        Mask::new(&self.names, !self.rights.operates(origin))
    }

    /// For what may be of any origin that it sees.
    pub fn strictest_mask(&self) -> Mask<'_> {
        Mask::new(&self.names, self.rights.has_viewer())
    }

    /// `what` is of this origin.
    pub fn require(&self, origin: &str, what: &str) -> Result<(), NotAllowed> {
        let refusal = || NotAllowed(format!("your role and origins do not allow this for {what}"));
        self.rights.sees(origin).then_some(()).ok_or_else(refusal)
    }

    /// The view under which this may be sought. What a viewer cannot see is sought only among the origins that
    /// the caller operates.
    pub fn for_seeking(&self, sought: &Sought<'_>) -> Result<View, NotAllowed> {
        let mask = self.strictest_mask();
        let own = [(Name::BusinessId, sought.business_id), (Name::FailureReason, sought.reason)];
        let own = own.into_iter().filter_map(|(name, text)| Some((name.as_str(), text?)));
        let mut headers = own.chain(sought.headers.iter().map(|Header(name, value)| (&**name, &**value)));
        let header = headers.find(|(name, value)| mask.header(name.as_bytes(), value.as_bytes()).is_some());
        let key = sought.key.filter(|key| mask.key(key.as_bytes(), &Schemas::new(None)).is_some());
        let Some(hidden) =
            header.map(|(name, _)| name).or(key.map(|_| "such a key")).filter(|_| mask.is_strict)
        else {
            return Ok(self.clone());
        };
        let refusal = || NotAllowed(format!("{hidden} is hidden from a viewer, so you cannot search by it"));
        Some(self.as_operator()).filter(|it| !it.rights.0.is_empty()).ok_or_else(refusal)
    }

    /// Whether a record that matches the search also does so as the caller sees it.
    pub fn finds(&self, search: &Search, record: &Record, origin: &str, schemas: &Schemas) -> bool {
        let mask = self.mask(origin);
        self.rights.sees(origin)
            && (!mask.is_strict || search.matches(&mask.without_value(record, schemas), schemas))
    }
}

impl Search {
    pub fn sought(&self) -> Sought<'_> {
        let key = self.keys().next().map(|KeyText { text, .. }| &**text);
        Sought { key, business_id: self.business_id.as_deref(), reason: None, headers: &self.headers }
    }
}

/// Whose a record in one of the router's topics is. It is empty for one that does not say.
pub fn origin_of(record: &Record) -> String {
    let foreign = foreign::translate(record);
    let headers = Contract::of(foreign.as_ref().map_or(record, |foreign| &foreign.record));
    String::from_utf8_lossy(headers.owner().unwrap_or_default()).into_owned()
}
