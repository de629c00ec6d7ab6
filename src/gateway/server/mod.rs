//! The [`Server`] owns the listeners and the current [`Gateway`], which a reload swaps beneath open
//! connections. It also sets the order of start-up and shutdown. A request comes in through `connection` and
//! `http`.

mod admin;
#[cfg(unix)]
mod backups;
mod connection;
mod connection_limit;
mod folder;
mod http;
mod listener;
mod metered;
mod proxy_protocol;
mod signals;
mod unreadable;
mod webhook;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use connection_limit::ConnectionLimit;
use futures_util::future::OptionFuture;
pub use signals::{Hangups, Signals};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::base::config::Faults;
use crate::base::model::Budget;
use crate::base::runtime::{Backoff, Descriptors, Workers, memory};
use crate::gateway::audit;
use crate::gateway::wiring::{Gateway, Prepared};
use crate::identity::store::StoreError;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// All unfinished requests and all unauthenticated connections share this much memory.
const MEMORY_BUDGET: usize = 96 << 20;
/// This is enough for the head of a probe, a scrape or a review.
const SMALL_HEAD_BYTES: usize = 32 << 10;
const RELOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// A replaced gateway's mirrors run on for the requests that it is still deciding, up to this long.
const MAX_RETIREMENT: Duration = Duration::from_secs(15);
/// Its jobs have this long in any case, to write down the last uses of tokens.
const MIN_RETIREMENT: Duration = Duration::from_secs(1);
/// A shutdown waits this long to write the last audit events, and to tell the other replicas.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(800);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Config(#[from] Faults),
    #[error("store: {0}")]
    Store(#[from] StoreError),
    #[error("{field}: cannot listen on {address}: {source}")]
    Bind { field: &'static str, address: SocketAddr, source: io::Error },
    #[error("serving.threads: cannot start them all, so set fewer: {0}")]
    Threads(io::Error),
}

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("it was not ready within {RELOAD_TIMEOUT:?}: {0}")]
    NotReady(String),
    #[error(transparent)]
    Crashed(#[from] io::Error),
}

struct Shared {
    gateway: ArcSwap<Gateway>,
    /// This is held while a gateway or its fleet is replaced, so that an outdated one never takes the streams.
    switching: parking_lot::Mutex<()>,
    /// A shutdown has three steps: fail readiness, send clients away, and cut off those that remain.
    is_leaving: AtomicBool,
    draining: CancellationToken,
    stopped: CancellationToken,
    connections: TaskTracker,
    workers: Workers,
    memory: Budget,
    clients: ConnectionLimit,
    /// Clients past the limit count here, while they are told so.
    refused: ConnectionLimit,
}

impl Shared {
    /// Serves a connection on one of the workers, whose runtime polls the socket from then on.
    fn hand_to_worker<F: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        socket: TcpStream,
        serve: impl FnOnce(TcpStream, Arc<Self>) -> F + Send + 'static,
    ) {
        let (socket, shared) = (socket.into_std(), self.clone());
        self.workers.spawn(self.connections.track_future(async move {
            match socket.and_then(TcpStream::from_std) {
                Ok(socket) => serve(socket, shared).await,
                Err(error) => tracing::warn!(%error, "cannot hand a connection to a worker"),
            }
        }));
    }
}

/// A server is listening from the start, and answers 503 until its gateway has loaded.
pub struct Server {
    shared: Arc<Shared>,
    config_file: PathBuf,
    /// Dropping the server closes the listeners and every connection.
    _running: (JoinSet<()>, DropGuard),
}

impl Server {
    pub async fn start(config_file: &Path) -> Result<Self, StartError> {
        let gateway = Prepared::load(config_file, None)?.start().await?;
        let (listener, address) = bind("serving.bindAddress", gateway.config.serving.bind_address)?;
        let admin = gateway.config.admin.as_ref();
        let admin = admin.map(|admin| bind("admin.bindAddress", admin.bind_address)).transpose()?;
        let webhook = gateway.config.admission.webhook.as_ref();
        let webhook =
            webhook.map(|webhook| bind("admission.webhook.bindAddress", webhook.bind_address)).transpose()?;
        let console = gateway.config.console.as_ref().and_then(|console| console.bind_address);
        let console = console.map(|address| bind("console.bindAddress", address)).transpose()?;
        gateway.take_over_streams();
        let limit = Descriptors::current().clients;
        if limit < gateway.config.serving.max_connections {
            tracing::info!(limit, "the limit on open files allows fewer clients than serving.maxConnections");
        }
        let memory = Budget::new(MEMORY_BUDGET, gateway.state.metrics.evictions("memory"));
        let shared = Arc::new(Shared {
            clients: ConnectionLimit::new("connections", &memory, &gateway.state.metrics),
            refused: ConnectionLimit::new("connections", &memory, &gateway.state.metrics),
            memory,
            workers: Workers::start(gateway.config.serving.threads).map_err(StartError::Threads)?,
            gateway: ArcSwap::from_pointee(gateway),
            switching: parking_lot::Mutex::default(),
            is_leaving: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            draining: CancellationToken::new(),
            connections: TaskTracker::new(),
        });

        let mut listeners = JoinSet::new();
        #[cfg(unix)]
        listeners.spawn(backups::listen(shared.clone()));
        tracing::info!(%address, "listening");
        listeners.spawn(connection::listen(listener, false, shared.clone()));
        listeners.spawn(folder::follow(shared.clone()));
        if let Some((listener, address)) = console {
            tracing::info!(%address, "the console listens");
            listeners.spawn(connection::listen(listener, true, shared.clone()));
        }
        if let Some((listener, address)) = admin {
            tracing::info!(%address, "admin listening");
            listeners.spawn(admin::listen(listener, shared.clone()));
        }
        if let Some((listener, address)) = webhook {
            tracing::info!(%address, "the admission webhook listens");
            listeners.spawn(webhook::listen(listener, shared.clone()));
        }
        let running = (listeners, shared.stopped.clone().drop_guard());
        Ok(Self { shared, config_file: config_file.to_owned(), _running: running })
    }

