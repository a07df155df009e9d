//! The alert rules and the dashboard, against what a real Prometheus scrapes from a router.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::service::Service;
use crate::support::*;

struct Prometheus {
    address: String,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(router: &Process) -> Prometheus {
        let folder = TempDir::new().unwrap();
        let configuration = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [project_file("monitoring/alerts.yaml")],
            "scrape_configs": [{ "job_name": "routers", "static_configs": [{ "targets": [router.address()] }] }],
        });
        std::fs::write(folder.path().join("prometheus.yaml"), configuration.to_string()).unwrap();
        let process = Process::spawn(Command::new("prometheus").current_dir(&folder).args([
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]));
        process.await_log("Server is ready");
        let address = wait_for("the port of Prometheus", || {
            let log = process.log();
            let line = log.lines().find(|line| line.contains("Listening on"))?;
            line.split(' ').find_map(|field| field.strip_prefix("address=")).map(str::to_owned)
        });
        Prometheus { address, _process: process, _folder: folder }
    }

    fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let request = ureq::get(format!("http://{}/api/v1/{path}", self.address));
        let request = request.query_pairs(parameters.iter().copied());
        let mut response = request.config().http_status_as_error(false).proxy(None).build().call().unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }

    /// Waits until `query` returns a number that has all of `labels`.
    #[track_caller]
    fn await_data(&self, query: &str, labels: &[&str], mut meanwhile: impl FnMut()) {
        wait_until(&format!("{query} to return data with the labels {labels:?}"), || {
            meanwhile();
            items(&self.api("query", &[("query", query)])["result"]).iter().any(|series| {
                series["value"][1] != "NaN" && labels.iter().all(|label| series["metric"][label].is_string())
            })
        });
    }

    /// Checks each selector by itself, since `or`, `unless` and `absent` would hide a misspelt one.
    #[track_caller]
    fn await_names(&self, query: &str) {
        let (selectors, labels) = names(query);
        assert!(!selectors.is_empty(), "{query} selects nothing");
        selectors.iter().for_each(|selector| self.await_data(selector, &labels, || ()));
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &str, close: char) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split_once(close).unwrap().0)
}

/// A query's selectors, and the labels that it groups or matches by. Any word that is not known to
/// be something else is taken for a metric.
fn names(query: &str) -> (Vec<&str>, Vec<&str>) {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_:.".contains(c);
    let (mut selectors, mut labels, mut rest) = (Vec::new(), Vec::new(), query);
    while let Some(start) = rest.find(in_word) {
        let from = &rest[start..];
        let word = from.split(|c| !in_word(c)).next().unwrap();
        rest = &from[word.len()..];
        match word {
            "by" | "on" => {
                let list;
                (list, rest) = rest.split_once(')').unwrap();
                labels.extend(list.split(|c| !in_word(c)).filter(|label| !label.is_empty()));
            }
            "sum" | "max" | "or" | "unless" | "offset" | "group_left" => {}
            _ if rest.starts_with('(') || word.starts_with(|c: char| c.is_ascii_digit()) => {}
            _ if rest.starts_with('{') => {
                let selector;
                (selector, rest) = from.split_at(from.find('}').unwrap() + 1);
                // `!=` would also match a series that lacks the label.
                let matchers = selector[word.len() + 1..].split(',');
                let negated = matchers.filter_map(|matcher| matcher.split_once('!'));
                labels.extend(negated.map(|(label, _)| label.trim()));
                selectors.push(selector);
            }
            _ => selectors.push(word),
        }
    }
    (selectors, labels)
}

