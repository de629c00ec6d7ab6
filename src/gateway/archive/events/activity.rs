//! An [`Activity`] tells what an audit event means to a person who reads a timeline.

use serde::Serialize;
use serde_json::{Value, json};

use super::event::{Event, first_of};
use crate::base::model::RequestInfo;
use crate::base::model::explanation::{EXPLANATIONS, GROUP, SUBJECT_LISTS};

const ALLOWED: &str = "Allowed";
const REFUSED: &str = "Refused";
const FAILED: &str = "Failed";
pub const OUTCOMES: [&str; 3] = [ALLOWED, REFUSED, FAILED];
pub const READ_VERBS: [&str; 5] = ["get", "list", "watch", "head", "options"];
const REVIEW_GROUPS: [&str; 3] =
    ["authentication.k8s.io", "authorization.k8s.io", "authorization.openshift.io"];

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Type {
    Write,
    Read,
    Refusal,
    SignIn,
    AccessRequest,
    Shell,
}

pub struct Activity<'e> {
    event: &'e Event<'e>,
    pub info: RequestInfo,
    pub outcome: &'static str,
}

impl<'e> Activity<'e> {
    pub fn of(event: &'e Event<'e>) -> Self {
        let outcome = match (event.annotations.sign_in.as_str(), event.response_status.code) {
            ("success", _) | ("", 100..=399) => ALLOWED,
            (_, 500..) => FAILED,
            // A page that asks for the password again has any code.
            ("failure" | "refused" | "throttled", _) | (_, 401 | 403 | 429) => REFUSED,
            _ => FAILED,
        };
        Self { event, info: event.info(), outcome }
    }

    pub fn kind(&self) -> Type {
        let (notes, info) = (&self.event.annotations, &self.info);
        let is_oauth = info.path.starts_with("/oauth/");
        // A shell by way of the kubelet's own API is such a tunnel, and its verb is `get`.
        let is_proxied_tunnel = info.is_proxied() && self.event.response_status.code == 101;
        if !notes.transition.is_empty() {
            Type::AccessRequest
        } else if is_oauth && !(notes.sign_in.is_empty() && notes.token.is_empty()) {
            Type::SignIn
        } else if is_oauth && info.path != "/oauth/revoke" && self.event.actor().is_empty() {
            // Challenges, forms and a device's polling come before any sign-in, and are nobody's yet.
            Type::Read
        } else if self.outcome == REFUSED {
            Type::Refusal
        } else if info.opens_tunnel_to_pod() || is_proxied_tunnel || !notes.recording.is_empty() {
            Type::Shell
        } else if READ_VERBS.contains(&&*info.verb) || is_question(info) {
            Type::Read
        } else {
            Type::Write
        }
    }

    /// Builds the `spec` of the API's object. Clients choose much of this text, so each field is bounded.
    pub fn spec(&self, cluster: &str) -> Value {
        let (event, info, notes) = (self.event, &self.info, &self.event.annotations);
        let (resource, message) = (info.full_resource(), self.message());
        let texts: [(&str, &str); 14] = [
            ("user", event.actor()),
            ("actingAs", &event.impersonated_user.username),
            ("agent", &notes.agent),
            ("cluster", cluster),
            ("verb", &info.verb),
            ("apiGroup", &info.api_group),
            ("resource", &resource),
            ("namespace", &info.namespace),
            ("object", &info.name),
            ("path", &info.path),
            ("outcome", self.outcome),
            ("message", &message),
            ("source", event.sources.first().map_or("", String::as_str)),
            // The recording of a shell that did not start is deleted again.
            ("recording", if self.outcome == ALLOWED { notes.recording.as_str() } else { "" }),
        ];
        let mut spec = json!({"time": format!("{:.6}", event.time()), "type": self.kind()});
        for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            spec[key] = text[..text.floor_char_boundary(512)].into();
        }
        if event.response_status.code != 0 {
            spec["code"] = event.response_status.code.into();
        }
        spec
    }

    /// No write is called a dry run: a body, a proxy or an overlong query can each make `dryRun` count for nothing.
    fn message(&self) -> String {
        let (notes, status) = (&self.event.annotations, &self.event.response_status);
        match (self.kind(), notes.sign_in.as_str()) {
            (Type::AccessRequest, _) => {
                let step = format!("{}: {} for {}", notes.transition, notes.offer, notes.requester);
                if notes.note.is_empty() { step } else { format!("{step}: {}", notes.note) }
            }
            (Type::SignIn, "success") => format!("signed in as {}", notes.identity),
            (Type::SignIn, "") => format!("a token was issued to {}", notes.client),
            (Type::SignIn, "throttled") => "too many attempts to sign in".to_owned(),
            (Type::SignIn, _) => first_of(&notes.cause, "the sign-in failed").to_owned(),
            _ if status.code == 0 => "the client left before the reply".to_owned(),
            // The client is told no more than "Unauthorized".
            _ if status.code == 401 => first_of(&notes.cause, &status.message).to_owned(),
            _ => first_of(&status.message, &notes.cause).to_owned(),
        }
    }
}

/// Such a request is posted, but changes nothing.
fn is_question(info: &RequestInfo) -> bool {
    (REVIEW_GROUPS.contains(&info.api_group.as_str()) && info.resource.ends_with("reviews"))
        || info.is_for(GROUP, EXPLANATIONS)
        || info.is_for(GROUP, SUBJECT_LISTS)
}
