//! A [`Session`] is one open recording, as the forwarder sees it. It ends when it is dropped, however that comes.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::shell::{Options, Shell};
use super::spool::Spool;
use super::wire::{self, Malformed};
use crate::base::model::recording::Status;
use crate::base::model::{Record, Refusal, UpgradeProtocol};
use crate::gateway::streams::Closer;

const NAME_ANNOTATION: &str = "recording";
/// A client that sends nothing is taken to be listening after this long.
const CLIENT_START: Duration = Duration::from_millis(250);

pub struct Session {
    spool: Arc<Spool>,
    record: Arc<Record>,
    /// An entry without content has none.
    options: Option<Options>,
    shell: Option<Mutex<Shell>>,
    /// This is why the gateway gave up on a request that may have taken effect.
    doubt: String,
    is_withdrawn: bool,
    client_spoke: Notify,
}

impl Session {
    pub(super) fn new(spool: Arc<Spool>, record: Arc<Record>, options: Option<Options>) -> Self {
        record.annotate(NAME_ANNOTATION, spool.name.clone());
        Self {
            spool,
            record,
            options,
            shell: None,
            doubt: String::new(),
            is_withdrawn: false,
            client_spoke: Notify::new(),
        }
    }

    /// Leaves no trace in the archive of a request that did nothing.
    pub fn withdraw(mut self) {
        self.is_withdrawn = true;
    }

    /// Ends the session of a request that got no reply.
    pub fn abandon(mut self, refusal: &Refusal) {
        // A stream that was closed while it waited for the upstream may have begun there.
        let was_not_sent = refusal.is_doubt() || !refusal.code().is_server_error();
        self.is_withdrawn = was_not_sent && self.record.closure.get().is_none();
        self.doubt = refusal.to_string();
    }

    /// Starts reading the tunnel, in the protocol that the upstream's reply names.
    pub fn connect(
        &mut self,
        protocol: UpgradeProtocol,
        reply: &HeaderMap,
        closer: &Closer,
    ) -> Result<(), Refusal> {
        let Some(options) = self.options else { return Ok(()) };
        let Some(subprotocol) = wire::negotiated(protocol, reply) else {
            "the upstream chose a protocol that cannot be recorded".clone_into(&mut self.doubt);
            return Err(Refusal::bad_gateway(&self.doubt));
        };
        self.spool.connect(closer.clone());
        self.shell = Some(Mutex::new(Shell::new(options, protocol, subprotocol)));
        Ok(())
    }

    pub fn has_content(&self) -> bool {
        self.shell.is_some()
    }

    /// Waits while the archive lags behind the shell.
    pub async fn room(&self) {
        self.spool.room().await;
    }

    /// Records what the client sent. With `None`, the bytes must not pass, and the stream has been told to end.
    pub fn read_client(&self, bytes: &[u8]) -> Option<()> {
        self.client_spoke.notify_one();
        let outcome = self.shell.as_ref()?.lock().read_client(bytes, &self.spool);
        outcome.map_err(|fault| self.malformed("client", &fault)).ok()
    }

    /// Records what the upstream sent, and returns how much of it may pass.
    pub fn read_upstream(&self, bytes: &[u8], is_closing: bool) -> Option<usize> {
        let outcome = self.shell.as_ref()?.lock().read_upstream(bytes, is_closing, &self.spool);
        outcome.map_err(|fault| self.malformed("upstream", &fault)).ok()
    }

    fn malformed(&self, side: &str, fault: &Malformed) {
        self.spool.malformed(&format!("the {side} sent a malformed frame: {fault}"));
    }

    /// kubectl reads its websocket a moment before it has anywhere to put what comes, and would drop the notice.
    pub async fn until_notice_is_heard(&self) {
        if self.shell.as_ref().is_some_and(|shell| shell.lock().owes_notice) {
            let _ = tokio::time::timeout(CLIENT_START, self.client_spoke.notified()).await;
        }
    }

    /// Returns, once and as soon as it can be sent, the frame that tells a terminal that it is recorded.
    pub fn notice(&self) -> Option<Vec<u8>> {
        self.shell.as_ref()?.lock().notice(&self.spool.name)
    }

    pub fn close_message(&self, refusal: &Refusal) -> Option<Vec<u8>> {
        self.shell.as_ref()?.lock().close_message(refusal)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_withdrawn {
            self.record.annotations.lock().retain(|(key, _)| *key != NAME_ANNOTATION);
            return self.spool.withdraw();
        }
        let unread =
            || (Status { message: std::mem::take(&mut self.doubt), ..Status::default() }, Vec::new());
        let (mut status, markers) =
            self.shell.take().map_or_else(unread, |it| it.into_inner().finish(&self.spool));
        if let Some(closure) = self.record.closure.get() {
            status.message.clone_from(&closure.cause);
        }
        // Whoever can write to the archive can forge a whole chain, but not this copy of its end.
        self.record.annotate("recording-sha256", self.spool.finish(status, &markers));
    }
}
