//! `dlq list`, `stats` and `show`, and `find`.

use super::*;

on_each_database!(
    each_filter_selects_its_letters_and_the_main_exception_comes_first,
    find_looks_in_the_tiers_and_the_archive_and_moves_no_offset,
    the_newest_death_comes_first_whenever_it_was_archived,
    a_header_or_several_ids_select_exactly_their_letters,
);

fn each_filter_selects_its_letters_and_the_main_exception_comes_first(store: Store) {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    let (other, long) = (deployment.topic("other"), |end| "k".repeat(400) + end);
    deployment.write_dead_letters([
        deployment.dead("parse", "ParseException: Größe").with("origin_group", "billing"),
        deployment.dead("a", "java.net.SocketTimeoutException: after 30 ms").with("business_id", "order-1"),
        deployment.dead("A", "java.net.SocketTimeoutException: after 31 ms").with("business_id", "order-12"),
        deployment
            .dead("old", "java.net.SocketTimeoutException")
            .with("dead_letter_time", 1_500_000_000_000_i64),
        Record::keyed("elsewhere").with("origin_topic", &other).with("dead_letter_cause", "expired"),
        deployment.dead(HOSTILE, HOSTILE),
        deployment.dead(long("1"), "Long"),
        deployment.dead(long("2"), "Long"),
    ]);
    let stats = deployment.dlq(&["stats"]);
    let main = stats["exceptions"][0]["exception"].as_str().unwrap();
    assert_eq!((&stats["total"], &stats["exceptions"][0]["count"]), (&json!(8), &json!(3)));
    assert!(deployment.dlq_text(&["stats"]).lines().nth(1).unwrap().contains("SocketTimeoutException"));
    deployment.dlq(&["discard", "--key", "old", "--yes"]);

    let cases: [(&[&str], &[&str]); _] = [
        (&["--origin", &other], &["elsewhere"]),
        (&["--group", "billing"], &["parse"]),
        (&["--cause", "expired"], &["elsewhere"]),
        (&["--exception", main], &["a", "A"]),
        (&["--reason", "GRÖßE"], &["parse"]),
        (&["--reason", "%"], &[HOSTILE]),
        (&["--reason", HOSTILE, "--key", HOSTILE], &[HOSTILE]),
        (&["--business-id", "order-1"], &["a"]),
        (&["--key", "A"], &["A"]),
        (&["--key", &long("2")], &[&long("2")]),
        (&["--state", "discarded"], &["old"]),
        (&["--state", "all", "--until", "2020-01-01"], &["old"]),
        (&["--state", "all", "--since", "1h", "--reason", "timeout"], &["a", "A"]),
        (&["--up-to", "3", "--limit", "2"], &["a", "A"]),
        (&["--group", "billing", "--key", "a"], &[]),
    ];
    for (filters, keys) in cases {
        assert_eq!(deployment.listed(filters), keys, "{filters:?}");
    }
}

fn the_newest_death_comes_first_whenever_it_was_archived(store: Store) {
    const MANY: i64 = 2500;
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    // Each millisecond has several, so pages end among equals.
    let died = |n: i64| 1_700_000_000_000 + n * 7 % 400;
    deployment.write_dead_letters(
        (0..MANY).map(|n| deployment.dead(n, "Timeout").with("dead_letter_time", died(n))),
    );
    let mut expected = Vec::from_iter(0..MANY);
    expected.sort_by_key(|&n| died(n));
    let expected = Vec::from_iter(expected.iter().map(i64::to_string));
    assert_eq!(deployment.listed(&["--limit", "5000"]), expected);

    let first = deployment.dlq_text(&["list", "--limit", "3"]);
    let before = first.split("--before ").nth(1).unwrap().trim();
    assert_eq!(deployment.listed(&["--limit", "5000", "--before", before]), expected[..expected.len() - 3]);
}

fn a_header_or_several_ids_select_exactly_their_letters(store: Store) {
    let deployment = Deployment::new("500ms");
    deployment.archive_in(store);
    let dead = |key| deployment.dead(key, "Timeout");
    deployment.write_dead_letters([
        dead("both").with("tenant", "acme").with("region", "eu=1"),
        dead("one").with("tenant", "acme"),
        dead("longer").with("tenant", "acme-2"),
        // These two have the same bytes, but not as a header.
        dead("tenant").valued("acme"),
        dead("split").with("kind", "tenant").with("acme", "x"),
    ]);
    assert_eq!(deployment.listed(&["--header", "tenant=acme"]), ["both", "one"]);
    assert_eq!(deployment.listed(&["-H", "tenant=acme", "-H", "region=eu=1"]), ["both"]);
    assert_eq!(deployment.dlq_text(&["export", "-H", "tenant=acme"]).lines().count(), 2);
    assert_eq!(deployment.dlq(&["redrive", "-H", "tenant=acme", "--yes"])["done"], 2);
    deployment.assert_refused(&["discard", "3", "1", "--yes"], "dead letter 1 is redriven");
    deployment.assert_refused(&["redrive", "3", "9", "--yes"], "no dead letter 9");
    assert_eq!(deployment.dlq(&["discard", "3", "5", "--yes"])["done"], 2);
    assert_eq!(deployment.dlq(&["redrive", "3,5", "--state", "discarded", "--yes"])["done"], 2);
    assert_eq!(sorted_ids(&deployment.kafka.read(&deployment.entry)), ["both", "longer", "one", "split"]);
}

