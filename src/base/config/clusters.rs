//! The `clusters` list and the files of `clusterFolder` name further clusters, an entry each.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Admission, Anonymous, Authentication, Authorization, Config, Controllers, Faults, FilePath,
    ServiceAccounts, StaticTokens, TokenReview, Upstream, X509, parse,
};
use crate::base::model::names;

const MAX_CLUSTERS: usize = 1000;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterEntry {
    /// This DNS label names the cluster, as in the path `/clusters/NAME`. It is required.
    pub name: String,
    /// Says how the gateway reaches this cluster. It is required, cannot have `name`, and inherits nothing
    /// from the top level.
    pub upstream: Upstream,
    /// These DNS names lead to this cluster with no prefix in the path.
    pub server_names: Vec<String>,
    /// Names a certificate for clients that ask for one of `serverNames`. The default is the top-level
    /// certificate.
    pub serving: ClusterServing,
    /// Lists the credentials that are good at this cluster alone.
    pub authentication: ClusterAuthentication,
    /// Says who may do what at this cluster. It inherits nothing from the top level.
    pub authorization: Authorization,
    /// Sets up this cluster's plugins. It cannot have `webhook`, and inherits nothing from the top level.
    pub admission: Admission,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterServing {
    /// Holds the certificate and its chain. It needs `serverNames`.
    pub cert_file: Option<FilePath>,
    /// Holds that certificate's key.
    pub key_file: Option<FilePath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterAuthentication {
    /// Accepts the tokens of this cluster's service accounts.
    pub service_accounts: Option<ServiceAccounts>,
    /// Accepts client certificates at this cluster.
    pub x509: Option<X509>,
    /// Accepts a file's tokens at this cluster.
    pub static_tokens: Option<StaticTokens>,
    /// Asks this cluster about tokens.
    pub token_review: Option<TokenReview>,
}

/// A place is where an entry is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryPlace {
    /// This is an index in `clusters`.
    Listed(usize),
    File(PathBuf),
}

impl std::fmt::Display for EntryPlace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Listed(index) => write!(f, "clusters[{index}]"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

impl EntryPlace {
    /// Adds an entry's faults to those of the whole configuration.
    pub fn report(&self, found: &Faults, whole: &mut Faults) {
        for fault in found.iter() {
            match self {
                Self::Listed(_) => whole.add(format!("{self}.{}", fault.field), &fault.message),
                Self::File(_) if fault.field.is_empty() => whole.add_elsewhere("clusterFolder", fault),
                Self::File(_) => whole.add_elsewhere("clusterFolder", format!("{self}: {fault}")),
            }
        }
    }
}

/// A definition is an entry as it was read.
#[derive(Clone)]
pub struct Definition {
    pub place: EntryPlace,
    pub entry: ClusterEntry,
    /// These were found in reading it. They also know the lines of its file.
    pub faults: Faults,
}

impl Definition {
    pub fn read(path: &Path) -> Self {
        let mut faults = Faults::default();
        let entry = parse::file(path, "`name` and `upstream`", &mut faults).unwrap_or_default();
        Self { place: EntryPlace::File(path.to_owned()), entry, faults }
    }
}

impl Config {
    /// Says whether requests are routed, even if no further cluster is there yet.
    pub fn is_fleet(&self) -> bool {
        !self.clusters.is_empty() || self.cluster_folder.is_some()
    }

    pub fn listed_clusters(&self) -> impl Iterator<Item = Definition> {
        self.clusters.iter().enumerate().map(|(index, entry)| Definition {
            place: EntryPlace::Listed(index),
            entry: entry.clone(),
            faults: Faults::default(),
        })
    }

    /// Lists the files of `clusterFolder`. The oldest comes first, so that a restart lets no newer file take
    /// a name from it. Hidden ones are an editor's or the kubelet's.
    pub fn cluster_files(&self) -> io::Result<Vec<PathBuf>> {
        let Some(folder) = &self.cluster_folder else { return Ok(Vec::new()) };
        let mut files = Vec::new();
        for entry in std::fs::read_dir(folder.resolve(&self.folder))? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let extension = path.extension().unwrap_or_default();
            if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
                && !name.as_encoded_bytes().starts_with(b".")
                && let Some(metadata) = path.metadata().ok().filter(|metadata| metadata.is_file())
            {
                files.push((metadata.modified().ok(), path));
            }
        }
        files.sort();
        Ok(files.into_iter().map(|(_, path)| path).collect())
    }

    /// Reads every further cluster's entry, for a command that looks at each.
    pub fn definitions(&self) -> Vec<Definition> {
        let files = self.cluster_files().unwrap_or_default();
        self.listed_clusters().chain(files.iter().map(|path| Definition::read(path))).collect()
    }

    /// Names every cluster. The folder is read once, so that all sections are checked against the same names.
    pub fn cluster_names(&self) -> Vec<&str> {
        let read = || self.definitions().into_iter().map(|it| it.entry.name).collect();
        self.further_names
            .get_or_init(read)
            .iter()
            .map(String::as_str)
            .chain([self.upstream.name()])
            .collect()
    }

    /// Returns the configuration that a gateway with only this cluster would have. What belongs to the home
    /// cluster is left out, and what holds for the whole fleet stays.
    pub fn of_cluster(&self, Definition { place, entry, .. }: &Definition) -> Self {
        let own = entry.authentication.clone();
        let folder = match place {
            EntryPlace::Listed(_) => self.folder.clone(),
            EntryPlace::File(path) => path.parent().map(Path::to_owned).unwrap_or_default(),
        };
        Self {
            api_version: None,
            kind: None,
            serving: self.serving.clone(),
            admin: None,
            upstream: Upstream { name: Some(entry.name.clone()), ..entry.upstream.clone() },
            clusters: Vec::new(),
            cluster_folder: None,
            store: None,
            authentication: Authentication {
                service_accounts: own.service_accounts,
                x509: own.x509,
                static_tokens: own.static_tokens,
                token_review: own.token_review,
                // Otherwise a stranger could tell a cluster's name from any other.
                anonymous: Anonymous { enabled: false, conditions: Vec::new() },
                ..self.authentication.clone()
            },
            authorization: entry.authorization.clone(),
            guardrails: Vec::new(),
            access_requests: None,
            admission: entry.admission.clone(),
            oauth: self.oauth.clone(),
            console: self.console.clone(),
            controllers: Controllers { certificates: None, ..self.controllers.clone() },
            flow_control: self.flow_control.clone(),
            streams: self.streams.clone(),
            audit: None,
            archive: None,
            recording: None,
            tracing: None,
            folder,
            further_names: Default::default(),
        }
    }

    /// Returns the host of `serving.publicURL`, which always leads home.
    pub fn public_host(&self) -> Option<String> {
        let url: http::Uri = self.serving.public_url.as_ref()?.parse().ok()?;
        url.host().map(host_key)
    }
}

/// Returns the one spelling of a host's name under which it is looked up.
pub fn host_key(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

const NO_LABEL: &str = "must be a DNS label: up to 63 small letters, digits and inner dashes";

/// These names are taken, each by the place that has it.
pub struct TakenNames {
    clusters: HashMap<String, String>,
    hosts: HashMap<String, String>,
}

impl TakenNames {
    pub fn of_home(config: &Config, faults: &mut Faults) -> Self {
        let home = config.upstream.name();
        if !names::is_dns_label(home) {
            faults.add("upstream.name", format!("{home:?} {NO_LABEL}"));
        }
        let public = config.public_host().map(|host| (host, "serving.publicURL".to_owned()));
        let clusters = [(home.to_owned(), "upstream.name".to_owned())].into();
        Self { clusters, hosts: public.into_iter().collect() }
    }

    /// Says what is wrong with an entry's names, and with its keys that only the top level may have.
    pub fn check(&self, entry: &ClusterEntry, faults: &mut Faults) {
        let name = &entry.name;
        match self.clusters.get(name) {
            Some(other) => faults.add("name", format!("{name:?} is already used by {other}; rename one")),
            None if name.is_empty() => faults.add("name", "is required"),
            None if !names::is_dns_label(name) => faults.add("name", format!("{name:?} {NO_LABEL}")),
            None if self.clusters.len() > MAX_CLUSTERS => {
                faults.add("name", format!("a gateway serves at most {MAX_CLUSTERS} further clusters"));
            }
            None => {}
        }
        let hosts: Vec<String> = entry.server_names.iter().map(|name| host_key(name)).collect();
        for (index, host) in hosts.iter().enumerate() {
            let earlier = hosts[..index].iter().position(|earlier| earlier == host);
            let problem =
                match earlier.map(|at| format!("serverNames[{at}]")).or(self.hosts.get(host).cloned()) {
                    Some(other) => format!("{host:?} is already used by {other}; remove one"),
                    None if !names::is_dns_subdomain(host) || host.parse::<std::net::IpAddr>().is_ok() => {
                        format!("{host:?} must be a DNS name alone, with no scheme, port or wildcard")
                    }
                    None => continue,
                };
            faults.add(format!("serverNames[{index}]"), problem);
        }
        for (field, is_set, problem) in [
            ("upstream.name", entry.upstream.name.is_some(), "names only the home cluster; use `name` here"),
            ("admission.webhook", entry.admission.webhook.is_some(), "can serve only the home cluster"),
            ("serving.certFile", entry.serving.cert_file.is_some() && hosts.is_empty(), "needs serverNames"),
        ] {
            if is_set {
                faults.add(field, problem);
            }
        }
    }

    /// Takes an entry's names, unless something is wrong with them.
    pub fn take(&mut self, Definition { place, entry, .. }: &Definition) -> bool {
        let mut faults = Faults::default();
        self.check(entry, &mut faults);
        if faults.is_empty() {
            self.clusters.insert(entry.name.clone(), place.to_string());
            self.hosts.extend(entry.server_names.iter().map(|name| (host_key(name), place.to_string())));
        }
        faults.is_empty()
    }
}
