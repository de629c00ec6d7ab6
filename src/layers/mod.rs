//! The tower plumbing of the pipeline, and the outer layers that speak plain HTTP.

mod answer;
mod cors;
mod source;
mod trace;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

pub use answer::Answer;
pub use cors::Cors;
use futures_util::future::BoxFuture;
use prometheus_client::metrics::histogram::Histogram;
pub use source::TrustedProxies;
use tower::{Layer, Service, ServiceExt};
pub use trace::Trace;

use crate::model::{Around, Body, Next, Outcome, Refusal, Stage};

/// The layer of a stage that sees both the request and the reply.
pub fn around<A>(stage: A) -> AroundLayer<A> {
    AroundLayer(Arc::new(stage))
}

/// The layer of a stage that sees only the request. `duration` times it.
pub fn step<S>(stage: S, duration: Histogram) -> AroundLayer<Step<S>> {
    around(Step { stage, duration })
}

pub struct AroundLayer<A>(Arc<A>);

impl<A, N> Layer<N> for AroundLayer<A> {
    type Service = AroundService<A, N>;

    fn layer(&self, next: N) -> Self::Service {
        AroundService(Arc::new((self.0.clone(), next)))
    }
}

/// One `Arc`, so that cloning a service does not clone the chain beneath it.
pub struct AroundService<A, N>(Arc<(Arc<A>, N)>);

impl<A, N> Clone for AroundService<A, N> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<In: Send + 'static, A: Around<In, N>, N: Clone + Send + Sync + 'static> Service<In>
    for AroundService<A, N>
{
    type Response = A::Reply;
    type Error = A::Error;
    type Future = BoxFuture<'static, Result<A::Reply, A::Error>>;

    /// Limits refuse rather than queue, so there is no back-pressure to report.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), A::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: In) -> Self::Future {
        let shared = self.0.clone();
        Box::pin(async move { shared.0.around(request, shared.1.clone()).await })
    }
}

pub struct Step<S> {
    stage: S,
    duration: Histogram,
}

impl<In: Send, S: Stage<In>, N: Next<S::Out>> Around<In, N> for Step<S> {
    type Reply = http::Response<Body>;
    type Error = Refusal;

    async fn around(&self, request: In, next: N) -> Outcome {
        let started = Instant::now();
        let passed = self.stage.run(request).await;
        self.duration.observe(started.elapsed().as_secs_f64());
        next.oneshot(passed?).await
    }
}
