//! Tokens, the proxy, and changes to either while the router runs.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[test]
fn users_come_and_go_without_a_restart_even_while_kafka_is_away() {
    let deployment = Deployment::new("500ms");
    let (router, kafka) = deployment.start_behind_proxy(&[]);
    let (nobody, on_call) = (Caller::default(), Caller::user("on-call"));
    assert_eq!(nobody.get(&router, "me").ok()["signed_in_with"], "nothing");

    deployment.configure(&user("on-call", "operator", &deployment.origin));
    wait_until("anonymous access to end", || nobody.get(&router, "me").status == 401);
    on_call
        .post(
            &router,
            "pause",
            json!({ "origin": deployment.origin, "by": "someone else", "reason": "down" }),
        )
        .ok();
    let pause = &deployment.json(&["status"])["paused"][0];
    assert_eq!(json!([pause["by"], pause["typed"]]), json!(["on-call", false]));
    assert!(deployment.cli(&["status"]).stdout.contains("by on-call (signed in): down"));
    let again = json!({ "origin": deployment.origin, "replace": false });
    on_call.post(&router, "pause", again).assert_refused(409, "by on-call (signed in): down");
    deployment.cli(&["pause", &deployment.origin, "--by", "on-call", "--reason", "down"]);
    assert!(deployment.cli(&["status"]).stdout.contains("by on-call (typed): down"));

    deployment.configure("http.tokn = 'a mistake'");
    wait_until("a warning", || {
        on_call.get(&router, "overview").ok()["warnings"].to_string().contains("rejected")
    });

    // The other change needs Kafka, and must not hold this one up.
    kafka.drop_answers();
    deployment.configure(&format!("max_delay = '1d'\n{}", user("on-call", "viewer", "*")));
    wait_until("the new role", || on_call.get(&router, "me").ok()["viewer_of"] == json!(["*"]));
    on_call.get(&router, "overview").assert_refused(422, "");
    deployment.configure(&format!(
        "max_delay = '1d'\nhttp.proxy.secret = '{PROXY_SECRET}'\n{}",
        group("all", "viewer", "*")
    ));
    wait_until("the token to be withdrawn", || on_call.get(&router, "me").status == 401);
    assert_eq!(nobody.get(&router, "me").status, 401);
    router.await_log("http.user on-call: viewer of * -> none");
    assert!(!router.log().contains("the-token-of") && !router.log().contains(PROXY_SECRET));
}

#[test]
fn a_proxy_is_believed_only_with_its_secret() {
    let deployment = Deployment::new("500ms");
    let sections = group("orders", "operator", &deployment.origin) + &user("a-script", "viewer", "*");
    deployment.configure(&format!("http.proxy.secret = '{PROXY_SECRET}'\n{sections}"));
    let router = deployment.start();
    let named = Caller::default()
        .with("x-forwarded-user", "a:b")
        .with("x-forwarded-groups", "other")
        .with("x-forwarded-groups", "orders");
    let basic = |text: String| {
        named.clone().with("authorization", &format!("Basic {}", BASE64_STANDARD.encode(text)))
    };
    let me = |caller: Caller| caller.get(&router, "me");

    assert_eq!(me(basic(format!("a:b:{PROXY_SECRET}"))).ok()["name"], "a:b");
    for unproven in [
        named.clone(),
        named.clone().with("x-proxy-secret", "the-secret-of-another"),
        basic(format!("a:b{PROXY_SECRET}")),
    ] {
        me(unproven).assert_refused(401, "the proxy's secret is missing or wrong");
    }
    me(Caller::default().with("authorization", &format!("Bearer {PROXY_SECRET}")))
        .assert_refused(401, "token");
    me(Caller::default().with("x-proxy-secret", PROXY_SECRET))
        .assert_refused(401, "sent no x-forwarded-user");
    me(Caller::through_proxy("someone", "orders-eu,ORDERS")).assert_refused(403, "someone is in no group");
    me(Caller::through_proxy("someone", "orders").with("x-forwarded-user", "another"))
        .assert_refused(403, "one x-forwarded-user");
    let script =
        Caller::user("a-script").with("x-proxy-secret", PROXY_SECRET).with("x-forwarded-groups", "orders");
    assert_eq!(me(script).ok()["operator_of"], json!([]));

    // The proxy's cookie goes with another site's requests too.
    let from = |origin| {
        Caller::through_proxy("someone", "orders")
            .with("x-forwarded-host", "ops.example.com")
            .with("origin", origin)
    };
    let resume = |origin| from(origin).post(&router, "resume", json!({ "origin": deployment.origin }));
    resume("http://other.example.com").assert_refused(403, "another site");
    resume("http://ops.example.com").ok();
}