    /// Waits, without limit, until `/readyz` would pass.
    pub async fn ready(&self) {
        while !self.shared.gateway.load().problems().is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Builds a second gateway from the configuration file, and switches to it once it is ready.
    /// Connections and streams stay as they are. On any failure, so does the old configuration.
    pub async fn reload(&self) {
        let running = self.shared.gateway.load_full();
        let next = self.successor(running.clone()).await;
        running.state.metrics.count_reload(next.is_ok());
        match next {
            Ok(next) => {
                next.catch_up();
                let _switching = self.shared.switching.lock();
                // This comes first, so that no stream that the new gateway admits is checked by the old one.
                next.take_over_streams();
                self.shared.gateway.store(Arc::new(next));
                tracing::info!("reloaded the configuration");
                tokio::spawn(retire(running, self.shared.stopped.clone()));
            }
            Err(error) => {
                tracing::error!(%error, "the configuration was not reloaded; the old one stays in force");
                memory::release();
            }
        }
    }

    async fn successor(&self, running: Arc<Gateway>) -> Result<Gateway, ReloadError> {
        let (file, old) = (self.config_file.clone(), running.clone());
        let prepared = memory::build_apart(move || Prepared::load(&file, Some(&old))).await?;
        let next = prepared.map_err(StartError::from)?.start().await.map_err(StartError::from)?;
        timeout(RELOAD_TIMEOUT, next.ready_after(&running))
            .await
            .map_err(|_| ReloadError::NotReady(next.problems_as_successor(&running).join("; ")))?;
        Ok(next)
    }

    /// Fails readiness, waits for load balancers to notice, and then drains.
    pub async fn stop(self) {
        let (shared, gateway) = (&self.shared, self.shared.gateway.load_full());
        let serving = &gateway.config.serving;
        shared.is_leaving.store(true, Ordering::Relaxed);
        tokio::time::sleep(serving.shutdown_delay.0).await;

        audit::stop_gathering();
        shared.draining.cancel();
        shared.connections.close();
        let limit = serving.shutdown_timeout.0;
        let metrics = &gateway.state.metrics;
        let drained = async {
            tokio::join!(gateway.state.streams.drain(limit / 2), shared.connections.wait());
            while metrics.open_recordings.get() > 0 {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        if timeout(limit, drained).await.is_err() {
            tracing::warn!(
                connections = shared.connections.len(),
                "serving.shutdownTimeout is over; cutting what remains"
            );
        }
        shared.stopped.cancel();

        let flushed = async {
            shared.connections.wait().await;
            while metrics.has_queued_audit_events() || metrics.open_recordings.get() > 0 {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        let left = OptionFuture::from(gateway.store.as_ref().map(|store| gateway.state.streams.leave(store)));
        let deregistered = async { tokio::join!(left, gateway.state.step_down()) };
        let (flushed, _) =
            tokio::join!(timeout(FLUSH_TIMEOUT, flushed), timeout(FLUSH_TIMEOUT, deregistered));
        if flushed.is_err() {
            tracing::error!("some audit events or recordings were not written before the exit");
        }
    }
}

async fn retire(gateway: Arc<Gateway>, stopped: CancellationToken) {
    let idle = async {
        tokio::time::sleep(MIN_RETIREMENT).await;
        while !gateway.is_idle() {
            tokio::time::sleep(MIN_RETIREMENT).await;
        }
    };
    stopped.run_until_cancelled(timeout(MAX_RETIREMENT, idle)).await;
    drop(gateway);
    // Its jobs hold most of its memory, and are dropped a moment later.
    tokio::time::sleep(MIN_RETIREMENT).await;
    memory::release();
}

fn bind(field: &'static str, address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    listener::listen_on(address).map_err(|source| StartError::Bind { field, address, source })
}

/// Waits for the next connection, and outlasts errors such as running out of descriptors.
async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut backoff = Backoff::default();
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => return (socket, listener::unmapped(peer)),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                backoff.wait().await;
            }
        }
    }
}
