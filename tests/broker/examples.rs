//! The Python, Go and Rust examples and the kcat line, as another team would run them.

use std::process::Command;

use crate::support::*;

fn python() -> Command {
    let mut command = Command::new("python3");
    command.arg(project_file("examples/python/consumer.py"));
    command
}

/// Its tests are in the matrix, because the Go that apt installs may be too old for it.
fn go() -> Command {
    Command::new(project_file("examples/go/consumer"))
}

fn consumer(mut example: Command, deployment: &Deployment, group: &str, entry: &str) -> Process {
    Process::spawn(example.args([&deployment.brokers, &deployment.origin, &deployment.topic(group), entry]))
}

fn goes_through_every_level(example: Command) {
    let deployment = Deployment::new("1s 2s 3s 4s");
    let _running = [deployment.start(), consumer(example, &deployment, "billing", &deployment.entry)];
    deployment.writer.write(
        &deployment.origin,
        [Record::keyed("bad").valued("fail").with("own", "kept"), Record::keyed("good")],
    );
    let dead = deployment.retried_at_each_level("bad", &deployment.origin, &[1000, 2000, 3000, 4000]);
    assert!(
        dead.header("own") == Some("kept") && dead.header("failure_reason").unwrap().contains("timed out")
    );
    assert_eq!(deployment.kafka.size(&deployment.entry), 5);
}

#[test]
fn a_failing_python_consumer_goes_through_every_level_to_the_dead_letter_topic() {
    goes_through_every_level(python());
}

#[test]
fn matrix_a_failing_go_consumer_goes_through_every_level_to_the_dead_letter_topic() {
    goes_through_every_level(go());
}

#[test]
fn a_failing_rust_consumer_goes_through_every_level_to_the_dead_letter_topic() {
    goes_through_every_level(Command::new(example("consumer")));
}

#[test]
fn matrix_two_groups_that_skip_each_others_retries_make_one_dead_letter_each() {
    let deployment = Deployment::new("500ms 1s 2s");
    let _running = [
        deployment.start(),
        consumer(python(), &deployment, "billing", &deployment.entry),
        consumer(go(), &deployment, "shipping", &deployment.entry),
    ];
    deployment.writer.write(&deployment.origin, [Record::keyed("bad").valued("fail")]);
    deployment.kafka.expect(&deployment.dead_letters, 2);
    assert_eq!(deployment.delivered(7).len(), 7);
    let dead = deployment.kafka.read(&deployment.dead_letters);
    assert!(dead.len() == 2 && dead[0].header("origin_group") != dead[1].header("origin_group"));
}

fn stops_without_committing_when_refused(example: fn() -> Command) {
    let deployment = Deployment::new("1s");
    let too_small = deployment.topic("too-small");
    deployment.kafka.create(&too_small, 1, &[("max.message.bytes", "100")]);
    deployment.writer.write(
        &deployment.origin,
        [Record::keyed("bad").valued([b"fail".into(), random_bytes(1000)].concat())],
    );
    assert!(!consumer(example(), &deployment, "billing", &too_small).exit().success());
    let _restarted = consumer(example(), &deployment, "billing", &deployment.entry);
    assert_eq!(ids(&deployment.kafka.expect(&deployment.entry, 1)), ["bad"]);
}

#[test]
fn a_python_example_whose_hand_over_is_refused_stops_without_committing() {
    stops_without_committing_when_refused(python);
}

#[test]
fn matrix_a_go_example_whose_hand_over_is_refused_stops_without_committing() {
    stops_without_committing_when_refused(go);
}

#[test]
fn the_kcat_line_of_the_docs_hands_a_record_over() {
    let deployment = Deployment::new("1s");
    let _router = deployment.start();
    let line =
        include_str!("../../docs/applications.md").lines().find(|line| line.contains("| kcat ")).unwrap();
    let line = line
        .replace("localhost:9092", &deployment.brokers)
        .replace("retry_5s", &deployment.entry)
        .replace("orders", &deployment.origin);
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    let arrived = deployment.kafka.expect(&deployment.origin, 1).remove(0);
    assert_eq!((arrived.id(), arrived.header("retry_count")), ("42", Some("1")));
}
