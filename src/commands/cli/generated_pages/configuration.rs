//! `docs/configuration.md` has a table for each type of section in the configuration's JSON Schema.

use serde_json::Value;

use super::{listed, table};

/// The head of the page explains these types.
const SIMPLE: [(&str, &str); 3] = [("Interval", "duration"), ("FilePath", "path"), ("Rate", "rate")];

/// A type that recurs is one section, at the shortest path that leads to it.
struct Section<'a> {
    schema: &'a Value,
    /// This is the schema of the key at the end of `path`.
    key: &'a Value,
    path: String,
    /// These are the positions of the path's keys, which order the page.
    positions: Vec<usize>,
}

struct Page<'a> {
    root: &'a Value,
    sections: Vec<Section<'a>>,
}

pub fn render(root: &Value) -> String {
    let top = Section { schema: root, key: root, path: String::new(), positions: Vec::new() };
    let mut page = Page { root, sections: vec![top] };
    let mut next = 0;
    while let Some(parent) = page.sections.get(next) {
        let (outer, prefix, before) = (parent.schema, parent.path.clone(), parent.positions.clone());
        for (position, (name, key)) in keys(outer).enumerate() {
            let path = format!("{prefix}.{name}").trim_start_matches('.').to_owned();
            assert!(!description(key).is_empty(), "give the key {path} a doc comment");
            if let Some((schema, path)) = page.section_in(key, path)
                && page.section_of(schema).is_none()
            {
                let positions = before.iter().copied().chain([position]).collect();
                page.sections.push(Section { schema, key, path, positions });
            }
        }
        next += 1;
    }
    page.sections.sort_by(|a, b| a.positions.cmp(&b.positions));
    page.sections.iter().map(|section| page.text(section)).collect()
}

impl<'a> Page<'a> {
    fn section_of(&self, schema: &Value) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| std::ptr::eq(section.schema, schema))
    }

    /// Returns the schemas that this one refers to or chooses between.
    fn parts(&self, schema: &'a Value) -> Vec<&'a Value> {
        let root = self.root;
        let referred = schema["$ref"].as_str().map(|reference| root.pointer(&reference[1..]).unwrap());
        let choices = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array());
        choices.flatten().chain(referred).filter(|part| part["type"] != "null").collect()
    }

    /// Finds the section that a key holds, alone or in a list, and gives its path.
    fn section_in(&self, schema: &'a Value, path: String) -> Option<(&'a Value, String)> {
        if simple(schema).is_some() {
            None
        } else if schema["properties"].is_object() {
            Some((schema, path))
        } else if let Some(items) = schema.get("items") {
            self.section_in(items, path + "[]")
        } else {
            self.parts(schema).into_iter().find_map(|part| self.section_in(part, path.clone()))
        }
    }

    /// Names a key's type. `plural` ends the names of a list's items.
    fn kind(&self, schema: &'a Value, plural: &str) -> String {
        let parts = self.parts(schema);
        if let Some(word) = simple(schema) {
            format!("{word}{plural}")
        } else if let Some(section) = self.section_of(schema) {
            format!("[section{plural}](#{})", section.path.replace(['.', '[', ']'], "").to_lowercase())
        } else if let Some(items) = schema.get("items") {
            format!("list of {}", self.kind(items, "s"))
        } else if let Some(values) = schema["enum"].as_array() {
            values.iter().map(|value| listed([yaml(value)])).collect::<Vec<_>>().join(" or ")
        } else if let Some(value) = schema.get("const") {
            listed([yaml(value)])
        } else if parts.is_empty() {
            // An optional key has `null` as a second type.
            let name = schema["type"].as_str().or(schema["type"][0].as_str()).unwrap();
            format!("{}{plural}", name.replace("object", "map"))
        } else {
            parts.into_iter().map(|part| self.kind(part, plural)).collect::<Vec<_>>().join(" or ")
        }
    }

    fn text(&self, section: &Section<'a>) -> String {
        let rows = keys(section.schema).map(|(name, key)| {
            let mut meaning = description(key);
            // The rest stands under the key's own heading.
            if self.sections.iter().any(|other| std::ptr::eq(other.key, key)) {
                meaning.truncate(meaning.find(". ").map_or(meaning.len(), |stop| stop + 1));
            }
            // A section's own table has its defaults, and a blank default only stands for "not set".
            let is_section = self.section_in(key, String::new()).is_some();
            let default = key.get("default").filter(|value| !value.is_null() && !is_section).map(yaml);
            let default = default.filter(|text| !["", "[]", "{}"].contains(&text.as_str()));
            [format!("`{name}`"), self.kind(key, ""), listed(default), meaning]
        });
        let rows = table(["Key", "Type", "Default", "Meaning"], rows);
        let about = format!("{} {}", description(section.key), description(section.schema));
        match section.positions.len() {
            0 => format!("\n## The top level\n{rows}"),
            1 => format!("\n## `{}`\n\n{}\n{rows}", section.path, about.trim()),
            _ => format!("\n### `{}`\n\n{}\n{rows}", section.path, about.trim()),
        }
    }
}

fn keys(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().unwrap().iter()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn simple(schema: &Value) -> Option<&'static str> {
    let name = schema["$ref"].as_str()?.rsplit('/').next()?;
    SIMPLE.into_iter().find(|(known, _)| *known == name).map(|(_, word)| word)
}

/// Writes a value as a person would in the file.
fn yaml(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap().to_string(),
        Value::Object(pairs) => {
            let pairs: Vec<_> = pairs.iter().map(|(key, inner)| format!("{key}: {}", yaml(inner))).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        other => other.to_string(),
    }
}
