//! The `authorization` section.

use serde::Deserialize;

use super::{FilePath, Interval};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Authorization {
    pub modes: Option<Vec<String>>,
    pub policy_files: Vec<FilePath>,
    pub delegate: Delegate,
    /// A line added to every refusal, on where to ask for access.
    pub access_hint: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Delegate {
    #[serde(rename = "authorizedTTL")]
    pub authorized_ttl: Interval,
    #[serde(rename = "unauthorizedTTL")]
    pub unauthorized_ttl: Interval,
}

impl Default for Delegate {
    fn default() -> Self {
        Self { authorized_ttl: Interval::seconds(10), unauthorized_ttl: Interval::seconds(1) }
    }
}
