//! A record as a person may see it under `dead_letters.mask`. What is made here is only ever shown, never sent.

mod json;
#[cfg(test)]
mod tests;

use serde::de::IgnoredAny;

use super::readable::{Readable, number_key, readable_key, readable_value};
use super::schemas::{Content, Schemas};
use crate::protocol::headers::{Contract, Name, foreign};
use crate::protocol::record::Record;
use crate::server::engine::config::MaskedNames;

pub use json::MASK;

/// Text that may quote any part of a payload.
const FAILURE_TEXTS: [Name; 3] = [Name::FailureReason, Name::FailureTrace, Name::DeadLetterDetail];

#[derive(Clone, Copy)]
pub struct Mask<'a> {
    names: &'a MaskedNames,
    /// It also hides all that might have those fields under no name.
    pub is_strict: bool,
}

/// A record with what is hidden replaced.
pub struct Shown {
    /// A decoded key or value that has something hidden is JSON here.
    pub record: Record,
    pub key: Readable,
    pub value: Readable,
    pub is_masked: bool,
}

impl<'a> Mask<'a> {
    /// For a reveal.
    pub const NONE: Mask<'static> = Mask { names: &MaskedNames(Vec::new()), is_strict: false };

    pub fn new(names: &'a MaskedNames, for_viewer: bool) -> Mask<'a> {
        Mask { names, is_strict: for_viewer && names.is_set() }
    }

    pub fn is_set(self) -> bool {
        self.names.is_set()
    }

    pub fn show(self, real: &Record, schemas: &Schemas) -> Shown {
        let key = real.key().and_then(|key| self.key(key, schemas));
        let value = real.value().and_then(|value| self.value(value, schemas));
        let record =
            self.headers(real).with_content(key.as_deref().or(real.key()), value.as_deref().or(real.value()));
        let shown =
            |read: fn(Option<&[u8]>, &Schemas) -> Readable, real, masked: Option<Vec<u8>>| match masked {
                None => read(real, schemas),
                Some(masked) if masked == MASK.as_bytes() => {
                    Readable { form: "masked", text: MASK.into(), schema: None }
                }
                Some(masked) => {
                    Readable { schema: read(real, schemas).schema, ..read(Some(&masked), schemas) }
                }
            };
        Shown {
            key: shown(readable_key, real.key(), key),
            value: shown(readable_value, real.value(), value),
            is_masked: record != *real,
            record,
        }
    }

    /// What a search or a list needs: its key and its headers.
    pub fn without_value(self, real: &Record, schemas: &Schemas) -> Record {
        let key = real.key().and_then(|key| self.key(key, schemas));
        self.headers(&real.with_content(key.as_deref().or(real.key()), None))
    }

    /// A copy with its real key and value. A hidden reason leaves its kind.
    pub fn headers(self, real: &Record) -> Record {
        if !self.names.is_set() {
            return real.clone();
        }
        let mut copy = real.without_headers(0);
        for (name, value) in real.headers() {
            let mut masked = value.and_then(|value| self.header(name, value));
            if Name::of(name) == Some(Name::FailureReason) && masked.as_deref() == Some(MASK.as_bytes()) {
                masked =
                    Contract::of(real).exception().map(|kind| format!("{kind} {MASK}").into()).or(masked);
            }
            copy.push_header((name, masked.as_deref().or(value)));
        }
        copy
    }

    /// This and the next two give `None` for what is shown as it is.
    pub fn header(self, name: &[u8], value: &[u8]) -> Option<Vec<u8>> {
        // A framework's headers become the router's own when they are read.
        let hides_frameworks =
            || self.is_strict || FAILURE_TEXTS.iter().any(|it| self.names.has(it.as_str()));
        if self.names.has(&String::from_utf8_lossy(name))
            || self.is_strict && Name::of(name).is_some_and(|it| FAILURE_TEXTS.contains(&it))
            || foreign::may_quote_payload(name) && hides_frameworks()
        {
            return Some(MASK.into());
        }
        self.fields(value)
    }

    pub fn key(self, key: &[u8], schemas: &Schemas) -> Option<Vec<u8>> {
        match self.names.is_set().then(|| schemas.decode(key))?.map(|framed| framed.content) {
            Some(Content::Decoded { json, .. }) => self.fields(json.as_bytes()),
            Some(_) if self.is_strict && number_key(key).is_none() => Some(MASK.into()),
            _ => self.fields(key),
        }
    }

    pub fn value(self, value: &[u8], schemas: &Schemas) -> Option<Vec<u8>> {
        let decoded = match self.names.is_set().then(|| schemas.decode(value))?.map(|framed| framed.content) {
            Some(Content::Decoded { json, .. }) => Some(json.into_bytes()),
            _ => None,
        };
        let text = decoded.as_deref().unwrap_or(value);
        if !text.is_empty() && !has_fields(text) && (self.is_strict || self.names_a_field(text)) {
            return Some(MASK.into());
        }
        // The bytes may have fields that the schema does not know.
        self.fields(text).or(decoded.filter(|_| self.is_strict))
    }

    /// Text on a failure that is not a record's own, such as a service's answer.
    pub fn failure_text(self, text: &str) -> String {
        let masked = self.header(Name::DeadLetterDetail.as_str().as_bytes(), text.as_bytes());
        masked.map_or_else(|| text.to_owned(), |masked| String::from_utf8_lossy(&masked).into_owned())
    }

    /// Whether text that is not JSON has a masked name as a field's. Where that field ends cannot be known.
    fn names_a_field(self, text: &[u8]) -> bool {
        String::from_utf8_lossy(text).split_inclusive([':', '=', '>']).any(|part| {
            let before = part
                .strip_suffix([':', '=', '>'])
                .unwrap_or_default()
                .trim_end_matches(['"', '\'', '\\', ' ']);
            before
                .rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
                .next()
                .is_some_and(|word| self.names.has(word))
        })
    }

    fn fields(self, text: &[u8]) -> Option<Vec<u8>> {
        self.names.is_set().then(|| json::without_fields(text, self.names))?
    }
}

/// Whether it is a JSON object or array. A string or a number alone has no name that says what it is.
fn has_fields(text: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}
