//! The commands on records in Confluent's wire format, as confluent-kafka's serializers write them.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::sql::server;
use crate::support::*;

fn serializers(arguments: &[&str]) -> Vec<Value> {
    let output = Command::new("python3")
        .arg(project_file("tests/broker/schemas/serializers.py"))
        .args(arguments)
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn parsed(shown: &Value) -> Value {
    serde_json::from_str(shown["text"].as_str().unwrap()).unwrap_or_else(|_| panic!("{shown}"))
}

#[test]
fn without_a_registry_that_answers_a_value_is_hex_under_its_schema_and_routing_does_not_ask() {
    let mut deployment = Deployment::new("500ms");
    let framed = b"\0\0\0\0\x07\x06pay";
    let registry = crate::service::Service::start(|_| 503);
    deployment.set_env(&[("REGISTRY_PASSWORD", "hunter2")]);
    let section = format!(
        "[schema_registry]\nurl = {:?}\nusername = 'reader'\npassword = '${{REGISTRY_PASSWORD}}'",
        registry.url
    );
    deployment.configure(&section);
    let router = deployment.start();
    deployment.hand_over([deployment.failure("42").valued(framed).with("retryable", false)]);
    deployment.kafka.expect(&deployment.dead_letters, 1);
    router.stop();
    assert_eq!(registry.calls().len(), 0);

    for (file, says) in
        [(&*section, "schema 7, Confluent wire format; "), ("", "schema 7, Confluent wire format):\n")]
    {
        deployment.configure(file);
        for command in [&["dlq", "show", "1"][..], &["trace", "42"]] {
            let Output { code, stdout, stderr } = deployment.cli(command);
            assert!(code == 0 && stdout.contains(says) && stdout.contains("07 06 70 61"), "{stdout}{stderr}");
            assert!(!(stdout + &stderr).contains("hunter2"));
        }
        assert!(deployment.cli(&["find", "42"]).stdout.contains("schema 7, Confluent wire format"));
    }
    assert!(!registry.calls().is_empty());

    let file = deployment.file.with_file_name("order.json");
    std::fs::write(&file, r#"{"amount":1}"#).unwrap();
    let repair = |flag| deployment.cli(&["dlq", "redrive", "1", flag, file.to_str().unwrap(), "--dry-run"]);
    assert!(repair("--value-json").stderr.contains("no schema registry"));
    assert!(
        repair("--value-file").stdout.contains("warning: The letter's value is in Confluent's wire format")
    );
    std::fs::write(&file, framed).unwrap();
    assert!(!repair("--value-file").stdout.contains("warning"));
}

#[test]
fn matrix_each_format_is_read_found_and_repaired_through_a_real_registry() {
    let (registry, deployment) = (server("TEST_REGISTRY"), Deployment::new("500ms"));
    deployment.configure(&format!("schema_registry.url = {registry:?}"));
    let (_router, cases) = (deployment.start(), serializers(&["make", &registry]));
    let bytes = |case: &Value, part: &str| BASE64_STANDARD.decode(case[part].as_str().unwrap()).unwrap();
    deployment.hand_over(cases.iter().map(|case| {
        let record =
            Record { key: Some(bytes(case, "key")), ..deployment.failure("") }.valued(bytes(case, "value"));
        record.with("retryable", false).with("business_id", case["name"].as_str().unwrap())
    }));
    deployment.kafka.expect(&deployment.dead_letters, cases.len());

    let file = deployment.file.with_file_name("order.json");
    for case in &cases {
        let name = case["name"].as_str().unwrap();
        let id = deployment.dlq(&["list", "--business-id", name])["dead_letters"][0]["id"].to_string();
        let letter = deployment.dlq(&["show", &id]);
        assert_eq!(
            [parsed(&letter["shown_key"]), parsed(&letter["shown"])],
            [&case["expected_key"], &case["expected_value"]].map(Value::clone)
        );
        assert_eq!(parsed(&deployment.json(&["trace", name])["value"]), case["expected_value"]);
        if !["avro", "protobuf", "json"].contains(&name) {
            continue;
        }
        // The key is `{"id":9007199254740993}`, which a double would round to the other.
        let found = |key| deployment.json(&["find", key, "--business-id", name])["dead_letters"].clone();
        assert_eq!(
            (found("9007199254740993")[0]["id"].to_string(), found("9007199254740992")),
            (id.clone(), json!([]))
        );
        assert_eq!(
            deployment.dlq(&["stats", "--key", "9007199254740993", "--business-id", name])["total"],
            1
        );

        let mut order: Value =
            serde_json::from_str(&deployment.dlq_text(&["show", &id, "--value-json"])).unwrap();
        let repair = |order: &Value| {
            std::fs::write(&file, order.to_string()).unwrap();
            deployment.cli(&["dlq", "redrive", &id, "--value-json", file.to_str().unwrap(), "--yes"])
        };
        let mut wrong = order.clone();
        wrong["lines"][0]["amount"] = json!([true]);
        let refusal = repair(&wrong);
        assert!(refusal.code == 2 && refusal.stderr.contains("lines[0].amount"), "{}", refusal.stderr);
        order["lines"][0]["sku"] = json!("mended");
        assert_eq!(repair(&order).code, 0);
        let is_it = |record: &Record| record.header("business_id") == Some(name);
        let arrived = deployment.kafka.read_until(&deployment.origin, |all, _| all.iter().any(is_it));
        let sent = BASE64_STANDARD.encode(arrived.into_iter().find(is_it).unwrap().value.unwrap());
        assert_eq!(serializers(&["read", &registry, name, &sent])[0]["lines"][0]["sku"], "mended");
    }
}
