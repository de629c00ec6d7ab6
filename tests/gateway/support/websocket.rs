//! A websocket client, and the header lines of upgrade requests.

use http::HeaderName;
use serde_json::Value;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Error, HandshakeError, Message};

use super::client::Client;
use super::jwt::b64url;
use super::reply::Reply;
use super::socket::Socket;

pub const UPGRADE_TO_WEBSOCKET: [(&str, &str); 4] = [
    ("connection", "Upgrade"),
    ("upgrade", "websocket"),
    ("sec-websocket-version", "13"),
    ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
];
pub const UPGRADE_TO_SPDY: [(&str, &str); 2] = [("connection", "Upgrade"), ("upgrade", "SPDY/3.1")];

/// The subprotocol by which a browser can send a token.
pub fn bearer_protocol(token: &str) -> String {
    format!("base64url.bearer.authorization.k8s.io.{}", b64url(token))
}

pub struct WebSocket(tungstenite::WebSocket<Socket>);

impl Client {
    /// Connects as a page of the server's own origin would, unless `headers` names another.
    pub fn websocket(&self, target: &str, headers: &[(&str, &str)]) -> Result<WebSocket, Box<Reply>> {
        let mut request = format!("wss://{}{target}", self.endpoint.address).into_client_request().unwrap();
        let sent = request.headers_mut();
        sent.insert("origin", self.endpoint.url().parse().unwrap());
        if let Some(token) = &self.token {
            sent.insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        if let Some(user) = &self.target {
            sent.insert("impersonate-user", user.parse().unwrap());
        }
        for (name, value) in headers {
            sent.insert(HeaderName::try_from(*name).unwrap(), value.parse().unwrap());
        }
        match tungstenite::client(request, self.socket()) {
            Ok((socket, _)) => Ok(WebSocket(socket)),
            Err(HandshakeError::Failure(Error::Http(response))) => {
                let (head, body) = response.into_parts();
                let body = body.unwrap_or_default();
                Err(Box::new(Reply { status: head.status.as_u16(), headers: head.headers, body }))
            }
            Err(error) => panic!("the handshake failed: {error}"),
        }
    }
}

impl WebSocket {
    /// The next message that is no keep-alive.
    #[track_caller]
    pub fn message(&mut self) -> Message {
        loop {
            match self.0.read().unwrap() {
                Message::Ping(_) | Message::Pong(_) => {}
                message => return message,
            }
        }
    }

    /// The last message if it is JSON, and the close frame's code and reason.
    #[track_caller]
    pub fn ending(mut self) -> (Value, u16, String) {
        let mut last = Value::Null;
        loop {
            match self.message() {
                Message::Close(frame) => {
                    let frame = frame.expect("it was closed with no code");
                    return (last, frame.code.into(), frame.reason.to_string());
                }
                message => last = serde_json::from_slice(&message.into_data()).unwrap_or_default(),
            }
        }
    }

    /// Shows that a shell that runs `cat` is still open.
    #[track_caller]
    pub fn assert_echoes(&mut self) {
        self.0.send(Message::binary(&b"\x00still"[..])).unwrap();
        loop {
            match self.0.read().unwrap() {
                Message::Close(frame) => panic!("the shell was closed: {frame:?}"),
                Message::Binary(data) if data.starts_with(b"\x01still") => return,
                _ => {}
            }
        }
    }

    /// The type of a watch's next event, and its object's name.
    pub fn event(&mut self) -> String {
        let event: Value = serde_json::from_slice(&self.message().into_data()).unwrap();
        let name = event["object"]["metadata"]["name"].as_str();
        format!("{} {}", event["type"].as_str().unwrap(), name.unwrap_or_else(|| panic!("{event}")))
    }
}
