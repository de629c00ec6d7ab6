//! Where plain HTTP meets the typed stages: a request goes in, and a refusal comes out as a `Status`.

use std::any::Any;
use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use tower::ServiceExt;

use crate::model::{Around, Body, Exchange, Next, Record, Refusal};

pub struct Answer;

impl<N: Next<Box<Exchange>>> Around<Request<Body>, N> for Answer {
    type Reply = Response<Body>;
    type Error = Infallible;

    async fn around(&self, mut request: Request<Body>, next: N) -> Result<Response<Body>, Infallible> {
        let Some(record) = request.extensions_mut().remove::<Arc<Record>>() else {
            return Ok(Refusal::internal("the request skipped the trace stage").to_response());
        };
        Ok(next.oneshot(Exchange::new(request, record.clone())).await.unwrap_or_else(|refusal| record.refusal.get_or_init(|| refusal).to_response()))
    }
}

/// The panic hook has already printed what happened.
pub fn answer_panic(_: Box<dyn Any + Send>) -> Response<Body> {
    Refusal::internal("the gateway failed on this request").to_response()
}
