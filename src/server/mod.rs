//! Listeners, start-up order and drain.

mod admin;
mod connection;
mod gateway;
mod signals;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use gateway::Gateway;
pub use gateway::Prepared;
pub use signals::Signals;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Faults;
use crate::runtime::Backoff;
use crate::store::StoreError;

const READY_POLL: Duration = Duration::from_millis(20);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Config(#[from] Faults),
    #[error("store: {0}")]
    Store(#[from] StoreError),
    #[error("{field}: cannot listen on {address}: {source}")]
    Bind { field: &'static str, address: SocketAddr, source: io::Error },
}

/// What connections share with the server.
struct Shared {
    gateway: ArcSwap<Gateway>,
    draining: CancellationToken,
    connections: TaskTracker,
}

/// A gateway that is listening. It answers 503 until it has loaded.
pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    /// Dropping the server closes the listeners.
    _listeners: JoinSet<()>,
}

impl Server {
    pub async fn start(config_file: &Path) -> Result<Self, StartError> {
        let gateway = Prepared::load(config_file, Arc::default())?.start().await?;
        let (listener, address) = bind("serving.bindAddress", gateway.config.serving.bind_address).await?;
        let admin = match &gateway.config.admin {
            Some(admin) => Some(bind("admin.bindAddress", admin.bind_address).await?),
            None => None,
        };
        let shared = Arc::new(Shared {
            gateway: ArcSwap::from_pointee(gateway),
            draining: CancellationToken::new(),
            connections: TaskTracker::new(),
        });

        let mut listeners = JoinSet::new();
        tracing::info!(%address, "listening");
        listeners.spawn(connection::listen(listener, shared.clone()));
        if let Some((listener, address)) = admin {
            tracing::info!(%address, "admin listening");
            listeners.spawn(admin::listen(listener, shared.clone()));
        }
        Ok(Self { shared, address, _listeners: listeners })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits, without limit, until `/readyz` would pass.
    pub async fn ready(&self) {
        while !self.shared.gateway.load().problems().is_empty() {
            tokio::time::sleep(READY_POLL).await;
        }
    }

    /// Lets requests in flight finish, for a while.
    pub async fn stop(self) {
        self.shared.draining.cancel();
        self.shared.connections.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.shared.connections.wait()).await;
    }
}

async fn bind(field: &'static str, address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|source| StartError::Bind {
        field,
        address,
        source,
    })
}

/// Outlasts errors, such as running out of descriptors.
async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut backoff = Backoff::default();
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                backoff.wait().await;
            }
        }
    }
}
