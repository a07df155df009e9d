//! `dead_letters.mask`, in the commands and the API.

use super::*;
use crate::service::{self, Service};

const PAYMENT: &str = r#"{"type":"record","name":"Payment","fields":[{"name":"card","type":"string"},{"name":"shop","type":"string"}]}"#;
const CARD_KEY: &str = r#"{"type":"record","name":"Key","fields":[{"name":"card","type":"string"}]}"#;

/// In Confluent's wire format. Schema 1 is a payment, and 2 a key that is only a card.
fn avro(schema: u8, strings: &[&str]) -> Vec<u8> {
    let fields = strings.iter().flat_map(|text| [2 * text.len() as u8].into_iter().chain(text.bytes()));
    [0, 0, 0, 0, schema].into_iter().chain(fields).collect()
}

fn registry() -> Service {
    Service::start(|call| {
        let schema = if call.path.contains("ids/1") { PAYMENT } else { CARD_KEY };
        service::Answer { body: json!({ "schema": schema }).to_string(), ..200.into() }
    })
}

fn masked(registry: &Service, more: &str) -> (Deployment, Process) {
    let deployment = Deployment::new("500ms 1h");
    let users = user("a-viewer", "viewer", "*") + &user("an-operator", "operator", "*");
    let registry = format!("schema_registry.url = '{}'", registry.url);
    deployment.configure(&[more, &deployment.sqlite_key(), &registry, &users].join("\n"));
    let router = deployment.start();
    (deployment, router)
}

#[test]
fn the_commands_show_a_field_only_in_a_recorded_reveal_and_send_and_export_the_real_bytes() {
    let registry = registry();
    let (deployment, router) = masked(&registry, MASK);
    let quiet = |key: &str| deployment.failure(key).with("email", EMAIL).with("failure_reason", "Declined");
    let (plain, framed) = (json!({ "payer": [{ "card": CARD }] }).to_string(), avro(1, &[CARD, "north"]));
    let with_card_key = Record { key: Some(avro(2, &[CARD])), ..quiet("").with("business_id", "by-card") };
    deployment
        .let_die(&router, [quiet("plain").valued(&*plain), quiet("framed").valued(&*framed), with_card_key]);
    deployment.hand_over([quiet("framed").valued(&*framed).with("deliver_after", "3h")]);

    let file = deployment.file.with_file_name("value.json");
    let repair = |value: &str| {
        std::fs::write(&file, value).unwrap();
        deployment.cli(&["dlq", "redrive", "1", "--value-file", file.to_str().unwrap(), "--yes"])
    };
    let from_the_mask = repair(deployment.dlq(&["show", "1"])["record"]["value"].as_str().unwrap());
    assert!(from_the_mask.code == 2 && from_the_mask.stderr.contains("a mask is never sent"));
    assert_eq!(deployment.dlq_text(&["show", "1", "--value", "--by", "on-call", "--why", "a typo"]), plain);
    let mended = plain.replace("payer", "buyer");
    let repaired = repair(&mended);
    assert!(repaired.code == 0 && repaired.stdout.contains("[masked]") && !repaired.stdout.contains(CARD));

    let commands: [&[&str]; _] = [
        &["dlq", "show", "1"],
        &["dlq", "show", "2"],
        &["dlq", "show", "3"],
        &["dlq", "list"],
        &["find", "framed"],
        &["find", "by-card"],
        &["trace", "plain"],
        &["trace", "framed"],
        &["trace", "by-card"],
    ];
    for command in commands {
        for text in [deployment.cli(command).stdout, deployment.json(command).to_string()] {
            assert!(
                text.contains("[masked]") && !text.contains(CARD) && !text.contains(EMAIL),
                "{command:?}: {text}"
            );
        }
    }
    assert!(deployment.dlq_text(&["show", "2"]).contains("north"));
    assert!(deployment.dlq_text(&["show", "1"]).contains("by on-call (typed): a typo"));
    for flag in ["--reveal", "--value-json"] {
        assert!(deployment.dlq_text(&["show", "2", flag]).contains(CARD));
    }
    let letter = deployment.dlq(&["show", "2"]);
    assert_eq!((letter["reveals"].as_array().unwrap().len(), &letter["state"]), (2, &json!("open")));

    deployment.dlq(&["redrive", "2", "--yes"]);
    let arrived = deployment.kafka.expect(&deployment.origin, 2);
    assert_eq!(
        ["plain", "framed"].map(|key| find(&arrived, key).value.clone().unwrap()),
        [mended.into(), framed]
    );
    assert_eq!(arrived[0].header("email"), Some(EMAIL));
    let export = deployment.dlq_text(&["export"]);
    assert!(export.contains(CARD) && export.contains(EMAIL) && !export.contains("[masked]"));

    // The record of the reveals goes with an export, once.
    let export_file = deployment.file.with_file_name("export.jsonl");
    std::fs::write(&export_file, &export).unwrap();
    deployment.configure("");
    for _ in 0..2 {
        deployment.dlq(&["import", export_file.to_str().unwrap()]);
        assert_eq!(deployment.dlq(&["show", "2"])["reveals"], letter["reveals"]);
    }
}

