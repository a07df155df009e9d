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
