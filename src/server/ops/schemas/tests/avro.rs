//! Avro's unions, defaults, logical types and limits.

use serde_json::{Value, json};

use super::Letter;

fn avro(schema: Value, payload: &[u8]) -> Letter {
    Letter::of("AVRO", schema, payload)
}

fn long(number: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost_reflect::prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, &mut bytes);
    bytes
}

#[test]
fn fields_are_in_the_schemas_order() {
    let start =
        r#"{"id":9007199254740993,"status":"PAID","placed":"2026-03-01T14:30:00.123Z","lines":[{"sku""#;
    assert!(Letter::recorded("avro").shown().starts_with(start));
}

#[test]
fn a_field_that_does_not_fit_is_named() {
    Letter::recorded("avro").assert_refused(&[
        ("\"-0.05\"", "\"0.005\"", "lines[1].amount: expected at most 22 digits, 2 of them after the point"),
        ("\"-0.05\"", "\"1e20\"", "lines[1].amount: expected at most 22 digits"),
        ("\"-0.05\"", "\"1e999999999\"", "lines[1].amount: expected a decimal in quotes"),
        ("\"-0.05\"", "0.05", "lines[1].amount: expected a decimal in quotes"),
        ("9007199254740993", "9223372036854775808", "id: expected a 64-bit whole number"),
        ("9007199254740993", "9007199254740993.0", "id: expected a 64-bit whole number"),
        ("PAID", "PAYED", r#"status: expected one of NEW, PAID, found "PAYED""#),
        (".123Z", ".1234Z", "placed: expected a time in steps of 1ms"),
        (".123Z", "", "placed: expected a time with an offset"),
        ("\"note\"", "\"nte\"", "nte: shop.Order has no such field; it has id, status,"),
        (r#""sku":"tea","#, "", "lines[0].sku: is missing, and has no default"),
        ("\"für Zoë\"", "7", "note: expected a string, found 7"),
    ]);
    Letter::recorded("avro-types").assert_refused(&[
        ("YWI=", "YQ==", "pair: expected 2 bytes in base64"),
        ("123e4567-", "x", "token: expected a UUID"),
        ("1969-12-31", "1969-12-31T10:00", "day: expected a date"),
        ("14:30:00.005", "14:30:00+02:00", "millis: expected a time of day"),
        ("\"months\"", "\"month\"", "span.month: a duration has no such field"),
        ("\"single\":0.1", "\"single\":1e39", "single: expected a number that fits a 32-bit float"),
        (r#"{"long":7}"#, "7", r#"wide: could be int or long; say which, as in {"int": ...}"#),
        (r#"{"long":7}"#, "7.5", "wide: fits no branch (as int, wide: expected a 32-bit whole number"),
        (r#""either":"7""#, r#""either":[]"#, "either: expected null or long or string, found a list"),
    ]);
}

#[test]
fn a_repair_may_use_other_spellings_of_a_value() {
    let letter = Letter::recorded("avro");
    for (old, new) in [
        ("14:30:00.123Z", "15:30:00.123+01:00"),
        ("\"2026-03-01T14:30:00.123Z\"", "1772375400123"),
        ("12.50", "12.5"),
        ("9007199254740993", "\"9007199254740993\""),
        ("\"für Zoë\"", r#"{"string":"für Zoë"}"#),
    ] {
        assert_eq!(letter.repaired(&letter.shown().replace(old, new)), letter.original, "{new}");
    }
}

#[test]
fn missing_fields_take_defaults_in_avros_own_notation() {
    let inner =
        json!({"type": "record", "name": "Inner", "fields": [{"name": "n", "type": "int", "default": 3}]});
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let fields = json!([
        {"name": "money", "type": money, "default": "\u{ff}"},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1},
        {"name": "note", "type": ["null", "string"], "default": null},
        {"name": "inner", "type": inner, "default": {}},
        {"name": "wrong", "type": "string", "default": null},
    ]);
    let letter = avro(json!({"type": "record", "name": "R", "fields": fields}), b"");
    let expected = r#"{"money":"-0.01","day":"1970-01-02","note":null,"inner":{"n":3},"wrong":""}"#;
    assert_eq!(letter.shown_after(r#"{"wrong":""}"#), expected);
    assert_eq!(letter.refusal("{}"), "wrong: is missing, and its default does not fit its type");
}

#[test]
fn a_branch_is_named_only_where_plain_json_could_be_another() {
    let nan = [&[0][..], &f64::NAN.to_le_bytes()].concat();
    avro(json!(["double", "null"]), &nan).assert_round_trip(r#""NaN""#);
    avro(json!(["double", "string"]), &nan).assert_round_trip(r#"{"double":"NaN"}"#);
    avro(json!(["string", "bytes"]), &[2, 0]).assert_round_trip(r#"{"bytes":""}"#);
    let map = json!(["int", {"type": "map", "values": "int"}]);
    avro(map.clone(), b"\x02\x02\x06abc\x02\0").assert_round_trip(r#"{"abc":1}"#);
    avro(map, b"\x02\x02\x06int\x02\0").assert_round_trip(r#"{"map":{"int":1}}"#);
    assert_eq!(avro(json!(["int", "long"]), b"").shown_after("4000000000"), r#"{"long":4000000000}"#);
}

#[test]
fn logical_types_that_python_does_not_write_are_shown_too() {
    let nanos = json!({"type": "long", "logicalType": "timestamp-nanos"});
    avro(nanos, &long(-1)).assert_round_trip(r#""1969-12-31T23:59:59.999999999Z""#);
    let uuid = json!({"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"});
    avro(uuid, &[0xab; 16]).assert_round_trip(r#""abababab-abab-abab-abab-abababababab""#);
    avro(json!({"type": "long", "logicalType": "made-up"}), &long(5)).assert_round_trip("5");
}

#[test]
fn a_value_that_breaks_its_logical_type_is_still_shown() {
    let millis = json!({"type": "long", "logicalType": "timestamp-millis"});
    avro(millis, &long(i64::MAX)).assert_round_trip("9223372036854775807");
    avro(json!({"type": "int", "logicalType": "time-millis"}), &long(-1)).assert_round_trip("-1");
    assert_eq!(avro(json!({"type": "string", "logicalType": "uuid"}), b"\x06n/a").shown(), r#""n/a""#);
}

#[test]
fn every_bit_of_a_float_survives() {
    for number in [7.038531e-26, f32::MAX, f32::MIN_POSITIVE, -0.0] {
        let letter = avro(json!("float"), &number.to_le_bytes());
        assert_eq!(letter.repaired(&letter.shown()), letter.original, "{number}");
    }
    let letter = avro(json!("double"), b"");
    for number in (1..2000).map(|it| f64::from(it).sqrt() * 1e-30) {
        assert_eq!(letter.repaired(&json!(number).to_string())[5..], number.to_le_bytes());
    }
}

#[test]
fn the_bytes_must_end_where_the_value_does() {
    let expected = "the bytes do not fit the schema (Avro): 2 more follow the value";
    assert_eq!(avro(json!("int"), &[2, 0, 0]).failure(), expected);
    assert!(avro(json!("string"), b"\x06a").failure().ends_with("they end before the value does"));
}

#[test]
fn lengths_and_depths_are_limited() {
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 4});
    assert!(avro(decimal, &[1; 100_000]).failure().ends_with("a decimal is too long"));
    for schema in [json!("string"), json!({"type": "array", "items": "null"})] {
        assert!(avro(schema, &long(400_000_000)).failure().ends_with("over 128 MiB"));
    }
    let list =
        json!({"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]});
    assert!(avro(list.clone(), &[2; 100_000]).failure().ends_with("nested more than 50 deep"));
    let deep = avro(list, &[&[2; 15][..], &[0]].concat());
    assert_eq!(deep.repaired(&deep.shown()), deep.original);
    let endless =
        json!({"type": "record", "name": "R", "fields": [{"name": "r", "type": "R", "default": {}}]});
    assert!(avro(endless, b"").refusal("{}").starts_with("r: is missing"));
}
