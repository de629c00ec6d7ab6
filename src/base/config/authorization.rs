//! The `authorization` section lists the modes that decide on requests, with their settings.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{FilePath, Interval};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Authorization {
    /// These modes are asked in order. The default is `[RBAC, Delegate]` with a cluster, and otherwise
    /// `[RBAC]`.
    #[schemars(extend("items" = {"enum": ["RBAC", "Delegate", "ABAC", "Webhook"]}))]
    pub modes: Option<Vec<String>>,
    /// These files hold [RBAC objects](authorization.md#rbac-and-policy-files) besides the cluster's. An
    /// entry is a path alone, or has the keys below.
    pub policy_files: Vec<PolicyFile>,
    /// Sets up the mode `Delegate`, which asks the cluster.
    pub delegate: Delegate,
    /// Sets up the mode `ABAC`, which requires it.
    pub abac: Option<Abac>,
    /// Sets up the mode `Webhook`, which requires it.
    pub webhook: Option<Webhook>,
    /// This line is added to each 403 of the authorizers, to say where to ask for access.
    pub access_hint: Option<String>,
    /// Whoever may not list namespaces is shown [those that they may get](guardrails.md#ones-own-namespaces).
    pub filter_namespaces: bool,
}

/// A policy file is named by its path alone, or with the namespace that `kubectl apply -n` would be given.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum PolicyFile {
    Path(FilePath),
    InNamespace(NamespacedFile),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespacedFile {
    /// This is the file. It is required.
    path: FilePath,
    /// Objects that name no namespace get this one, as with `kubectl apply -n`. No object may name another.
    namespace: Option<String>,
}

/// A derived reader could only say that neither form fits.
impl<'de> Deserialize<'de> for PolicyFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            keys @ Value::Object(_) => NamespacedFile::deserialize(keys).map(Self::InNamespace),
            path => FilePath::deserialize(path).map(Self::Path),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl PolicyFile {
    pub fn path(&self) -> &FilePath {
        let (Self::Path(path) | Self::InNamespace(NamespacedFile { path, .. })) = self;
        path
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Path(_) => None,
            Self::InNamespace(file) => file.namespace.as_deref(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delegate {
    /// The cluster's answer is reused for this long if it allows.
    #[serde(rename = "authorizedTTL")]
    pub authorized_ttl: Interval,
    /// Any other answer is reused for this long.
    #[serde(rename = "unauthorizedTTL")]
    pub unauthorized_ttl: Interval,
}

impl Default for Delegate {
    fn default() -> Self {
        Self { authorized_ttl: Interval::seconds(10), unauthorized_ttl: Interval::seconds(1) }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Abac {
    /// Holds the policy, in Kubernetes' ABAC format. It is required.
    pub policy_file: Option<FilePath>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Webhook {
    /// Holds the webhook's URL, CA and credential. It is required. The gateway posts SubjectAccessReviews to
    /// that URL, path included.
    pub kubeconfig: Option<FilePath>,
    /// Each call may take this long.
    pub timeout: Interval,
    /// The webhook's answer is reused for this long if it allows.
    #[serde(rename = "authorizedTTL")]
    pub authorized_ttl: Interval,
    /// Any other answer is reused for this long.
    #[serde(rename = "unauthorizedTTL")]
    pub unauthorized_ttl: Interval,
    /// When the webhook cannot be asked, `Deny` answers 503 at once, and `NoOpinion` lets a later mode
    /// answer.
    pub failure_policy: FailurePolicy,
}

impl Default for Webhook {
    fn default() -> Self {
        let Delegate { authorized_ttl, unauthorized_ttl } = Delegate::default();
        Self {
            kubeconfig: None,
            timeout: Interval::seconds(3),
            authorized_ttl,
            unauthorized_ttl,
            failure_policy: FailurePolicy::Deny,
        }
    }
}

/// A failure policy says what follows when a webhook cannot be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    /// The request is refused, and no later mode is asked.
    Deny,
    /// A later mode may still allow the request.
    NoOpinion,
}
