//! A [`Wire`] reads the channels of a shell out of its tunnel's bytes, as they pass and without holding them.
//! Whatever it might read otherwise than the API server does is [`Malformed`].

mod spdy;
#[cfg(test)]
mod tests;
mod websocket;

use http::header::{SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderName, HeaderValue};
use spdy::Spdy;
use websocket::WebSocket;

use crate::base::model::UpgradeProtocol;
use crate::base::model::headers::list_items;

const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
/// A client that names no subprotocol gets the first version.
const READABLE: [&str; 8] = [
    "v5.channel.k8s.io",
    "v4.channel.k8s.io",
    "v4.base64.channel.k8s.io",
    "v3.channel.k8s.io",
    "v2.channel.k8s.io",
    "channel.k8s.io",
    "base64.channel.k8s.io",
    "",
];

/// The numbers are those that a websocket's messages start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Stdin = 0,
    Stdout = 1,
    Stderr = 2,
    Status = 3,
    Resize = 4,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'e> {
    Data(Channel, &'e [u8]),
    /// The upstream has said all that it will about how the command ended.
    Finished,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(&'static str);

pub enum Wire {
    WebSocket(WebSocket),
    Spdy(Spdy),
}

fn subprotocol_header(protocol: UpgradeProtocol) -> HeaderName {
    match protocol {
        UpgradeProtocol::WebSocket => SEC_WEBSOCKET_PROTOCOL,
        UpgradeProtocol::Spdy => SPDY_PROTOCOL,
    }
}

fn readable(name: &[u8]) -> Option<&'static str> {
    READABLE.into_iter().find(|known| known.as_bytes() == name)
}

/// Takes out of a request's offer all that we could not read. Returns `false` if that leaves nothing.
pub fn narrow_offer(protocol: UpgradeProtocol, request: &mut HeaderMap) -> bool {
    request.remove(SEC_WEBSOCKET_EXTENSIONS);
    let header = subprotocol_header(protocol);
    let offered: Vec<_> = list_items(request, header.clone()).map(readable).collect();
    if offered.iter().all(Option::is_some) {
        return true;
    }
    let kept: Vec<_> = offered.into_iter().flatten().filter(|name| !name.is_empty()).collect();
    let line = HeaderValue::try_from(kept.join(", ")).ok().filter(|_| !kept.is_empty());
    line.map(|line| request.insert(header, line)).is_some()
}

/// Returns the subprotocol that the upstream chose, if we can read it.
pub fn negotiated(protocol: UpgradeProtocol, reply: &HeaderMap) -> Option<&'static str> {
    let chosen = reply.get(subprotocol_header(protocol)).map_or(&[][..], HeaderValue::as_bytes);
    readable(chosen).filter(|_| !reply.contains_key(SEC_WEBSOCKET_EXTENSIONS))
}

impl Wire {
    pub fn new(protocol: UpgradeProtocol, subprotocol: &str) -> Self {
        match protocol {
            UpgradeProtocol::WebSocket => Self::WebSocket(WebSocket::new(subprotocol.contains("base64"))),
            UpgradeProtocol::Spdy => Self::Spdy(Spdy::default()),
        }
    }

    pub fn read_client(&mut self, mut bytes: &[u8], sink: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        while !bytes.is_empty() {
            match self {
                Self::WebSocket(wire) => wire.read_client(&mut bytes, sink)?,
                Self::Spdy(wire) => wire.read_client(&mut bytes, sink)?,
            }
        }
        Ok(())
    }

    /// Takes from `bytes` as far as the end of the next frame.
    pub fn read_upstream(
        &mut self,
        bytes: &mut &[u8],
        sink: &mut impl FnMut(Event),
    ) -> Result<(), Malformed> {
        match self {
            Self::WebSocket(wire) => wire.read_upstream(bytes, sink),
            Self::Spdy(wire) => wire.read_upstream(bytes, sink),
        }
    }

    /// Encodes a frame for the client, if one on that channel can come next.
    pub fn frame(&self, channel: Channel, data: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::WebSocket(wire) => wire.frame(channel, data),
            Self::Spdy(wire) => wire.frame(channel, data),
        }
    }
}

/// Moves bytes to `buffer` until it has `length`, and says whether it has.
fn fill(buffer: &mut Vec<u8>, length: usize, bytes: &mut &[u8]) -> bool {
    buffer.extend_from_slice(take(bytes, length.saturating_sub(buffer.len()) as u64));
    buffer.len() >= length
}

fn take<'b>(bytes: &mut &'b [u8], most: u64) -> &'b [u8] {
    let (taken, rest) = bytes.split_at(bytes.len().min(most.try_into().unwrap_or(usize::MAX)));
    *bytes = rest;
    taken
}
