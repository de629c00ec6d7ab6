//! The last bytes of a revoked stream tell its client why, in the stream's own format.

use bytes::Bytes;
use prost::Message;
use serde_json::json;

use crate::base::model::{Refusal, wire};

/// A normal closure would make a revoked `kubectl exec` exit with 0.
const POLICY_VIOLATION: u16 = 1008;
/// A control frame has this much room after the code.
const MAX_REASON_BYTES: usize = 123;
const FINAL_TEXT: u8 = 0x81;
const FINAL_CLOSE: u8 = 0x88;

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(message, optional, tag = "2")]
    object: Option<RawExtension>,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "vec", tag = "1")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct Status {
    /// This is an empty ListMeta.
    #[prost(bytes = "vec", optional, tag = "1")]
    metadata: Option<Vec<u8>>,
    #[prost(string, tag = "2")]
    status: String,
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(int32, tag = "6")]
    code: i32,
}

/// Encodes a watch's `ERROR` event as one line.
pub fn json_event(refusal: &Refusal) -> String {
    format!("{}\n", json!({"type": "ERROR", "object": refusal.to_status()}))
}

/// Encodes a watch's `ERROR` event behind its length.
pub fn protobuf_event(refusal: &Refusal) -> Bytes {
    let status = Status {
        metadata: Some(Vec::new()),
        status: "Failure".to_owned(),
        message: refusal.to_string(),
        reason: refusal.reason().to_owned(),
        code: refusal.code().as_u16().into(),
    };
    let raw = wire::wrap("v1", "Status", status.encode_to_vec());
    let event = WatchEvent { r#type: "ERROR".to_owned(), object: Some(RawExtension { raw }) }.encode_to_vec();
    [&(event.len() as u32).to_be_bytes(), event.as_slice()].concat().into()
}

/// Returns as much of the refusal as a close frame has room for.
pub fn reason(refusal: &Refusal) -> String {
    let message = refusal.to_string().replace('\n', ": ");
    message[..message.floor_char_boundary(MAX_REASON_BYTES)].to_owned()
}

/// Encodes a close frame. A watch in JSON gets its `ERROR` event first.
pub fn websocket_frames(refusal: &Refusal, has_json_events: bool) -> Bytes {
    let reason = reason(refusal);
    let mut frames =
        if has_json_events { frame(FINAL_TEXT, json_event(refusal).as_bytes()) } else { Vec::new() };
    frames.extend(frame(FINAL_CLOSE, &[&POLICY_VIOLATION.to_be_bytes(), reason.as_bytes()].concat()));
    frames.into()
}

/// Encodes a server's websocket frame, whose `first` byte gives its kind.
pub fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = match u16::try_from(payload.len()) {
        Ok(short @ ..126) => vec![short as u8],
        Ok(medium) => [&[126][..], &medium.to_be_bytes()].concat(),
        Err(_) => [&[127][..], &(payload.len() as u64).to_be_bytes()].concat(),
    };
    [&[first], length.as_slice(), payload].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reason_is_cut_between_characters_to_fit_a_control_frame() {
        let frames = websocket_frames(&Refusal::bad_request("é".repeat(100)), false);
        assert_eq!(frames[..4], [FINAL_CLOSE, 124, 0x03, 0xf0]);
        assert_eq!(str::from_utf8(&frames[4..]).unwrap(), "é".repeat(61));
    }
}
