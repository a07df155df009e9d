//! From an Avro value to the JSON that a person reads.

use anyhow::{Result, bail};
use apache_avro::Schema;
use apache_avro::types::Value;

use super::super::json::Shown;
use super::logical;
use super::types::Types;
use super::union::Union;

pub fn show(types: &Types, schema: &Schema, value: Value) -> Result<Shown> {
    let schema = types.resolve(schema)?;
    if let Some(shown) = logical::show(schema, &value)? {
        return Ok(shown);
    }
    Ok(match (schema, value) {
        (_, Value::Null) => Shown::plain(()),
        (_, Value::Boolean(boolean)) => Shown::plain(boolean),
        (_, Value::Int(number)) => Shown::plain(number),
        (_, Value::Long(number)) => Shown::plain(number),
        (_, Value::Float(number)) => Shown::float(number),
        (_, Value::Double(number)) => Shown::double(number),
        (_, Value::Bytes(bytes) | Value::Fixed(_, bytes)) => Shown::bytes(&bytes),
        (_, Value::String(text) | Value::Enum(_, text)) => Shown::plain(text),
        (Schema::Array(array), Value::Array(items)) => {
            Shown::List(items.into_iter().map(|item| show(types, &array.items, item)).collect::<Result<_>>()?)
        }
        (Schema::Map(map), Value::Map(entries)) => {
            let entries = entries.into_iter().map(|(key, value)| Ok((key, show(types, &map.types, value)?)));
            Shown::map(entries.collect::<Result<_>>()?)
        }
        (Schema::Record(record), Value::Record(values)) => {
            let fields = record.fields.iter().zip(values);
            let fields = fields.map(|(field, (name, value))| Ok((name, show(types, &field.schema, value)?)));
            Shown::Object(fields.collect::<Result<_>>()?)
        }
        (Schema::Union(union), Value::Union(index, value)) => {
            let (union, index) = (Union::new(types, union)?, index as usize);
            union.show(index, show(types, union.branches[index], *value)?)
        }
        _ => bail!("a value is not of its schema's type"),
    })
}
