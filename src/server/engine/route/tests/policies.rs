use super::*;

fn with_policy(keys: &str) -> Cluster {
    let topics = ["orders", "refunds", "orders.dlq", "retry_dlq", "orders.billing.retry"];
    Cluster { config: config(&format!("[[policy]]\norigin = \"orders\"\n{keys}")), ..Cluster::with(&topics) }
}

impl Cluster {
    /// Fails a record on whichever topic it reaches until it is a dead letter, and gives each wait.
    fn waits(&self, mut record: Record) -> (Vec<i64>, Arrival) {
        let (mut now, mut waits) = (T0, Vec::new());
        loop {
            let arrival = self.follow(record, ENTRY, now, 10_000);
            if arrival.topic.ends_with("dlq") {
                return (waits, arrival);
            }
            waits.push(arrival.ms);
            now.0 += arrival.ms;
            record = with(arrival.record, &[("origin_topic", &arrival.topic)]);
        }
    }

    /// Takes a record that is on its way further.
    fn go_on(&self, arrival: Arrival) -> Arrival {
        let tier = self.config.names.tier_of(&arrival.topic).unwrap();
        let rest = self.follow(arrival.record, tier, Time(T0.0 + arrival.ms), 10_000);
        Arrival { ms: arrival.ms + rest.ms, ..rest }
    }
}

#[test]
fn each_kind_of_schedule_is_kept_to_the_millisecond() {
    for (keys, waits) in [
        ("delays = [\"5m\"]\nretries = 3", &[300_000, 300_000, 300_000][..]),
        ("delays = [\"1s\", \"47s\"]\nretries = 3", &[1000, 47_000, 47_000]),
        ("delays = [\"0s\", \"1h\"]", &[0, 3_600_000]),
        ("backoff = { first = \"1s\", factor = 2, max = \"8s\" }", &[1000, 2000, 4000, 8000]),
        (
            "backoff = { first = \"100ms\", factor = 1.5, max = \"300ms\" }\nretries = 5",
            &[100, 150, 225, 300, 300],
        ),
        ("retries = 5", &[5000, 30_000, 120_000, 600_000, 600_000]),
        ("retries = 0", &[]),
    ] {
        let (found, last) = with_policy(keys).waits(failure(&[]));
        assert_eq!((&found[..], last.dead()), (waits, ("orders.dlq", "exhausted".into())), "{keys}");
    }
}

#[test]
fn the_first_match_applies_and_other_origins_keep_the_table() {
    let cluster = with_policy("delays = [\"1s\"]\n[[policy]]\norigin = \"o*\"\ndelays = [\"2s\"]");
    assert_eq!((cluster.arrival(&[]).ms, cluster.arrival(&[("origin_topic", "refunds")]).ms), (1000, 5000));
}

#[test]
fn jitter_is_even_never_early_and_the_same_for_whoever_reads_the_record() {
    let cluster = with_policy("delays = [\"10s\"]\njitter = 0.2");
    let wait = |record: &Record, offset| {
        let entry = Entry { tier: ENTRY, partition: 1, offset, time: T0 };
        admit(record, entry, &cluster.config, &cluster.catalog, T0).note.due.0 - T0.0
    };
    let mut tenths = [0; 10];
    for offset in 0..10_000 {
        let ms = wait(&failure(&[]), offset);
        assert!((10_000..=12_000).contains(&ms) && ms == wait(&failure(&[]), offset), "{ms}");
        tenths[((ms - 10_000) / 200).min(9) as usize] += 1;
    }
    assert!(tenths.iter().all(|count| (850..1150).contains(count)), "{tenths:?}");

    let scheduled = failure(&[("deliver_after", "10s")]);
    let expiring = failure(&[("expires_at", &(T0.0 + 11_000).to_string())]);
    assert!((0..100).all(|offset| [&scheduled, &expiring].map(|record| wait(record, offset)) == [10_000; 2]));
}

#[test]
fn max_age_counts_from_the_first_failure() {
    let cluster = with_policy("delays = [\"1m\"]\nretries = 100\nmax_age = \"2m\"");
    let (waits, last) = cluster.waits(failure(&[]));
    assert_eq!((waits.len(), last.dead()), (3, ("orders.dlq", "expired".into())));
    assert_eq!(cluster.arrival(&[("first_failure_time", "once")]).dead().1, "malformed");
    for first in [&*(T0.0 - 3_600_000).to_string(), "once"] {
        assert_eq!(
            cluster.arrival(&[("first_failure_time", first), ("deliver_after", "1s")]).topic,
            "orders"
        );
    }
}

#[test]
fn a_record_that_fails_on_its_return_topic_keeps_its_count_policy_and_dead_letter_topic() {
    let cluster = with_policy("delays = [\"1s\", \"7s\"]\nreturn_to = \"{origin}.{group}.retry\"");
    let first = cluster.arrival(&[("origin_group", "billing")]);
    assert_eq!(
        (&*first.topic, first.header("returned_to")),
        ("orders.billing.retry", Some(first.topic.clone()))
    );
    let (waits, last) = cluster.waits(failure(&[("origin_group", "billing")]));
    assert_eq!((waits, last.dead()), (vec![1000, 7000], ("orders.dlq", "exhausted".into())));
    assert_eq!(
        (last.header("origin_topic").unwrap(), last.header("retry_count").unwrap()),
        ("orders".into(), "2".into())
    );
    assert_eq!(cluster.arrival(&[]).topic, "orders");
}

