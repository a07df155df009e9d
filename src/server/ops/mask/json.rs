//! Replaces the values of named fields in JSON, and changes no other byte.
//!
//! It does not parse, so it works at any depth, on each of two fields with one name, and as far as it can on JSON
//! that a header quotes, or has cut short.

use serde_json::Value;

use crate::server::engine::config::MaskedNames;

/// What stands in the place of anything hidden.
pub const MASK: &str = "[masked]";
/// Of JSON in a string in JSON. A deeper string is hidden whole.
const MAX_QUOTING: usize = 8;

/// `None` if it has no such field.
pub fn without_fields(text: &[u8], names: &MaskedNames) -> Option<Vec<u8>> {
    replace(text, names, MAX_QUOTING)
}

fn replace(text: &[u8], names: &MaskedNames, quoting: usize) -> Option<Vec<u8>> {
    let (mut masked, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(start) = text[at..].iter().position(|&byte| byte == b'"').map(|found| at + found) {
        at = string_end(text, start);
        let string = unquoted(&text[start..at]);
        let (hidden, instead) = match text[at..].trim_ascii_start().strip_prefix(b":") {
            Some(rest) if names.has(&string) => {
                let value = text.len() - rest.trim_ascii_start().len();
                (value..value_end(text, value), MASK.to_owned())
            }
            _ if !string.contains('"') => continue,
            _ if quoting == 0 => (start..at, MASK.to_owned()),
            _ => match replace(string.as_bytes(), names, quoting - 1) {
                Some(inner) => (start..at, String::from_utf8_lossy(&inner).into_owned()),
                None => continue,
            },
        };
        masked.extend(&text[copied..hidden.start]);
        masked.extend(Value::from(instead).to_string().bytes());
        (copied, at) = (hidden.end, hidden.end);
    }
    (copied > 0).then(|| [&masked, &text[copied..]].concat())
}

/// What a string means. One that is not valid is taken as it stands, but for its escaped quotes.
fn unquoted(string: &[u8]) -> String {
    serde_json::from_slice(string).unwrap_or_else(|_| {
        let inside = string[1..].strip_suffix(b"\"").unwrap_or(&string[1..]);
        String::from_utf8_lossy(inside).replace("\\\"", "\"")
    })
}

/// Just past the quote that closes the one at `start`.
fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < text.len() && text[at] != b'"' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}

fn value_end(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(&byte) = text.get(at) {
        match byte {
            b',' | b'}' | b']' | b'\r' | b'\n' if depth == 0 => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at = if byte == b'"' { string_end(text, at) } else { at + 1 };
        if depth == 0 && matches!(byte, b'"' | b'}' | b']') {
            break;
        }
    }
    at
}
