//! The `controllers` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interval;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Controllers {
    /// Where the Leases are kept by which replicas choose who runs each controller.
    pub lease_namespace: String,
    /// How long a leader that has gone silent keeps its place.
    pub lease_duration: Interval,
}

impl Default for Controllers {
    fn default() -> Self {
        Self { lease_namespace: "kube-system".to_owned(), lease_duration: Interval::seconds(15) }
    }
}
