//! [`Streams`] registers the open watches, logs and tunnels, and outlives a reload as they do. `revocation`
//! ends a stream that is no longer allowed, and `replicas` reaches the streams of other processes.

mod authorizer;
pub mod close_message;
mod closer;
mod framing;
mod progress;
mod replicas;
mod revocation;
mod splitter;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

pub use authorizer::StreamAuthorizer;
use authorizer::StreamRequest;
pub use closer::{Closer, Summary};
pub use framing::Framing;
use futures_util::FutureExt;
use http::Request;
use parking_lot::Mutex;
pub use progress::Progress;
use prometheus_client::metrics::gauge::Gauge;
pub use replicas::{Order, Replicas, Report};
use revocation::CurrentAuthorizer;
pub use splitter::{Part, Splitter};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::base::model::{Body, Call, Identity, Refusal, names};
use crate::base::runtime::{Counted, Counts};
use crate::base::telemetry::Metrics;
use crate::policy::Notes;

/// A stream that must end has this long to reach the end of a message, and to say why.
pub const CLOSING_GRACE: Duration = Duration::from_millis(500);
pub const SHUTTING_DOWN: &str = "the gateway is shutting down";
/// With few streams open, a drain need not take its whole window.
const MAX_DRAIN_PAUSE: Duration = Duration::from_millis(200);

/// client-go lists again after a watch that brought nothing and ended within a second.
const MIN_WATCH_AGE: Duration = Duration::from_millis(1200);

const REMEMBERED_ORDERS: usize = 256;

/// A drain closes the kinds in this order, so that those that clients resume go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Watch,
    Other,
    Tunnel,
}

type Key = (Kind, u64);

pub struct Streams {
    /// This names the process among those that share a store.
    replica: String,
    /// This names the store's latest record that the process is alive.
    mark: Mutex<Option<String>>,
    recent_orders: Mutex<VecDeque<String>>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    closers: BTreeMap<Key, Closer>,
    opened: u64,
    is_draining: bool,
}

/// A stream stays in the register until this is dropped.
pub struct Stream {
    register: Arc<Streams>,
    key: Key,
    pub closer: Closer,
    gauge: Gauge,
    _counted: Counted,
    _watched: AbortOnDropHandle<()>,
}

impl Streams {
    pub fn new() -> Arc<Self> {
        // In a pod, the host name is the pod's.
        let host = std::env::var("HOSTNAME").ok().filter(|host| names::is_dns_subdomain(host));
        let host = host.as_deref().unwrap_or("gateway");
        Arc::new(Self {
            replica: format!("{host}-{:.6}", uuid::Uuid::new_v4().to_string()),
            mark: Mutex::default(),
            recent_orders: Mutex::default(),
            open: Mutex::default(),
        })
    }

    /// Returns the streams that `order` selects, oldest first.
    fn select(&self, Order { name, user, cluster, .. }: &Order) -> Vec<Closer> {
        let fits = |closer: &&Closer| {
            let StreamRequest { record, caller, .. } = &*closer.request;
            (name.is_empty() || record.id() == name)
                && (user.is_empty() || caller.user.name == *user)
                && (cluster.is_none() || record.cluster.as_deref() == cluster.as_deref())
                && record.closure.get().is_none()
        };
        let mut selected: Vec<Closer> = self.open.lock().closers.values().filter(fits).cloned().collect();
        selected.sort_by_key(|closer| closer.request.record.received);
        selected
    }

    fn is_new_order(&self, id: &str) -> bool {
        let mut recent = self.recent_orders.lock();
        let is_new = !recent.iter().any(|seen| seen == id);
        if is_new {
            recent.push_front(id.to_owned());
            recent.truncate(REMEMBERED_ORDERS);
        }
        is_new
    }

    /// Closes every stream, spread over at most `window` so that their clients do not all come back
    /// at once, and waits until they have gone.
    pub async fn drain(&self, window: Duration) {
        let closers: Vec<Closer> = {
            let mut open = self.open.lock();
            open.is_draining = true;
            open.closers.values().cloned().collect()
        };
        let pause = window.div_f64(closers.len().max(1) as f64).min(MAX_DRAIN_PAUSE);
        let mut due = tokio::time::Instant::now();
        for closer in closers {
            due += pause;
            let StreamRequest { record, info, .. } = &*closer.request;
            let min_age = if info.verb == "watch" { MIN_WATCH_AGE } else { Duration::ZERO };
            tokio::time::sleep_until(due.max((record.received + min_age).into())).await;
            closer.close(SHUTTING_DOWN);
        }
        while !self.open.lock().closers.is_empty() {
            tokio::time::sleep(MAX_DRAIN_PAUSE / 10).await;
        }
    }
}

