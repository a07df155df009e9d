//! `dlq erase`, and `keep_open`.

use std::path::Path;
use std::process::Command;

use super::*;

on_each_database!(
    an_erased_letter_leaves_only_who_erased_it_and_never_comes_back,
    open_letters_are_deleted_after_keep_open,
);

/// It stands in each part of a letter, and in what people type about it.
const SECRET: &str = "hermit-crab";

impl Deployment {
    fn personal(&self, key: &str) -> Record {
        let value = format!("{{\"name\":\"{SECRET}\",\"more\":\"{}{SECRET}\"}}", "x".repeat(20_000));
        let letter = self.dead(format!("{key}-{SECRET}"), &format!("no such {SECRET}")).valued(value);
        letter
            .with("business_id", SECRET)
            .with(SECRET, SECRET)
            .with("dead_letter_detail", SECRET)
            .with("origin_group", SECRET)
    }

    fn export_to(&self, name: &str) -> String {
        let file = self.file.with_file_name(name).display().to_string();
        self.dlq(&["export", &file]);
        file
    }
}

/// Closing an SQLite file in this process would end the locks of its connections.
fn files_have(database: &Database, text: &str) -> bool {
    let folder = Path::new(database.url.strip_prefix("sqlite:").unwrap()).parent().unwrap();
    Command::new("grep").args(["-rq", text]).arg(folder).status().unwrap().success()
}

/// How many values in all its tables have the secret.
fn secrets_in(database: &Database) -> i64 {
    let columns = [
        ("dead_letters", "origin_group cause exception business_id record_key lowercase_reason"),
        ("records", "record"),
        ("history", "event"),
        ("retry_reveals", "reveal"),
        ("retry_selections", "job options"),
    ];
    let secret = if database.store == Store::Sqlite {
        format!("CAST('{SECRET}' AS BLOB)")
    } else {
        format!("'{SECRET}'")
    };
    let mut session = database.session();
    let all =
        columns.iter().flat_map(|(table, columns)| columns.split(' ').map(move |column| (table, column)));
    all.map(|(table, column)| {
        session.numbers(&format!("SELECT COUNT(*) FROM {table} WHERE instr({column}, {secret}) > 0"))[0]
    })
    .sum()
}

fn an_erased_letter_leaves_only_who_erased_it_and_never_comes_back(store: Store) {
    let deployment = Deployment::new("500ms");
    let database = deployment.archive_in(store);
    let keys = format!("{}\ndead_letters.mask = ['name']", database.key());
    deployment.configure(&keys);
    deployment
        .write_dead_letters(["open", "repaired", "discarded", "waiting"].map(|key| deployment.personal(key)));
    deployment.write_dead_letters([deployment.dead("another", "Timeout")]);
    let value = deployment.file.with_file_name("value");
    std::fs::write(&value, SECRET).unwrap();
    let repair = ["--value-file", value.to_str().unwrap(), "--why", SECRET, "--yes"];
    deployment.dlq_text(&["show", "1", "--reveal", "--why", SECRET]);
    deployment.dlq(&[&["redrive", "2"], &repair[..]].concat());
    deployment.dlq(&["discard", "3", "--why", SECRET, "--yes"]);
    deployment.dlq(&[&["redrive", "4", "--detach"], &repair[..]].concat());
    let older = deployment.export_to("older.jsonl");
    assert!(secrets_in(&database) > 20);

    deployment.assert_refused(&["erase", "--business-id", "", "--yes"], "a filter is empty");
    let erase = ["erase", "--business-id", SECRET, "--by", "privacy", "--why", "request 12"];
    deployment.assert_refused(&erase, "--yes");
    let plan = deployment.dlq_text(&[&erase[..], &["--dry-run"]].concat());
    let kafka =
        format!("Kafka keeps its own copy of what was in {}, for at least 7d", deployment.dead_letters);
    assert!(plan.contains(&kafka) && plan.contains("Exports and database backups made before now"), "{plan}");
    assert_eq!(deployment.count("erased"), 0);
    // Another process has the file open, as a router would, so that SQLite's log outlives the command.
    let mut other = database.session();
    other.numbers("SELECT COUNT(*) FROM records");
    assert_eq!(deployment.dlq(&[&erase[..], &["--yes"]].concat())["done"], 4);

    assert_eq!(secrets_in(&database), 0);
    if store == Store::Sqlite {
        assert_eq!([SECRET, "request 12"].map(|text| files_have(&database, text)), [false, true]);
    }
    let letter = deployment.dlq(&["show", "2"]);
    assert_eq!(
        json!([letter["state"], letter["origin"], letter["record"]]),
        json!(["erased", deployment.origin, { "key": null, "value": null, "headers": [] }])
    );
    let [repair, erasure] = [0, 1].map(|step| &letter["history"][step]);
    assert_eq!(
        json!([repair["action"], erasure["action"], erasure["by"], erasure["reason"]]),
        json!(["repair", "erase", "privacy", "request 12"])
    );
    assert_eq!(deployment.dlq(&["show", "1"])["reveals"].as_array().unwrap().len(), 1);
    for (arguments, says) in [
        (&["redrive", "1", "--yes"][..], "is erased"),
        (&["redrive", "--state", "erased", "--yes"], "nothing can be done with an erased"),
        (&["show", "1", "--value"], "is erased"),
    ] {
        deployment.assert_refused(arguments, says);
    }
    assert_eq!(deployment.dlq(&["redrives", "resume", "2"])["skipped"], 1);
    assert_eq!(deployment.kafka.read(&deployment.entry).len(), 1);

    // Neither an older export, nor reading the topic again, nor keep_resolved and keep_open undo it.
    let newer = deployment.export_to("newer.jsonl");
    assert!(!std::fs::read_to_string(&newer).unwrap().contains(SECRET));
    assert_eq!(deployment.dlq(&["import", &older])["unchanged"], 5);
    other.run("DELETE FROM positions");
    deployment
        .configure(&format!("{keys}\ndead_letters.keep_resolved = '1s'\ndead_letters.keep_open = '1s'"));
    wait_until("the open letter to go", || deployment.count("open") == 0);
    assert_eq!((deployment.count("erased"), secrets_in(&database)), (4, 0));

    // The newer export erases them in an archive that has them, and keeps them out of one that has not.
    for has_them in [true, false] {
        let database = deployment.archive_in(store);
        has_them.then(|| deployment.dlq(&["import", &older]));
        assert_eq!(deployment.dlq(&["import", &newer])["erased"], if has_them { 4 } else { 0 });
        deployment.dlq(&["import", &older]);
        assert_eq!((deployment.count("all"), deployment.count("erased"), secrets_in(&database)), (5, 4, 0));
        assert_eq!(deployment.dlq(&["show", "2"]), letter);
    }
}

