//! Every refusal is built here, and leaves as a Kubernetes `Status`.

use std::fmt::{Display, Write};
use std::time::Duration;

use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::{Body, RequestInfo, User};

/// A request ends with a reply, or is refused by the gateway.
pub type Outcome = Result<Response<Body>, Refusal>;

/// A refusal is the gateway's own answer to a request that it will not or cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Refusal(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    code: StatusCode,
    reason: &'static str,
    message: String,
    details: Option<Details>,
    /// Only logs and audit get the cause, since it may tell a stranger too much.
    cause: Option<String>,
    /// This is the upstream's own `Status`, where it refused a dry run of the request.
    relayed: Option<Value>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
}

impl Refusal {
    fn new(code: StatusCode, reason: &'static str, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Parts { code, reason, message, details: None, cause: None, relayed: None }))
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    /// Says only "Unauthorized", as the API server does. The cause goes to the log.
    pub fn unauthenticated(cause: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized").because(cause)
    }

    /// Words the refusal of an unauthorized request as the API server does, to the letter.
    pub fn not_authorized(user: &User, info: &RequestInfo, reason: &str) -> Self {
        let mut text = format!("User {} cannot {} ", quoted(&user.name), info.verb);
        text += &if info.is_resource_request {
            let place = match info.namespace.as_str() {
                "" => "at the cluster scope".to_owned(),
                namespace => format!("in the namespace {}", quoted(namespace)),
            };
            let (resource, group) = (quoted(&info.full_resource()), quoted(&info.api_group));
            format!("resource {resource} in API group {group} {place}")
        } else {
            format!("path {}", quoted(&info.path))
        };
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let separator = if reason.is_empty() { "" } else { ": " };
        Self::forbidden(info, format_args!("{text}{separator}{reason}"))
    }

    pub fn forbidden(info: &RequestInfo, why: impl Display) -> Self {
        let RequestInfo { api_group, resource, name, .. } = info;
        let dot = if api_group.is_empty() { "" } else { "." };
        let message = match (format!("{resource}{dot}{api_group}").as_str(), name.as_str()) {
            ("", _) => format!("forbidden: {why}"),
            (qualified, "") => format!("{qualified} is forbidden: {why}"),
            (qualified, name) => format!("{qualified} {} is forbidden: {why}", quoted(name)),
        };
        Self::forbidden_saying(&message).about(api_group, resource, name)
    }

    /// Makes a 403 whose whole message is an administrator's.
    pub fn forbidden_saying(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub fn not_found(group: &str, resource: &str, name: &str) -> Self {
        Self::of_object(StatusCode::NOT_FOUND, "NotFound", [group, resource, name], "not found")
    }

    pub fn already_exists(group: &str, resource: &str, name: &str) -> Self {
        Self::of_object(StatusCode::CONFLICT, "AlreadyExists", [group, resource, name], "already exists")
    }

    pub fn conflict(group: &str, resource: &str, name: &str) -> Self {
        let state = "has been modified; apply your changes to the latest version and try again";
        Self::of_object(StatusCode::CONFLICT, "Conflict", [group, resource, name], state)
    }

    pub fn conflict_saying(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", message)
    }

    /// A server-side apply would change fields that others have set. Each comes as its manager and its path.
    pub fn apply_conflicts(conflicts: &[(String, String)]) -> Self {
        let each: Vec<_> = conflicts.iter().map(|(manager, field)| format!("{manager}: {field}")).collect();
        let (count, plural) = (conflicts.len(), if conflicts.len() == 1 { "" } else { "s" });
        let message = format!("Apply failed with {count} conflict{plural}: {}", each.join("\n"));
        conflicts
            .iter()
            .fold(Self::new(StatusCode::CONFLICT, "Conflict", message), |refusal, (manager, field)| {
                refusal.with_status_cause("FieldManagerConflict", manager, field)
            })
    }

    /// A watch cannot go on from where it was asked to, and its client must list again.
    pub fn expired(message: impl Display) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    /// Refuses an object that is well-formed, but has a wrong value at `field`.
    pub fn invalid(kind: &str, name: &str, field: &str, problem: impl Display) -> Self {
        let problem = problem.to_string();
        let message = format!("{kind} {} is invalid: {field}: {problem}", quoted(name));
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
            .about("", kind, name)
            .with_status_cause("FieldValueInvalid", &problem, field)
    }

    pub fn unsupported_media_type(message: impl Display) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    fn of_object(
        code: StatusCode,
        reason: &'static str,
        [group, resource, name]: [&str; 3],
        state: &str,
    ) -> Self {
        let dot = if group.is_empty() { "" } else { "." };
        Self::new(code, reason, format!("{resource}{dot}{group} {} {state}", quoted(name)))
            .about(group, resource, name)
    }

    pub fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", "the server could not find the requested resource")
    }

    pub fn no_such_cluster() -> Self {
        let message =
            "the gateway serves no such cluster at this address; `propylon cluster list` shows yours";
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub fn misdirected(message: impl Display) -> Self {
        Self::new(StatusCode::MISDIRECTED_REQUEST, "BadRequest", message)
    }

    pub fn method_not_allowed(message: impl Display) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub fn body_too_large(limit: usize) -> Self {
        let message = format!("Request entity too large: limit is {limit}");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message)
    }

    pub fn headers_too_large(message: impl Display) -> Self {
        Self::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "RequestEntityTooLarge", message)
    }

