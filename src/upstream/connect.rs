//! Opens one connection to a server.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::{Server, UpstreamError};
use crate::model::{Body, BoxError, error_chain};
use crate::runtime::Corked;

/// Long enough for two lost SYNs, short enough to leave time for another server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const SETTINGS_POLL: Duration = Duration::from_millis(1);
/// A silent connection is noticed within twice this.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The API server's own fallback. Fewer streams also means fewer neighbours to share a fate with.
pub(super) const MAX_STREAMS: usize = 100;
/// What one reader that has stopped can make the gateway hold.
const STREAM_WINDOW: u32 = 256 << 10;
/// Far above the sum of the stream windows, which are what bounds memory. So stalled streams never
/// starve their neighbours, nor use up h2's allowance for small frames, which is half of this.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// rustls alone would read 4 KiB at a time.
const READ_BUFFER_BYTES: usize = 64 << 10;
const MAX_REPLY_HEADER_BYTES: u32 = 1 << 20;

pub(super) enum Connection {
    Http1(http1::SendRequest<Body>),
    /// With the number of streams that it may carry at once, which follows the server's settings.
    Http2(http2::SendRequest<Body>, Arc<AtomicUsize>),
}

pub(super) async fn connect(server: &Server, tls: &Arc<ClientConfig>) -> Result<Connection, UpstreamError> {
    let endpoint = &server.endpoint;
    let unreachable = |cause: String| UpstreamError::Unreachable { server: server.name.clone(), cause };
    let socket = timeout(CONNECT_TIMEOUT, open_socket(endpoint.host(), endpoint.port())).await;
    let socket = socket
        .map_err(|_| unreachable(format!("no answer within {CONNECT_TIMEOUT:?}")))?
        .map_err(|error| unreachable(error.to_string()))?;

    let handshake = async {
        let Some(name) = endpoint.tls_name.clone() else {
            return Ok(start_http1(socket, server).await?);
        };
        let stream = TlsConnector::from(tls.clone())
            .connect(name, BufReader::with_capacity(READ_BUFFER_BYTES, socket))
            .await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok::<_, BoxError>(if is_http2 {
            start_http2(stream).await?
        } else {
            start_http1(stream, server).await?
        })
    };
    let connection = timeout(HANDSHAKE_TIMEOUT, handshake).await;
    connection.map_err(|_| unreachable(format!("no handshake within {HANDSHAKE_TIMEOUT:?}")))?.map_err(
        |error| UpstreamError::Handshake { server: server.name.clone(), cause: error_chain(&*error) },
    )
}

async fn open_socket(host: &str, port: u16) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    // HTTP/1.1 and tunnels have no ping of their own.
    let keepalive =
        TcpKeepalive::new().with_time(PING_INTERVAL).with_interval(PING_INTERVAL / 2).with_retries(3);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Ok(socket)
}

async fn start_http1(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    server: &Server,
) -> hyper::Result<Connection> {
    let (sender, connection) = http1::handshake(TokioIo::new(io)).await?;
    let gone_silent = server.gone_silent();
    tokio::spawn(async move {
        tokio::select! {
            biased;
            _ = connection.with_upgrades() => {}
            () = gone_silent => {}
        }
    });
    Ok(Connection::Http1(sender))
}

async fn start_http2(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, BoxError> {
    let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_max_send_streams(0)
        .max_header_list_size(MAX_REPLY_HEADER_BYTES)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL)
        .keep_alive_while_idle(true)
        .handshake(TokioIo::new(Corked::new(io)))
        .await?;
    // Until the server's settings come its limit is unknown, and requests past it would queue behind
    // streams that never end. hyper gives no notice of them, hence the polling.
    while connection.current_max_send_streams() == 0 {
        if let Ok(ended) = timeout(SETTINGS_POLL, &mut connection).await {
            return Err(ended.map_or_else(Into::into, |()| "the server closed the connection".into()));
        }
    }
    // At the limit hyper parks a request, and would not tell us that a GOAWAY left it unsent.
    let usable = |limit: usize| limit.saturating_sub(2).clamp(1, MAX_STREAMS);
    let capacity = Arc::new(AtomicUsize::new(usable(connection.current_max_send_streams())));
    let published = capacity.clone();
    tokio::spawn(async move {
        let mut connection = pin!(connection);
        std::future::poll_fn(|cx| {
            let state = connection.as_mut().poll(cx);
            published.store(usable(connection.current_max_send_streams()), Ordering::Relaxed);
            state
        })
        .await
    });
    Ok(Connection::Http2(sender, capacity))
}
