use super::*;

const USER: &str =
    "[[http.user]]\nname = 'payments-oncall'\ntoken = 'the-token-of-payments'\nrole = 'operator'\n";
const PROXY: &str = "[http.proxy]\nsecret = 'the-secret-of-the-proxy'\n";
const GROUP: &str = "[[http.proxy.group]]\nname = 'auditors'\nrole = 'viewer'\n";

fn with(sections: &str) -> Result<Config, ConfigError> {
    parse(&format!("{LEAST}{sections}"))
}

#[test]
fn grants_add_up_and_only_every_origin_covers_a_record_without_one() {
    let config = with(&format!("{USER}origins = 'payments.*, refunds'\n{PROXY}{GROUP}")).unwrap();
    let (user, group) =
        (config.access.users[0].grant.clone(), config.access.proxy.unwrap().groups[0].1.clone());
    let (own, both) = (Rights(vec![user.clone()]), Rights(vec![user, group]));
    let origins = ["payments.eu", "refunds", "payments", "refunds.eu", ""];
    assert_eq!(origins.map(|origin| own.sees(origin)), [true, true, false, false, false]);
    assert_eq!(origins.map(|origin| both.operates(origin)), [true, true, false, false, false]);
    assert!(origins.iter().all(|origin| both.sees(origin)) && both.has_viewer() && !own.has_viewer());
}

#[test]
fn a_mistake_in_a_user_a_proxy_or_a_mask_is_refused_without_showing_a_secret() {
    for (sections, says) in [
        (USER.replace("operator", "admin"), "`viewer` or `operator`"),
        (USER.replace("role = 'operator'\n", ""), "role"),
        (USER.replace("the-token-of-payments", "the-token"), "16 or more"),
        (USER.replace("payments-oncall", " "), "`name` takes 1 to 100"),
        (USER.replace("[[http.user]]", "[http.user]"), "[["),
        (format!("{USER}origin = ['payments']"), "`origins`"),
        (format!("{USER}origins = []"), "1 to 100"),
        (format!("{USER}origins = '${{UNSET:-}}'"), "1 to 100"),
        (format!("{USER}origins = ['${{UNSET:-}}']"), "neither a topic name nor a glob"),
        (format!("{USER}origins = ['payments, refunds']"), "one to a string"),
        (format!("{USER}{}", USER.replace("oncall", "bot")), "line 5 has this secret too"),
        (format!("{USER}{}", USER.replace("of-payments", "of-another")), "line 4 has this `name` too"),
        (format!("http.token = 'the-token-of-payments'\n{USER}"), "has this secret too"),
        (PROXY.to_owned(), "lets nobody in"),
        (GROUP.to_owned(), "secret"),
        (format!("{PROXY}user_header = 'X User'\n{GROUP}"), "a header's name"),
        (format!("{PROXY}{}", GROUP.replace("auditors", "cn=auditors,dc=example")), "no comma"),
        ("dead_letters.mask = ['Origin-Topic']".to_owned(), "the router's own header origin_topic"),
        ("dead_letters.mask = ['card*']".to_owned(), "plain names"),
        ("dead_letters.mask = ['']".to_owned(), "1 to 255 bytes"),
        ("dead_letters.keep_open = '0s'".to_owned(), "between 1s and"),
    ] {
        let error = with(&sections).unwrap_err().to_string();
        assert!(
            error.contains(says) && !error.contains("the-token") && !error.contains("the-secret"),
            "{sections}: {error}"
        );
    }
}

#[test]
fn a_reload_takes_up_users_and_masks_and_names_no_secret() {
    let old = with(&format!("http.token = 'the-token-of-everyone'\n{USER}")).unwrap();
    let new = with(&format!(
        "dead_letters.mask = ['card']\n{}{PROXY}{GROUP}",
        USER.replace("of-payments", "of-another")
    ))
    .unwrap();
    let (config, changes) = old.with_access_of(&new);
    let expected = [
        "http.proxy: none -> x-forwarded-user and x-forwarded-groups",
        "http.proxy.group auditors: none -> viewer of *",
        "http.token: operator of * -> none",
        "http.user payments-oncall: a new secret",
        "dead_letters.mask: [] -> [card]",
    ];
    assert_eq!(changes, expected);
    assert!(config.with_access_of(&new).1.is_empty() && old.reload(new).needs_restart.is_empty());
}
