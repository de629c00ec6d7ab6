//! These types describe a recording, in the archive and in the `recordings` resource alike.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const RECORDINGS: &str = "recordings";

/// This is known before the shell starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub started: Timestamp,
    /// This is whom the credential names, whoever they act as.
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub acting_as: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_requests: Vec<String>,
    pub source: String,
    pub cluster: String,
    pub namespace: String,
    pub pod: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub container: String,
    /// Only a debug container has an image here.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    pub tty: bool,
    /// What was typed is in the recording.
    pub input: bool,
    #[serde(rename = "auditID")]
    pub audit_id: String,
    /// This names the heartbeat of the gateway that writes the recording.
    pub writer: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Exec,
    Attach,
    PortForward,
    Debug,
}

impl Kind {
    pub fn has_content(self) -> bool {
        matches!(self, Self::Exec | Self::Attach)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// This says why the shell ended, if not by its command's exit, or what the recording lacks.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub protocol: String,
    pub segments: u32,
    /// The segments take this many bytes.
    pub size: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub binary: Vec<Binary>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Running,
    Complete,
    /// Some of the shell is missing: its gateway died, or it went on unrecorded.
    Cut,
}

/// This stands for a stream that carried binary data. The size and the hash are those of the whole stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Binary {
    pub stream: String,
    pub size: u64,
    pub sha256: String,
}
