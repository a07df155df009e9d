//! Protobuf's message indexes, imports, unknown fields and limits.

use prost_reflect::prost::encoding::encode_varint;

use super::Letter;

fn proto3(body: &str, payload: &[u8]) -> Letter {
    Letter::of("PROTOBUF", format!("syntax = \"proto3\"; {body}"), payload)
}

/// The bytes as a message's field of this number.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    encode_varint(bytes.len() as u64, &mut field);
    [&field, bytes].concat()
}

fn first_message(bytes: &[u8]) -> Vec<u8> {
    [&[0], bytes].concat()
}

#[test]
fn fields_are_in_the_schemas_order() {
    let start = r#"{"id":9007199254740993,"status":"PAID","serial":18446744073709551615,"#;
    assert!(Letter::recorded("protobuf-text").shown().starts_with(start));
}

#[test]
fn a_field_that_does_not_fit_is_named() {
    Letter::recorded("protobuf").assert_refused(&[
        ("\"12.50\"", "\"a lot\"", "lines[0].amount: expected a decimal in quotes"),
        ("18446744073709551615", "18446744073709551616", "serial: expected an unsigned 64-bit whole number"),
        ("-9223372036854775808", "-9223372036854775809", "points: expected a 64-bit whole number"),
        ("PAID", "PAYED", "status: expected one of NEW, PAID"),
        (
            r#""city":"Oslo""#,
            r#""town":"Oslo""#,
            "customer.home.town: shop.Address has no such field; it has city",
        ),
        ("\"card\"", r#""voucher":"v","card""#, "voucher: cannot be given together with card"),
        ("\"ship_to\"", r#""shipTo":{},"ship_to""#, "ship_to: cannot be given together with ship_to"),
        ("\"-9007199254740993\"", "\"x\"", "notes.x: expected a 64-bit whole number"),
        (".123Z", "", "placed: expected a time such as"),
        ("shop.Address", "shop.Nothing", "attachment.@type: expected the URL of a message in the schema"),
    ]);
}

#[test]
fn missing_fields_take_defaults_unless_they_are_required() {
    let letter = proto3("message M { int32 a = 1; optional int32 b = 2; repeated M c = 3; }", &[0]);
    letter.assert_round_trip(r#"{"a":0,"c":[]}"#);
    assert_eq!(letter.repaired(r#"{"b":null}"#), letter.original);
    let proto2 = Letter::of("PROTOBUF", "message M { required int32 a = 1; }", &[0]);
    assert_eq!(proto2.refusal("{}"), "a: is missing, and is required");
}

#[test]
fn the_index_picks_the_message_whether_or_not_it_counts_maps() {
    let schema = "message A { bool a = 1; } message B { map<bool, int32> m = 1; message C { bool c = 1; } }";
    proto3(schema, &[0]).assert_round_trip(r#"{"a":false}"#);
    proto3(schema, &[2, 0]).assert_round_trip(r#"{"a":false}"#);
    proto3(schema, &[2, 2, 10, 4, 8, 1, 16, 2]).assert_round_trip(r#"{"m":{"true":2}}"#);
    proto3(schema, &[4, 2, 0]).assert_round_trip(r#"{"c":false}"#);
    proto3(schema, &[4, 2, 2]).assert_round_trip(r#"{"c":false}"#);
    for index in [&[][..], &[2, 4], &[1], &[0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0]] {
        let letter = proto3(schema, index);
        assert!(letter.failure().ends_with("the message index names no message of the schema"));
        assert_eq!(letter.refusal("{}"), "the message index names no message of the schema");
    }
    assert_eq!(proto3("message A {}", &[9]).repaired("{}")[5..], [0]);
}

#[test]
fn a_map_may_be_spelt_out_as_confluents_registry_prints_a_descriptor() {
    let entry = "message MEntry { option map_entry = true; string key = 1; int32 value = 2; }";
    let schema = format!("message A {{ repeated .A.MEntry m = 1; {entry} }}");
    proto3(&schema, b"\0\x0a\x05\x0a\x01k\x10\x02").assert_round_trip(r#"{"m":{"k":2}}"#);
}

#[test]
fn fields_that_the_schema_lacks_are_kept_or_dropped_on_purpose() {
    let letter = proto3("message M { M inner = 1; }", &first_message(&field(1, &[16, 7])));
    letter.assert_round_trip(r#"{"inner":{"@unknown":"EAc="}}"#);
    assert!(letter.refusal(r#"{"inner":{}}"#).starts_with("the original has fields that its schema lacks"));
    assert_eq!(letter.shown_after(r#"{"inner":{"@unknown":""}}"#), r#"{"inner":{}}"#);
}

#[test]
fn what_has_no_usual_form_is_shown_as_it_is() {
    proto3("enum E { A = 0; } message M { E e = 1; }", &[0, 8, 9]).assert_round_trip(r#"{"e":9}"#);
    let holding = |file: &str, name: &str, bytes: &[u8]| {
        let schema =
            format!("import 'google/protobuf/{file}.proto'; message M {{ google.protobuf.{name} v = 1; }}");
        proto3(&schema, &first_message(&field(1, bytes)))
    };
    holding("timestamp", "Timestamp", b"\x08\xff\xff\xff\xff\xff\x7f")
        .assert_round_trip(r#"{"v":{"seconds":4398046511103,"nanos":0}}"#);
    holding("any", "Any", b"\x0a\x03a/B\x12\x01\x01")
        .assert_round_trip(r#"{"v":{"type_url":"a/B","value":"AQ=="}}"#);
    holding("struct", "Value", &[8, 0]).assert_round_trip(r#"{"v":null}"#);
    holding("wrappers", "BoolValue", &[]).assert_round_trip(r#"{"v":false}"#);
}

#[test]
fn every_built_in_import_compiles() {
    let names = include_str!("../protobuf/built_in.txt").lines().filter_map(|line| line.strip_prefix("== "));
    let imports: String = names.map(|name| format!("import '{name}'; ")).collect();
    let letter =
        proto3(&format!("{imports} message M {{ google.type.Money price = 1; }}"), &[0, 10, 2, 16, 3]);
    letter.assert_round_trip(r#"{"price":{"currency_code":"","units":3,"nanos":0}}"#);
    assert!(proto3("import 'Cargo.toml'; message M {}", &[0]).failure().contains("not found"));
}

#[test]
fn lengths_and_depths_are_limited() {
    let schema =
        "import 'google/protobuf/any.proto'; message M { repeated M m = 1; google.protobuf.Any a = 2; }";
    let nested = |depth, wrap: &dyn Fn(&[u8]) -> Vec<u8>| {
        proto3(schema, &first_message(&(0..depth).fold(Vec::new(), |inner, _| wrap(&inner))))
    };
    let deep = nested(49, &|inner| field(1, inner));
    assert_eq!(deep.repaired(&deep.shown()), deep.original);
    assert!(nested(5000, &|inner| field(1, inner)).failure().contains("recursion limit"));
    let packed = nested(5000, &|inner| field(2, &[field(1, b"/M"), field(2, inner)].concat()));
    assert!(packed.failure().ends_with("nested more than 50 deep"));
    assert!(proto3(schema, b"\0\x0a\xff\xff\xff\xff\x0f").failure().contains("underflow"));

    let fields: String = (2..500).map(|number| format!("bool f{number} = {number}; ")).collect();
    let wide =
        proto3(&format!("message M {{ repeated M m = 1; {fields} }}"), &first_message(&[10, 0].repeat(5000)));
    assert!(wide.failure().ends_with("more than 2000000 values"));
}
