//! A [`Closer`] is the handle by which an open stream is described and ended.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::authorizer::StreamRequest;
use crate::base::model::{Closure, Record, Refusal, User, Witness};
use crate::base::telemetry::Metrics;

/// Whatever a client wrote is cut to this many characters in a list.
const MAX_SHOWN: usize = 300;

#[derive(Clone)]
pub struct Closer {
    /// This is cancelled when the stream should end.
    pub closing: CancellationToken,
    pub(super) request: Arc<StreamRequest>,
    pub(super) metrics: Arc<Metrics>,
}

/// The `streams` API shows this of an open stream.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// A stream is named by its `Audit-ID`.
    pub name: String,
    pub opened: Timestamp,
    pub replica: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub user: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acting_as: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub credential: String,
    pub credential_id: String,
    pub source: IpAddr,
    pub verb: String,
    pub api_group: String,
    /// This includes any subresource, as in `pods/exec`.
    pub resource: String,
    pub namespace: String,
    pub object: String,
}

impl Closer {
    /// Ends the stream as one that its client may simply open again.
    pub fn close(&self, why: &str) {
        self.end(Closure { cause: why.to_owned(), refusal: None });
    }

    /// Ends a stream that cannot go on, and tells its client why.
    pub fn fail(&self, refusal: Refusal) {
        self.end(Closure { cause: format!("{:.1000}", refusal.to_string()), refusal: Some(refusal) });
    }

    /// Ends a stream that is no longer allowed, and tells its client why.
    pub fn revoke(&self, refusal: Refusal) {
        let cause =
            format!("revoked: {:.1000}", refusal.cause().map_or_else(|| refusal.to_string(), str::to_owned));
        let StreamRequest { record, caller, .. } = &*self.request;
        let (cluster, code) = (record.cluster.as_deref(), refusal.code().as_u16());
        tracing::info!(id = record.id(), cluster, user = caller.user.name, cause, "ending a stream");
        if self.end(Closure { cause, refusal: Some(refusal) }) {
            self.metrics.count_revocation(code);
        }
    }

    /// Returns what the client must be told, once the stream has been revoked.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.request.record.closure.get()?.refusal.as_ref()
    }

    pub fn record(&self) -> &Record {
        &self.request.record
    }

    /// Returns a witness that breaks when the caller changes. Take it before reading [`Self::subject`].
    pub fn subject_witness(&self) -> Witness {
        self.request.current_caller.witness()
    }

    /// Returns the user whom policy judges, with the groups that they have now.
    pub fn subject(&self) -> User {
        self.request.subject(&self.request.current_caller.get().user).clone()
    }

    /// The first cause is the one that counts.
    fn end(&self, mut closure: Closure) -> bool {
        closure.refusal = closure.refusal.map(|refusal| refusal.answering(&self.request.info));
        let is_first = self.request.record.closure.set(closure).is_ok();
        self.closing.cancel();
        is_first
    }

    pub(super) fn summary(&self, replica: &str) -> Summary {
        let StreamRequest { record, caller, info, .. } = &*self.request;
        let shown = |text: &str| format!("{text:.MAX_SHOWN$}");
        let resource =
            if info.is_resource_request { info.full_resource() } else { info.path.as_str().into() };
        let opened = Timestamp::now() - record.received.elapsed();
        Summary {
            name: record.id().to_owned(),
            opened: Timestamp::from_second(opened.as_second()).unwrap_or(opened),
            replica: replica.to_owned(),
            cluster: record.cluster.as_deref().map(str::to_owned),
            user: shown(&caller.user.name),
            acting_as: record.impersonated.get().map(|user| shown(&user.name)),
            agent: caller.user.agent().map(shown),
            credential: format!("{:?}", caller.kind),
            credential_id: shown(&caller.credential_id),
            source: record.source,
            verb: shown(&info.verb),
            api_group: shown(&info.api_group),
            resource: shown(&resource),
            namespace: shown(&info.namespace),
            object: shown(&info.name),
        }
    }
}
