//! Other people's bytes, in the form that a person reads best.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::IgnoredAny;
use utoipa::ToSchema;

use super::schemas::{Content, Framed, Registry, Schemas};
use crate::server::engine::config::{Config, Secret};

/// Deeper JSON is indented no further, so that its text cannot grow with the square of its size.
const MAX_INDENT: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct Readable {
    /// `json`, `text`, `hex`, `null`, `masked`, or for a key `number`.
    pub form: &'static str,
    pub text: String,
    /// For Confluent's wire format: its schema, and why it is not decoded if it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
}

/// It asks the registry nothing until it has something to decode.
pub fn schemas(config: &Config) -> Schemas {
    let exposed = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.expose().to_owned());
    Schemas::new(config.schema_registry.as_ref().map(|it| Registry {
        url: it.url.clone(),
        username: exposed(&it.username),
        password: exposed(&it.password),
        token: exposed(&it.token),
        ca_file: it.ca_file.clone(),
    }))
}

pub fn readable_value(bytes: Option<&[u8]>, schemas: &Schemas) -> Readable {
    let Some(Framed { schema, content }) = bytes.and_then(|bytes| schemas.decode(bytes)) else {
        return readable(bytes);
    };
    let (shown, said) = match content {
        Content::Decoded { format, json } => {
            (Readable { form: "json", text: indented(&json), schema: None }, format.to_owned())
        }
        Content::NoRegistry => (readable(bytes), "Confluent wire format".to_owned()),
        Content::Failed(why) => (readable(bytes), format!("Confluent wire format; {why}")),
    };
    Readable { schema: Some(format!("schema {schema}, {said}")), ..shown }
}

/// A long can look like the wire format, and is taken for that only if it decodes.
pub fn readable_key(bytes: Option<&[u8]>, schemas: &Schemas) -> Readable {
    match (readable_value(bytes, schemas), bytes.and_then(number_key)) {
        (shown, Some(number)) if shown.form != "json" => {
            Readable { form: "number", text: number.to_string(), schema: None }
        }
        (shown, _) => shown,
    }
}

/// A key of 4 or 8 bytes that is not text is taken for a big-endian int or long, as Java writes them.
pub fn number_key(key: &[u8]) -> Option<i64> {
    let number =
        key.try_into().map(i64::from_be_bytes).or(key.try_into().map(|it| i32::from_be_bytes(it).into()));
    number.ok().filter(|_| !str::from_utf8(key).is_ok_and(|text| !text.contains(char::is_control)))
}

/// A key that is not text, as `0x` and two digits for each byte. It can be searched for so.
pub fn hex_key(key: &[u8]) -> Option<String> {
    let digits = || key.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let is_binary = |text: &str| text.contains('\0') || text.trim_start().starts_with(char::is_control);
    str::from_utf8(key).map_or(true, is_binary).then(|| format!("0x{}", digits()))
}

/// Confluent's wire format on one line: its JSON, or else its schema. `None` for other bytes.
pub fn framed_line(bytes: &[u8], schemas: &Schemas) -> Option<Result<String, String>> {
    let Framed { schema, content } = schemas.decode(bytes)?;
    Some(match content {
        Content::Decoded { json, .. } => Ok(serde_json::from_str(&json).unwrap_or(json)),
        _ => Err(format!("schema {schema}, Confluent wire format")),
    })
}

pub fn readable(bytes: Option<&[u8]>) -> Readable {
    let Some(bytes) = bytes else { return Readable { form: "null", text: String::new(), schema: None } };
    // Avro and Protobuf are often valid UTF-8 by chance, but not without such bytes.
    let binary = |c: char| c < '\t';
    let (form, text) = match std::str::from_utf8(bytes) {
        Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => ("json", indented(text)),
        Ok(text) if !text.contains(binary) => ("text", text.to_owned()),
        _ => ("hex", pretty_hex::pretty_hex(&bytes)),
    };
    Readable { form, text, schema: None }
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

/// Changes white space, and writes escaped letters as themselves. Parsing would round amounts, and drop or
/// reorder keys.
fn indented(json: &str) -> String {
    let (mut text, mut depth, mut string, mut escaped) = (String::new(), 0, None, false);
    for (at, c) in json.char_indices() {
        if let Some(start) = string {
            if c == '"' && !escaped {
                text += &unescaped(&json[start..=at]);
                string = None;
            }
            escaped = !escaped && c == '\\';
        } else if !c.is_whitespace() {
            let (opened, closes) = (text.ends_with(['{', '[']), matches!(c, '}' | ']'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || text.ends_with(',') {
                text.extend(["\n", &"  ".repeat(depth.min(MAX_INDENT))]);
            }
            string = (c == '"').then_some(at);
            text.extend(string.is_none().then_some(c));
            text.extend((c == ':').then_some(' '));
        }
    }
    text
}

/// A JSON string. One that hides an invisible character in an escape stays as it is.
fn unescaped(string: &str) -> Cow<'_, str> {
    let is_visible = |c: char| c.is_ascii() || c.is_alphanumeric() || c.escape_debug().len() == 1;
    let meant = string.contains("\\u").then(|| serde_json::from_str::<String>(string).ok()).flatten();
    match meant.filter(|meant| meant.chars().all(is_visible)) {
        Some(meant) => serde_json::Value::from(meant).to_string().into(),
        None => string.into(),
    }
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
    fn escaped_letters_are_shown_as_letters_and_invisible_ones_stay_escaped() {
        let shown =
            readable(Some(br#"["M\u00fcller \u20ac\ud83d\ude00\n\u0022","\u202e","\ud800","\\u00fc"]"#));
        let lines: Vec<_> = shown.text.lines().map(|line| line.trim_matches([' ', ','])).collect();
        assert_eq!(lines, ["[", r#""Müller €😀\n\"""#, r#""\u202e""#, r#""\ud800""#, r#""\\u00fc""#, "]"]);
    }

    #[test]
    fn text_is_text_and_the_rest_is_hex() {
        let form = |bytes: &[u8]| readable(Some(bytes)).form;
        assert_eq!([form(b""), form(b"{cut"), form("größe\r\n".as_bytes())], ["text"; 3]);
        assert_eq!([form(b"\xff"), form(b"\0\0\0\0\x07avro")], ["hex"; 2]);
        assert_eq!(readable(None).form, "null");
    }
}
