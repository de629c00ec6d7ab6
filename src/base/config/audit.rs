//! The `audit` section says which events are recorded, and where they go.

use schemars::JsonSchema;
use serde::Deserialize;

use super::FilePath;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Audit {
    pub policy_file: Option<FilePath>,
    pub file: Option<AuditFile>,
    pub stdout: bool,
    pub webhook: Option<AuditWebhook>,
    /// Sends events to the `archive` too, where `propylon activity` reads them.
    pub archive: bool,
    /// This many events may wait for each sink.
    pub queue_size: usize,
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
    pub path: Option<FilePath>,
    #[serde(rename = "maxSizeMiB")]
    pub max_size_mib: u32,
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
    pub kubeconfig: Option<FilePath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum WhenFull {
    /// Lose events, and count them.
    Drop,
    /// Hold new requests back, and after a while refuse them.
    Block,
}
