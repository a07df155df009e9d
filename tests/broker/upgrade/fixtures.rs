//! Reads the fixtures, and compares what this build gives with them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::support::*;

/// Every name in the fixtures starts with it.
pub const PREFIX: &str = "t00000000";

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(project_file("tests/fixtures/87859e8").join(name)).unwrap()
}

/// With the deployment's prefix, so that tests can share a broker.
pub fn renamed(name: &str, deployment: &Deployment) -> String {
    fixture(name).replace(PREFIX, &deployment.id)
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    assert!(!text.is_empty());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn text<'a>(line: &'a Value, field: &str) -> &'a str {
    line[field].as_str().unwrap()
}

#[track_caller]
pub fn number(line: &Value, field: &str) -> i64 {
    line[field].as_i64().unwrap()
}

pub fn record(line: &Value) -> Record {
    let bytes = |value: &Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone().into_bytes()),
        binary => Some(BASE64.decode(text(binary, "base64")).unwrap()),
    };
    let headers = line["headers"].as_array().unwrap().iter();
    Record {
        key: bytes(&line["key"]),
        value: bytes(&line["value"]),
        headers: headers.map(|header| (bytes(&header[0]).unwrap(), bytes(&header[1]))).collect(),
        partition: Some(number(line, "partition") as i32),
        offset: number(line, "offset"),
        timestamp: None,
    }
}

/// The records of one topic, in the order of the file.
pub fn records_of(topic: &str, lines: &[Value]) -> Vec<Record> {
    lines.iter().filter(|line| line["topic"] == topic).map(record).collect()
}

/// The same records in the same order. A later release may add headers, or put those of different
/// names in another order.
#[track_caller]
pub fn assert_intact(found: &[Record], expected: &[Record]) {
    assert_eq!(ids(found), ids(expected));
    for (found, expected) in found.iter().zip(expected) {
        let key = expected.id();
        assert_eq!((found.partition, &found.value), (expected.partition, &expected.value), "{key}");
        for (name, _) in &expected.headers {
            let values = |record: &Record| -> Vec<_> {
                record
                    .headers
                    .iter()
                    .filter(|(other, _)| other == name)
                    .map(|(_, value)| value.clone())
                    .collect()
            };
            assert_eq!(values(found), values(expected), "{} of {key}", name.escape_ascii());
        }
    }
}

/// Equal, but for fields that a later release adds.
#[track_caller]
pub fn assert_includes(found: &Value, expected: &Value) {
    fn includes(found: &Value, expected: &Value) -> bool {
        match (found, expected) {
            (Value::Object(found), Value::Object(expected)) => expected
                .iter()
                .all(|(field, value)| found.get(field).is_some_and(|other| includes(other, value))),
            (Value::Array(found), Value::Array(expected)) => {
                found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| includes(a, b))
            }
            _ => found == expected,
        }
    }
    assert!(includes(found, expected), "\n   found: {found}\nexpected: {expected}");
}