    pub fn target_too_long(message: impl Display) -> Self {
        Self::new(StatusCode::URI_TOO_LONG, "RequestEntityTooLarge", message)
    }

    pub fn too_many_requests(message: impl Display, wait: Duration) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message).retry_after(wait)
    }

    pub fn internal(message: impl Display) -> Self {
        let message = format!("Internal error occurred: {message}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message)
    }

    /// The upstream failed after it may have acted. There is no `Retry-After`, which would make client-go
    /// repeat the write.
    pub fn bad_gateway(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "InternalError", message)
    }

    /// The gateway could not find out. That is never an allow, nor a 401 that costs a client its credential.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
            .retry_after(Duration::from_secs(1))
    }

    pub fn timeout(message: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", format!("Timeout: {message}"))
    }

    /// Passes on the upstream's refusal as it is.
    pub fn relayed(code: StatusCode, status: &[u8]) -> Self {
        let status = serde_json::from_slice::<Value>(status).ok().filter(|status| status["kind"] == "Status");
        let message = status.as_ref().and_then(|status| status["message"].as_str());
        let mut refusal = Self::new(code, "Unknown", message.unwrap_or(code.as_str()));
        refusal.0.relayed = status;
        if matches!(code, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            refusal = refusal.retry_after(Duration::ZERO);
        }
        refusal.because("the upstream refused a dry run of the request")
    }

    /// Adds what the operator needs to know and the client does not.
    pub fn because(mut self, cause: impl Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    /// Adds an entry to `details.causes`, which controllers match on.
    pub fn with_status_cause(mut self, reason: &str, message: &str, field: &str) -> Self {
        self.details().causes.push(json!({"reason": reason, "message": message, "field": field}));
        self
    }

    /// Adds to a 503 that no API server is up. The console matches on the cause, which names no server.
    pub fn with_upstream_down(mut self) -> Self {
        let message = "the API server is down or not ready";
        self.0.message = format!("{message}: {}", self.0.message);
        self.details().causes.push(json!({"reason": "UpstreamDown", "message": message}));
        self
    }

    /// Turns a 503 into a 429 for a watch. client-go keeps its place after the latter, and lists again after the former.
    pub fn answering(mut self, info: &RequestInfo) -> Self {
        if self.is_doubt() && info.verb == "watch" {
            (self.0.code, self.0.reason) = (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests");
        }
        self
    }

    /// Adds to a 403 that the offer `name` would cure it. Commands and the console match on the cause.
    pub fn with_offer(mut self, name: &str, advice: &str) -> Self {
        self.details().causes.push(json!({"reason": "AccessOffer", "message": name}));
        self.with_advice(advice)
    }

    pub fn with_advice(mut self, line: &str) -> Self {
        self.0.message = format!("{}\n{line}", self.0.message);
        self
    }

    fn about(mut self, group: &str, kind: &str, name: &str) -> Self {
        let details = self.details();
        (details.group, details.kind, details.name) = (group.to_owned(), kind.to_owned(), name.to_owned());
        self
    }

    fn retry_after(mut self, wait: Duration) -> Self {
        self.details().retry_after_seconds = Some((wait.as_secs_f64().ceil() as u64).max(1));
        self
    }

    fn details(&mut self) -> &mut Details {
        self.0.details.get_or_insert_default()
    }

    pub fn code(&self) -> StatusCode {
        self.0.code
    }

    pub fn reason(&self) -> &'static str {
        self.0.reason
    }

    /// Says whether the gateway could not find out, rather than found against the request.
    pub fn is_doubt(&self) -> bool {
        self.0.code == StatusCode::SERVICE_UNAVAILABLE
    }

    pub fn cause(&self) -> Option<&str> {
        self.0.cause.as_deref()
    }

    pub fn is_relayed(&self) -> bool {
        self.0.relayed.is_some()
    }

    pub fn to_status(&self) -> Value {
        if let Some(status) = &self.0.relayed {
            return status.clone();
        }
        let mut status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.0.message,
            "reason": self.0.reason,
        });
        if let Some(details) = &self.0.details {
            status["details"] = json!(details);
        }
        status["code"] = self.0.code.as_u16().into();
        status
    }

    pub fn to_response(&self) -> Response<Body> {
        let mut response = Response::new(Body::from(format!("{}\n", self.to_status()).into_bytes()));
        *response.status_mut() = self.0.code;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
        if let Some(seconds) = self.0.details.as_ref().and_then(|details| details.retry_after_seconds) {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// Quotes as Go's `%q` does, which is how the API server writes names into messages.
pub fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        // Writing to a String cannot fail.
        let _ = match c {
            '"' | '\\' => write!(out, "\\{c}"),
            '\x07'..='\r' => write!(out, "\\{}", char::from(b"abtnvfr"[c as usize - 7])),
            _ if is_printable(c) => out.write_char(c),
            '\0'..='\x7f' => write!(out, "\\x{:02x}", u32::from(c)),
            '\u{80}'..='\u{ffff}' => write!(out, "\\u{:04x}", u32::from(c)),
            _ => write!(out, "\\U{:08x}", u32::from(c)),
        };
    }
    out + "\""
}

