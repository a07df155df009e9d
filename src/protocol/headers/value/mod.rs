//! Readers for header values. Each error completes the sentence "X is Y, which ...".

#[cfg(feature = "server")]
mod durations;
mod numbers;
#[cfg(all(test, feature = "server"))]
mod tests;
mod times;

#[cfg(feature = "server")]
pub use durations::{duration, humantime, retry_after};
pub use numbers::count;
#[cfg(feature = "server")]
pub use numbers::{partition, position};
pub use times::time;

type Parsed<T> = Result<T, &'static str>;

/// The longest topic name that Kafka takes.
pub const MAX_TOPIC_LENGTH: usize = 249;

#[cfg(feature = "server")]
pub const MAX_GROUP_LENGTH: usize = 255;

pub fn text(bytes: &[u8]) -> Parsed<&str> {
    std::str::from_utf8(bytes.trim_ascii()).map_err(|_| "is not UTF-8 text")
}

/// Without the quotes that it has if it was written as JSON, as by Spring's header mapper.
fn unquoted(bytes: &[u8]) -> Parsed<&str> {
    let text = text(bytes)?;
    Ok(text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text))
}

#[cfg(feature = "server")]
pub fn boolean(bytes: &[u8]) -> Parsed<bool> {
    match unquoted(bytes)? {
        "1" | "\x01" => Ok(true),
        "0" | "\0" => Ok(false),
        word if word.eq_ignore_ascii_case("true") => Ok(true),
        word if word.eq_ignore_ascii_case("false") => Ok(false),
        _ => Err("is neither true nor false"),
    }
}

#[cfg(feature = "server")]
pub fn topic(bytes: &[u8]) -> Parsed<&str> {
    text(bytes)
        .ok()
        .filter(|name| is_topic_name(name))
        .ok_or("is not a topic name (1 to 249 letters, digits, dots, underscores and hyphens)")
}

/// Any bytes but none name a group. Only the start of a very long name counts.
#[cfg(feature = "server")]
pub fn group(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let name = bytes.trim_ascii();
    (!name.is_empty()).then(|| String::from_utf8_lossy(&name[..name.len().min(MAX_GROUP_LENGTH)]))
}

pub fn timer_id(bytes: &[u8]) -> Parsed<&str> {
    match text(bytes)? {
        "" => Err("is empty"),
        id if id.len() > 256 => Err("is longer than 256 bytes"),
        id => Ok(id),
    }
}

pub fn is_topic_name(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=MAX_TOPIC_LENGTH).contains(&name.len()) && name.bytes().all(legal) && name != "." && name != ".."
}

/// A reader's error, as a sentence for `dead_letter_detail`.
pub fn complaint(name: impl std::fmt::Display, bytes: &[u8], why: &str) -> String {
    format!("{name} is \"{}\", which {why}.", escape(bytes))
}

/// The start of someone else's bytes, escaped so that they are harmless in a log or a terminal.
pub fn escape(bytes: &[u8]) -> String {
    const SHOWN: usize = 64;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{}{more}", bytes[..bytes.len().min(SHOWN)].escape_ascii())
}
