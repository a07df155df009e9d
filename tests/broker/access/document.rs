//! The server against its OpenAPI document, and its errors.

use std::process::Command;

use super::routes::Teams;
use super::*;

fn check(caller: &str, examples: &str, more: &[&str]) {
    let Teams { deployment, router, .. } = Teams::start();
    let (url, seed) = (format!("http://{}", router.address()), fastrand::u32(..).to_string());
    let mut command = Command::new("schemathesis");
    command.current_dir(deployment.file.parent().unwrap()).env("NO_PROXY", "127.0.0.1");
    command
        .env("SCHEMATHESIS_HOOKS", project_file("tests/broker/access/streams.py"))
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command.arg("--config-file").arg(project_file("tests/broker/access/schemathesis.toml"));
    command.args(["run", &format!("{url}/api/openapi.json"), "--max-examples", examples]);
    command.args(["--header", &format!("Authorization: Bearer {}", token(caller))]);
    let output =
        command.args(if more.is_empty() { vec!["--seed", &seed] } else { more.to_vec() }).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("Tested: 26"), "{said}");
    assert_eq!(router.get("/healthz").0, 200);
}

/// Its seed is fixed, because CI must give the same answer each time.
#[test]
fn the_server_keeps_to_its_document() {
    check("everything-operator", "5", &["--phases", "examples,fuzzing", "--seed", "1"]);
}

#[test]
fn matrix_the_server_keeps_to_its_document_for_an_operator() {
    check("everything-operator", "25", &[]);
}

#[test]
fn matrix_the_server_keeps_to_its_document_for_a_viewer_of_one_team() {
    check("payments-viewer", "25", &[]);
}

#[test]
fn every_error_is_json_with_a_sentence_that_names_the_cause() {
    let deployment = Deployment::new("500ms");
    deployment.configure(&deployment.sqlite_key());
    let (router, caller) = (deployment.start(), Caller::default());
    let redrive = |more: Value| {
        let mut body = json!({ "filter": { "id": 1 }, "by": "on-call" });
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        caller.post(&router, "redrives", body)
    };
    for (answer, status, says) in [
        (caller.get(&router, "nothing"), 404, "no such route"),
        (caller.get(&router, "pause"), 405, "does not take GET"),
        (caller.get(&router, "dead-letters/one"), 400, "a whole number"),
        (caller.get(&router, "dead-letters/1"), 422, "the archive has no dead letter 1"),
        (caller.get(&router, "stats?since=yesterday"), 400, "since: write a time like"),
        (caller.get(&router, "stats?id=one"), 400, "id: expected a whole number"),
        (caller.get(&router, "stats?orgin=orders"), 400, "unknown field `orgin`"),
        (caller.get(&router, "timers?limit=0"), 400, "limit: expected a number from 1 to 1000"),
        (caller.get(&router, "trace"), 422, "give one of"),
        (caller.call(&router.address(), "pause", Some("{".into())), 400, "the body is not JSON"),
        (caller.post(&router, "pause", json!({ "origin": deployment.origin })), 422, "this needs `by`"),
        (redrive(json!({ "rate": 99_999_999_999_u64 })), 422, "a whole number from 1 to 4294967295"),
        (redrive(json!({ "value": "a".repeat(13 << 20) })), 422, "larger than 10 MiB"),
        (redrive(json!({ "value": "a".repeat(16 << 20) })), 413, "larger than 16 MiB"),
    ] {
        answer.assert_refused(status, says);
        assert!(!answer.text.contains("eserialize") && !answer.text.contains("u32"), "{}", answer.text);
    }
    caller.get(&router, "stats?since=2026-12-29%2003:04").ok();
}
