//! The `archive` section says where recordings and audit events are kept, and `recording` which shells are.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FilePath, Interval, Match};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Archive {
    /// With neither this nor `s3`, the folder is `archive`, beside the configuration.
    pub folder: Option<FilePath>,
    pub s3: Option<S3>,
    /// What is older than this is deleted. Zero keeps everything.
    pub retention: Interval,
}

impl Default for Archive {
    fn default() -> Self {
        Self { folder: None, s3: None, retention: Interval::seconds(90 * 24 * 3600) }
    }
}

/// The credentials come from the environment, as they do for the cloud's own tools.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct S3 {
    pub bucket: String,
    pub prefix: String,
    pub region: Option<String>,
    /// This is the URL of a server other than Amazon's.
    pub endpoint: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Recording {
    #[serde(rename = "match")]
    pub selector: Match,
    pub on_failure: OnFailure,
    /// Keeps what is typed too, passwords included.
    pub input: bool,
    /// A recording that reaches this size counts as failed.
    #[serde(rename = "maxSizeMiB")]
    pub max_size_mib: u32,
}

impl Default for Recording {
    fn default() -> Self {
        Self { selector: Match::default(), on_failure: OnFailure::Refuse, input: false, max_size_mib: 1024 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// A shell that cannot be recorded does not start, or ends.
    Refuse,
    /// The shell goes on, and its recording says what is missing.
    Continue,
}