#[test]
fn a_viewer_neither_sees_nor_finds_what_is_hidden_and_an_operator_repairs_from_a_reveal() {
    let registry = registry();
    let (deployment, router) = masked(&registry, "dead_letters.mask = 'card email business_id'");
    let payment =
        |key| failed_payment(&deployment.origin, key).with("tenant", "acme").with("business_id", "order-7");
    deployment.let_die(
        &router,
        [
            payment("plain"),
            payment("text").valued(format!("paid with {CARD}")),
            Record { key: Some(avro(2, &[CARD])), ..payment("").valued(avro(1, &[CARD, "north"])) },
        ],
    );
    let (viewer, operator) = (Caller::user("a-viewer"), Caller::user("an-operator"));
    for path in [
        "dead-letters",
        "dead-letters/1",
        "dead-letters/2",
        "dead-letters/3",
        "trace?letter=2",
        "trace?header=tenant=acme",
    ] {
        let Answer { status, text } = viewer.get(&router, path);
        let shows = |secret: &&str| text.contains(secret);
        assert!(
            status == 200 && ![CARD, EMAIL, "order-7", "has expired", "Payments.charge"].iter().any(shows),
            "{path}: {text}"
        );
        assert!(text.contains("DeclinedException"), "{path}: {text}");
    }
    let shown = |caller: &Caller, id| caller.get(&router, &format!("dead-letters/{id}")).ok()["shown"].take();
    assert_eq!([&shown(&viewer, 2)["form"], &shown(&operator, 2)["form"]], ["masked", "text"]);
    assert!(shown(&viewer, 3)["text"].as_str().unwrap().contains("north"));

    let found = |caller: &Caller, query: &str| caller.get(&router, &format!("stats?{query}"));
    let told = |caller: &Caller, query: &str| caller.get(&router, &format!("trace?{query}"));
    for query in
        ["reason=expired", "business_id=order-7", &format!("header=email={EMAIL}"), "header=failure_trace=a"]
    {
        found(&viewer, query).assert_refused(403, "cannot search by it");
        assert_eq!(found(&operator, query).ok()["total"], if query.contains("trace") { 0 } else { 3 });
    }
    told(&viewer, &format!("header=email={EMAIL}")).assert_refused(403, "cannot search by it");
    for sought in ["order-7", CARD] {
        let finds = |caller| {
            [
                found(caller, &format!("key_or_id={sought}")).ok()["total"] != 0,
                told(caller, &format!("q={sought}")).ok()["events"] != json!([]),
            ]
        };
        assert_eq!([finds(&viewer), finds(&operator)], [[false; 2], [true; 2]], "{sought}");
    }
    assert_eq!(found(&viewer, "header=tenant=acme&key=plain").ok()["total"], 1);

    let repair = |json: &Value| {
        operator.post(&router, "redrive", json!({ "filter": { "id": 3 }, "value_json": json }))
    };
    repair(&shown(&operator, 3)["text"]).assert_refused(200, "a mask is never sent");
    let revealed = operator.post(&router, "dead-letters/3/reveal", json!({ "reason": "to repair it" })).ok();
    assert_eq!(json!([revealed["masked"], revealed["reveals"][0]["by"]]), json!([false, "an-operator"]));
    repair(&revealed["shown"]["text"].as_str().unwrap().replace("north", "south").into()).ok();
    assert_eq!(deployment.kafka.expect(&deployment.origin, 1)[0].value, Some(avro(1, &[CARD, "south"])));
    let history = viewer.get(&router, "dead-letters/3").ok()["history"].to_string();
    assert!(history.contains("south") && !history.contains(CARD) && !history.contains(EMAIL), "{history}");
}
