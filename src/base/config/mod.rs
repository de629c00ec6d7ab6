//! These types mirror the configuration file. They check only syntax: the constructor that uses a section
//! validates it.
//!
//! Every field has a default, required ones too, so that parsing can go on past a fault and all
//! faults are reported at once.
//!
//! A field's comment is its entry in the schema and in `docs/configuration.md`, so its links start at `docs/`.

mod access_requests;
mod admission;
mod archive;
mod audit;
mod authentication;
mod authorization;
mod clusters;
mod console;
mod controllers;
mod faults;
mod file;
mod guardrails;
mod jwt;
mod kubectl_yaml;
mod lines;
mod oauth;
mod parse;
mod serving;
mod store;
mod traffic;
mod upstream;
mod values;
mod wording;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use access_requests::*;
pub use admission::*;
pub use archive::*;
pub use audit::*;
pub use authentication::*;
pub use authorization::*;
pub use clusters::*;
pub use console::*;
pub use controllers::*;
pub use faults::Faults;
pub use file::{File, Source};
pub use guardrails::*;
pub use jwt::*;
pub use kubectl_yaml::KubectlYaml;
pub use oauth::*;
pub use parse::describe;
use schemars::JsonSchema;
use serde::Deserialize;
pub use serving::*;
pub use store::*;
pub use traffic::*;
pub use upstream::*;
pub use values::{FilePath, Interval, Rate};
pub use wording::{nearest, unknown_key};
pub use yaml::{YamlError, cluster_yaml_options, yaml_options};

const API_VERSION: &str = "propylon/v1";
const KIND: &str = "GatewayConfiguration";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// This is optional, and can only be `propylon/v1`.
    api_version: Option<String>,
    /// This is optional, and can only be `GatewayConfiguration`.
    kind: Option<String>,
    /// Sets up the TLS listener that clients use. It is required.
    pub serving: Serving,
    /// Serves [probes and metrics](observability.md#probes) over plain HTTP. It is off unless present.
    pub admin: Option<Admin>,
    /// Says how the gateway reaches the API server. It is required, and needs `kubeconfig`, `inCluster` or
    /// `servers`. With either of the first two the upstream is a cluster, and with `servers` alone it is a
    /// plain HTTP API. See [forwarding modes](architecture.md#forwarding-modes). A reload keeps a cluster's
    /// connections and mirrors if this section and its kubeconfig are unchanged.
    pub upstream: Upstream,
    /// Lists further clusters, which make the gateway serve a [fleet](fleet.md). There can be up to 1,000.
    pub clusters: Vec<ClusterEntry>,
    /// Each file of this folder holds one entry like those of `clusters`. The gateway follows these files,
    /// and further clusters' kubeconfigs, in about a second and with no signal.
    pub cluster_folder: Option<FilePath>,
    /// Says where users, tokens and locks are kept. [The store](store.md) is off unless present. It names one
    /// back end, and `store: {}` means `embedded`.
    pub store: Option<Store>,
    /// Says which [credentials](authentication.md) the gateway accepts.
    pub authentication: Authentication,
    /// Says [who may do what](authorization.md). Giving `policyFiles`, `abac` or `webhook` without its mode
    /// is an error.
    pub authorization: Authorization,
    /// Lists rules that refuse what RBAC allows. There can be up to 10,000 [guardrails](guardrails.md), and
    /// they hold for every cluster of a fleet.
    pub guardrails: Vec<Guardrail>,
    /// Lets people [ask to be in a group](access-requests.md) for a while. It is off unless present.
    pub access_requests: Option<AccessRequests>,
    /// Sets up the [plugins](admission.md) that judge and change writes.
    pub admission: Admission,
    /// Turns [sign-in](sign-in.md) on. It is off unless present, and needs `store`.
    pub oauth: Option<OAuth>,
    /// Serves [the web console](console.md). It is off unless present.
    pub console: Option<Console>,
    /// Sets up leader election and the certificate controllers.
    pub controllers: Controllers,
    /// [Limits](traffic.md) what callers may send and hold open.
    pub flow_control: FlowControl,
    /// Governs open watches, logs and tunnels.
    pub streams: Streams,
    /// Records requests as [audit events](observability.md#audit). It is off unless present, and needs at
    /// least one of `file`, `stdout`, `webhook` and `archive`.
    pub audit: Option<Audit>,
    /// Says where recordings and audit events are kept. It is off unless present, but `recording` or
    /// `audit.archive` turns it on with its defaults. It holds for a whole fleet. Replicas show one history
    /// only if they share it. [auditor.yaml](../deploy/rbac/auditor.yaml) has the role for people who read
    /// it.
    pub archive: Option<Archive>,
    /// [Records shells](recording.md) into the archive. It is off unless present, and holds for a whole
    /// fleet.
    #[serde(deserialize_with = "not_bare")]
    pub recording: Option<Recording>,
    /// Exports [traces](observability.md#traces). It is off unless present, and an error in a build without
    /// the `otlp` feature.
    pub tracing: Option<Tracing>,
    /// Relative paths start from this folder.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    further_names: OnceLock<Vec<String>>,
}

/// A bare `recording:` would otherwise mean off, and leave shells unrecorded in silence.
fn not_bare<'d, D: serde::Deserializer<'d>>(section: D) -> Result<Option<Recording>, D::Error> {
    let bare = || serde::de::Error::custom("has no value; write `recording: {}`, or remove the key");
    Option::deserialize(section)?.map(Some).ok_or_else(bare)
}

impl Config {
    /// Reads as much of the file as makes sense, adding a fault for each part that does not.
    pub fn load(path: &Path, faults: &mut Faults) -> Option<Self> {
        let mut config: Self = parse::file(path, "`serving` and `upstream`", faults)?;
        config.folder = path.parent().map(Path::to_owned).unwrap_or_default();
        for (field, found, expected) in
            [("apiVersion", &config.api_version, API_VERSION), ("kind", &config.kind, KIND)]
        {
            if let Some(found) = found.as_deref().filter(|found| *found != expected) {
                faults.add(field, format!("must be {expected}, not {found:?}"));
            }
        }
        Some(config)
    }
}
