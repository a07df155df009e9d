//! A redrive as a job: exactly its preview, each letter once, whatever else happens meanwhile.

use std::io::Write;

use super::*;

on_each_database!(
    a_letter_that_is_discarded_during_a_redrive_is_not_sent,
    a_redrive_sends_exactly_the_letters_of_its_preview,
    a_batch_without_an_answer_is_in_doubt_until_it_is_found_in_the_tier,
    a_batch_that_a_crash_cut_short_is_sent_again_only_when_asked,
    a_router_runs_a_redrive_through_a_stop_and_a_restart_and_sends_each_letter_once,
    of_two_archives_only_one_sends_until_the_other_takes_over,
    a_redrive_shows_how_many_are_retrying_and_died_again,
    a_stopped_redrive_keeps_its_discarded_letters_from_being_cleared,
);

impl Deployment {
    fn with_letters(store: Store, count: usize) -> Deployment {
        let deployment = Deployment::new("500ms 1h");
        deployment.archive_in(store);
        deployment.write_dead_letters((0..count).map(|n| deployment.dead(n, "Timeout")));
        deployment
    }

    fn spawn_dlq(&self, arguments: &[&str]) -> Process {
        Process::spawn(&mut self.command(&[&["dlq"], arguments].concat()))
    }

    /// The keys that have reached the entry tier, in order and with any repeats.
    fn sent(&self) -> Vec<usize> {
        let mut keys: Vec<_> =
            ids(&self.kafka.read(&self.entry)).iter().map(|id| id.parse().unwrap()).collect();
        keys.sort_unstable();
        keys
    }

    fn await_more_sent(&self) {
        let before = self.kafka.size(&self.entry);
        wait_until("another record", || self.kafka.size(&self.entry) > before);
    }

    fn redrive(&self, id: &str) -> Value {
        self.dlq(&["redrives", id])["redrives"][0].clone()
    }
}

fn post(router: &Process, path: &str, body: &Value) -> ureq::Body {
    let request =
        ureq::post(format!("http://{}/api/{path}", router.address())).content_type("application/json");
    request.config().proxy(None).build().send(body.to_string()).unwrap().into_body()
}

fn last_line(mut body: ureq::Body) -> Value {
    serde_json::from_str(body.read_to_string().unwrap().lines().last().unwrap()).unwrap()
}

fn a_letter_that_is_discarded_during_a_redrive_is_not_sent(store: Store) {
    const MANY: usize = 600;
    let deployment = Deployment::with_letters(store, 0);
    deployment
        .write_dead_letters((0..MANY).map(|n| deployment.dead(n, "Timeout").valued(random_bytes(8000))));
    let mut redrive = deployment.spawn_dlq(&["redrive", "--yes", "--rate", "10"]);
    deployment.await_more_sent();
    assert_eq!(deployment.dlq(&["discard", "600", "--yes"])["done"], 1);
    // The rest is a race.
    deployment.dlq(&["redrives", "resume", "1", "--rate", "300", "--detach"]);
    let discarded = 1 + deployment.dlq(&["discard", "--yes"])["done"].as_u64().unwrap();
    assert!(redrive.exit().success());
    assert!(redrive.log().contains(&format!("{discarded} resolved by someone else")), "{}", redrive.log());

    let listed = deployment.listed(&["--state", "discarded", "--limit", "1000"]);
    let mut all = deployment.sent();
    all.extend(listed.iter().map(|key| key.parse::<usize>().unwrap()));
    all.sort_unstable();
    assert_eq!((all, listed.len() as u64), ((0..MANY).collect(), discarded));
}

fn a_redrive_sends_exactly_the_letters_of_its_preview(store: Store) {
    let deployment = Deployment::with_letters(store, 302);
    deployment.dlq(&["discard", "1", "--yes"]);
    let mut asking = deployment.on_a_terminal(&["dlq", "redrive", "--state", "discarded"]);
    asking.await_log("Go ahead?");
    deployment.dlq(&["discard", "2", "--yes"]);
    let router = deployment.start();
    let preview = last_line(post(&router, "preview", &json!({ "filter": { "state": "discarded" } })));
    assert_eq!((&preview["count"], &deployment.dlq(&["discard", "--yes"])["done"]), (&json!(2), &json!(300)));

    let mut keyboard = asking.stdin();
    keyboard.write_all(b"y\n").unwrap();
    assert!(asking.exit().success());
    assert_eq!(deployment.sent(), [0]);

    let mut request = json!({ "filter": preview["bounds"], "by": "on-call", "reason": "" });
    request["filter"]["state"] = json!("discarded");
    let end = last_line(post(&router, "redrive", &request));
    assert_eq!(json!([end["done"], end["skipped"], end["finished"]]), json!([1, 1, true]));
    assert!(last_line(post(&router, "redrive", &request))["error"].to_string().contains("as redrive 2"));
    assert_eq!(deployment.sent(), [0, 1]);
}

