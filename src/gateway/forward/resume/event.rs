//! An event's type and version are found here by skipping over all else, so that no object is built.

use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use crate::base::model::wire::PROTOBUF_MAGIC;

const INITIAL_EVENTS_END: &[u8] = b"k8s.io/initial-events-end";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    Added,
    Bookmark {
        ends_initial_events: bool,
    },
    Error {
        is_expiry: bool,
    },
    #[default]
    Other,
}

#[derive(Debug, Default, PartialEq)]
pub struct Facts {
    pub kind: Kind,
    /// This is empty if the event has none, or cannot be read.
    pub version: Bytes,
}

impl Facts {
    pub fn of(event: &Bytes, is_json: bool) -> Self {
        let (kind, version) = if is_json { in_json(event) } else { in_protobuf(event) }.unwrap_or_default();
        let holds = |text: &[u8]| memchr::memmem::find(event, text).is_some();
        let kind = match &*kind {
            b"ADDED" => Kind::Added,
            b"BOOKMARK" => Kind::Bookmark { ends_initial_events: holds(INITIAL_EVENTS_END) },
            b"ERROR" => Kind::Error { is_expiry: holds(b"Expired") || holds(b"Gone") },
            _ => Kind::Other,
        };
        Self { kind, version: version.unwrap_or_default() }
    }
}

fn in_json(event: &Bytes) -> Option<(Bytes, Option<Bytes>)> {
    let text = |path: &[&str]| Some(event.slice_ref(string(find(event, path)?)?.0));
    Some((text(&["type"])?, text(&["object", "metadata", "resourceVersion"])))
}

/// Returns where a table's event has its columns, or the `null` that stands for them.
pub fn columns(event: &[u8]) -> Option<Range<usize>> {
    let value = find(event, &["object", "columnDefinitions"])?;
    let start = event.len() - value.len();
    Some(start..start + value_length(value)?)
}

/// Returns `json` from the start of the value at `path`.
fn find<'j>(json: &'j [u8], path: &[&str]) -> Option<&'j [u8]> {
    path.iter().try_fold(json, |object, key| {
        let mut rest = object.strip_prefix(b"{")?;
        loop {
            let (name, after) = string(rest.trim_ascii_start())?;
            let value = after.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
            if name == key.as_bytes() {
                return Some(value);
            }
            rest = value[value_length(value)?..].strip_prefix(b",")?;
        }
    })
}

/// Splits `json` into the string at its start, still escaped, and what follows.
fn string(json: &[u8]) -> Option<(&[u8], &[u8])> {
    let (inner, mut at) = (json.strip_prefix(b"\"")?, 0);
    loop {
        match inner.get(at)? {
            b'"' => return Some((&inner[..at], &inner[at + 1..])),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// Measures a member's value, as far as the comma or the brace after it.
fn value_length(json: &[u8]) -> Option<usize> {
    let (mut rest, mut depth) = (json, 0_usize);
    loop {
        match rest.first()? {
            b'"' => {
                rest = string(rest)?.1;
                continue;
            }
            b',' | b'}' | b']' if depth == 0 => return Some(json.len() - rest.len()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        rest = &rest[1..];
    }
}

/// The way to the version leads only through first and second fields, and these share the event's bytes.
#[derive(Message)]
struct Outer {
    #[prost(bytes = "bytes", tag = "1")]
    first: Bytes,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes = "bytes", tag = "1")]
    first: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    second: Bytes,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(bytes = "bytes", tag = "6")]
    resource_version: Bytes,
}

fn in_protobuf(event: &Bytes) -> Option<(Bytes, Option<Bytes>)> {
    let after = |bytes: &Bytes, start: usize| bytes.get(start..).map(|_| bytes.slice(start..));
    let Pair { first: kind, second: extension } = Pair::decode(after(event, size_of::<u32>())?).ok()?;
    let version = || {
        let envelope = after(&Outer::decode(extension).ok()?.first, PROTOBUF_MAGIC.len())?;
        let metadata = Outer::decode(Pair::decode(envelope).ok()?.second).ok()?.first;
        Some(ObjectMeta::decode(metadata).ok()?.resource_version)
    };
    Some((kind, version()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_objects_own_version_is_found() {
        let event = Bytes::from_static(
            br#"{"object": {"data":{"metadata":{"resourceVersion":"1"}},"x":["}\"",1], "metadata":{"annotations":
            {"resourceVersion":"2","type":"ERROR"},"generation":3,"resourceVersion" : "42"}},"type":"ADDED"}"#,
        );
        assert_eq!(Facts::of(&event, true), Facts { kind: Kind::Added, version: "42".into() });
        for (length, is_json) in (0..event.len() - 2).flat_map(|length| [(length, true), (length, false)]) {
            assert_eq!(Facts::of(&event.slice(..length), is_json), Facts::default());
        }
    }
}
