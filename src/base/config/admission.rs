//! The `admission` section lists the plugins that judge writes, and sets up the webhook.

use std::net::{Ipv4Addr, SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Interval};
use crate::base::model::labels::LabelSelector;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Admission {
    /// Lists the plugins, which run in a fixed order whatever the list's. The default is `NamespaceLifecycle`
    /// with a cluster. A list replaces that, so `[]` runs none.
    pub plugins: Option<Vec<AdmissionPlugin>>,
    /// Serves [the webhook](admission.md#the-webhook), for plugins that run there. It needs `clientCAFile` or
    /// `secretFile`, and a caller must pass each that is set.
    pub webhook: Option<AdmissionWebhook>,
}

/// Each plugin's settings stand beside `name`. A setting that belongs to another plugin is an error.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AdmissionPlugin {
    /// This is `UserAgent`, `NamespaceLifecycle`, `ProjectNodeSelector`, `ImagePolicy`, `BuildByStrategy` or
    /// `ClusterResourceQuota`. It is required.
    pub name: String,
    /// The plugin runs in the gateway, or in the API server's webhook.
    pub run_in: Place,
    /// With `Warn` or `Audit` the plugin refuses and changes nothing. What it would have done goes to the log
    /// and the audit event, and with `Warn` to kubectl too.
    pub enforcement: Enforcement,
    /// Skips the plugin in namespaces of this OpenShift run level or a lower one. The default is 1 for
    /// ImagePolicy and ClusterResourceQuota, and `Never` for the others. `default`, `kube-system` and
    /// `kube-public` have level 0, and `openshift`, `openshift-infra` and `openshift-node` have level 1. The
    /// label `openshift.io/run-level` also gives a level.
    pub skip_run_level: Option<SkippedLevel>,
    /// Skips the plugin in the namespaces that this label selector leaves out.
    pub namespace_selector: Option<LabelSelector>,
    /// A write gets 503 if the plugin takes longer than this, not counting the wait for the client's body.
    /// The default is `13s`.
    pub timeout: Option<Interval>,

    /// ProjectNodeSelector gives these pairs, written `key=value,key=value`, to pods whose namespace has no
    /// annotation `openshift.io/node-selector`.
    pub default_node_selector: Option<String>,

    /// ImagePolicy allows only these registries, and by default any. An entry is a registry
    /// (`registry.example:5000`), any under a domain (`*.example.com`), or a part of one
    /// (`docker.io/library`). The port is part of the name.
    pub allowed_registries: Option<Vec<String>>,
    /// ImagePolicy refuses an image that has no `@sha256:` digest. The default is `false`.
    pub require_digest: Option<bool>,
    /// ImagePolicy rewrites an image on one of these hosts to `internalRegistryHostname`, and judges it as
    /// that.
    pub external_registry_hostnames: Option<Vec<String>>,
    /// ImagePolicy rewrites images on `externalRegistryHostnames` to this host.
    pub internal_registry_hostname: Option<String>,

    /// UserAgent answers 403 unless one of these rules matches. So a rule for `PUT` alone refuses every
    /// `GET`.
    pub required_clients: Option<Vec<ClientRule>>,
    /// UserAgent answers 403 by the first of these rules that matches.
    pub denied_clients: Option<Vec<ClientRule>>,
    /// UserAgent refuses with this message where no rule gives one.
    pub default_rejection_message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Place {
    #[default]
    Gateway,
    Webhook,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Enforcement {
    #[default]
    Deny,
    Warn,
    Audit,
}

/// A run level to skip is 0, 1, or `Never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("enum" = [0, 1, "Never"]))]
pub struct SkippedLevel(pub Option<u8>);

impl TryFrom<serde_json::Value> for SkippedLevel {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value.as_u64() {
            Some(0) => Ok(Self(Some(0))),
            Some(1) => Ok(Self(Some(1))),
            _ if value == "Never" => Ok(Self(None)),
            _ => Err("must be 0 or 1, or Never"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClientRule {
    /// The rule matches if this is found anywhere in `User-Agent`.
    pub regex: String,
    /// The rule matches only these methods. An empty list matches all.
    pub http_verbs: Vec<String>,
    /// The client is refused with this message. Only a rule of `deniedClients` can have one.
    pub rejection_message: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AdmissionWebhook {
    /// The webhook's listener has this IP address and port.
    pub bind_address: SocketAddr,
    /// Holds the listener's certificate. The default is that of `serving`.
    pub cert_file: Option<FilePath>,
    /// Holds that certificate's key.
    pub key_file: Option<FilePath>,
    /// A caller must show a certificate from one of these CAs.
    #[serde(rename = "clientCAFile")]
    pub client_ca_file: Option<FilePath>,
    /// The caller's certificate must have one of these common names.
    pub allowed_names: Vec<String>,
    /// A caller's path must end with the one line of this file. `openssl rand -hex 32` makes one.
    pub secret_file: Option<FilePath>,
    /// The registration tells the API server to reach the webhook at this URL. The default comes from
    /// `bindAddress`.
    pub url: Option<String>,
    /// The registration names this Service in place of a URL.
    pub service: Option<WebhookService>,
    /// The registration names this CA as the signer of the webhook's certificate. The default is the API
    /// server's system CAs.
    pub ca_file: Option<FilePath>,
    /// The registration leaves these namespaces out, besides those that the cluster and the gateway need in
    /// order to start.
    pub exempt_namespaces: Vec<String>,
}

impl Default for AdmissionWebhook {
    fn default() -> Self {
        Self {
            bind_address: (Ipv4Addr::LOCALHOST, 9443).into(),
            cert_file: None,
            key_file: None,
            client_ca_file: None,
            allowed_names: Vec::new(),
            secret_file: None,
            url: None,
            service: None,
            ca_file: None,
            exempt_namespaces: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WebhookService {
    /// The Service is in this namespace.
    pub namespace: String,
    /// This is the Service's name.
    pub name: String,
    /// This is the Service's port. The default is 443.
    pub port: Option<u16>,
}
