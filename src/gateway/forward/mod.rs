//! The forwarder ends the chain: it sends an admitted request upstream under its caller's name. A short
//! request, a watch and a tunnel each have a file here, and all three go out through [`Forwarder::send`].

mod body;
mod gzip;
mod identity;
mod recorded;
mod redirect;
mod resume;
mod sandbox;
mod short;
mod tunnel;
mod watch;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use http::header::{CONNECTION, COOKIE, UPGRADE};
use http::{HeaderValue, Method, Response, StatusCode, Version};
pub use identity::Forwarding;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::base::config::Config;
use crate::base::model::headers::{AUDIT_ID, X_FORWARDED_FOR, remove_hop_by_hop};
use crate::base::model::{Call, Exchange, Outcome, Refusal, RequestInfo};
use crate::base::runtime::{Counted, Counts, Descriptors, Setup, network};
use crate::base::telemetry::Metrics;
use crate::cluster::upstream::{Client, Delivery, Head, Reply, Upstream, UpstreamError};
use crate::gateway::recording::{Recorder, Session};
use crate::gateway::stages::admit::Admitted;
use crate::gateway::stages::websocket::Handshake;
use crate::gateway::streams::{Closer, ClusterStreams, SHUTTING_DOWN};

const IDLE: &str = "it was idle for streams.idleTimeout";

/// These say when a quiet stream gets a keep-alive, and when it is closed. Zero turns either off.
#[derive(Clone, Copy)]
struct IdleTimers {
    keep_alive: Duration,
    idle_timeout: Duration,
}

/// A watch outlives a reload, and is resumed through the forwarder of the configuration then in force.
pub type CurrentForwarder = Arc<Mutex<Weak<Forwarder>>>;

/// A forwarder shares these with the rest of its cluster.
pub struct Parts {
    pub cluster: Arc<str>,
    pub streams: ClusterStreams,
    pub recorder: Option<Arc<Recorder>>,
    pub current: CurrentForwarder,
    pub metrics: Arc<Metrics>,
}

pub struct Forwarder {
    /// This tells the headers that an identity has cached for this cluster from those for another.
    id: Uuid,
    forwarding: Forwarding,
    authenticated: Arc<Client>,
    anonymous: Arc<Client>,
    anonymous_requests: Counts,
    is_api_server: bool,
    is_member: bool,
    /// If the gateway serves pages, the upstream's replies share their origin and must be sandboxed.
    has_pages: bool,
    request_timeout: Duration,
    pub streams: ClusterStreams,
    timers: IdleTimers,
    cluster: Arc<str>,
    recorder: Option<Arc<Recorder>>,
    /// With `None`, watches are not resumed.
    resume_timeout: Option<Duration>,
    pace: resume::Pace,
    current: CurrentForwarder,
    metrics: Arc<Metrics>,
}

impl Forwarder {
    pub fn new(
        config: &Config,
        upstream: Option<&Upstream>,
        Parts { cluster, streams, recorder, current, metrics }: Parts,
        setup: &mut Setup,
    ) -> Option<Self> {
        let faults = &mut setup.faults;
        if config.upstream.request_timeout.0.is_zero() {
            faults.add("upstream.requestTimeout", "must be more than zero");
        }
        let resumes = config.streams.resume_watches && config.upstream.is_cluster();
        if resumes && config.streams.resume_timeout.0.is_zero() {
            faults.add(
                "streams.resumeTimeout",
                "must be more than zero; `resumeWatches: false` turns resumption off",
            );
        }
        Some(Self {
            cluster,
            recorder,
            resume_timeout: resumes.then_some(config.streams.resume_timeout.0),
            pace: resume::Pace::default(),
            current,
            metrics,
            id: Uuid::new_v4(),
            forwarding: Forwarding::new(config, faults)?,
            authenticated: upstream?.forwarding.clone(),
            anonymous: upstream?.anonymous.clone(),
            anonymous_requests: Counts::default(),
            is_api_server: config.upstream.is_cluster(),
            is_member: setup.is_member,
            has_pages: config.console.is_some() || config.oauth.is_some(),
            request_timeout: config.upstream.request_timeout.0,
            streams,
            timers: IdleTimers {
                keep_alive: config.serving.keep_alive_interval.0,
                idle_timeout: config.streams.idle_timeout.0,
            },
        })
    }

