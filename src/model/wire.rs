//! Kubernetes' two encodings of an object.

use prost::Message;
use serde::de::DeserializeOwned;

const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

/// `runtime.Unknown`, which wraps every object in protobuf.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

/// The fields of an object that `T` has, from JSON or protobuf.
pub fn decode<T: Message + DeserializeOwned + Default>(body: &[u8]) -> Option<T> {
    match body.strip_prefix(PROTOBUF_MAGIC) {
        Some(envelope) => T::decode(Envelope::decode(envelope).ok()?.raw.as_slice()).ok(),
        None => serde_json::from_slice(body).ok(),
    }
}
