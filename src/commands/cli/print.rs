//! Commands print their results through these functions, as text, tables or JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Failure;
use super::remote::{Options, Output, Remote, printable, selecting};
use crate::base::model::stored::text_of;
use crate::base::model::{membership, steers_display};

pub const AS_TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// Each column is a heading and a JSON pointer into an item.
pub type Columns = &'static [(&'static str, &'static str)];

/// Prints `text`, or with `-o json` the gateway's answer.
pub fn result(options: &Options, answer: &Value, text: &str) -> Result<(), Failure> {
    match options.output {
        Output::Json => json(answer),
        Output::Text => lines([text.to_owned()]),
    }
}

/// Prints a collection, or only those of its objects whose field has a given value.
pub async fn list(
    options: &Options,
    path: &str,
    only: Option<(&str, &str)>,
    when_empty: &str,
) -> Result<(), Failure> {
    list_at(&Remote::connect(options)?, options, &selecting(path, only.as_slice()), when_empty).await
}

pub async fn list_at(
    remote: &Remote,
    options: &Options,
    target: &str,
    when_empty: &str,
) -> Result<(), Failure> {
    let accept = if options.output == Output::Text { AS_TABLE } else { "application/json" };
    let target = format!("{target}{}includeObject=Object", if target.contains('?') { '&' } else { '?' });
    let mut list = remote.fetch(&target, accept).await?.success()?;
    if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
        items.retain(is_in_force);
    }
    if let Some(rows) = list.get_mut("rows").and_then(Value::as_array_mut) {
        rows.retain(|row| is_in_force(&row["object"]));
        rows.iter_mut().for_each(show_real_names);
        rows.iter_mut().for_each(show_ends);
    }
    match list["rows"].as_array() {
        Some(rows) if !rows.is_empty() => {
            let (mut columns, mut rows) = (list["columnDefinitions"].clone(), rows.clone());
            drop_unused(&mut columns, &mut rows);
            lines(aligned(&columns, &rows))
        }
        _ => result(options, &list, when_empty),
    }
}

/// The API also lists a lock whose time is up, which shuts nobody out.
pub fn is_in_force(object: &Value) -> bool {
    object["status"]["inForce"] != false
}

/// Returns the identities of a stored user, each with the ID that its provider knows.
pub fn identities(user: &Value) -> String {
    let names = user["identities"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let real = |name: &str| match name.split_once(':') {
        Some((provider, id)) => format!("{provider}:{}", text_of(id)),
        None => name.to_owned(),
    };
    names.map(real).collect::<Vec<_>>().join(", ")
}

/// Decodes the names that had to be encoded to be stored, since commands take the real ones.
fn show_real_names(row: &mut Value) {
    let object = &row["object"];
    let (stored, real) = match object["kind"].as_str() {
        Some("Group" | "UserLock") => {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            (row["cells"][0].clone(), text_of(name).into_owned())
        }
        Some("User") => {
            let names = object["identities"].as_array().into_iter().flatten().filter_map(Value::as_str);
            (names.collect::<Vec<_>>().join(", ").into(), identities(object))
        }
        _ => return,
    };
    let mut cells = row.get_mut("cells").and_then(Value::as_array_mut).into_iter().flatten();
    if let Some(cell) = cells.find(|cell| **cell == stored) {
        *cell = real.into();
    }
}

/// A column that only a fleet, an agent or an expiring member fills is left out if it is empty.
fn drop_unused(columns: &mut Value, rows: &mut [Value]) {
    let Some(columns) = columns.as_array_mut() else { return };
    for index in (0..columns.len()).rev() {
        let name = columns[index]["name"].as_str().unwrap_or_default();
        if ["Cluster", "Clusters", "Agent", membership::COLUMN].contains(&name)
            && rows.iter().all(|row| row["cells"][index].as_str().is_none_or(str::is_empty))
        {
            columns.remove(index);
            let all = rows.iter_mut().filter_map(|row| row.get_mut("cells")?.as_array_mut());
            for cells in all.filter(|cells| index < cells.len()) {
                cells.remove(index);
            }
        }
    }
}

/// Puts the ends of a group's memberships into words.
fn show_ends(row: &mut Value) {
    let ends = membership::ends_in(&row["object"]).unwrap_or_default();
    let stored = row["object"]["metadata"]["annotations"][membership::EXPIRES].clone();
    let words: Vec<_> = ends.iter().map(|(user, end)| format!("{user} until {end}")).collect();
    let mut cells = row.get_mut("cells").and_then(Value::as_array_mut).into_iter().flatten();
    if let Some(cell) = cells.find(|cell| !words.is_empty() && **cell == stored) {
        *cell = words.join(", ").into();
    }
}

pub fn items_of(list: &Value) -> std::slice::Iter<'_, Value> {
    list["items"].as_array().map(Vec::as_slice).unwrap_or_default().iter()
}

/// Gives the text at a JSON pointer, which is empty if there is none.
pub fn cell(item: &Value, pointer: &str) -> String {
    match item.pointer(pointer) {
        _ if pointer == "/identities" => identities(item),
        Some(Value::Array(texts)) => texts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
        Some(Value::Number(number)) => number.to_string(),
        found => found.and_then(Value::as_str).unwrap_or_default().to_owned(),
    }
}

pub fn table(columns: Columns, items: &[Value]) -> Vec<String> {
    let mut headings: Value = columns.iter().map(|(name, _)| json!({"name": name})).collect();
    let row = |item: &Value| {
        let cells: Vec<_> = columns.iter().map(|(_, pointer)| cell(item, pointer)).collect();
        json!({"cells": cells})
    };
    let mut rows: Vec<_> = items.iter().map(row).collect();
    drop_unused(&mut headings, &mut rows);
    aligned(&headings, &rows)
}

/// Lays out rows, each of which is an array of texts.
pub fn table_of(headings: &[&str], rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let headings: Value = headings.iter().map(|name| json!({"name": name})).collect();
    aligned(&headings, &rows.into_iter().map(|cells| json!({"cells": cells})).collect::<Vec<_>>())
}

pub fn aligned(columns: &Value, rows: &[Value]) -> Vec<String> {
    let text = |value: &Value| printable(value.as_str().filter(|text| !text.is_empty()).unwrap_or("-"));
    let headings =
        columns.as_array().into_iter().flatten().map(|column| text(&column["name"]).to_uppercase());
    let mut table: Vec<Vec<String>> = vec![headings.collect()];
    table.extend(rows.iter().map(|row| row["cells"].as_array().into_iter().flatten().map(text).collect()));
    let width = |column| {
        table.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 3 - cell.chars().count())));
        cells.collect::<String>().trim_end().to_owned()
    };
    table.iter().map(line).collect()
}

pub fn json(value: &Value) -> Result<(), Failure> {
    exactly(&escape_json(&format!("{value:#}\n")))
}

/// JSON lets some characters stand in a string that a terminal would act on, so those are escaped too.
pub fn escape_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && steers_display(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

/// Prints at once a text that is already harmless.
pub fn exactly(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn unless_closed(printed: Result<(), Failure>) -> Result<(), Failure> {
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match printed {
        Err(Failure::Failed(error)) if error.downcast_ref::<io::Error>().is_some_and(is_closed) => Ok(()),
        other => other,
    }
}

/// Prints each line with its control characters escaped.
pub fn lines(lines: impl IntoIterator<Item = String>) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    Ok(lines.into_iter().try_for_each(|line| writeln!(stdout, "{}", printable(&line)))?)
}
