//! A [`Spool`] gathers one recording's events into segments, and a task of its own stores them. That task outlives
//! the shell, so what an archive could not take at the time is stored once it can.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::value::to_raw_value;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::base::config::{self, OnFailure};
use crate::base::model::Refusal;
use crate::base::model::recording::{Phase, Spec, Status};
use crate::base::runtime::{Backoff, MeteredBuffer};
use crate::base::telemetry::Metrics;
use crate::gateway::archive::recordings::format::{self, Entry, Seal};
use crate::gateway::archive::{Archive, ArchiveError, recordings};
use crate::gateway::streams::Closer;

/// A segment is stored once its first event is this old, or it has `SEGMENT_BYTES`.
const SEGMENT_AGE: Duration = Duration::from_millis(400);
const SEGMENT_BYTES: usize = 1 << 20;
/// Under `Refuse` a shell waits while anything older is not stored, so a crash loses no more than this.
const MAX_UNSTORED_AGE: Duration = Duration::from_secs(1);
const MAX_OPEN_BYTES: usize = 4 << 20;
/// While all recordings together hold more than this, each may gather only `MIN_OPEN_BYTES`.
const MAX_HELD_BYTES: usize = 128 << 20;
const MIN_OPEN_BYTES: usize = 64 << 10;
/// An ended shell's recording waits this long for the archive, unless too much is held or too many are open.
const LAST_ATTEMPT: Duration = Duration::from_secs(3600);
const MAX_WAITING: i64 = 10_000;
/// The entry of a shell that never started is deleted after each of these pauses, since its write may land late.
const DELETION_PAUSES: [u64; 3] = [1, 15, 60];

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

/// All recordings under one configuration go here.
pub struct Destination {
    pub config: config::Recording,
    pub writer: String,
    pub metrics: Arc<Metrics>,
    archive: Arc<Archive>,
    heartbeat: Mutex<Weak<AbortOnDropHandle<()>>>,
}

impl Destination {
    pub fn new(config: config::Recording, archive: Arc<Archive>, metrics: Arc<Metrics>) -> Self {
        Self {
            config,
            writer: uuid::Uuid::new_v4().to_string(),
            metrics,
            archive,
            heartbeat: Mutex::default(),
        }
    }

    /// The heartbeat lasts while anyone holds the result. By it a reader tells a quiet shell from a dead gateway.
    fn heartbeat(&self) -> Arc<AbortOnDropHandle<()>> {
        let mut current = self.heartbeat.lock();
        let heartbeat = current.upgrade().unwrap_or_else(|| {
            let (archive, path) = (self.archive.clone(), format!("{}/{}", format::WRITERS, self.writer));
            Arc::new(AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    tokio::time::sleep(format::HEARTBEAT).await;
                    // The archive counts a failure, and the next segment's write reports it.
                    let _ = archive.put(&path, Bytes::new()).await;
                }
            })))
        });
        *current = Arc::downgrade(&heartbeat);
        heartbeat
    }
}

pub struct Spool {
    pub name: String,
    to: Arc<Destination>,
    started: Instant,
    entry: Entry,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// These events are in no segment yet, and the first of them came at `open_since`.
    open: Events,
    open_since: Option<Instant>,
    sealed: VecDeque<Object>,
    hash: String,
    segments: u32,
    size: u64,
    /// The archive's last answer was a failure.
    is_failing: bool,
    /// Events are being dropped.
    is_in_gap: bool,
    /// This says why the recording first failed.
    failure: Option<String>,
    is_cut: bool,
    closer: Option<Closer>,
    ended: Option<Instant>,
    is_withdrawn: bool,
}

struct Events(MeteredBuffer);

impl Default for Events {
    fn default() -> Self {
        Self(MeteredBuffer::new(&HELD_BYTES))
    }
}

#[derive(Clone)]
struct Object {
    path: String,
    bytes: Bytes,
    since: Instant,
}

fn open_limit() -> usize {
    if HELD_BYTES.load(Ordering::Relaxed) > MAX_HELD_BYTES { MIN_OPEN_BYTES } else { MAX_OPEN_BYTES }
}

