//! Bodies are copied as they stream past: for the levels `Request` and `RequestResponse`, and to find the
//! name of what a request creates.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::GzDecoder;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::protobuf;
use crate::base::model::rbac::RBAC_GROUP;
use crate::base::model::wire::PROTOBUF_MAGIC;
use crate::base::model::{Body, RequestInfo};
use crate::policy::admission::document::{Document, Form};

/// A larger body is left out of its event, and a name is sought only this far.
const MAX_BYTES: usize = 256 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The copy stops one byte past the limit, which marks it as cut short.
#[derive(Default)]
pub struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    pub fn tap(&self, body: &mut Body) {
        let copy = self.0.clone();
        *body = Body::boxed(std::mem::take(body).inspect_frame(move |frame| {
            let (mut copy, data) = (copy.lock(), frame.data_ref().map_or(&[][..], |data| data));
            let room = MAX_BYTES + 1 - copy.len();
            copy.extend_from_slice(&data[..data.len().min(room)]);
        }));
    }

    pub fn take(&self) -> Copied {
        let bytes = std::mem::take(&mut *self.0.lock());
        if !bytes.starts_with(GZIP_MAGIC) {
            return Copied(bytes.into());
        }
        // The API server compresses large replies. What precedes an error may still hold the name.
        let mut plain = Vec::new();
        let _ = GzDecoder::new(bytes.as_slice()).take(MAX_BYTES as u64 + 1).read_to_end(&mut plain);
        Copied(if plain.is_empty() { bytes.into() } else { plain.into() })
    }
}

/// This is a body, or the start of one that is too large.
pub struct Copied(Bytes);

impl Copied {
    /// Returns `metadata.name`.
    pub fn name(&self, info: &RequestInfo) -> Option<String> {
        let name = if let Some(envelope) = self.0.strip_prefix(PROTOBUF_MAGIC) {
            protobuf::name(envelope)
        } else if self.0.trim_ascii_start().starts_with(b"{") {
            // The search stops at the name, so the reader's complaint about the rest means nothing.
            let (mut found, mut reader) = (None, serde_json::Deserializer::from_slice(&self.0));
            let _ = Seek { path: &["metadata", "name"], found: &mut found }.deserialize(&mut reader);
            found
        } else {
            self.yaml(info)?["metadata"]["name"].as_str().map(str::to_owned)
        };
        name.filter(|name| !name.is_empty())
    }

    /// Returns what may be recorded of the body, and why any of it is left out.
    pub fn object(
        &self,
        info: &RequestInfo,
        omit_managed_fields: bool,
    ) -> (Option<Value>, Option<&'static str>) {
        if self.0.is_empty() {
            return (None, None);
        }
        if self.0.len() > MAX_BYTES {
            return (None, Some("larger than 256 KiB"));
        }
        let read = match self.0.strip_prefix(PROTOBUF_MAGIC) {
            Some(envelope) => protobuf::object(envelope, info),
            None => serde_json::from_slice::<Value>(&self.0)
                .ok()
                .or_else(|| self.rbac_yaml(info))
                .map(|object| (object, true)),
        };
        let Some((mut object, is_whole)) = read else { return (None, Some("not plain JSON")) };
        // A Secret that was sent to the wrong path must stay out of the log too.
        if object["kind"] == "Secret" {
            return (None, Some("a Secret"));
        }
        if omit_managed_fields {
            if let Some(Value::Array(items)) = object.get_mut("items") {
                items.iter_mut().for_each(remove_managed_fields);
            }
            remove_managed_fields(&mut object);
        }
        (Some(object), (!is_whole).then_some("protobuf, all but kind and metadata"))
    }

    fn yaml(&self, info: &RequestInfo) -> Option<Value> {
        let whole = (self.0.len() <= MAX_BYTES).then(|| self.0.clone())?;
        Some(Arc::unwrap_or_clone(Document::parse(Form::Yaml, whole, info).ok()?.tree))
    }

    fn rbac_yaml(&self, info: &RequestInfo) -> Option<Value> {
        if info.api_group != RBAC_GROUP {
            return None;
        }
        self.yaml(info).filter(|object| object["kind"].as_str().is_none_or(|kind| kind.contains("Role")))
    }
}

fn remove_managed_fields(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
}

/// This finds the string at a path of keys, and keeps nothing else.
struct Seek<'s> {
    path: &'static [&'static str],
    found: &'s mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            match self.path {
                [last] if key == *last => {
                    *self.found = Some(entries.next_value()?);
                    break;
                }
                [first, path @ ..] if key == *first => {
                    return entries.next_value_seed(Seek { path, found: self.found });
                }
                _ => {
                    entries.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(())
    }
}
