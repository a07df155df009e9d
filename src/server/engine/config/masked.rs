//! The names of the fields and headers that `dead_letters.mask` hides.

use toml::Spanned;

use super::text::{ConfigError, FileText, Text};
use crate::protocol::headers::Name;

const MAX_NAMES: usize = 100;
const MAX_LENGTH: usize = 255;
/// The router's other headers say where a record is, and hold nothing personal.
const MASKABLE: [Name; 3] = [Name::BusinessId, Name::FailureReason, Name::FailureTrace];

#[derive(Clone, Debug, Default)]
pub struct MaskedNames(pub Vec<String>);

impl MaskedNames {
    /// Case, `_`, `-` and spaces do not count, because each language spells a field in its own way.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|masked| letters(masked).eq(letters(name)))
    }

    pub fn is_set(&self) -> bool {
        !self.0.is_empty()
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !['_', '-', ' '].contains(c)).flat_map(char::to_lowercase)
}

impl FileText<'_> {
    pub(super) fn masked_names(self, list: &Spanned<Vec<Text>>) -> Result<MaskedNames, ConfigError> {
        if list.get_ref().len() > MAX_NAMES {
            return Err(self.error(list.span(), format!("`mask` takes at most {MAX_NAMES} names")));
        }
        let names = list.get_ref().iter().map(|text| {
            let name = text.get_ref().trim();
            let own = Name::ALL.into_iter().find(|own| letters(own.as_str()).eq(letters(name)));
            let why = match own.filter(|own| !MASKABLE.contains(own)) {
                Some(own) => format!("cannot hide the router's own header {own}"),
                None if name.len() > MAX_LENGTH || letters(name).next().is_none() => {
                    format!("takes names of 1 to {MAX_LENGTH} bytes")
                }
                // It would hide nothing, and nobody would notice.
                None if name.contains(['*', '[', ',']) || name.starts_with("$.") => {
                    format!("takes plain names like \"card\", which count at any depth; {name:?} is not one")
                }
                None => return Ok(name.to_owned()),
            };
            Err(self.error(text.span(), format!("`mask` {why}")))
        });
        names.collect::<Result<_, _>>().map(MaskedNames)
    }
}
