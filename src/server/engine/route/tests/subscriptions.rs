use super::*;

const RETURN: &str = "retry_subscription.billing.ledger";
const SECTION: &str = "[[subscription]]\ngroup = 'billing'\ntopics = 'ledger'\nurl = 'http://billing'";

fn cluster(more: &str) -> Cluster {
    Cluster { config: config(more), ..Cluster::with(&["orders", "ledger", RETURN, "retry_dlq"]) }
}

#[test]
fn a_subscriptions_record_returns_to_its_own_topic_by_the_file_or_by_its_mark() {
    let own = [("origin_topic", "ledger"), ("origin_group", "billing")];
    let policy = "[[policy]]\norigin = '*'\nreturn_to = 'orders'";
    assert_eq!(cluster(&format!("{SECTION}\n{policy}")).arrival(&own).topic, RETURN);
    let mark = format!("{RETURN} msg_1");
    let marked =
        cluster("").arrival(&[&own[..], &[("retry_subscription", &mark), ("retry_count", "2")]].concat());
    assert_eq!(
        (&*marked.topic, marked.ms, marked.header("retry_subscription")),
        (RETURN, 120_000, Some(mark))
    );
}

#[test]
fn a_mark_opens_no_other_topic() {
    let (cluster, mark) = (cluster(SECTION), format!("{RETURN} msg_1"));
    for (origin, group, mark) in [
        ("ledger", "mail", &*mark),
        ("ledger", "mail", "ledger msg_1"),
        ("retry_30s", "billing", "retry_subscription.billing.retry_30s msg_1"),
        (RETURN, "billing", &mark),
    ] {
        let arrival = cluster.arrival(&[
            ("origin_topic", origin),
            ("origin_group", group),
            ("retry_subscription", mark),
        ]);
        assert_eq!(arrival.dead(), ("retry_dlq", "forbidden_origin".into()), "{origin} {group} {mark}");
    }
    // An application has passed the header on.
    assert_eq!(
        cluster
            .arrival(&[("origin_group", "billing"), ("retry_subscription", &format!("{mark} last"))])
            .topic,
        "orders"
    );
}

#[test]
fn the_last_try_in_place_is_exhausted_whatever_the_policy_and_can_be_redriven() {
    let cluster = cluster(&format!("{SECTION}\n[[policy]]\norigin = '*'\nbreaker = true"));
    let mark = format!("{RETURN} msg_1 last");
    let dead = cluster.arrival(&[
        ("origin_topic", "ledger"),
        ("origin_group", "billing"),
        ("retry_subscription", &mark),
    ]);
    assert_eq!((dead.dead(), dead.ms), (("retry_dlq", "exhausted".into()), 0));
    for (to, topic) in [(None, RETURN), (Some("orders".to_owned()), "orders")] {
        let sent =
            RedriveOptions { to, ..RedriveOptions::default() }.apply(&dead.record, &cluster.config, T0);
        let arrival = cluster.follow(sent.unwrap(), ENTRY, T0, 10);
        assert_eq!(
            (&*arrival.topic, arrival.header("retry_subscription").is_some()),
            (topic, topic == RETURN)
        );
    }
}
