//! The trace stage: gives a request its ID, and counts and logs how it ended.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tower::{Service, ServiceExt};
use tracing::Instrument;

use crate::model::headers::AUDIT_ID;
use crate::model::{Around, Body, Connection, Record, query};
use crate::runtime::Bucket;
use crate::telemetry::Metrics;

/// Refusals are logged at this rate, so that strangers cannot fill the disk. Metrics count them all.
const LOG_INTERVAL: Duration = Duration::from_millis(10);
const LOG_BURST: u32 = 1000;

pub struct Trace {
    metrics: Arc<Metrics>,
    refusal_lines: Bucket,
}

impl Trace {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, refusal_lines: Bucket::new(LOG_INTERVAL, LOG_BURST) }
    }
}

impl<N> Around<(Request<Body>, Arc<Connection>), N> for Trace
where
    N: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Send,
{
    type Reply = Response<Body>;
    type Error = Infallible;

    async fn around(
        &self,
        (mut request, connection): (Request<Body>, Arc<Connection>),
        next: N,
    ) -> Result<Response<Body>, Infallible> {
        let source = connection.peer.ip().to_canonical();
        let record = Arc::new(Record::new(connection, source));
        let (method, target) = (request.method().clone(), request.uri().path_and_query().cloned());
        request.extensions_mut().insert(record.clone());

        let Ok(mut response) =
            next.oneshot(request).instrument(tracing::debug_span!("request", id = record.id())).await;
        response.headers_mut().insert(AUDIT_ID, record.id.clone());

        let (code, refusal) = (response.status().as_u16(), record.refusal.get());
        let verb = record.info.get().map_or("", |info| &info.verb);
        self.metrics.count_request(verb, code, refusal.is_some(), record.received.elapsed());

        let user = record.caller.get().map(|caller| caller.user.name.as_str());
        let acting_as = record.impersonated.get().map(|user| user.name.as_str());
        let target =
            || format!("{:.500}", query::redacted(target.as_ref().map_or("", |target| target.as_str())));
        match refusal {
            Some(refusal) if self.refusal_lines.take().is_ok() => {
                // A refusal's message names the object, which in one path can be a token.
                let cause = refusal.cause().map_or_else(|| refusal.to_string(), str::to_owned);
                let cause = if target().ends_with("REDACTED") && refusal.cause().is_none() {
                    String::new()
                } else {
                    format!("{cause:.1000}")
                };
                tracing::info!(id = record.id(), %source, user, acting_as, %method, target = target(), code, cause, "refused");
            }
            Some(_) => {}
            None => {
                tracing::debug!(id = record.id(), %source, user, acting_as, %method, target = target(), code, "answered")
            }
        }
        Ok(response)
    }
}
