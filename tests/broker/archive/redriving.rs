//! `dlq redrive` and `discard`.

use std::collections::HashSet;

use super::*;

on_each_database!(
    a_redrive_is_previewed_keeps_every_byte_and_is_recorded,
    a_redrive_stops_at_a_signal_and_two_people_send_nothing_twice,
    a_repair_sends_another_value_or_origin_and_keeps_the_original,
);

fn a_redrive_is_previewed_keeps_every_byte_and_is_recorded(store: Store) {
    let deployment = Deployment::new("500ms 1h");
    deployment.archive_in(store);
    let _router = deployment.start();
    let sent =
        deployment.hand_over(awkward(&deployment).into_iter().map(|record| record.with("retry_count", 2)));
    deployment.kafka.expect(&deployment.dead_letters, sent.len());

    assert_eq!(deployment.dlq(&["redrive", "--dry-run"])["matched"]["total"], sent.len());
    deployment.assert_refused(&["redrive"], "--yes");
    assert_eq!(deployment.kafka.size(&deployment.entry), sent.len() as i64);

    let started = now_ms();
    assert_eq!(
        deployment.dlq(&["redrive", "--yes", "--by", "on-call", "--why", "mended"])["done"],
        sent.len()
    );
    assert_eq!(deployment.dlq(&["redrive", "--yes"])["done"], 0);
    let arrived = deployment.delivered(sent.len());
    assert_same(&arrived, &sent);
    for record in &arrived {
        assert_eq!((record.header("retry_count").unwrap_or("0"), record.cause()), ("0", "none"));
    }
    let letter = deployment.dlq(&["show", "1"]);
    let event = &letter["history"][0];
    let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
    assert!((started..now_ms()).contains(&time.as_millisecond()));
    assert_eq!(
        json!([letter["state"], event["action"], event["by"], event["reason"]]),
        json!(["redriven", "redrive", "on-call", "mended"])
    );
    deployment.assert_refused(&["discard", "1", "--yes"], "is redriven");
}

fn a_redrive_stops_at_a_signal_and_two_people_send_nothing_twice(store: Store) {
    const MANY: usize = 2000;
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    deployment.write_dead_letters((0..MANY).map(|n| deployment.dead(n, "Timeout")));
    let redrive =
        |rate| Process::spawn(&mut deployment.command(&["dlq", "redrive", "--yes", "--rate", rate]));
    let sent = || deployment.kafka.size(&deployment.entry) as usize;

    let mut stopped = redrive("20");
    wait_until("the first records", || sent() > 0);
    stopped.signal(Signal::SIGINT);
    assert_eq!(stopped.exit().code(), Some(1));
    assert!(stopped.log().contains("dlq redrives resume 1"));
    let before = sent();
    assert_eq!(deployment.count("redriven"), before);

    let both = ["300", "400"].map(redrive);
    for mut one in both {
        assert!(one.exit().success());
    }
    let records = deployment.kafka.read(&deployment.entry);
    let keys: HashSet<_> = ids(&records).into_iter().collect();
    assert_eq!([records.len(), keys.len(), deployment.count("redriven")], [MANY; 3]);
}

fn a_repair_sends_another_value_or_origin_and_keeps_the_original(store: Store) {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    let _router = deployment.start();
    deployment.hand_over([
        deployment.failure("typo").valued("EURO").with("retryable", false),
        deployment.failure("expired").with("expires_at", now_ms() - 1000),
        Record::keyed("no origin"),
    ]);
    deployment.kafka.expect(&deployment.dead_letters, 2);
    deployment.kafka.expect(&deployment.shared_dead_letters, 1);
    let [typo, expired, no_origin] = ["typo", "expired", "no origin"].map(|key| deployment.id_of(key));

    let file = deployment.file.with_file_name("value");
    std::fs::write(&file, b"EUR\xff").unwrap();
    deployment.dlq(&["discard", &typo, "--yes", "--why", "hopeless"]);
    deployment.dlq(&[
        "redrive",
        &typo,
        "--state",
        "discarded",
        "--yes",
        "--value-file",
        file.to_str().unwrap(),
    ]);
    let letter = deployment.dlq(&["show", &typo]);
    let [discard, repair] = [&letter["history"][0], &letter["history"][1]];
    assert_eq!(
        json!([letter["record"]["value"], discard["reason"], repair["action"], repair["sent"]["value"]]),
        json!(["EURO", "hopeless", "repair", { "base64": "RVVS/w==" }])
    );

    let hopeless = deployment.cli(&["dlq", "redrive", "--yes"]);
    assert_eq!((hopeless.code, hopeless.stdout.matches("would die again").count()), (1, 2));
    deployment.assert_refused(&["redrive", &no_origin, "--yes", "--to", "forbidden"], "would die again");
    deployment.dlq(&["redrive", &no_origin, "--yes", "--to", &deployment.origin]);
    deployment.dlq(&["redrive", &expired, "--yes", "--drop-expiry"]);
    let arrived = deployment.delivered(3);
    assert_eq!(sorted_ids(&arrived), ["expired", "no origin", "typo"]);
    assert_eq!(find(&arrived, "typo").value.as_deref(), Some(&b"EUR\xff"[..]));
    assert_eq!(deployment.count("open"), 0);
}

#[test]
fn a_redrive_keeps_to_its_rate_and_ends_while_records_fail_back_in() {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(Store::Sqlite);
    let _router = deployment.start();
    deployment.write_dead_letters((0..100).map(|n| deployment.dead(n, "Timeout")));
    let mut redrive = Process::spawn(&mut deployment.command(&["dlq", "redrive", "--yes", "--rate", "20"]));
    let mut failed = HashSet::new();
    wait_until("every record to fail again", || {
        let mut arrived = deployment.kafka.read(&deployment.origin);
        arrived.retain(|record| failed.insert((record.partition, record.offset)));
        deployment.hand_over(arrived.into_iter().map(|record| record.with("retryable", false)));
        failed.len() >= 100
    });
    assert!(redrive.exit().success());
    deployment.kafka.expect(&deployment.dead_letters, 200);
    let arrived = deployment.delivered(100);
    assert_eq!((arrived.len(), deployment.count("open"), deployment.count("redriven")), (100, 100, 100));
    let mut entered = deployment.kafka.read(&deployment.entry);
    entered.retain(|record| record.header("retryable").is_none());
    // They go in pairs, a tenth of a second apart.
    let took = entered[99].time() - entered[0].time();
    assert!(took > 4900 - ON_TIME_MS, "{took}");
}

#[test]
fn a_record_that_the_entry_tier_refuses_stays_open_and_holds_up_no_other() {
    let deployment = Deployment::without_topics("500ms");
    deployment.kafka.create(&deployment.dead_letters, 1, &[]);
    let letter = |(n, size)| deployment.dead(n, "Timeout").valued(random_bytes(size));
    deployment.write_dead_letters([10, 50_000, 10].into_iter().enumerate().map(letter));
    deployment.assert_refused(&["redrive", "--yes"], "retry-router setup");
    deployment.kafka.create(&deployment.entry, 1, &[("max.message.bytes", "10000")]);
    assert_eq!(deployment.cli(&["dlq", "redrive", "--yes"]).code, 1);
    assert_eq!(sorted_ids(&deployment.kafka.read(&deployment.entry)), ["0", "2"]);
    assert_eq!(deployment.listed(&[]), ["1"]);
}
