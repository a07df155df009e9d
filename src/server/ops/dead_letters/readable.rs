//! Other people's bytes, in the form that a person reads best.

use serde::Serialize;
use serde::de::IgnoredAny;

/// Deeper JSON is indented no further, so that its text cannot grow with the square of its size.
const MAX_INDENT: usize = 20;

#[derive(Debug, Serialize)]
pub struct Readable {
    /// `json`, `text`, `hex` or `null`.
    pub form: &'static str,
    pub text: String,
}

pub fn readable(bytes: Option<&[u8]>) -> Readable {
    let Some(bytes) = bytes else { return Readable { form: "null", text: String::new() } };
    // Avro and Protobuf are often valid UTF-8 by chance, but not without such bytes.
    let binary = |c: char| c < '\t';
    let (form, text) = match std::str::from_utf8(bytes) {
        Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => ("json", indented(text)),
        Ok(text) if !text.contains(binary) => ("text", text.to_owned()),
        _ => ("hex", pretty_hex::pretty_hex(&bytes)),
    };
    Readable { form, text }
}

/// The same JSON, with the control characters escaped that JSON leaves for a terminal to act on.
pub fn inert_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => safe += &format!("\\u{:04x}", c as u32),
            _ => safe.push(c),
        }
    }
    safe
}

/// Changes white space alone. Parsing would round amounts, and drop or reorder keys.
fn indented(json: &str) -> String {
    let (mut text, mut depth, mut quoted, mut escaped) = (String::new(), 0, false, false);
    for c in json.chars() {
        if quoted {
            (quoted, escaped) = (escaped || c != '"', !escaped && c == '\\');
            text.push(c);
        } else if !c.is_whitespace() {
            let (opened, closes) = (text.ends_with(['{', '[']), matches!(c, '}' | ']'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || text.ends_with(',') {
                text.extend(["\n", &"  ".repeat(depth.min(MAX_INDENT))]);
            }
            text.push(c);
            text.extend((c == ':').then_some(' '));
            quoted = c == '"';
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_with_its_numbers_keys_and_strings_as_they_were() {
        let shown = readable(Some(br#" {"b":1.10,"a":[ ],"b":[12345678901234567890123,"{\",\\"]}"#));
        let expected = "{\n  \"b\": 1.10,\n  \"a\": [],\n  \"b\": [\n    12345678901234567890123,\n    \"{\\\",\\\\\"\n  ]\n}";
        assert_eq!((shown.form, &*shown.text), ("json", expected));
    }

    #[test]
    fn text_is_text_and_the_rest_is_hex() {
        let form = |bytes: &[u8]| readable(Some(bytes)).form;
        assert_eq!([form(b""), form(b"{cut"), form("größe\r\n".as_bytes())], ["text"; 3]);
        assert_eq!([form(b"\xff"), form(b"\0\0\0\0\x07avro")], ["hex"; 2]);
        assert_eq!(readable(None).form, "null");
    }
}