#[test]
fn show_prints_json_text_and_hex_and_no_command_prints_a_control_character() {
    let deployment = Deployment::new("500ms 1h");
    let valued = |value: &[u8]| deployment.dead("key", "Timeout").valued(value);
    let hostile = deployment.dead(HOSTILE, HOSTILE).valued(HOSTILE).with(HOSTILE, HOSTILE);
    deployment.write_dead_letters([
        valued(br#"{"amount":1.10}"#),
        valued(b"plain"),
        valued(b"\x00\xffab"),
        hostile,
    ]);
    for (id, shown) in [("1", "{\n      \"amount\": 1.10\n"), ("2", "value: plain"), ("3", "00 ff 61 62")] {
        assert!(deployment.dlq_text(&["show", id]).contains(shown), "{shown}");
    }
    assert_eq!(deployment.command(&["dlq", "show", "3", "--value"]).output().unwrap().stdout, b"\x00\xffab");
    deployment.assert_refused(&["show", "5"], "no dead letter 5");

    let commands: [&[&str]; _] = [
        &["dlq", "list"],
        &["dlq", "stats"],
        &["dlq", "show", "4"],
        &["dlq", "redrive", "4", "--dry-run", "--to", &deployment.origin],
        &["dlq", "export"],
        &["find", HOSTILE],
        &["trace", HOSTILE],
    ];
    for command in commands {
        for form in [&[][..], &["--json"]] {
            let Output { code, stdout, .. } = deployment.cli(&[command, form].concat());
            assert!(code == 0 && !stdout.contains(|c: char| c.is_control() && c != '\n'), "{stdout:?}");
        }
    }
}

fn find_looks_in_the_tiers_and_the_archive_and_moves_no_offset(store: Store) {
    let deployment = Deployment::new("500ms 1h");
    deployment.archive_in(store);
    let order =
        |key| deployment.failure(key).with("business_id", "order-123").with("failure_reason", "Slow").on(0);
    let router = deployment.start();
    let sent = deployment.hand_over([
        order("waits").with("retry_count", 1).with("tenant", "acme"),
        order("dead").with("retryable", false).with("tenant", "acme"),
        order("delivered"),
        deployment.failure("unrelated").with("retryable", false).with("tenant", "acme-2").on(0),
    ]);
    deployment.kafka.expect(&deployment.origin, 1);
    deployment.kafka.expect(&deployment.dead_letters, 2);
    deployment.kafka.expect(&deployment.tier("1h"), 1);
    router.stop();
    let commits =
        || [deployment.entry.clone(), deployment.tier("1h")].map(|tier| deployment.kafka.committed(&tier, 0));
    let before = commits();

    let keys = |sought: &[&str]| {
        let found = deployment.json(&[&["find"], sought].concat());
        assert_eq!(found["gaps"], json!([]));
        let keys =
            |place: &str| found[place].as_array().unwrap().iter().map(|it| it["key"].clone()).collect();
        Value::Array(vec![keys("waiting"), keys("dead_letters")])
    };
    for sought in [&["order-123"][..], &["--business-id", "order-123"], &["--header", "tenant=acme"]] {
        assert_eq!(keys(sought), json!([["waits"], ["dead"]]), "{sought:?}");
    }
    assert_eq!(keys(&["--key", "dead"]), json!([[], ["dead"]]));
    assert_eq!(keys(&["delivered"]), json!([[], []]));
    let waiting = &deployment.json(&["find", "waits"])["waiting"][0];
    let due: jiff::Timestamp = waiting["due"].as_str().unwrap().parse().unwrap();
    assert_eq!(due.as_millisecond(), sent[0].time() + 3_600_000);
    assert_eq!(
        json!([waiting["topic"], waiting["retry_count"], waiting["reason"]]),
        json!([deployment.tier("1h"), 2, "Slow"])
    );
    assert_eq!(commits(), before);
}
