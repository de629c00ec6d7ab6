//! `propylon manifests`.

use std::io::Write;
use std::path::Path;

use clap::Subcommand;
use serde_json::Value;

use super::{ConfigFile, Failure};
use crate::config::Faults;
use crate::manifests;
use crate::server::Prepared;

#[derive(Subcommand)]
pub enum Command {
    /// The gateway as a static pod, with the host's paths that its configuration leads to
    StaticPod {
        #[command(flatten)]
        config: ConfigFile,
        /// The gateway's image
        #[arg(long, default_value = concat!("propylon:", env!("CARGO_PKG_VERSION")))]
        image: String,
    },
    /// The part of kubeadm's ClusterConfiguration that makes an API server trust the gateway
    Kubeadm(ConfigFile),
    /// The registration of the admission webhook
    Webhook(ConfigFile),
    /// The definition of ClusterResourceQuota
    Quota,
    /// The definition of StoreEntry, for store.kubernetes
    Store,
}

pub fn run(command: Command) -> Result<(), Failure> {
    let yaml = match command {
        Command::Quota => manifests::QUOTA_CRD.to_owned(),
        Command::Store => manifests::STORE_CRD.to_owned(),
        Command::StaticPod { config: ConfigFile { config }, image } => {
            render(&config, |prepared, faults| {
                Some(vec![manifests::gateway_pod(&config, prepared, image, faults)?])
            })?
        }
        Command::Kubeadm(ConfigFile { config }) => render(&config, |prepared, faults| {
            Some(vec![manifests::cluster_configuration(&prepared.gateway().config, faults)?])
        })?,
        Command::Webhook(ConfigFile { config }) => {
            render(&config, |prepared, faults| manifests::registration(prepared.gateway(), faults))?
        }
    };
    Ok(std::io::stdout().write_all(yaml.as_bytes())?)
}

/// Nothing is made from a configuration that `check` would refuse.
fn render(
    file: &Path,
    make: impl FnOnce(&Prepared, &mut Faults) -> Option<Vec<Value>>,
) -> Result<String, Failure> {
    let prepared = Prepared::load(file, None).map_err(|faults| Failure::invalid(file, &faults))?;
    let mut faults = Faults::default();
    let objects = make(&prepared, &mut faults).ok_or_else(|| Failure::invalid(file, &faults))?;
    Ok(manifests::to_yaml(&objects)?)
}