async fn end_when_revoked(closer: Closer, current: Arc<CurrentAuthorizer>) {
    let watch = AssertUnwindSafe(revocation::revoked(&closer.request, &current)).catch_unwind();
    // A stream that nothing watches any more must not stay open.
    closer.revoke(watch.await.unwrap_or_else(|_| Refusal::internal("the stream could not be checked")));
}

/// This is what a cluster's streams keep across reloads.
#[derive(Default)]
pub struct StreamState {
    pub authorizer: Arc<CurrentAuthorizer>,
    /// Two clusters can each have an account of one name, so each counts for itself.
    per_user: Counts,
}

/// One cluster opens its streams through this. They join the process's register, and only that cluster's
/// authorizer judges them.
pub struct ClusterStreams {
    register: Arc<Streams>,
    state: Arc<StreamState>,
    limit_per_user: usize,
    metrics: Arc<Metrics>,
    gauges: [Gauge; 3],
}

impl ClusterStreams {
    pub fn new(
        register: Arc<Streams>,
        state: Arc<StreamState>,
        limit_per_user: usize,
        metrics: Arc<Metrics>,
    ) -> Self {
        let gauges = ["watch", "other", "tunnel"].map(|kind| metrics.open_streams(kind));
        Self { register, state, limit_per_user, metrics, gauges }
    }

    pub fn open(&self, call: &Call) -> Result<Stream, Refusal> {
        let (register, limit) = (self.register.clone(), self.limit_per_user);
        let counted = self.state.per_user.take(&call.account(), limit).ok_or_else(|| {
            let message =
                format!("the user already has {limit} open streams (flowControl.maxStreamsPerUser)");
            Refusal::too_many_requests(message, Duration::ZERO)
        })?;
        let kind = match call.exchange.upgrade {
            _ if call.info.verb == "watch" => Kind::Watch,
            Some(_) => Kind::Tunnel,
            None => Kind::Other,
        };
        let closer = Closer {
            closing: CancellationToken::new(),
            request: Arc::new(StreamRequest::of(call)),
            metrics: self.metrics.clone(),
        };
        let mut open = register.open.lock();
        if open.is_draining {
            return Err(Refusal::unavailable(SHUTTING_DOWN));
        }
        open.opened += 1;
        let key = (kind, open.opened);
        open.closers.insert(key, closer.clone());
        drop(open);
        let gauge = self.gauges[kind as usize].clone();
        gauge.inc();
        let watched = tokio::spawn(end_when_revoked(closer.clone(), self.state.authorizer.clone()));
        Ok(Stream {
            register,
            key,
            closer,
            gauge,
            _counted: counted,
            _watched: AbortOnDropHandle::new(watched),
        })
    }

    /// Passes if a request that was allowed a while ago would be allowed now, and returns the caller as they are now.
    pub async fn authorize_again(&self, call: &Call) -> Result<Arc<Identity>, Refusal> {
        self.authorize(&StreamRequest::of(call)).await
    }

    /// Passes if an open stream would be allowed now, and returns a call that sends `http` under the same identity.
    pub async fn call_again(&self, stream: &Closer, http: Request<Body>) -> Result<Call, Refusal> {
        let caller = self.authorize(&stream.request).await?;
        Ok(stream.request.call(http, caller))
    }

    async fn authorize(&self, request: &StreamRequest) -> Result<Arc<Identity>, Refusal> {
        let authorizer = Option::clone(&self.state.authorizer.get());
        let authorizer = authorizer.ok_or_else(|| Refusal::unavailable(revocation::REMOVED))?;
        let known = Arc::clone(&**request.own_caller.get());
        let caller =
            authorizer.authorizer.with_temporary_groups(authorizer.credential(request, &known).await?);
        authorizer.access(request, &caller.user, &mut Notes::default()).await?;
        Ok(caller)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.register.open.lock().closers.remove(&self.key);
        self.gauge.dec();
    }
}
