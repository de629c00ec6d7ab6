//! The kubelet's side of a remote command's streams, over SPDY or a websocket.
//!
//! The API server turns `v5.channel.k8s.io` into SPDY, and passes every older websocket on as it is.

use std::io::{self, Write};

use base64::prelude::*;
use http::HeaderMap;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use super::socket::Socket;
use super::spdy::{Event, Session};

pub const STDIN: u8 = 0;
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
pub const STATUS: u8 = 3;
pub const RESIZE: u8 = 4;
/// The empty one stands for a client that names none.
pub const OLDER_PROTOCOLS: [&str; 5] =
    ["", "channel.k8s.io", "base64.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io"];

pub enum Input {
    Typed(Vec<u8>),
    /// As in `80x24`.
    Size(String),
}

pub struct Streams {
    wire: Wire,
    /// By channel. Over SPDY, the number is the stream's.
    open: [Option<u32>; 5],
}

enum Wire {
    Spdy(Session),
    WebSocket(Box<WebSocket<Socket>>, &'static str),
}

pub fn to_message(protocol: &str, channel: u8, bytes: &[u8]) -> Message {
    match protocol.contains("base64") {
        true => Message::text(format!("{channel}{}", BASE64_STANDARD.encode(bytes))),
        false => Message::binary([&[channel][..], bytes].concat()),
    }
}

/// Gives the channel and the bytes of a message that has them.
pub fn from_message(message: &Message) -> Option<(u8, Vec<u8>)> {
    match message {
        Message::Text(text) => {
            let (digit, rest) = text.as_str().as_bytes().split_first()?;
            Some((*digit - b'0', BASE64_STANDARD.decode(rest).unwrap()))
        }
        Message::Binary(data) => data.split_first().map(|(channel, rest)| (*channel, rest.to_vec())),
        _ => None,
    }
}

impl Streams {
    pub fn accept(mut socket: Socket, headers: &HeaderMap, wanted: [bool; 4]) -> io::Result<Self> {
        let [stdin, stdout, stderr, tty] = wanted;
        // SPDY clients open their streams in this order.
        let order =
            [(STATUS, true), (STDIN, stdin), (STDOUT, stdout), (STDERR, stderr && !tty), (RESIZE, tty)];
        let channels = order.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(channel, _)| channel);
        let mut open = [None; 5];
        let Some(key) = headers.get("sec-websocket-key") else {
            let mut session = Session::accept(socket, "v4.channel.k8s.io")?;
            for channel in channels {
                open[usize::from(channel)] = loop {
                    if let Event::Opened(stream) = session.next()? {
                        break Some(stream);
                    }
                };
            }
            return Ok(Self { wire: Wire::Spdy(session), open });
        };
        let offered = headers.get("sec-websocket-protocol").map_or("", |value| value.to_str().unwrap());
        let known = |name: &str| OLDER_PROTOCOLS.into_iter().find(|known| *known == name.trim());
        let Some(protocol) = offered.split(',').find_map(known) else {
            socket.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")?;
            return Err(io::ErrorKind::Unsupported.into());
        };
        let head = format!(
            "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Accept: {}\r\nSec-WebSocket-Protocol: {protocol}\r\n\r\n",
            derive_accept_key(key.as_bytes())
        );
        socket.write_all(head.as_bytes())?;
        for channel in channels {
            open[usize::from(channel)] = Some(0);
        }
        let mut socket = Box::new(WebSocket::from_raw_socket(socket, Role::Server, None));
        // A real kubelet starts with an empty message.
        socket.send(to_message(protocol, STDOUT, b"")).map_err(io::Error::other)?;
        Ok(Self { wire: Wire::WebSocket(socket, protocol), open })
    }

    /// `None` at the end of the input.
    pub fn next(&mut self) -> io::Result<Option<Input>> {
        while self.open[usize::from(STDIN)].is_some() {
            let (channel, bytes, is_last) = match &mut self.wire {
                Wire::Spdy(session) => {
                    let Event::Data { stream, bytes, is_last } = session.next()? else { continue };
                    let Some(channel) = self.open.iter().position(|open| *open == Some(stream)) else {
                        continue;
                    };
                    (channel as u8, bytes, is_last)
                }
                Wire::WebSocket(socket, _) => {
                    let message = socket.read().map_err(io::Error::other)?;
                    let Some((channel, bytes)) = from_message(&message) else { continue };
                    (channel, bytes, false)
                }
            };
            if channel == STDIN {
                self.open[usize::from(STDIN)].take_if(|_| is_last);
                return Ok(Some(Input::Typed(bytes)));
            }
            if channel == RESIZE
                && let Ok(size) = serde_json::from_slice::<Value>(&bytes)
            {
                return Ok(Some(Input::Size(format!("{}x{}", size["Width"], size["Height"]))));
            }
        }
        Ok(None)
    }

    /// As `next`, for a command that has no use for sizes.
    pub fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        while let Some(input) = self.next()? {
            if let Input::Typed(bytes) = input {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    pub fn write(&mut self, channel: u8, bytes: &[u8]) -> io::Result<()> {
        let Some(stream) = self.open[usize::from(channel)] else { return Ok(()) };
        match &mut self.wire {
            Wire::Spdy(session) => session.send(stream, bytes),
            Wire::WebSocket(socket, protocol) => {
                for chunk in bytes.chunks(32 << 10) {
                    socket.send(to_message(protocol, channel, chunk)).map_err(io::Error::other)?;
                }
                Ok(())
            }
        }
    }

    pub fn exit(mut self, code: u8) -> io::Result<()> {
        let causes = json!([{"reason": "ExitCode", "message": code.to_string()}]);
        let is_before_v4 = matches!(&self.wire, Wire::WebSocket(_, protocol) if !protocol.starts_with("v4"));
        let status = match (code, is_before_v4) {
            (0, true) => String::new(),
            (_, true) => format!("command terminated with non-zero exit code: exit status {code}"),
            (0, false) => json!({"status": "Success"}).to_string(),
            (_, false) => {
                json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}})
                    .to_string()
            }
        };
        self.write(STATUS, status.as_bytes())?;
        // If this side hung up first, the API server could itself lose the end of the output.
        match self.wire {
            Wire::Spdy(mut session) => {
                for channel in [STDOUT, STDERR, STATUS] {
                    if let Some(stream) = self.open[usize::from(channel)] {
                        session.finish(stream)?;
                    }
                }
                loop {
                    session.next()?;
                }
            }
            Wire::WebSocket(mut socket, _) => {
                socket.close(None).map_err(io::Error::other)?;
                loop {
                    socket.read().map_err(io::Error::other)?;
                }
            }
        }
    }
}
