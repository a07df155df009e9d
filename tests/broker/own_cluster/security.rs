//! TLS, SASL and ACLs, on a broker that insists on them.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::service::Service;

const ARCHIVE: &str = "dead_letters.archive = \"sqlite:archive.db\"";
// The listeners, as distances from the first port of the cluster.
const TLS: u16 = 1;
const MUTUAL_TLS: u16 = 2;
const SASL: u16 = 3;
const USERS: [&str; 12] = [
    "run",
    "setup",
    "status",
    "send",
    "pause",
    "doctor",
    "find",
    "dlq",
    "timers",
    "onlooker",
    "blind",
    "least-dlq",
];

/// The tests' own clients use the plaintext listener, where everyone is a super user.
struct SecuredCluster {
    own: OwnCluster,
    keys: TempDir,
}

impl SecuredCluster {
    fn up() -> SecuredCluster {
        let keys = TempDir::new().unwrap();
        let folder = keys.path().display();
        make_certificate(keys.path(), "broker", "-addext subjectAltName=IP:127.0.0.1");
        make_certificate(keys.path(), "router", "");
        make_certificate(keys.path(), "stranger", "");
        let users: String = USERS.map(|user| format!(" user_{user}=\"{PASSWORD}\"")).concat();
        let module = "org.apache.kafka.common.security";
        let ports = Ports::reserve();
        let [plain, tls, mutual, sasl, controller] =
            [0, TLS, MUTUAL_TLS, SASL, CONTROLLER].map(|listener| ports.first + listener);
        let properties = format!(
            "listeners=CLIENT://127.0.0.1:{plain},TLS://127.0.0.1:{tls},MUTUAL://127.0.0.1:{mutual},SASL://127.0.0.1:{sasl},CONTROLLER://127.0.0.1:{controller}\n\
             listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL\n\
             ssl.keystore.type=PEM\nssl.keystore.location={folder}/broker.pem\n\
             listener.name.mutual.ssl.client.auth=required\n\
             listener.name.mutual.ssl.truststore.type=PEM\nlistener.name.mutual.ssl.truststore.location={folder}/router.crt\n\
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER\n\
             listener.name.sasl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required{users};\n\
             listener.name.sasl.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;\n\
             listener.name.sasl.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;\n\
             listener.name.sasl.oauthbearer.sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";\n\
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             super.users=User:ANONYMOUS;User:CN=router;User:admin\n"
        );
        SecuredCluster { own: OwnCluster::on(ports, 1, &properties, &[]), keys }
    }

    /// Points the deployment's file at a listener.
    fn connect(&self, deployment: &Deployment, listener: u16, protocol: &str, more: &str) {
        let port = self.own.cluster.port + listener;
        let ca = self.keys.path().join("broker.crt");
        let more =
            format!("kafka.security.protocol = \"{protocol}\"\nkafka.ssl.ca.location = {ca:?}\n{more}");
        let text = deployment
            .configuration(&deployment.levels, &more)
            .replace(&deployment.brokers, &format!("127.0.0.1:{port}"));
        std::fs::write(&deployment.file, text).unwrap();
    }

    fn log_in(&self, deployment: &Deployment, mechanism: &str, user: &str, password: &str, more: &str) {
        let login = format!(
            "kafka.sasl = {{ mechanism = \"{mechanism}\", username = \"{user}\", password = \"{password}\" }}"
        );
        self.connect(deployment, SASL, "SASL_SSL", &[&login, more].join("\n"));
    }

    fn certificate(&self, name: &str) -> String {
        let file = |extension| self.keys.path().join(name).with_extension(extension);
        format!(
            "kafka.ssl.key.location = {:?}\nkafka.ssl.certificate.location = {:?}",
            file("key"),
            file("crt")
        )
    }
}

fn works(deployment: &Deployment) {
    let router = Process::spawn(&mut deployment.command(&["run", "--log-level", "debug"])).ready();
    main_path(deployment);
    assert!(!router.log().contains(PASSWORD));
    router.stop();
}

fn is_refused(deployment: &Deployment, says: &str) {
    let Output { code, stderr, .. } = deployment.cli(&["status"]);
    assert!(
        code == 2 && stderr.lines().count() == 1 && stderr.contains(says) && !stderr.contains(PASSWORD),
        "{stderr}"
    );
}

