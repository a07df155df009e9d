use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

fn kind_of(reason: &str) -> String {
    exception(Some(reason.as_bytes()), None).unwrap_or_default()
}

#[test]
fn each_reason_of_the_table_has_its_kind_whatever_its_particulars() {
    let rows: Vec<serde_json::Value> = include_str!("../../../../tests/fixtures/languages/reasons.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(rows.len() > 200);
    for row in &rows {
        for text in row["texts"].as_array().unwrap() {
            assert_eq!(kind_of(text.as_str().unwrap()), row["kind"], "{text}");
        }
    }
}

#[test]
fn a_line_that_named_one_kind_in_the_first_release_stays() {
    for (reason, expected) in [
        ("java.net.SocketTimeoutException: after 3012 ms", "java.net.SocketTimeoutException"),
        (
            "com.shop.DeclinedException: order 503\nCaused by: java.io.IOException",
            "com.shop.DeclinedException",
        ),
        ("java.lang.IllegalStateException: 500 items left", "java.lang.IllegalStateException"),
        ("shop.ProviderUnavailableException: HTTP 503", "shop.ProviderUnavailableException"),
        ("s3.model.S3Exception", "s3.model.S3Exception"),
        ("ValueError('order 17')", "ValueError"),
        ("Net::ReadTimeout\nat line 3", "Net::ReadTimeout"),
        ("Timeout: after 30 ms", "Timeout"),
        ("Declined: order 17", "Declined"),
        ("FRAUD: ask the bank", "FRAUD"),
        ("card.expired: order 17", "card.expired"),
        ("unknown currency: XYZ", "unknown currency"),
        ("CARD_DECLINED: ask the bank", "CARD_DECLINED"),
        ("socket.timeout: timed out", "socket.timeout"),
        ("order 17 9f3c for a@example.org not found.", "order # for # not found"),
        ("card declined (order 17)", "card declined"),
        ("user not found: someone", "user not found"),
        ("payment provider timed out", "payment provider timed out"),
        ("\x1b[31m", "#"),
        ("  ", ""),
    ] {
        assert_eq!(kind_of(reason), expected);
    }
}

#[test]
fn the_examples_of_the_docs_hold() {
    let page = include_str!("../../../../docs/dead-letters.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Kinds of failure")).unwrap();
    let rows: Vec<Vec<&str>> =
        section.lines().filter(|it| it.starts_with("| `")).map(|it| it.split('`').collect()).collect();
    assert!(!rows.is_empty());
    rows.iter().for_each(|row| assert_eq!(kind_of(row[1]), row[3]));
}

#[test]
fn a_status_tells_failures_apart_and_an_id_that_looks_like_one_does_not() {
    for pattern in [
        "HTTP {}",
        "{}",
        "status={}",
        "upstream returned {}",
        "provider error: {}",
        "declined: {}",
        "HttpError: {} from the bank",
        "{\"status\":{}}",
    ] {
        assert_ne!(
            kind_of(&pattern.replace("{}", "503")),
            kind_of(&pattern.replace("{}", "404")),
            "{pattern}"
        );
    }
    for pattern in [
        "order {} not found",
        "order-{} failed",
        "dial tcp 10.0.0.7:{}",
        "{} items missing",
        "KeyError: {}",
        "a.IllegalArgumentException: expected 100 but got {}",
        "{} EUR over limit",
        "{}円 不足",
        "got {} bytes",
        "charged {}.00 EUR",
        "GET /orders/{} failed",
    ] {
        assert_eq!(
            kind_of(&pattern.replace("{}", "503")),
            kind_of(&pattern.replace("{}", "404")),
            "{pattern}"
        );
    }
}