#[test]
fn a_place_in_the_return_topic_is_not_taken_for_one_in_the_origin() {
    let returned = [("retry_origin", "orders"), ("returned_to", "orders.billing.retry")];
    let place = [("origin_topic", "orders.billing.retry"), ("origin_partition", "3"), ("origin_offset", "7")];
    let routed = Cluster::usual().admit(&with(failure(&returned), &place), ENTRY, T0);
    assert_eq!((routed.origin.as_deref(), routed.origin_partition), (Some("orders"), None));
    assert!(
        !routed.record.headers().any(|(name, _)| name == b"origin_partition" || name == b"origin_offset")
    );
}

#[test]
fn a_group_cannot_steer_a_record_to_a_topic_that_is_no_origin() {
    let cluster = with_policy("return_to = \"{group}\"");
    for (group, cause) in [
        ("users", "forbidden_origin"),
        ("retry_5s", "forbidden_origin"),
        ("retry_pauses", "forbidden_origin"),
        ("orders.dlq", "forbidden_origin"),
        ("__consumer_offsets", "forbidden_origin"),
        ("a group", "malformed"),
        ("{origin}", "malformed"),
        (&"g".repeat(250), "malformed"),
        ("orders.absent", "undeliverable"),
    ] {
        assert_eq!(
            cluster.arrival(&[("origin_group", group)]).dead(),
            ("orders.dlq", cause.into()),
            "{group}"
        );
    }
}

#[test]
fn a_pause_of_hours_uses_no_retry_and_ends_within_two_minutes() {
    let cluster = Cluster::usual();
    cluster.store("orders", "{}");
    let held = cluster.follow(failure(&[]), ENTRY, T0, 61);
    assert_eq!((&*held.topic, held.ms), ("retry_2m", 5000 + 7_200_000));
    assert_eq!(cluster.arrival(&[("origin_topic", "refunds")]).ms, 5000);
    assert_eq!(cluster.arrival(&[("retryable", "false")]).dead().1, "rejected");

    cluster.throttles.take();
    let (resumed, arrived) = (held.ms, cluster.go_on(held));
    assert_eq!((arrived.ms - resumed, arrived.record), (120_000, cluster.arrival(&[]).record));
}

#[test]
fn one_groups_return_topic_can_be_paused_alone() {
    let cluster = with_policy("return_to = \"{origin}.{group}.retry\"");
    cluster.store("orders.billing.retry", "{}");
    assert_eq!(cluster.follow(failure(&[("origin_group", "billing")]), ENTRY, T0, 9).topic, "retry_2m");
    assert_eq!(cluster.arrival(&[]).topic, "orders");
}

#[test]
fn a_slot_that_was_booked_at_a_lower_rate_is_given_up_when_the_rate_is_raised() {
    let slow = with_policy("max_rate = 0.001");
    assert_eq!(slow.arrival(&[]).tiers, "5s 5s");
    let waiting = slow.follow(failure(&[]), ENTRY, T0, 2);
    assert!(waiting.header("retry_hop").unwrap().contains("slot_ns=1000000000000"));
    let arrived = with_policy("max_rate = 100").go_on(waiting);
    assert_eq!((&*arrived.topic, arrived.ms), ("orders", 605_000));
}

#[test]
fn slots_are_free_again_once_their_rate_has_been_lifted() {
    let slow = with_policy("max_rate = 0.001");
    assert_eq!([0, 1].map(|_| slow.follow(failure(&[]), ENTRY, T0, 2).topic), ["orders", "retry_10m"]);
    slow.throttles.borrow_mut().forget_changed_limiters(&slow.config);
    assert_eq!(slow.follow(failure(&[]), ENTRY, T0, 2).topic, "retry_10m");
    slow.throttles.borrow_mut().forget_changed_limiters(&config(""));
    assert_eq!(slow.follow(failure(&[]), ENTRY, T0, 2).topic, "orders");
}

#[test]
fn a_record_that_would_expire_before_its_slot_leaves_the_slot_to_others() {
    let cluster = with_policy("delays = [\"0s\"]\nmax_rate = 1");
    let expiring = [("expires_at", &*(T0.0 + 2500).to_string())];
    let ends: Vec<_> = (0..100).map(|_| cluster.follow(failure(&expiring), ENTRY, T0, 2)).collect();
    assert_eq!(ends.iter().filter(|end| end.dead() == ("orders.dlq", "expired".into())).count(), 97);
    let patient = cluster.follow(failure(&[]), ENTRY, T0, 2);
    assert!(patient.header("retry_hop").unwrap().contains(&format!("retry_at={}", T0.0 + 2900)));
}

#[test]
fn a_record_that_is_read_at_its_limiter_is_counted_there_and_again_if_its_write_takes_long() {
    let cluster = with_policy("delays = [\"0s\"]\nmax_rate = 0.1");
    let limiter = cluster.step(&mut cluster.admit(&failure(&[]), ENTRY, T0), T0, T0);
    assert_eq!((limiter.kind, &*limiter.topic), (Move::ToLimiter, "retry_5s"));
    let entry = Entry { tier: ENTRY, partition: limiter.partition, offset: 0, time: T0 };
    let mut routed = admit(&failure(&[]), entry, &cluster.config, &cluster.catalog, T0);
    let kinds = [0, 2000, 2001].map(|ms| cluster.step(&mut routed, T0, Time(T0.0 + ms)).kind);
    assert_eq!(kinds, [Move::Deliver, Move::Deliver, Move::Throttle]);
}