impl Spool {
    /// Under `Refuse` this returns only once the entry is in the archive.
    pub async fn open(to: &Arc<Destination>, spec: &Spec) -> Result<Arc<Self>, Refusal> {
        let name = format::new_name(spec.started);
        let entry =
            Entry { spec: to_raw_value(spec).map_err(Refusal::internal)?, status: None, sha256: None };
        let (path, bytes) = (format::entry_path(&name), encoded(&entry));
        let mut state =
            State { hash: format::chained(&name, entry.spec.get().as_bytes()), ..State::default() };
        let started = Instant::now();
        let problem = match to.config.on_failure {
            OnFailure::Refuse => to.archive.put(&path, bytes).await.err(),
            OnFailure::Continue => {
                state.sealed.push_back(Object { path, bytes, since: started });
                None
            }
        };
        if let Some(error) = problem {
            tracing::error!(%error, "refusing a shell that cannot be recorded");
            to.metrics.count_recording("refused");
            // A write that got no answer may yet land.
            delete_later(to.archive.clone(), &name);
            let message = "the shell cannot be recorded, so it does not start (recording.onFailure)";
            return Err(Refusal::unavailable(message).because(error));
        }
        let spool = Arc::new(Self { name, to: to.clone(), started, entry, state: watch::Sender::new(state) });
        to.metrics.open_recordings.inc();
        tokio::spawn(spool.clone().write_out());
        Ok(spool)
    }

    /// A failure ends the shell through `closer`.
    pub fn connect(&self, closer: Closer) {
        self.state.send_modify(|state| state.closer = Some(closer));
    }

    fn refuses(&self) -> bool {
        self.to.config.on_failure == OnFailure::Refuse
    }

    /// Waits until more of the shell may pass. A shell that must end gets no further.
    pub async fn room(&self) {
        let has_room = |state: &State| {
            let oldest = state.sealed.front().map(|object| object.since);
            match self.refuses() {
                true => {
                    state.open.0.len() < open_limit()
                        && oldest.is_none_or(|it| it.elapsed() < MAX_UNSTORED_AGE)
                }
                false => state.open.0.len() < open_limit() || state.is_failing,
            }
        };
        if !has_room(&self.state.borrow()) {
            self.until(has_room).await;
        }
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        drop(self.state.subscribe().wait_for(condition).await);
    }

    pub fn push(&self, code: char, data: &str) {
        self.state.send_if_modified(|state| {
            let (was_empty, limit) = (state.open.0.is_empty(), self.to.config.max_size_mib);
            let is_too_large = state.size + state.open.0.len() as u64 >= u64::from(limit) << 20;
            let is_full = !self.refuses() && state.is_failing && state.open.0.len() >= open_limit();
            if is_too_large && !state.is_in_gap {
                let why = format!("the recording has reached {limit} MiB (recording.maxSizeMiB)");
                self.fail(state, "too_large", &why);
            }
            if self.refuses() || !(is_too_large || is_full) {
                state.is_in_gap = false;
                self.append(state, code, data);
            } else if !std::mem::replace(&mut state.is_in_gap, true) {
                state.is_cut = true;
                let why = if is_too_large { "the recording is too large" } else { "the archive was away" };
                self.append(state, 'm', &format!("not recorded: {why}"));
            }
            was_empty || state.open.0.len() >= MIN_OPEN_BYTES
        });
    }

    fn append(&self, state: &mut State, code: char, data: &str) {
        let now = Instant::now();
        let time = now - self.started;
        state.open_since.get_or_insert(now);
        state.open.0.write(|lines| {
            write!(lines, "[{}.{:06},\"{code}\",", time.as_secs(), time.subsec_micros())?;
            serde_json::to_writer(&mut *lines, data)?;
            writeln!(lines, "]")
        });
    }

    /// Ends the shell, whatever `onFailure` says, since nothing more of it can be read.
    pub fn malformed(&self, why: &str) {
        self.state.send_modify(|state| {
            self.note_failure(state, "malformed", why);
            state.closer.iter().for_each(|closer| closer.fail(Refusal::bad_request(why)));
        });
    }

    fn fail(&self, state: &mut State, label: &'static str, why: &str) {
        self.note_failure(state, label, why);
        if let Some(closer) = state.closer.as_ref().filter(|_| self.refuses()) {
            closer.fail(Refusal::unavailable(format_args!("the shell cannot be recorded any more: {why}")));
        }
    }

    fn note_failure(&self, state: &mut State, label: &'static str, why: &str) {
        if state.failure.is_none() {
            tracing::warn!(recording = self.name, why, "a recording has failed");
            self.to.metrics.count_recording(label);
            state.failure = Some(why.to_owned());
        }
    }

    fn seal(&self, state: &mut State) {
        let Some(since) = state.open_since.take() else { return };
        state.hash = format::chained(&state.hash, &state.open.0);
        state.segments += 1;
        let seal = Seal { segment: state.segments, sha256: state.hash.clone() };
        state.open.0.write(|lines| writeln!(lines, "{}", serde_json::to_string(&seal)?));
        state.size += state.open.0.len() as u64;
        let path = format::segments_path(&self.name, seal.segment, seal.segment);
        state.sealed.push_back(Object { path, bytes: state.open.0.take(), since });
    }

