//! The JSON that all formats share: how a value is shown, how it is read back, and where it does not fit.

use std::collections::HashSet;
use std::fmt::{self, Display};

use anyhow::{Context, Error, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// JSON whose objects keep their order, which serde_json's do not.
pub enum Shown {
    Plain(Value),
    List(Vec<Shown>),
    Object(Vec<(String, Shown)>),
}

impl Shown {
    pub fn plain(value: impl Into<Value>) -> Shown {
        Shown::Plain(value.into())
    }

    pub fn bytes(bytes: &[u8]) -> Shown {
        Shown::plain(BASE64_STANDARD.encode(bytes))
    }

    pub fn double(number: f64) -> Shown {
        match number {
            f64::INFINITY => Shown::plain("Infinity"),
            f64::NEG_INFINITY => Shown::plain("-Infinity"),
            _ if number.is_nan() => Shown::plain("NaN"),
            _ => Shown::plain(number),
        }
    }

    /// 0.1, and not the 0.10000000149011612 that it widens to.
    pub fn float(number: f32) -> Shown {
        let short = number.to_string().parse().ok().filter(|&short: &f64| short as f32 == number);
        Shown::double(short.unwrap_or(number.into()))
    }

    /// Sorted, since the libraries lose a map's order.
    pub fn map(mut entries: Vec<(String, Shown)>) -> Shown {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Shown::Object(entries)
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Shown::Plain(value) => value.serialize(serializer),
            Shown::List(items) => serializer.collect_seq(items),
            Shown::Object(fields) => serializer.collect_map(fields.iter().map(|(name, it)| (name, it))),
        }
    }
}

/// A place in a repair, such as `lines[2].amount`.
#[derive(Clone, Default)]
pub struct Path(String);

impl Path {
    pub fn field(&self, name: &str) -> Path {
        Path(format!("{}{}{}", self.0, if self.0.is_empty() { "" } else { "." }, name.escape_debug()))
    }

    pub fn item(&self, index: usize) -> Path {
        Path(format!("{}[{index}]", self.0))
    }

    pub fn error(&self, problem: impl Display) -> Error {
        anyhow!("{}: {problem}", if self.0.is_empty() { "the value" } else { &self.0 })
    }

    pub fn no_such_field<'a>(&self, owner: impl Display, fields: impl Iterator<Item = &'a str>) -> Error {
        self.error(format!("{owner} has no such field; it has {}", fields.collect::<Vec<_>>().join(", ")))
    }
}

/// A part of a repair, which names its place when it is not what the schema wants.
pub struct Input<'a> {
    pub json: &'a Value,
    pub path: Path,
}

impl<'a> Input<'a> {
    pub fn root(json: &'a Value) -> Input<'a> {
        Input { json, path: Path::default() }
    }

    pub fn expected(&self, wanted: impl Display) -> Error {
        let found = match self.json {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "an object".to_owned(),
            Value::String(text) if text.len() > 60 => "a long string".to_owned(),
            other => other.to_string(),
        };
        self.path.error(format!("expected {wanted}, found {found}"))
    }

    pub fn boolean(&self) -> Result<bool> {
        self.json.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn string(&self) -> Result<&'a str> {
        self.json.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = self.json.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.ok_or_else(|| self.expected("bytes in base64"))
    }

    /// Digits in quotes will do, for tools that round large numbers. 1e18 will not: it may be rounded already.
    pub fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let wide = match self.json {
            Value::Number(number) => number.as_i128(),
            Value::String(digits) => digits.parse().ok(),
            _ => None,
        };
        wide.and_then(|wide| T::try_from(wide).ok()).ok_or_else(|| {
            let sign = if T::try_from(-1).is_ok() { "a" } else { "an unsigned" };
            self.expected(format!("{sign} {}-bit whole number", size_of::<T>() * 8))
        })
    }

    pub fn double(&self) -> Result<f64> {
        match self.json.as_str() {
            Some("NaN") => Ok(f64::NAN),
            Some("Infinity") => Ok(f64::INFINITY),
            Some("-Infinity") => Ok(f64::NEG_INFINITY),
            _ => self.json.as_f64().ok_or_else(|| self.expected("a number")),
        }
    }

    pub fn float(&self) -> Result<f32> {
        let wide = self.double()?;
        let fits = (wide as f32).is_finite() == wide.is_finite();
        fits.then_some(wide as f32).ok_or_else(|| self.expected("a number that fits a 32-bit float"))
    }

    pub fn items(&self) -> Result<impl Iterator<Item = Input<'a>>> {
        let items = self.json.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().enumerate().map(|(index, json)| Input { json, path: self.path.item(index) }))
    }

    pub fn entries(&self) -> Result<impl Iterator<Item = (&'a str, Input<'a>)>> {
        let fields: &Map<_, _> = self.json.as_object().ok_or_else(|| self.expected("an object"))?;
        Ok(fields.iter().map(|(name, json)| (name.as_str(), Input { json, path: self.path.field(name) })))
    }

    pub fn get(&self, name: &str) -> Option<Input<'a>> {
        self.json.get(name).map(|json| Input { json, path: self.path.field(name) })
    }
}

/// The text of a file without what an editor put around it, and its value.
pub fn read_file(file: &[u8]) -> Result<(&str, Value)> {
    let text = str::from_utf8(file).ok().context("the repair is not UTF-8 text")?;
    let text = text.trim_start_matches('\u{feff}');
    let value = serde_json::from_str(text).map_err(|error| anyhow!("the repair is not JSON: {error}"))?;
    serde_json::from_str::<UniqueNames>(text)?;
    Ok((text.trim(), value))
}

/// Refuses a name that an object has twice, where serde_json would drop the first.
struct UniqueNames;

impl<'de> Deserialize<'de> for UniqueNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UniqueNames)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for UniqueNames {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some((name, UniqueNames)) = entries.next_entry::<String, Self>()? {
            if let Some(name) = names.replace(name) {
                return Err(de::Error::custom(format!("the field {name:?} is given twice")));
            }
        }
        Ok(self)
    }
}