#[test]
fn tls_mutual_tls_and_sasl_work_and_a_refusal_says_why() {
    let secured = SecuredCluster::up();
    let deployment = secured.own.deployment(LEVELS).with_topics(3, &[]);
    secured.own.administer(&json!({ "scram": { "admin": PASSWORD } }));
    secured.connect(&deployment, TLS, "SSL", "");
    works(&deployment);
    secured.connect(&deployment, MUTUAL_TLS, "SSL", &secured.certificate("router"));
    works(&deployment);
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        // librdkafka's own debugging must keep the password to itself too.
        secured.log_in(&deployment, mechanism, "admin", PASSWORD, "kafka.debug = \"security,conf\"");
        works(&deployment);
    }

    secured.connect(&deployment, MUTUAL_TLS, "SSL", &secured.certificate("stranger"));
    is_refused(&deployment, "SSL");
    secured.log_in(&deployment, "PLAIN", "run", &PASSWORD.repeat(2), "");
    let router = deployment.spawn();
    is_refused(&deployment, "Authentication failed");
    router.await_log("Authentication failed");
    let (status, why) = router.get("/readyz");
    assert!(status == 503 && !(why + &router.log()).contains(PASSWORD));
}

#[test]
fn matrix_a_group_that_the_router_may_not_describe_is_not_reported_as_unknown() {
    let secured = SecuredCluster::up();
    let deployment = secured.own.deployment(LEVELS).with_topics(3, &[]);
    secured.log_in(&deployment, "PLAIN", "run", PASSWORD, "");
    let mut acls = deployment.json(&["check"])["acls"].as_array().unwrap().clone();
    acls.push(json!({ "command": "run", "resource_type": "group", "pattern_type": "literal", "name": "gone", "operations": ["Describe"] }));
    secured.own.administer(&json!({ "acls": acls }));
    let router = deployment.start();
    // The cluster is asked in this order.
    for (group, delivered) in ["hidden", "gone"].into_iter().zip(1..) {
        deployment.hand_over([deployment.failure(group).with("origin_group", group)]);
        deployment.delivered(delivered);
    }
    router.await_log("the group gone");
    assert_eq!(router.metric("suspects_total", &[]), 1.0);
    assert_eq!(router.get("/readyz").0, 200);
    router.stop();
}

#[test]
fn matrix_a_breaker_needs_no_acl_on_its_group_or_on_the_held_topics_group() {
    const ORDERS: usize = 40;
    let secured = SecuredCluster::up();
    let deployment = secured.own.deployment("1s 2s").with_topics(3, &[]);
    let policy = "[[policy]]\norigin = '*'\nbreaker.silence = '1s'";
    secured.log_in(&deployment, "PLAIN", "run", PASSWORD, policy);
    let mut acls = deployment.json(&["check"])["acls"].as_array().unwrap().clone();
    acls.retain(|acl| acl["resource_type"] != "group");
    acls.extend(["1s", "2s"].map(|level| {
        json!({ "command": "run", "resource_type": "group", "pattern_type": "literal", "name": deployment.tier(level), "operations": ["Read"] })
    }));
    secured.own.administer(&json!({ "acls": acls }));
    let router = deployment.start();
    let (recovers, (paid, payments)) = (now_ms() + 20_000, std::sync::mpsc::channel());
    let _application =
        deployment.application("billing", move |_| now_ms() >= recovers && paid.send(()).is_ok());
    deployment.writer.write(&deployment.origin, (0..ORDERS).map(Record::keyed));
    router.await_log("a breaker is open");
    router.await_log("a breaker has closed");
    let mut count = 0;
    wait_until("every payment", || {
        count += payments.try_iter().count();
        count == ORDERS
    });
    assert_eq!(
        [&deployment.dead_letters, &deployment.held()].map(|topic| deployment.kafka.size(topic)),
        [0, 0]
    );
    assert_eq!(router.get("/readyz").0, 200);
}

#[test]
fn matrix_a_subscription_works_with_exactly_the_acls_that_check_lists() {
    let (secured, service) =
        (SecuredCluster::up(), Service::start(|call| if call.retries() == 0 { 503 } else { 422 }));
    let deployment = secured.own.deployment(LEVELS);
    deployment.kafka.create(&deployment.origin, 3, &[]);
    let be = |user: &str| {
        let section = deployment.subscription(&service.url, "").replace("earliest", "latest");
        secured.log_in(&deployment, "PLAIN", user, PASSWORD, &section);
        let text = std::fs::read_to_string(&deployment.file).unwrap().replace("origins = ", "# ");
        std::fs::write(&deployment.file, text).unwrap();
    };
    be("run");
    let acls = deployment.json(&["check"])["acls"].as_array().unwrap().clone();
    let writes = |acl: &Value| acl["operations"].as_array().unwrap().contains(&json!("Write"));
    assert!(!acls.iter().any(|acl| acl["name"] == *deployment.origin && writes(acl)));
    let (on_group, others): (Vec<_>, Vec<_>) =
        acls.into_iter().partition(|acl| acl["name"] == deployment.group());
    secured.own.administer(&json!({ "acls": others }));
    be("setup");
    deployment.setup();
    be("run");
    let router = deployment.start();
    router.await_log("Group authorization failed");
    secured.own.administer(&json!({ "acls": on_group }));
    router.await_log("the subscription is running");
    deployment.writer.write(&deployment.origin, [Record::keyed(1)]);
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 1)[0].header("retry_count"), Some("1"));

    be("status");
    deployment.await_no_lag();
    wait_until("its calls", || deployment.subscription_status()["calls"]["rejected"] == 1);
    be("doctor");
    assert_eq!(deployment.doctor().checks_that_are("unknown"), [""; 0]);
    be("pause");
    assert_eq!(deployment.cli(&["pause", &deployment.origin, "--group", &deployment.group()]).code, 0);
    router.await_log("the subscription is paused");
}

