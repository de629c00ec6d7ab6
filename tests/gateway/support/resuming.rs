//! A TLS client that keeps its session tickets, as a browser does.

use std::sync::Arc;

use rustls::{ClientConfig, HandshakeKind, SupportedProtocolVersion};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::endpoint::Endpoint;
use super::pki::{Leaf, pki, provider};
use super::socket::{Socket, in_time};

pub struct ResumingClient(TlsConnector);

impl ResumingClient {
    pub fn new(leaf: &Leaf, version: &'static SupportedProtocolVersion) -> Self {
        let config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(pki().cluster.roots())
            .with_client_auth_cert(leaf.chain.clone(), leaf.key())
            .unwrap();
        Self(Arc::new(config).into())
    }

    /// On a new connection. Gives the status, and whether the session was a resumed one.
    pub fn get(&self, server: &Endpoint, target: &str) -> (u16, bool) {
        let connect = async {
            self.0.connect(server.address.ip().into(), TcpStream::connect(server.address).await?).await
        };
        let stream = in_time(connect).unwrap();
        let is_resumed = stream.get_ref().1.handshake_kind() == Some(HandshakeKind::Resumed);
        let mut socket = Socket::new(stream);
        socket.send_head(&format!("GET {target}"), &[]);
        (socket.read_reply().status, is_resumed)
    }
}
