//! JSON Schema's text, validation and references.

use serde_json::json;

use super::{Letter, Server, framed};

#[test]
fn the_text_is_untouched_in_both_directions() {
    let text = r#"{ "z": 1.10, "a": 123456789012345678901234567890 }"#;
    Letter::of("JSON", json!({"type": "object"}), text.as_bytes()).assert_round_trip(text);
}

#[test]
fn a_payload_is_shown_if_it_is_json_whatever_its_schema_says() {
    assert_eq!(Letter::of("JSON", json!({"type": "object"}), b"[1]").shown(), "[1]");
    let reason = Letter::of("JSON", json!({}), b"{\"a\":").failure();
    assert!(reason.starts_with("the bytes do not fit the schema (JSON Schema): "), "{reason}");
}

#[test]
fn a_field_that_does_not_fit_is_named_through_references() {
    Letter::recorded("json").assert_refused(&[
        ("1250", "\"1250\"", "lines[0].amount.cents: want integer, but got string"),
        ("\"sku\"", "\"skew\":1,\"sku\"", "lines[0]: additionalProperties 'skew' not allowed"),
        ("\"id\"", "\"di\"", "the value: "),
    ]);
}

#[test]
fn a_reference_reaches_no_file() {
    let file = format!("file://{}/tests/fixtures/schemas/cases.jsonl", env!("CARGO_MANIFEST_DIR"));
    let refusal = Letter::of("JSON", json!({"$ref": file}), b"1").refusal("1");
    assert!(refusal.ends_with("it is not among the schema's references in the registry"), "{refusal}");
}

#[test]
fn a_reference_may_be_named_by_a_url_or_relative_to_an_id() {
    for name in ["https://shop.example/count.json", "count.json", "../types/count.json", "urn:shop:count"] {
        let schema = json!({"$id": "https://shop.example/v1/order.json", "items": {"$ref": name}});
        let references = json!([{"name": name, "subject": "count", "version": 1}]);
        let root = json!({"schemaType": "JSON", "schema": schema.to_string(), "references": references});
        let count = json!({"schemaType": "JSON", "schema": r#"{"type":"integer"}"#});
        let server =
            Server::with([("/schemas/ids/1".into(), root), ("/subjects/count/versions/1".into(), count)]);
        let refusal = server.schemas().encode(&framed(1, b""), b"[1, true]").unwrap_err();
        assert_eq!(refusal.to_string(), "[1]: want integer, but got boolean", "{name}");
    }
}
