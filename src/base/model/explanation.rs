//! The server and the commands share these wire types of the gateway's own access API.

use serde::{Deserialize, Serialize};

use super::rbac::{PolicyRule, RoleRef, Subject};
use super::{CredentialKind, RequestInfo, User};

pub const GROUP: &str = "access.propylon.internal";
/// Every group that the gateway serves has this one version.
pub const VERSION: &str = "v1";
pub const EXPLANATIONS: &str = "explanations";
pub const SUBJECT_LISTS: &str = "subjectlists";
pub const TOKEN_REQUESTS: &str = "tokenrequests";
pub const ROBOT_TOKENS: &str = "robottokens";
pub const CLUSTERS: &str = "clusters";
/// A cluster is served under this path and its name.
pub const CLUSTER_PREFIX: &str = "/clusters/";
pub const UPSTREAMS: &str = "upstreams";
pub const STREAMS: &str = "streams";
pub const ACTIVITIES: &str = "activities";
pub const GUARDRAILS: &str = "guardrails";
pub const USER_LOCKS: &str = "userlocks";

/// A request for an explanation or for a subject list has this body.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub spec: Spec,
}

/// The request in question is given as `attributes`, or as a `method` and `target` to resolve.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// This user's access is explained in place of the caller's.
    pub user: Option<User>,
    pub attributes: Option<RequestInfo>,
    pub method: Option<String>,
    pub target: Option<String>,
    /// The request switches protocols, as an exec does.
    pub upgrade: bool,
    /// With a create, the admission plugins judge this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<serde_json::Value>,
    /// With `user`, the answer also lists every RBAC rule that is bound to them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_rules: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub caller: Caller,
    /// This user's access was judged, who need not be the caller.
    pub user: User,
    /// This is given for a user other than the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_origin: Option<GroupOrigin>,
    pub request_info: RequestInfo,
    pub steps: Vec<Step>,
    /// Each plugin gives its verdict on `object`, once the request is authorized.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admission: Vec<PluginVerdict>,
    /// These are given for `all_rules`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<BoundRule>,
    pub allowed: bool,
    /// A refused request would get this `Status`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<serde_json::Value>,
}

/// This says where the groups of the user who was judged come from.
#[derive(Serialize, Deserialize)]
pub struct GroupOrigin {
    /// If this is false, the user may be in further groups, and a refusal may be wrong.
    pub known: bool,
    pub note: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub user: User,
    pub credential: CredentialKind,
    pub credential_id: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginVerdict {
    pub plugin: String,
    pub in_webhook: bool,
    pub verdict: Admittance,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FieldChange>,
}

/// The variants are ordered from the mildest to the harshest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Admittance {
    Skip,
    Allow,
    Change,
    Audit,
    Warn,
    Deny,
}

#[derive(Serialize, Deserialize)]
pub struct FieldChange {
    /// The path is written as in `spec.containers[0].image`.
    pub field: String,
    pub value: String,
}

/// A step is one authorizer's answer.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub authorizer: String,
    pub verb: String,
    pub answer: Answer,
    pub reason: String,
    /// These are the RBAC rule that allowed the request, or else the nearest ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<BoundRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Allow,
    Deny,
    NoOpinion,
    Unavailable,
}

/// A bound rule comes with the binding and the role by which it reaches a subject.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoundRule {
    pub subject: Subject,
    pub binding: BindingRef,
    pub role: RoleRef,
    pub rule: PolicyRule,
    /// The rule would need these to allow the request. The list is empty if it does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingRef {
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub from_policy_file: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubjectList {
    pub request_info: RequestInfo,
    pub subjects: Vec<AllowedSubject>,
    /// These modes may admit others, and cannot be asked whom.
    pub unlisted_modes: Vec<String>,
    /// These guardrails hold for the request, depending on who makes it. Each is as in the configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AllowedSubject {
    pub subject: Subject,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<BindingRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<RoleRef>,
    /// This says what admits the subject, where no binding does.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A lock shuts the subject out all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locked: bool,
    /// This guardrail refuses the subject all the same, unless a group that is not known here excepts them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub guardrail: String,
}
