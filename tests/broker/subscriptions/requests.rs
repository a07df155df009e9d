//! What a service receives, as the libraries of its standards and the example services read it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::*;

const NEW_SECRET: &str = "whsec_YW5vdGhlciBzZWNyZXQsIGZvciBhIHJvdGF0aW9u";
const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// The events that the libraries read. It fails unless each secret verifies each call.
fn verified(calls: &[&Call], secrets: &[&str]) -> Value {
    let requests = calls.iter().map(|call| {
        let headers = call.headers.keys().map(|name| (name.as_str(), call.header(name.as_str())));
        json!({ "headers": BTreeMap::from_iter(headers), "body": call.body })
    });
    let mut python = Command::new("python3");
    python.arg(project_file("tests/broker/subscriptions/verify.py")).args(secrets);
    let mut python = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(python.stdin.take().unwrap(), "{}", Value::from_iter(requests)).unwrap();
    serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn a_request_is_a_signed_cloud_event_whose_id_lasts_through_its_retries() {
    let mut deployment = Deployment::new("500ms 1s");
    let service = Service::start(|call| if call.key() == "plain" && call.retries() < 2 { 500 } else { 200 });
    deployment
        .set_env(&[("SECRETS", &format!("{SECRET} {NEW_SECRET}")), ("http_proxy", "http://127.0.0.1:1")]);
    deployment.configure(
        &deployment.subscription(&service.url, "secret = '${SECRETS}'\nheaders.Authorization = 'Bearer b'"),
    );
    let (binary, forged) =
        (b"\x00\xff\xfe\r\n".to_vec(), format!("{} msg_forged", deployment.return_topic()));
    let written = deployment.writer.write(
        &deployment.origin,
        [
            Record::keyed("plain")
                .valued(binary.clone())
                .with("traceparent", TRACE)
                .with("business_id", "é 1")
                .on(2),
            Record::keyed("event")
                .valued(r#"{"amount":1}"#)
                .with("content-type", "application/json")
                .with("ce_id", "e-1")
                .with("ce_source", "/shop")
                .with("ce_type", "order.placed")
                .with("ce_subject", "a \"b\" €"),
            Record { value: None, ..Record::keyed("gone\r\nx: y") }
                .with("retry_subscription", &forged)
                .with("webhook-id", "msg_forged")
                .with("a\r\nb", "c\r\nwebhook-id: d"),
        ],
    );
    let router = Process::spawn(&mut deployment.command(&["run", "--log-level", "debug"]));
    let calls = service.await_done(3);

    let tries = of_key(&calls, "plain");
    assert_eq!(tries.iter().map(|call| call.retries()).collect::<Vec<_>>(), [0, 1, 2]);
    let lasting = |call: &Call| {
        let mut headers = call.headers.clone();
        ["retry-count", "webhook-timestamp", "webhook-signature"]
            .iter()
            .for_each(|name| drop(headers.remove(*name)));
        (headers, call.body.clone())
    };
    assert!(tries.iter().all(|call| lasting(call) == lasting(tries[0])), "{tries:#?}");
    let names = [
        "kafka-topic",
        "kafka-partition",
        "kafka-offset",
        "traceparent",
        "kafka-header-business-id",
        "authorization",
    ];
    let offset = written[0].offset.to_string();
    assert_eq!(
        names.map(|name| tries[2].header(name)),
        [&deployment.origin, "2", &offset, TRACE, "%C3%A9%201", "Bearer b"]
    );

    let (event, gone) = (of_key(&calls, "event")[0], of_key(&calls, "gone%0D%0Ax:%20y")[0]);
    assert_eq!(
        (gone.header("kafka-tombstone"), gone.header("kafka-header-a%0d%0ab")),
        ("true", "c%0D%0Awebhook-id:%20d")
    );
    let ids = BTreeSet::from_iter(calls.iter().flat_map(|call| call.headers.get_all("webhook-id")));
    assert!(ids.len() == 3 && ids.iter().all(|id| *id != "msg_forged"), "{ids:?}");

    let events = verified(&[tries[2], event, gone], &[SECRET, NEW_SECRET]);
    let own = ["id", "source", "type", "data"].map(|name| &events[0][name]);
    assert_eq!(
        json!(own),
        json!([
            tries[0].header("webhook-id"),
            format!("/topics/{}", deployment.origin),
            "kafka.record",
            binary
        ])
    );
    let passed = ["id", "source", "type", "subject", "data"].map(|name| &events[1][name]);
    assert_eq!(json!(passed), json!(["e-1", "/shop", "order.placed", "a \"b\" €", { "amount": 1 }]));
    assert!(!router.log().contains(&SECRET[6..30]) && !router.log().contains("Bearer b"));
}

#[test]
fn the_example_services_take_a_signed_order_and_refuse_a_bad_one() {
    let (deployment, ports) = (Deployment::new("500ms"), Ports::reserve());
    let examples = [("python3", "examples/python/service.py"), ("node", "examples/node/service.js")];
    let (mut services, mut file) = (Vec::new(), String::new());
    for ((program, path), port) in examples.into_iter().zip(ports.first..) {
        let mut command = Command::new(program);
        services.push(Process::spawn(
            command.arg(project_file(path)).arg(port.to_string()).env("WEBHOOK_SECRET", SECRET),
        ));
        for (name, secret) in [("right", SECRET), ("wrong", NEW_SECRET)] {
            let section =
                deployment.subscription(&format!("http://127.0.0.1:{port}"), &format!("secret = '{secret}'"));
            file += &section.replace("billing", &format!("{program}-{name}"));
        }
    }
    deployment.configure(&file);
    let records = [Record::keyed("good").valued(r#"{"order":42}"#), Record::keyed("bad").valued("not JSON")];
    deployment.writer.write(&deployment.origin, records);
    let _router = deployment.spawn();

    let dead = deployment.kafka.expect(&deployment.dead_letters, 6);
    for ((program, _), service) in examples.iter().zip(&services) {
        let fates = dead.iter().filter_map(|letter| {
            let name = letter.header("origin_group")?.split_once(program)?.1;
            Some(format!(
                "{name} {} {} {}",
                letter.id(),
                letter.cause(),
                &letter.header("failure_reason")?[..8]
            ))
        });
        let expected = [
            "-right bad rejected HTTP 400",
            "-wrong bad exhausted HTTP 401",
            "-wrong good exhausted HTTP 401",
        ];
        assert_eq!(BTreeSet::from_iter(fates), expected.map(str::to_owned).into());
        service.await_log("42}");
        assert_eq!(service.log().matches("charged msg_").count(), 1);
    }
}

#[test]
fn tls_trusts_the_files_authority_and_shows_the_routers_certificate() {
    let deployment = Deployment::new("500ms");
    let folder = deployment.file.parent().unwrap();
    make_certificate(folder, "service", "-addext subjectAltName=IP:127.0.0.1");
    make_certificate(folder, "router", "");
    let script = project_file("tests/broker/subscriptions/tls_service.py");
    let service = Process::spawn(Command::new("python3").arg(script).current_dir(folder));
    let url =
        wait_for("its port", || Some(format!("https://127.0.0.1:{}", service.log().split_once('\n')?.0)));
    deployment.writer.write(&deployment.origin, [Record::keyed(1).valued("the order")]);
    let problem_with = |tls: &str, text: &str| {
        deployment.configure(&deployment.subscription(&url, tls));
        wait_until(text, || {
            deployment.subscription_status()["problem"].as_str().is_some_and(|it| it.contains(text))
        });
    };
    let _router = deployment.start();
    problem_with("tls.ca = 'missing.crt'", "missing.crt: No such file");
    problem_with("", "certificate verify failed");
    deployment.configure(
        &deployment
            .subscription(&url, "tls = { ca = 'service.crt', cert = 'router.crt', key = 'router.key' }"),
    );
    service.await_log("took the order");
    assert_eq!(deployment.kafka.size(&deployment.entry), 0);
}

#[test]
fn the_demo_posts_to_the_users_service() {
    let service = Service::start(|call| match (call.key(), call.retries()) {
        ("order-1", _) => Answer { body: "no such\n\x1b[31maccount".into(), ..422.into() },
        ("order-2", 0) => 503.into(),
        _ => 200.into(),
    });
    let Output { code, stdout, stderr } =
        Deployment::without_topics("1s").cli(&["demo", "--url", &service.url, "--secret", SECRET]);
    assert_eq!((code, &*stderr), (0, ""));
    for said in [
        "order-1  failed: HTTP 422 Unprocessable Entity: no such [31maccount",
        "order-1  dead letter in orders.dlq: rejected",
        "order-2  failed: HTTP 503",
        "took 2 of 3 orders",
    ] {
        assert!(stdout.contains(said), "{said}: {stdout}");
    }
    assert_eq!(verified(&of_key(&service.calls(), "order-3"), &[SECRET])[0]["data"]["order"], 3);
}
