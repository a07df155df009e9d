//! Short forms: lists that are written as one string, like RocketMQ's `"1s 5s 10s"`, and `breaker = true`.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::delay_text;
use super::text::{ConfigError, FileText, scalar};

impl FileText<'_> {
    /// Puts a list in place of each string that stands for one.
    pub(super) fn split_lists(self, root: &mut DeTable<'_>) -> Result<(), ConfigError> {
        self.split_list(root, "origins", words)?;
        self.split_list(root, "levels", delay_text::split)?;
        for policy in sections(root, "policy") {
            self.split_list(policy, "delays", delay_text::split)?;
            for key in ["group", "exception"] {
                self.split_list(policy, key, |line| Ok(names(line, |c| c == ',')))?;
            }
            flag_as_table(policy, "breaker");
        }
        for subscription in sections(root, "subscription") {
            for key in ["topics", "secret"] {
                self.split_list(subscription, key, words)?;
            }
        }
        if let Some(dead_letters) = section(root, "dead_letters") {
            self.split_list(dead_letters, "mask", words)?;
        }
        let Some(http) = section(root, "http") else { return Ok(()) };
        sections(http, "user").try_for_each(|user| self.split_list(user, "origins", words))?;
        let mut groups = section(http, "proxy").into_iter().flat_map(|proxy| sections(proxy, "group"));
        groups.try_for_each(|group| self.split_list(group, "origins", words))
    }

    fn split_list(
        self,
        table: &mut DeTable<'_>,
        key: &str,
        split: fn(&str) -> Result<Vec<String>, String>,
    ) -> Result<(), ConfigError> {
        let Some(value) = table.get_mut(key) else { return Ok(()) };
        let DeValue::String(line) = value.get_ref() else { return Ok(()) };
        let items = split(line).map_err(|why| self.error(value.span(), format!("`{key}` {why}")))?;
        let items = items.into_iter().map(|item| Spanned::new(value.span(), DeValue::String(item.into())));
        *value.get_mut() = DeValue::Array(items.collect());
        Ok(())
    }
}

/// Those that start with `[[name]]`.
fn sections<'a, 'i>(root: &'a mut DeTable<'i>, name: &str) -> impl Iterator<Item = &'a mut DeTable<'i>> {
    let list = root.get_mut(name).map(Spanned::get_mut);
    let items =
        list.and_then(|it| if let DeValue::Array(items) = it { Some(items.iter_mut()) } else { None });
    items.into_iter().flatten().filter_map(table)
}

fn section<'a, 'i>(root: &'a mut DeTable<'i>, name: &str) -> Option<&'a mut DeTable<'i>> {
    root.get_mut(name).and_then(table)
}

fn table<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Option<&'a mut DeTable<'i>> {
    if let DeValue::Table(table) = value.get_mut() { Some(table) } else { None }
}

fn words(line: &str) -> Result<Vec<String>, String> {
    Ok(names(line, |c| c == ',' || c.is_whitespace()))
}

/// `true` becomes an empty table, and `false` one with the key `(off)`.
fn flag_as_table(table: &mut DeTable<'_>, key: &str) {
    let Some(value) = table.get_mut(key) else { return };
    let Some(is_on) = scalar(value.get_ref()).and_then(|text| text.trim().parse::<bool>().ok()) else {
        return;
    };
    let off = (!is_on).then(|| (Spanned::new(value.span(), "(off)".into()), value.clone()));
    *value.get_mut() = DeValue::Table(off.into_iter().collect());
}

/// Splits at each separator, but for those in a glob's braces.
fn names(line: &str, is_separator: fn(char) -> bool) -> Vec<String> {
    let mut in_braces = false;
    let items = line.split(move |c: char| {
        in_braces = c == '{' || in_braces && c != '}';
        !in_braces && is_separator(c)
    });
    items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}
