//! This stage refuses a request unless `policy` allows it. The rules are in `policy/decide.rs`.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Request};

use super::flow_control::WithinLimits;
use crate::base::model::{Body, Call, Exchange, Refusal, Upgrade, query};
use crate::base::telemetry::Metrics;
use crate::gateway::layers::Stage;
use crate::policy::admission::document::{Document, Form, MAX_BODY_BYTES};
use crate::policy::guardrails::{Restrictions, Written};
use crate::policy::{Authorizer, Notes, Question};

/// This request is allowed, but perhaps only under restrictions, which the next stage applies.
pub struct Decided {
    request: Authorized,
    restrictions: Option<Box<Restrictions>>,
}

impl Decided {
    pub(super) fn is_restricted(&self) -> bool {
        self.restrictions.is_some()
    }

    pub(super) fn into_parts(self) -> (Authorized, Option<Box<Restrictions>>) {
        (self.request, self.restrictions)
    }
}

stage_output! {
    /// This request is allowed. Its methods change nothing that the decision went by.
    Authorized(Call)
}

pub struct Decide {
    pub authorizer: Arc<Authorizer>,
    pub metrics: Arc<Metrics>,
}

impl Stage<WithinLimits> for Decide {
    type Out = Decided;

    async fn run(&self, request: WithinLimits) -> Result<Decided, Refusal> {
        let mut request = Authorized(request.into_inner());
        let mut notes = Notes::default();
        let mut verdict = self.authorizer.decide(question(&request, None), &mut notes).await;
        let mut new_namespace = None;
        if verdict.is_ok() && notes.restrictions.needs_new_namespace {
            notes = Notes::default();
            new_namespace = Some(Box::pin(name_in_body(&mut request)).await?);
            let by_name = question(&request, new_namespace.as_deref());
            verdict = Box::pin(self.authorizer.decide(by_name, &mut notes)).await;
        }
        let (restrictions, record) = (notes.restrictions, &request.exchange.record);
        // A rule counts a request only if it made, or would have made, the difference.
        if !restrictions.met.is_empty() && (verdict.is_ok() || restrictions.has_refused) {
            self.report(&request, &restrictions);
        }
        let reason = match verdict {
            Ok(reason) => reason,
            Err(refusal) => {
                let refused = question(&request, new_namespace.as_deref());
                return Err(Box::pin(self.authorizer.point_to_offer(refusal, refused, &request.caller)).await);
            }
        };
        let _ = record.allowed_because.set(reason);
        if restrictions.is_empty() {
            return Ok(Decided { request, restrictions: None });
        }
        let _ = record.view.set(restrictions.view());
        request.0.exchange.lists_own_namespaces = restrictions.lists_own_namespaces;
        Ok(Decided { request, restrictions: Some(Box::new(restrictions)) })
    }
}

fn question<'q>(call: &'q Call, new_namespace: Option<&'q str>) -> Question<'q> {
    let is_apply = call.info.verb == "patch"
        && !matches!(
            Form::of(&call.exchange.http),
            Ok(Form::JsonPatch | Form::MergePatch | Form::StrategicPatch)
        );
    let written = Written { is_apply, new_namespace };
    Question { is_upgrade: call.exchange.upgrade.is_some(), written, ..Question::of(call, &call.info) }
}

async fn name_in_body(request: &mut Authorized) -> Result<String, Refusal> {
    let form = Form::of(&request.exchange.http)?;
    let document = Document::parse(form, request.buffer_body(MAX_BODY_BYTES).await?, &request.info)?;
    let text = |key: &str| document.tree["metadata"][key].as_str().unwrap_or_default();
    // The API server chooses the end of a generated name, so no entry that depends on that may fit.
    let name =
        if text("name").is_empty() { format!("{}?", text("generateName")) } else { text("name").to_owned() };
    // YAML goes on as the JSON that was judged, since another parser could read another name in it.
    let ((content_type, body), http) = (document.encode(), &mut request.0.exchange.http);
    http.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    http.headers_mut().insert(CONTENT_LENGTH, body.len().into());
    *http.body_mut() = Body::Full(body);
    Ok(name)
}

impl Decide {
    fn report(&self, call: &Call, restrictions: &Restrictions) {
        let mut lines = Vec::new();
        for (rule, said) in &restrictions.met {
            rule.count(&call.caller.user, &self.authorizer.locks.cluster, &call.info);
            self.metrics.count_guardrail(&rule.config.name, format!("{:?}", rule.config.enforcement));
            lines.push(said.as_str());
        }
        call.exchange.record.annotate("guardrails", lines.join("\n"));
    }
}

impl Authorized {
    /// A benchmark of a later stage starts from here.
    #[cfg(any(test, feature = "internals"))]
    pub fn unchecked(call: Call) -> Self {
        Self(call)
    }

    /// Changes the form in which the reply is asked for.
    pub fn renegotiate(&mut self, without: &[HeaderName], accept: HeaderValue) {
        let headers = self.0.exchange.http.headers_mut();
        without.iter().for_each(|name| drop(headers.remove(name)));
        headers.insert(ACCEPT, accept);
    }

    /// Turns a request to switch protocols into a plain one.
    pub fn take_upgrade(&mut self) -> Option<Upgrade> {
        self.0.exchange.upgrade.take()
    }

    /// Replaces the query with one that asks for no more.
    pub(super) fn narrow_query(&mut self, query: &str) -> Result<(), Refusal> {
        let uri = self.0.exchange.http.uri_mut();
        *uri = format!("{}?{query}", uri.path()).try_into().map_err(Refusal::bad_request)?;
        Ok(())
    }

    /// Reads the whole body, which can still be forwarded afterwards.
    pub async fn buffer_body(&mut self, limit: usize) -> Result<Bytes, Refusal> {
        let claim = self.exchange.record.body_claim();
        self.0.exchange.http.body_mut().buffer(limit, claim).await
    }

    /// Returns a copy with another body, so that admission can send one request more than once.
    pub fn with_body(&self, content_type: &'static str, body: Bytes) -> Self {
        let Call { exchange, caller, impersonated, info } = &self.0;
        let length = body.len().into();
        let mut http = Request::new(Body::Full(body));
        *http.method_mut() = exchange.http.method().clone();
        *http.uri_mut() = exchange.http.uri().clone();
        *http.headers_mut() = exchange.http.headers().clone();
        http.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        http.headers_mut().insert(CONTENT_LENGTH, length);
        let mut copy = Exchange::new(http, exchange.record.clone());
        copy.lists_own_namespaces = exchange.lists_own_namespaces;
        copy.impersonation.clone_from(&exchange.impersonation);
        let (caller, impersonated, info) = (caller.clone(), impersonated.clone(), info.clone());
        Self(Call { exchange: copy, caller, impersonated, info })
    }

    /// Turns the request into one that stores nothing, and asks for its result in plain JSON.
    pub fn into_dry_run(mut self) -> Result<Self, Refusal> {
        self.renegotiate(&[ACCEPT_ENCODING], HeaderValue::from_static("application/json"));
        self.narrow_query(&query::for_dry_run(self.exchange.http.uri().query().unwrap_or_default()))?;
        Ok(self)
    }
}
