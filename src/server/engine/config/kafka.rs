//! The `[kafka]` section: librdkafka properties, less those that would break a promise.

use std::fmt;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::text::{ConfigError, FileText};

#[derive(Clone, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    pub value: String,
    pub line: usize,
}

impl Property {
    /// The value, unless it may be a secret.
    pub fn shown(&self) -> &str {
        const SECRET: [&str; 8] = [
            "password",
            "passphrase",
            "secret",
            ".pem",
            "jaas",
            "oauthbearer.config",
            "extensions",
            "username",
        ];
        if SECRET.iter().any(|part| self.key.contains(part)) { "[redacted]" } else { &self.value }
    }
}

impl fmt::Debug for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.key, self.shown())
    }
}

/// Properties that the router must control, with the values it tolerates and its reason.
#[rustfmt::skip]
const RESERVED: &[(&[&str], &[&str], &str)] = &[
    (&["acks", "request.required.acks"], &["all", "-1"], "a write must reach every in-sync replica before its offset is committed"),
    (&["enable.idempotence"], &["true"], "a resent write would be duplicated or reordered"),
    (&["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"], &["false"], "offsets would be committed past records that still wait"),
    (&["auto.offset.reset"], &["earliest", "smallest", "beginning"], "waiting records would be skipped"),
    (&["isolation.level"], &["read_committed"], "aborted records would be delivered"),
    (&["allow.auto.create.topics"], &["false"], "a header could create a topic"),
    (&["delivery.report.only.error", "enable.gapless.guarantee", "enable.partition.eof"], &["false"], "the router depends on the events that it asks for"),
    (&["partitioner"], &["murmur2_random"], "keys are hashed as the Java client hashes them"),
    (&["group.id", "transactional.id"], &[], "the router derives these names from `prefix`"),
    (&["message.timeout.ms", "delivery.timeout.ms", "retries", "message.send.max.retries"], &[], "the write timeout bounds how long one origin can delay others"),
    (&["batch.size", "batch.num.messages", "message.max.bytes"], &[], "the router sizes its batches so that a topic refuses only a record that is too large by itself"),
    (&["queue.buffering.max.messages", "queue.buffering.max.kbytes"], &[], "`memory` bounds what is being written"),
];

/// Flattens the section, so that dotted and quoted keys mean the same.
pub(super) fn properties(
    section: &Spanned<DeValue<'_>>,
    file_text: FileText<'_>,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Vec<Property>, ConfigError> {
    let DeValue::Table(table) = section.get_ref() else {
        return Err(file_text.error(section.span(), "`kafka` is a section; start it with [kafka]"));
    };
    let mut leaves = Vec::new();
    flatten("", table, &mut leaves);
    leaves.sort_by_key(|(_, value)| value.span().start);

    let mut properties: Vec<Property> = Vec::new();
    for (key, value) in leaves {
        let fail = |message: String| file_text.error(value.span(), message);
        let name = key.escape_debug();
        let text = scalar(value.get_ref())
            .ok_or_else(|| fail(format!("`{name}` takes a string, a number, or true or false")))?;
        let text = expand(&text, env).map_err(|why| fail(format!("`{name}` {why}")))?;
        if let Some(first) = properties.iter().find(|property| property.key == key) {
            return Err(fail(format!("`{name}` is already set on line {}; remove one", first.line)));
        }
        // librdkafka takes its topic-level properties with this prefix too.
        let plain = key.strip_prefix("topic.").unwrap_or(&key);
        if let Some((_, tolerated, why)) = RESERVED.iter().find(|(keys, ..)| keys.contains(&plain))
            && !tolerated.contains(&text.to_lowercase().as_str())
        {
            return Err(fail(format!("`{name}` cannot be changed: {why}. Remove the line")));
        }
        properties.push(Property { key, value: text, line: file_text.line(value.span()) });
    }
    Ok(properties)
}

fn flatten<'a, 'i>(path: &str, table: &'a DeTable<'i>, into: &mut Vec<(String, &'a Spanned<DeValue<'i>>)>) {
    for (key, value) in table {
        let path = format!("{path}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => flatten(&format!("{path}."), inner, into),
            _ => into.push((path, value)),
        }
    }
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}

/// Replaces each `${VAR}`. An error never repeats the text, which may be a password.
pub(super) fn expand(mut text: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or(
            "has a `${` that does not start a variable like ${NAME}; pass such a value in a variable",
        )?;
        let value = env(name).ok_or(format!("reads ${{{name}}}, which is not set; export it"))?;
        expanded.extend([before, &value]);
        text = after;
    }
    Ok(expanded + text)
}
