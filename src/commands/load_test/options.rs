//! These command-line options describe the load, within limits that guard against a typing mistake.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use super::mix::Mix;
use super::resource::{MAX_TIMEOUT, Resource, path_segment};

const MAX_DURATION: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The kubeconfig to use; there is no default, so that a load goes only where it is aimed. Its server
    /// must be https, without insecure-skip-tls-verify
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: String,
    /// The context to use, instead of the current one
    #[arg(long, value_name = "NAME")]
    pub(super) context: Option<String>,
    /// Then run the same load on this context, straight at the API server, and show the difference
    #[arg(long, value_name = "NAME")]
    pub(super) baseline_context: Option<String>,
    /// Take turns with these tokens: one a line, or Kubernetes' token CSV. They replace the context's
    /// credential, share connections, and are never printed
    #[arg(long, value_name = "FILE")]
    pub(super) tokens_file: Option<PathBuf>,
    /// Requests started each second, at most 50000
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=50_000))]
    pub(super) rate: u32,
    /// How long requests keep starting, at most 1h
    #[arg(long, default_value = "10s", value_parser = |text: &str| duration(text, MAX_DURATION))]
    pub(super) duration: Duration,
    /// The weights of get, list, watch and websocket, each at most 1000. A kind that is left out is not sent
    #[arg(long, default_value = "get=70,list=20,watch=8,websocket=2")]
    pub(super) mix: Mix,
    /// Requests open at once, at most 10000; further ones wait, and the wait counts
    #[arg(long, default_value_t = 256, value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u16).range(1..=10_000))]
    pub(super) max_in_flight: u16,
    /// How long after its scheduled start a request is given up, at most 1m
    #[arg(long, default_value = "10s", value_parser = |text: &str| duration(text, MAX_TIMEOUT))]
    pub(super) timeout: Duration,
    /// What to read: a core resource's plural, or GROUP/VERSION/PLURAL
    #[arg(long, default_value = "services")]
    pub(super) resource: Resource,
    /// The object to get and watch, instead of the first one listed
    #[arg(long, value_parser = path_segment)]
    pub(super) name: Option<String>,
    /// The namespace to read in
    #[arg(short, long, default_value = "default", value_parser = path_segment)]
    namespace: String,
    /// List all namespaces, or a resource that has none
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl Options {
    /// Returns the namespace to read in, which is empty for all namespaces.
    pub(super) fn namespace(&self) -> &str {
        if self.all_namespaces { "" } else { &self.namespace }
    }
}

fn duration(text: &str, most: Duration) -> Result<Duration, String> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|duration| !duration.is_zero() && *duration <= most)
        .ok_or_else(|| format!("must be above 0 and at most {most:?}, with a unit, as in 500ms or 30s"))
}
