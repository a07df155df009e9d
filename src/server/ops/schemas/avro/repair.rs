//! From the JSON of a repair to an Avro value, with no logical types left in it.

use anyhow::Result;
use apache_avro::Schema;
use apache_avro::schema::{RecordSchema, UnionSchema};
use apache_avro::types::Value;

use super::super::json::Input;
use super::logical;
use super::types::{Types, default_of};
use super::union::{Kind, Union};

/// A record's default may leave out a field whose default is that record again.
const MAX_NESTED_DEFAULTS: u32 = 16;

pub fn read(types: &Types, schema: &Schema, input: &Input) -> Result<Value> {
    Reader { types, nested_defaults: 0 }.value(schema, input)
}

struct Reader<'a> {
    types: &'a Types,
    /// Above 0, the JSON is a default from the schema, and so in Avro's own notation.
    nested_defaults: u32,
}

impl Reader<'_> {
    fn is_default(&self) -> bool {
        self.nested_defaults > 0
    }

    fn value(&self, schema: &Schema, input: &Input) -> Result<Value> {
        let schema = self.types.resolve(schema)?;
        if !self.is_default()
            && let Some(value) = logical::read(schema, input)?
        {
            return Ok(value);
        }
        Ok(match logical::beneath(schema).as_ref().unwrap_or(schema) {
            Schema::Null if input.json.is_null() => Value::Null,
            Schema::Boolean => Value::Boolean(input.boolean()?),
            Schema::Int => Value::Int(input.integer()?),
            Schema::Long => Value::Long(input.integer()?),
            Schema::Float => Value::Float(input.float()?),
            Schema::Double => Value::Double(input.double()?),
            Schema::String => Value::String(input.string()?.to_owned()),
            Schema::Bytes => Value::Bytes(self.bytes(input)?),
            Schema::Fixed(fixed) => match self.bytes(input)? {
                bytes if bytes.len() == fixed.size => Value::Fixed(fixed.size, bytes),
                _ => return Err(input.expected(format!("{} bytes in base64", fixed.size))),
            },
            Schema::Enum(choice) => match choice.symbols.iter().position(|symbol| input.json == symbol) {
                Some(index) => Value::Enum(index as u32, choice.symbols[index].clone()),
                None => return Err(input.expected(format!("one of {}", choice.symbols.join(", ")))),
            },
            Schema::Array(array) => {
                Value::Array(input.items()?.map(|it| self.value(&array.items, &it)).collect::<Result<_>>()?)
            }
            Schema::Map(map) => {
                let entries =
                    input.entries()?.map(|(key, it)| Ok((key.into(), self.value(&map.types, &it)?)));
                Value::Map(entries.collect::<Result<_>>()?)
            }
            Schema::Record(record) => self.record(record, input)?,
            Schema::Union(union) => self.union(union, input)?,
            _ => return Err(input.expected("null")),
        })
    }

    fn bytes(&self, input: &Input) -> Result<Vec<u8>> {
        if !self.is_default() {
            return input.bytes();
        }
        let bytes = input.string()?.chars().map(u8::try_from).collect::<Result<_, _>>();
        bytes.map_err(|_| input.expected("one character for each byte"))
    }

    fn record(&self, record: &RecordSchema, input: &Input) -> Result<Value> {
        let names = || record.fields.iter().map(|field| field.name.as_str());
        if let Some((_, unknown)) = input.entries()?.find(|(given, _)| names().all(|name| name != *given)) {
            return Err(unknown.path.no_such_field(&record.name, names()));
        }
        let fields = record.fields.iter().map(|field| {
            let path = input.path.field(&field.name);
            let value = match (input.get(&field.name), default_of(field)) {
                (Some(given), _) => self.value(&field.schema, &given)?,
                (None, Some(json)) if self.nested_defaults < MAX_NESTED_DEFAULTS => {
                    let reader = Reader { types: self.types, nested_defaults: self.nested_defaults + 1 };
                    let default = reader.value(&field.schema, &Input { json, path: path.clone() });
                    default.map_err(|_| path.error("is missing, and its default does not fit its type"))?
                }
                (None, _) => return Err(path.error("is missing, and has no default")),
            };
            Ok((field.name.clone(), value))
        });
        Ok(Value::Record(fields.collect::<Result<_>>()?))
    }

    fn union(&self, schema: &UnionSchema, input: &Input) -> Result<Value> {
        let union = Union::new(self.types, schema)?;
        let branch = |index: usize, input: &Input| -> Result<Value> {
            Ok(Value::Union(index as u32, Box::new(self.value(union.branches[index], input)?)))
        };
        let all = 0..union.branches.len();
        let names = |indexes: Vec<usize>| indexes.iter().map(|&it| union.name(it)).collect::<Vec<_>>();
        let no_branch = || input.expected(names(all.clone().collect()).join(" or "));
        if self.is_default() {
            return all.clone().find_map(|index| branch(index, input).ok()).ok_or_else(no_branch);
        }
        if input.json.as_object().is_some_and(|object| object.len() == 1)
            && let Some((name, inner)) = input.entries()?.next()
            && let Some(index) = union.named(name)
        {
            return branch(index, &inner);
        }

        let candidates = union.candidates(Kind::of(input.json));
        let tried = candidates.into_iter().map(|index| (index, branch(index, input)));
        let (mut fits, mut misfits): (Vec<_>, Vec<_>) = tried.partition(|(_, value)| value.is_ok());
        match (fits.len(), misfits.len()) {
            (0, 0) => Err(no_branch()),
            (0, 1) => misfits.remove(0).1,
            (0, _) => {
                let reasons = misfits.into_iter().filter_map(|(index, value)| {
                    value.err().map(|error| format!("as {}, {error}", union.name(index)))
                });
                Err(input.path.error(format!("fits no branch ({})", reasons.collect::<Vec<_>>().join("; "))))
            }
            (1, _) => fits.remove(0).1,
            _ => {
                let names = names(fits.into_iter().map(|(index, _)| index).collect());
                let (choices, first) = (names.join(" or "), &names[0]);
                Err(input.path.error(format!("could be {choices}; say which, as in {{\"{first}\": ...}}")))
            }
        }
    }
}
