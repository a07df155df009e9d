//! From a Protobuf message to the JSON that a person reads.

use anyhow::{Context, Result, ensure};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage, Value};

use super::super::json::Shown;
use super::special::{self, Special, TYPE, UNKNOWN};

/// A message takes up to two of serde_json's 128 levels, and whatever is shown must be read again.
const MAX_DEPTH: u32 = 50;
/// Two bytes make an empty message, which is shown with all of its fields.
const MAX_VALUES: u32 = 2_000_000;

pub fn show(message: DynamicMessage) -> Result<Shown> {
    Walk { values: 0 }.message(message, 0)
}

struct Walk {
    values: u32,
}

impl Walk {
    fn message(&mut self, message: DynamicMessage, depth: u32) -> Result<Shown> {
        ensure!(depth < MAX_DEPTH, "messages are nested more than {MAX_DEPTH} deep");
        let special = Special::of(&message.descriptor());
        let shown = match special {
            Some(Special::Json) => {
                Some(special::show_mapped(&message).context("a Struct is not valid JSON")?)
            }
            _ if message.unknown_fields().next().is_some() => None,
            Some(Special::Text(_)) => special::show_mapped(&message),
            Some(Special::Decimal) => special::show_decimal(&message),
            Some(Special::Wrapper) => return Ok(self.fields(message, depth)?.remove(0).1),
            Some(Special::Any) => match unpack(&message) {
                Some((url, packed)) => {
                    // The bytes would otherwise be held once for each level of Any within Any.
                    drop(message);
                    let mut fields = self.fields(packed, depth)?;
                    fields.insert(0, (TYPE.into(), Shown::plain(url)));
                    return Ok(Shown::Object(fields));
                }
                None => None,
            },
            None => None,
        };
        shown.map_or_else(|| self.fields(message, depth).map(Shown::Object), Ok)
    }

    fn fields(&mut self, mut message: DynamicMessage, depth: u32) -> Result<Vec<(String, Shown)>> {
        let descriptor = message.descriptor();
        let declared = descriptor.descriptor_proto().field.iter();
        let mut fields = Vec::new();
        for field in declared.filter_map(|field| descriptor.get_field_by_name(field.name())) {
            let value = match message.take_field(&field) {
                Some(value) => value,
                None if field.supports_presence() => continue,
                None => Value::default_value_for_field(&field),
            };
            fields.push((field.name().to_owned(), self.value(&field.kind(), value, depth)?));
        }
        let rest = message.encode_to_vec();
        if !rest.is_empty() {
            fields.push((UNKNOWN.into(), Shown::bytes(&rest)));
        }
        Ok(fields)
    }

    fn value(&mut self, kind: &Kind, value: Value, depth: u32) -> Result<Shown> {
        self.values += 1;
        ensure!(self.values <= MAX_VALUES, "the message has more than {MAX_VALUES} values");
        Ok(match value {
            Value::Bool(boolean) => Shown::plain(boolean),
            Value::I32(number) => Shown::plain(number),
            Value::I64(number) => Shown::plain(number),
            Value::U32(number) => Shown::plain(number),
            Value::U64(number) => Shown::plain(number),
            Value::F32(number) => Shown::float(number),
            Value::F64(number) => Shown::double(number),
            Value::String(text) => Shown::plain(text),
            Value::Bytes(bytes) => Shown::bytes(&bytes),
            Value::EnumNumber(number) => match kind.as_enum().and_then(|choice| choice.get_value(number)) {
                Some(symbol) => Shown::plain(symbol.name()),
                None => Shown::plain(number),
            },
            Value::Message(message) => self.message(message, depth + 1)?,
            Value::List(items) => Shown::List(
                items.into_iter().map(|item| self.value(kind, item, depth)).collect::<Result<_>>()?,
            ),
            Value::Map(entries) => {
                let kind =
                    kind.as_message().context("a map has no entry type")?.map_entry_value_field().kind();
                let entries =
                    entries.into_iter().map(|(key, it)| Ok((name(key), self.value(&kind, it, depth)?)));
                Shown::map(entries.collect::<Result<_>>()?)
            }
        })
    }
}

fn unpack(any: &DynamicMessage) -> Option<(String, DynamicMessage)> {
    let url = any.get_field_by_name("type_url")?.as_str()?.to_owned();
    let descriptor = special::packed_type(&any.descriptor(), &url)?;
    let bytes = any.get_field_by_name("value")?.as_bytes()?.clone();
    Some((url, DynamicMessage::decode(descriptor, bytes).ok()?))
}

fn name(key: MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key,
    }
}
