//! The `archive` section says where recordings and audit events are kept, and `recording` which shells are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Interval, Match};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Archive {
    /// This folder is the archive, and is made on first use with mode 0700. With neither this nor `s3`, the
    /// folder is `archive`.
    pub folder: Option<FilePath>,
    /// Uses an S3 bucket in place of the folder.
    pub s3: Option<S3>,
    /// What is older than this is deleted. The default is 90 days, and `0s` keeps everything.
    pub retention: Interval,
}

impl Default for Archive {
    fn default() -> Self {
        Self { folder: None, s3: None, retention: Interval::seconds(90 * 24 * 3600) }
    }
}

/// The credentials come from `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or else from a web identity
/// token, the container's credentials or the instance's role. `~/.aws` is not read. They must allow
/// `s3:PutObject`, `s3:GetObject`, `s3:DeleteObject` and `s3:ListBucket`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct S3 {
    /// This is the bucket's name. It is required.
    pub bucket: String,
    /// The archive is under this path in the bucket.
    pub prefix: String,
    /// This is the bucket's region. The default is `AWS_REGION`.
    pub region: Option<String>,
    /// This is the URL of a server other than Amazon's.
    pub endpoint: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Recording {
    /// These shells are recorded, and by default all. It is tried on the caller and on the target of `--as`.
    #[serde(rename = "match")]
    pub selector: Match,
    /// With `Refuse`, a shell that cannot be recorded does not start, or ends. With `Continue` it goes on.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// A shell that cannot be recorded does not start, or ends.
    Refuse,
    /// The shell goes on, and its recording says what is missing.
    Continue,
}