    pub async fn forward(&self, mut request: Admitted) -> Outcome {
        let is_resumed_upgrade = request.exchange.upgrade.is_some() && self.resumes(&request)?;
        let handshake = if is_resumed_upgrade { Handshake::take(&mut request)?.map(Box::new) } else { None };
        let mut call = request.into_inner().into_inner();
        if self.has_pages {
            // The origin's cookies are those of the sign-in pages.
            call.exchange.http.headers_mut().remove(COOKIE);
        }
        if call.caller.user.is_anonymous() {
            let slots = self.anonymous_slots(call.exchange.record.source)?;
            call.exchange.held.push(Box::new(slots));
        }
        // The rarer kinds are boxed, so that a short request's future stays small.
        match (&self.recorder, handshake) {
            (_, Some(handshake)) => Box::pin(self.forward_watch(call, Some(*handshake))).await,
            (Some(recorder), _) if Recorder::may_concern(&call.info) => {
                Box::pin(self.forward_recorded(call, recorder)).await
            }
            _ if is_short(&call) => self.forward_short(call).await,
            _ => Box::pin(self.forward_by_kind(call, &mut None)).await,
        }
    }

    async fn forward_by_kind(&self, call: Call, recording: &mut Option<Session>) -> Outcome {
        if is_short(&call) {
            self.forward_short(call).await
        } else if call.exchange.upgrade.is_some() {
            self.forward_tunnel(call, recording).await
        } else {
            self.forward_watch(call, None).await
        }
    }