#[test]
fn the_dashboard_and_the_rules_find_their_data_in_a_real_scrape() {
    let deployment = Deployment::without_topics("500ms 1s").with_topics(1, &[("max.message.bytes", "10000")]);
    let service = Service::start(|_| 204);
    // Exactly-once adds the transactions to all the other metrics.
    deployment.configure(&format!(
        "{EXACTLY_ONCE}\ndead_letters.archive = \"sqlite:archive.db\"\n{PAYMENTS_BREAKER}\n\
         [[subscription]]\ngroup = '{0}'\ntopics = ['{0}-missing']\nurl = '{1}'\n\
         [[subscription]]\ngroup = '{0}-idle'\ntopics = ['{0}-orders']\nurl = '{1}'",
        deployment.id, service.url
    ));
    let router = deployment.start();
    deployment.open_breaker("payments", "java.io.IOException", 3_600_000);
    deployment.open_breaker("payments-abroad", "java.io.IOException", -1);
    deployment.kafka.create(&deployment.topic("other"), 1, &[]);
    let pause = ["pause", &deployment.topic("other"), "--group", "mail", "--reason", "an outage"];
    assert_eq!(deployment.cli(&pause).code, 0);
    let failure = |key: &str| deployment.failure(key).with("failure_reason", "java.io.IOException: no route");
    deployment.hand_over([
        failure("last retry").with("retry_count", 1).with("Retry-After", 30),
        failure("refused by its origin").valued(random_bytes(50_000)),
    ]);
    deployment.hand_over((0..150).map(|_| failure("dead").with("retryable", false)));
    router.await_metric("dead_letters_total", &[], |count| count == 151.0);
    let prometheus = Prometheus::scraping(&router);

    // The burst was over before the first scrape, so no counter of dead letters is seen to rise.
    prometheus.await_data("ALERTS{alertname='RetryRouterDeadLetters', alertstate='firing'}", &[], || ());

    prometheus.await_data(
        "ALERTS{alertname='RetryRouterBreakerOpen', group='payments'}",
        &["exception"],
        || (),
    );

    let groups = prometheus.api("rules", &[]);
    // The tests of the Rust library look for its metrics.
    let rules: Vec<&Value> = items(&groups["groups"])
        .iter()
        .filter(|group| group["name"] == "retry-router")
        .flat_map(|group| items(&group["rules"]))
        .collect();
    let runbook = read("docs/operations.md");
    for rule in rules {
        let (name, query) = (text(&rule["name"]), text(&rule["query"]));
        prometheus.await_names(query);
        if rule["type"] == "alerting" {
            for label in between(text(&rule["annotations"]["summary"]), "$labels.", ' ') {
                assert!(names(query).1.contains(&label), "{name} has no label {label}");
            }
            assert_eq!(rule["annotations"]["runbook"], format!("docs/operations.md#{}", name.to_lowercase()));
            assert!(runbook.contains(&format!("\n### {name}\n")), "{name} has no runbook entry");
        }
    }

    let dashboard = read("monitoring/dashboard.json")
        .replace("$job", "routers")
        .replace("$__rate_interval", "1m")
        .replace("$__range", "1h");
    let mut unchecked = dashboard.matches("\"expr\"").count();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = text(&target["expr"]);
        let legend: Vec<&str> = between(target["legendFormat"].as_str().unwrap_or(""), "{{", '}').collect();
        prometheus.await_names(query);
        // A percentile is a number only while records flow.
        prometheus.await_data(query, &legend, || drop(deployment.hand_over([failure("flowing")])));
        unchecked -= 1;
    }
    assert_eq!(unchecked, 0);
    for variable in items(&dashboard["templating"]["list"]).iter().filter(|it| it["type"] == "query") {
        let arguments = between(text(&variable["query"]), "label_values(", ')').next().unwrap();
        let (metric, label) = arguments.split_once(", ").unwrap();
        prometheus.await_data(metric, &[label], || ());
    }
}

#[test]
fn promtool_accepts_the_rules_and_their_tests_pass() {
    for (command, file) in [
        (["check", "rules"], "monitoring/alerts.yaml"),
        (["check", "config"], "docker/prometheus.yaml"),
        (["test", "rules"], "monitoring/alerts.test.yaml"),
    ] {
        let output = Command::new("promtool").args(command).arg(project_file(file)).output();
        let output = output.expect("this test needs promtool, which scripts/test installs");
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{file}: {}", String::from_utf8_lossy(&said));
    }
}