#[test]
fn each_command_works_with_exactly_the_acls_that_check_lists() {
    let secured = SecuredCluster::up();
    for guarantee in ["", EXACTLY_ONCE] {
        let deployment = secured.own.deployment(LEVELS);
        let sealed = format!("sealed-{}", deployment.id);
        deployment.kafka.create(&deployment.origin, 3, &[]);
        deployment.kafka.create(&sealed, 1, &[]);
        // Without the deployment's glob, whose ACLs would cover all the rest.
        let be = |user: &str, origins: &str| {
            secured.log_in(
                &deployment,
                "PLAIN",
                user,
                PASSWORD,
                &format!("{guarantee}\n{ARCHIVE}\n{TIMERS}"),
            );
            let text = std::fs::read_to_string(&deployment.file)
                .unwrap()
                .replace(&format!("\"{}*\"", deployment.id), origins);
            std::fs::write(&deployment.file, text).unwrap();
        };
        be("run", "");
        let mut acls = deployment.json(&["check"])["acls"].as_array().unwrap().clone();
        let acl = |user, kind, name: &str, operations: &[&str]| json!({ "command": user, "resource_type": kind, "pattern_type": "prefixed", "name": name, "operations": operations });
        acls.extend([
            acl("run", "topic", &sealed, &["Describe"]),
            acl("onlooker", "topic", &deployment.id, &["Describe"]),
            acl("blind", "topic", &deployment.id, &["Write"]),
            acl("blind", "topic", &deployment.pauses(), &["Read"]),
            acl("least-dlq", "topic", &deployment.dead_letters, &["Read"]),
            acl("least-dlq", "topic", &deployment.shared_dead_letters, &["Read"]),
            acl("least-dlq", "topic", &deployment.entry, &["Write"]),
            acl("blind", "group", &deployment.id, &["Read"]),
        ]);
        secured.own.administer(&json!({ "acls": acls }));

        if guarantee.is_empty() {
            deployment.kafka.create(&deployment.entry, 1, &[("message.timestamp.type", "CreateTime")]);
            be("setup", "");
            deployment.setup();
        }
        be("run", "\"sealed*\"");
        let running = deployment.file.with_file_name("running.toml");
        std::fs::copy(&deployment.file, &running).unwrap();
        let router = Process::spawn(
            Command::new(env!("CARGO_BIN_EXE_retry-router")).args(["run", "--config"]).arg(running),
        )
        .ready();
        main_path(&deployment);
        assert!(!router.log().contains("may not read"));

        // An origin that it may see and not write to fails by itself.
        deployment.hand_over((0..10).flat_map(|n| {
            [Record::keyed(n).with("origin_topic", &sealed).on(0), deployment.failure(n).on(0)]
        }));
        be("send", "");
        assert_eq!(deployment.cli(&["send", "--origin", &deployment.origin]).code, 0);
        be("status", "");
        assert_eq!(deployment.delivered(13).len(), 13);
        let dead = deployment.kafka.read(&deployment.shared_dead_letters);
        assert!(dead.len() == 10 && dead.iter().all(|record| record.cause() == "undeliverable"));

        router.await_metric("archived_total", &[], |archived| archived == 11.0);
        deployment.hand_over([deployment.scheduled("waits", 3_600_000)]);
        be("find", "");
        for (key, place) in [("waits", "waiting"), ("exhausted", "dead_letters")] {
            let found = deployment.json(&["find", key]);
            assert_eq!((&found[place][0]["key"], &found["gaps"]), (&json!(key), &json!([])));
        }
        assert_eq!(deployment.json(&["trace", "waits"])["gaps"], json!([]));
        be("dlq", "");
        let guarded = deployment.cli(&["dlq", "redrive", "--key", "exhausted", "--yes"]);
        assert_eq!((guarded.code, &*guarded.stderr), (0, ""));
        assert!(deployment.dlq(&["redrives"])["redrives"][0]["retrying"].is_number());
        // Without the optional ACLs.
        be("least-dlq", "");
        let id = deployment.dlq(&["list"])["dead_letters"][0]["id"].to_string();
        let unguarded = deployment.cli(&["dlq", "redrive", &id, "--to", &deployment.origin, "--yes"]);
        assert!(
            unguarded.code == 0 && unguarded.stderr.contains("nothing keeps another"),
            "{}",
            unguarded.stderr
        );
        deployment.kafka.expect(&deployment.origin, 15);

        be("send", "");
        assert_eq!(
            deployment.cli(&["send", "--origin", &deployment.origin, "--timer", "t", "--after", "1h"]).code,
            0
        );
        be("timers", "");
        wait_until("the timer", || deployment.json(&["timers", "list"])["live"] == 1);
        // The console needs no more than `run` has.
        for path in ["overview", "timers", "mistakes", "trace?q=waits", "redrives?retrying=true"] {
            let (status, text) = router.get(&format!("/api/{path}"));
            let answer: serde_json::Value = serde_json::from_str(&text).unwrap();
            assert!(status == 200 && answer["gaps"][0].is_null(), "{path}: {text}");
        }
        assert_eq!(
            deployment.cli(&["timers", "cancel", "--origin", &deployment.origin, "t", "--yes"]).code,
            0
        );
        router.await_metric("timer_events_total", &["cancelled"], |cancelled| cancelled == 1.0);

        be("pause", "");
        assert_eq!(deployment.cli(&["pause", &deployment.origin]).code, 0);
        router.await_metric("paused", &[], |paused| paused == 1.0);
        assert_eq!(deployment.cli(&["resume", &deployment.origin]).code, 0);

        be("doctor", "");
        assert_eq!(deployment.doctor().checks_that_are("unknown"), [""; 0]);
        be("onlooker", "");
        let fine = deployment.doctor().checks_that_are("ok");
        assert_eq!(
            fine,
            [
                "missing_topic",
                "open_origins",
                "under_replicated",
                "partition_counts",
                "open_transaction",
                "suspects"
            ]
        );
        router.stop();

        if guarantee.is_empty() {
            // It may not read the settings, so it warns; nor the tiers, nor keep timers, so it is not ready.
            be("blind", "");
            let router = deployment.spawn();
            router.await_log("may not read these tiers' settings");
            wait_until("both reasons", || {
                let (_, why) = router.get("/readyz");
                why.contains("may not be read") && why.contains("the timers wait")
            });
            // The warning is repeated after ten seconds, in which the router tries both several times.
            wait_until("the next warning", || {
                assert_eq!(router.get("/readyz").0, 503);
                router.log().matches("the timers wait, and are tried again").count() > 1
            });
        }
    }
}

