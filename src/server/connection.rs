//! One client's connection: TLS, then HTTP/1.1 or HTTP/2 into the pipeline.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{Shared, accept};
use crate::model::headers::{MAX_HEADER_BYTES, MAX_HEADER_FIELDS};
use crate::model::{Body, BoxError, Connection};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_TIMEOUT: Duration = Duration::from_secs(90);
/// Past the stated limits, so that it is mostly the sanitize stage that refuses, with a `Status`.
const HEADER_BUFFER_BYTES: usize = MAX_HEADER_BYTES + (256 << 10);
const HEADER_SLOTS: usize = MAX_HEADER_FIELDS + 96;
/// The API server's default.
const MAX_STREAMS: u32 = 1000;

pub async fn listen(listener: TcpListener, shared: Arc<Shared>) {
    while let Some((socket, peer)) = shared.draining.run_until_cancelled(accept(&listener)).await {
        let connection = serve(socket, peer, shared.clone());
        shared.connections.spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%peer, %error, "a connection failed");
            }
        });
    }
}

async fn serve(socket: TcpStream, peer: SocketAddr, shared: Arc<Shared>) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let tls = TlsAcceptor::from(Arc::clone(&**shared.gateway.load().tls.get()));
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let client = Arc::new(Connection::new(peer, session.peer_certificates().unwrap_or_default().to_vec()));

    let draining = shared.draining.clone();
    let service = service_fn(move |request: Request<Incoming>| {
        shared.gateway.load().pipeline.clone().oneshot((request.map(Body::Incoming), client.clone()))
    });
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(HEADER_BUFFER_BYTES as u32);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if let Some(ended) = draining.run_until_cancelled(&mut connection).await {
            return Ok(ended?);
        }
        connection.as_mut().graceful_shutdown();
        Ok(connection.await?)
    } else {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(HEADER_BUFFER_BYTES)
            .max_headers(HEADER_SLOTS);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if let Some(ended) = draining.run_until_cancelled(&mut connection).await {
            return Ok(ended?);
        }
        connection.as_mut().graceful_shutdown();
        Ok(connection.await?)
    }
}
