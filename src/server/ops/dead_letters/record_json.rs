//! A record as JSON that loses no byte. This is a stored format.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::protocol::record::Record;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordJson {
    // Null is a value here, and a missing field a mistake.
    #[serde(deserialize_with = "Option::deserialize")]
    key: Option<Bytes>,
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Bytes>,
    /// Each is a name and a value.
    #[schema(value_type = Vec<Vec<Option<Bytes>>>)]
    headers: Vec<(Bytes, Option<Bytes>)>,
}

/// A string if it is UTF-8, and otherwise `{"base64": "..."}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
pub struct Bytes(pub Vec<u8>);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or {\"base64\": \"...\"}")]
enum Encoded {
    Text(String),
    Binary { base64: String },
}

impl utoipa::PartialSchema for Bytes {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        Encoded::schema()
    }
}

impl ToSchema for Bytes {}

impl From<Bytes> for Encoded {
    fn from(Bytes(bytes): Bytes) -> Encoded {
        match String::from_utf8(bytes) {
            Ok(text) => Encoded::Text(text),
            Err(error) => Encoded::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) },
        }
    }
}

impl TryFrom<Encoded> for Bytes {
    type Error = &'static str;

    fn try_from(encoded: Encoded) -> Result<Bytes, &'static str> {
        match encoded {
            Encoded::Text(text) => Ok(Bytes(text.into_bytes())),
            Encoded::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).map(Bytes).or(Err("this is not base64"))
            }
        }
    }
}

impl From<&Record> for RecordJson {
    fn from(record: &Record) -> RecordJson {
        let owned = |bytes: &[u8]| Bytes(bytes.to_vec());
        RecordJson {
            key: record.key().map(owned),
            value: record.value().map(owned),
            headers: record.headers().map(|(name, value)| (owned(name), value.map(owned))).collect(),
        }
    }
}

impl From<&RecordJson> for Record {
    fn from(json: &RecordJson) -> Record {
        fn slice(bytes: &Option<Bytes>) -> Option<&[u8]> {
            bytes.as_ref().map(|bytes| &bytes.0[..])
        }
        let mut record = Record::new(slice(&json.key), slice(&json.value), 0);
        record.extend(json.headers.iter().map(|(name, value)| (&name.0[..], slice(value))));
        record
    }
}
