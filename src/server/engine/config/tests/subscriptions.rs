use super::*;

const SECRET: &str = "whsec_aHVudGVyMiBodW50ZXIyIGh1bnRlcjI=";

/// `keys` start on line 6, and take the place of the usual ones.
fn with(keys: &str) -> Result<Config, ConfigError> {
    let usual = ["group = 'billing'", "topics = ['orders']", "url = 'http://billing/orders'"];
    let usual = usual.map(|line| if keys.starts_with(&line[..4]) { "" } else { line }).join("\n");
    parse(&format!("levels = '5s 30s'\n[[subscription]]\n{usual}\n{keys}"))
}

#[test]
fn a_subscription_that_cannot_work_is_refused_with_its_line_and_without_its_secrets() {
    let long = format!("group = '{}'", "g".repeat(240));
    for (keys, line, says) in [
        ("group = 'a b'", 6, "part of a topic's name"),
        ("group = 'retry_5s'", 6, "the router's own"),
        (&long, 6, "too long for a topic"),
        ("topics = []", 6, "1 to 100 names"),
        ("topics = ['orders.*']", 6, "no globs"),
        ("topics = 'orders, orders'", 6, "is there already"),
        ("topics = ['orders.dlq']", 6, "the router's own topics"),
        ("url = 'billing:8080/hunter2'", 6, "must start with http"),
        ("url = 'http://user:hunter2@:80'", 6, "is not a URL: empty host"),
        ("url = '${UNSET:-}'", 3, "has no `url`"),
        ("secret = 'hunter2'", 6, "openssl rand"),
        ("secret = 'whsec_aHVudGVyMg=='", 6, "16 or more bytes"),
        ("secret = ''", 6, "one secret, or two"),
        ("start = 'first'", 6, "`earliest` or `latest`"),
        ("concurrency = 0", 6, "from 1 to 10000"),
        ("timeout = '2h'", 6, "not between 10ms and 1h"),
        ("max_rate = 0", 6, "calls a second"),
        ("deduplicate = true", 6, "a Redis URL"),
        ("retries = 3", 6, "goes in a [[policy]]"),
        ("http.listen = '127.0.0.1:1'", 6, "move it above"),
        ("orderd = true", 6, "`ordered`"),
        ("headers = { 'a b' = 'hunter2' }", 6, "a name that HTTP does not allow"),
        ("headers.a = \"hunter2\\r\\nb: c\"", 6, "a line break"),
        ("headers.Webhook-Id = 'a'", 6, "the router's to set"),
        ("headers = { a = '1', A = '2' }", 6, "twice"),
        ("tls.ca = 'ca.pem'", 6, "write https://"),
        ("url = 'https://billing'\ntls.cert = 'a.pem'", 7, "together"),
        ("deduplicate = 'cache:hunter2'", 6, "a Redis URL"),
        (
            "[[subscription]]\ngroup = 'billing'\ntopics = 'a'\nurl = 'http://a'",
            7,
            "has a subscription already",
        ),
        ("topics = 'a.b a_b'", 3, "is another's too"),
        (
            "ordered = true\n[[policy]]\norigin = 'ord*'\ndelays = '1s 7h'",
            3,
            "the policy of line 8 gives orders a delay of 7h",
        ),
        (
            "ordered = true\n[[policy]]\norigin = '*'\nexception = 'a'\ndelays = '6h'\njitter = 0.5",
            3,
            "a delay of 9h",
        ),
    ] {
        let error = with(keys).unwrap_err();
        assert!(error.line == Some(line) && error.message.contains(says), "{keys}: {error}");
        assert!(!error.message.contains("hunter2") && !error.message.contains("aHVudGVy"), "{error}");
    }
    assert!(
        parse("levels = '5s'\n[subscription]\ngroup = 'a'").unwrap_err().message.contains("double brackets")
    );
}

#[test]
fn an_ordered_subscription_is_judged_only_by_the_delays_that_it_can_get() {
    let long = "[[policy]]\norigin = '*'\ndelays = '1d'";
    assert!(with(long).is_ok());
    assert!(with(&format!("ordered = true\n{long}\ngroup = 'mail'")).is_ok());
    let own = "ordered = true\n[[policy]]\norigin = 'orders'\ngroup = 'billing'\ndelays = '6h'";
    assert!(with(&format!("{own}\n{long}")).is_ok() && with(own).unwrap().warnings().is_empty());
}

#[test]
fn a_subscription_as_people_write_it_works_and_a_change_shows_no_secret() {
    let unpadded = SECRET.trim_end_matches('=');
    let keys =
        format!("topics = ' orders.vip, orders '\nordered = 'true'\nsecret = ' {SECRET},{unpadded}\t'");
    let config = with(&keys).unwrap();
    let subscription = &config.subscriptions["billing"];
    assert_eq!(subscription.service.keys, [b"hunter2 hunter2 hunter2"; 2]);
    assert_eq!(
        subscription.to_string(),
        "orders.vip then orders to http://billing, concurrency 16, timeout 30s, stop_after 5, ordered, signed"
    );

    let [old, new] =
        ["url = 'https://a:hunter2@b/hunter2'", "url = 'https://b/?hunter2'\nheaders.a = '${PASSWORD}'"]
            .map(|keys| with(keys).unwrap());
    assert_eq!(old.subscriptions["billing"].service.headers["authorization"], "Basic YTpodW50ZXIy");
    assert!(!format!("{old:?}{new:?}").contains("hunter2"));
    assert_eq!(old.reload(new).changes, ["subscription billing: a value that is not shown"]);
}
