//! A watch, a log or a proxied reply stays open. It is registered as a stream before it is sent, so that
//! no revocation can fall in between.

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::{Method, Response, StatusCode};

use super::Forwarder;
use super::body::{self, Source};
use super::gzip::{self, Plain};
use super::resume::{self, ENDLESS, Resuming, WatchRequest};
use crate::base::model::{Body, Call, Outcome, Refusal, query};
use crate::gateway::stages::admit::Admitted;
use crate::gateway::stages::websocket::Handshake;
use crate::gateway::streams::{Closer, Framing, Stream};

fn has_events<B>(call: &Call, response: &Response<B>) -> bool {
    call.info.verb == "watch"
        && response.status() == StatusCode::OK
        && !response.headers().contains_key(CONTENT_LENGTH)
}

impl Forwarder {
    /// Says whether the request is a watch that is to be resumed.
    pub(super) fn resumes(&self, call: &Call) -> Result<bool, Refusal> {
        let http = &call.exchange.http;
        if call.info.verb != "watch" || call.info.is_proxied() || http.method() != Method::GET {
            return Ok(false);
        }
        let resumes = self.resume_timeout.is_some() && resume::can_be_read(call);
        if !resumes && query::flag(http.uri().query().unwrap_or_default(), ENDLESS) {
            let message = "an endless watch needs streams.resumeWatches and an API server as upstream, and must accept only JSON or protobuf";
            return Err(Refusal::bad_request(message));
        }
        Ok(resumes)
    }

    /// A watch by websocket comes with its `handshake`, and goes upstream as a plain one.
    pub(super) async fn forward_watch(&self, mut call: Call, handshake: Option<Handshake>) -> Outcome {
        let stream = self.streams.open(&call)?;
        if handshake.is_some() {
            call.exchange.http.headers_mut().remove(ACCEPT_ENCODING);
        }
        let request = self
            .resumes(&call)?
            .then(|| WatchRequest::new(&mut call, stream.closer.clone(), self.current.clone()));
        let request = request.transpose()?;
        let response = self.send(&mut call, Some(&stream.closer)).await?;
        let (is_gzip, is_opaque, response) = if has_events(&call, &response) {
            let response = Plain::of(response);
            let (is_gzip, framing) = (response.body().was_gzip(), Framing::of_watch(response.headers()));
            let is_opaque = matches!(framing, Framing::Opaque);
            let relayed = match request.zip(self.resume_timeout).filter(|_| !is_opaque) {
                Some((request, timeout)) => {
                    let metrics = self.metrics.clone();
                    let response = response
                        .map(|reply| Resuming::new(request, reply, framing.clone(), timeout, metrics));
                    self.relay_framed(call, response, framing, stream)
                }
                None => self.relay_framed(call, response, framing, stream),
            };
            (is_gzip, is_opaque, relayed)
        } else {
            let is_opaque = matches!(Framing::of_watch(response.headers()), Framing::Opaque);
            (false, is_opaque, self.relay_framed(call, response, Framing::Opaque, stream))
        };
        match handshake.filter(|_| response.status() == StatusCode::OK) {
            Some(_) if is_opaque => {
                Err(Refusal::bad_gateway("the upstream's watch is in neither JSON nor protobuf"))
            }
            Some(handshake) => Ok(handshake.serve(response)),
            None if is_gzip => Ok(gzip::deflated(response)),
            None => Ok(response),
        }
    }

    /// Treats a watch that the gateway serves itself like one of the upstream's.
    pub fn relay_own_watch(&self, request: Admitted, open: impl FnOnce(Closer) -> Response<Body>) -> Outcome {
        let call = request.into_inner().into_inner();
        let stream = self.streams.open(&call)?;
        Ok(self.relay_stream(call, open(stream.closer.clone()), stream))
    }

    pub(super) fn relay_stream(
        &self,
        call: Call,
        response: Response<impl Source>,
        stream: Stream,
    ) -> Response<Body> {
        let has_events = has_events(&call, &response);
        let framing = if has_events { Framing::of_watch(response.headers()) } else { Framing::Opaque };
        self.relay_framed(call, response, framing, stream)
    }

    fn relay_framed(
        &self,
        call: Call,
        response: Response<impl Source>,
        framing: Framing,
        stream: Stream,
    ) -> Response<Body> {
        let timers = self.timers_for(call.exchange.http.version());
        response.map(|reply| body::streaming(reply, framing, stream, call.exchange.held, timers))
    }
}
