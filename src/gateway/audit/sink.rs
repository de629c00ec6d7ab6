//! A [`Sink`] is a bounded queue in front of one [`Output`], with a task that writes it out in batches.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::output::{Batching, Output};
use crate::base::config::{self, WhenFull};
use crate::base::runtime::{Backoff, Setup};
use crate::base::telemetry::AuditMetrics;

/// This applies besides `audit.queueSize`, since an event with bodies can be a thousand times a plain one.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// After its gateway is gone, a sink that keeps failing gives up.
const LAST_ATTEMPTS: usize = 10;

/// This is one for the process, since the sinks of replaced configurations must hear of the exit too.
static EXITING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Makes every sink write its events at once from now on, since the process is about to exit.
pub fn stop_gathering() {
    EXITING.cancel();
}

pub struct Sink {
    pub is_archive: bool,
    /// `backlog` bounds this channel, and lets requests that are already in flight finish their record.
    events: mpsc::UnboundedSender<Bytes>,
    backlog: Arc<Backlog>,
    when_full: WhenFull,
}

struct Backlog {
    capacity: usize,
    events: AtomicUsize,
    bytes: AtomicUsize,
    shrunk: Notify,
    metrics: AuditMetrics,
}

impl Sink {
    pub fn new(output: Output, config: &config::Audit, setup: &mut Setup) -> Self {
        let (events, queue) = mpsc::unbounded_channel();
        let metrics = setup.metrics.audit(output.name());
        let backlog = Arc::new(Backlog {
            capacity: config.queue_size,
            events: 0.into(),
            bytes: 0.into(),
            shrunk: Notify::new(),
            metrics,
        });
        let is_archive = matches!(output, Output::Archive(_));
        let writer = write_out(queue, output, backlog.clone());
        // The writer is detached, since streams opened before a reload end, and are recorded, long after it.
        setup.job(async { drop(tokio::spawn(writer)) });
        Self { is_archive, events, backlog, when_full: config.when_full }
    }

    /// Waits, without limit, until a new request's events may be queued.
    pub async fn room(&self) {
        loop {
            let shrunk = self.backlog.shrunk.notified();
            if self.when_full == WhenFull::Drop || !self.backlog.is_full() {
                return;
            }
            shrunk.await;
        }
    }

    pub fn push(&self, event: Bytes) {
        let backlog = &self.backlog;
        if self.when_full == WhenFull::Drop && backlog.is_full() {
            backlog.metrics.dropped.inc();
            return;
        }
        backlog.events.fetch_add(1, Ordering::Relaxed);
        backlog.bytes.fetch_add(event.len(), Ordering::Relaxed);
        backlog.metrics.queued.inc();
        if let Err(unsent) = self.events.send(event) {
            backlog.settle(&[unsent.0], false);
        }
    }
}

impl Backlog {
    fn is_full(&self) -> bool {
        self.events.load(Ordering::Relaxed) >= self.capacity
            || self.bytes.load(Ordering::Relaxed) >= MAX_QUEUED_BYTES
    }

    fn settle(&self, batch: &[Bytes], was_written: bool) {
        self.events.fetch_sub(batch.len(), Ordering::Relaxed);
        self.bytes.fetch_sub(batch.iter().map(Bytes::len).sum(), Ordering::Relaxed);
        self.metrics.queued.dec_by(batch.len() as i64);
        if was_written { &self.metrics.written } else { &self.metrics.dropped }.inc_by(batch.len() as u64);
        self.shrunk.notify_waiters();
    }
}

/// Adds to `events` until the queue is closed or a quarter full. The rest of the queue is for the events that
/// come while the batch is written.
async fn gather(
    queue: &mut mpsc::UnboundedReceiver<Bytes>,
    events: &mut Vec<Bytes>,
    batching: &Batching,
    backlog: &Backlog,
) {
    let enough = batching.max_events.min(backlog.capacity / 4);
    while events.len() < enough && backlog.bytes.load(Ordering::Relaxed) < batching.max_bytes / 2 {
        let room = batching.max_events - events.len();
        if queue.recv_many(events, room).await == 0 {
            return;
        }
    }
}

async fn write_out(mut queue: mpsc::UnboundedReceiver<Bytes>, output: Output, backlog: Arc<Backlog>) {
    let mut events = Vec::new();
    let mut last_attempts = 0..LAST_ATTEMPTS;
    let batching = output.batching();
    while queue.recv_many(&mut events, batching.max_events).await > 0 {
        if !batching.wait.is_zero() {
            let gathered = gather(&mut queue, &mut events, &batching, &backlog);
            EXITING.run_until_cancelled(tokio::time::timeout(batching.wait, gathered)).await;
        }
        let mut batches = vec![events.as_slice()];
        let (mut backoff, mut last_cause) = (Backoff::default(), String::new());
        while let Some(batch) = batches.pop() {
            let is_too_large =
                batch.len() > 1 && batch.iter().map(Bytes::len).sum::<usize>() > batching.max_bytes;
            if !is_too_large {
                let Err(failure) = output.write(batch).await else {
                    backlog.settle(batch, true);
                    continue;
                };
                if failure.cause != last_cause {
                    tracing::error!(sink = output.name(), cause = failure.cause, "cannot write audit events");
                    last_cause = failure.cause;
                }
                if (failure.is_permanent && batch.len() == 1)
                    || (queue.is_closed() && last_attempts.next().is_none())
                {
                    backlog.settle(batch, false);
                    continue;
                }
                if !failure.is_permanent {
                    backoff.wait().await;
                    batches.push(batch);
                    continue;
                }
            }
            // The batch is halved, so that one event that cannot be sent takes no other with it.
            let (earlier, later) = batch.split_at(batch.len() / 2);
            batches.extend([later, earlier]);
        }
        events.clear();
    }
}
