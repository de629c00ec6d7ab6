//! A watch of one of the gateway's own resources lists it whenever it may have changed, and sends the
//! difference. It is a stream like any other: limited, listed and revoked.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::StatusCode;
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::form::Form;
use super::json_reply;
use super::resource::{ResourceRequest, Served};
use super::selection::Selection;
use super::snapshot::{History, Item, Snapshot};
use crate::base::model::{Body, Outcome, Refusal, Validity, query};
use crate::gateway::forward::Forwarder;
use crate::gateway::stages::admit::Admitted;
use crate::gateway::stages::websocket::Handshake;
use crate::gateway::streams::Closer;

const MAX_TIMEOUT_SECONDS: u64 = 86_400;
/// A watch rests this many times as long as its last list took, so that it costs 5% of a core at most.
const REST_FACTOR: u32 = 20;
/// The shortest rest takes in many changes at once.
const MIN_REST: Duration = Duration::from_millis(200);
const MAX_REST: Duration = Duration::from_secs(60);
/// A resource that has no witnesses is listed this often.
const POLL: Duration = Duration::from_secs(2);
/// Any other is listed this often too, since no witness reports an expiry or a webhook's new answer.
const REFRESH: Duration = Duration::from_secs(10);

struct Watch {
    served: Arc<Served>,
    request: ResourceRequest,
    history: History,
    form: Form,
    /// The client has seen the list of this version, or with `None` nothing.
    since: Option<String>,
    wants_bookmarks: bool,
    /// The client waits for a bookmark that ends the initial events.
    is_streaming_list: bool,
    lines: mpsc::Sender<Bytes>,
}

pub fn open(
    served: Arc<Served>,
    mut admitted: Admitted,
    history: History,
    replaced: CancellationToken,
    forwarder: &Forwarder,
) -> Outcome {
    let handshake = Handshake::take(&mut admitted)?;
    let (request, http) = (ResourceRequest::of(&admitted), &admitted.exchange.http);
    Selection::new(served.resource.description(), &request.info)?;
    let option = |key| query::first(http.uri().query().unwrap_or_default(), key).unwrap_or_default();
    let is_on = |key| query::flag(&request.query, key);
    let seconds = option("timeoutSeconds").parse::<u64>().ok().filter(|seconds| *seconds > 0);
    let (is_streaming_list, version) = (is_on("sendInitialEvents"), option("resourceVersion"));
    let wants_bookmarks = is_on("allowWatchBookmarks");
    let (lines, mut received) = mpsc::channel(1);
    let mut watch = Watch {
        served,
        request,
        history,
        form: Form::asked_in(http.headers()),
        since: (!is_streaming_list && !matches!(&*version, "" | "0")).then(|| version.into_owned()),
        wants_bookmarks,
        is_streaming_list,
        lines,
    };
    let response = forwarder.relay_own_watch(admitted, |closer| {
        let source = AbortOnDropHandle::new(tokio::spawn(async move {
            let timeout = seconds.map(|seconds| sleep(Duration::from_secs(seconds.min(MAX_TIMEOUT_SECONDS))));
            let refusal = tokio::select! {
                biased;
                // The client opens it again, and is then served under the new configuration.
                () = replaced.cancelled() => return,
                Err(refusal) = watch.follow(&closer) => refusal,
                Some(()) = OptionFuture::from(timeout) => return,
            };
            let _ = watch.send("ERROR", refusal.to_status()).await;
        }));
        let lines = futures_util::stream::poll_fn(move |cx| {
            let _ = &source;
            received.poll_recv(cx).map(|line| line.map(Frame::data).map(Ok::<_, Infallible>))
        });
        json_reply(StatusCode::OK, &Value::Null).map(|_| Body::boxed(StreamBody::new(lines)))
    })?;
    Ok(match handshake {
        Some(handshake) => handshake.serve(response),
        None => response,
    })
}

impl Watch {
    async fn follow(&mut self, closer: &Closer) -> Result<Infallible, Refusal> {
        let served = self.served.clone();
        let mut shown: Option<Arc<Snapshot>> = None;
        loop {
            let permit = served.watch_lists.acquire().await;
            let (mut changes, began, witnesses) =
                (Validity::default(), Instant::now(), served.resource.witnesses());
            let patience = if witnesses.is_empty() { POLL } else { REFRESH };
            witnesses
                .into_iter()
                .chain([closer.subject_witness()])
                .for_each(|witness| changes.rests_on(witness));
            self.request.subject = closer.subject();
            let current = Snapshot::take(served.resource.as_ref(), &self.request).await?;
            let rest = (began.elapsed() * REST_FACTOR).clamp(MIN_REST, MAX_REST);
            drop(permit);

            if let Some(version) = self.since.take() {
                let known = if version == current.version {
                    Some(current.clone())
                } else {
                    self.history.find(&self.request, &version)
                };
                shown = Some(known.ok_or_else(|| Refusal::expired("too old resource version; list again"))?);
            }
            if self.wants_bookmarks {
                self.history.keep(&self.request, &current);
            }
            if shown.as_ref().is_none_or(|shown| shown.version != current.version) {
                self.send_difference(shown.as_ref().map_or(&[], |shown| &shown.items), &current).await?;
                shown = Some(current);
            }
            sleep(rest).await;
            let _ = timeout(patience, changes.disturbed()).await;
        }
    }

    async fn send_difference(&mut self, old: &[Item], new: &Snapshot) -> Result<(), Refusal> {
        let description = self.served.resource.description();
        let mut gone: HashMap<&str, &Item> = old.iter().map(|item| (item.name.as_str(), item)).collect();
        for item in &new.items {
            let kind = match gone.remove(item.name.as_str()) {
                None => "ADDED",
                Some(before) if before.text != item.text => "MODIFIED",
                Some(_) => continue,
            };
            self.send(kind, self.form.one(description, item.object())).await?;
        }
        for item in old.iter().filter(|item| gone.contains_key(item.name.as_str())) {
            self.send("DELETED", self.form.one(description, item.object())).await?;
        }
        // Only a list's version can be resumed from, and only a bookmark can carry one.
        let mut metadata = json!({"resourceVersion": new.version});
        if std::mem::take(&mut self.is_streaming_list) {
            metadata["annotations"]["k8s.io/initial-events-end"] = "true".into();
        } else if !self.wants_bookmarks {
            return Ok(());
        }
        self.send("BOOKMARK", self.form.one(description, description.object(metadata, json!({})))).await
    }

    async fn send(&self, kind: &str, object: Value) -> Result<(), Refusal> {
        let line = format!("{}\n", json!({"type": kind, "object": object}));
        self.lines.send(line.into()).await.map_err(Refusal::internal)
    }
}
