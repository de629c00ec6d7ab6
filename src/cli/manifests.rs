//! `propylon manifests`.

use std::io::Write;

use clap::Subcommand;

use super::{ConfigFile, Failure};
use crate::config::Faults;
use crate::manifests;
use crate::server::Prepared;

#[derive(Subcommand)]
pub enum Command {
    /// The registration of the admission webhook
    Webhook(ConfigFile),
    /// The definition of ClusterResourceQuota
    Quota,
}

pub fn run(command: Command) -> Result<(), Failure> {
    let yaml = match command {
        Command::Quota => manifests::QUOTA_CRD.to_owned(),
        Command::Webhook(ConfigFile { config }) => {
            let prepared =
                Prepared::load(&config, None).map_err(|faults| Failure::invalid(&config, &faults))?;
            let mut faults = Faults::default();
            let objects = manifests::registration(prepared.gateway(), &mut faults);
            manifests::to_yaml(&objects.ok_or_else(|| Failure::invalid(&config, &faults))?)?
        }
    };
    Ok(std::io::stdout().write_all(yaml.as_bytes())?)
}