fn a_batch_without_an_answer_is_in_doubt_until_it_is_found_in_the_tier(store: Store) {
    let deployment = Deployment::with_letters(store, 5);
    let proxy = Proxy::to(&deployment.brokers);
    let frozen = proxy.hold(Api::Produce, &[&deployment.entry], Holding::All);
    let output = deployment.cli(&["dlq", "redrive", "--yes", "--rate", "10", "--brokers", &proxy.address]);
    assert!(output.code == 2 && output.stdout.contains("1 in doubt"), "{}{}", output.stdout, output.stderr);
    assert_eq!(deployment.listed(&["--state", "in_doubt"]), ["0"]);

    // An export keeps the doubt.
    let (restored, file) =
        (Deployment::with_letters(Store::Sqlite, 0), deployment.file.with_file_name("export"));
    deployment.dlq(&["export", file.to_str().unwrap()]);
    restored.dlq(&["import", file.to_str().unwrap()]);
    assert_eq!(restored.listed(&["--state", "in_doubt"]), ["0"]);

    assert_eq!(deployment.dlq(&["redrive", "--yes"])["done"], 4);
    assert_eq!(deployment.sent(), [1, 2, 3, 4]);
    frozen.release();
    wait_until("the letter to be found", || deployment.count("redriven") == 5);
    assert_eq!(deployment.dlq(&["redrives", "resume", "1"])["skipped"], 4);
    let redrive = deployment.redrive("1");
    assert_eq!(json!([redrive["state"], redrive["sent"], redrive["in_doubt"]]), json!(["finished", 1, 0]));
    assert_eq!(deployment.sent(), [0, 1, 2, 3, 4]);
    // A later one ends it.
    deployment.dlq(&["export", file.to_str().unwrap()]);
    for updated in [5, 0] {
        assert_eq!(restored.dlq(&["import", file.to_str().unwrap()])["updated"], updated);
    }
    assert_eq!(restored.count("redriven"), 5);
}

fn a_batch_that_a_crash_cut_short_is_sent_again_only_when_asked(store: Store) {
    let deployment = Deployment::with_letters(store, 6);
    let proxy = Proxy::to(&deployment.brokers);
    let lost = proxy.hold(Api::Produce, &[&deployment.entry], Holding::All);
    let mut killed = deployment.spawn_dlq(&["redrive", "--yes", "--rate", "20", "--brokers", &proxy.address]);
    wait_until("the first batch", || lost.has_caught());
    killed.signal(Signal::SIGKILL);
    killed.exit();
    assert_eq!(deployment.count("in_doubt"), 2);

    let _router = deployment.start();
    wait_until("the router to finish it", || deployment.redrive("1")["state"] == "finished");
    assert_eq!(deployment.listed(&["--state", "in_doubt"]), ["0", "1"]);
    assert_eq!(
        (deployment.dlq(&["redrive", "--yes"])["done"].as_u64(), deployment.sent()),
        (Some(0), vec![2, 3, 4, 5])
    );

    deployment.dlq(&["redrive", "1", "--state", "in_doubt", "--yes"]);
    deployment.dlq(&["discard", "--state", "in_doubt", "--yes"]);
    assert_eq!((deployment.sent(), deployment.count("discarded")), (vec![0, 2, 3, 4, 5], 1));
    let first = deployment.redrive("1");
    assert_eq!([&first["in_doubt"], &first["doubts_closed"]], [0, 2]);
    let history = &deployment.dlq(&["show", "1"])["history"];
    assert_eq!(
        json!([history[0]["in_doubt"], history[1]["in_doubt"], history[1]["redrive"]]),
        json!([true, null, 2])
    );
}

