//! Follows a stream's bytes just far enough to know when it is between two messages. Only there can
//! the gateway end it cleanly, or add a keep-alive.

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

pub enum Framing {
    /// One JSON value after another.
    Json {
        depth: usize,
        in_string: bool,
        escaped: bool,
    },
    /// Messages whose header gives their length.
    Sized {
        header: Vec<u8>,
        remaining: u64,
        length_in: fn(&[u8]) -> Option<u64>,
        filler: &'static [u8],
    },
    Opaque,
}

/// An unsolicited pong, which RFC 6455 has a client ignore.
const WEBSOCKET_PONG: &[u8] = &[0x8a, 0x00];

impl Framing {
    pub fn of_watch(reply: &HeaderMap) -> Self {
        let is = |media_type: &str| {
            reply.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
        };
        if reply.contains_key(CONTENT_ENCODING) {
            Self::Opaque
        } else if is("application/json") {
            Self::Json { depth: 0, in_string: false, escaped: false }
        } else if is("application/vnd.kubernetes.protobuf") {
            Self::Sized { header: Vec::new(), remaining: 0, length_in: protobuf_length, filler: &[] }
        } else {
            Self::Opaque
        }
    }

    /// Of the frames that a server sends.
    pub fn of_websocket() -> Self {
        Self::Sized { header: Vec::new(), remaining: 0, length_in: websocket_length, filler: WEBSOCKET_PONG }
    }

    pub fn is_between_messages(&self) -> bool {
        match self {
            Self::Json { depth, .. } => *depth == 0,
            Self::Sized { header, remaining, .. } => header.is_empty() && *remaining == 0,
            Self::Opaque => false,
        }
    }

    /// Bytes that mean nothing at this point of the stream, if there are such.
    pub fn filler(&self) -> Option<Bytes> {
        let filler = match self {
            // Not a newline: some clients parse every line.
            Self::Json { .. } => b" ",
            Self::Sized { filler, .. } => *filler,
            Self::Opaque => &[],
        };
        (self.is_between_messages() && !filler.is_empty()).then(|| Bytes::from_static(filler))
    }

    pub fn advance(&mut self, mut bytes: &[u8]) {
        match self {
            Self::Json { depth, in_string, escaped } => {
                for byte in bytes {
                    match byte {
                        _ if *escaped => *escaped = false,
                        b'\\' => *escaped = true,
                        b'"' => *in_string = !*in_string,
                        b'{' if !*in_string => *depth += 1,
                        b'}' if !*in_string => *depth = depth.saturating_sub(1),
                        _ => {}
                    }
                }
            }
            Self::Sized { header, remaining, length_in, .. } => {
                while let Some((first, rest)) = bytes.split_first() {
                    if *remaining > 0 {
                        let passed = bytes.len().min(usize::try_from(*remaining).unwrap_or(usize::MAX));
                        (bytes, *remaining) = (&bytes[passed..], *remaining - passed as u64);
                        continue;
                    }
                    header.push(*first);
                    bytes = rest;
                    if let Some(length) = length_in(header) {
                        *remaining = length;
                        header.clear();
                    }
                }
            }
            Self::Opaque => {}
        }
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
            Framing::of_websocket,
            &[vec![0x81, 1, 7], vec![0x89, 0], [vec![0x82, 126, 1, 0], vec![0; 256]].concat(), long],
        );
    }

    #[test]
    fn only_streams_that_can_take_a_filler_get_one() {
        assert_eq!(watch("application/json").filler().unwrap(), " ");
        assert_eq!(watch("application/vnd.kubernetes.protobuf").filler(), None);
        assert_eq!(watch("text/plain").filler(), None);
    }
}
