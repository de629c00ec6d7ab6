//! An [`Event`] is the part of a stored audit event that says whose it is, when it was, and what happened.

use std::borrow::Cow;

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::base::model::RequestInfo;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event<'l> {
    #[serde(borrow, rename = "auditID")]
    pub id: Cow<'l, str>,
    #[serde(borrow)]
    stage: Cow<'l, str>,
    #[serde(borrow, rename = "requestURI")]
    uri: Cow<'l, str>,
    #[serde(borrow)]
    pub verb: Cow<'l, str>,
    #[serde(borrow)]
    pub user: Caller<'l>,
    pub impersonated_user: Impersonated,
    pub authentication_metadata: Authentication,
    #[serde(rename = "sourceIPs")]
    pub sources: Vec<String>,
    #[serde(borrow)]
    object_ref: Option<ObjectRef<'l>>,
    pub response_status: Status,
    request_received_timestamp: Timestamp,
    stage_timestamp: Timestamp,
    pub annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Caller<'l> {
    #[serde(borrow)]
    pub username: Cow<'l, str>,
    /// Only a summary needs these, so they are left unparsed.
    #[serde(borrow)]
    pub groups: Option<&'l RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Impersonated {
    pub username: String,
    pub groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Authentication {
    pub impersonation_constraint: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef<'l> {
    #[serde(borrow)]
    api_group: Cow<'l, str>,
    #[serde(borrow)]
    resource: Cow<'l, str>,
    #[serde(borrow)]
    subresource: Cow<'l, str>,
    #[serde(borrow)]
    namespace: Cow<'l, str>,
    #[serde(borrow)]
    name: Cow<'l, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    /// This is zero if the client left before any reply.
    pub code: u16,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    pub decision: String,
    #[serde(rename = "audit.propylon.internal/cluster")]
    pub cluster: String,
    #[serde(rename = "audit.propylon.internal/agent")]
    pub agent: String,
    #[serde(rename = "audit.propylon.internal/access-request")]
    pub access_request: String,
    #[serde(rename = "audit.propylon.internal/refused")]
    pub refused: String,
    #[serde(rename = "audit.propylon.internal/cause")]
    pub cause: String,
    #[serde(rename = "audit.propylon.internal/recording")]
    pub recording: String,
    #[serde(rename = "audit.propylon.internal/sign-in")]
    pub sign_in: String,
    #[serde(rename = "audit.propylon.internal/login")]
    pub login: String,
    #[serde(rename = "audit.propylon.internal/identity")]
    pub identity: String,
    #[serde(rename = "audit.propylon.internal/client")]
    pub client: String,
    #[serde(rename = "audit.propylon.internal/token")]
    pub token: String,
    #[serde(rename = "audit.propylon.internal/transition")]
    pub transition: String,
    #[serde(rename = "audit.propylon.internal/offer")]
    pub offer: String,
    #[serde(rename = "audit.propylon.internal/requester")]
    pub requester: String,
    #[serde(rename = "audit.propylon.internal/by")]
    pub by: String,
    #[serde(rename = "audit.propylon.internal/note")]
    pub note: String,
}

impl<'l> Event<'l> {
    pub fn parse(line: &'l [u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(line).ok().filter(|event| !event.id.is_empty())
    }

    /// Only a request that is not for a resource has its `path` set.
    pub fn info(&self) -> RequestInfo {
        let verb = self.verb.to_string().into();
        let Some(object) = &self.object_ref else {
            return RequestInfo { verb, path: self.path().into_owned(), ..RequestInfo::default() };
        };
        RequestInfo {
            verb,
            subresource: object.subresource.to_string(),
            namespace: object.namespace.to_string(),
            name: object.name.to_string(),
            ..RequestInfo::resource("", &object.api_group, &object.resource)
        }
    }

    fn path(&self) -> Cow<'_, str> {
        percent_decode_str(self.uri.split('?').next().unwrap_or_default()).decode_utf8_lossy()
    }

    /// Says whether the path itself names an object. `objectRef` may have taken its name from the body.
    pub fn has_name_in_path(&self) -> bool {
        let path = self.path();
        let segments: Vec<&str> = path.trim_matches('/').split('/').take(10).collect();
        let (["clusters", _, rest @ ..] | rest) = &segments[..];
        let (["apis", _, _, rest @ ..] | [_, _, rest @ ..] | rest) = rest;
        match rest {
            ["namespaces", _, _] => false,
            _ => rest.len() > 1,
        }
    }

    /// Says whether this is the one event that stands for its request. For a stream that is its start.
    pub fn stands_for_request(&self) -> bool {
        let code = self.response_status.code;
        let was_answered = code != 0 && self.annotations.refused.is_empty();
        match &*self.stage {
            "RequestReceived" => false,
            "ResponseStarted" => true,
            _ => !(was_answered && (code < 200 || self.info().is_long_running())),
        }
    }

    /// The event is filed under this time. The end of a stream may come days after its request.
    pub fn time(&self) -> Timestamp {
        if self.stands_for_request() { self.request_received_timestamp } else { self.stage_timestamp }
    }

    /// Names who acted. A failed sign-in has no user, but may have been for a name that a provider knows.
    pub fn actor(&self) -> &str {
        let notes = &self.annotations;
        if notes.transition.is_empty() {
            first_of(&self.user.username, &notes.login)
        } else {
            first_of(&notes.by, &notes.requester)
        }
    }

    /// Names whom the event is about: whoever was impersonated, or asked for access, or else the actor.
    pub fn subject(&self) -> &str {
        first_of(first_of(&self.impersonated_user.username, &self.annotations.requester), self.actor())
    }
}

/// Returns the first that is not empty.
pub fn first_of<'t>(one: &'t str, other: &'t str) -> &'t str {
    if one.is_empty() { other } else { one }
}
