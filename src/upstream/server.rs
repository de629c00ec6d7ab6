//! One server's health and load, as all clients see it.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Client, Endpoint};
use crate::runtime::Kept;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// Unanswered checks for this long end the connections that have no ping of their own.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

const UNCHECKED: u8 = 0;
const UP: u8 = 1;
const DOWN: u8 = 2;
const NEVER_CHECKED: u8 = 3;

pub struct Server {
    pub name: String,
    pub endpoint: Endpoint,
    health: AtomicU8,
    /// Requests in flight: short ones, then streams. Each kind is balanced by its own count.
    load: [AtomicUsize; 2],
    silent: Arc<Notify>,
    last_fault: Mutex<String>,
}

impl Server {
    pub(super) fn new(endpoint: Endpoint, kept: &Kept) -> Arc<Self> {
        // Streams opened before a reload must hear of it from the new health check.
        let silent = kept.get(endpoint.to_string(), Arc::default);
        Arc::new(Self {
            name: endpoint.to_string(),
            endpoint,
            health: UNCHECKED.into(),
            load: Default::default(),
            silent,
            last_fault: Mutex::default(),
        })
    }

    /// One that no health check watches. It is never ejected, since nothing would bring it back.
    pub fn unchecked(endpoint: Endpoint) -> Arc<Self> {
        let server = Self::new(endpoint, &Kept::default());
        server.health.store(NEVER_CHECKED, Ordering::Relaxed);
        server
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
        *self.last_fault.lock() = cause.to_string();
        let fell = self.health.try_update(Ordering::Relaxed, Ordering::Relaxed, |health| {
            matches!(health, UNCHECKED | UP).then_some(DOWN)
        });
        if fell.is_ok() {
            tracing::warn!(server = self.name, %cause, "upstream is down");
        }
    }

    /// Why it was last found to be down.
    pub fn last_fault(&self) -> String {
        self.last_fault.lock().clone()
    }

    /// Completes when the server has stopped answering altogether.
    pub fn gone_silent(&self) -> impl Future<Output = ()> + use<> {
        self.silent.clone().notified_owned()
    }

    fn admit(&self) {
        if self.health.swap(UP, Ordering::Relaxed) != UP {
            tracing::info!(server = self.name, "upstream is up");
        }
    }

    pub fn load(&self, streams: bool) -> usize {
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
    let mut last_heard = Instant::now();
    loop {
        let answer = tokio::time::timeout(CHECK_TIMEOUT, client.probe(index, "/readyz")).await;
        // A refused connection is an answer too: a stopping server still serves its open streams.
        if answer.is_ok() {
            last_heard = Instant::now();
        } else if last_heard.elapsed() >= SILENCE_LIMIT {
            server.silent.notify_waiters();
        }
        match answer {
            Ok(Ok(StatusCode::OK)) => server.admit(),
            Ok(Ok(status)) if !is_api_server && !status.is_server_error() => server.admit(),
            Ok(Ok(status)) => server.eject(format_args!("/readyz answered {status}")),
            Ok(Err(error)) => server.eject(error),
            Err(_) => server.eject(format_args!("/readyz did not answer within {CHECK_TIMEOUT:?}")),
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
