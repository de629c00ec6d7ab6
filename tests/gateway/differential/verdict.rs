//! What each side made of a request, in one shape.

use super::audit::AuditLog;
use super::case::Case;
use crate::support::{Reply, Value};

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// The status of a request that was turned away before authorization.
    pub unreadable: Option<u16>,
    pub verb: String,
    pub object: Option<Object>,
    pub allowed: bool,
    /// The 403's `Status`, which a reply to HEAD lacks.
    pub refusal: Value,
}

#[derive(Debug, PartialEq)]
pub struct Object {
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub resource: String,
    pub subresource: String,
    pub name: String,
}

impl Verdict {
    pub fn of_gateway(case: &Case, reply: &Reply) -> Self {
        if reply.status != 201 {
            return Self { unreadable: Some(reply.status), ..Self::default() };
        }
        let explanation = reply.json()["status"].take();
        let info = &explanation["requestInfo"];
        Self {
            unreadable: None,
            verb: text(&info["verb"]),
            object: (info["isResourceRequest"] == true).then(|| Object::from(info)),
            allowed: explanation["allowed"] == true,
            refusal: if case.method == "HEAD" {
                Value::Null
            } else {
                comparable(explanation["refusal"].clone())
            },
        }
    }

    pub fn of_api_server(case: &Case, reply: &Reply, audit: &mut AuditLog) -> Self {
        // These come before the audit filter. Nothing that is let through here ends in either.
        if matches!(reply.status, 400 | 500) {
            return Self { unreadable: Some(reply.status), ..Self::default() };
        }
        let event = audit.take(reply.header("audit-id").unwrap());
        let object = event.get("objectRef").map(Object::from);
        let allowed = event["annotations"]["authorization.k8s.io/decision"] == "allow";
        assert_eq!(reply.status == 403, !allowed, "{case:?} got {reply:?}");
        assert!(object.is_none() || reply.status >= 300, "{case:?} reached a real resource: {reply:?}");
        let refusal = if allowed || case.method == "HEAD" { Value::Null } else { comparable(reply.json()) };
        Self { unreadable: None, verb: text(&event["verb"]), object, allowed, refusal }
    }

    pub fn message(&self) -> &str {
        self.refusal["message"].as_str().unwrap_or_default()
    }

    /// As in OpenShift, the gateway takes a named project for the namespace of that name.
    pub fn falls_under_the_project_rule(&self) -> bool {
        self.object.as_ref().is_some_and(|object| {
            object.group.is_empty() && object.resource == "projects" && !object.name.is_empty()
        })
    }
}

impl From<&Value> for Object {
    fn from(fields: &Value) -> Self {
        Self {
            group: text(&fields["apiGroup"]),
            version: text(&fields["apiVersion"]),
            namespace: text(&fields["namespace"]),
            resource: text(&fields["resource"]),
            subresource: text(&fields["subresource"]),
            name: text(&fields["name"]),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn comparable(mut status: Value) -> Value {
    if let Some(message) = status["message"].as_str() {
        status["message"] = with_sorted_roles(&with_stray_bytes_replaced(message)).into();
    }
    status
}

/// The API server lists missing roles in the order of a Go map.
fn with_sorted_roles(message: &str) -> String {
    let Some((start, list)) = message.strip_suffix(']').and_then(|rest| rest.rsplit_once("RBAC: [")) else {
        return message.to_owned();
    };
    let mut roles: Vec<&str> = list.split(", ").collect();
    roles.sort_unstable();
    format!("{start}RBAC: [{}]", roles.join(", "))
}

/// Go quotes a byte that is not UTF-8 as `\xff`. The gateway holds names as text, and shows U+FFFD.
fn with_stray_bytes_replaced(message: &str) -> String {
    let mut pieces = message.split("\\x");
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |done, piece| match piece.get(..2).map(|hex| u8::from_str_radix(hex, 16)) {
        Some(Ok(0x80..)) => format!("{done}\u{fffd}{}", &piece[2..]),
        _ => format!("{done}\\x{piece}"),
    })
}
