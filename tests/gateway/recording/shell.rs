//! A shell's websocket client, which speaks every subprotocol and can break the rules.

use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::support::shell_streams::{STDERR, STDIN, STDOUT, from_message, to_message};
use crate::support::*;

pub struct Shell {
    socket: tungstenite::WebSocket<Socket>,
    protocol: String,
    /// All that has come on stdout and stderr.
    output: Vec<u8>,
}

impl Shell {
    /// An empty `protocol` names none. A token has to be among the header `lines`.
    pub fn open(client: &Client, target: &str, protocol: &str, lines: &[&str]) -> Result<Self, Box<Reply>> {
        let mut head = UPGRADE_TO_WEBSOCKET.map(|(name, value)| format!("{name}: {value}")).to_vec();
        head.extend((!protocol.is_empty()).then(|| format!("sec-websocket-protocol: {protocol}")));
        let head: Vec<&str> = head.iter().map(String::as_str).chain(lines.iter().copied()).collect();
        let mut socket = client.socket();
        socket.send_head(&format!("GET {target}"), &head);
        let reply = socket.read_reply();
        if reply.status != 101 {
            return Err(Box::new(reply));
        }
        let protocol = reply.header("sec-websocket-protocol").unwrap_or_default().to_owned();
        let socket = tungstenite::WebSocket::from_raw_socket(socket, Role::Client, None);
        Ok(Self { socket, protocol, output: Vec::new() })
    }

    #[track_caller]
    pub fn refusal(client: &Client, target: &str, protocol: &str, lines: &[&str]) -> Reply {
        *Self::open(client, target, protocol, lines).err().expect("the shell started")
    }

    #[track_caller]
    pub fn send(&mut self, channel: u8, text: &str) {
        self.socket.send(to_message(&self.protocol, channel, text.as_bytes())).unwrap();
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.socket.get_mut().send(bytes);
    }

    /// Types the text into a `cat`, and waits until it comes back.
    #[track_caller]
    pub fn say(&mut self, text: &str) {
        self.send(STDIN, text);
        self.wait_for(text);
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        while !self.output.ends_with(text.as_bytes()) {
            let message = self.next_message();
            assert!(
                message.as_ref().is_some_and(|message| !message.is_close()),
                "{message:?} before {text:?}"
            );
        }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }

    /// Waits until the other side ends the shell, and gives the code and reason if it sent any.
    #[track_caller]
    pub fn ending(&mut self) -> Option<(u16, String)> {
        loop {
            if let Message::Close(frame) = self.next_message()? {
                let _ = self.socket.flush();
                return frame.map(|frame| (frame.code.into(), frame.reason.to_string()));
            }
        }
    }

    /// Gives `None` once the connection is gone.
    #[track_caller]
    fn next_message(&mut self) -> Option<Message> {
        let message = match self.socket.read() {
            Err(tungstenite::Error::Io(error)) if error.kind() == std::io::ErrorKind::TimedOut => {
                panic!("the shell is silent")
            }
            outcome => outcome.ok()?,
        };
        if let Some((STDOUT | STDERR, bytes)) = from_message(&message) {
            self.output.extend(bytes);
        }
        Some(message)
    }
}
