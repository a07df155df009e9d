//! Which branch of a union some JSON stands for. Showing and repairing both ask here, so they agree.
//!
//! A value is shown plainly if its kind of JSON points to its branch alone, and else as `{"branch": value}`.

use anyhow::Result;
use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, UnionSchema, UuidSchema};
use serde_json::Value;

use super::super::json::Shown;
use super::types::Types;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    List,
    Object,
}

impl Kind {
    pub fn of(json: &Value) -> Kind {
        match json {
            Value::Null => Kind::Null,
            Value::Bool(_) => Kind::Boolean,
            Value::Number(_) => Kind::Number,
            Value::String(_) => Kind::String,
            Value::Array(_) => Kind::List,
            Value::Object(_) => Kind::Object,
        }
    }

    fn usual_for(schema: &Schema) -> Kind {
        match schema {
            Schema::Null => Kind::Null,
            Schema::Boolean => Kind::Boolean,
            Schema::Int | Schema::Long | Schema::Float | Schema::Double => Kind::Number,
            Schema::Array(_) => Kind::List,
            Schema::Record(_) | Schema::Map(_) | Schema::Duration(_) => Kind::Object,
            _ => Kind::String,
        }
    }
}

pub struct Union<'a> {
    pub branches: Vec<&'a Schema>,
}

impl<'a> Union<'a> {
    pub fn new(types: &'a Types, schema: &'a UnionSchema) -> Result<Union<'a>> {
        Ok(Union { branches: schema.variants().iter().map(|it| types.resolve(it)).collect::<Result<_>>()? })
    }

    /// The branches that plain JSON of this kind could be meant for.
    pub fn candidates(&self, kind: Kind) -> Vec<usize> {
        let having = |wanted: &dyn Fn(Kind) -> bool| -> Vec<usize> {
            (0..self.branches.len()).filter(|&index| wanted(Kind::usual_for(self.branches[index]))).collect()
        };
        let (alike, not_null) = (having(&|it| it == kind), having(&|it| it != Kind::Null));
        // An optional value may take an unusual form, such as "NaN" for a double.
        if alike.is_empty() && not_null.len() == 1 { not_null } else { alike }
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        (0..self.branches.len()).find(|&index| self.name(index) == name)
    }

    /// As in Avro's own JSON encoding, where a logical type goes by the type beneath it.
    pub fn name(&self, index: usize) -> String {
        let branch = self.branches[index];
        let unnamed = match branch {
            Schema::Null => "null",
            Schema::Boolean => "boolean",
            Schema::Int | Schema::Date | Schema::TimeMillis => "int",
            Schema::Float => "float",
            Schema::Double => "double",
            Schema::String | Schema::Uuid(UuidSchema::String) => "string",
            Schema::Decimal(decimal) if matches!(decimal.inner, InnerDecimalSchema::Bytes) => "bytes",
            Schema::Bytes | Schema::BigDecimal | Schema::Uuid(UuidSchema::Bytes) => "bytes",
            Schema::Array(_) => "array",
            Schema::Map(_) => "map",
            _ => "long",
        };
        branch.name().map_or(unnamed.to_owned(), |name| name.fullname(None))
    }

    pub fn show(&self, index: usize, value: Shown) -> Shown {
        let (kind, looks_named) = match &value {
            Shown::Plain(json) => (Kind::of(json), false),
            Shown::List(_) => (Kind::List, false),
            Shown::Object(fields) => {
                (Kind::Object, matches!(&fields[..], [(name, _)] if self.named(name).is_some()))
            }
        };
        if self.candidates(kind) == [index] && !looks_named {
            value
        } else {
            Shown::Object(vec![(self.name(index), value)])
        }
    }
}
