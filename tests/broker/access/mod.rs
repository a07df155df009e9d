//! The API as several teams share it: who gets in, what each may see and do, and what the document promises.

mod document;
mod masks;
mod routes;
mod signing_in;
mod survey;

use serde_json::{Value, json};

use crate::support::*;

const CARD: &str = "4111111111111111";
const EMAIL: &str = "buyer@example.com";
const MASK: &str = "dead_letters.mask = ['card', 'email']";
const PROXY_SECRET: &str = "the-secret-of-the-proxy";

/// The headers with which someone calls.
#[derive(Clone, Default)]
struct Caller(Vec<(&'static str, String)>);

struct Answer {
    status: u16,
    text: String,
}

impl Answer {
    /// Of a stream, its last line.
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.text.lines().last().unwrap_or_default()).expect(&self.text)
    }

    #[track_caller]
    fn ok(&self) -> Value {
        assert!(self.status == 200 && self.json()["error"].is_null(), "{} {}", self.status, self.text);
        self.json()
    }

    #[track_caller]
    fn assert_refused(&self, status: u16, says: &str) {
        let is_so =
            self.status == status && self.json()["error"].as_str().is_some_and(|it| it.contains(says));
        assert!(is_so, "{} {}", self.status, self.text);
    }
}

fn token(name: &str) -> String {
    format!("the-token-of-{name}")
}

/// Its section of the file.
fn user(name: &str, role: &str, origins: &str) -> String {
    format!(
        "[[http.user]]\nname = '{name}'\ntoken = '{}'\nrole = '{role}'\norigins = ['{origins}']\n",
        token(name)
    )
}

fn group(name: &str, role: &str, origins: &str) -> String {
    format!("[[http.proxy.group]]\nname = '{name}'\nrole = '{role}'\norigins = ['{origins}']\n")
}

impl Caller {
    fn user(name: &str) -> Caller {
        Caller::default().with("authorization", &format!("Bearer {}", token(name)))
    }

    fn through_proxy(name: &str, groups: &str) -> Caller {
        let named = Caller::default().with("x-forwarded-user", name).with("x-forwarded-groups", groups);
        named.with("x-proxy-secret", PROXY_SECRET)
    }

    fn with(mut self, name: &'static str, value: &str) -> Caller {
        self.0.push((name, value.to_owned()));
        self
    }

    fn get(&self, router: &Process, path: &str) -> Answer {
        self.call(&router.address(), path, None)
    }

    fn post(&self, router: &Process, path: &str, body: Value) -> Answer {
        self.call(&router.address(), path, Some(body.to_string()))
    }

    /// With a body, it is a POST.
    fn call(&self, address: &str, path: &str, body: Option<String>) -> Answer {
        let request = ureq::http::Request::builder().uri(format!("http://{address}/api/{path}"));
        let request = self.0.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = agent.build().new_agent();
        let response = match body {
            Some(body) => agent
                .run(request.method("POST").header("content-type", "application/json").body(body).unwrap()),
            None => agent.run(request.body(()).unwrap()),
        };
        let mut response = response.unwrap();
        Answer { status: response.status().as_u16(), text: response.body_mut().read_to_string().unwrap() }
    }
}

impl Deployment {
    fn sqlite_key(&self) -> String {
        format!("dead_letters.archive = 'sqlite:{}'", self.file.with_file_name("archive.db").display())
    }

    /// Has a router make a dead letter of each, in turn, so that the first is letter 1.
    fn let_die(&self, router: &Process, records: impl IntoIterator<Item = Record>) {
        for record in records {
            let before = router.metric("archived_total", &[]);
            self.hand_over([record.with("retryable", false)]);
            router.await_metric("dead_letters_total", &[], |it| it > before);
            router.await_metric("archived_total", &[], |it| it > before);
        }
    }
}

/// It has personal data in its value, in a header, and in its reason and trace.
fn failed_payment(origin: &str, key: &str) -> Record {
    Record::keyed(key)
        .valued(json!({ "amount": 7, "payer": { "card": CARD } }).to_string())
        .with("origin_topic", origin)
        .with("email", EMAIL)
        .with("failure_reason", format!("DeclinedException: {CARD} has expired"))
        .with("failure_trace", format!("at Payments.charge({CARD})"))
}
