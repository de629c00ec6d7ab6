//! The device flow (RFC 8628), for machines without a browser.
//!
//! A device's code is the user's code, a dot and a secret, so that one record serves both.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::accounts::Account;
use super::browser::Browser;
use super::error::{Error, ErrorPage};
use super::grants::{Grant, Purpose};
use super::routes::{Source, parse};
use super::sign_in::{self, Intent};
use super::{Server, pages};
use crate::model::secret::{self, hashed};
use crate::store::Revision;

pub const LIFE: Duration = Duration::from_secs(600);
const POLL_SECONDS: u8 = 2;
/// With no vowels they spell nothing, and none looks like a digit.
const LETTERS: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";
const CODE_LENGTH: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    client_id: String,
    client_secret: String,
    scope: String,
    user_code: String,
}

pub async fn begin(
    State(server): State<Arc<Server>>,
    Extension(Source(source)): Extension<Source>,
    headers: HeaderMap,
    form: Bytes,
) -> Result<Json<Value>, Error> {
    let form: Parameters = parse(form)?;
    let client = server.clients.authenticate(&headers, &form.client_id, &form.client_secret)?;
    if !client.has_device_flow {
        return Err(Error::new("unauthorized_client", "The client may not use the device flow."));
    }
    let scopes = client.scopes(&form.scope)?;
    server.limits.device_code(source)?;
    let (code, secret) = (new_code(), secret::random());
    let grant = Grant {
        client: client.name.clone(),
        scopes,
        secret_hash: hashed(&secret),
        device_address: source.to_string(),
        ..Grant::lasting(LIFE)
    };
    server.keep(Purpose::Device, &code, &grant).await?;
    let page = server.url("/oauth/device");
    Ok(Json(json!({
        "device_code": format!("{code}.{secret}"),
        "user_code": shown(&code),
        "verification_uri": page,
        "verification_uri_complete": format!("{page}?user_code={}", shown(&code)),
        "expires_in": LIFE.as_secs(),
        "interval": POLL_SECONDS,
    })))
}

fn new_code() -> String {
    // Bytes from 240 on would favour the first letters.
    let bytes = std::iter::repeat_with(secret::random_bytes).flatten().filter(|byte| *byte < 240);
    bytes.take(CODE_LENGTH).map(|byte| char::from(LETTERS[usize::from(byte) % LETTERS.len()])).collect()
}

pub fn shown(code: &str) -> String {
    code.split_at_checked(CODE_LENGTH / 2).map(|(left, right)| format!("{left}-{right}")).unwrap_or_default()
}

/// The code is not looked up before the user has signed in, so a stranger cannot guess at it.
pub async fn enter_code(
    State(server): State<Arc<Server>>,
    RawQuery(query): RawQuery,
    browser: Browser,
) -> Result<Response, ErrorPage> {
    let typed = parse::<Parameters>(query.unwrap_or_default())?.user_code;
    let code: String =
        typed.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_uppercase();
    if code.len() != CODE_LENGTH {
        return Ok(pages::device_code(!typed.is_empty()).into_response());
    }
    Ok(sign_in::offer(&server, browser, Intent::Device(code), "").await?)
}

fn unknown_code() -> Error {
    Error::invalid_request("That code is wrong, used or too old. Check it, or start again on the device.")
}

pub async fn pending(server: &Server, code: &str) -> Result<(Grant, Revision), Error> {
    let found = server.find(Purpose::Device, code).await?;
    found.filter(|(grant, _)| grant.account.is_none() && !grant.is_denied).ok_or_else(unknown_code)
}

/// Without an `account`, the device is refused.
pub async fn settle(server: &Server, code: &str, account: Option<Account>) -> Result<Html<String>, Error> {
    let (grant, revision) = pending(server, code).await?;
    let settled = Grant { is_denied: account.is_none(), account, ..grant };
    if !server.replace(Purpose::Device, code, &settled, revision).await? {
        return Err(unknown_code());
    }
    let title = if settled.is_denied { "The device was refused" } else { "The device is signed in" };
    Ok(pages::message(title, "You can close this page."))
}
