//! The APIs that the gateway serves itself. A request reaches them only once it is authorized.

mod access;
mod self_review;

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use http::{Request, Response};
use tower::ServiceExt;

use crate::authz::{Authorized, Chain};
use crate::model::{
    Admissible, Around, Body, Detour, Identity, Next, Outcome, Refusal, RequestInfo, User, explanation,
};

/// Far more than any question needs.
const MAX_BODY_BYTES: usize = 1 << 20;

/// Who a handler is serving.
#[derive(Clone)]
struct Asker {
    caller: Arc<Identity>,
    /// The caller, or whom they act as.
    subject: User,
}

pub struct OwnApis {
    chain: Arc<Chain>,
    routes: Router,
}

impl OwnApis {
    pub fn new(chain: Arc<Chain>) -> Self {
        Self { routes: access::routes(chain.clone()), chain }
    }

    async fn serve(&self, mut request: Authorized) -> Outcome {
        let info = request.call().info.clone();
        let known = [explanation::EXPLANATIONS, explanation::SUBJECT_LISTS].contains(&info.resource.as_str());
        if !known
            || info.api_version != explanation::VERSION
            || !info.namespace.is_empty()
            || !info.name.is_empty()
        {
            return Err(Refusal::no_such_route());
        }
        if info.verb != "create" {
            return Err(Refusal::method_not_allowed(format_args!("{} can only be created", info.resource)));
        }
        let body = request.body_mut().buffer(MAX_BODY_BYTES).await?;
        let asker =
            Asker { caller: request.call().caller.clone(), subject: request.call().subject().clone() };
        // Routed by the request info that was authorized, never by a second reading of the path.
        let routed =
            Request::post(format!("/{}", info.resource)).extension(asker).body(axum::body::Body::from(body));
        let Ok(response) = self.routes.clone().oneshot(routed.map_err(Refusal::internal)?).await;
        let (mut head, body) = response.into_parts();
        if let Some(refusal) = head.extensions.remove::<Refusal>() {
            return Err(refusal);
        }
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(Refusal::internal)?;
        Ok(Response::from_parts(head, Body::Full(body)))
    }
}

fn is_own(info: &RequestInfo) -> bool {
    info.is_resource_request && info.api_group == explanation::GROUP
}

impl Detour<Authorized> for OwnApis {
    fn concerns(&self, request: &Authorized) -> bool {
        is_own(&request.call().info) || self_review::is_review(&request.call().info)
    }
}

impl<N: Next<Authorized>> Around<Authorized, N> for OwnApis {
    type Reply = Response<Body>;
    type Error = Refusal;

    async fn around(&self, mut request: Authorized, forward: N) -> Outcome {
        let call = request.call();
        if is_own(&call.info) {
            return self.serve(request).await;
        }
        if self.chain.can_narrow(call.subject())
            && let Some(answer) = self_review::answer_no(&self.chain, &mut request).await?
        {
            return Ok(answer);
        }
        forward.oneshot(request).await
    }
}

/// Carries a handler's refusal out through axum, to be answered like any other.
impl IntoResponse for Refusal {
    fn into_response(self) -> axum::response::Response {
        axum::Extension(self).into_response()
    }
}
