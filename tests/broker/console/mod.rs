//! The console in headless Chromium. Each test's Python file acts as the person on call. Its Rust file sets the
//! cluster up, plays everyone else meanwhile, and checks on Kafka what came of it.

mod access;
mod letters;
mod liveness;
mod overview;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const HOSTILE: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>'\"; --\x1b[31m\u{202e}\nline";

/// Runs a function of a Python file, named as `file.function`. Whenever that calls `meanwhile`, this runs
/// `meanwhile` with the same words, and the function goes on with its answer.
fn browse(part: &str, router: &str, deployment: &Deployment, mut meanwhile: impl FnMut(&[&str]) -> Value) {
    let folder = deployment.file.parent().unwrap();
    let given = json!({ "router": router, "prefix": deployment.id, "hostile": HOSTILE, "folder": folder });
    let mut command = Command::new("python3");
    command.arg(project_file("tests/broker/console/browse.py")).args([part, &given.to_string()]);
    let mut browser = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = browser.stdin.take().unwrap();
    for line in BufReader::new(browser.stdout.take().unwrap()).lines() {
        let words: Vec<String> = serde_json::from_str(&line.unwrap()).unwrap();
        writeln!(answers, "{}", meanwhile(&Vec::from_iter(words.iter().map(String::as_str)))).unwrap();
    }
    assert!(browser.wait().unwrap().success(), "{part} failed");
}

/// What every test's Python may ask for: a failure with these headers, or a command.
fn as_usual(deployment: &Deployment, words: &[&str]) -> Value {
    match words {
        ["fail", key, headers @ ..] => {
            let with = |record: Record, pair: &[&str]| record.with(pair[0], pair[1]);
            deployment.hand_over([headers.chunks(2).fold(deployment.failure(key), with)]);
        }
        ["run", arguments @ ..] => {
            let Output { code, stdout, stderr } = deployment.cli(arguments);
            assert_eq!(code, 0, "{stdout}{stderr}");
        }
        _ => panic!("nobody does {words:?}"),
    }
    Value::Null
}

/// The line of the configuration that names an archive.
fn archive(deployment: &Deployment) -> String {
    format!("dead_letters.archive = \"sqlite:{}\"", deployment.file.with_file_name("archive.db").display())
}

/// A failure that dies at once.
fn doomed(deployment: &Deployment, key: &str, reason: &str) -> Record {
    deployment.failure(key).with("failure_reason", reason).with("retryable", false)
}
