//! A request for a [`Resource`] is dispatched by its verb here, and a list is cut into pages.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::form::Form;
use super::resource::{ResourceRequest, Served, stamped};
use super::snapshot::{History, Snapshot};
use super::write::Write;
use super::{MAX_BODY_BYTES, json_reply, watch};
use crate::base::model::headers::add_warning;
use crate::base::model::{Body, Outcome, Refusal};
use crate::gateway::forward::Forwarder;
use crate::gateway::stages::admit::Admitted;
use crate::policy::Authorizer;

const WAIT_FOR_TURN: Duration = Duration::from_secs(5);

pub struct Rest {
    pub authorizer: Arc<Authorizer>,
    pub forwarder: Arc<Forwarder>,
    pub history: History,
    /// This is cancelled when a reload replaces these resources.
    pub replaced: CancellationToken,
}

impl Rest {
    /// Dispatches by the request info that was authorized, never by a second reading of the path.
    pub async fn serve(&self, served: &Arc<Served>, mut admitted: Admitted) -> Outcome {
        let resource = served.resource.as_ref();
        let (description, info) = (resource.description(), admitted.info.clone());
        let names_object = matches!(&*info.verb, "get" | "update" | "patch" | "delete");
        if !description.verbs.contains(&&*info.verb)
            || (info.verb == "create" && !info.name.is_empty() && !resource.is_created_at_its_name())
        {
            let (plural, verbs) = (description.plural, description.verbs.join(", "));
            return Err(Refusal::method_not_allowed(format_args!("{plural} take only these verbs: {verbs}")));
        }
        if names_object && info.name.is_empty() {
            return Err(Refusal::bad_request("the path names no object"));
        }
        if info.verb == "watch" {
            return watch::open(
                served.clone(),
                admitted,
                self.history.clone(),
                self.replaced.clone(),
                &self.forwarder,
            );
        }
        let body = admitted.buffer_body(MAX_BODY_BYTES).await?;
        let call = &**admitted;
        let mut request = ResourceRequest::of(call);
        if !matches!(&*info.verb, "get" | "list") {
            // A client can hold its body back until it is locked, and then lift the lock or mint a token.
            request.caller = self.forwarder.streams.authorize_again(call).await?;
            if call.impersonated.is_none() {
                request.subject = request.caller.user.clone();
            }
        }
        if let Some(response) = resource.own_reply(&request).await? {
            return Ok(with_warnings(response, &request));
        }
        // kubectl puts a deletion's options in its body.
        let options: Value = match info.verb == "delete" && !body.is_empty() {
            true => serde_json::from_slice(&body).map_err(Refusal::bad_request)?,
            false => Value::Null,
        };
        request.is_dry_run |= options["dryRun"].as_array().is_some_and(|stages| !stages.is_empty());
        let (request, http) = (&request, &call.exchange.http);
        let write = Write { resource, request, call, authorizer: &self.authorizer, body: &body };
        let form = Form::asked_in(http.headers());
        let (object, is_created) = match &*info.verb {
            "list" => (self.list(served, request, form).await?, false),
            "get" => (form.one(description, stamped(resource.get(request).await?)), false),
            "create" => (write.create().await?, true),
            "update" | "patch" => write.change().await?,
            "delete" => {
                write.delete(&options).await?;
                let details =
                    json!({"name": info.name, "group": description.group, "kind": description.plural});
                (
                    json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details}),
                    false,
                )
            }
            _ => return Err(Refusal::no_such_route()),
        };
        let status = if is_created { StatusCode::CREATED } else { StatusCode::OK };
        Ok(with_warnings(json_reply(status, &object), request))
    }

    async fn list(&self, served: &Served, request: &ResourceRequest, form: Form) -> Result<Value, Refusal> {
        let limit: Option<i64> = asked_limit(request)?;
        let place: Option<(String, String)> = asked_place(request)?;

        // Another replica has no snapshot, and goes on from the same object in a new one.
        let snapshot = match place.as_ref().and_then(|(version, _)| self.history.find(request, version)) {
            Some(kept) => kept,
            None => Snapshot::take(served.resource.as_ref(), request).await?,
        };
        self.history.keep(request, &snapshot);
        let (version, rest) = match &place {
            None => (&snapshot.version, &snapshot.items[..]),
            Some((version, last)) => {
                let index = snapshot.items.iter().position(|item| item.name == *last);
                let expired = || Refusal::expired("the continue token is too old; list again without it");
                (version, &snapshot.items[index.ok_or_else(expired)? + 1..])
            }
        };
        let limit = limit
            .and_then(|limit| usize::try_from(limit).ok())
            .filter(|limit| *limit > 0 && snapshot.can_be_kept());
        let (page, later) = rest.split_at(limit.map_or(rest.len(), |limit| limit.min(rest.len())));
        let mut metadata = json!({"resourceVersion": version});
        if let Some(last) = page.last().filter(|_| !later.is_empty()) {
            metadata["continue"] = continue_token(&json!([version, last.name]));
            metadata["remainingItemCount"] = later.len().into();
        }
        Ok(form.list(
            served.resource.description(),
            metadata,
            page.iter().map(|item| item.object()).collect(),
        ))
    }
}

pub fn asked_limit<N: FromStr>(request: &ResourceRequest) -> Result<Option<N>, Refusal> {
    let limit = request.option("limit").map(|limit| limit.parse::<N>()).transpose();
    limit.map_err(|_| Refusal::bad_request("limit must be a whole number"))
}

pub fn continue_token(place: &Value) -> Value {
    BASE64_URL_SAFE_NO_PAD.encode(place.to_string()).into()
}

/// Reads back the place that [`continue_token`] was given.
pub fn asked_place<P: DeserializeOwned>(request: &ResourceRequest) -> Result<Option<P>, Refusal> {
    let Some(token) = request.option("continue") else { return Ok(None) };
    let json = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    serde_json::from_slice::<P>(&json)
        .map(Some)
        .map_err(|_| Refusal::bad_request("the continue token is not one of ours; list again without it"))
}

/// Waits a little for one of `turns`, and then refuses with the message `busy`.
pub async fn turn<'t>(turns: &'t Semaphore, busy: &'static str) -> Result<SemaphorePermit<'t>, Refusal> {
    let permit = timeout(WAIT_FOR_TURN, turns.acquire()).await.ok().and_then(Result::ok);
    permit.ok_or_else(|| Refusal::too_many_requests(busy, WAIT_FOR_TURN))
}

fn with_warnings(mut response: Response<Body>, request: &ResourceRequest) -> Response<Body> {
    request.warnings().iter().for_each(|warning| add_warning(response.headers_mut(), warning));
    response
}
