//! Puts the environment's values in place of `${VAR}` and `${VAR:-default}`, in every value of the file.

use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::text::{ConfigError, FileText};

const MAX_NESTING: usize = 8;
const MALFORMED: &str = "has a `${` that does not start a variable like ${NAME} or ${NAME:-default}; pass such a value in a variable";
/// Without these, someone would have every origin.
const NEVER_LEFT_OUT: [&str; 2] = ["http.user.origins", "http.proxy.group.origins"];

pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Variables<'a> {
    pub file_text: FileText<'a>,
    pub env: Env<'a>,
    /// The keys and sections that the command has no use for. Those with a variable are left out.
    pub unused: &'a [&'a str],
}

impl Variables<'_> {
    pub fn fill(&self, table: &mut DeTable<'_>, above: &str) -> Result<(), ConfigError> {
        for (key, mut value) in std::mem::take(table) {
            let path = format!("{above}{}", key.get_ref());
            let needless = self.unused.contains(&&*path) && has_variable(value.get_ref());
            if !needless && self.fill_value(&mut value, &path)? {
                table.insert(key, value);
            }
        }
        Ok(())
    }

    /// Returns whether the value stays. One that is only an empty default does not.
    fn fill_value(&self, value: &mut Spanned<DeValue<'_>>, path: &str) -> Result<bool, ConfigError> {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => self.fill(table, &format!("{path}."))?,
            DeValue::Array(items) => {
                for mut item in std::mem::replace(items, DeArray::new()) {
                    if self.fill_value(&mut item, path)? {
                        items.push(item);
                    }
                }
            }
            DeValue::String(text) if text.contains("${") => {
                let fail = |why| self.file_text.error(span, format!("`{}` {why}", path.escape_debug()));
                let filled = expand(text, self.env, MAX_NESTING).map_err(fail)?;
                let left_out = filled.is_empty() && text.trim_end_matches('}').ends_with(":-");
                *text = filled.into();
                return Ok(!left_out || NEVER_LEFT_OUT.contains(&path));
            }
            _ => {}
        }
        Ok(true)
    }
}

fn has_variable(value: &DeValue<'_>) -> bool {
    match value {
        DeValue::String(text) => text.contains("${"),
        DeValue::Array(items) => items.iter().any(|item| has_variable(item.get_ref())),
        DeValue::Table(table) => table.values().any(|value| has_variable(value.get_ref())),
        _ => false,
    }
}

/// As in a shell, a default is also for a variable that is empty. An error never repeats the text, which may be a password.
fn expand(mut text: &str, env: Env<'_>, nesting: usize) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let mut open = 1;
        let closes = |c| {
            open += i32::from(c == '{') - i32::from(c == '}');
            open == 0
        };
        let (inside, after) = rest.split_once(closes).ok_or(MALFORMED)?;
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
        if name.is_empty() || nesting == 0 || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
            return Err(MALFORMED.to_owned());
        }
        let value = match (env(name), default) {
            (Some(value), _) if default.is_none() || !value.is_empty() => value,
            (_, Some(default)) => expand(default, env, nesting - 1)?,
            _ => return Err(format!("reads ${{{name}}}, which is not set; export it")),
        };
        expanded.extend([before, &value]);
        text = after;
    }
    Ok(expanded + text)
}
