//! The chain is a request's way through the gateway, as a list of tower layers. `wiring` builds the
//! stages, and `stages::route` picks the chain of one cluster for each request.

use std::sync::Arc;

use futures_util::FutureExt;
use tower::{ServiceBuilder, service_fn};

use super::api::OwnApis;
use super::audit::{Audit, Received};
use super::forward::Forwarder;
use super::layers::{Chain, around, skippable, step};
use super::stages::admit::{Admit, Admitted};
use super::stages::answer::Answer;
use super::stages::authenticate::Authenticate;
use super::stages::cors::Cors;
use super::stages::decide::Decide;
use super::stages::flow_control::FlowControl;
use super::stages::impersonate::Impersonate;
use super::stages::loaded::RequireLoaded;
use super::stages::public_pages::PublicPages;
use super::stages::request_info::Resolve;
use super::stages::restrict::Restrict;
use super::stages::sanitize::Sanitize;
use super::stages::trace::Trace;
use crate::base::telemetry::Metrics;

pub struct Stages {
    pub trace: Trace,
    pub cors: Cors,
    pub answer: Answer,
    pub audit: Option<Audit>,
    pub loaded: RequireLoaded,
    pub sanitize: Sanitize,
    pub public_pages: PublicPages,
    pub authenticate: Authenticate,
    pub impersonate: Impersonate,
    pub flow_control: FlowControl,
    pub decide: Decide,
    pub admit: Admit,
    pub own_apis: OwnApis,
    pub forwarder: Arc<Forwarder>,
}

/// Stacks the stages, outermost first.
pub fn build(stages: Stages, metrics: &Metrics) -> Chain {
    let timed = |stage| metrics.stage_duration(stage);
    let audit_received = stages.audit.is_some().then(|| step(Received, timed("audit")));
    let layers = ServiceBuilder::new()
        // This comes first, so that it sees every ending.
        .layer(around(stages.trace))
        // This precedes answer, so that a page can read refusals too.
        .layer(skippable(stages.cors))
        .layer(around(stages.answer))
        .option_layer(stages.audit.map(around))
        // This precedes sanitize, since even the names of the identity headers must have loaded.
        .layer(step(stages.loaded, timed("loaded")))
        // This removes the client's identity headers before any stage adds ours.
        .layer(step(stages.sanitize, timed("sanitize")))
        .layer(skippable(stages.public_pages))
        .layer(step(stages.authenticate, timed("authenticate")))
        // This follows authenticate, so that it reads the query exactly as the upstream will get it.
        .layer(step(Resolve, timed("request_info")))
        .option_layer(audit_received)
        .layer(step(stages.impersonate, timed("impersonate")))
        // This precedes decide, so that a flood of refused requests is limited too.
        .layer(step(stages.flow_control, timed("flow_control")))
        .layer(step(stages.decide, timed("authorize")))
        // This precedes admit, whose dry runs need real values and whose replies must be masked too.
        .layer(skippable(Restrict))
        // This follows decide, so that only those who may write learn whether a namespace exists.
        .layer(skippable(stages.admit))
        .layer(skippable(stages.own_apis));
    Chain::new(move || {
        // The outer reference count is the worker's own.
        let forwarder = Arc::new(stages.forwarder.clone());
        layers.service(service_fn(move |request: Admitted| {
            let forwarder = forwarder.clone();
            // The future is boxed at once, so that the layers above move only a pointer.
            async move { forwarder.forward(request).await }.boxed()
        }))
    })
}
