//! Without a control plane, this upstream answers every request with the identity that the gateway gave it.

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::{HeaderMap, Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::folder::Folder;
use super::port::Reserved;
use super::{DevError, samples};
use crate::base::model::User;

const POLICY_FILE: &str = "policy.yaml";
const DEFAULT_ROLES: &str = include_str!("assets/default-roles.yaml");

/// Serves until the process ends. Returns the sections of the gateway's configuration that front it.
pub fn start(folder: &Folder) -> Result<Value, DevError> {
    folder.write(POLICY_FILE, &format!("{}---\n{DEFAULT_ROLES}", samples::RBAC))?;
    let reserved = Reserved::any()?;
    let address = reserved.address;
    let listener = reserved.listen().map_err(DevError::system("start the echo upstream"))?;
    let routes = Router::new()
        .route("/apis/authentication.k8s.io/v1/selfsubjectreviews", post(review).fallback(echo))
        .fallback(echo);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(json!({
        "upstream": {"servers": [format!("http://{address}")]},
        "authorization": {"policyFiles": [POLICY_FILE]},
    }))
}

/// Answers `kubectl auth whoami`.
async fn review(headers: HeaderMap) -> impl IntoResponse {
    let review = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "SelfSubjectReview",
        "status": {"userInfo": forwarded_user(&headers)},
    });
    (StatusCode::CREATED, Json(review))
}

async fn echo(
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    websocket: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let user = forwarded_user(&headers);
    let object = json!({
        "kind": "Echo",
        "metadata": {"name": user.name},
        "request": {"method": method.as_str(), "path": uri.path(), "query": uri.query()},
        "user": user,
    });
    match websocket {
        Ok(upgrade) => upgrade.on_upgrade(move |socket| watch(socket, object)),
        Err(_) => Json(object).into_response(),
    }
}

/// Serves a watch of one event.
async fn watch(mut socket: WebSocket, object: Value) {
    let event = json!({"type": "ADDED", "object": object});
    if socket.send(Message::text(event.to_string())).await.is_ok() {
        let _ = socket.send(Message::Close(None)).await;
    }
}

fn forwarded_user(headers: &HeaderMap) -> User {
    let mut user = User::default();
    for (name, value) in headers {
        let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
        match name.as_str() {
            "x-remote-user" => user.name = value,
            "x-remote-uid" => user.uid = value,
            "x-remote-group" => user.groups.push(value),
            other => {
                if let Some(key) = other.strip_prefix("x-remote-extra-") {
                    let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                    user.extra.entry(key).or_default().push(value);
                }
            }
        }
    }
    if user.name.is_empty() { User::anonymous() } else { user }
}
