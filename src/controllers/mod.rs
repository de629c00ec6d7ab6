//! Loops that one replica at a time runs for the whole cluster.

mod election;
mod quota;

use std::sync::Arc;

use election::Election;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::quota::Ledger;
use crate::runtime::Setup;

/// Queues the controllers that the configuration calls for.
pub fn start(config: &Config, cluster: &Cluster, ledger: Option<Arc<Ledger>>, setup: &mut Setup) {
    election::check(&config.controllers, &mut setup.faults);
    let Some(api) = &cluster.api else { return };
    if let Some(ledger) = ledger
        && let Some(namespaces) = cluster.namespaces(setup)
    {
        let (election, api) = (Election::new("quota", &config.controllers, api, setup), api.clone());
        setup.job(election.run(move || quota::run(api.clone(), ledger.clone(), namespaces.clone())));
    }
}
