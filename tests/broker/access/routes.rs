//! Every route as every role. A route that the OpenAPI document has and the table lacks fails the test.

use std::collections::BTreeSet;

use super::*;
use crate::archive::Store;

/// What a route does with a request that is about the payments team's records.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// It answers every caller, and has nothing of any team's records.
    Anyone,
    /// It answers every caller, and has the team's records only for those who see them.
    Lists,
    /// It answers only those who see the team's records.
    Shows,
    /// It answers only the team's operators.
    Acts,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Reach {
    NotSignedIn,
    OtherTeam,
    Viewer,
    Operator,
}

/// The route, its rule, the request's path, and the body of a POST.
type Row = (&'static str, Rule, String, Option<Value>);

/// Letters 1, 2 and 3 are the payments team's, and redrive 1 has sent letter 1. Letter 4 is of the orders team.
fn table(payments: &str) -> Vec<Row> {
    use Rule::*;
    let get = |route, rule, path: &str| (route, rule, path.to_owned(), None);
    let post = |route, path: &str, mut body: Value| {
        body["by"] = json!("typed");
        (route, Acts, path.to_owned(), Some(body))
    };
    vec![
        get("GET /api/openapi.json", Anyone, "openapi.json"),
        get("GET /api/me", Anyone, "me"),
        get("GET /api/overview", Lists, "overview"),
        get("GET /api/metrics", Lists, "metrics"),
        get("GET /api/pauses", Lists, "pauses"),
        get("GET /api/breakers", Lists, "breakers"),
        get("GET /api/subscriptions", Lists, "subscriptions"),
        get("GET /api/mistakes", Lists, "mistakes"),
        get("GET /api/timers", Lists, "timers"),
        get("GET /api/stats", Lists, "stats"),
        get("GET /api/stats", Lists, &format!("stats?origin={payments}")),
        get("GET /api/dead-letters", Lists, "dead-letters?state=all"),
        get("GET /api/dead-letters", Lists, "dead-letters?id=2"),
        get("GET /api/dead-letters", Lists, "dead-letters?key_or_id=shared-key"),
        get("GET /api/dead-letters/{id}", Shows, "dead-letters/2"),
        get("GET /api/redrives", Lists, "redrives?retrying=true"),
        get("GET /api/redrives/{id}", Shows, "redrives/1"),
        get("GET /api/trace", Lists, "trace?q=shared-key"),
        get("GET /api/trace", Lists, "trace?q=reminder"),
        get("GET /api/trace", Shows, "trace?letter=2"),
        post("POST /api/dead-letters/{id}/reveal", "dead-letters/2/reveal", json!({})),
        post("POST /api/preview", "preview", json!({ "filter": { "origin": payments } })),
        post("POST /api/preview", "preview", json!({ "filter": { "ids": [2, 4] } })),
        post("POST /api/discard", "discard", json!({ "filter": { "id": 2 } })),
        post("POST /api/redrive", "redrive", json!({ "filter": { "id": 3 } })),
        post("POST /api/redrive", "redrive", json!({ "filter": { "id": 4 }, "to": payments })),
        post("POST /api/redrives", "redrives", json!({ "filter": { "origin": payments } })),
        post("POST /api/redrives", "redrives", json!({ "filter": { "id": 4 }, "to": payments })),
        post("POST /api/redrives/{id}/stop", "redrives/1/stop", json!({})),
        post("POST /api/redrives/{id}/resume", "redrives/1/resume", json!({})),
        post("POST /api/timers/cancel", "timers/cancel", json!({ "origin": payments, "id": "reminder" })),
        post("POST /api/close-breaker", "close-breaker", json!({ "origin": payments, "group": "payments" })),
        post("POST /api/pause", "pause", json!({ "origin": format!(" {payments} ") })),
        post("POST /api/resume", "resume", json!({ "origin": payments, "group": "paused" })),
    ]
}

fn callers() -> Vec<(&'static str, Caller, Reach)> {
    use Reach::*;
    let unproven = Caller::default().with("x-forwarded-user", "someone").with("x-forwarded-groups", "both");
    vec![
        ("nobody", Caller::default(), NotSignedIn),
        ("a wrong token", Caller::user("a-stranger"), NotSignedIn),
        ("a proxy without its secret", unproven, NotSignedIn),
        ("orders-viewer", Caller::user("orders-viewer"), OtherTeam),
        ("orders-operator", Caller::user("orders-operator"), OtherTeam),
        ("the proxy's orders", Caller::through_proxy("someone", "orders"), OtherTeam),
        ("payments-viewer", Caller::user("payments-viewer"), Viewer),
        ("everything-viewer", Caller::user("everything-viewer"), Viewer),
        (
            "an operator of orders who views payments",
            Caller::through_proxy("someone", "orders,auditors"),
            Viewer,
        ),
        ("the proxy's both", Caller::through_proxy("someone", "orders, payments"), Operator),
        ("the shared token", Caller::user("everyone"), Operator),
    ]
}

/// A router of two teams. The payments team has one of everything.
pub struct Teams {
    pub deployment: Deployment,
    pub router: Process,
    pub payments: String,
}

impl Teams {
    pub fn start() -> Teams {
        let deployment = Deployment::new("500ms 1h").with_timers(PAYMENTS_BREAKER);
        let (orders, payments, hooks) =
            (&deployment.origin, deployment.topic("payments"), deployment.topic("payments.hooks"));
        [&payments, &hooks].iter().for_each(|topic| deployment.kafka.create(topic, 1, &[]));
        let theirs = format!("{payments}*");
        deployment.configure(
            &[
                TIMERS,
                MASK,
                &deployment.sqlite_key(),
                &format!("http.token = '{}'\nhttp.proxy.secret = '{PROXY_SECRET}'", token("everyone")),
                &user("orders-viewer", "viewer", orders),
                &user("orders-operator", "operator", orders),
                &user("payments-viewer", "viewer", &theirs),
                &user("everything-viewer", "viewer", "*"),
                &user("everything-operator", "operator", "*"),
                &group("orders", "operator", orders),
                &group("payments", "operator", &theirs),
                &group("auditors", "viewer", &theirs),
                PAYMENTS_BREAKER,
                &deployment.subscription("http://127.0.0.1:1/", "").replace(orders, &hooks),
            ]
            .join("\n"),
        );
        deployment.setup();
        let (router, everyone) = (deployment.start(), Caller::user("everyone"));

        let letters =
            [&payments, &payments, &payments, orders].map(|origin| failed_payment(origin, "shared-key"));
        deployment.let_die(&router, letters);
        everyone.post(&router, "redrive", json!({ "filter": { "id": 1 }, "by": "typed" })).ok();
        everyone.post(&router, "pause", json!({ "origin": payments, "group": "paused", "by": "typed" })).ok();
        let later = |origin: &str| failed_payment(origin, "shared-key").with("deliver_after", "3h");
        deployment.hand_over([later(&payments), later(&payments), later(orders)]);
        deployment.set_timers([later(&payments).with("timer_id", "reminder")]);
        let opening = json!({ "since": now_ms(), "until": now_ms() + 3_600_000, "exception": "Timeout" });
        let breaker = Record::keyed(format!("breaker:{payments} payments")).valued(opening.to_string());
        deployment.writer.write(&deployment.pauses(), [breaker]);
        let mistake =
            json!({ "origin": payments, "kind": "loop", "time": now_ms(), "records": 1, "example": "" });
        deployment
            .writer
            .write(&deployment.tier("suspects"), [Record::keyed("").valued(mistake.to_string())]);
        wait_until("all of it to show", || {
            let it = everyone.get(&router, "overview").json();
            let counts = [&it["tiers"][0]["waiting"], &it["tiers"][1]["waiting"], &it["timers"]["live"]];
            counts == [0, 4, 1] && it["suspects"][0].is_object() && it["breakers"][0].is_object()
        });
        Teams { deployment, router, payments }
    }

    fn ask(&self, caller: &Caller, (.., path, body): &Row) -> Answer {
        caller.call(&self.router.address(), path, body.as_ref().map(Value::to_string))
    }

    /// It leaves out the actions that would change something.
    fn check(&self, (who, caller, reach): &(&str, Caller, Reach), row @ (_, rule, path, _): &Row) {
        if (*rule, *reach) == (Rule::Acts, Reach::Operator) {
            return;
        }
        let Answer { status, text } = self.ask(caller, row);
        let what = format!("{path} gave {who} {status} {text}");
        let expected = match (rule, reach) {
            (_, Reach::NotSignedIn) => 401,
            (Rule::Acts, _) | (Rule::Shows, Reach::OtherTeam) => 403,
            _ => 200,
        };
        assert_eq!(status, expected, "{what}");
        assert!(
            status == 200 || serde_json::from_str::<Value>(&text).unwrap()["error"].is_string(),
            "{what}"
        );
        if status == 200 && *rule != Rule::Anyone {
            assert_eq!(text.contains(&self.payments), *reach >= Reach::Viewer, "{what}");
        }
        // An operator of orders sees the reason of that team's own letter.
        let is_only_viewer = who.ends_with("-viewer");
        assert!(!(text.contains(EMAIL) || is_only_viewer && text.contains(CARD)), "{what}");
    }

    /// All that an action could change.
    fn state(&self) -> (String, Value, [i64; 2]) {
        let Deployment { kafka, .. } = &self.deployment;
        let redrives = Caller::user("everyone").get(&self.router, "redrives").ok();
        (
            self.deployment.dlq_text(&["export"]),
            redrives,
            [kafka.size(&self.deployment.pauses()), kafka.size(&self.deployment.timers())],
        )
    }
}

#[test]
fn every_route_holds_every_role_to_its_origins() {
    let teams = Teams::start();
    let (table, callers) = (table(&teams.payments), callers());
    let document = Caller::user("everyone").get(&teams.router, "openapi.json").ok();
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_eq!(BTreeSet::from_iter(routes), table.iter().map(|row| row.0.to_owned()).collect());

    let before = teams.state();
    // A router runs two traces at a time.
    std::thread::scope(|scope| {
        for half in [0, 1] {
            let (teams, table, callers) = (&teams, &table, &callers);
            scope.spawn(move || {
                callers
                    .iter()
                    .skip(half)
                    .step_by(2)
                    .for_each(|caller| table.iter().for_each(|row| teams.check(caller, row)))
            });
        }
    });
    assert_eq!(teams.state(), before);
    counts_are_each_teams_own(&teams);

    for row in table.iter().filter(|row| row.1 == Rule::Acts) {
        for (_, caller, _) in callers.iter().filter(|it| it.2 == Reach::Operator) {
            let answer = teams.ask(caller, row);
            // An earlier row, or caller, has left it no letter.
            if row.0 != "POST /api/redrives" || !answer.text.contains("no dead letter matches") {
                answer.ok();
            }
        }
    }
    let letter = |id: i64| Caller::user("everyone").get(&teams.router, &format!("dead-letters/{id}")).ok();
    assert_eq!([2, 3, 4].map(|id| letter(id)["state"].clone()), ["discarded", "redriven", "redriven"]);
    let noted = |it: &Value| json!([it["by"], it["typed"]]);
    let reveals = Vec::from_iter(letter(2)["reveals"].as_array().unwrap().iter().map(noted));
    assert_eq!(reveals, [json!(["someone", false]), json!(["typed", true])]);
    assert_eq!(noted(&letter(3)["history"][0]), json!(["someone", false]));
    wait_until("the timer, the breaker and the group's pause to end", || {
        let status = teams.deployment.json(&["status"]);
        status["timers"]["live"] == 0
            && status["breakers"] == json!([])
            && status["paused"][0]["group"].is_null()
    });
    teams.router.await_log("action=\"resume\"");
}

fn counts_are_each_teams_own(Teams { router, .. }: &Teams) {
    for (name, waiting, open, timers) in
        [("orders-viewer", 1, 1, 0), ("payments-viewer", 3, 2, 1), ("everything-viewer", 4, 3, 1)]
    {
        let get = |path| Caller::user(name).get(router, path).ok();
        let (overview, is_scoped) = (get("overview"), name != "everything-viewer");
        let counts = [&overview["tiers"][1]["waiting"], &get("stats")["total"], &get("timers")["live"]]
            .map(Value::clone);
        assert_eq!(counts, [waiting, open, timers], "{name}");
        let totals = [
            &overview["tiers"][1]["written"],
            &overview["timers"]["live"],
            &get("trace?q=a")["searched"][0]["records"],
        ]
        .map(Value::is_null);
        assert_eq!(totals, [is_scoped; 3], "{name}");
    }
}

#[test]
fn an_action_without_a_filter_takes_only_the_callers_letters_and_another_teams_preview_is_refused() {
    actions_keep_to_the_callers_letters(Store::Sqlite);
}

#[test]
fn matrix_origins_hold_on_each_database() {
    [Store::Mysql, Store::Mariadb, Store::Postgres, Store::Pgbouncer]
        .into_iter()
        .for_each(actions_keep_to_the_callers_letters);
}

fn actions_keep_to_the_callers_letters(store: Store) {
    let deployment = Deployment::new("500ms");
    let (orders, payments) = (&deployment.origin, deployment.topic("payments"));
    deployment.configure(
        &[
            &*deployment.archive_in(store).key(),
            "dead_letters.mask = ['business_id']",
            &format!("http.token = '{}'\nhttp.proxy.secret = '{PROXY_SECRET}'", token("everyone")),
            &group("orders", "operator", orders),
            &group("auditors", "viewer", "*"),
        ]
        .join("\n"),
    );
    let router = deployment.start();
    deployment.let_die(
        &router,
        [
            failed_payment(orders, "a").with("business_id", "order-7"),
            failed_payment(&payments, "b").with("business_id", "order-7"),
            Record::keyed("of nobody"),
        ],
    );
    let (everyone, team) = (Caller::user("everyone"), Caller::through_proxy("someone", "orders,auditors"));
    assert_eq!(Caller::through_proxy("someone", "orders").get(&router, "stats").ok()["total"], 1);
    assert_eq!(team.get(&router, "stats").ok()["total"], 3);
    // What is masked is searched for only where the caller operates.
    for query in ["key_or_id=order-7", "business_id=order-7", "reason=expired"] {
        assert_eq!(
            [&team, &everyone].map(|it| it.get(&router, &format!("stats?{query}")).ok()["total"].take()),
            [1, 2]
        );
    }

    let bounds = everyone.post(&router, "preview", json!({ "filter": {} })).ok()["bounds"].take();
    for route in ["preview", "discard", "redrive", "redrives"] {
        team.post(&router, route, json!({ "filter": bounds })).assert_refused(403, "those dead letters");
    }
    let narrower = json!({ "filter": { "id": 1, "preview": bounds["preview"] }, "by": "typed" });
    everyone.post(&router, "discard", narrower).assert_refused(200, "do not match");
    team.post(&router, "redrives", json!({ "filter": { "ids": [] } }))
        .assert_refused(422, "the list is empty");
    team.post(&router, "redrives", json!({ "filter": {}, "dry_run": true })).assert_refused(422, "dry_run");
    team.post(&router, "redrives", json!({ "filter": { "key": "b" } }))
        .assert_refused(422, "no dead letter matches");
    assert_eq!(team.post(&router, "redrive", json!({ "filter": { "key": "b" } })).ok()["finished"], true);
    assert_eq!(everyone.get(&router, "redrives").ok()["redrives"], json!([]));
    assert_eq!(team.post(&router, "preview", json!({ "filter": {} })).ok()["count"], 1);
    assert_eq!(team.post(&router, "discard", json!({ "filter": {} })).ok()["done"], 1);
    assert_eq!(team.post(&router, "redrive", json!({ "filter": { "state": "discarded" } })).ok()["done"], 1);
    assert_eq!(ids(&deployment.delivered(1)), ["a"]);
    assert_eq!(everyone.get(&router, "stats").ok()["total"], 2);
}

#[test]
fn more_streams_than_the_archive_has_connections_keep_nobody_waiting() {
    const STREAMS: usize = 17;
    let deployment = Deployment::new("500ms");
    deployment.configure(&deployment.sqlite_key());
    let (router, caller) = (deployment.start(), Caller::default());
    deployment
        .hand_over((0..STREAMS * 200).map(|n| deployment.failure(n % STREAMS).with("retryable", false)));
    router.await_metric("archived_total", &[], |it| it == (STREAMS * 200) as f64);
    std::thread::scope(|scope| {
        for key in 0..STREAMS {
            let (router, caller, body) = (
                &router,
                &caller,
                json!({ "filter": { "key": key.to_string() }, "rate": 1, "by": "on-call" }),
            );
            scope.spawn(move || caller.post(router, "redrive", body).assert_refused(200, "has stopped"));
        }
        wait_until("every redrive", || {
            caller.get(&router, "redrives").ok()["redrives"].as_array().unwrap().len() == STREAMS
        });
        (1..=STREAMS)
            .for_each(|id| drop(caller.post(&router, &format!("redrives/{id}/stop"), json!({})).ok()));
    });
}
