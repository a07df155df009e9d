//! The tiers, pauses, breakers, timers, subscriptions and mistakes, on a router with no archive.

use super::{HOSTILE, as_usual, browse};
use crate::service::Service;
use crate::support::*;

const HOUR_MS: i64 = 3_600_000;

#[test]
fn the_tiers_timers_subscriptions_and_mistakes_are_shown_by_the_routers_clock() {
    let deployment = Deployment::new("500ms 1h").with_timers("");
    let (mut service, invoices) = (Service::start(|_| 200), deployment.topic("invoices"));
    service.kill();
    deployment.kafka.create(&invoices, 1, &[]);
    deployment.writer.write(&invoices, (0..6).map(Record::keyed));
    let subscription = deployment.subscription(&service.url, "").replace(&deployment.origin, &invoices);
    deployment.configure(&[TIMERS, &subscription].join("\n"));
    let router = deployment.start();
    deployment.hand_over((0..4).map(|n| deployment.scheduled(n, 3 * HOUR_MS)));
    deployment.set_timers((0..3).map(|n| deployment.timer(format!("unpaid-{n}"), n, 3 * HOUR_MS)));

    browse("overview.figures", &router.address(), &deployment, |words| match words {
        ["schedule many"] => {
            deployment.hand_over((0..2000).map(|_| deployment.scheduled("deep", 3 * HOUR_MS)));
            serde_json::Value::Null
        }
        _ => as_usual(&deployment, words),
    });

    let timers = deployment.cli(&["timers", "list"]).stdout;
    assert_eq!([0, 1, 2].map(|n| timers.contains(&format!("unpaid-{n}"))), [true, false, true], "{timers}");
}

#[test]
fn origins_are_paused_and_resumed_and_a_breaker_is_closed() {
    let deployment = Deployment::new("500ms 1h");
    deployment.configure(PAYMENTS_BREAKER);
    let router = deployment.start();
    deployment.open_breaker("payments", HOSTILE, HOUR_MS);

    browse("overview.holds", &router.address(), &deployment, |words| as_usual(&deployment, words));

    let paused = &deployment.json(&["status"])["paused"];
    assert_eq!(paused.as_array().unwrap().len(), 1);
    let said = ["origin", "by", "reason"].map(|field| &paused[0][field]);
    assert_eq!(said, [&deployment.origin, "on-call", "mine now"]);
    assert_eq!(ids(&deployment.kafka.expect(&deployment.origin, 1)), ["held"]);
    router.await_log("all poison");
}
