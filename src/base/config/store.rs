//! The `store` section says where users, tokens and locks are kept.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::FilePath;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Store {
    /// Keeps the objects in a file, for one gateway.
    pub embedded: Option<EmbeddedStore>,
    /// Keeps the objects in etcd, at OpenShift's keys.
    pub etcd: Option<EtcdStore>,
    /// Keeps the objects as custom resources. The upstream must be a cluster.
    pub kubernetes: Option<KubernetesStore>,
    /// [Refuses people and workloads](revocation.md#while-the-store-is-out-of-reach) once a replica has been
    /// unable to learn of new locks for `upstream.maxStaleness`. It is the one key of this section that a
    /// reload can change.
    pub strict_locks: bool,
}

impl Store {
    pub fn has_same_backend(&self, other: &Self) -> bool {
        *self == Self { strict_locks: self.strict_locks, ..other.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EmbeddedStore {
    /// This folder holds `store.redb`. The default is `data`. A new folder gets mode 0700 and a new file
    /// 0600, and existing ones keep theirs.
    pub path: Option<FilePath>,
}

impl EmbeddedStore {
    pub fn folder(&self, base: &Path) -> PathBuf {
        self.path.as_ref().map_or_else(|| base.join("data"), |path| path.resolve(base))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EtcdStore {
    /// These are members of one etcd cluster, all `http` or all `https`. One is required. The TLS files need
    /// `https`.
    pub urls: Vec<String>,
    /// Every key starts with this, and its outer slashes are optional. The default is `/openshift.io`.
    pub prefix: Option<String>,
    /// Holds the CAs of etcd's certificates. The default is the system's.
    pub ca_file: Option<FilePath>,
    /// Holds the gateway's client certificate. It needs `keyFile`.
    pub cert_file: Option<FilePath>,
    /// Holds that certificate's key. It needs `certFile`.
    pub key_file: Option<FilePath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KubernetesStore {
    /// The custom resources are in this namespace, which must exist. The default is `propylon`.
    pub namespace: Option<String>,
}

impl KubernetesStore {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("propylon")
    }
}
