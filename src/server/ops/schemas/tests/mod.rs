//! Tests on what confluent-kafka's serializers wrote and Apicurio Registry answered, as
//! `tests/broker/schemas/serializers.py record` saved them, and on small schemas for the edges.

mod avro;
mod json_schema;
mod protobuf;
mod registry;
mod server;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Content, Framed, Schemas, schema_id};
use server::Server;

fn fixture(name: &str) -> Vec<Value> {
    let text =
        std::fs::read_to_string(format!("{}/tests/fixtures/schemas/{name}", env!("CARGO_MANIFEST_DIR")));
    text.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn recorded() -> Server {
    let answers = fixture("answers.jsonl").into_iter();
    Server::with(answers.map(|pair| (pair[0].as_str().unwrap().to_owned(), pair[1].clone())))
}

fn bytes(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap()
}

fn framed(id: u32, payload: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), payload].concat()
}

fn shown(schemas: &Schemas, bytes: &[u8]) -> String {
    match schemas.decode(bytes).unwrap().content {
        Content::Decoded { json, .. } => json,
        other => panic!("{other:?}"),
    }
}

fn failure(schemas: &Schemas, bytes: &[u8]) -> String {
    match schemas.decode(bytes).unwrap().content {
        Content::Failed(reason) => reason,
        other => panic!("{other:?}"),
    }
}

/// A dead letter's value, and a registry that has its schema.
struct Letter {
    schemas: Schemas,
    original: Vec<u8>,
    _server: Server,
}

impl Letter {
    fn recorded(name: &str) -> Letter {
        let case = fixture("cases.jsonl").into_iter().find(|case| case["name"] == name).unwrap();
        let server = recorded();
        Letter { schemas: server.schemas(), original: bytes(&case["value"]), _server: server }
    }

    fn of(format: &str, schema: impl ToString, payload: &[u8]) -> Letter {
        let answer = json!({"schemaType": format, "schema": schema.to_string()});
        let server = Server::with([("/schemas/ids/1".to_owned(), answer)]);
        Letter { schemas: server.schemas(), original: framed(1, payload), _server: server }
    }

    fn shown(&self) -> String {
        shown(&self.schemas, &self.original)
    }

    fn failure(&self) -> String {
        failure(&self.schemas, &self.original)
    }

    fn repaired(&self, json: &str) -> Vec<u8> {
        self.schemas.encode(&self.original, json.as_bytes()).unwrap()
    }

    fn shown_after(&self, json: &str) -> String {
        shown(&self.schemas, &self.repaired(json))
    }

    fn refusal(&self, json: &str) -> String {
        self.schemas.encode(&self.original, json.as_bytes()).unwrap_err().to_string()
    }

    #[track_caller]
    fn assert_round_trip(&self, expected: &str) {
        assert_eq!(self.shown(), expected);
        assert_eq!(self.repaired(expected), self.original);
    }

    /// Each edit is the text to replace, its replacement, and how the error starts.
    #[track_caller]
    fn assert_refused(&self, edits: &[(&str, &str, &str)]) {
        let shown = self.shown();
        for (old, new, expected) in edits {
            assert!(shown.contains(old), "no {old} in {shown}");
            let refusal = self.refusal(&shown.replacen(old, new, 1));
            assert!(refusal.starts_with(expected), "{new}: {refusal}");
        }
    }
}

#[test]
fn what_the_serializers_wrote_is_shown_as_expected_and_encodes_to_the_same_bytes() {
    let server = recorded();
    let schemas = server.schemas();
    let cases = fixture("cases.jsonl");
    assert_eq!(cases.len(), 8);
    for (case, part) in cases.iter().flat_map(|case| [(case, "key"), (case, "value")]) {
        let (name, original) = (case["name"].as_str().unwrap(), bytes(&case[part]));
        let content = schemas.decode(&original).unwrap().content;
        let Content::Decoded { format, json } = content else { panic!("{name} {part}: {content:?}") };
        assert!(format.to_lowercase().starts_with(name.split('-').next().unwrap()), "{name} is {format}");
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), case[format!("expected_{part}")]);
        assert_eq!(schemas.encode(&original, json.as_bytes()).unwrap(), original, "{name} {part}");
    }
}

#[test]
fn damaged_bytes_fail_or_are_shown_but_can_always_be_repaired() {
    let server = recorded();
    let schemas = server.schemas();
    for case in fixture("cases.jsonl") {
        let original = bytes(&case["value"]);
        let json = shown(&schemas, &original);
        // After the longest message index.
        for at in 8..original.len() {
            for flip in [0x01, 0x80, 0xff] {
                let mut damaged = original.clone();
                damaged[at] ^= flip;
                assert_ne!(schemas.decode(&damaged).unwrap().content, Content::NoRegistry);
            }
            assert_eq!(schemas.encode(&original[..at], json.as_bytes()).unwrap(), original);
        }
    }
}

#[test]
fn only_a_zero_and_a_positive_id_make_a_frame() {
    assert_eq!(schema_id(&[0, 0, 0, 1, 2]), Some(258));
    for bytes in [&[0, 0, 0, 7][..], &[1, 0, 0, 0, 7], &[0, 0x80, 0, 0, 7], &42_i64.to_be_bytes(), b"hello"] {
        assert_eq!(schema_id(bytes), None);
        assert_eq!(Schemas::new(None).decode(bytes), None);
    }
}

#[test]
fn without_a_registry_only_the_id_is_known() {
    let (schemas, original) = (Schemas::new(None), framed(7, b"x"));
    assert_eq!(schemas.decode(&original), Some(Framed { schema: 7, content: Content::NoRegistry }));
    assert_eq!(schemas.encode(&original, b"1").unwrap_err().to_string(), "no schema registry is configured");
}

#[test]
fn a_repair_is_read_as_an_editor_saved_it() {
    for name in ["avro", "protobuf", "json"] {
        let letter = Letter::recorded(name);
        assert_eq!(letter.repaired(&format!("\u{feff}{}\r\n", letter.shown())), letter.original);
        letter.assert_refused(&[
            ("{", r#"{"id":1,"#, r#"the field "id" is given twice at line 1"#),
            ("{", "{,", "the repair is not JSON: "),
        ]);
    }
}
