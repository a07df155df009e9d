//! `dlq export` and `import`.

use std::process::Command;

use super::*;

on_each_database!(
    an_export_restores_every_byte_and_history_and_a_second_import_changes_nothing,
    the_first_export_format_is_read_and_written_as_it_always_was,
);

fn an_export_restores_every_byte_and_history_and_a_second_import_changes_nothing(store: Store) {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    let mut sent = awkward(&deployment);
    sent.push(deployment.dead("large", "Timeout").valued(random_bytes(900_000)));
    deployment.write_dead_letters(sent.clone());
    let path = |name| deployment.file.with_file_name(name).display().to_string();
    let (earlier, later) = (path("earlier.jsonl"), path("later.jsonl"));
    deployment.dlq(&["export", &earlier]);
    deployment.dlq(&["discard", "--key", "large", "--yes", "--why", "größe"]);
    assert_eq!(deployment.dlq(&["export", &later])["exported"], sent.len());

    deployment.archive_in(store);
    let import = |arguments: &[&str]| {
        let report = deployment.dlq(&[&["import"], arguments].concat());
        ["added", "updated", "unchanged"].map(|count| report[count].as_u64().unwrap())
    };
    assert_eq!(import(&[&earlier, "--dry-run"]), [10, 0, 0]);
    assert_eq!(import(&[&earlier]), [10, 0, 0]);
    assert_eq!(import(&[&later]), [0, 1, 9]);
    assert_eq!(import(&[&earlier]), [0, 0, 10]);
    // Catching up meets the same letters in Kafka.
    assert!(deployment.dlq_text(&["export"]) == std::fs::read_to_string(later).unwrap());
    deployment.dlq(&["redrive", "--yes"]);
    deployment.dlq(&["redrive", "--yes", "--state", "discarded"]);
    assert_same(&deployment.kafka.read(&deployment.entry), &sent);
}

fn the_first_export_format_is_read_and_written_as_it_always_was(store: Store) {
    let deployment = Deployment::without_topics("500ms");
    deployment.configure(&format!(
        "{}\ndead_letters.keep_resolved = \"3650d\"",
        deployment.archive_in(store).key()
    ));
    let fixture = project_file("tests/fixtures/export-1.jsonl");
    deployment.dlq(&["import", fixture.to_str().unwrap()]);
    assert_eq!(deployment.dlq_text(&["export"]), std::fs::read_to_string(fixture).unwrap());
}

#[test]
fn an_archive_with_the_first_schema_opens_whole() {
    let deployment = Deployment::without_topics("500ms");
    let copy = deployment.file.with_file_name("dead-letters.db");
    let dump = std::fs::read_to_string(project_file("tests/fixtures/archive-1.sql")).unwrap();
    Session::open(&format!("sqlite:{}?mode=rwc", copy.display()))
        .run(&dump)
        .run(&format!("UPDATE archive SET prefix = CAST('{}' AS BLOB)", deployment.id));
    deployment.configure("dead_letters.keep_resolved = \"3650d\"");
    let export = project_file("tests/fixtures/export-1.jsonl");
    assert_eq!(deployment.dlq_text(&["export"]), std::fs::read_to_string(&export).unwrap());
    assert_eq!(deployment.dlq(&["import", export.to_str().unwrap()])["unchanged"], 3);
    assert_eq!(deployment.listed(&["--business-id", "order-123", "--reason", "slow"]), ["42"]);
}

#[test]
fn an_import_takes_a_file_as_windows_saves_it_and_names_a_bad_line() {
    let deployment = Deployment::without_topics("500ms");
    let good = std::fs::read_to_string(project_file("tests/fixtures/export-1.jsonl")).unwrap();
    let file = deployment.file.with_file_name("import.jsonl");
    let import = ["import", file.to_str().unwrap()];
    for (text, says) in [
        (good[..good.len() - 20].to_owned(), "line 3 (the lines before it were imported): it is cut short"),
        (good.replace("\"version\":1", "\"version\":3"), "needs a later release"),
        ("id,key\n".to_owned(), "line 1: it is not a line of an export"),
    ] {
        std::fs::write(&file, text).unwrap();
        deployment.assert_refused(&import, says);
    }
    std::fs::write(&file, format!("\u{feff}{}", good.replace('\n', "\r\n\r\n").trim_end())).unwrap();
    let report = deployment.dlq(&import);
    assert_eq!(json!([report["added"], report["unchanged"]]), json!([1, 2]));
}

#[test]
fn matrix_an_export_goes_to_s3_in_parts_and_comes_back() {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(Store::Sqlite);
    deployment
        .write_dead_letters((0..20).map(|n| deployment.dead(n, "Timeout").valued(random_bytes(600_000))));
    let object = format!("s3://backups/{}/dead letters.jsonl", deployment.id);
    let with_s3 = |verb, secret| {
        let mut command: Command = deployment.command(&["dlq", verb, &object]);
        command.env_clear().env("AWS_ENDPOINT", server("TEST_S3")).env("AWS_ALLOW_HTTP", "true");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        let output =
            command.env("AWS_ACCESS_KEY_ID", "test").env("AWS_SECRET_ACCESS_KEY", secret).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    for (verb, secret, says) in [("import", "test-secret", "not found"), ("export", "wrong-secret", "403")] {
        let (code, stderr) = with_s3(verb, secret);
        assert!(code == 2 && stderr.contains(says) && !stderr.contains(secret), "{stderr}");
    }
    // A request that the store fails is tried again, and may be logged.
    let succeeds = |verb| {
        let (code, stderr) = with_s3(verb, "test-secret");
        assert!(code == 0 && !stderr.contains("test-secret"), "{stderr}");
    };
    succeeds("export");
    let exported = deployment.dlq_text(&["export"]);

    deployment.kafka.delete(&deployment.dead_letters);
    deployment.archive_in(Store::Sqlite);
    succeeds("import");
    assert!(deployment.dlq_text(&["export"]) == exported && exported.lines().count() == 20);
}
