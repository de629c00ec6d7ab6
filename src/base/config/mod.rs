//! These types mirror the configuration file. They check only syntax: the constructor that uses a section
//! validates it.
//!
//! Every field has a default, required ones too, so that parsing can go on past a fault and all
//! faults are reported at once.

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
    api_version: Option<String>,
    kind: Option<String>,
    pub serving: Serving,
    pub admin: Option<Admin>,
    pub upstream: Upstream,
    pub clusters: Vec<ClusterEntry>,
    pub cluster_folder: Option<FilePath>,
    pub store: Option<Store>,
    pub authentication: Authentication,
    pub authorization: Authorization,
    pub guardrails: Vec<Guardrail>,
    pub access_requests: Option<AccessRequests>,
    pub admission: Admission,
    pub oauth: Option<OAuth>,
    pub console: Option<Console>,
    pub controllers: Controllers,
    pub flow_control: FlowControl,
    pub streams: Streams,
    pub audit: Option<Audit>,
    pub archive: Option<Archive>,
    pub recording: Option<Recording>,
    pub tracing: Option<Tracing>,
    /// Relative paths start from this folder.
    #[serde(skip)]
    pub folder: PathBuf,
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
