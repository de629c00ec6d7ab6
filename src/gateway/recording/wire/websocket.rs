//! Over a websocket, each message starts with the number of its channel. In the base64 subprotocols that is a
//! digit, and the rest is encoded.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Channel, Event, Malformed, fill, take};
use crate::gateway::streams::close_message::frame;

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PONG: u8 = 10;

pub struct WebSocket {
    client: Side,
    upstream: Side,
}

#[derive(Default)]
struct Side {
    is_client: bool,
    is_base64: bool,
    /// This stays filled until the frame's payload has passed.
    header: Vec<u8>,
    payload: Option<Payload>,
    message: Option<Message>,
    has_closed: bool,
}

struct Payload {
    remaining: u64,
    /// The mask is rotated so that its first byte is for the payload's next.
    mask: [u8; 4],
}

#[derive(Default)]
struct Message {
    /// This is the message's first byte, once it has come.
    number: Option<u8>,
    /// These are the base64 characters that do not yet make a group of four.
    partial: Vec<u8>,
}

impl WebSocket {
    pub fn new(is_base64: bool) -> Self {
        let side = |is_client| Side { is_client, is_base64, ..Side::default() };
        Self { client: side(true), upstream: side(false) }
    }

    pub fn read_client(&mut self, bytes: &mut &[u8], sink: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        self.client.read(bytes, sink)
    }

    pub fn read_upstream(
        &mut self,
        bytes: &mut &[u8],
        sink: &mut impl FnMut(Event),
    ) -> Result<(), Malformed> {
        let had_closed = self.upstream.has_closed;
        self.upstream.read(bytes, sink)?;
        if self.upstream.has_closed && !had_closed && !self.client.has_closed {
            sink(Event::Finished);
        }
        Ok(())
    }

    pub fn frame(&self, channel: Channel, data: &[u8]) -> Option<Vec<u8>> {
        let Side { header, message, is_base64, .. } = &self.upstream;
        (header.is_empty() && message.is_none()).then(|| match is_base64 {
            true => {
                frame(FINAL | TEXT, format!("{}{}", channel as u8, BASE64_STANDARD.encode(data)).as_bytes())
            }
            false => frame(FINAL | BINARY, &[&[channel as u8], data].concat()),
        })
    }
}

impl Side {
    fn read(&mut self, bytes: &mut &[u8], sink: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        if self.payload.is_none() {
            self.payload = self.read_header(bytes)?;
        }
        let Some(payload) = &mut self.payload else { return Ok(()) };
        let mut piece = Cow::Borrowed(take(bytes, payload.remaining));
        payload.remaining -= piece.len() as u64;
        if self.is_client {
            piece.to_mut().iter_mut().enumerate().for_each(|(at, byte)| *byte ^= payload.mask[at % 4]);
            payload.mask.rotate_left(piece.len() % 4);
        }
        let (has_passed, first) = (payload.remaining == 0, self.header[0]);
        let is_data = first & 0x0f < CLOSE;
        if is_data {
            self.read_data(&piece, sink)?;
        }
        if has_passed {
            self.payload = None;
            self.header.clear();
            let ended = self.message.take_if(|_| is_data && first & FINAL != 0);
            if ended.is_some_and(|message| !message.partial.is_empty()) {
                return Err(Malformed("a message is not base64"));
            }
        }
        Ok(())
    }

    fn read_header(&mut self, bytes: &mut &[u8]) -> Result<Option<Payload>, Malformed> {
        if !fill(&mut self.header, 2, bytes) {
            return Ok(None);
        }
        let (first, second) = (self.header[0], self.header[1]);
        if first & 0x70 != 0 || (second & MASKED != 0) != self.is_client {
            return Err(Malformed("a frame has reserved bits set, or is masked wrongly"));
        }
        let (length_end, short) = match second & !MASKED {
            126 => (4, 0),
            127 => (10, 0),
            short => (2, u64::from(short)),
        };
        if !fill(&mut self.header, length_end + if self.is_client { 4 } else { 0 }, bytes) {
            return Ok(None);
        }
        let (length, mask) = self.header[2..].split_at(length_end - 2);
        let remaining = length.iter().fold(short, |length, byte| length << 8 | u64::from(*byte));
        match (first & 0x0f, &self.message) {
            _ if remaining >> 63 != 0 => return Err(Malformed("a frame is too long")),
            (TEXT | BINARY, None) => self.message = Some(Message::default()),
            // The API server takes each frame for a message, so a fragment could be input under another name.
            (CONTINUATION, Some(message))
                if self.is_client && (self.is_base64 || message.number != Some(0)) =>
            {
                return Err(Malformed("only binary input may come in fragments"));
            }
            (CONTINUATION, Some(_)) => {}
            (opcode @ CLOSE..=PONG, _) if first & FINAL != 0 && remaining <= 125 => {
                self.has_closed |= opcode == CLOSE;
            }
            _ => return Err(Malformed("a frame is of an unknown kind, or out of order")),
        }
        Ok(Some(Payload { remaining, mask: mask.try_into().unwrap_or_default() }))
    }

    fn read_data(&mut self, mut piece: &[u8], sink: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        let Some(message) = &mut self.message else { return Ok(()) };
        if message.number.is_none() {
            let zero = if self.is_base64 { b'0' } else { 0 };
            message.number = take(&mut piece, 1).first().map(|first| first.wrapping_sub(zero));
        }
        let channel = match (self.is_client, message.number) {
            (true, Some(0)) => Channel::Stdin,
            (true, Some(4)) => Channel::Resize,
            (false, Some(1)) => Channel::Stdout,
            (false, Some(2)) => Channel::Stderr,
            (false, Some(3)) => Channel::Status,
            _ => return Ok(()),
        };
        if !self.is_base64 {
            sink(Event::Data(channel, piece));
            return Ok(());
        }
        // Go's decoder skips line ends.
        let mut text = std::mem::take(&mut message.partial);
        text.extend(piece.iter().filter(|byte| !matches!(byte, b'\r' | b'\n')));
        message.partial = text.split_off(text.len() / 4 * 4);
        let data = BASE64_STANDARD.decode(text).map_err(|_| Malformed("a message is not base64"))?;
        sink(Event::Data(channel, &data));
        Ok(())
    }
}
