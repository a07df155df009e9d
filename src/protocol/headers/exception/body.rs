//! The kind of an error that is a JSON object, or is printed like one. It may have been cut short, so it is not parsed.

use std::sync::LazyLock;

use regex::Regex;

use super::phrase;

/// Fields that say what went wrong, from the most exact to the wordiest. Any whose name ends in `code` comes first.
const FIELDS: [&str; 17] = [
    "code",
    "status",
    "type",
    "kind",
    "error",
    "reason",
    "title",
    "message",
    "msg",
    "errormessage",
    "errmsg",
    "errormsg",
    "errors",
    "cause",
    "description",
    "errordescription",
    "detail",
];

static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z_\x{80}-\x{10ffff}]+)\\?["']? *(?::|=>?) *\[?(?:\\?"((?:[^"\\]|\\[^"])*)|'([^']*)|(-?[A-Za-z0-9_]+))"#)
        .expect("it is valid")
});

/// `None` if the text has no fields.
pub fn kind(text: &str) -> Option<String> {
    let mut fields = Vec::new();
    for found in FIELD.captures_iter(text) {
        let value = found.iter().skip(2).flatten().next()?.as_str();
        fields.push((found[1].replace('_', "").to_ascii_lowercase(), value));
    }
    let rank = |name: &str| FIELDS.iter().position(|&it| it == name).or(is_error_code(name).then_some(0));
    let mut telling: Vec<_> = fields.iter().filter_map(|(name, value)| Some((rank(name)?, *value))).collect();
    telling.retain(|(_, value)| !["", "null", "None", "about:blank"].contains(value));
    telling.sort_unstable();
    // A code in words says it all, and the message beside it may be anything.
    let is_vague =
        |code: &str| ["err", "error", "fail", "failed", "failure"].contains(&&*code.to_ascii_lowercase());
    if telling.iter().any(|&(rank, code)| rank == 0 && code.contains(char::is_alphabetic) && !is_vague(code))
    {
        telling.retain(|&(rank, _)| rank == 0);
    }
    if telling.iter().any(|&(rank, _)| FIELDS[rank] == "title") {
        telling.retain(|&(rank, _)| FIELDS[rank] != "detail");
    }
    let mut parts: Vec<String> = telling.into_iter().map(|(rank, value)| part(FIELDS[rank], value)).collect();
    if parts.is_empty() {
        // It is probably a payload, whose values are not for a metric. One foreign word alone may mean "error".
        let is_message = |name: &str| fields.len() == 1 && !name.is_ascii();
        parts = fields
            .iter()
            .map(|(name, value)| phrase::kind(if is_message(name) { value } else { name }, None))
            .collect();
    }
    parts.dedup();
    Some(parts.join(" ")).filter(|kind| !kind.is_empty())
}

/// Not a postal code, or a product's.
fn is_error_code(name: &str) -> bool {
    let of = ["err", "error", "status", "decline", "reason", "result", "response", "failure", "sub"];
    name.strip_suffix("code").is_some_and(|start| of.contains(&start))
}

fn part(field: &str, value: &str) -> String {
    let is_plain = value.len() <= 64 && value.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    match field {
        "code" | "status" if is_plain => value.to_owned(),
        // RFC 9457 names a problem by a URL.
        "type" => phrase::kind(value.trim_end_matches('/').rsplit('/').next().unwrap_or(value), None),
        _ => phrase::kind(value, None),
    }
}
