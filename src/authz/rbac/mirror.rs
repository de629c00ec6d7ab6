//! Keeps a [`Policy`] equal to the cluster's four RBAC collections.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Deserialize;

use super::policy::{Binding, Bindings, Policy, Roles, key};
use crate::cluster::{Api, Change, Collection};
use crate::model::rbac::{PolicyRule, RoleRef, Subject, null_as_default};
use crate::runtime::{Freshness, Setup, Watched};

/// How many changes the mirror has seen, and when the last came.
pub struct ClusterChanges(Mutex<(u64, Instant)>);

impl Default for ClusterChanges {
    fn default() -> Self {
        Self(Mutex::new((0, Instant::now())))
    }
}

impl ClusterChanges {
    pub fn latest(&self) -> (u64, Instant) {
        *self.0.lock()
    }
}

/// A role or a binding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<PolicyRule>,
    #[serde(deserialize_with = "null_as_default")]
    subjects: Vec<Subject>,
    role_ref: RoleRef,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
}

trait Part: Clone + Default + Send + 'static {
    fn add(&mut self, object: Object);

    fn remove(&mut self, key: &str);
}

impl Part for Roles {
    fn add(&mut self, Object { metadata, rules, .. }: Object) {
        self.put(key(&metadata.namespace, &metadata.name), rules);
    }

    fn remove(&mut self, key: &str) {
        self.delete(key);
    }
}

impl Part for Bindings {
    fn add(&mut self, Object { metadata, role_ref, subjects, .. }: Object) {
        self.put(Binding::new(metadata.namespace, metadata.name, role_ref, subjects));
    }

    fn remove(&mut self, key: &str) {
        self.delete(key);
    }
}

pub fn follow(
    api: &Api,
    policy: &Arc<Watched<Policy>>,
    changes: &Arc<ClusterChanges>,
    setup: &mut Setup,
) -> Vec<Arc<Freshness>> {
    const CLUSTER_ROLES: Collection =
        Collection::all("clusterroles", "/apis/rbac.authorization.k8s.io/v1/clusterroles");
    const ROLES: Collection = Collection::all("roles", "/apis/rbac.authorization.k8s.io/v1/roles");
    const CLUSTER_BINDINGS: Collection =
        Collection::all("clusterrolebindings", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
    const BINDINGS: Collection =
        Collection::all("rolebindings", "/apis/rbac.authorization.k8s.io/v1/rolebindings");
    vec![
        api.mirror(CLUSTER_ROLES, setup, publisher(policy, changes, |policy| &mut policy.cluster_roles)),
        api.mirror(ROLES, setup, publisher(policy, changes, |policy| &mut policy.roles)),
        api.mirror(
            CLUSTER_BINDINGS,
            setup,
            publisher(policy, changes, |policy| &mut policy.cluster_bindings),
        ),
        api.mirror(BINDINGS, setup, publisher(policy, changes, |policy| &mut policy.bindings)),
    ]
}

/// Applies each change to one part of the policy, and publishes the whole.
fn publisher<P: Part>(
    policy: &Arc<Watched<Policy>>,
    changes: &Arc<ClusterChanges>,
    place: fn(&mut Policy) -> &mut P,
) -> impl FnMut(Change<Object>) + Send + use<P> {
    let (policy, changes, mut part) = (policy.clone(), changes.clone(), P::default());
    move |change| {
        match change {
            Change::Reset(all) => {
                part = P::default();
                all.into_iter().for_each(|object| part.add(object));
            }
            Change::Put(object) => part.add(object),
            Change::Delete(Object { metadata, .. }) => part.remove(&key(&metadata.namespace, &metadata.name)),
        }
        // The lock also keeps the four mirrors from overwriting each other's parts.
        let mut latest = changes.0.lock();
        let mut next = Policy::clone(&policy.get());
        *place(&mut next) = part.clone();
        policy.set(next);
        *latest = (latest.0 + 1, Instant::now());
    }
}