    /// Ends the recording with `markers`, which no limit drops, and returns the chain's last hash.
    pub fn finish(&self, mut status: Status, markers: &[String]) -> String {
        let mut sha256 = String::new();
        self.state.send_modify(|state| {
            markers.iter().for_each(|marker| self.append(state, 'm', marker));
            self.seal(state);
            match &state.failure {
                Some(why) if state.is_cut => status.message = format!("a part is missing, as {why}"),
                Some(_) => {}
                None => self.to.metrics.count_recording("complete"),
            }
            let phase = if state.is_cut { Phase::Cut } else { Phase::Complete };
            let (segments, size, ended) = (state.segments, state.size, Some(Timestamp::now()));
            let status = to_raw_value(&Status { phase, ended, segments, size, ..status }).unwrap_or_default();
            sha256 = format::chained(&state.hash, status.get().as_bytes());
            let entry =
                Entry { spec: self.entry.spec.clone(), status: Some(status), sha256: Some(sha256.clone()) };
            let (path, since) = (format::entry_path(&self.name), Instant::now());
            state.sealed.push_back(Object { path, bytes: encoded(&entry), since });
            (state.ended, state.closer) = (Some(since), None);
        });
        sha256
    }

    /// Takes back the entry of a shell that never started.
    pub fn withdraw(&self) {
        self.state.send_modify(|state| (state.ended, state.is_withdrawn) = (Some(Instant::now()), true));
    }

    async fn write_out(self: Arc<Self>) {
        let (Destination { archive, metrics, .. }, heartbeat) = (&*self.to, self.to.heartbeat());
        let mut outcome = Ok(());
        while let Some(object) = self.next_object().await.filter(|_| outcome.is_ok()) {
            // The write is boxed, since an idle shell would otherwise wait with room for it.
            outcome = Box::pin(self.store(object)).await;
            self.state.send_modify(|state| drop(state.sealed.pop_front()));
        }
        let (is_withdrawn, segments) = {
            let state = self.state.borrow();
            (state.is_withdrawn, state.segments)
        };
        if is_withdrawn && Box::pin(archive.delete(&format::entry_path(&self.name))).await.is_err() {
            delete_later(archive.clone(), &self.name);
        }
        drop(heartbeat);
        metrics.open_recordings.dec();
        match outcome {
            Ok(()) if segments > 1 => {
                if let Err(error) = Box::pin(recordings::join(archive, &self.name)).await {
                    tracing::warn!(recording = self.name, %error, "a recording stays in many small objects");
                }
            }
            Err(error) if !is_withdrawn => {
                tracing::error!(recording = self.name, %error, "the end of a recording is lost");
                metrics.count_recording("lost");
            }
            _ => {}
        }
    }

    /// Returns `None` once all is stored.
    async fn next_object(&self) -> Option<Object> {
        let is_due = |state: &State| state.ended.is_some() || !state.sealed.is_empty();
        self.until(|state| is_due(state) || state.open_since.is_some()).await;
        let since = self.state.borrow().open_since.unwrap_or_else(Instant::now);
        let is_large = |state: &State| is_due(state) || state.open.0.len() >= SEGMENT_BYTES.min(open_limit());
        let _ = timeout_at(since + SEGMENT_AGE, self.until(is_large)).await;
        if self.state.borrow().sealed.is_empty() {
            self.state.send_modify(|state| self.seal(state));
        }
        self.state.borrow().sealed.front().cloned()
    }

    async fn store(&self, object: Object) -> Result<(), ArchiveError> {
        let mut backoff = Backoff::default();
        while let Err(error) = self.to.archive.put(&object.path, object.bytes.clone()).await {
            if !self.state.borrow().is_failing {
                tracing::error!(recording = self.name, %error, "cannot store a recording");
            }
            self.state.send_modify(|state| {
                state.is_failing = true;
                self.fail(state, "failed", "the archive cannot be written");
            });
            let is_crowded =
                open_limit() < MAX_OPEN_BYTES || self.to.metrics.open_recordings.get() > MAX_WAITING;
            let is_overdue = |ended: Instant| is_crowded || ended.elapsed() > LAST_ATTEMPT;
            let gives_up = |state: &State| state.is_withdrawn || state.ended.is_some_and(is_overdue);
            if gives_up(&self.state.borrow()) {
                return Err(error);
            }
            backoff.wait().await;
        }
        self.state.send_modify(|state| state.is_failing = false);
        Ok(())
    }
}

fn delete_later(archive: Arc<Archive>, name: &str) {
    let path = format::entry_path(name);
    tokio::spawn(async move {
        for seconds in DELETION_PAUSES {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            // The archive counts a failure.
            let _ = archive.delete(&path).await;
        }
    });
}

fn encoded(entry: &Entry) -> Bytes {
    serde_json::to_vec(entry).unwrap_or_default().into()
}
