//! Over SPDY/3.1 the client opens a stream for each channel, and names the channel in a compressed header.

use std::sync::LazyLock;

use flate2::{Decompress, FlushDecompress};

use super::{Channel, Event, Malformed, fill, take};

const HEADER_BYTES: usize = 8;
const CONTROL: u32 = 0x8000_0000;
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const RST_STREAM: u32 = 0x8003_0003;
const SETTINGS: u32 = 0x8003_0004;
const PING: u32 = 0x8003_0006;
const GOAWAY: u32 = 0x8003_0007;
const WINDOW_UPDATE: u32 = 0x8003_0009;
const FIN: u8 = 1;
/// This bounds a control frame, and its headers once they are inflated. Real ones take some 50 bytes.
const MAX_CONTROL_BYTES: usize = 4096;

#[derive(Default)]
pub struct Spdy {
    client: Frames,
    upstream: Frames,
    streams: Vec<Stream>,
    /// All the client's headers are one zlib stream. It is inflated anew for each, as an inflater takes 40 KiB to keep.
    compressed: Vec<u8>,
    inflated_length: usize,
}

struct Stream {
    id: u32,
    channel: Channel,
    is_accepted: bool,
}

#[derive(Default)]
struct Frames {
    /// This holds a frame's header, and a control frame's payload too.
    buffer: Vec<u8>,
    /// This much of a data frame's payload has passed.
    passed: usize,
}

enum Frame<'f> {
    Control { kind: u32, payload: Vec<u8> },
    Data { stream: u32, piece: &'f [u8], is_last: bool },
}

impl Frames {
    fn read<'b>(&mut self, bytes: &mut &'b [u8]) -> Result<Option<Frame<'b>>, Malformed> {
        if !fill(&mut self.buffer, HEADER_BYTES, bytes) {
            return Ok(None);
        }
        let (first, flags) = (word(&self.buffer, 0), self.buffer[4]);
        let length = (word(&self.buffer, 4) & 0x00ff_ffff) as usize;
        if first & CONTROL == 0 {
            let piece = take(bytes, (length - self.passed) as u64);
            self.passed += piece.len();
            let has_passed = self.passed == length;
            if has_passed {
                self.passed = 0;
                self.buffer.clear();
            }
            return Ok(Some(Frame::Data { stream: first, piece, is_last: has_passed && flags & FIN != 0 }));
        }
        if length > MAX_CONTROL_BYTES {
            return Err(Malformed("a control frame is too long"));
        }
        Ok(fill(&mut self.buffer, HEADER_BYTES + length, bytes).then(|| Frame::Control {
            kind: first,
            payload: std::mem::take(&mut self.buffer).split_off(HEADER_BYTES),
        }))
    }
}

impl Spdy {
    pub fn read_client(&mut self, bytes: &mut &[u8], sink: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        match self.client.read(bytes)? {
            None => {}
            Some(Frame::Data { stream, piece, .. }) => {
                let is_resize = self.channel_of(stream) == Some(Channel::Resize);
                sink(Event::Data(if is_resize { Channel::Resize } else { Channel::Stdin }, piece));
            }
            // Go reads a control frame's fields whatever length it claims, so a false one could hide a frame.
            Some(Frame::Control { kind, payload }) => match (kind, payload.len()) {
                (SYN_STREAM, 10..) => self.open(word(&payload, 0), &payload[10..])?,
                (PING, 4) | (RST_STREAM | GOAWAY | WINDOW_UPDATE, 8) => {}
                (SETTINGS, length @ 4..) if length as u64 == 4 + 8 * u64::from(word(&payload, 0)) => {}
                _ => return Err(Malformed("a control frame is of an unknown kind, or of the wrong length")),
            },
        }
        Ok(())
    }

    pub fn read_upstream(
        &mut self,
        bytes: &mut &[u8],
        sink: &mut impl FnMut(Event),
    ) -> Result<(), Malformed> {
        match self.upstream.read(bytes)? {
            Some(Frame::Data { stream, piece, is_last }) => {
                let channel =
                    self.channel_of(stream).filter(|it| matches!(it, Channel::Stderr | Channel::Status));
                sink(Event::Data(channel.unwrap_or(Channel::Stdout), piece));
                if is_last && channel == Some(Channel::Status) {
                    sink(Event::Finished);
                }
            }
            Some(Frame::Control { kind: SYN_REPLY, payload }) => {
                self.streams.iter_mut().for_each(|it| it.is_accepted |= it.id == word(&payload, 0));
            }
            _ => {}
        }
        Ok(())
    }

