//! The `store` section.

use serde::Deserialize;

use super::FilePath;

/// With neither back end named, the store is embedded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Store {
    pub embedded: Option<EmbeddedStore>,
    pub etcd: Option<EtcdStore>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EmbeddedStore {
    /// A folder; `data` by default.
    pub path: Option<FilePath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EtcdStore {
    pub urls: Vec<String>,
    /// `/openshift.io` by default.
    pub prefix: Option<String>,
    pub ca_file: Option<FilePath>,
    pub cert_file: Option<FilePath>,
    pub key_file: Option<FilePath>,
}
