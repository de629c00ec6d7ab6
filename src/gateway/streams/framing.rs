//! [`Framing`] follows a stream's bytes just far enough to know when it is between two messages. Only there
//! can the gateway end it cleanly, say why, or add a keep-alive.

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::close_message;
use crate::base::model::Refusal;

#[derive(Clone)]
pub enum Framing {
    /// One JSON value follows another.
    Json {
        depth: usize,
        in_string: bool,
        escaped: bool,
        lacks_newline: bool,
    },
    /// Each message has a header that gives its length.
    Sized {
        header: Vec<u8>,
        remaining: u64,
        format: Format,
    },
    Opaque,
}

#[derive(Clone, Copy)]
pub enum Format {
    Protobuf,
    WebSocket { has_json_events: bool },
}

/// This is an unsolicited pong, which RFC 6455 has a client ignore.
const WEBSOCKET_PONG: &[u8] = &[0x8a, 0x00];

impl Framing {
    pub fn of_watch(reply: &HeaderMap) -> Self {
        let is = |media_type: &str| {
            reply.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
        };
        if reply.contains_key(CONTENT_ENCODING) {
            Self::Opaque
        } else if is("application/json") {
            Self::Json { depth: 0, in_string: false, escaped: false, lacks_newline: false }
        } else if is("application/vnd.kubernetes.protobuf") {
            Self::Sized { header: Vec::new(), remaining: 0, format: Format::Protobuf }
        } else {
            Self::Opaque
        }
    }

    /// Follows the websocket frames that a server sends.
    pub fn of_websocket(has_json_events: bool) -> Self {
        Self::Sized { header: Vec::new(), remaining: 0, format: Format::WebSocket { has_json_events } }
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json { .. })
    }

    pub fn is_between_messages(&self) -> bool {
        match self {
            Self::Json { depth, .. } => *depth == 0,
            Self::Sized { header, remaining, .. } => header.is_empty() && *remaining == 0,
            Self::Opaque => false,
        }
    }

    /// Returns bytes that mean nothing at this point of the stream, if there are such.
    pub fn filler(&self) -> Option<Bytes> {
        let filler: &[u8] = match self {
            // A newline would not do, since some clients parse every line.
            Self::Json { .. } => b" ",
            Self::Sized { format: Format::WebSocket { .. }, .. } => WEBSOCKET_PONG,
            // Protobuf has no such bytes, but gzip and a websocket make something of an empty frame.
            _ => &[],
        };
        self.is_between_messages().then(|| Bytes::from_static(filler))
    }

    /// Returns the bytes that tell the client of `refusal`, if any can at this point of the stream.
    pub fn close_message(&self, refusal: &Refusal) -> Option<Bytes> {
        match self {
            _ if !self.is_between_messages() => None,
            Self::Json { lacks_newline, .. } => Some(
                [if *lacks_newline { "\n" } else { "" }, &close_message::json_event(refusal)].concat().into(),
            ),
            Self::Sized { format: Format::Protobuf, .. } => Some(close_message::protobuf_event(refusal)),
            Self::Sized { format: Format::WebSocket { has_json_events }, .. } => {
                Some(close_message::websocket_frames(refusal, *has_json_events))
            }
            Self::Opaque => None,
        }
    }

    pub fn advance(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            bytes = &bytes[self.advance_to_boundary(bytes)..];
        }
    }

    /// Follows `bytes` as far as the end of the next message, and gives how many that was.
    pub fn advance_to_boundary(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        match self {
            Self::Json { depth, in_string, escaped, lacks_newline } => {
                while let Some((byte, after)) = rest.split_first() {
                    rest = after;
                    match byte {
                        _ if *escaped => *escaped = false,
                        b'\\' => *escaped = true,
                        b'"' => *in_string = !*in_string,
                        b'\n' => *lacks_newline = false,
                        b'{' if !*in_string => *depth += 1,
                        b'}' if !*in_string => {
                            (*depth, *lacks_newline) = (depth.saturating_sub(1), true);
                            if *depth == 0 {
                                break;
                            }
                        }
                        _ => {}
                    }
                }
            }
            Self::Sized { header, remaining, format } => {
                while let Some((first, after)) = rest.split_first().filter(|_| *remaining == 0) {
                    header.push(*first);
                    rest = after;
                    let length = match format {
                        Format::Protobuf => protobuf_length(header),
                        Format::WebSocket { .. } => websocket_length(header),
                    };
                    if let Some(length) = length {
                        *remaining = length;
                        header.clear();
                        break;
                    }
                }
                let passed = rest.len().min(usize::try_from(*remaining).unwrap_or(usize::MAX));
                (rest, *remaining) = (&rest[passed..], *remaining - passed as u64);
            }
            Self::Opaque => rest = &[],
        }
        bytes.len() - rest.len()
    }
}