fn a_router_runs_a_redrive_through_a_stop_and_a_restart_and_sends_each_letter_once(store: Store) {
    const MANY: usize = 1000;
    let deployment = Deployment::with_letters(store, MANY);
    assert_eq!(deployment.count("open"), MANY);
    let (router, proxy) = deployment.start_behind_proxy(&[]);
    // So that a batch is always in hand.
    proxy.slow_writes(&deployment.entry, std::time::Duration::from_millis(500));
    // The page is closed at once.
    let page =
        post(&router, "redrive", &json!({ "filter": {}, "by": "on-call", "reason": "mended", "rate": 10 }));
    deployment.await_more_sent();
    drop(page);
    (0..3).for_each(|_| deployment.await_more_sent());
    router.stop();
    let left = deployment.redrive("1");
    assert_eq!(
        json!([left["state"], left["sent"], left["in_doubt"]]),
        json!(["waiting", deployment.sent().len(), 0])
    );

    // A command runs it until its terminal closes, and then a router.
    let mut command = deployment.spawn_dlq(&["redrives", "resume", "1"]);
    deployment.await_more_sent();
    command.signal(Signal::SIGHUP);
    command.exit();
    let _router = deployment.start();
    deployment.await_more_sent();
    let stopped = deployment.dlq(&["redrives", "stop", "1"]);
    assert_eq!(
        json!([stopped["done"], deployment.redrive("1")["state"]]),
        json!([deployment.sent().len(), "stopped"])
    );

    deployment.dlq(&["redrives", "resume", "1", "--rate", "2000", "--detach"]);
    wait_until("its end", || deployment.redrive("1")["state"] == "finished");
    assert_eq!((deployment.sent(), deployment.count("redriven")), ((0..MANY).collect(), MANY));
    deployment.assert_refused(&["redrives", "resume", "1"], "has finished");
}

fn of_two_archives_only_one_sends_until_the_other_takes_over(store: Store) {
    let deployment = Deployment::with_letters(store, 1);
    // With no `archive`, so it keeps one in its own folder.
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("levels.toml");
    std::fs::write(&other, deployment.configuration(&deployment.levels, "")).unwrap();
    let redrive = |file: &std::path::Path, more: &[&str]| {
        let mut command = deployment.program(env!("CARGO_BIN_EXE_retry-router").as_ref());
        Process::spawn(command.args(["dlq", "redrive", "--yes", "--config"]).arg(file).args(more))
    };
    let both = [&deployment.file, &other].map(|file| (redrive(file, &[]), file));
    let mut ends = both.map(|(mut process, file)| (process.exit().code(), process.log(), file));
    ends.sort();
    let [(Some(0), _, first), (Some(2), refusal, second)] = &ends else { panic!("{ends:?}") };
    assert!(refusal.contains("another archive") && refusal.contains("--take-over"), "{refusal}");
    assert_eq!(deployment.sent(), [0]);

    deployment.write_dead_letters((1..1000).map(|n| deployment.dead(n, "Timeout")));
    let mut running = redrive(first, &["--rate", "1"]);
    deployment.await_more_sent();
    assert!(redrive(second, &["--key", "999", "--take-over"]).exit().success());
    assert_eq!(running.exit().code(), Some(2));
    assert!(running.log().contains("another archive"), "{}", running.log());
    assert_eq!(deployment.json(&["status"])["paused"], json!([]));
    let mut stats = deployment.program(env!("CARGO_BIN_EXE_retry-router").as_ref());
    let said = stats.args(["dlq", "stats", "--config"]).arg(first).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("another archive redrives"));
}

fn a_redrive_shows_how_many_are_retrying_and_died_again(store: Store) {
    let deployment = Deployment::with_letters(store, 10);
    let _router = deployment.start();
    deployment.dlq(&["redrive", "--yes", "--by", "on-call", "--why", "mended"]);
    let arrived = deployment.delivered(10);
    let again =
        |key, name, value| Record { partition: None, ..find(&arrived, key).clone() }.with(name, value);
    deployment.hand_over([
        again("0", "retryable", "false").with("origin_group", "billing"),
        again("0", "retryable", "false").with("origin_group", "mail"),
        again("1", "retryable", "false"),
        again("2", "retry_after", "1h"),
        // Its headers were passed on to another topic's record.
        again("3", "origin_topic", &deployment.topic("invoices")).with("retryable", false),
    ]);
    wait_until("the deaths", || deployment.count("open") == 4);
    let counts =
        || ["sent", "retrying", "died_again"].map(|name| deployment.redrive("1")[name].as_u64().unwrap());
    wait_until("the commits", || counts() == [10, 1, 2]);
    let table = deployment.dlq_text(&["redrives"]);
    assert!(
        table.contains("on-call") && table.contains("mended") && table.contains("2 died again"),
        "{table}"
    );

    let mut keys = deployment.listed(&["--after-redrive", "1"]);
    keys.sort();
    assert_eq!(keys, ["0", "0", "1"]);
    let new = deployment.dlq(&["list", "--key", "1"])["dead_letters"][0]["id"].clone();
    assert_eq!(deployment.dlq(&["show", "2"])["died_again_as"], json!([new]));
    assert_eq!(deployment.dlq(&["show", &new.to_string()])["redriven_from"], 2);
}

