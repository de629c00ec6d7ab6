//! A request as admission plugins see it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body::Body as _;
use http_body_util::LengthLimitError;
use prost::Message;
use serde::Deserialize;

use crate::model::{Admissible, Body, Refusal, RequestInfo};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    /// `None` for reads, which admission never sees.
    pub fn of(info: &RequestInfo) -> Option<Self> {
        if !info.is_resource_request {
            return None;
        }
        if info.api_group.is_empty()
            && matches!(&*info.subresource, "exec" | "attach" | "portforward" | "proxy")
        {
            return Some(Self::Connect);
        }
        match &*info.verb {
            "create" => Some(Self::Create),
            "update" | "patch" => Some(Self::Update),
            "delete" | "deletecollection" => Some(Self::Delete),
            _ => None,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

pub struct Write<'r> {
    pub operation: Operation,
    pub info: Arc<RequestInfo>,
    pub(super) request: &'r mut dyn Admissible,
}

impl Write<'_> {
    /// The whole body, which then goes upstream from memory.
    pub async fn body(&mut self) -> Result<Bytes, Refusal> {
        let body = std::mem::take(self.request.body_mut());
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(Refusal::body_too_large(MAX_BODY_BYTES));
        }
        let read = tokio::time::timeout(BODY_TIMEOUT, body.read(MAX_BODY_BYTES)).await;
        let bytes = read
            .map_err(|_| Refusal::timeout("the request's body did not arrive in time"))?
            .map_err(|error| {
                if error.is::<LengthLimitError>() {
                    Refusal::body_too_large(MAX_BODY_BYTES)
                } else {
                    Refusal::bad_request("the request's body broke off")
                }
            })?;
        *self.request.body_mut() = Body::Full(bytes.clone());
        Ok(bytes)
    }

    /// Refuses as the API server's admission does, which names a new object by its body.
    pub async fn forbid(&mut self, why: &str) -> Refusal {
        let mut info = RequestInfo::clone(&self.info);
        if info.name.is_empty() {
            match self.body().await {
                Ok(body) => info.name = object_name(&body).unwrap_or_default(),
                Err(refusal) => return refusal,
            }
        }
        Refusal::forbidden(&info, why)
    }
}

/// Kubernetes' `runtime.Unknown`.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message, Deserialize)]
struct Object {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
}

fn object_name(body: &[u8]) -> Option<String> {
    let object = match body.strip_prefix(PROTOBUF_MAGIC) {
        Some(envelope) => Object::decode(Envelope::decode(envelope).ok()?.raw.as_slice()).ok()?,
        None => serde_json::from_slice(body).ok()?,
    };
    object
        .metadata
        .map(|metadata| if metadata.name.is_empty() { metadata.generate_name } else { metadata.name })
}
