//! The `accessRequests` section offers groups that people may ask to be in for a while.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FilePath, Interval};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessRequests {
    /// Lists what people may ask for. Offers need a `store`.
    pub offers: Vec<AccessOffer>,
    /// A request waits this long for its answers, and then lapses.
    pub lapse_after: Interval,
    /// A request that is over is kept for this long. At most 20,000 are kept, past which the oldest of
    /// whoever has most go.
    pub retention: Interval,
    /// One person can have this many requests waiting for an answer. A self-approved request is held up only
    /// by 20 approved ones.
    pub max_pending: usize,
    /// Announces requests and answers to a URL.
    pub webhook: Option<AccessWebhook>,
}

impl Default for AccessRequests {
    fn default() -> Self {
        Self {
            offers: Vec::new(),
            lapse_after: Interval::seconds(3600),
            retention: Interval::seconds(90 * 24 * 3600),
            max_pending: 5,
            webhook: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessOffer {
    /// People ask for the offer by this DNS label. It is required.
    pub name: String,
    /// Tells people what the offer is for.
    pub description: String,
    /// The holder is in this group while the access lasts. It is required, and cannot be a reserved name.
    pub group: String,
    /// The group counts at these clusters alone. By default it counts at all.
    pub clusters: Vec<String>,
    /// Says who may ask. It needs `users` or `groups`.
    pub eligible: People,
    /// Says who may answer. It needs `users` or `groups`, unless the offer is self-approved.
    pub approvers: Approvers,
    /// This many different people must approve.
    pub approvals: usize,
    /// Grants a request at once, for emergencies.
    pub self_approved: bool,
    /// Nobody can ask for longer than this. The time runs from the approval.
    pub max_duration: Interval,
}

impl Default for AccessOffer {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            group: String::new(),
            clusters: Vec::new(),
            eligible: People::default(),
            approvers: Approvers::default(),
            approvals: 1,
            self_approved: false,
            max_duration: Interval::seconds(4 * 3600),
        }
    }
}

impl AccessOffer {
    /// The key is accepted both on the offer and among its approvers.
    pub fn is_self_approved(&self) -> bool {
        self.self_approved || self.approvers.self_approved
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|own| own == cluster)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct People {
    /// These users may ask. They are whole names, not patterns.
    pub users: Vec<String>,
    /// The members of these groups may ask. They are whole names too.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Approvers {
    /// These users may answer.
    pub users: Vec<String>,
    /// The members of these groups may answer.
    pub groups: Vec<String>,
    /// This means the same as the offer's own `selfApproved`.
    pub self_approved: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessWebhook {
    /// Announcements are posted to this URL, which is a secret.
    pub url: Option<String>,
    /// Holds the URL, in place of `url`.
    pub url_file: Option<FilePath>,
    /// Holds the CAs of that server's certificate.
    pub ca_file: Option<FilePath>,
}

impl std::fmt::Debug for AccessWebhook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("AccessWebhook").finish_non_exhaustive()
    }
}