fn is_printable(c: char) -> bool {
    c == ' '
        || !matches!(
            get_general_category(c),
            Category::Control
                | Category::Format
                | Category::PrivateUse
                | Category::Unassigned
                | Category::SpaceSeparator
                | Category::LineSeparator
                | Category::ParagraphSeparator
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(info: &RequestInfo, reason: &str) -> String {
        Refusal::not_authorized(&User { name: "<u>".into(), ..User::default() }, info, reason).to_string()
    }

    #[test]
    fn refusals_read_as_the_api_servers_do() {
        let log = RequestInfo {
            namespace: "a".into(),
            name: "p".into(),
            subresource: "log".into(),
            ..RequestInfo::resource("get", "", "pods")
        };
        assert_eq!(
            message(&log, ""),
            r#"pods "p" is forbidden: User "&lt;u&gt;" cannot get resource "pods/log" in API group "" in the namespace "a""#
        );
        assert_eq!(
            message(&RequestInfo::resource("list", "apps", "deployments"), "a<b"),
            r#"deployments.apps is forbidden: User "&lt;u&gt;" cannot list resource "deployments" in API group "apps" at the cluster scope: a<b"#
        );
        let path = RequestInfo { verb: "get".into(), path: "/metrics".into(), ..RequestInfo::default() };
        assert_eq!(message(&path, ""), r#"forbidden: User "&lt;u&gt;" cannot get path "/metrics""#);
    }

    #[test]
    fn names_are_quoted_as_go_does() {
        assert_eq!(quoted("a\"\\\n\x07\0\x7fé\u{a0}'"), r#""a\"\\\n\a\x00\x7fé\u00a0'""#);
    }

    #[test]
    fn the_cause_never_reaches_the_client() {
        let refusal = Refusal::unavailable("try later").because("etcd at 10.0.0.1 is down");
        assert!(!refusal.to_status().to_string().contains("etcd"));
        assert_eq!(refusal.to_response().headers()[RETRY_AFTER], "1");
    }
}