#[test]
fn oauth2_proxy_signs_people_in_with_the_settings_that_the_docs_give() {
    let deployment = Deployment::new("500ms");
    let groups = group("orders", "operator", &deployment.origin) + &group("admins", "operator", "*");
    deployment.configure(&format!("http.proxy.secret = '{PROXY_SECRET}'\n{groups}"));
    let (router, ports) = (deployment.start(), Ports::reserve());
    let (address, passwords) =
        (format!("127.0.0.1:{}", ports.first), deployment.file.with_file_name("htpasswd"));
    // The SHA-1 of "password".
    std::fs::write(&passwords, "on-call:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n").unwrap();
    let docs = std::fs::read_to_string(project_file("docs/security.md")).unwrap();
    let flags = docs.lines().find_map(|line| line.strip_prefix("oauth2-proxy ")).unwrap();
    let flags = flags.replace("127.0.0.1:9464", &router.address()).replace("\"$PROXY_SECRET\"", PROXY_SECRET);
    // A file of passwords stands in for the identity provider, which is never called.
    let own = format!(
        "--http-address={address} --htpasswd-file={} --htpasswd-user-group=orders --email-domain=* --cookie-secret={} \
         --provider=oidc --skip-oidc-discovery --client-id=a --client-secret=b --oidc-issuer-url=http://{address}/none \
         --login-url=http://{address}/none --redeem-url=http://{address}/none --oidc-jwks-url=http://{address}/none",
        passwords.display(),
        "c".repeat(32)
    );
    let flags = flags.split(' ').filter(|flag| flag.starts_with("--")).chain(own.split_whitespace());
    let _proxy = Process::spawn(Command::new("oauth2-proxy").args(flags));
    wait_until("the proxy's port", || std::net::TcpStream::connect(&address).is_ok());

    let claiming =
        Caller::default().with("x-forwarded-user", "the-boss").with("x-forwarded-groups", "admins");
    assert_ne!(claiming.call(&address, "me", None).status, 200);
    let signed_in =
        claiming.with("authorization", &format!("Basic {}", BASE64_STANDARD.encode("on-call:password")));
    let me = signed_in.call(&address, "me", None).ok();
    assert_eq!(
        json!([me["name"], me["signed_in_with"], me["operator_of"]]),
        json!(["on-call", "proxy", [deployment.origin]])
    );
    signed_in.call(&address, "pause", Some(json!({ "origin": deployment.origin }).to_string())).ok();
    assert_eq!(deployment.json(&["status"])["paused"][0]["by"], "on-call");
}

#[test]
fn a_pauses_name_and_reason_can_be_kept_out_of_the_metrics() {
    let deployment = Deployment::new("500ms");
    deployment.cli(&["pause", &deployment.origin, "--by", "on-call", "--reason", "a fraud case"]);
    for (file, is_shown) in [("", true), ("http.pause_reasons_in_metrics = false", false)] {
        deployment.configure(file);
        let router = deployment.start();
        router.await_metric("paused", &[&deployment.origin], |it| it == 1.0);
        let scrape = router.get("/metrics").1;
        assert_eq!(["on-call", "a fraud case"].map(|text| scrape.contains(text)), [is_shown; 2]);
        router.stop();
    }
}
