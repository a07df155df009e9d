//! JSON Schema. A payload is its own JSON, so the schema is needed only to check a repair.

use anyhow::{Result, anyhow};
use boon::{Compiler, Draft, InstanceToken, UrlLoader, ValidationError};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::Path;
use super::registry::Source;

/// What relative references are resolved against, in a schema without an `$id`.
const LOCATION: &str = "registry:///registered-schema";
const MAX_REPORTED: usize = 5;

pub fn text(payload: &[u8]) -> Result<String> {
    let text = str::from_utf8(payload)?;
    serde_json::from_str::<IgnoredAny>(text)?;
    Ok(text.to_owned())
}

pub struct JsonSchema(Source);

impl JsonSchema {
    pub fn new(source: Source) -> JsonSchema {
        JsonSchema(source)
    }

    pub fn validate(&self, value: &Value) -> Result<()> {
        let mut compiler = Compiler::new();
        // As Confluent's registry assumes.
        compiler.set_default_draft(Draft::V7);
        compiler.use_loader(Box::new(References(self.0.references.clone())));
        let unusable = |error: &dyn std::error::Error| anyhow!("the schema cannot be used: {error:#}");
        let document = serde_json::from_str(&self.0.text).map_err(|error| unusable(&error))?;
        compiler.add_resource(LOCATION, document).map_err(|error| unusable(&error))?;
        let mut schemas = boon::Schemas::new();
        let schema = compiler.compile(LOCATION, &mut schemas).map_err(|error| unusable(&error))?;
        schemas.validate(value, schema).map_err(|error| {
            let misfits: Vec<_> = misfits(&error).into_iter().take(MAX_REPORTED).collect();
            anyhow!(misfits.join("; "))
        })
    }
}

/// The innermost causes, which are the ones that name a field.
fn misfits(error: &ValidationError) -> Vec<String> {
    if !error.causes.is_empty() {
        return error.causes.iter().flat_map(misfits).collect();
    }
    let path = error.instance_location.tokens.iter().fold(Path::default(), |path, token| match token {
        InstanceToken::Prop(name) => path.field(name),
        InstanceToken::Item(index) => path.item(*index),
    });
    vec![path.error(&error.kind).to_string()]
}

/// Takes the place of boon's loader, so that a `$ref` can reach no file and no server.
struct References(Vec<(String, String)>);

impl UrlLoader for References {
    fn load(&self, url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        // A reference is named as the `$ref` was written, and `url` is that made absolute.
        let is_named = |name: &str| {
            let name = name.trim_end_matches('#').trim_start_matches("./").trim_start_matches("../");
            url == name || url.ends_with(&format!("/{}", name.trim_start_matches('/')))
        };
        let closest = self.0.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len());
        let (_, text) = closest.ok_or("it is not among the schema's references in the registry")?;
        Ok(serde_json::from_str(text)?)
    }
}
