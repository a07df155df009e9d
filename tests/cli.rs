//! The command line, as far as it goes without a broker.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

const LEAST: &str = "levels = [\"5s\", \"30s\"]\norigins = [\"orders\", \"payments.*\"]\n";

/// The binary, in a folder that holds only this `levels.toml`.
fn command(file: impl AsRef<[u8]>, arguments: &[&str]) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("levels.toml"), file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_retry-router"));
    command.args(arguments).current_dir(&folder).env_remove("RUST_LOG");
    (command, folder)
}

fn run(file: impl AsRef<[u8]>, arguments: &[&str]) -> (i32, String, String) {
    let (mut command, _folder) = command(file, arguments);
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// An address that takes connections and never answers.
fn silent_broker() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[test]
fn the_demo_shows_the_cycle_and_no_delay_is_short() {
    let (code, stdout, stderr) = run("not even a configuration", &["demo"]);
    assert!(code == 0 && stderr.lines().count() == 1 && stderr.contains("a breaker is open"), "{stderr}");
    let outage = ["the breaker opens", "the breaker closes", "All 60 were paid"];
    for said in ["stand-in", "order-2  retry 1 after", "orders.dlq: exhausted", "orders.dlq: rejected"]
        .iter()
        .chain(&outage)
    {
        assert!(stdout.contains(said), "{said}: {stdout}");
    }
    let mut rows = stdout.split_once("LONGEST").unwrap().1.lines().skip(1);
    for delay in [1.0, 2.0, 3.0, 5.0] {
        let row: Vec<&str> = rows.next().unwrap().split_whitespace().collect();
        assert!(row[3].parse::<f64>().unwrap() >= delay, "{row:?}");
    }
}

#[test]
fn check_lists_the_schedule_topics_and_acls_and_no_secret() {
    let file = format!("{LEAST}[kafka]\nsasl.password = \"hunter2\"");
    let (code, stdout, _) = run(&file, &["check", "--json"]);
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(code, 0);
    assert_eq!(
        report["schedule"][1],
        json!({"retry": 2, "delay_ms": 30_000, "total_ms": 35_000, "tiers": ["retry_5s", "retry_30s"], "hops": 1})
    );
    let topics: Vec<&Value> =
        report["topics"].as_array().unwrap().iter().map(|topic| &topic["name"]).collect();
    assert_eq!(
        topics,
        ["retry_5s", "retry_30s", "retry_dlq", "orders.dlq", "retry_pauses", "retry_held", "retry_suspects"]
    );
    assert_eq!(report["topics"][0]["settings"]["min.insync.replicas"], "2");
    assert!(
        report["acls"]
            .as_array()
            .unwrap()
            .iter()
            .any(|acl| acl["name"] == "payments." && acl["pattern_type"] == "prefixed")
    );
    assert!(!(stdout + &run(&file, &["check"]).1).contains("hunter2"));
}

#[test]
fn check_prints_what_each_policy_does_and_a_warning_is_a_finding() {
    let file = format!("{LEAST}[[policy]]\norigin = \"orders\"\ndelays = [\"1s\", \"47s\"]\nretries = 3\n");
    let (code, stdout, _) = run(&file, &["check"]);
    let rows: Vec<String> =
        stdout.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(code, 0);
    for row in ["1 1s 1s retry_5s", "3 47s 1m 35s retry_5s > retry_30s > retry_5s x3"] {
        assert!(rows.contains(&row.into()), "{row}: {stdout}");
    }
    let (code, stdout, _) = run(format!("{file}[[policy]]\norigin = \"orders\""), &["check", "--json"]);
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((code, &report["warnings"][0]["line"]), (1, &json!(8)));
    assert_eq!(report["policies"][0]["schedule"][2]["total_ms"], 95_000);
}

#[test]
fn check_shows_which_policy_wins() {
    let file = format!(
        "{LEAST}[[policy]]\norigin = 'orders'\nexception = 'ValidationException'\nretries = 0\n\
         [[policy]]\norigin = 'orders'\ngroup = 'pay*'\nretries = 9\nbreaker = true\n"
    );
    for (group, reason, says) in [
        ("payments", "shop.ValidationException: no amount", "the policy of line 4"),
        ("payments", "java.net.SocketTimeoutException", "the policy of line 8"),
        ("mail", "java.net.SocketTimeoutException", "matches no policy"),
    ] {
        let (code, stdout, _) =
            run(&file, &["check", "--origin", "orders", "--group", group, "--exception", reason]);
        assert!(code == 0 && stdout.contains(says), "{stdout}");
    }
    let (_, stdout, _) = run(&file, &["check", "--origin", "orders", "--group", "payments", "--json"]);
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!([&report["policy"]["line"], &report["schedule"][8]["retry"]], [8, 9]);
    assert!(run(&file, &["check", "--origin", "users"]).2.contains("matches nothing in `origins`"));
}

#[test]
fn pause_refuses_what_is_no_origin_and_a_reason_past_its_limit() {
    for (arguments, says) in [
        (&["users"][..], "matches nothing in `origins`"),
        (&["payments.*"], "topic name"),
        (&["orders", "--reason", &"r".repeat(501)], "longer than 500"),
    ] {
        let (code, _, stderr) = run(LEAST, &[&["pause"], arguments].concat());
        assert!(code == 2 && stderr.contains(says), "{stderr}");
    }
}

#[test]
fn a_bad_configuration_stops_every_command_with_its_line() {
    let huge = format!("{LEAST}{}", "# padding\n".repeat(200_000));
    for (file, says) in [
        (
            format!("{LEAST}memroy = \"1GiB\"").into_bytes(),
            "levels.toml: line 3: unknown key `memroy`; the nearest valid key here is `memory`",
        ),
        (
            format!("{LEAST}[kafka]\nbootstrap.server = \"a\"").into_bytes(),
            "line 4: librdkafka has no property `bootstrap.server`; the nearest is `bootstrap.servers`",
        ),
        (
            format!("{LEAST}[kafka]\nsecurity.protocol = \"tls\"").into_bytes(),
            "line 4: Invalid value \"tls\"",
        ),
        (format!("{LEAST}\"\\u001b[2J\" = 1").into_bytes(), "unknown key `\\u{1b}[2J`"),
        ([LEAST.as_bytes(), b"# caf\xe9"].concat(), "line 3: this is not UTF-8"),
        (
            format!("{LEAST}[kafka]\nmax.in.flight = 10\nclient.id = \"a\"").into_bytes(),
            "line 4: the [kafka] settings do not work",
        ),
        (
            format!("{LEAST}[kafka]\nmax.poll.interval.ms = 5000").into_bytes(),
            "line 4: the [kafka] settings do not work",
        ),
        (huge.into_bytes(), "larger than 1 MiB"),
    ] {
        for arguments in [&["check"][..], &["run"], &["setup"], &["status"], &["send", "--origin", "orders"]]
        {
            let (code, stdout, stderr) = run(&file, arguments);
            assert!(code == 2 && stdout.is_empty() && stderr.contains(says), "{arguments:?}: {stderr}");
        }
    }
    assert!(run("", &["check", "--config", "absent.toml"]).2.contains("cannot read absent.toml"));
}

#[test]
fn send_refuses_what_would_only_be_a_dead_letter() {
    for (arguments, says) in [
        (&["--origin", "users"][..], "matches nothing in `origins`"),
        (&["--origin", "orders", "--after", "30"], "has no unit"),
        (&["--origin", "orders", "--after", "31d"], "max_delay"),
        (&["--origin", "orders", "--at", "1800000000"], "epoch seconds"),
    ] {
        let (code, _, stderr) = run(LEAST, &[&["send", "--dry-run"], arguments].concat());
        assert!(code == 2 && stderr.contains(says), "{stderr}");
    }
}

#[test]
fn a_broker_that_does_not_answer_gets_one_message() {
    let (_listener, address) = silent_broker();
    std::thread::scope(|scope| {
        for arguments in
            [&["setup"][..], &["doctor"], &["status"], &["send", "--origin", "orders"], &["pause", "orders"]]
        {
            let arguments = [arguments, &["--brokers", &address]].concat();
            scope.spawn(move || {
                let (code, _, stderr) = run(LEAST, &arguments);
                assert!(
                    code == 2
                        && stderr.lines().count() == 1
                        && stderr.contains("cannot reach Kafka at 127.0.0.1:"),
                    "{stderr}"
                );
            });
        }
    });
}

#[test]
fn find_without_a_broker_searches_the_archive_and_says_what_it_missed() {
    let (_listener, address) = silent_broker();
    let (code, stdout, _) = run(LEAST, &["find", "order-1", "--brokers", &address]);
    assert!(code == 1 && stdout.contains("the tiers were not read: cannot reach Kafka"), "{stdout}");
}

#[test]
fn run_without_a_broker_is_alive_but_not_ready_and_stops_cleanly() {
    let (_listener, address) = silent_broker();
    let (mut command, _folder) = command(LEAST, &["run", "--brokers", &address, "--listen", "127.0.0.1:0"]);
    let mut router = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(router.stderr.take().unwrap()).lines().map(Result::unwrap);
    let http = log.next().unwrap().rsplit_once("address=").unwrap().1.to_owned();
    let complaint = log.find(|line| !line.contains("the console is at")).unwrap();
    let statuses = ["healthz", "readyz"].map(|path| {
        let request = ureq::get(format!("http://{http}/{path}"))
            .config()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        request.call().map(|response| response.status().as_u16()).ok()
    });
    kill(Pid::from_raw(router.id() as i32), Signal::SIGTERM).unwrap();
    assert!(router.wait().unwrap().success());
    assert!(complaint.contains("still trying: cannot reach Kafka"), "{complaint}");
    assert_eq!(statuses, [Some(200), Some(503)]);
}

#[test]
fn doctor_audits_an_applications_properties_in_any_clients_spelling() {
    let audit = |file: &str| {
        let (code, stdout, _) = run(file, &["doctor", "--client", "levels.toml", "--json"]);
        assert!(!stdout.contains("hunter2"));
        let report: Value = serde_json::from_str(&stdout).unwrap();
        let findings =
            report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "ok");
        (
            code,
            findings
                .map(|finding| format!("{} {}", finding["severity"], finding["check"]).replace('"', ""))
                .collect::<Vec<_>>()
                .join(", "),
        )
    };
    let safe = "\u{feff}acks = ALL \r\nenable.idempotence:true\r\n! note\r\ngroup.id=g\r\nenable.auto.commit=false\r\nauto.offset.reset=earliest\r\nsasl.password=hunter2";
    assert_eq!(audit(safe), (0, String::new()));
    let careless = "spring.kafka.producer.acks=1\nspring.kafka.producer.properties.enable.idempotence=false\nmessage.send.max.retries=0\n\
        spring.kafka.consumer.enable-auto-commit=true\nconsumer.auto.offset.reset=latest\nmax.poll.records=100000";
    let errors = "error acks, error idempotence, error retries, error auto_commit, error offset_reset";
    assert_eq!(audit(careless), (1, format!("{errors}, warning requests_in_flight, warning poll_limits")));
    assert_eq!(audit("bootstrap.servers=a\nacks=${ACKS}"), (1, "warning idempotence, unknown acks".into()));
    let (code, _, stderr) = run("colour=blue", &["doctor", "--client", "levels.toml"]);
    assert!(code == 2 && stderr.contains("no Kafka client property"));
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let (code, script, _) = run("", &["completions", shell]);
        assert!(code == 0 && script.contains("setup") && script.contains("dry-run"), "{shell}");
    }
}

#[test]
fn check_cuts_schedules_that_are_too_long_together() {
    let policies = (0..1000).map(|n| format!("[[policy]]\norigin = \"payments.{n}.*\"\nretries = 10000\n"));
    let (code, stdout, _) = run(LEAST.to_owned() + &policies.collect::<String>(), &["check", "--json"]);
    let policy = &serde_json::from_str::<Value>(&stdout).unwrap()["policies"][999];
    assert_eq!(
        (code, policy["schedule"].as_array().unwrap().len(), &policy["schedule_is_cut"]),
        (0, 50, &json!(true))
    );
}

#[test]
fn too_many_globs_and_a_bad_instance_name_are_refused_with_their_limits() {
    let globs: Vec<_> = (0..10_000).map(|n| format!("{}{n}", "a*".repeat(30))).collect();
    let (code, _, stderr) = run(format!("levels = [\"5s\"]\norigins = {globs:?}"), &["check"]);
    assert!(code == 2 && stderr.contains("10 MiB once compiled, which is the limit"), "{stderr}");
    let (code, _, stderr) = run(LEAST, &["run", "--instance", "my router"]);
    assert!(code == 2 && stderr.contains("1 to 249 letters"), "{stderr}");
}
