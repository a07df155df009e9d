//! Spring Kafka, Kafka Connect and Kafka Streams, with their own dead-letter publishers pointed at
//! the entry tier.

use std::process::Command;

use crate::support::*;

const TABLE: &str = "1s 2s 3s 4s";
const DELAYS: [i64; 4] = [1000, 2000, 3000, 4000];
/// It is not what a serializer would write, so it shows that the bytes are forwarded as they are.
const FAILING: &str = r#"{ "item":  "fail" }"#;

fn java() -> Command {
    let mut java = Command::new("java");
    java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1"]);
    java
}

fn spring(deployment: &Deployment, group: &str, topics: &str) -> Process {
    Process::spawn(java().arg("-jar").arg(project_file("examples/spring/target/orders.jar")).args([
        format!("--spring.kafka.bootstrap-servers={}", deployment.brokers),
        format!("--spring.kafka.consumer.group-id={group}"),
        format!("--orders.topics={topics}"),
        format!("--orders.entry-tier={}", deployment.entry),
    ]))
}

fn apache(class: &str) -> Command {
    let built = project_file("tests/frameworks/target");
    let mut java = java();
    java.args(["-cp", &format!("{0}/classes:{0}/dependency/*", built.display()), class]);
    java
}

fn order(key: &str, value: &str) -> Record {
    Record::keyed(key).valued(value).with("own", "kept").on(2)
}

#[track_caller]
fn retried_with_translated_headers(
    deployment: &Deployment,
    key: &str,
    failed_on: &str,
    reason: &str,
) -> Record {
    let dead = deployment.retried_at_each_level(key, failed_on, &DELAYS);
    assert_eq!((dead.header("origin_topic"), dead.header("own")), (Some(&*deployment.origin), Some("kept")));
    assert!(dead.header("failure_reason").unwrap().contains(reason), "{:?}", dead.header("failure_reason"));
    assert!(dead.header("failure_trace").is_some());
    // A place in a return topic is no place in the origin.
    assert_eq!(dead.header("origin_offset").is_some(), failed_on == deployment.origin);
    let foreign =
        dead.headers.iter().filter(|(name, _)| name.starts_with(b"kafka_dlt") || name.starts_with(b"__"));
    assert_eq!(foreign.count(), 0);
    dead
}

#[test]
fn the_spring_example_goes_through_every_level_rejects_what_it_cannot_read_and_skips_other_groups_retries() {
    let deployment = Deployment::new(TABLE);
    let group = deployment.topic("billing");
    let _running = [deployment.start(), spring(&deployment, &group, &deployment.origin)];
    let anothers =
        order("another's", FAILING).with("retry_origin", &deployment.origin).with("origin_group", "shipping");
    let orders =
        [anothers, order("good", r#"{"item":"tea"}"#), order("garbled", "\u{1}{"), order("bad", FAILING)];
    deployment.writer.write(&deployment.origin, orders);

    let dead = retried_with_translated_headers(&deployment, "bad", &deployment.origin, "IOException");
    assert_eq!((dead.header("origin_group"), dead.partition), (Some(&*group), Some(2)));
    assert_eq!(dead.value.as_deref(), Some(FAILING.as_bytes()));
    let all = deployment.kafka.read(&deployment.dead_letters);
    assert_eq!(ids(&all), ["garbled", "bad"]);
    assert_eq!((all[0].cause(), all[0].value.as_deref()), ("rejected", Some(&b"\x01{"[..])));
}

#[test]
fn spring_goes_through_every_level_on_its_own_return_topic() {
    let deployment = Deployment::new(TABLE);
    deployment.configure(&format!(
        "[[policy]]\norigin = {:?}\nreturn_to = \"{{origin}}.{{group}}.retry\"",
        deployment.origin
    ));
    let group = deployment.topic("billing");
    let returns = format!("{}.{group}.retry", deployment.origin);
    deployment.kafka.create(&returns, 1, &[]);
    let _running =
        [deployment.start(), spring(&deployment, &group, &format!("{},{returns}", deployment.origin))];
    deployment.writer.write(&deployment.origin, [order("bad", FAILING)]);
    retried_with_translated_headers(&deployment, "bad", &returns, "timed out");
    assert_eq!(deployment.kafka.size(&deployment.origin), 1);
}

#[test]
fn connect_goes_through_every_level_from_its_converter_and_from_its_sink() {
    let deployment = Deployment::new(TABLE);
    let Deployment { id, brokers, origin, entry, .. } = &deployment;
    let [worker, sink, offsets] =
        ["worker", "sink", "offsets"].map(|name| deployment.file.with_file_name(name));
    let worker_properties = format!(
        "bootstrap.servers={brokers}\nlisteners=http://127.0.0.1:0\nplugin.discovery=service_load\n\
         offset.storage.file.filename={}\nkey.converter=org.apache.kafka.connect.storage.StringConverter\n\
         value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false",
        offsets.display()
    );
    let sink_properties = format!(
        "name={id}\nconnector.class=failing.Sink\ntopics={origin}\nerrors.tolerance=all\n\
         errors.deadletterqueue.topic.name={entry}\nerrors.deadletterqueue.context.headers.enable=true"
    );
    std::fs::write(&worker, worker_properties).unwrap();
    std::fs::write(&sink, sink_properties).unwrap();
    let _running = [
        deployment.start(),
        Process::spawn(apache("org.apache.kafka.connect.cli.ConnectStandalone").args([worker, sink])),
    ];
    deployment.writer.write(origin, [order("garbled", "{"), order("bad", FAILING)]);
    retried_with_translated_headers(&deployment, "garbled", origin, "DataException");
    retried_with_translated_headers(&deployment, "bad", origin, "IllegalStateException");
}

#[test]
fn streams_goes_through_every_level_from_its_deserializer_and_from_its_processor() {
    let deployment = Deployment::new(TABLE);
    let state = deployment.file.with_file_name("state");
    let mut streams = apache("failing.Streams");
    streams.args([&deployment.brokers, &deployment.origin, &deployment.entry]).arg(state);
    let _running = [deployment.start(), Process::spawn(&mut streams)];
    deployment.writer.write(&deployment.origin, [order("garbled", "no int"), order("bad", "four")]);
    retried_with_translated_headers(&deployment, "garbled", &deployment.origin, "SerializationException");
    retried_with_translated_headers(&deployment, "bad", &deployment.origin, "timed out");
}
