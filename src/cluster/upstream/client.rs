//! A [`Client`] sends requests with one credential to the least loaded server, and retries where it is safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::checks::{CHECK_TIMEOUT, LONGEST_START};
use super::credential::Credential;
use super::pool::{Lease, Pool};
use super::replay::{COPY_BUDGET, Replay};
use super::server::Load;
use super::{Head, Reply, UpstreamError, UpstreamServer};
use crate::base::model::Body;
use crate::base::model::worker::PerWorker;
use crate::base::runtime::Watched;
use crate::base::telemetry::Metrics;

/// A request gets this many attempts beyond one per server, as it can meet several GOAWAYs in a row.
const SPARE_ATTEMPTS: usize = 4;
const IDLE_SWEEP_INTERVAL: Duration = Duration::from_secs(30);
const MAX_PROBE_BODY: usize = 64 << 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// In a fleet the checks add up. A further cluster's only server needs fewer, as no choice rests on them.
const RELAXED_CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// While requests wait for a server that is down, it is checked this often.
const RECHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Unanswered checks for this long end the connections that have no ping of their own.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// These flags say which connection a request needs, and whether it may be retried.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery {
    /// The request is long-running, and stays off the connections of short requests.
    pub stream: bool,
    /// The request switches protocols, on a connection of its own.
    pub upgrade: bool,
    /// Running the request twice does no harm.
    pub repeatable: bool,
    /// The reply is an API server's own, so what it says about that server can be believed.
    pub from_api_server: bool,
    /// The reply does not count as started before its first 64 KiB have come.
    pub read_ahead: bool,
    /// A refusal in the reply is believed, so it must not come from an API server that is still starting.
    pub needs_ready: bool,
}

impl Delivery {
    pub const READ: Self = Self {
        stream: false,
        upgrade: false,
        repeatable: true,
        from_api_server: false,
        read_ahead: false,
        needs_ready: false,
    };
}

pub struct Client {
    servers: Arc<[Arc<UpstreamServer>]>,
    /// Each server has two pools, the first for short requests and the second for streams.
    pools: PerWorker<Vec<[Arc<Pool>; 2]>>,
    credential: Arc<Watched<Credential>>,
    http1_only: bool,
    /// This counter rotates, so that equally loaded servers take turns.
    turn: AtomicUsize,
    copy_budget: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Client {
    pub fn new(
        servers: Arc<[Arc<UpstreamServer>]>,
        credential: Arc<Watched<Credential>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            pools: PerWorker::default(),
            servers,
            credential,
            http1_only: false,
            turn: AtomicUsize::new(0),
            copy_budget: Arc::new(Semaphore::new(COPY_BUDGET)),
            metrics,
        }
    }

    pub fn http1_only(self) -> Self {
        Self { http1_only: true, ..self }
    }

    pub fn server(&self, name: &str) -> Option<Arc<UpstreamServer>> {
        self.servers.iter().find(|server| server.name == name).cloned()
    }

    pub fn has_server_up(&self) -> bool {
        self.servers.iter().any(|server| !server.is_down())
    }

    /// Sends `request` to one of the servers, whatever host its URI names. The caller must set a timeout.
    pub async fn send(
        &self,
        request: Request<Body>,
        delivery: Delivery,
    ) -> Result<Response<Reply>, UpstreamError> {
        let (head, body) = request.into_parts();
        let head = Head { method: &head.method, uri: &head.uri, headers: &head.headers, added: &[] };
        self.send_parts(&head, body, delivery).await
    }

    /// Sends a request from a borrowed [`Head`], whose headers are put together only as it goes out.
    pub async fn send_parts(
        &self,
        head: &Head<'_>,
        body: Body,
        delivery: Delivery,
    ) -> Result<Response<Reply>, UpstreamError> {
        let replay = Replay::new(body, &self.copy_budget);
        let mut failed: Vec<(usize, UpstreamError)> = Vec::new();
        while failed.len() < self.servers.len() + SPARE_ATTEMPTS
            && let Some(index) = self.pick(delivery.stream, &failed)
            && let Some(body) = replay.attempt()
        {
            if let Some((_, error)) = failed.last() {
                tracing::debug!(%error, "sending again");
                self.metrics.count_retry(error.label());
            }
            let error = match self.attempt(index, head, body, delivery).await {
                Ok(response) => return Ok(response),
                Err(error) => replay.failure().map_or(error, UpstreamError::RequestBody),
            };
            if matches!(error, UpstreamError::Unreachable { .. }) {
                self.servers[index].eject(&error);
            }
            if error.may_have_run() && !delivery.repeatable {
                return Err(error);
            }
            failed.push((index, error));
        }
        let none = || UpstreamError::unreachable("the upstream", "no server is configured");
        Err(failed.pop().map_or_else(none, |(_, error)| error))
    }

    /// Picks the next server to try. One that is down is the last resort, as it may be unwell and still serve.
    fn pick(&self, stream: bool, failed: &[(usize, UpstreamError)]) -> Option<usize> {
        let count = self.servers.len();
        let first = if count > 1 { self.turn.fetch_add(1, Ordering::Relaxed) % count } else { 0 };
        let failures = |index: usize| failed.iter().filter(move |(tried, _)| *tried == index);
        (first..count)
            .chain(0..first)
            .filter(|index| !failures(*index).any(|(_, error)| error.is_connect_failure()))
            .min_by_key(|index| {
                let server = &self.servers[*index];
                (server.is_down(), failures(*index).count(), !server.is_up(), server.load(stream))
            })
    }

