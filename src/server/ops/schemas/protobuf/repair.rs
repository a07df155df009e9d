//! From the JSON of a repair to a Protobuf message.

use std::collections::HashMap;

use anyhow::{Context, Result};
use prost_reflect::prost::Message;
use prost_reflect::{Cardinality, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value};

use super::super::json::Input;
use super::special::{self, Special, TYPE, UNKNOWN};

pub fn read(descriptor: &MessageDescriptor, input: &Input) -> Result<DynamicMessage> {
    let mapped = || DynamicMessage::deserialize(descriptor.clone(), input.json);
    let mut message = DynamicMessage::new(descriptor.clone());
    match (Special::of(descriptor), input.get(TYPE)) {
        (Some(Special::Json), _) => return mapped().map_err(|error| input.path.error(error)),
        (Some(Special::Any), Some(url)) => {
            let packed = special::packed_type(descriptor, url.string()?);
            let packed = packed.ok_or_else(|| url.expected("the URL of a message in the schema"))?;
            let bytes = fields(&packed, input, Some(TYPE))?.encode_to_vec();
            message.try_set_field_by_name("type_url", Value::String(url.string()?.into()))?;
            message.try_set_field_by_name("value", Value::Bytes(bytes.into()))?;
        }
        // The other special messages may be given by their fields too, as a malformed one is shown.
        _ if input.json.is_object() => return fields(descriptor, input, None),
        (Some(Special::Text(example)), _) => return mapped().map_err(|_| input.expected(example)),
        (Some(Special::Decimal), _) => return special::read_decimal(descriptor, input),
        (Some(Special::Wrapper), _) => {
            let field = descriptor.get_field(1).context("a wrapper has no field")?;
            message.try_set_field(&field, single(&field.kind(), input)?)?;
        }
        _ => return Err(input.expected("an object")),
    }
    Ok(message)
}

fn fields(descriptor: &MessageDescriptor, input: &Input, skipped: Option<&str>) -> Result<DynamicMessage> {
    let mut message = DynamicMessage::new(descriptor.clone());
    let mut given: Vec<FieldDescriptor> = Vec::new();
    for (name, input) in input.entries()?.filter(|&(name, _)| Some(name) != skipped) {
        if name == UNKNOWN {
            message.merge(&*input.bytes()?).map_err(|_| input.expected("Protobuf fields in base64"))?;
            continue;
        }
        let Some(field) =
            descriptor.get_field_by_name(name).or_else(|| descriptor.get_field_by_json_name(name))
        else {
            let names = descriptor.descriptor_proto().field.iter().map(|field| field.name());
            return Err(input.path.no_such_field(descriptor.full_name(), names));
        };
        if input.json.is_null() && !holds_null(&field) {
            continue;
        }
        let oneof = field.containing_oneof();
        let is_rival = |other: &&FieldDescriptor| {
            **other == field || oneof.is_some() && other.containing_oneof() == oneof
        };
        if let Some(rival) = given.iter().find(is_rival) {
            return Err(input.path.error(format!("cannot be given together with {}", rival.name())));
        }
        message.try_set_field(&field, value(&field, &input)?)?;
        given.push(field);
    }
    let is_missing = |it: &FieldDescriptor| it.cardinality() == Cardinality::Required && !given.contains(it);
    match descriptor.fields().find(is_missing) {
        Some(missing) => Err(input.path.field(missing.name()).error("is missing, and is required")),
        None => Ok(message),
    }
}

/// For any other field, null means that it is not set.
fn holds_null(field: &FieldDescriptor) -> bool {
    !field.is_list() && field.kind().as_message().is_some_and(|it| it.full_name() == "google.protobuf.Value")
}

fn value(field: &FieldDescriptor, input: &Input) -> Result<Value> {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let (keys, values) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
            let mut map = HashMap::new();
            for (name, input) in input.entries()? {
                if map.insert(key(&keys, name, &input)?, single(&values, &input)?).is_some() {
                    return Err(input.path.error("is given twice"));
                }
            }
            Ok(Value::Map(map))
        }
        kind if field.is_list() => {
            Ok(Value::List(input.items()?.map(|item| single(&kind, &item)).collect::<Result<_>>()?))
        }
        kind => single(&kind, input),
    }
}

fn key(kind: &Kind, name: &str, entry: &Input) -> Result<MapKey> {
    let json = match (kind, name.parse::<bool>()) {
        (Kind::Bool, Ok(boolean)) => boolean.into(),
        _ => name.into(),
    };
    let key = single(kind, &Input { json: &json, path: entry.path.clone() })?;
    key.into_map_key().context("a map's keys are of a type that cannot be a key")
}

fn single(kind: &Kind, input: &Input) -> Result<Value> {
    Ok(match kind {
        Kind::Bool => Value::Bool(input.boolean()?),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(input.integer()?),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(input.integer()?),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(input.integer()?),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(input.integer()?),
        Kind::Float => Value::F32(input.float()?),
        Kind::Double => Value::F64(input.double()?),
        Kind::String => Value::String(input.string()?.to_owned()),
        Kind::Bytes => Value::Bytes(input.bytes()?.into()),
        Kind::Message(descriptor) => Value::Message(read(descriptor, input)?),
        Kind::Enum(_) if input.json.is_number() => Value::EnumNumber(input.integer()?),
        Kind::Enum(choice) => match input.json.as_str().and_then(|name| choice.get_value_by_name(name)) {
            Some(symbol) => Value::EnumNumber(symbol.number()),
            None => {
                let names: Vec<_> = choice.enum_descriptor_proto().value.iter().map(|it| it.name()).collect();
                return Err(input.expected(format!("one of {}", names.join(", "))));
            }
        },
    })
}
