//! Where the gateway reads or writes a watch's events, a watch by websocket goes on as a plain one, and its events
//! are put into messages here.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use super::decide::Authorized;
use crate::base::model::headers::list_items;
use crate::base::model::{Body, Record, Refusal, UpgradeProtocol};
use crate::base::runtime::cut;
use crate::gateway::streams::{CLOSING_GRACE, Framing, Part, Splitter, close_message};

/// A watch's client has nothing to say.
const MAX_MESSAGE_BYTES: usize = 4096;
/// A client that takes no event for this long is cut off, since its stream could not otherwise be ended.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Handshake {
    client: OnUpgrade,
    headers: HeaderMap,
    record: Arc<Record>,
}

impl Handshake {
    /// Turns the request into a plain one, and returns a handshake if it was a watch by websocket.
    pub fn take(request: &mut Authorized) -> Result<Option<Self>, Refusal> {
        let upgrade = request.take_upgrade().filter(|it| it.protocol == UpgradeProtocol::WebSocket);
        let Some(upgrade) = upgrade.filter(|_| request.info.verb == "watch") else { return Ok(None) };
        let asked = request.exchange.http.headers();
        let key = asked
            .get(SEC_WEBSOCKET_KEY)
            .ok_or_else(|| Refusal::bad_request("Sec-WebSocket-Key is missing"))?;
        let mut headers = HeaderMap::from_iter([
            (CONNECTION, HeaderValue::from_static("Upgrade")),
            (UPGRADE, HeaderValue::from_static(upgrade.protocol.name())),
            (SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()).try_into().map_err(Refusal::internal)?),
        ]);
        // A browser that offers subprotocols needs one back, and the API server too names the first.
        let protocol =
            list_items(asked, SEC_WEBSOCKET_PROTOCOL).find_map(|name| HeaderValue::from_bytes(name).ok());
        headers.extend(protocol.map(|name| (SEC_WEBSOCKET_PROTOCOL, name)));
        Ok(Some(Self { client: upgrade.client, headers, record: request.exchange.record.clone() }))
    }

    pub fn serve(self, watch: Response<Body>) -> Response<Body> {
        let (mut head, events) = watch.into_parts();
        let splitter = Splitter::new(Framing::of_watch(&head.headers));
        head.status = StatusCode::SWITCHING_PROTOCOLS;
        [CONTENT_TYPE, CONTENT_LENGTH].iter().for_each(|name| drop(head.headers.remove(name)));
        head.headers.extend(self.headers);
        tokio::spawn(cut::handed_to(send_events(events, splitter, self.client, self.record)));
        Response::from_parts(head, Body::Empty)
    }
}

/// As on the API server, an event in protobuf is a binary message without its length.
fn websocket_frame(part: Part, is_json: bool) -> Frame {
    let (data, is_first, is_last) = match part {
        Part::Event(data) => (data, true, true),
        Part::Piece { data, is_first, is_last } => (data, is_first, is_last),
    };
    let (kind, data) = match (is_first, is_json) {
        (false, _) => (Data::Continue, data),
        (true, true) => (Data::Text, data),
        (true, false) => (Data::Binary, data.slice(data.len().min(size_of::<u32>())..)),
    };
    Frame::message(data, OpCode::Data(kind), is_last)
}

async fn send_events(
    mut events: Body,
    mut splitter: Splitter,
    client: OnUpgrade,
    record: Arc<Record>,
) -> Option<()> {
    let client = TokioIo::new(timeout(SEND_TIMEOUT, client).await.ok()?.ok()?);
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default()
        .read_buffer_size(MAX_MESSAGE_BYTES)
        .max_message_size(limit)
        .max_frame_size(limit);
    let mut socket = WebSocketStream::from_raw_socket(client, Role::Server, Some(config)).await;
    let code = loop {
        let frame = tokio::select! {
            biased;
            frame = events.frame() => frame,
            // Reading answers the client's pings and its close.
            message = socket.next() => {
                message?.ok()?;
                continue;
            }
        };
        let mut data = match frame {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(_)) => break CloseCode::Error,
            None => break CloseCode::Normal,
        };
        let send = async {
            let is_filler = if splitter.is_json() { data.trim_ascii().is_empty() } else { data.is_empty() };
            if is_filler && splitter.is_between_events() {
                return socket.send(Message::Ping(Bytes::new())).await;
            }
            while let Some(part) = splitter.next(&mut data) {
                socket.feed(Message::Frame(websocket_frame(part, splitter.is_json()))).await?;
            }
            socket.flush().await
        };
        timeout(SEND_TIMEOUT, send).await.ok()?.ok()?;
    };
    drop(events);
    let refusal = record.closure.get().and_then(|closure| closure.refusal.as_ref());
    let (code, reason) =
        refusal.map_or((code, String::new()), |refusal| (CloseCode::Policy, close_message::reason(refusal)));
    let close = async {
        socket.close(Some(CloseFrame { code, reason: reason.into() })).await.ok()?;
        // Closing a socket that still receives would reset it, and lose the close message.
        socket.next().await.map(drop)
    };
    timeout(CLOSING_GRACE, close).await.ok()?
}