fn open_letters_are_deleted_after_keep_open(store: Store) {
    let deployment = Deployment::new("500ms");
    let database = deployment.archive_in(store);
    let aged = |key, hours: i64| {
        deployment.dead(key, "Timeout").with("dead_letter_time", now_ms() - hours * 3_600_000)
    };
    deployment.write_dead_letters([
        aged("old", 49),
        aged("in a redrive", 49),
        aged("discarded", 49),
        aged("young", 47),
    ]);
    deployment.dlq(&["redrive", "2", "--detach", "--yes"]);
    deployment.dlq(&["discard", "3", "--yes"]);
    // The value of a repair that was never sent goes with its letter.
    let value = deployment.file.with_file_name("value");
    std::fs::write(&value, SECRET).unwrap();
    deployment.dlq(&["redrive", "1", "--value-file", value.to_str().unwrap(), "--detach", "--yes"]);
    deployment.dlq(&["redrives", "stop", "2"]);
    assert_eq!(secrets_in(&database), 1);
    assert_eq!(deployment.count("all"), 4);

    deployment.configure(&format!("{}\ndead_letters.keep_open = '2d'", database.key()));
    deployment.dlq(&["erase", "--dry-run"]);
    assert_eq!(deployment.dlq_text(&["export"]).lines().count(), 4);
    assert!(deployment.cli(&["dlq", "stats"]).stderr.contains("older than keep_open"));
    assert_eq!(deployment.listed(&["--state", "all"]), ["in a redrive", "discarded", "young"]);
    assert_eq!(secrets_in(&database), 0);
}

#[test]
fn a_letter_that_is_being_sent_is_erased_only_once_that_has_ended() {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(Store::Sqlite);
    deployment.write_dead_letters([deployment.personal("sent")]);
    let proxy = Proxy::to(&deployment.brokers);
    let held = proxy.hold(Api::Produce, &[&deployment.entry], Holding::One);
    let mut redrive =
        Process::spawn(&mut deployment.command(&["dlq", "redrive", "--yes", "--brokers", &proxy.address]));
    wait_until("the write", || held.has_caught());
    // So that its write does not run out of time meanwhile.
    redrive.signal(Signal::SIGSTOP);
    let early = deployment.cli(&["dlq", "erase", "1", "--yes"]);
    assert!(early.code == 1 && early.stdout.contains("a redrive is sending it"), "{}", early.stdout);
    redrive.signal(Signal::SIGCONT);
    held.release();
    redrive.exit();
    assert_eq!(deployment.dlq(&["erase", "1", "--yes"])["done"], 1);
}

#[test]
fn erasing_says_what_it_may_have_left() {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(Store::Sqlite);
    deployment.write_dead_letters([deployment.dead("twice", "Timeout")]);
    deployment.dlq(&["redrive", "1", "--yes"]);
    let again = deployment.kafka.read(&deployment.entry).remove(0).with("failure_reason", "Declined");
    deployment.write_dead_letters([again]);
    let warnings =
        |filter: &[&str]| deployment.dlq(&[&["erase", "--dry-run"], filter].concat())["warnings"].to_string();
    assert!(warnings(&["--reason", "declined"]).contains("Dead letter 1 is the same record as 2"));
    assert!(warnings(&["1"]).contains("Dead letter 2 is the same record as 1"));
    assert!(!warnings(&["--key", "twice"]).contains("the same record"));

    deployment.write_dead_letters([deployment.dead("\0\0\0\0\x07\x16customer-42", "Timeout")]);
    let unread = deployment.cli(&["dlq", "erase", "--key", "customer-42", "--yes"]);
    assert!(unread.code == 1 && unread.stderr.contains("were not compared"), "{}", unread.stderr);
}

#[test]
fn erasing_again_rewrites_a_file_that_an_earlier_run_did_not() {
    let deployment = Deployment::new("500ms");
    let database = deployment.archive_in(Store::Sqlite);
    deployment.write_dead_letters([deployment.personal("cleared")]);
    deployment.dlq(&["discard", "--yes"]);
    deployment.configure(&format!("{}\ndead_letters.keep_resolved = '1s'", database.key()));
    wait_until("the letter to be cleared", || deployment.count("all") == 0);
    assert!(files_have(&database, SECRET));
    deployment.dlq(&["erase", "--business-id", SECRET, "--yes"]);
    assert!(!files_have(&database, SECRET));
}