    /// Sends the request, and returns the head of the reply as the client may see it. With a `stream`,
    /// the wait lasts as long as that may stay idle and open.
    async fn send(&self, call: &mut Call, stream: Option<&Closer>) -> Result<Response<Reply>, Refusal> {
        let body = std::mem::take(call.exchange.http.body_mut());
        let (delivery, is_anonymous) = (self.delivery(call), call.caller.user.is_anonymous());
        let (caller, mut further) = self.forwarding.identity(call, self.id)?;
        let Exchange { http: request, record, upgrade, .. } = &*call.exchange;
        if let Some(upgrade) = upgrade {
            further.push((CONNECTION, HeaderValue::from_static("Upgrade")));
            further.push((UPGRADE, HeaderValue::from_static(upgrade.protocol.name())));
        }
        let origin = [(AUDIT_ID, record.id.clone()), (X_FORWARDED_FOR, record.source_header())];
        let added = [caller.as_slice(), &further, &origin];
        let head =
            Head { method: request.method(), uri: request.uri(), headers: request.headers(), added: &added };
        let client = if is_anonymous { &self.anonymous } else { &self.authenticated };
        // This large future is pinned where it is made, since an async function would hold and copy it twice.
        let send = pin!(client.send_parts(&head, body, delivery));
        let mut response =
            self.in_time(stream, &call.info, send).await?.map_err(|error| refusal_for(error, delivery))?;

        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS if upgrade.is_some() => {}
            StatusCode::SWITCHING_PROTOCOLS => {
                return Err(Refusal::bad_gateway("the upstream switched protocols unasked"));
            }
            // The client's credential never went up, so it is not the one at fault.
            StatusCode::UNAUTHORIZED if delivery.from_api_server && !is_anonymous => {
                let refusal = Refusal::unavailable("the API server does not accept the gateway's credential");
                return Err(refusal.because(self.forwarding.remedy()));
            }
            status
                if self.is_member && status.is_redirection() && redirect::may_leave(response.headers()) =>
            {
                return Err(Refusal::bad_gateway("the cluster redirected to a place outside itself"));
            }
            _ => remove_hop_by_hop(response.headers_mut()),
        }
        // This comes last, or the reply could have the sandbox dropped by naming it in `Connection`.
        if self.has_pages {
            sandbox::confine(&call.info, &mut response);
        }
        Ok(response)
    }

    /// Each anonymous request takes a descriptor, so one connection's streams could take them all.
    fn anonymous_slots(&self, source: IpAddr) -> Result<[Counted; 2], Refusal> {
        let take = |key: &str, limit, whose| {
            self.anonymous_requests.take(key, limit).ok_or_else(|| {
                let message =
                    format!("{whose} already has {limit} anonymous requests open; send a credential");
                Refusal::too_many_requests(message, Duration::ZERO)
            })
        };
        let limit = Descriptors::current().anonymous;
        let of_address = take(&network(source).to_string(), limit.div_ceil(2), "this address")?;
        Ok([of_address, take("", limit, "the gateway")?])
    }

    /// HTTP/2 has pings, and needs no filler.
    fn timers_for(&self, version: Version) -> IdleTimers {
        if version == Version::HTTP_2 {
            IdleTimers { keep_alive: Duration::ZERO, ..self.timers }
        } else {
            self.timers
        }
    }

    async fn in_time<F: Future + Unpin>(
        &self,
        stream: Option<&Closer>,
        info: &RequestInfo,
        send: F,
    ) -> Result<F::Output, Refusal> {
        let (limit, key) = match stream {
            Some(_) => (self.timers.idle_timeout, "streams.idleTimeout"),
            None => (self.request_timeout, "upstream.requestTimeout"),
        };
        let closed = OptionFuture::from(stream.map(|stream| Box::pin(stream.closing.cancelled())));
        tokio::select! {
            biased;
            sent = send => Ok(sent),
            () = tokio::time::sleep(limit), if !limit.is_zero() => {
                Err(Refusal::timeout(format_args!("the upstream did not answer within {limit:?} ({key})")))
            }
            Some(()) = closed => {
                let refusal = stream.and_then(|stream| stream.refusal()).cloned();
                // Only a watch is sure to have done nothing, and may be asked for again.
                let stopping = if info.verb == "watch" { Refusal::unavailable } else { Refusal::bad_gateway };
                Err(refusal.unwrap_or_else(|| stopping(SHUTTING_DOWN)))
            }
        }
    }

    fn delivery(&self, call: &Call) -> Delivery {
        let (info, upgrade, stream) =
            (&call.info, call.exchange.upgrade.is_some(), call.info.is_long_running());
        let is_read = matches!(*call.exchange.http.method(), Method::GET | Method::HEAD);
        // A GET can also open a shell, or do anything at all behind a proxy subresource.
        let repeatable = is_read && !info.is_proxied() && (!upgrade || info.verb == "watch");
        let from_api_server = self.is_api_server && !info.is_proxied();
        // An aggregated server may stream from a subresource of its own.
        let read_ahead = repeatable && from_api_server && !stream && !upgrade && info.subresource.is_empty();
        Delivery { stream, upgrade, repeatable, from_api_server, read_ahead, needs_ready: self.is_api_server }
    }
}

fn is_short(call: &Call) -> bool {
    call.exchange.upgrade.is_none() && !call.info.is_long_running()
}

fn refusal_for(error: UpstreamError, delivery: Delivery) -> Refusal {
    let refusal = match error {
        UpstreamError::RequestBody(_) => Refusal::bad_request("the request's body broke off"),
        UpstreamError::OutsidePrefix => return Refusal::bad_request(error.to_string()),
        _ if error.may_have_run() && !delivery.repeatable => {
            Refusal::bad_gateway("the upstream gave no reply; the request may have taken effect")
        }
        _ => Refusal::unavailable("the upstream cannot be reached"),
    };
    refusal.because(error)
}
