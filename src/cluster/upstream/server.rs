//! An [`UpstreamServer`] holds one server's health and load, which all clients share.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Endpoint;
use super::checks::Checks;
use crate::base::runtime::Retained;

const UNCHECKED: u8 = 0;
const UP: u8 = 1;
const DOWN: u8 = 2;
const NEVER_CHECKED: u8 = 3;

/// These outlive a reload, so that older streams hear from the new health check that their server is silent.
pub type SilenceSignals = Retained<String, Notify>;

pub struct UpstreamServer {
    pub name: String,
    pub endpoint: Endpoint,
    health: AtomicU8,
    pub(super) checks: Checks,
    /// These count the short requests and the streams in flight, which are balanced separately.
    load: [AtomicUsize; 2],
    silent: Arc<Notify>,
    fell: Notify,
    last_fault: Mutex<String>,
}

impl UpstreamServer {
    pub(super) fn new(endpoint: Endpoint, signals: &SilenceSignals) -> Arc<Self> {
        let silent = signals.get(endpoint.to_string(), Notify::new);
        Arc::new(Self {
            name: endpoint.to_string(),
            endpoint,
            health: UNCHECKED.into(),
            checks: Checks::default(),
            load: Default::default(),
            silent,
            fell: Notify::new(),
            last_fault: Mutex::default(),
        })
    }

    /// Builds a server with no health check. It is never ejected, since nothing would bring it back.
    pub fn unchecked(endpoint: Endpoint) -> Arc<Self> {
        let server = Self::new(endpoint, &SilenceSignals::default());
        server.health.store(NEVER_CHECKED, Ordering::Relaxed);
        server
    }

    pub fn is_up(&self) -> bool {
        self.health.load(Ordering::Relaxed) == UP
    }

    /// Reports whether the server is ejected. Before its first check it is neither up nor down.
    pub fn is_down(&self) -> bool {
        self.health.load(Ordering::Relaxed) == DOWN
    }

    /// Marks the server down until a check passes, as a restarted one listens before it can authorize.
    pub(super) fn eject(&self, cause: impl Display) {
        *self.last_fault.lock() = cause.to_string();
        let fell = self.health.try_update(Ordering::Relaxed, Ordering::Relaxed, |health| {
            matches!(health, UNCHECKED | UP).then_some(DOWN)
        });
        if fell.is_ok() {
            tracing::warn!(server = self.name, %cause, "upstream is down");
            self.fell.notify_waiters();
        }
    }

    /// Completes once the server is or has been down.
    pub async fn down(&self) {
        let fell = self.fell.notified();
        if !self.is_down() {
            fell.await;
        }
    }

    /// Has the server checked now. One that is stopping fails its check before it ends its watches.
    pub async fn fails_new_check(&self) -> bool {
        // No check vouches for a connection that is yet to come, so this waits for a whole new one.
        self.is_down() || (!self.checks.vouch_for(u64::MAX).await && self.is_down())
    }

    /// Returns why the server was last found to be down.
    pub fn last_fault(&self) -> String {
        self.last_fault.lock().clone()
    }

    /// Completes when the server has stopped answering altogether.
    pub fn gone_silent(&self) -> impl Future<Output = ()> + use<> {
        self.silent.clone().notified_owned()
    }

    pub(super) fn mark_silent(&self) {
        self.silent.notify_waiters();
    }

    pub(super) fn mark_up(&self) {
        if self.health.swap(UP, Ordering::Relaxed) != UP {
            let through = self.endpoint.proxy().ok().flatten().map(tracing::field::display);
            tracing::info!(server = self.name, through, "upstream is up");
        }
    }

    pub fn load(&self, streams: bool) -> usize {
        self.load[usize::from(streams)].load(Ordering::Relaxed)
    }
}

/// This guard counts one request towards a server's load for as long as it lives.
pub(super) struct Load {
    pub(super) server: Arc<UpstreamServer>,
    streams: bool,
}

impl Load {
    pub(super) fn new(server: &Arc<UpstreamServer>, streams: bool) -> Self {
        server.load[usize::from(streams)].fetch_add(1, Ordering::Relaxed);
        Self { server: server.clone(), streams }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.server.load[usize::from(self.streams)].fetch_sub(1, Ordering::Relaxed);
    }
}
