//! The last stage: sends an authorized request upstream under the caller's name.

mod identity;
mod tunnel;

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Method, Response, StatusCode};
use identity::Forwarding;

use crate::authz::Authorized;
use crate::config::{self, Faults};
use crate::model::headers::{AUDIT_ID, X_FORWARDED_FOR, remove_hop_by_hop};
use crate::model::{Body, Call, Exchange, Outcome, Refusal};
use crate::upstream::{Client, Delivery, Reply, Upstream, UpstreamError};

pub struct Proxy {
    forwarding: Forwarding,
    authenticated: Arc<Client>,
    anonymous: Arc<Client>,
    is_api_server: bool,
    request_timeout: Duration,
}

impl Proxy {
    pub fn new(config: &config::Upstream, upstream: Option<&Upstream>, faults: &mut Faults) -> Option<Self> {
        if config.request_timeout.0.is_zero() {
            faults.add("upstream.requestTimeout", "must be more than zero");
        }
        Some(Self {
            forwarding: Forwarding::new(config, faults)?,
            authenticated: upstream?.forwarding.clone(),
            anonymous: upstream?.anonymous.clone(),
            is_api_server: config.is_cluster(),
            request_timeout: config.request_timeout.0,
        })
    }

    /// Whether the upstream sees only the target of `--as`, and not who asked for it.
    pub fn hides_impersonator(&self) -> bool {
        matches!(self.forwarding, Forwarding::Impersonation { .. })
    }

    pub async fn forward(&self, request: Authorized) -> Outcome {
        let mut call = request.into_call();
        self.forwarding.add_identity(&mut call)?;
        let is_anonymous = call.caller.user.is_anonymous();
        let delivery = delivery(&call);
        let Exchange { http: mut request, record, upgrade, .. } = *call.exchange;
        let headers = request.headers_mut();
        headers.insert(AUDIT_ID, record.id.clone());
        headers
            .extend(HeaderValue::try_from(record.source.to_string()).map(|source| (X_FORWARDED_FOR, source)));
        if let Some(upgrade) = &upgrade {
            headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
            headers.insert(UPGRADE, HeaderValue::from_static(upgrade.protocol.name()));
        }

        let client = if is_anonymous { &self.anonymous } else { &self.authenticated };
        let mut response = self.in_time(delivery, client.send(request, delivery)).await?;
        match (response.status(), upgrade) {
            (StatusCode::SWITCHING_PROTOCOLS, Some(upgrade)) => tunnel::open(upgrade, response),
            (StatusCode::SWITCHING_PROTOCOLS, None) => {
                Err(Refusal::bad_gateway("the upstream switched protocols unasked"))
            }
            // The client's credential never went up, so it is not the one at fault.
            (StatusCode::UNAUTHORIZED, _)
                if self.is_api_server && !is_anonymous && !call.info.is_proxied() =>
            {
                Err(Refusal::unavailable("the API server does not accept the gateway's credential")
                    .because(self.forwarding.remedy()))
            }
            _ => {
                remove_hop_by_hop(response.headers_mut());
                Ok(response.map(Body::boxed))
            }
        }
    }

    async fn in_time(
        &self,
        delivery: Delivery,
        send: impl Future<Output = Result<Response<Reply>, UpstreamError>>,
    ) -> Result<Response<Reply>, Refusal> {
        let sent = if delivery.stream {
            send.await
        } else {
            let limit = self.request_timeout;
            let timed_out = |_| {
                Refusal::timeout(format_args!(
                    "the upstream did not answer within {limit:?} (upstream.requestTimeout)"
                ))
            };
            tokio::time::timeout(limit, send).await.map_err(timed_out)?
        };
        sent.map_err(|error| {
            let refusal = match error {
                UpstreamError::RequestBody(_) => Refusal::bad_request("the request's body broke off"),
                _ if error.may_have_run() && !delivery.repeatable => {
                    Refusal::bad_gateway("the upstream gave no reply; the request may have taken effect")
                }
                _ => Refusal::unavailable("the upstream cannot be reached"),
            };
            refusal.because(error)
        })
    }
}

fn delivery(call: &Call) -> Delivery {
    let upgrade = call.exchange.upgrade.is_some();
    let is_read = matches!(*call.exchange.http.method(), Method::GET | Method::HEAD);
    // A GET can also open a shell, or do anything at all behind a proxy subresource.
    let is_harmless = !call.info.is_proxied() && (!upgrade || call.info.verb == "watch");
    Delivery { stream: call.is_stream(), upgrade, repeatable: is_read && is_harmless }
}