fn a_stopped_redrive_keeps_its_discarded_letters_from_being_cleared(store: Store) {
    let deployment = Deployment::new("500ms");
    let database = deployment.archive_in(store);
    deployment.write_dead_letters((0..2).map(|n| deployment.dead(n, "Timeout")));
    deployment.dlq(&["discard", "--yes"]);
    deployment.dlq(&["redrive", "2", "--state", "discarded", "--yes", "--detach"]);
    deployment.dlq(&["redrives", "stop", "1"]);
    drop(database.session().run("UPDATE dead_letters SET resolved_at = 1"));
    assert_eq!(deployment.listed(&["--state", "all"]), ["1"]);
    assert_eq!(deployment.dlq(&["redrives", "resume", "1"])["done"], 1);
}

#[test]
fn ctrl_c_stops_a_redrive_while_its_batch_still_waits_for_kafka() {
    let deployment = Deployment::with_letters(Store::Sqlite, 100);
    let proxy = Proxy::to(&deployment.brokers);
    let frozen = proxy.hold(Api::Produce, &[&deployment.entry], Holding::All);
    let mut redrive = deployment.spawn_dlq(&["redrive", "--yes", "--brokers", &proxy.address]);
    wait_until("the first batch", || frozen.has_caught());
    redrive.signal(Signal::SIGINT);
    redrive.exit();
    // Had the write's failure stopped it, that would be its trouble.
    let job = deployment.redrive("1");
    assert_eq!(json!([job["state"], job["trouble"], job["in_doubt"]]), json!(["stopped", null, 10]));
}

#[test]
fn a_preview_refuses_an_origin_that_cannot_be_and_tells_of_a_pause() {
    let deployment = Deployment::with_letters(Store::Sqlite, 2);
    let (shipping, misspelt) = (deployment.topic("shipping"), deployment.topic("shiping"));
    deployment.kafka.create(&shipping, 1, &[]);
    deployment.kafka.create(&deployment.topic("table"), 1, &[("cleanup.policy", "compact")]);
    for (to, says) in [
        (misspelt.clone(), &*format!("the nearest is {shipping}")),
        (format!("{shipping} "), "is not a topic's name"),
        (deployment.topic("table"), "is compacted"),
    ] {
        deployment.assert_refused(&["redrive", "1", "--to", &to, "--dry-run"], says);
        deployment.assert_refused(&["redrive", "1", "--to", &to, "--yes"], says);
    }
    deployment.assert_refused(&["redrive", "1", "2", "--to", &shipping, "--yes"], "for one dead letter");
    assert_eq!((deployment.sent(), deployment.count("open")), (vec![], 2));

    assert_eq!(deployment.dlq(&["redrive", "--dry-run"])["warnings"], json!([]));
    deployment.write_dead_letters([deployment.dead("lost", "Timeout").with("origin_topic", &misspelt)]);
    assert_eq!(deployment.cli(&["pause", &deployment.origin, "--reason", "the provider is down"]).code, 0);
    let preview = deployment.dlq_text(&["redrive", "--dry-run"]);
    for says in ["is paused", "the provider is down", &format!("no topic {misspelt}")] {
        assert!(preview.contains(says), "{preview}");
    }
}

#[test]
fn two_prefixes_that_share_a_dead_letter_topic_each_take_their_own() {
    let one = Deployment::new("500ms");
    let mut two = Deployment::without_topics("500ms");
    (two.origin, two.dead_letters) = (one.origin.clone(), one.dead_letters.clone());
    two.configure("");
    two.setup();
    let _routers = [&one, &two].map(Deployment::start);
    for (deployment, key) in [(&one, "1"), (&two, "2")] {
        deployment.hand_over([deployment.failure(key).with("retryable", false)]);
    }
    one.kafka.expect(&one.dead_letters, 2);
    assert_eq!([one.listed(&[]), two.listed(&[])], [["1"], ["2"]]);
    for deployment in [&one, &two] {
        assert_eq!(deployment.dlq(&["redrive", "--yes"])["done"], 1);
    }
    two.await_drained();
    let arrived = one.delivered(2);
    assert_eq!(sorted_ids(&arrived), ["1", "2"]);
    assert_eq!(arrived[0].header("dead_letter_prefix"), None);
}
