//! Says what the TOML parser found, and what to do about it. No message repeats a value, which may be a password.

use super::text::{ConfigError, FileText, nearest};

const NEEDS_QUOTES: &str = "a value is not a number, true or false, so it needs quotes, like key = \"text\"";
/// How the parser starts to complain of a word without quotes.
const BARE_WORD: [&str; 4] =
    ["string values must be quoted", "invalid float", "invalid integer", "invalid boolean"];
pub(super) const NEEDS_REDIS: &str = "`deduplicate` takes a Redis URL, like \"redis://cache:6379\"";
const ROCKETMQ_KEY: &str = "messageDelayLevel";
const ROCKETMQ_ADVICE: &str =
    "`messageDelayLevel` is RocketMQ's key; write levels = \"1s 5s\", with all its delays in the quotes";

impl<'a> FileText<'a> {
    /// For text that is not TOML.
    pub(super) fn explain_syntax(self, error: &toml::de::Error) -> ConfigError {
        let (said, (line, text)) = (error.message().trim(), self.line_of(error));
        let before = error.span().and_then(|span| self.0.get(..span.start)?.rsplit('\n').next());
        let is_in_value = before.is_some_and(|before| before.contains('='));
        let value = text.split_once('=').filter(|_| is_in_value).map(|(_, value)| value.trim());
        let message = if text.contains(['\u{a0}', '“', '”', '‘', '’']) {
            format!("{said}; the line has a no-break space or curly quotes, so type it again with plain ones")
        } else if text.trim_start().starts_with(ROCKETMQ_KEY) {
            ROCKETMQ_ADVICE.to_owned()
        } else if value == Some("") {
            "the key has no value; give it one, or remove the line".to_owned()
        } else if BARE_WORD.iter().any(|start| said.starts_with(start))
            || value.is_some_and(is_bare) && !said.starts_with("unclosed")
        {
            NEEDS_QUOTES.to_owned()
        } else {
            said.to_owned()
        };
        ConfigError { line, message }
    }

    /// For an unknown key, or a value of the wrong type.
    pub(super) fn explain_content(self, error: &toml::de::Error) -> ConfigError {
        let (said, (line, text)) = (error.message().trim(), self.line_of(error));
        let message = if said.starts_with("unknown field") {
            let mut keys = said.split('`').skip(1).step_by(2);
            match (keys.next().unwrap_or_default(), keys) {
                (ROCKETMQ_KEY, _) => ROCKETMQ_ADVICE.to_owned(),
                ("max_hold", _) => {
                    "`max_hold` goes in a policy's breaker, as in breaker = { max_hold = \"12h\" }".to_owned()
                }
                (key @ ("retries" | "delays" | "backoff" | "jitter" | "max_age"), _)
                    if said.contains("`url`") =>
                {
                    format!("`{key}` goes in a [[policy]] with the subscription's origin and group")
                }
                (key @ ("levels" | "origins" | "prefix" | "kafka" | "http" | "dead_letters"), _)
                    if said.contains("`url`") =>
                {
                    format!("`{key}` is not a subscription's key; move it above the first [section]")
                }
                (unknown, known) => {
                    let meant = nearest(unknown, known).unwrap_or_default();
                    format!(
                        "unknown key `{}`; the nearest valid key here is `{meant}`",
                        unknown.escape_debug()
                    )
                }
            }
        } else if let Some((_, expected)) =
            said.rsplit_once(", expected ").filter(|_| said.starts_with("invalid"))
        {
            wrong_type(expected, text)
        } else if said.ends_with("number overflowed") {
            "the number is too large; if it is text, it needs quotes".to_owned()
        } else {
            said.to_owned()
        };
        ConfigError { line, message }
    }

    fn line_of(self, error: &toml::de::Error) -> (Option<usize>, &'a str) {
        let line = error.span().map(|span| self.line(span));
        (line, line.and_then(|line| self.0.lines().nth(line - 1)).unwrap_or_default())
    }
}

/// Text may start with a bracket, as `[::1]:9092` and `{origin}.dlq` do.
fn is_bare(value: &str) -> bool {
    let quotes = ['"', '\''];
    if value.starts_with(['[', '{']) { !value.contains(quotes) } else { !value.starts_with(quotes) }
}

fn wrong_type(expected: &str, line: &str) -> String {
    match expected {
        "a string" if line.split('=').next().is_some_and(|key| key.trim() == "deduplicate") => NEEDS_REDIS,
        "a string" => "the value needs quotes, and its unit if it has one, like \"30s\" or \"64MiB\"",
        "f64" => "expected a number without a unit",
        "i64" => "expected a whole number",
        "a sequence" if line.contains("policy") => "each policy starts with [[policy]], in double brackets",
        "a sequence" if line.contains("subscription") => {
            "each subscription starts with [[subscription]], in double brackets"
        }
        "a sequence" if line.contains("[http.") => {
            "each user starts with [[http.user]], and each group with [[http.proxy.group]], in double brackets"
        }
        "a sequence" => "expected a list in brackets, like [\"a\", \"b\"]",
        _ => return format!("expected {expected}"),
    }
    .to_owned()
}
