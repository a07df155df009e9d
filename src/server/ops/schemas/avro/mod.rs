//! Avro. apache-avro reads and writes the bytes; this folder turns its values into JSON and back.

mod logical;
mod repair;
mod show;
mod types;
mod union;

use std::error::Error;

use anyhow::{Result, anyhow, ensure};
use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Schema, util};

use super::json::{Input, Shown};
use super::registry::Source;
use types::Types;

/// What the lengths in one payload may claim.
const MAX_MEMORY: usize = 128 << 20;
/// Unoptimised, the library takes 30 kB of a thread's 2 MB of stack for each level.
const MAX_DEPTH: usize = 50;

pub struct Avro {
    /// For the bytes. With logical types, the library would refuse a whole record for one malformed UUID,
    /// and that may be the very reason that it is a dead letter.
    plain: Types,
    /// For the JSON.
    logical: Types,
}

impl Avro {
    pub fn new(source: &Source) -> Result<Avro> {
        util::max_allocation_bytes(MAX_MEMORY);
        util::max_decode_recursion_depth(MAX_DEPTH);
        Ok(Avro { plain: Types::without_logical(source)?, logical: Types::with_logical(source)? })
    }

    pub fn decode(&self, mut payload: &[u8]) -> Result<Shown> {
        let value = match self.plain.root() {
            // Confluent's serializers write these without a length.
            Schema::Bytes => Value::Bytes(payload.to_vec()),
            root => {
                let reader = GenericDatumReader::builder(root).writer_schemata(self.plain.all())?.build()?;
                let value = reader.read_value(&mut payload).map_err(explain)?;
                ensure!(payload.is_empty(), "{} more follow the value", payload.len());
                value
            }
        };
        show::show(&self.logical, self.logical.root(), value)
    }

    pub fn encode(&self, json: &serde_json::Value) -> Result<Vec<u8>> {
        match repair::read(&self.logical, self.logical.root(), &Input::root(json))? {
            Value::Bytes(bytes) => Ok(bytes),
            value => {
                let writer = GenericDatumWriter::builder(self.plain.root()).schemata(self.plain.all())?;
                Ok(writer.build()?.write_value_to_vec(value)?)
            }
        }
    }
}

/// Rewords the errors in which the library speaks to a programmer.
fn explain(error: apache_avro::Error) -> anyhow::Error {
    match error.details() {
        Details::DecodeRecursionLimit { .. } => anyhow!("values are nested more than {MAX_DEPTH} deep"),
        Details::MemoryAllocation { .. } => anyhow!("the value would take over {} MiB", MAX_MEMORY >> 20),
        details if details.source().is_some_and(|cause| cause.is::<std::io::Error>()) => {
            anyhow!("they end before the value does")
        }
        _ => error.into(),
    }
}
