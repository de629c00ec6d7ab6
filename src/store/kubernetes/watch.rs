//! A watch of the entries that fails soon after it stops being complete. It also deletes those that
//! expire, which the API server does not do.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Kubernetes;
use super::entry::StoreEntry;
use crate::cluster::Change as Event;
use crate::model::unix_now;
use crate::runtime::Freshness;
use crate::store::StoreError;
use crate::store::raw::{Change, Changes, Kind};

const BACKLOG: usize = 4096;
const START_TIMEOUT: Duration = Duration::from_secs(120);
const HEALTH_POLL: Duration = Duration::from_millis(50);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Of each replica. An expired entry is invisible meanwhile.
const REMOVALS_PER_SWEEP: usize = 100;

#[derive(Default)]
struct State {
    has_listed: bool,
    /// Why changes have been lost.
    fault: Option<&'static str>,
    /// The name of each entry that expires, by when and by UID.
    expiring: BTreeMap<(i64, String), String>,
}

impl State {
    fn note(&mut self, entry: &StoreEntry, exists: bool) {
        let Some(key) = entry.spec.expires.map(|second| (second, entry.metadata.uid.clone())) else { return };
        if exists {
            self.expiring.insert(key, entry.metadata.name.clone())
        } else {
            self.expiring.remove(&key)
        };
    }

    fn take(&mut self, event: Event<StoreEntry>, changes: &mpsc::Sender<Change>) {
        let (entry, exists) = match event {
            Event::Reset(all) => {
                if std::mem::replace(&mut self.has_listed, true) {
                    self.fault = Some("its watch could not be resumed");
                }
                return all.iter().for_each(|entry| self.note(entry, true));
            }
            Event::Put(entry) => (entry, true),
            Event::Delete(entry) => (entry, false),
        };
        self.note(&entry, exists);
        if let Some(kind) = Kind::WATCHED.into_iter().find(|kind| entry.is_of(*kind)) {
            let value = (exists && entry.is_live(kind)).then(|| entry.value());
            if changes.try_send(Change { kind, name: entry.spec.name, value }).is_err() {
                self.fault = Some("its watch fell behind");
            }
        }
    }
}

pub async fn start(store: Kubernetes) -> Result<Changes, StoreError> {
    let (state, freshness) = (Arc::<Mutex<State>>::default(), Freshness::new("storeentries", Duration::ZERO));
    let ((sender, mut receiver), fed) = (mpsc::channel(BACKLOG), state.clone());
    let follow = store
        .api
        .follow(&store.collection, "", freshness.clone(), move |event| fed.lock().take(event, &sender));
    let follower = AbortOnDropHandle::new(tokio::spawn(follow));
    let deadline = Instant::now() + START_TIMEOUT;
    while freshness.age().is_none() {
        if let Some(cause) =
            freshness.cause().or((Instant::now() > deadline).then(|| "its list is too slow".to_owned()))
        {
            return Err(StoreError::Unavailable(format!("{}: {cause}", store.collection)));
        }
        sleep(HEALTH_POLL).await;
    }
    let sweeper = AbortOnDropHandle::new(tokio::spawn(sweep(store, state.clone())));
    let broken = async move {
        let _tasks = (follower, sweeper);
        loop {
            let fault = state.lock().fault.map(str::to_owned);
            if let Some(cause) = fault.or(freshness.cause()) {
                return Err(StoreError::Unavailable(cause));
            }
            sleep(HEALTH_POLL).await;
        }
    };
    Ok(stream::select(stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok), stream::once(broken))
        .boxed())
}

async fn sweep(store: Kubernetes, state: Arc<Mutex<State>>) -> Infallible {
    loop {
        sleep(SWEEP_INTERVAL).await;
        for _ in 0..REMOVALS_PER_SWEEP {
            let first =
                state.lock().expiring.first_key_value().map(|(key, name)| (key.clone(), name.clone()));
            let Some((key, name)) = first.filter(|((second, _), _)| *second <= unix_now()) else { break };
            if let Err(error) = store.remove(&name, &key.1).await {
                tracing::debug!(%error, "an expired entry is not removed yet");
                break;
            }
            state.lock().expiring.remove(&key);
        }
    }
}
