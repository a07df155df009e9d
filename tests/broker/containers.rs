//! The image's configuration and the Helm chart's, run by the binary with what a container would be given.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "the-token-of-this-test";

/// A folder for /data beside the file, which the returned function puts in place of that path.
fn data_folder(deployment: &Deployment) -> impl Fn(&str) -> String + use<> {
    let data = deployment.file.with_file_name("data");
    std::fs::create_dir(&data).unwrap();
    move |text| text.replace("/data", data.to_str().unwrap())
}

fn stats(router: &Process) -> Value {
    let request = ureq::get(format!("http://{}/api/stats", router.address()));
    let request = request.header("authorization", format!("Bearer {TOKEN}")).config().proxy(None).build();
    serde_json::from_str(&request.call().unwrap().body_mut().read_to_string().unwrap()).unwrap()
}

#[test]
fn in_the_image_dlq_and_find_need_only_the_brokers_and_write_only_to_its_volume() {
    let mut deployment = Deployment::new("500ms");
    let read = |path| std::fs::read_to_string(project_file(path)).unwrap();
    std::fs::write(&deployment.file, format!("prefix = {:?}\n{}", deployment.id, read("docker/levels.toml")))
        .unwrap();
    let (dockerfile, in_data) = (read("docker/Dockerfile"), data_folder(&deployment));
    let variables = dockerfile.split_whitespace().filter_map(|word| word.split_once('='));
    for (name, value) in variables.filter(|&(_, value)| value == "/data") {
        deployment.set_env(&[(name, &in_data(value))]);
    }
    let (brokers, origin) = (deployment.brokers.clone(), deployment.origin.clone());
    deployment.set_env(&[("KAFKA_BROKERS", &brokers), ("LEVELS", "500ms"), ("ORIGINS", &origin)]);

    deployment.writer.write(&deployment.dead_letters, [deployment.failure("dead")]);
    assert_eq!(deployment.dlq(&["list"])["dead_letters"][0]["key"], "dead");
    assert_eq!(deployment.json(&["find", "dead"])["dead_letters"][0]["key"], "dead");
    assert_eq!(std::fs::read_dir(deployment.file.parent().unwrap()).unwrap().count(), 2);

    deployment
        .set_env(&[("CONSOLE_TOKEN", TOKEN), ("ARCHIVE_URL", &in_data("sqlite:/data/dead-letters.db"))]);
    assert_eq!(stats(&deployment.spawn_with(&["--listen", "127.0.0.1:0"]).ready())["total"], 1);
}

/// Gives the deployment the chart's file and its pod's variables, and returns the container.
fn install(deployment: &mut Deployment, values: &str, secrets: &Value) -> Value {
    let to_json = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.stdin))))";
    let mut helm = Command::new("bash");
    helm.args(["-o", "pipefail", "-c", "helm template router \"$0\" --values - | python3 -c \"$1\""]);
    helm.arg(project_file("docker/chart")).arg(to_json).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helm = helm.spawn().unwrap();
    helm.stdin.take().unwrap().write_all(values.as_bytes()).unwrap();
    let output = helm.wait_with_output().unwrap();
    assert!(output.status.success());
    let objects: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let [file, pods] =
        ["ConfigMap", "StatefulSet"].map(|kind| objects.iter().find(|it| it["kind"] == kind).unwrap());

    std::fs::write(&deployment.file, file["data"]["levels.toml"].as_str().unwrap()).unwrap();
    let (container, in_data) = (&pods["spec"]["template"]["spec"]["containers"][0], data_folder(deployment));
    for variable in container["env"].as_array().unwrap() {
        let (source, text) = (&variable["valueFrom"], |value: &Value| value.as_str().unwrap().to_owned());
        let value = match &source["secretKeyRef"] {
            _ if source["fieldRef"]["fieldPath"] == "metadata.name" => "router-0".to_owned(),
            Value::Null => text(&variable["value"]),
            secret => text(&secrets[text(&secret["name"])][text(&secret["key"])]),
        };
        deployment.set_env(&[(&text(&variable["name"]), &in_data(&value))]);
    }
    container.clone()
}

#[test]
fn a_router_runs_as_the_chart_renders_it() {
    let mut deployment = Deployment::without_topics("500ms");
    deployment.kafka.create(&deployment.origin, 3, &[]);
    let values = json!({
        "kafka": { "brokers": deployment.brokers },
        "archive": { "secret": { "name": "archive" } },
        "console": { "secret": { "name": "console" } },
        "config": { "levels": ["500ms"], "origins": [deployment.origin], "prefix": deployment.id, "topics": { "partitions": 2 } },
    });
    let secrets = json!({ "archive": { "url": "sqlite:/data/archive.db" }, "console": { "token": TOKEN } });
    let container = install(&mut deployment, &values.to_string(), &secrets);
    let arguments = container["args"].as_array().unwrap().iter();
    let arguments =
        arguments.map(|it| it.as_str().unwrap().replace("$(POD_NAME)", &deployment.env["POD_NAME"]));
    let router = Process::spawn(deployment.command(&[]).args(arguments).args(["--listen", "127.0.0.1:0"]));

    for probe in ["livenessProbe", "readinessProbe"] {
        wait_until(probe, || router.get(container[probe]["httpGet"]["path"].as_str().unwrap()).0 == 200);
    }
    deployment.hand_over([deployment.failure("retried"), deployment.failure("dead").with("retry_count", 1)]);
    assert_eq!(ids(&deployment.kafka.expect(&deployment.origin, 1)), ["retried"]);
    wait_until("the archive", || stats(&router)["total"] == 1);
    assert_eq!(deployment.dlq(&["list"])["dead_letters"][0]["key"], "dead");
    assert_eq!(deployment.kafka.partitions(&deployment.entry), 2);
    assert!(router.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    // A second under the same name stops the first, so the name has reached the group.
    let (mut first, _second) =
        (router, deployment.spawn_with(&["--instance", "router-0", "--listen", "127.0.0.1:0"]));
    assert!(!first.exit().success() && first.log().contains("the same instance name"));
}

#[test]
fn the_chart_with_everything_switched_on_renders_a_valid_file() {
    let mut deployment = Deployment::without_topics("5s");
    let values = std::fs::read_to_string(project_file("docker/chart/ci/full-values.yaml")).unwrap();
    let secrets = json!({
        "kafka-login": { "user": "router", "pass": "hunter2", "key-password": "hunter2" },
        "archive": { "uri": "postgres://db/letters" },
        "console": { "token": TOKEN, "payments": "the-token-of-payments", "proxy": "the-secret-of-the-proxy" },
        "webhook": { "secret": "whsec_c2l4dGVlbiBieXRlcyBhdCB0aGUgbGVhc3Q=" },
    });
    install(&mut deployment, &values, &secrets);
    let report = deployment.json(&["check"]);
    let settings = &report["topics"][0]["settings"];
    assert_eq!(
        [&settings["segment.bytes"], &settings["unclean.leader.election.enable"]],
        [&json!("104857600"), &Value::Null]
    );
    assert_eq!([&report["policies"][0]["jitter"], &report["warnings"]], [&json!(0.2), &json!([])]);
    assert_eq!(report["access"]["http.user payments-oncall"], "operator of payments.*");
    assert_eq!(report["access"]["http.proxy.group support"], "viewer of *");
    let subscription = &report["subscriptions"][0];
    assert_eq!([&subscription["concurrency"], &subscription["signed"]], [&json!(64), &json!(true)]);
    let policy = &report["policies"][0];
    assert_eq!([&policy["breaker"]["share"], &policy["exception"][1]], [&json!(0.5), &json!("i/o timeout")]);
}
