use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const SECRET: &str = "4111111111111111";

fn names() -> MaskedNames {
    MaskedNames(vec!["card".into(), "e_mail".into()])
}

fn shown(record: &Record, for_viewer: bool) -> Shown {
    Mask::new(&names(), for_viewer).show(record, &Schemas::new(None))
}

fn value(text: &str, for_viewer: bool) -> String {
    let shown = shown(&Record::new(None, Some(text.as_bytes()), 0), for_viewer);
    String::from_utf8(shown.record.value().unwrap().into()).unwrap()
}

#[test]
fn a_field_is_hidden_however_it_is_spelt_and_nothing_else_changes() {
    for (real, masked) in [
        (
            r#"{"amount":1.10, "card" : 4111 ,"card":null}"#,
            r#"{"amount":1.10, "card" : "[masked]","card":"[masked]"}"#,
        ),
        (r#"[{"a":{"Card":{"n":["}"]},"b":2}}]"#, r#"[{"a":{"Card":"[masked]","b":2}}]"#),
        (
            r#"{"c\u0061rd":"a\"b","EMail":"x","e-mail":"y"}"#,
            r#"{"c\u0061rd":"[masked]","EMail":"[masked]","e-mail":"[masked]"}"#,
        ),
        (r#"{"body":"{\"card\":4111}"}"#, r#"{"body":"{\"card\":\"[masked]\"}"}"#),
        (r#"{"body":"\ud800 {\"card\":4111}"}"#, r#"{"body":"\\ud800 {\"card\":\"[masked]\"}"}"#),
        ("\u{feff}{\r\n\"card\":\r\n4111\r\n}", "\u{feff}{\r\n\"card\":\r\n\"[masked]\"\r\n}"),
        (r#"{"type":"card","cards":1,"note":"card"}"#, r#"{"type":"card","cards":1,"note":"card"}"#),
    ] {
        assert_eq!([value(real, false), value(real, true)], [masked; 2]);
    }
}

#[test]
fn what_cannot_be_parsed_is_hidden_from_a_viewer_and_from_an_operator_if_it_has_a_masked_field() {
    for real in ["4111", r#""4111""#, "a card was declined", r#"{"id":1,"postcard":"#] {
        assert_eq!([value(real, false), value(real, true)], [real, MASK]);
    }
    for real in [
        r#"{"id":1,"card":"4111"#,
        r#"{"size":"5" disk","card":"4111"}"#,
        "{'card' : 4111}",
        "{card: 4111}",
        "id=1&E-Mail=a",
        "<card>4111</card>",
        "{\"card\":1}\n{\"card\":2}",
    ] {
        assert_eq!([value(real, false), value(real, true)], [MASK; 2], "{real}");
    }
    assert_eq!(value("", true), "");
    let undecoded = shown(&Record::new(Some(b"\0\0\0\0\x07key"), Some(b"\0\0\0\0\x07value"), 0), true);
    assert_eq!([undecoded.key.form, undecoded.value.form], ["number", "masked"]);
    assert_eq!(shown(&Record::new(Some(b"\0\0\0\0\x07a key"), None, 0), true).key.form, "masked");
}

#[test]
fn depth_does_not_get_a_field_past_the_mask() {
    let field = json!({ "card": SECRET }).to_string();
    let nested = "[".repeat(100_000) + &field + &"]".repeat(100_000);
    let quoted = (0..12).fold(field, |inner, _| json!([inner]).to_string());
    for real in [nested, quoted] {
        assert!(value(&real, false).contains(MASK) && !value(&real, false).contains(SECRET));
    }
}

#[test]
fn a_viewer_sees_the_kind_of_a_failure_and_none_of_its_texts() {
    let mut record = Record::new(Some(br#"{"card":4111111111111111,"shop":7}"#), None, 0);
    let reason = format!("ParseException: {SECRET}");
    let texts = [
        "failure_reason",
        "failure_trace",
        "dead_letter_detail",
        "kafka_dlt-exception-message",
        "kafka_exception-stacktrace",
        "__connect.errors.exception.message",
        "dead-letter-cause",
        "reason_poisoned",
        "deserialization-failure-data",
    ];
    record.extend(texts.map(|name| (name.as_bytes(), Some(reason.as_bytes()))));
    record.extend([
        (&b"Card"[..], Some(SECRET.as_bytes())),
        (b"user", Some(br#"{"email":"4111111111111111"}"#)),
    ]);
    let count = |shown: &Shown| String::from_utf8_lossy(shown.record.as_bytes()).matches(SECRET).count();
    let (operator, viewer) = (shown(&record, false), shown(&record, true));
    assert_eq!([count(&operator), count(&viewer)], [texts.len(), 0]);
    assert_eq!(Contract::of(&viewer.record).bytes(Name::FailureReason).unwrap(), b"ParseException [masked]");
    assert!(viewer.key.text.contains("\"shop\": 7") && viewer.is_masked);
}

#[test]
fn masking_the_reason_masks_a_frameworks_too() {
    let mut record = Record::new(None, None, 0);
    record.push_header((b"kafka_dlt-exception-message", Some(SECRET.as_bytes())));
    let masked = Mask::new(&MaskedNames(vec!["failure_reason".into()]), false).headers(&record);
    assert_eq!(masked.headers().next().unwrap().1, Some(MASK.as_bytes()));
}

#[test]
fn without_a_mask_a_viewer_sees_everything() {
    let mut record = Record::new(Some(b"\0\0\0\0\x07a key"), Some(b"card=4111"), 0);
    record.push_header(Name::FailureReason.with("4111"));
    let shown = Mask::new(&MaskedNames::default(), true).show(&record, &Schemas::new(None));
    assert_eq!((shown.record, shown.is_masked), (record, false));
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        r#"[a-c{}\[\]:,\\ ]{0,6}"#.prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        let fields = prop::collection::btree_map(r#"card|CARD|cards|[a-c"\\]{0,3}"#, inner.clone(), 0..5);
        prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), fields.prop_map(|it| json!(it))]
    })
}

fn masked_by_parsing(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(masked_by_parsing),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| match name.eq_ignore_ascii_case("card") {
                true => *value = MASK.into(),
                false => masked_by_parsing(value),
            })
        }
        _ => {}
    }
}

proptest! {
    #[test]
    fn it_hides_what_a_parser_would(mut real in any_json(), pretty: bool) {
        let masked = value(&if pretty { format!("{real:#}") } else { real.to_string() }, false);
        masked_by_parsing(&mut real);
        prop_assert_eq!(serde_json::from_str::<Value>(&masked).unwrap(), real);
    }

    #[test]
    fn text_without_such_a_field_is_never_changed(text in r#"["\\:{}\[\],é a]{0,20}"#) {
        prop_assert_eq!(value(&text, false), text);
    }
}
