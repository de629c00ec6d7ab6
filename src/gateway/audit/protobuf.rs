//! A protobuf body is shown as the JSON that the API server's own audit log has. It is read as Go reads it,
//! so that an unusual encoding hides nothing: the last value of a field stands, and messages are merged.

use serde_json::{Map, Value};

use super::schemas::{self, Field, Schema, Shape};
use crate::base::model::RequestInfo;
use crate::base::model::rbac::RBAC_GROUP;
use crate::base::model::wire::{Raw, fields};

/// A message takes hundreds of bytes as JSON, though it can be written in two.
const MAX_MESSAGES: usize = 20_000;

/// Yields each value of one field, up to where the message is damaged or cut short.
fn values(message: &[u8], wanted: u32) -> impl Iterator<Item = Raw<'_>> {
    fields(message).map_while(Result::ok).filter(move |field| field.number == wanted).map(|field| field.value)
}

fn text(message: &[u8], number: u32) -> String {
    values(message, number).last().and_then(Raw::text).unwrap_or_default()
}

fn merged(message: &[u8], number: u32) -> Vec<u8> {
    values(message, number).filter_map(Raw::bytes).flatten().copied().collect()
}

/// Finds `metadata.name` in an envelope, of which the start is enough.
pub fn name(envelope: &[u8]) -> Option<String> {
    let mut message = envelope;
    for number in [2, 1] {
        let (Raw::Bytes(inner) | Raw::Cut(inner)) = values(message, number).last()? else { return None };
        message = inner;
    }
    Some(text(message, 1))
}

/// Returns the object in an envelope, and whether that is all of it.
pub fn object(envelope: &[u8], info: &RequestInfo) -> Option<(Value, bool)> {
    let (type_meta, is_rbac) = (merged(envelope, 1), info.api_group == RBAC_GROUP);
    let (api_version, stated) = (text(&type_meta, 1), text(&type_meta, 2));
    let kind = if stated.is_empty() { implied_kind(info)? } else { stated.as_str() };
    let (schema, is_whole) = schemas::of(kind, is_rbac);
    let mut object = Map::from_iter([("kind".to_owned(), Value::from(kind))]);
    object.extend((!api_version.is_empty()).then(|| ("apiVersion".to_owned(), Value::from(api_version))));
    object.extend(read(values(envelope, 2).last()?.bytes()?, schema, &mut (0..MAX_MESSAGES))?);
    add_default_groups(&mut object);
    Some((object.into(), is_whole))
}

/// The API server takes the kind from the path if the body states none.
fn implied_kind(info: &RequestInfo) -> Option<&'static str> {
    if info.verb.starts_with("delete") {
        return Some("DeleteOptions");
    }
    let kinds = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];
    kinds.into_iter().find(|kind| info.is_for(RBAC_GROUP, &format!("{}s", kind.to_lowercase())))
}

/// The API server fills these into a binding before it records the request.
fn add_default_groups(object: &mut Map<String, Value>) {
    let fill = |reference: &mut Value| {
        if reference["apiGroup"].is_null() {
            reference["apiGroup"] = RBAC_GROUP.into();
        }
    };
    if let Some(role) = object.get_mut("roleRef") {
        fill(role);
    }
    let subjects = object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
    subjects.filter(|subject| matches!(subject["kind"].as_str(), Some("User" | "Group"))).for_each(fill);
}

fn read(message: &[u8], schema: Schema, budget: &mut impl Iterator) -> Option<Map<String, Value>> {
    budget.next()?;
    let mut object = Map::new();
    for Field(number, name, shape) in schema {
        let is_present = values(message, *number).next().is_some();
        let is_required = matches!(shape, Shape::Required(_));
        if is_present || is_required {
            let value = read_field(message, *number, shape, budget)?;
            let is_empty = value.is_null() || value == "" || (matches!(shape, Shape::Integer) && value == 0);
            if is_required || !is_empty {
                object.insert((*name).to_owned(), value);
            }
        }
    }
    Some(object)
}

/// Returns `None` if the field has the wrong type, or the budget is spent.
fn read_field(message: &[u8], number: u32, shape: &Shape, budget: &mut impl Iterator) -> Option<Value> {
    let all = || values(message, number);
    let list = |items: Vec<Value>| if items.is_empty() { Value::Null } else { Value::Array(items) };
    Some(match shape {
        Shape::Required(inner) => read_field(message, number, inner, budget)?,
        Shape::Text => Value::String(text(message, number)),
        Shape::Texts => list(all().map(|raw| raw.text().map(Value::String)).collect::<Option<_>>()?),
        Shape::Integer | Shape::IntegerPointer => Value::from(all().last()?.number()?),
        Shape::FlagPointer => Value::Bool(all().last()?.number()? != 0),
        Shape::Time => match values(all().last()?.bytes()?, 1).last() {
            Some(second) => Value::String(jiff::Timestamp::from_second(second.number()?).ok()?.to_string()),
            None => Value::Null,
        },
        Shape::Json => serde_json::from_str(&text(&merged(message, number), 1)).unwrap_or_default(),
        Shape::Map => {
            let entries =
                all().filter_map(Raw::bytes).map(|entry| (text(entry, 1), Value::String(text(entry, 2))));
            Value::Object(entries.collect())
        }
        Shape::Message(inner) => Value::Object(read(&merged(message, number), inner, budget)?),
        Shape::List(inner) => {
            let mut items = Vec::new();
            for item in all() {
                items.push(Value::Object(read(item.bytes()?, inner, budget)?));
            }
            list(items)
        }
    })
}