#[test]
fn unrelated_failures_never_share_a_kind() {
    for (pattern, causes) in [
        (
            "@",
            &[
                "payment.declined",
                "inventory.out_of_stock",
                "err_InsufficientFunds",
                "3DS_FAILED",
                "S3_UPLOAD_FAILED",
            ][..],
        ),
        (
            "@",
            &[
                "PAY-001",
                "INV-002",
                "P2002",
                "code:1001",
                "code:1002",
                "支付失败，错误码40001",
                "支付失败，错误码40002",
            ],
        ),
        ("payment failed: \"@\"", &["card declined", "fraud suspected", "fraud", "limit"]),
        ("エラー：「@」", &["在庫不足", "残高不足"]),
        ("支付失败（订单17@）", &["余额不足", "风控拒绝"]),
        ("(1213, '@')", &["Deadlock found", "Lock wait timeout"]),
        ("['@']", &["out of stock", "card declined"]),
        (r#"{"code":"FAIL","message":"@"}"#, &["余额不足", "订单已关闭"]),
        (r#"{"status":"FAILED","cause":"@"}"#, &["fraud", "timeout"]),
        (r#"{"errors":["@"]}"#, &["out of stock", "card declined"]),
        (r#"{"错误":"@"}"#, &["库存不足", "余额不足"]),
        ("Payment: @", &["card declined", "gateway unreachable"]),
        ("SQL: @", &["deadlock", "disk full"]),
        ("invalid card: @", &["stolen", "cvc"]),
        ("unknown error: @", &["EOF", "Disk"]),
    ] {
        let kinds: BTreeSet<_> = causes.iter().map(|cause| kind_of(&pattern.replace('@', cause))).collect();
        assert_eq!(kinds.len(), causes.len(), "{kinds:?}");
    }
}

#[test]
fn a_quoted_payload_gives_its_fields_names_and_not_their_values() {
    assert_eq!(kind_of(r#"cannot charge {"holder":"Some Buyer","card":"4111 1111"}"#), "holder card");
    assert!(!kind_of(r#"{"姓名":"某人","地址":"某地"}"#).contains('某'));
}

#[test]
fn a_wrapper_is_looked_through_into_the_trace_and_a_reason_of_its_own_is_not() {
    let wrapper = "org.springframework.kafka.listener.ListenerExecutionFailedException: Listener failed";
    let trace = format!(
        "{wrapper}\n\tat a\nCaused by: java.lang.RuntimeException: x\n\tat b\nCaused by: java.net.ConnectException: refused\n\
         \tSuppressed: java.io.IOException\n\tCaused by: java.io.EOFException"
    );
    for (reason, expected) in [
        (Some(wrapper), "java.net.ConnectException"),
        (Some("Listener method 'void handle(String)' threw exception"), "java.net.ConnectException"),
        (None, "java.net.ConnectException"),
        (Some("card declined"), "card declined"),
    ] {
        assert_eq!(exception(reason.map(str::as_bytes), Some(trace.as_bytes())).unwrap(), expected);
    }
    assert_eq!(kind_of(&format!("{wrapper}; order 17 not found")), "order # not found");
}

#[test]
fn a_long_trace_keeps_its_root_cause_when_it_is_cut_and_cut_again() {
    let python = format!(
        "Traceback (most recent call last):\n{}KeyError: 'größe'\n",
        "  File \"a.py\", line 1, in run\n".repeat(99)
    );
    let java = format!(
        "java.lang.RuntimeException: x\n{}Caused by: java.io.EOFException\n\tat b",
        "\tat größe\n".repeat(999)
    );
    for (text, expected) in [(python, "KeyError"), (java, "java.io.EOFException")] {
        let once = cut(text.as_bytes(), 1024);
        assert!(once.len() <= 1024 && once.starts_with(&text.as_bytes()[..900]) && cut(&once, 1024) == once);
        assert_eq!((&*kind_of(std::str::from_utf8(&once).unwrap()), &*kind_of(&text)), (expected, expected));
    }
}

proptest! {
    #[test]
    fn any_reason_has_a_short_kind_that_is_one_line_of_text(
        reason in r#"(Error|: |\{|\}|"|'|\(|\)|\n|\t|Caused by: |Traceback \(most recent call last\):|503|code|ü|库|\x1b| |\PC){0,400}"#,
        bytes: Vec<u8>,
    ) {
        for kind in [exception(Some(reason.as_bytes()), Some(&bytes)), exception(Some(&bytes), Some(reason.as_bytes()))] {
            let kind = kind.unwrap_or_default();
            prop_assert!(kind.len() <= MAX_BYTES && !kind.contains(char::is_control), "{kind:?}");
        }
    }
}