    /// A frame on the status channel is that channel's last.
    pub fn frame(&self, channel: Channel, data: &[u8]) -> Option<Vec<u8>> {
        let stream = self.streams.iter().find(|it| it.channel == channel && it.is_accepted)?;
        let flags = if channel == Channel::Status { FIN } else { 0 };
        let length = u32::try_from(data.len()).ok()?.to_be_bytes();
        let header = [stream.id.to_be_bytes(), [flags, length[1], length[2], length[3]]];
        self.upstream.buffer.is_empty().then(|| [header.as_flattened(), data].concat())
    }

    fn channel_of(&self, id: u32) -> Option<Channel> {
        self.streams.iter().find(|stream| stream.id == id).map(|stream| stream.channel)
    }

    fn open(&mut self, id: u32, compressed: &[u8]) -> Result<(), Malformed> {
        let is_in_order = id % 2 == 1 && id < CONTROL && self.streams.last().is_none_or(|last| last.id < id);
        if !is_in_order {
            return Err(Malformed("a stream is opened out of order"));
        }
        self.compressed.extend(compressed);
        let all =
            inflated(&mut Decompress::new(true), &self.compressed, self.inflated_length + MAX_CONTROL_BYTES);
        let all = all.unwrap_or_default();
        let channel = all.get(std::mem::replace(&mut self.inflated_length, all.len())..).and_then(channel_in);
        let channel = channel.filter(|channel| self.streams.iter().all(|it| it.channel != *channel));
        let channel = channel.ok_or(Malformed("a stream's headers do not name one new channel"))?;
        self.streams.push(Stream { id, channel, is_accepted: false });
        Ok(())
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_be_bytes(*word))
}

fn inflated(inflater: &mut Decompress, compressed: &[u8], limit: usize) -> Option<Vec<u8>> {
    let (start, mut block) = (inflater.total_in(), Vec::with_capacity(limit));
    let outcome = inflater.decompress_vec(compressed, &mut block, FlushDecompress::Sync);
    let Err(error) = outcome else {
        let is_whole =
            inflater.total_in() - start == compressed.len() as u64 && block.len() < block.capacity();
        return is_whole.then_some(block);
    };
    error.needs_dictionary()?;
    inflater.set_dictionary(dictionary()).ok()?;
    // The zlib header and the dictionary's checksum have been read.
    inflated(inflater, compressed.get(6..)?, limit)
}

/// Nothing may follow the headers, since Go would read it as the start of the next stream's.
fn channel_in(block: &[u8]) -> Option<Channel> {
    let (count, mut rest) = (word(block, 0), block.get(4..)?);
    let mut text = || {
        let (text, after) = rest.get(4..)?.split_at_checked(word(rest, 0) as usize)?;
        rest = after;
        Some(text)
    };
    let headers: Vec<_> = (0..count).map(|_| Some((text()?, text()?))).collect::<Option<_>>()?;
    let mut types = headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"streamtype"));
    match (types.next()?.1, types.next(), rest) {
        (b"stdin", None, []) => Some(Channel::Stdin),
        (b"stdout", None, []) => Some(Channel::Stdout),
        (b"stderr", None, []) => Some(Channel::Stderr),
        (b"error", None, []) => Some(Channel::Status),
        (b"resize", None, []) => Some(Channel::Resize),
        _ => None,
    }
}

/// The SPDY/3 specification primes zlib with these words, each behind its length, and then this text.
pub fn dictionary() -> &'static [u8] {
    const WORDS: &str = "options|head|post|put|delete|trace|accept|accept-charset|accept-encoding|\
        accept-language|accept-ranges|age|allow|authorization|cache-control|connection|content-base|\
        content-encoding|content-language|content-length|content-location|content-md5|content-range|\
        content-type|date|etag|expect|expires|from|host|if-match|if-modified-since|if-none-match|if-range|\
        if-unmodified-since|last-modified|location|max-forwards|pragma|proxy-authenticate|\
        proxy-authorization|range|referer|retry-after|server|te|trailer|transfer-encoding|upgrade|user-agent|\
        vary|via|warning|www-authenticate|method|get|status|200 OK|version|HTTP/1.1|url|public|set-cookie|\
        keep-alive|origin";
    const TEXT: &str = "100101201202205206300302303304305306307402405406407408409410411412413414415416417502\
        504505203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 \
        Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service \
        UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, \
        Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,\
        text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,\
        utf-,*,enq=0.";
    static DICTIONARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let words =
            WORDS.split('|').flat_map(|word| [0, 0, 0, word.len() as u8].into_iter().chain(word.bytes()));
        words.chain(TEXT.bytes()).collect()
    });
    &DICTIONARY
}
