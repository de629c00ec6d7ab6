//! A [`Splitter`] cuts the bytes of a watch into whole events, and holds back the start of one until its end comes.

use std::io::Write;
use std::sync::atomic::AtomicUsize;

use bytes::{Buf, Bytes};

use super::Framing;
use crate::base::runtime::MeteredBuffer;

/// etcd holds no object over 1.5 MiB, which JSON can make twice as large.
const MAX_EVENT_BYTES: usize = 4 << 20;
/// While all watches together hold more than this, each may hold only `MIN_EVENT_BYTES`.
const MAX_HELD_BYTES: usize = 256 << 20;
const MIN_EVENT_BYTES: usize = 64 << 10;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Splitter {
    framing: Framing,
    held: MeteredBuffer,
    is_in_pieces: bool,
}

pub enum Part {
    /// An event in JSON ends with its newline, and one in protobuf starts with its length.
    Event(Bytes),
    /// This is some of an event that is too large to hold.
    Piece { data: Bytes, is_first: bool, is_last: bool },
}

impl Splitter {
    pub fn new(framing: Framing) -> Self {
        Self { framing, held: MeteredBuffer::new(&HELD_BYTES), is_in_pieces: false }
    }

    pub fn is_json(&self) -> bool {
        self.framing.is_json()
    }

    pub fn is_between_events(&self) -> bool {
        self.framing.is_between_messages()
    }

    /// Takes the next part from `bytes`. With `None`, it has taken them all.
    pub fn next(&mut self, bytes: &mut Bytes) -> Option<Part> {
        if self.is_json() && self.is_between_events() {
            bytes.advance(bytes.len() - bytes.trim_ascii_start().len());
        }
        if bytes.is_empty() {
            return None;
        }
        let length = self.framing.advance_to_boundary(bytes);
        let is_last = self.is_between_events();
        // The newline may come apart from its event, or never if the upstream dies there.
        let needs_newline = is_last && self.is_json();
        let has_newline = needs_newline && bytes.get(length) == Some(&b'\n');
        let mut data = bytes.split_to(length + usize::from(has_newline));
        let end: &[u8] = if needs_newline && !has_newline { b"\n" } else { b"" };
        if !self.held.is_empty() || !end.is_empty() || !(is_last || self.is_in_pieces) {
            self.held.write(|held| held.write_all(&data).and(held.write_all(end)));
            let limit = if self.held.total() > MAX_HELD_BYTES { MIN_EVENT_BYTES } else { MAX_EVENT_BYTES };
            if !is_last && self.held.len() <= limit {
                return None;
            }
            data = self.held.take();
        }
        let is_first = !std::mem::replace(&mut self.is_in_pieces, !is_last);
        Some(if is_first && is_last { Part::Event(data) } else { Part::Piece { data, is_first, is_last } })
    }
}
