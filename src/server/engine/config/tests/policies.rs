use super::*;

#[test]
fn a_contradictory_or_impossible_policy_is_refused_with_its_line() {
    for (keys, line, says) in [
        ("delays = [\"1s\"]\nbackoff = { first = \"1s\", max = \"8s\" }", 5, "both `delays` and `backoff`"),
        ("delays = []", 5, "retries = 0"),
        ("delays = [\"1s\", \"2s\"]\nretries = 1", 5, "`delays` has 2 and `retries` is 1"),
        ("delays = [\"1s\",\n\"31d\"]", 6, "beyond `max_delay`"),
        ("delays = [\"5\"]", 5, "has no unit"),
        ("backoff = { first = \"0s\", max = \"1s\" }", 5, "`first`"),
        ("backoff = { first = \"10s\", max = \"1s\" }", 5, "`max`"),
        ("backoff = { first = \"1s\", factor = 0.5, max = \"8s\" }", 5, "`factor`"),
        ("backoff = { first = \"1s\" }", 5, "never ends"),
        ("backoff = { first = \"1s\", factor = 1, max = \"8s\" }", 5, "never ends"),
        ("backoff = { first = \"1s\", facter = 2 }", 5, "`factor`"),
        ("retries = -1", 5, "from 0 to 10000"),
        ("retries = 10001", 5, "from 0 to 10000"),
        ("jitter = 20", 5, "from 0 to 1"),
        ("jitter = nan", 5, "from 0 to 1"),
        ("max_rate = 0", 5, "deliveries a second"),
        ("max_rate = inf", 5, "deliveries a second"),
        ("max_age = \"0s\"", 5, "`max_age`"),
        ("return_to = \"{origin}\"", 5, "another topic's name"),
        ("return_to = \"{topic}.retry\"", 5, "another topic's name"),
        ("return_to = \"{origin}.dlq\"", 5, "never origins"),
        ("group = \"\"", 5, "leave it out to match any"),
        ("group = [\"a\", \" \"]", 5, "1 to 255 bytes"),
        ("exception = \"[Error\"", 5, "`exception`: unclosed character class"),
        ("breaker = \"yes\"", 5, "true, false, or a table"),
        ("breaker = { share = 20 }", 5, "0.2 is a fifth"),
        ("breaker = { max_hold = \"6\" }", 5, "has no unit"),
        ("breaker = { maxhold = \"6h\" }", 5, "`max_hold`"),
        ("retries = 0\nbreaker = true", 4, "remove `breaker`"),
        ("max_rait = 1", 5, "`max_rate`"),
        ("[[policy]]\norigin = \"a, b\"", 6, "neither a topic name nor a glob"),
        ("[[policy]]\nretries = 1", 5, "missing field `origin`"),
    ] {
        let error = parse(&format!("{LEAST}[[policy]]\norigin = \"orders\"\n{keys}")).unwrap_err();
        assert!(error.line == Some(line) && error.message.contains(says), "{keys}: {error}");
    }
    let many = |count| parse(&format!("{LEAST}{}", "[[policy]]\norigin = \"a*\"\n".repeat(count))).is_ok();
    assert_eq!((many(1000), many(1001)), (true, false));
}

