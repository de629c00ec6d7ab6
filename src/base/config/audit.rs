//! The `audit` section says which events are recorded, and where they go.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FilePath;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Audit {
    /// Holds an `audit.k8s.io/v1` Policy. It is required unless `archive` is true, when by default every
    /// request is recorded at `Metadata`.
    pub policy_file: Option<FilePath>,
    /// Writes events to a file.
    pub file: Option<AuditFile>,
    /// Writes events to standard output.
    pub stdout: bool,
    /// Posts events to a server.
    pub webhook: Option<AuditWebhook>,
    /// Keeps events in the archive, where [`propylon activity`](activity.md) reads them.
    pub archive: bool,
    /// This many events may wait for each [sink](observability.md#sinks).
    pub queue_size: usize,
    /// While a queue is full, `Drop` loses new events and counts them. `Block` holds new requests back, and
    /// after a while refuses them.
    pub when_full: WhenFull,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            policy_file: None,
            file: None,
            stdout: false,
            webhook: None,
            archive: false,
            queue_size: 10_000,
            when_full: WhenFull::Drop,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuditFile {
    /// This names a file in a folder that exists. It is required.
    pub path: Option<FilePath>,
    /// The file is rotated at this size.
    #[serde(rename = "maxSizeMiB")]
    pub max_size_mib: u32,
    /// This many old files are kept.
    pub max_backups: u16,
}

impl Default for AuditFile {
    fn default() -> Self {
        Self { path: None, max_size_mib: 100, max_backups: 5 }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuditWebhook {
    /// Says where to post events. It is required.
    pub kubeconfig: Option<FilePath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenFull {
    /// Lose events, and count them.
    Drop,
    /// Hold new requests back, and after a while refuse them.
    Block,
}
