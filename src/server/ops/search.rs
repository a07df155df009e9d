//! What `find` and `trace` look for, and whether a record is it.

use std::str::FromStr;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;

use super::readable::{hex_key, number_key};
use super::schemas::{Content, Schemas};
use crate::protocol::headers::Name;
use crate::protocol::record::Record;

/// A record must match all that are given.
#[derive(Default)]
pub struct Search {
    /// A key or a `business_id`.
    pub either: Option<KeyText>,
    pub key: Option<KeyText>,
    pub business_id: Option<String>,
    pub timer: Option<String>,
    pub headers: Vec<Header>,
}

/// A name and a value.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Header(pub String, pub String);

/// A key as a person types it.
pub struct KeyText {
    pub text: String,
    /// As text, as Java writes a long and an int, and as the bytes that `0x…` stands for.
    pub forms: Vec<Vec<u8>>,
    /// As it stands inside JSON.
    escaped: String,
    /// Why a key in Confluent's wire format could not be compared.
    undecoded: OnceLock<String>,
}

impl Search {
    pub fn matches(&self, record: &Record, schemas: &Schemas) -> bool {
        let is_key = |key: &KeyText| record.key().is_some_and(|bytes| key.is(bytes, schemas));
        self.either.iter().all(|it| is_key(it) || has(record, Name::BusinessId, &it.text))
            && self.key.iter().all(is_key)
            && self.business_id.iter().all(|id| has(record, Name::BusinessId, id))
            && self.timer.iter().all(|id| has(record, Name::TimerId, id))
            && self.headers.iter().all(|header| header.is_in(record))
    }

    pub fn is_empty(&self) -> bool {
        self.keys().next().is_none()
            && self.business_id.is_none()
            && self.timer.is_none()
            && self.headers.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyText> {
        self.either.iter().chain(&self.key)
    }

    /// A sentence, if it has met keys that it could not read.
    pub fn note(&self) -> Option<String> {
        self.keys().find_map(KeyText::note)
    }
}

/// Whether a header of the contract has this text.
pub fn has(record: &Record, name: Name, text: &str) -> bool {
    let last = record.headers().filter(|header| header.0 == name.as_str().as_bytes()).last();
    last.and_then(|(_, value)| value).is_some_and(|found| found.trim_ascii() == text.trim().as_bytes())
}

impl Header {
    pub fn is_in(&self, record: &Record) -> bool {
        record.headers().any(|header| header == (self.0.as_bytes(), Some(self.1.as_bytes())))
    }
}

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Header, &'static str> {
        let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
        Ok(Header(name.to_owned(), value.to_owned()))
    }
}

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Header, &'static str> {
        text.parse()
    }
}

impl KeyText {
    pub fn new(text: &str) -> KeyText {
        let numbers = [
            text.parse().map(|it: i64| it.to_be_bytes().into()),
            text.parse().map(|it: i32| it.to_be_bytes().into()),
        ];
        let is_shown_so =
            |bytes: &Vec<u8>| number_key(bytes).is_some_and(|number| number.to_string() == text);
        let digits = text.strip_prefix("0x").unwrap_or_default().as_bytes().chunks(2);
        let bytes = digits
            .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok())
            .collect::<Option<Vec<_>>>();
        let binary = bytes.filter(|bytes| hex_key(bytes).is_some_and(|hex| hex.eq_ignore_ascii_case(text)));
        let forms = [text.into()]
            .into_iter()
            .chain(numbers.into_iter().flatten().filter(is_shown_so))
            .chain(binary)
            .collect();
        let quoted = Value::from(text).to_string();
        KeyText {
            text: text.into(),
            forms,
            escaped: quoted[1..quoted.len() - 1].into(),
            undecoded: OnceLock::new(),
        }
    }

    pub fn note(&self) -> Option<String> {
        Some(format!("keys in Confluent's wire format were not compared: {}", self.undecoded.get()?))
    }

    /// A decoded key is known by its JSON, or by its one string or number.
    pub fn is(&self, key: &[u8], schemas: &Schemas) -> bool {
        if self.forms.iter().any(|form| form == key) {
            return true;
        }
        let why = match schemas.decode(key).map(|framed| framed.content) {
            Some(Content::Decoded { json, .. }) => {
                return json == self.text
                    || json.contains(&self.escaped) && only_value(&json).as_ref() == Some(&self.text);
            }
            Some(_) if number_key(key).is_some() => return false,
            Some(Content::NoRegistry) => "the configuration has no [schema_registry]".to_owned(),
            Some(Content::Failed(why)) => why,
            None => return false,
        };
        self.undecoded.get_or_init(|| why);
        false
    }
}

fn only_value(json: &str) -> Option<String> {
    let mut value: Value = serde_json::from_str(json).ok()?;
    loop {
        value = match value {
            Value::Object(fields) if fields.len() == 1 => fields.into_values().next()?,
            Value::String(text) => return Some(text),
            Value::Number(number) => return Some(number.to_string()),
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_also_the_long_and_the_int_that_java_writes_unless_those_are_text() {
        let is = |text, key: &[u8]| KeyText::new(text).is(key, &Schemas::new(None));
        for (text, number) in [("42", 42), ("-1", -1), ("20000000", 20_000_000)] {
            assert!(is(text, text.as_bytes()) && is(text, &i32::to_be_bytes(number)), "{text}");
            assert!(is(text, &i64::from(number).to_be_bytes()), "{text}");
        }
        assert!(!is("042", &42_i64.to_be_bytes()));
        assert!(!is(&i32::from_be_bytes(*b"abcd").to_string(), b"abcd"));
    }

    #[test]
    fn a_binary_key_is_found_as_it_is_shown() {
        let is = |text, key: &[u8]| KeyText::new(text).is(key, &Schemas::new(None));
        assert!(
            is("0x01ff0a", b"\x01\xff\n") && is("0x01FF0A", b"\x01\xff\n") && is("0x01ff0a", b"0x01ff0a")
        );
        assert!(!is("0x41", b"A") && !is("0x1ff", b"\x1f\x0f") && !is("0x", b""));
    }
}