#[test]
fn a_policy_that_cannot_do_what_it_says_gets_a_warning() {
    let warnings = |earlier: &str, origin: &str, keys: &str| {
        let file = format!(
            "levels = [\"5s\", \"30s\"]\norigins = [\"orders\", \"pay.*\"]\n\
             [[policy]]\norigin = \"{earlier}\"\n[[policy]]\norigin = \"{origin}\"\n{keys}"
        );
        parse(&file).unwrap().warnings().iter().map(ToString::to_string).collect::<String>()
    };
    for (earlier, origin, keys, says) in [
        ("orders", "orders", "", "that of line 4 comes first"),
        ("pay.*", "pay.card", "", "that of line 4 comes first"),
        ("pay*", "pay.eu.*", "", "that of line 4 comes first"),
        ("orders", "order", "", "matches nothing in `origins`"),
        ("orders", "users.*", "", "nothing in `origins` is left"),
        ("orders", "ord*", "", "nothing in `origins` is left"),
        ("pay.*", "orders", "return_to = \"{origin}.{group}\"", "orders.*, which `origins` does not allow"),
        ("pay.*", "orders", "delays = [\"1d\"]", "2880 hops to wait 1d"),
    ] {
        let found = warnings(earlier, origin, keys);
        assert!(found.starts_with("line 6: ") && found.contains(says), "{origin} {keys}: {found}");
    }
    for (earlier, origin, keys) in [
        ("pay.card", "pay.*", "return_to = \"{origin}.{group}\""),
        ("pay.*", "*", "delays = [\"50m\"]"),
        ("pay.eu.*", "*.card", ""),
    ] {
        assert_eq!(warnings(earlier, origin, keys), "", "{origin}");
    }
}

#[test]
fn names_that_no_origin_can_have_get_a_warning() {
    for (origins, keys, says) in [
        ("\"orders\", \"emails\"", "\"*\"\nreturn_to = \"{origin}.{group}\"", "does not allow"),
        ("\"*\"", "\"*\"\nreturn_to = \"_{origin}.{group}\"", "does not allow"),
        ("\"*\"", "\"_x*\"", "can never match"),
        ("\"*\"", "\"*.dlq\"", "can never match"),
        ("\"orders\", \"orders.billing\"", "\"*\"\nreturn_to = \"{origin}.{group}\"", ""),
        ("\"*\", \"_xy\"", "\"_x*\"", ""),
    ] {
        let file = format!("levels = [\"5s\"]\norigins = [{origins}]\n[[policy]]\norigin = {keys}");
        let found: String = parse(&file).unwrap().warnings().iter().map(ToString::to_string).collect();
        assert!(found.contains(says) && found.is_empty() == says.is_empty(), "{file}: {found}");
    }
}

#[test]
fn a_policy_is_hidden_only_by_one_that_takes_all_its_groups_and_failures() {
    for (earlier, later, hidden) in [
        ("", "group = 'billing'", true),
        ("group = 'bill*'", "group = 'billing, bill-*'\nexception = 'Timeout'", true),
        ("exception = ['a', 'b']", "exception = 'b'", true),
        ("group = 'billing'", "", false),
        ("group = '*'", "", false),
        ("group = 'bill?'", "group = 'bill*'", false),
        ("group = 'billing'", "group = 'billing, mail'", false),
        ("exception = 'Timeout'", "group = 'billing'", false),
    ] {
        for origin in ["orders", "ord*"] {
            let policies = [earlier, later].map(|keys| format!("[[policy]]\norigin = '{origin}'\n{keys}\n"));
            let warnings = parse(&format!("levels = '5s'\norigins = 'orders'\n{}", policies.concat()))
                .unwrap()
                .warnings();
            assert_eq!(warnings.len(), usize::from(hidden), "{origin}: {earlier}; {later}");
        }
    }
}

#[test]
fn a_breaker_is_a_flag_or_a_table_however_it_is_written() {
    let max_hold = |keys: &str| {
        let config = parse(&format!("{LEAST}[[policy]]\norigin = 'orders'\n{keys}")).unwrap();
        config.policies.listed[0].breaker.as_ref().map(|breaker| breaker.max_hold.as_secs() / 3600)
    };
    for (keys, hours) in [
        ("breaker = true", Some(6)),
        ("breaker = 'true'", Some(6)),
        ("breaker = {}", Some(6)),
        ("breaker.max_hold = '1h'", Some(1)),
        ("[policy.breaker]\nmax_hold = '2h'\nsample = '50'", Some(2)),
        ("breaker = false", None),
        ("breaker = '${UNSET:-false}'", None),
    ] {
        assert_eq!(max_hold(keys), hours, "{keys}");
    }
}
