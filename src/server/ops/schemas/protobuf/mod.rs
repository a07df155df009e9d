//! Protobuf. protox compiles the schema and prost-reflect reads and writes the bytes; this folder finds the
//! message that a payload names, and turns it into JSON and back.

mod imports;
mod repair;
mod show;
mod special;

use anyhow::{Context, Result, ensure};
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};
use serde_json::Value;

use super::json::{Input, Shown};
use super::registry::Source;
use special::UNKNOWN;

pub struct Protobuf(FileDescriptor);

impl Protobuf {
    pub fn new(source: Source) -> Result<Protobuf> {
        imports::compile(source).map(Protobuf)
    }

    pub fn decode(&self, mut payload: &[u8]) -> Result<Shown> {
        let descriptor = self.message(&mut payload)?;
        show::show(DynamicMessage::decode(descriptor, payload)?)
    }

    pub fn encode(&self, original: &[u8], json: &Value) -> Result<Vec<u8>> {
        let mut body = original;
        let (mut bytes, descriptor) = match (self.message(&mut body), self.only_message()) {
            (Ok(descriptor), _) => (original[..original.len() - body.len()].to_vec(), descriptor),
            // The index is damaged too, but it can have meant only one thing.
            (Err(_), Some(descriptor)) => (vec![0], descriptor),
            (Err(error), None) => return Err(error),
        };
        let message = repair::read(&descriptor, &Input::root(json))?;
        if let Ok(shown) = self.decode(original) {
            ensure!(
                !mentions_unknown(&serde_json::to_value(shown)?) || mentions_unknown(json),
                "the original has fields that its schema lacks, shown as \"{UNKNOWN}\", and the repair would \
                 lose them; keep \"{UNKNOWN}\", or set it to \"\" to drop them"
            );
        }
        message.encode(&mut bytes)?;
        Ok(bytes)
    }

    /// Takes the message indexes off the payload: a count, then a position at each level of nesting.
    fn message(&self, payload: &mut &[u8]) -> Result<MessageDescriptor> {
        let mut next = || {
            // Zigzag, in which the odd numbers are negative.
            let number = decode_varint(payload).ok().filter(|number| number % 2 == 0)?;
            usize::try_from(number / 2).ok()
        };
        let mut find = || {
            // A count of 0 is short for the first message.
            let count = next()?;
            let outermost = self.0.messages().nth(if count == 0 { 0 } else { next()? })?;
            (1..count).try_fold(outermost, |outer, _| nested(&outer, next()?))
        };
        find().context("the message index names no message of the schema")
    }

    fn only_message(&self) -> Option<MessageDescriptor> {
        let first = self.0.messages().next().filter(|_| self.0.messages().len() == 1)?;
        let is_alone = first.child_messages().all(|child| child.is_map_entry());
        is_alone.then_some(first)
    }
}

/// A map field makes a hidden nested message. Serializers that work from a descriptor count it, and those
/// that work from the schema's text do not. An index that lands on one must be of the second kind.
fn nested(outer: &MessageDescriptor, index: usize) -> Option<MessageDescriptor> {
    let counted = outer.child_messages().nth(index).filter(|child| !child.is_map_entry());
    counted.or_else(|| outer.child_messages().filter(|child| !child.is_map_entry()).nth(index))
}

fn mentions_unknown(json: &Value) -> bool {
    match json {
        Value::Array(items) => items.iter().any(mentions_unknown),
        Value::Object(fields) => fields.contains_key(UNKNOWN) || fields.values().any(mentions_unknown),
        _ => false,
    }
}
