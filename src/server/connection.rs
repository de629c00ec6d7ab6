//! Accepts clients, and takes each as far as its TLS handshake.

use std::net::SocketAddr;
use std::sync::Arc;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::gateway::Gateway;
use super::{Entrance, Shared, accept, http, proxy_protocol};
use crate::model::{BoxError, Connection, Refusal};

/// This many clients past the limit are told why they are refused. The rest are just closed.
const OVERFLOW: usize = 100;

pub async fn listen(listener: TcpListener, entrance: Entrance, shared: Arc<Shared>) {
    while let Some((socket, peer)) = shared.draining.run_until_cancelled(accept(&listener)).await {
        let limit = shared.gateway.load().config.serving.max_connections;
        let Some(slot) = shared
            .open_connections
            .take("", limit)
            .map(Ok)
            .or_else(|| shared.open_connections.take("overflow", OVERFLOW).map(Err))
        else {
            continue;
        };
        let (shared, tasks) = (shared.clone(), &shared.connections);
        tasks.spawn(async move {
            let refusal = slot.is_err().then(|| {
                Refusal::unavailable(format_args!(
                    "the gateway already has {limit} connections (serving.maxConnections)"
                ))
            });
            let served = async {
                // Boxed, so that a connection does not keep the handshake's memory for life.
                let (stream, client) = Box::pin(greet(socket, peer, shared.gateway.load_full())).await?;
                let certificates = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
                // A tunnel outlives this task, but not the client's `Connection`.
                let client = Connection::new(client, certificates, vec![Box::new(slot)]);
                http::serve(stream, Arc::new(client), refusal, entrance, &shared).await
            };
            if let Some(Err(error)) = shared.stopped.run_until_cancelled(served).await {
                tracing::debug!(%peer, %error, "a connection failed");
            }
        });
    }
}

/// Gives the TLS stream and the client's address.
async fn greet(
    mut socket: TcpStream,
    peer: SocketAddr,
    gateway: Arc<Gateway>,
) -> Result<(TlsStream<TcpStream>, SocketAddr), BoxError> {
    let serving = &gateway.config.serving;
    socket.set_nodelay(true)?;
    if !serving.keep_alive_interval.0.is_zero() {
        // The kernel counts in whole seconds, up to nine hours.
        let interval = std::time::Duration::from_secs(serving.keep_alive_interval.0.as_secs().clamp(1, 3600));
        SockRef::from(&socket).set_tcp_keepalive(
            &TcpKeepalive::new().with_time(interval).with_interval(interval).with_retries(3),
        )?;
    }
    let greeting = async {
        let is_relayed = serving.proxy_protocol && gateway.proxies.contains(peer.ip());
        let client =
            if is_relayed { proxy_protocol::read_client(&mut socket).await?.unwrap_or(peer) } else { peer };
        let tls = TlsAcceptor::from(Arc::clone(&**gateway.tls.get()));
        Ok((tls.accept(socket).await?, client))
    };
    tokio::time::timeout(serving.handshake_timeout.0, greeting)
        .await
        .map_err(|_| "no handshake within serving.handshakeTimeout")?
}
