//! The register of open streams: watches, logs and tunnels. It outlives a reload, as they do.

mod framing;
mod progress;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use framing::Framing;
use parking_lot::Mutex;
pub use progress::Progress;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;

use crate::model::{Call, Refusal};
use crate::runtime::{Counted, Counts};
use crate::telemetry::Metrics;

/// With few streams open, a drain need not take its whole window.
const MAX_DRAIN_PAUSE: Duration = Duration::from_millis(200);

/// In the order in which a drain closes them: those that clients resume go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Watch,
    Other,
    Tunnel,
}

type Key = (Kind, u64);

pub struct Streams {
    open: Mutex<Open>,
    per_user: Counts,
    gauges: [Gauge; 3],
}

#[derive(Default)]
struct Open {
    closers: BTreeMap<Key, CancellationToken>,
    opened: u64,
    is_draining: bool,
}

/// An open stream's place in the register, until it is dropped.
pub struct Stream {
    register: Arc<Streams>,
    key: Key,
    /// Cancelled when the stream should end.
    pub closing: CancellationToken,
    _counted: Counted,
}

impl Streams {
    pub fn new(metrics: &Metrics) -> Arc<Self> {
        let gauges = ["watch", "other", "tunnel"].map(|kind| metrics.open_streams(kind));
        Arc::new(Self { open: Mutex::default(), per_user: Counts::default(), gauges })
    }

    pub fn open(self: &Arc<Self>, call: &Call, limit_per_user: usize) -> Result<Stream, Refusal> {
        let counted = self.per_user.take(&call.account(), limit_per_user).ok_or_else(|| {
            let message =
                format!("the user already has {limit_per_user} open streams (flowControl.maxStreamsPerUser)");
            Refusal::too_many_requests(message, Duration::ZERO)
        })?;
        let kind = match call.exchange.upgrade {
            _ if call.info.verb == "watch" => Kind::Watch,
            Some(_) => Kind::Tunnel,
            None => Kind::Other,
        };
        let mut open = self.open.lock();
        if open.is_draining {
            return Err(Refusal::unavailable("the gateway is shutting down"));
        }
        open.opened += 1;
        let (key, closing) = ((kind, open.opened), CancellationToken::new());
        open.closers.insert(key, closing.clone());
        self.gauges[kind as usize].inc();
        Ok(Stream { register: self.clone(), key, closing, _counted: counted })
    }

    /// Closes every stream, spread over at most `window` so that their clients do not all come back
    /// at once, and waits until they have gone.
    pub async fn drain(&self, window: Duration) {
        let closers: Vec<CancellationToken> = {
            let mut open = self.open.lock();
            open.is_draining = true;
            open.closers.values().cloned().collect()
        };
        let pause = window.div_f64(closers.len().max(1) as f64).min(MAX_DRAIN_PAUSE);
        let mut due = tokio::time::Instant::now();
        for closer in closers {
            due += pause;
            tokio::time::sleep_until(due).await;
            closer.cancel();
        }
        while !self.open.lock().closers.is_empty() {
            tokio::time::sleep(MAX_DRAIN_PAUSE / 10).await;
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.register.open.lock().closers.remove(&self.key);
        self.register.gauges[self.key.0 as usize].dec();
    }
}
