//! A reload builds a second gateway beside the running one. The two share a [`ReloadState`], and must agree
//! on the settings that only a restart can change.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::config::{Config, Faults, Store};
use crate::base::runtime::Retained;
use crate::base::telemetry::Metrics;
use crate::cluster::Connections;
use crate::gateway::controllers::Elections;
use crate::gateway::forward::CurrentForwarder;
use crate::gateway::rate_limits::RuleCounts;
use crate::gateway::streams::{StreamState, Streams};
use crate::identity::IdentityState;
use crate::identity::authn::AcceptedBefore;
use crate::policy::guardrails::Tallies;

/// This is all the state that outlives a configuration, beside the store.
pub struct ReloadState {
    pub metrics: Arc<Metrics>,
    pub streams: Arc<Streams>,
    pub(super) home: Arc<ClusterState>,
    /// A further cluster's state goes by its name.
    pub(super) clusters: Retained<String, ClusterState>,
    /// These further clusters have an authorizer for their streams, which their removal takes away.
    pub(super) in_force: Mutex<BTreeMap<String, Arc<ClusterState>>>,
    pub(super) identity: IdentityState,
    pub(super) tallies: Tallies,
}

/// This is what one version of a cluster's configuration hands on to the next.
#[derive(Default)]
pub struct ClusterState {
    pub connections: Connections,
    pub elections: Elections,
    /// These are the open streams, and the names of the servers to which they lead.
    streams: Mutex<(Arc<StreamState>, Vec<String>)>,
    pub forwarder: CurrentForwarder,
    pub accepted_before: AcceptedBefore,
    pub rule_counts: RuleCounts,
}

impl ClusterState {
    /// Returns the streams that a version with these servers takes over. With none of the same servers it may
    /// be another cluster under the old name, whose policy must not judge them.
    pub fn streams_for(&self, servers: &[String], is_home: bool) -> Arc<StreamState> {
        let (streams, known) = &*self.streams.lock();
        let is_same = is_home || servers.iter().any(|server| known.contains(server));
        if is_same { streams.clone() } else { Arc::default() }
    }

    /// Puts `streams` in force, and ends any others.
    pub fn set_streams(&self, streams: Arc<StreamState>, servers: Vec<String>) {
        let (old, _) = std::mem::replace(&mut *self.streams.lock(), (streams.clone(), servers));
        if !Arc::ptr_eq(&old, &streams) {
            old.authorizer.set(None);
        }
    }
}

impl Default for ReloadState {
    fn default() -> Self {
        let (metrics, home, clusters, in_force, identity, tallies) = Default::default();
        Self { streams: Streams::new(), metrics, home, clusters, in_force, identity, tallies }
    }
}

impl ReloadState {
    /// Gives up the Leases in every cluster, so that another replica can take over at once.
    pub async fn step_down(&self) {
        let all: Vec<_> = self.in_force.lock().values().chain([&self.home]).cloned().collect();
        futures_util::future::join_all(all.iter().map(|cluster| cluster.elections.shutdown.run())).await;
    }
}

pub(super) fn check_replaceable(running: &Config, next: &Config, faults: &mut Faults) {
    let webhook_address =
        |config: &Config| config.admission.webhook.as_ref().map(|webhook| webhook.bind_address);
    let console_address = |config: &Config| config.console.as_ref().and_then(|console| console.bind_address);
    let keeps_store = |store| next.store.as_ref().is_some_and(|next| Store::has_same_backend(store, next));
    for (field, has_changed) in [
        ("serving.bindAddress", running.serving.bind_address != next.serving.bind_address),
        ("serving.threads", running.serving.threads != next.serving.threads),
        ("admin", running.admin != next.admin),
        ("admission.webhook.bindAddress", webhook_address(running) != webhook_address(next)),
        ("console.bindAddress", console_address(running) != console_address(next)),
        ("store", !running.store.as_ref().is_none_or(keeps_store)),
    ] {
        if has_changed {
            faults.add(field, "can only be changed by a restart");
        }
    }
}
