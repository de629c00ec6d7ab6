//! The server's side of SPDY/3.1, as far as Kubernetes uses it.
//!
//! Header blocks are never read: clients open their streams in a fixed order, which says enough.

use std::io::{self, Read, Write};

use super::socket::Socket;

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;
const MAX_DATA: usize = 32 << 10;

const ZLIB_START: &[u8] = &[0x78, 0x01];
/// A count of zero headers in a stored deflate block, then the empty block that flushes it.
const NO_HEADERS: &[u8] = &[0, 4, 0, 0xfb, 0xff, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];

pub enum Event {
    Opened(u32),
    Data { stream: u32, bytes: Vec<u8>, is_last: bool },
}

pub struct Session {
    socket: Socket,
    has_replied: bool,
}

impl Session {
    pub fn accept(mut socket: Socket, protocol: &str) -> io::Result<Self> {
        let upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1";
        socket.write_all(format!("{upgrade}\r\nX-Stream-Protocol-Version: {protocol}\r\n\r\n").as_bytes())?;
        Ok(Self { socket, has_replied: false })
    }

    /// Accepts new streams and answers pings on the way.
    pub fn next(&mut self) -> io::Result<Event> {
        loop {
            let mut head = [0; 8];
            self.socket.read_exact(&mut head)?;
            let mut bytes = vec![0; u32::from_be_bytes([0, head[5], head[6], head[7]]) as usize];
            self.socket.read_exact(&mut bytes)?;
            match first_word(&head) {
                SYN_STREAM => {
                    let start = if std::mem::replace(&mut self.has_replied, true) { &[] } else { ZLIB_START };
                    self.frame(SYN_REPLY, 0, &[&bytes[..4], start, NO_HEADERS].concat())?;
                    return Ok(Event::Opened(first_word(&bytes)));
                }
                PING => self.frame(PING, 0, &bytes)?,
                CONTROL.. => {}
                stream => return Ok(Event::Data { stream, bytes, is_last: head[4] & FIN != 0 }),
            }
        }
    }

    pub fn send(&mut self, stream: u32, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_DATA).try_for_each(|chunk| self.frame(stream, 0, chunk))
    }

    pub fn finish(&mut self, stream: u32) -> io::Result<()> {
        self.frame(stream, FIN, &[])
    }

    fn frame(&mut self, first_word: u32, flags: u8, payload: &[u8]) -> io::Result<()> {
        let length = (payload.len() as u32).to_be_bytes();
        self.socket.write_all(&[&first_word.to_be_bytes()[..], &[flags], &length[1..], payload].concat())
    }
}

fn first_word(bytes: &[u8]) -> u32 {
    u32::from_be_bytes(*bytes.first_chunk().unwrap())
}
