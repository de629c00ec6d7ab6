//! CORS for the listed origins. It lies outside the stages, so that a page can read refusals too.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCESS_CONTROL_REQUEST_METHOD, DATE, ORIGIN, RETRY_AFTER, WARNING};
use http::{Method, Request, Response};
use tower::{Layer, Service, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::model::headers::AUDIT_ID;
use crate::model::{Around, Body};
use crate::sanitize::Origins;

const PREFLIGHT_LIFE: Duration = Duration::from_secs(600);

pub struct Cors {
    origins: Arc<Origins>,
    layer: CorsLayer,
}

impl Cors {
    pub fn new(origins: Arc<Origins>) -> Self {
        let layer = CorsLayer::new()
            .allow_origin(AllowOrigin::mirror_request())
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(true)
            .expose_headers([AUDIT_ID, DATE, RETRY_AFTER, WARNING])
            .max_age(PREFLIGHT_LIFE);
        Self { origins, layer }
    }
}

impl<N> Around<Request<Body>, N> for Cors
where
    N: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Send,
{
    type Reply = Response<Body>;
    type Error = Infallible;

    async fn around(&self, request: Request<Body>, next: N) -> Result<Response<Body>, Infallible> {
        let headers = request.headers();
        // tower-http would take every OPTIONS request for a preflight.
        let is_plain_options =
            request.method() == Method::OPTIONS && !headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        if !is_plain_options && headers.get(ORIGIN).is_some_and(|origin| self.origins.is_listed(origin)) {
            Box::pin(self.layer.layer(next).oneshot(request)).await
        } else {
            next.oneshot(request).await
        }
    }
}
