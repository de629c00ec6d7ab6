//! This stage turns a refusal or a panic of any stage within it into a `Status` reply.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use http::uri::PathAndQuery;
use http::{Method, Request, Response};
use tower::ServiceExt;

use crate::base::model::{Body, Exchange, Record, Refusal};
use crate::cluster::upstream::UpstreamServer;
use crate::gateway::layers::{Around, Next};
use crate::policy::request_info::resolve;

/// The stage holds the cluster's servers, or none in a chain that belongs to no cluster.
#[derive(Default)]
pub struct Answer(pub Arc<[Arc<UpstreamServer>]>);

impl Answer {
    /// An outage shows as a doubt in any of many places. Only a caller who is known is told what lies behind it.
    fn explain(&self, refusal: Refusal, record: &Record) -> Refusal {
        let is_known = record.caller.get().is_some_and(|caller| !caller.user.is_anonymous());
        let is_down = !self.0.is_empty() && self.0.iter().all(|server| server.is_down());
        if refusal.is_doubt() && is_known && is_down { refusal.with_upstream_down() } else { refusal }
    }
}

/// This keeps the target of what may be a watch, since a request can be refused before any stage has read it.
pub struct Target(Option<PathAndQuery>);

impl Target {
    pub fn of<B>(request: &Request<B>) -> Self {
        let target = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
        // The search spares other requests a clone, whose reference count is atomic.
        Self(target.filter(|it| it.as_str().contains("watch")).cloned())
    }

    pub fn answer(self, refusal: Refusal) -> Refusal {
        match self.0.map(|it| resolve(&Method::GET, it.path(), it.query().unwrap_or_default())) {
            Some(Ok(info)) => refusal.answering(&info),
            _ => refusal,
        }
    }
}

impl<N: Next<Box<Exchange>>> Around<Box<Exchange>, N> for Answer {
    type Reply = Response<Body>;
    type Error = Infallible;

    async fn around(&self, exchange: Box<Exchange>, next: N) -> Result<Response<Body>, Infallible> {
        let (record, is_head) = (exchange.record.clone(), exchange.http.method() == Method::HEAD);
        let target = Target::of(&exchange.http);
        let stages = AssertUnwindSafe(next.oneshot(exchange));
        // A panic costs one request. The panic hook has already printed it.
        let outcome = stages
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(Refusal::internal("the gateway failed on this request")));
        Ok(outcome.unwrap_or_else(|refusal| {
            let response =
                record.refusal.get_or_init(|| target.answer(self.explain(refusal, &record))).to_response();
            // Over HTTP/2 hyper would send the body, which is a protocol error.
            if is_head { response.map(|_| Body::Empty) } else { response }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::model::{Connection, Footprint, Outcome};

    #[tokio::test]
    async fn a_panic_becomes_a_500_status() {
        let peer = "127.0.0.1:1".parse().unwrap();
        let record = Record::new(Arc::new(Connection::new(peer, vec![], Footprint::unlimited())), peer.ip());
        let request = Exchange::new(http::Request::default(), Arc::new(record));
        async fn faulty(_: Box<Exchange>) -> Outcome {
            panic!("a fault")
        }
        let Ok(response) = Answer::default().around(request, tower::service_fn(faulty)).await;
        assert_eq!(response.status(), 500);
    }
}
