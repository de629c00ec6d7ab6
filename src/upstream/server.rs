//! One server's health and load, as all clients see it.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::time::Duration;

use http::StatusCode;

use super::{Client, Endpoint};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

const UNCHECKED: u8 = 0;
const UP: u8 = 1;
const DOWN: u8 = 2;

pub struct Server {
    pub name: String,
    pub(super) endpoint: Endpoint,
    health: AtomicU8,
    /// Requests in flight: short ones, then streams. Each kind is balanced by its own count.
    load: [AtomicUsize; 2],
}

impl Server {
    pub fn new(endpoint: Endpoint) -> Arc<Self> {
        Arc::new(Self {
            name: endpoint.to_string(),
            endpoint,
            health: UNCHECKED.into(),
            load: Default::default(),
        })
    }

    pub fn is_up(&self) -> bool {
        self.health.load(Ordering::Relaxed) == UP
    }

    /// Not the opposite of [`Self::is_up`]: before its first check a server is neither.
    pub fn is_down(&self) -> bool {
        self.health.load(Ordering::Relaxed) == DOWN
    }

    /// Only a passed check brings it back: a restarted API server listens before it can authorize.
    pub(super) fn eject(&self, cause: impl Display) {
        if self.health.swap(DOWN, Ordering::Relaxed) != DOWN {
            tracing::warn!(server = self.name, %cause, "upstream is down");
        }
    }

    fn admit(&self) {
        if self.health.swap(UP, Ordering::Relaxed) != UP {
            tracing::info!(server = self.name, "upstream is up");
        }
    }

    pub(super) fn load(&self, streams: bool) -> usize {
        self.load[usize::from(streams)].load(Ordering::Relaxed)
    }
}

/// Counts one request towards a server's load for as long as it lives.
pub(super) struct Load {
    pub(super) server: Arc<Server>,
    streams: bool,
}

impl Load {
    pub(super) fn new(server: &Arc<Server>, streams: bool) -> Self {
        server.load[usize::from(streams)].fetch_add(1, Ordering::Relaxed);
        Self { server: server.clone(), streams }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.server.load[usize::from(self.streams)].fetch_sub(1, Ordering::Relaxed);
    }
}

/// Asks `/readyz` for ever. Another kind of API need not have that path, so there only a 5xx fails.
pub(super) async fn check_health(client: Arc<Client>, index: usize, is_api_server: bool) {
    let server = client.server(index).clone();
    loop {
        match tokio::time::timeout(CHECK_TIMEOUT, client.probe(index, "/readyz")).await {
            Ok(Ok(StatusCode::OK)) => server.admit(),
            Ok(Ok(status)) if !is_api_server && !status.is_server_error() => server.admit(),
            Ok(Ok(status)) => server.eject(format_args!("/readyz answered {status}")),
            Ok(Err(error)) => server.eject(error),
            Err(_) => server.eject(format_args!("/readyz did not answer within {CHECK_TIMEOUT:?}")),
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
