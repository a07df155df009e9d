//! Who may use the console.

use super::*;

const TOKEN: &str = "the-token-of-this-test";

/// Asks for every dead letter to be discarded, and returns the status.
fn discard(router: &Process, headers: &[(&str, &str)]) -> u16 {
    let mut request = ureq::post(format!("http://{}/api/discard", router.address()));
    let json = [("content-type", "application/json")];
    let all: std::collections::HashMap<_, _> = json.iter().chain(headers).copied().collect();
    for (name, value) in all {
        request = request.header(name, value);
    }
    let request = request.config().http_status_as_error(false).proxy(None).build();
    let mut response = request.send(r#"{"filter":{},"by":"on-call","reason":""}"#).unwrap();
    response.body_mut().read_to_vec().unwrap();
    response.status().as_u16()
}

fn with_a_dead_letter() -> (Deployment, Database) {
    let deployment = Deployment::new("500ms");
    let database = deployment.archive_in(Store::Sqlite);
    deployment.write_dead_letters([deployment.dead("dead", "Timeout")]);
    assert_eq!(deployment.count("open"), 1);
    (deployment, database)
}

#[test]
fn on_loopback_the_console_refuses_another_sites_page() {
    let (deployment, _) = with_a_dead_letter();
    let router = deployment.start();
    for (header, status) in [
        (("origin", "https://example.com"), 403),
        (("origin", "null"), 403),
        (("sec-fetch-site", "cross-site"), 403),
        (("sec-fetch-site", "same-site"), 403),
        (("host", "example.com"), 403),
        (("content-type", "text/plain"), 415),
    ] {
        assert_eq!(discard(&router, &[header]), status, "{header:?}");
    }
    assert_eq!(deployment.count("open"), 1);
    assert_eq!(discard(&router, &[("origin", &format!("http://{}", router.address()))]), 200);
    assert_eq!(deployment.count("open"), 0);
}

#[test]
fn on_another_address_the_console_is_served_only_with_a_token() {
    let (deployment, database) = with_a_dead_letter();
    let start = || Process::spawn(&mut deployment.command(&["run", "--listen", "0.0.0.0:0"])).ready();
    let statuses =
        |router: &Process| ["/metrics", "/healthz", "/", "/api/stats"].map(|path| router.get(path).0);
    let router = start();
    assert_eq!((statuses(&router), discard(&router, &[])), ([200, 200, 404, 404], 404));
    router.stop();

    deployment.configure(&format!("{}\nhttp.token = {TOKEN:?}", database.key()));
    let router = start();
    assert_eq!((statuses(&router), discard(&router, &[])), ([200, 200, 200, 401], 401));
    assert_eq!(discard(&router, &[("authorization", "Bearer the-token-of-another")]), 401);
    assert_eq!(deployment.count("open"), 1);
    assert_eq!(
        discard(&router, &[("authorization", &format!("Bearer {TOKEN}")), ("host", "example.com")]),
        200
    );
    assert_eq!(deployment.count("open"), 0);
    assert!(!(router.log() + &deployment.cli(&["check"]).stdout).contains(TOKEN));
}
