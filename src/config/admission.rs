//! The `admission` section.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Admission {
    pub plugins: Option<Vec<AdmissionPlugin>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AdmissionPlugin {
    pub name: String,
    /// Skips the plugin in namespaces of this OpenShift run level or a lower one.
    pub skip_run_level: Option<u8>,
}
