//! An Avro schema parsed together with its references.

use std::collections::HashMap;

use anyhow::{Context, Result};
use apache_avro::Schema;
use apache_avro::schema::{Name, RecordField, ResolvedSchema};
use serde_json::{Value, json};

use super::super::registry::Source;

/// Where a field's default is kept from the parser, which refuses many that registries accept.
const DEFAULT: &str = "unchecked-default";

pub struct Types {
    /// One record, with a field for each reference and a last one for the schema itself.
    /// Each name is then defined before it is used, as in a schema with no references.
    all: Schema,
    names: HashMap<Name, Schema>,
}

impl Types {
    pub fn with_logical(source: &Source) -> Result<Types> {
        Types::parse(source, true)
    }

    pub fn without_logical(source: &Source) -> Result<Types> {
        Types::parse(source, false)
    }

    fn parse(source: &Source, keep_logical: bool) -> Result<Types> {
        let texts = source.references.iter().map(|(_, text)| text).chain([&source.text]);
        let mut fields = Vec::new();
        for (index, text) in texts.enumerate() {
            fields.push(json!({"name": format!("f{index}"), "type": serde_json::from_str::<Value>(text)?}));
        }
        let mut all = json!({"type": "record", "name": "SchemaWithItsReferences", "fields": fields});
        prepare(&mut all, keep_logical);
        let all = Schema::parse(all)?;
        let resolved = ResolvedSchema::new(&all)?;
        let names = resolved.get_names().iter().map(|(name, &it)| (name.clone(), it.clone())).collect();
        Ok(Types { all, names })
    }

    pub fn all(&self) -> Vec<&Schema> {
        vec![&self.all]
    }

    pub fn root(&self) -> &Schema {
        match &self.all {
            Schema::Record(all) => &all.fields[all.fields.len() - 1].schema,
            other => other,
        }
    }

    /// The definition, if the schema is only a name.
    pub fn resolve<'a>(&'a self, schema: &'a Schema) -> Result<&'a Schema> {
        let Schema::Ref { name } = schema else { return Ok(schema) };
        self.names.get(name).with_context(|| format!("the type {name} is not defined"))
    }
}

pub fn default_of(field: &RecordField) -> Option<&Value> {
    field.custom_attributes.get(DEFAULT)
}

fn prepare(schema: &mut Value, keep_logical: bool) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(|part| prepare(part, keep_logical)),
        Value::Object(attributes) => {
            if !keep_logical {
                attributes.remove("logicalType");
            }
            if let Some(default) = attributes.remove("default") {
                attributes.insert(DEFAULT.into(), default);
            }
            for (name, part) in attributes {
                if ["type", "fields", "items", "values"].contains(&name.as_str()) {
                    prepare(part, keep_logical);
                }
            }
        }
        _ => {}
    }
}
