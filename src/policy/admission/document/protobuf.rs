//! Only the protobuf fields that a schema names are read and edited, and all others are kept byte for byte.
//! Generated types would drop the fields of a Kubernetes that is newer than they are.

use prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::{Map, Value};

use super::edit::Step;
use super::schema::{Field, Schema, Shape};
use super::tree::MAX_VALUES;
use crate::base::model::wire::{RawField, strict_fields};

const MAP_ENTRY: Schema = &[Field(1, "key", Shape::Text), Field(2, "value", Shape::Text)];

/// Reads the schema's fields into the shape that they have in JSON.
pub fn read(message: &[u8], schema: Schema) -> Result<Value, String> {
    read_within(message, schema, &mut (0..MAX_VALUES)).map(Value::Object)
}

fn read_within(
    message: &[u8],
    schema: Schema,
    budget: &mut impl Iterator,
) -> Result<Map<String, Value>, String> {
    let (mut object, mut seen) = (Map::new(), Vec::new());
    for raw in strict_fields(message) {
        let raw = raw?;
        budget.next().ok_or_else(|| format!("it holds more than {MAX_VALUES} values"))?;
        let Some(Field(number, name, shape)) = schema.iter().find(|field| field.0 == raw.number) else {
            continue;
        };
        let content = raw.value.bytes().ok_or_else(|| format!("field {number} has the wrong type"))?;
        if !matches!(shape, Shape::Map | Shape::List(_)) {
            // A reader would merge the two, and an edit of one be undone by the other.
            if seen.contains(number) {
                return Err(format!("duplicate field {number} {name}"));
            }
            seen.push(*number);
        }
        let name = (*name).to_owned();
        match shape {
            Shape::Text => {
                let text = str::from_utf8(content).map_err(|_| format!("{name} is not UTF-8"))?;
                object.insert(name, text.into());
            }
            Shape::Message(inner) => drop(object.insert(name, read_within(content, inner, budget)?.into())),
            Shape::Inline(inner) => object.extend(read_within(content, inner, budget)?),
            Shape::List(inner) => {
                let item = read_within(content, inner, budget)?.into();
                if let Value::Array(items) = object.entry(name).or_insert(Value::Array(Vec::new())) {
                    items.push(item);
                }
            }
            Shape::Map => {
                let entry = read_within(content, MAP_ENTRY, budget)?;
                let [key, value] =
                    ["key", "value"].map(|part| entry.get(part).and_then(Value::as_str).unwrap_or(""));
                let map = object.entry(name).or_insert(Map::new().into());
                if !std::mem::replace(&mut map[key], value.into()).is_null() {
                    return Err(format!("duplicate key \"{key:.80}\""));
                }
            }
        }
    }
    Ok(object)
}

/// Returns `message`, which [`read`] must have accepted, with the string at `path` set.
pub fn set(message: &[u8], schema: Schema, path: &[Step], value: &str) -> Option<Vec<u8>> {
    let [Step::Key(name), rest @ ..] = path else { return None };
    let Field(number, _, shape) = schema.iter().find(|field| holds(field, name))?;
    let raws: Vec<RawField> = strict_fields(message).collect::<Result<_, _>>().ok()?;
    let mut occurrences = raws.iter().enumerate().filter(|(_, raw)| raw.number == *number);
    let replaced = match (shape, rest) {
        (Shape::List(_), [Step::Item { index, .. }, ..]) => Some(occurrences.nth(*index)?),
        (Shape::Map, [Step::Key(key)]) => occurrences.find(|(_, entry)| {
            read(entry.value.bytes().unwrap_or_default(), MAP_ENTRY).is_ok_and(|entry| entry["key"] == *key)
        }),
        _ => occurrences.next(),
    };
    let old = replaced.and_then(|(_, raw)| raw.value.bytes()).unwrap_or_default();
    let new = match (shape, rest) {
        (Shape::Text, []) => value.into(),
        (Shape::Map, [Step::Key(key)]) => {
            [delimited(1, key.as_bytes()), delimited(2, value.as_bytes())].concat()
        }
        (Shape::Inline(inner), _) => set(old, inner, path, value)?,
        (Shape::Message(inner), rest) | (Shape::List(inner), [Step::Item { .. }, rest @ ..]) => {
            set(old, inner, rest, value)?
        }
        _ => return None,
    };
    let new = delimited(*number, &new);
    let mut parts: Vec<&[u8]> = raws.iter().map(|raw| raw.whole).collect();
    match replaced {
        Some((position, _)) => parts[position] = &new,
        None => parts.push(&new),
    }
    Some(parts.concat())
}

fn holds(field: &Field, name: &str) -> bool {
    match field {
        Field(_, _, Shape::Inline(inner)) => inner.iter().any(|field| holds(field, name)),
        Field(_, own, _) => *own == name,
    }
}

pub(super) fn delimited(number: u32, content: &[u8]) -> Vec<u8> {
    let mut field = Vec::with_capacity(content.len() + 8);
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(content.len() as u64, &mut field);
    field.extend_from_slice(content);
    field
}