/// The token comes from a real client-credentials exchange. The broker takes it unsigned.
#[test]
#[cfg_attr(not(feature = "oidc"), ignore = "needs --features oidc; `scripts/test --all` builds that last")]
fn matrix_oidc_gets_a_token_and_logs_in_with_it() {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    let token = async |headers: axum::http::HeaderMap, body: String| {
        let known = format!("Basic {}", STANDARD.encode(format!("router:{PASSWORD}")));
        if headers["authorization"] != known || !body.contains("grant_type=client_credentials") {
            return Err(axum::http::StatusCode::UNAUTHORIZED);
        }
        let now = now_ms() / 1000;
        let parts = [json!({ "alg": "none" }), json!({ "sub": "admin", "iat": now - 5, "exp": now + 600 })];
        let [header, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        Ok((
            [("content-type", "application/json")],
            json!({ "access_token": format!("{header}.{claims}.") }).to_string(),
        ))
    };
    let url = serve(axum::Router::new().route("/token", axum::routing::post(token))) + "/token";

    let secured = SecuredCluster::up();
    let deployment = secured.own.deployment(LEVELS).with_topics(3, &[]);
    let log_in = |secret: &str| {
        let oidc = format!(
            "method = \"oidc\", client.id = \"router\", client.secret = \"{secret}\", token.endpoint.url = \"{url}\""
        );
        secured.connect(
            &deployment,
            SASL,
            "SASL_SSL",
            &format!("kafka.sasl.mechanism = \"OAUTHBEARER\"\nkafka.sasl.oauthbearer = {{ {oidc} }}"),
        );
    };
    log_in(PASSWORD);
    works(&deployment);
    log_in(&PASSWORD.repeat(2));
    is_refused(&deployment, "token");
}
