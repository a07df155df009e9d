//! The Protobuf messages that are shown as something other than their fields, in both directions.

use anyhow::Result;
use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage, Value};

use super::super::decimal;
use super::super::json::{Input, Shown};

/// Holds the bytes of a message's extensions and of the fields that its schema lacks.
pub const UNKNOWN: &str = "@unknown";
/// Holds the type of the message in an `Any`.
pub const TYPE: &str = "@type";

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    /// A string in Protobuf's JSON mapping, like this example.
    Text(&'static str),
    /// Free-form JSON.
    Json,
    /// One optional scalar, in field 1.
    Wrapper,
    Decimal,
    Any,
}

impl Special {
    pub fn of(descriptor: &MessageDescriptor) -> Option<Special> {
        if descriptor.full_name() == "confluent.type.Decimal" {
            return Some(Special::Decimal);
        }
        Some(match descriptor.full_name().strip_prefix("google.protobuf.")? {
            "Timestamp" => Special::Text("a time such as \"2026-03-01T14:30:00Z\""),
            "Duration" => Special::Text("a duration such as \"1.5s\""),
            "FieldMask" => Special::Text("paths such as \"id,customer.name\""),
            "Struct" | "Value" | "ListValue" => Special::Json,
            "Any" => Special::Any,
            _ if descriptor.parent_file().name() == "google/protobuf/wrappers.proto" => Special::Wrapper,
            _ => return None,
        })
    }
}

/// By Protobuf's JSON mapping, unless that would change the value, as it would a time out of range.
pub fn show_mapped(message: &DynamicMessage) -> Option<Shown> {
    let json = serde_json::to_value(message).ok()?;
    let again = DynamicMessage::deserialize(message.descriptor(), &json).ok()?;
    let is_same = |field| again.get_field(&field) == message.get_field(&field);
    let is_json = Special::of(&message.descriptor()) == Some(Special::Json);
    (is_json || message.descriptor().fields().all(is_same)).then_some(Shown::Plain(json))
}

pub fn show_decimal(message: &DynamicMessage) -> Option<Shown> {
    let scale = message.get_field_by_name("scale")?.as_i32()?;
    decimal::show(message.get_field_by_name("value")?.as_bytes()?, scale.into()).map(Shown::plain)
}

/// The precision is the count of digits, as Confluent's serializers write it.
pub fn read_decimal(descriptor: &MessageDescriptor, input: &Input) -> Result<DynamicMessage> {
    let decimal = decimal::read(input)?;
    let mut message = DynamicMessage::new(descriptor.clone());
    message.try_set_field_by_name("value", Value::Bytes(decimal::unscaled(&decimal).into()))?;
    message.try_set_field_by_name("precision", Value::U32(decimal.digits().try_into()?))?;
    message.try_set_field_by_name("scale", Value::I32(decimal.fractional_digit_count().try_into()?))?;
    Ok(message)
}

/// The message that an `Any` names, if the schema has it and it is shown by its fields.
pub fn packed_type(any: &MessageDescriptor, url: &str) -> Option<MessageDescriptor> {
    let descriptor = any.parent_pool().get_message_by_name(url.rsplit('/').next()?)?;
    Special::of(&descriptor).is_none().then_some(descriptor)
}
