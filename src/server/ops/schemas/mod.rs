//! Shows keys and values in Confluent's wire format as JSON, and encodes JSON the same way for a repair.
//!
//! What is shown encodes back to the same value, so that an operator can save it, edit it and send it.
//! Calls block while the registry is asked, so they belong on ordinary threads.

mod avro;
mod decimal;
mod json;
mod json_schema;
mod protobuf;
mod registry;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::{Context, Result, anyhow, bail};

use avro::Avro;
use json_schema::JsonSchema;
use protobuf::Protobuf;
pub use registry::Registry;
use registry::{Client, Source};

/// The magic byte and the schema's id.
const HEADER: usize = 5;

/// A key or value that begins with a schema's id.
#[derive(Debug, PartialEq)]
pub struct Framed {
    pub schema: u32,
    pub content: Content,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Decoded {
        /// "Avro", "Protobuf" or "JSON Schema".
        format: &'static str,
        /// Compact, with fields in the schema's order. For JSON Schema, the producer's own text.
        json: String,
    },
    NoRegistry,
    /// Why, in one sentence that holds no credential.
    Failed(String),
}

/// The schemas of one registry. Failures are remembered too, so make a new one for each command.
pub struct Schemas {
    client: Option<Mutex<Client>>,
    known: RwLock<HashMap<u32, Result<Arc<Codec>, String>>>,
}

impl Schemas {
    pub fn new(registry: Option<Registry>) -> Schemas {
        Schemas { client: registry.map(|it| Mutex::new(Client::new(it))), known: RwLock::default() }
    }

    pub fn has_registry(&self) -> bool {
        self.client.is_some()
    }

    /// `None` unless the bytes are framed, as [`schema_id`] judges it.
    pub fn decode(&self, bytes: &[u8]) -> Option<Framed> {
        let schema = schema_id(bytes)?;
        let content = match self.client.as_ref().map(|client| self.codec(client, schema)) {
            None => Content::NoRegistry,
            Some(Err(reason)) => Content::Failed(reason),
            Some(Ok(codec)) => match codec.decode(&bytes[HEADER..]) {
                Ok(json) => Content::Decoded { format: codec.format(), json },
                Err(error) => {
                    Content::Failed(format!("the bytes do not fit the schema ({}): {error}", codec.format()))
                }
            },
        };
        Some(Framed { schema, content })
    }

    /// Encodes a file of JSON with the schema of `original`, whose payload may be damaged.
    /// The error names the field that does not fit.
    pub fn encode(&self, original: &[u8], json: &[u8]) -> Result<Vec<u8>> {
        let schema = schema_id(original).context("the original is not in Confluent's wire format")?;
        let client = self.client.as_ref().context("no schema registry is configured")?;
        let codec = self.codec(client, schema).map_err(|reason| anyhow!(reason))?;
        let (header, payload) = original.split_at(HEADER);
        let (text, value) = json::read_file(json)?;
        let payload = match &*codec {
            Codec::Avro(avro) => avro.encode(&value)?,
            Codec::Protobuf(protobuf) => protobuf.encode(payload, &value)?,
            Codec::Json(schema) => schema.validate(&value).map(|()| text.into())?,
        };
        Ok([header, &payload].concat())
    }

    fn codec(&self, client: &Mutex<Client>, id: u32) -> Result<Arc<Codec>, String> {
        let remembered = || self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
        if let Some(codec) = remembered() {
            return codec;
        }
        let mut client = client.lock().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have fetched it while this one waited.
        if let Some(codec) = remembered() {
            return codec;
        }
        // A refusal is not remembered, or junk ids would fill the memory.
        client.may_ask(id)?;
        let codec = client.fetch(id).and_then(|source| {
            Codec::new(source).map(Arc::new).map_err(|error| format!("schema {id} cannot be used: {error}"))
        });
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(id, codec.clone());
        codec
    }
}

/// The id that follows the magic byte 0. An id of 0 is the start of a small Java long, and no frame.
pub fn schema_id(bytes: &[u8]) -> Option<u32> {
    let [0, id @ ..] = *bytes.first_chunk::<HEADER>()? else { return None };
    u32::try_from(i32::from_be_bytes(id)).ok().filter(|&id| id > 0)
}

enum Codec {
    Avro(Box<Avro>),
    Protobuf(Protobuf),
    Json(JsonSchema),
}

impl Codec {
    fn new(source: Source) -> Result<Codec> {
        Ok(match source.format.as_str() {
            "AVRO" => Codec::Avro(Box::new(Avro::new(&source)?)),
            "PROTOBUF" => Codec::Protobuf(Protobuf::new(source)?),
            "JSON" => Codec::Json(JsonSchema::new(source)),
            other => bail!("its type is {other:?}, and only AVRO, PROTOBUF and JSON are known"),
        })
    }

    fn format(&self) -> &'static str {
        match self {
            Codec::Avro(_) => "Avro",
            Codec::Protobuf(_) => "Protobuf",
            Codec::Json(_) => "JSON Schema",
        }
    }

    fn decode(&self, payload: &[u8]) -> Result<String> {
        match self {
            Codec::Avro(avro) => Ok(serde_json::to_string(&avro.decode(payload)?)?),
            Codec::Protobuf(protobuf) => Ok(serde_json::to_string(&protobuf.decode(payload)?)?),
            Codec::Json(_) => json_schema::text(payload),
        }
    }
}