    async fn attempt(
        &self,
        index: usize,
        head: &Head<'_>,
        body: Body,
        delivery: Delivery,
    ) -> Result<Response<Reply>, UpstreamError> {
        let load = Load::new(&self.servers[index], delivery.stream);
        let server = &self.servers[index];
        let credential = Arc::clone(&self.credential.get());
        let mut lease = if delivery.upgrade {
            Lease::single_use(server, &credential).await?
        } else {
            let pools =
                self.pools.get_or(|| self.servers.iter().map(|_| [false, true].map(Pool::new)).collect());
            pools[index][usize::from(delivery.stream)].lease(server, &credential, self.http1_only).await?
        };
        if delivery.needs_ready
            && !server.checks.have_vouched_for(lease.stamp)
            && !Box::pin(server.checks.vouch_for(lease.stamp)).await
        {
            return Err(UpstreamError::NotReady { server: server.name.clone() });
        }

        let sent = lease.send(
            server,
            server.endpoint.target(head.target())?,
            head.request(credential.authorization.as_ref()),
            body,
        );
        let mut response = sent.await?.map(|body| Reply::new(body, load, lease));
        if delivery.read_ahead {
            let read = response.body_mut().read_ahead().await;
            read.map_err(|error| UpstreamError::of_exchange(&server.name, error, false))?;
        }
        if delivery.from_api_server
            && Reply::asks_to_retry(&response)
            && Box::pin(response.body_mut().says_shutting_down()).await
        {
            // Not ejected: it may only be relaying the words of an aggregated server.
            return Err(UpstreamError::of_exchange(&server.name, "it is shutting down", true));
        }
        Ok(response)
    }

    /// Polls one server's `/readyz` for ever. Other kinds of API may lack it, so only a 5xx fails them.
    pub(super) async fn check_health(self: Arc<Self>, index: usize, is_api_server: bool, is_member: bool) {
        let server = &self.servers[index];
        let (mut last_heard, mut demands) = (Instant::now(), server.checks.demands());
        let mut connection = (u64::MAX, Instant::now());
        loop {
            demands.mark_unchanged();
            let number = server.checks.begin();
            let answer = tokio::time::timeout(CHECK_TIMEOUT, self.probe(index, "/readyz")).await;
            // A refused connection is an answer too: a stopping server still serves its open streams.
            if answer.as_ref().is_ok_and(|probed| !probed.as_ref().is_err_and(UpstreamError::is_timeout)) {
                last_heard = Instant::now();
            } else if last_heard.elapsed() >= SILENCE_LIMIT {
                server.mark_silent();
            }
            // Any answer on a connection that was vouched for shows that the server has not restarted.
            let has_stayed =
                answer.as_ref().ok().and_then(|probed| probed.as_ref().ok()).is_some_and(|(_, stamp)| {
                    if connection.0 != *stamp {
                        connection = (*stamp, Instant::now());
                    }
                    server.checks.have_vouched_for(*stamp) || connection.1.elapsed() >= LONGEST_START
                });
            match answer {
                Ok(Ok((StatusCode::OK, _))) => server.mark_up(),
                Ok(Ok((status, _))) if !is_api_server && !status.is_server_error() => server.mark_up(),
                Ok(Ok((status, _))) => server.eject(format_args!("/readyz answered {status}")),
                Ok(Err(error)) => server.eject(error),
                Err(_) => server.eject(format_args!("/readyz did not answer within {CHECK_TIMEOUT:?}")),
            }
            server.checks.end(number, has_stayed || server.is_up());
            let due = async {
                if is_member && self.servers.len() == 1 {
                    // A request that fails marks the server down, and its return is then looked for at once.
                    let longer = RELAXED_CHECK_INTERVAL - CHECK_INTERVAL;
                    let _ = tokio::time::timeout(longer, server.down()).await;
                }
                tokio::time::sleep(CHECK_INTERVAL).await;
            };
            let demanded = async {
                if demands.changed().await.is_err() || server.is_down() {
                    tokio::time::sleep(RECHECK_INTERVAL).await;
                }
            };
            tokio::select! {
                () = due => {}
                () = demanded => {}
            }
        }
    }

    /// Gets `path` from one particular server. Returns the status, and the stamp of the connection that gave it.
    async fn probe(&self, index: usize, path: &'static str) -> Result<(StatusCode, u64), UpstreamError> {
        let (uri, headers) = (Uri::from_static(path), HeaderMap::new());
        let head = Head { method: &Method::GET, uri: &uri, headers: &headers, added: &[] };
        let mut spare_attempts = 0..SPARE_ATTEMPTS;
        loop {
            match self.attempt(index, &head, Body::Empty, Delivery::READ).await {
                Ok(response) => {
                    let answer = (response.status(), response.body().lease.stamp);
                    // Read to its end, or an HTTP/1.1 connection could not be reused.
                    let _ = Body::boxed(response.into_body()).read(MAX_PROBE_BODY).await;
                    return Ok(answer);
                }
                // A connection's end says nothing about the server until a new one fails.
                Err(error) if !error.is_connect_failure() && spare_attempts.next().is_some() => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) async fn close_idle_connections(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE_SWEEP_INTERVAL).await;
            self.pools.iter().flatten().flatten().for_each(|pool| pool.close_idle());
        }
    }
}
