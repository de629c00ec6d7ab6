//! The `guardrails` section refuses what RBAC allows. Its rules choose requests as flow rules do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Enforcement;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Guardrail {
    /// Refusals name the rule by this. It is required, and must be unique.
    pub name: String,
    /// Chooses the requests that the rule [matches](guardrails.md#matching). A guardrail requires it. An
    /// unknown verb or cluster is an error, and so is a resource such as `secret` or `deployments.apps`.
    #[serde(rename = "match")]
    pub selector: Option<Match>,
    /// The rule passes over a request that fits any of these.
    pub except: Vec<Match>,
    /// The rule refuses the request, or [masks the Secrets](guardrails.md#masksecrets) in its reply.
    pub action: GuardrailAction,
    /// `Warn` and `Audit` only [try the rule](guardrails.md#trying-a-rule).
    pub enforcement: Enforcement,
    /// Whoever meets the rule is shown this text, of up to 1,024 bytes.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GuardrailAction {
    #[default]
    Deny,
    MaskSecrets,
}

/// Every list that is not empty must have an entry that fits, so `{}` is every request. An entry is a name,
/// or a prefix and `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Match {
    /// These are the names of users.
    pub users: Vec<String>,
    /// The user must be in one of these groups.
    pub groups: Vec<String>,
    /// These are the names of agents' tokens. No other credential fits, even with `*`.
    pub agents: Vec<String>,
    /// These are verbs as RBAC names them.
    pub verbs: Vec<String>,
    /// These are API groups, where `""` is the core one.
    pub api_groups: Vec<String>,
    /// These are resources, such as `pods`, or subresources, such as `pods/exec`.
    pub resources: Vec<String>,
    /// These are namespaces, where `""` stands for cluster-scoped objects and for paths such as `/metrics`.
    pub namespaces: Vec<String>,
    /// These are the names of a fleet's clusters.
    pub clusters: Vec<String>,
    /// True matches only long-running requests, and false only short ones.
    pub streams: Option<bool>,
}
