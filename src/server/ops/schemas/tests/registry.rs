//! How the registry is asked, and how often.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use super::super::{Registry, Schemas};
use super::{Server, bytes, failure, fixture, framed, recorded, shown};

fn with_ids(ids: &[u32]) -> Server {
    Server::with(ids.iter().map(|id| (format!("/schemas/ids/{id}"), json!({"schema": "\"int\""}))))
}

#[test]
fn a_schema_and_an_unknown_id_are_each_asked_for_once_by_all_threads() {
    let server = with_ids(&[1]);
    let schemas = server.schemas();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                assert_eq!(shown(&schemas, &framed(1, &[2])), "1");
                assert_eq!(failure(&schemas, &framed(2, &[2])), "the schema registry has no schema 2");
            });
        }
    });
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_shared_reference_is_fetched_once_even_if_it_was_deleted() {
    let server = recorded();
    let case = fixture("cases.jsonl").into_iter().find(|case| case["name"] == "avro-references").unwrap();
    shown(&server.schemas(), &bytes(&case["value"]));
    let requests = server.requests();
    assert_eq!(requests.len(), 3);
    assert!(requests[2].contains("/v7/subjects/shop%2Faddress.avsc/versions/1?deleted=true "));
}

#[test]
fn references_that_form_a_cycle_or_are_missing_are_named() {
    let needing =
        |it| json!({"schema": "\"int\"", "references": [{"name": it, "subject": it, "version": 1}]});
    let answers = [
        ("/schemas/ids/1", "a"),
        ("/subjects/a/versions/1", "b"),
        ("/subjects/b/versions/1", "a"),
        ("/schemas/ids/2", "c"),
    ];
    let server = Server::with(answers.map(|(path, subject)| (path.to_owned(), needing(subject))));
    let schemas = server.schemas();
    assert_eq!(failure(&schemas, &framed(1, b"")), r#"the schema's references form a cycle through "a""#);
    assert_eq!(failure(&schemas, &framed(2, b"")), r#"the schema registry has no version 1 of subject "c""#);
}

#[test]
fn junk_ids_cause_few_requests_and_do_not_hide_a_real_schema() {
    let server = with_ids(&[100_001, 100_002]);
    let schemas = server.schemas();
    assert_eq!(shown(&schemas, &framed(100_001, &[2])), "1");
    for id in 5_000_000..5_010_000 {
        failure(&schemas, &framed(id, b""));
    }
    assert_eq!(shown(&schemas, &framed(100_002, &[2])), "1");
    for id in 1..10_000 {
        failure(&schemas, &framed(id, b""));
    }
    assert_eq!(server.requests().len(), 202);
    assert!(failure(&schemas, &framed(9_999, b"")).contains("was not asked"));
}

#[test]
fn credentials_are_sent_and_never_repeated() {
    let server = Server::always(401, "hunter2 is wrong".into());
    let secret = || Some("hunter2".to_owned());
    for registry in [
        Registry { username: Some("me".into()), password: secret(), ..server.registry() },
        Registry { token: secret(), ..server.registry() },
    ] {
        let schemas = Schemas::new(Some(registry));
        for id in [1, 2] {
            let expected = "the schema registry answered 401 Unauthorized; check its credentials";
            assert_eq!(failure(&schemas, &framed(id, b"")), expected);
        }
    }
    let [basic, bearer] = &server.requests()[..] else { panic!("a refusal was not remembered") };
    assert!(basic.contains("authorization: Basic bWU6aHVudGVyMg=="));
    assert!(bearer.contains("authorization: Bearer hunter2"));
}

#[test]
fn a_registry_that_hangs_up_is_not_asked_again() {
    let server = Server::new(|_, _| {});
    let url = server.registry().url.replace("//", "//me:hunter2@");
    let schemas = Schemas::new(Some(Registry { url, ..server.registry() }));
    for id in 1..100 {
        let reason = failure(&schemas, &framed(id, b""));
        assert!(reason.starts_with("the schema registry cannot be reached: "), "{reason}");
        assert!(!reason.contains("hunter2"));
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_answer_that_trickles_is_given_up_at_the_deadline() {
    let server = Server::new(|_, mut stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 300\r\n\r\n").unwrap();
        while stream.write_all(b" ").is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    let start = Instant::now();
    let reason = failure(&server.schemas(), &framed(1, b""));
    assert!(reason.contains("timed out"), "{reason}");
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn an_answer_that_is_no_usable_schema_is_explained() {
    for (status, body, expected) in [
        (200, "<html>".to_owned(), "is not a schema; check the registry's url"),
        (404, "<html>".to_owned(), "404 Not Found for schema 1; check its url"),
        (403, String::new(), "403 Forbidden for schema 1"),
        (503, String::new(), "is unavailable"),
        (200, " ".repeat(9 << 20), "is over 8 MiB"),
        (200, r#"{"schema":"","schemaType":"XML"}"#.to_owned(), r#"cannot be used: its type is "XML""#),
        (200, r#"{"schema":"\"nope\""}"#.to_owned(), "schema 1 cannot be used: "),
    ] {
        let reason = failure(&Server::always(status, body).schemas(), &framed(1, b""));
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn a_bad_url_or_ca_file_is_named() {
    let server = with_ids(&[1]);
    let with_ca = |path: &str| Registry { ca_file: Some(path.into()), ..server.registry() };
    for (registry, expected) in [
        (Registry { url: "registry:8081".into(), ..server.registry() }, "url must start with http://"),
        (with_ca("missing.pem"), "ca_file missing.pem cannot be read"),
        (with_ca("Cargo.toml"), "ca_file Cargo.toml holds no PEM certificate"),
    ] {
        let reason = failure(&Schemas::new(Some(registry)), &framed(1, b""));
        assert!(reason.contains(expected), "{reason}");
    }
}