fn protobuf_length(header: &[u8]) -> Option<u64> {
    Some(u32::from_be_bytes(header.try_into().ok()?).into())
}

fn websocket_length(header: &[u8]) -> Option<u64> {
    let [_, second, extended @ ..] = header else { return None };
    let length = match second & 0x7f {
        126 => u16::from_be_bytes(extended.try_into().ok()?).into(),
        127 => u64::from_be_bytes(extended.try_into().ok()?),
        short => short.into(),
    };
    let mask = if second & 0x80 == 0 { 0 } else { 4 };
    Some(length.saturating_add(mask))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(media_type: &'static str) -> Framing {
        Framing::of_watch(&HeaderMap::from_iter([(CONTENT_TYPE, http::HeaderValue::from_static(media_type))]))
    }

    /// Feeds `messages` in pieces of every size, and expects a boundary exactly at their ends.
    fn assert_boundaries(new: impl Fn() -> Framing, messages: &[Vec<u8>]) {
        let ends: Vec<usize> = (1..=messages.len()).map(|count| messages[..count].concat().len()).collect();
        for size in [1, 2, 3, 7, 500] {
            let (mut framing, mut position) = (new(), 0);
            for piece in messages.concat().chunks(size) {
                framing.advance(piece);
                position += piece.len();
                assert_eq!(
                    framing.is_between_messages(),
                    ends.contains(&position),
                    "at {position}, in pieces of {size}"
                );
            }
        }
    }

    #[test]
    fn boundaries_are_found_however_the_bytes_are_split() {
        assert_boundaries(
            || watch("application/json"),
            &[br#"{"a":{"b":"}\"}\\"}}"#.to_vec(), b"{\n}".to_vec()],
        );
        assert_boundaries(
            || watch("application/vnd.kubernetes.protobuf;stream=watch"),
            &[vec![0, 0, 0, 2, 9, 9], vec![0, 0, 0, 0]],
        );
        let long = [vec![0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0], vec![126; 65536]].concat();
        assert_boundaries(
            || Framing::of_websocket(false),
            &[vec![0x81, 1, 7], vec![0x89, 0], [vec![0x82, 126, 1, 0], vec![0; 256]].concat(), long],
        );
    }

    #[test]
    fn a_close_message_waits_for_a_boundary_and_starts_a_line_of_its_own() {
        let (mut framing, refusal) = (watch("application/json"), Refusal::unauthenticated(""));
        framing.advance(br#"{"a":"#);
        assert_eq!(framing.close_message(&refusal), None);
        assert_eq!(framing.advance_to_boundary(b"1}\n{\"b\":2}\n"), 2);
        assert!(framing.close_message(&refusal).unwrap().starts_with(b"\n{\"type\":\"ERROR\""));
        framing.advance(b"\n");
        assert!(framing.close_message(&refusal).unwrap().starts_with(b"{\"type\":\"ERROR\""));
    }

    #[test]
    fn only_streams_that_can_take_a_filler_get_one() {
        assert_eq!(watch("application/json").filler().unwrap(), " ");
        assert_eq!(watch("application/vnd.kubernetes.protobuf").filler().unwrap(), "");
        assert_eq!(watch("text/plain").filler(), None);
    }
}
