//! The objects that the store keeps. OpenShift's have only the fields that the gateway uses.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const TOKEN_PREFIX: &str = "sha256~";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessToken {
    /// See [`token_object_name`]. It is not a credential.
    pub name: String,
    /// Unix seconds.
    pub created: i64,
    pub deleting: bool,
    pub client_name: String,
    /// Seconds after `created`; 0 is never.
    pub expires_in: i64,
    pub scopes: Vec<String>,
    pub user_name: String,
    pub user_uid: String,
    /// A deadline in seconds after `created`, which use moves back; 0 is never.
    pub inactivity_timeout_seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredUser {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub users: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuthClient {
    pub name: String,
    /// `None` leaves it to the gateway's default; 0 is never.
    pub access_token_inactivity_timeout_seconds: Option<i32>,
}

/// Shuts a user out. It is stored under the [`object_name`] of that user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lock {
    pub user: String,
    /// `None` is until it is removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The user is shown it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub locked_by: String,
    pub created: Option<Timestamp>,
}

impl Lock {
    pub fn is_in_force(&self) -> bool {
        self.until.is_none_or(|until| Timestamp::now() < until)
    }
}

/// A name that can stand in a path and a key: `text` itself where it can, else `b64:` and its base64.
pub fn object_name(text: &str) -> Cow<'_, str> {
    const ENCODED: &str = "b64:";
    if text.contains(['/', '%']) || text.starts_with(ENCODED) || matches!(text, "" | "." | ".." | "~") {
        format!("{ENCODED}{}", URL_SAFE_NO_PAD.encode(text)).into()
    } else {
        text.into()
    }
}

/// The name that a bearer token is stored under. `None` if it is not an OAuth access token.
pub fn token_object_name(token: &str) -> Option<String> {
    let hash = digest(&SHA256, token.strip_prefix(TOKEN_PREFIX)?.as_bytes());
    Some(format!("{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(hash)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_named_by_the_hash_of_what_follows_its_prefix() {
        let secret = "A".repeat(43);
        assert_eq!(
            token_object_name(&format!("sha256~{secret}")).as_deref(),
            Some("sha256~DwBzhbb51LfusnSGBa_hqYSgo7-j8BTQnip4TOnlzRo")
        );
        assert_eq!(token_object_name(&secret), None);
    }
}
