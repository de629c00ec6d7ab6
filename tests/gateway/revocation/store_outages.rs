//! A replica that is cut off from the store cannot learn of a new lock.

use super::{config_maps, last_words, watch};
use crate::support::*;

fn cut_off_gateway(cluster: &Cluster, shelf: &Shelf, is_strict: bool) -> (Gateway, Relay) {
    let relay = Relay::to(cluster.etcd.endpoint);
    let store = json!({"etcd": {"urls": [relay.endpoint.url()]}, "strictLocks": is_strict.then_some(true)});
    let own = json!({"store": store, "upstream": {"maxStaleness": "2s"}});
    (cluster.gateway(Mode::FrontProxy, patched(shelf.patch(), own)), relay)
}

#[test]
#[ignore = "needs a control plane"]
fn with_strict_locks_it_serves_only_the_cluster_itself() {
    let cluster = Cluster::shared();
    let ((namespace, user), shelf) = (cluster.tenant(), Shelf::new(&cluster, Backend::Etcd));
    let (gateway, relay) = cut_off_gateway(&cluster, &shelf, true);
    let person = gateway.client(&Credential::user(&user, &[]));
    let open = watch(&person, &namespace);

    relay.silence(true);
    assert!(last_words(open, 429).contains("store.strictLocks"));
    assert!(
        person.get(&config_maps(&namespace)).send().refused_by_gateway(503).contains("store.strictLocks")
    );
    assert_eq!(gateway.admin.get("/readyz").status(), 503);
    for (name, groups, status) in [
        ("system:node:a", &["system:nodes"][..], 200),
        ("system:kube-scheduler", &[], 200),
        ("system:kube-controller-manager", &[], 200),
        ("system:serviceaccount:kube-system:job-controller", &[], 200),
        ("system:serviceaccount:default:web", &[], 503),
        ("ann", &["system:nodes"], 503),
        ("root", &["system:masters"], 503),
    ] {
        assert_eq!(gateway.client(&Credential::user(name, groups)).get("/api").status(), status, "{name}");
    }

    relay.silence(false);
    until("people are served again", || person.get(&config_maps(&namespace)).status() == 200);
    assert_eq!(gateway.admin.get("/readyz").status(), 200);
}

#[test]
#[ignore = "needs a control plane"]
fn without_them_it_stays_ready_and_keeps_the_locks_that_it_knows() {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, Backend::Etcd);
    let (gateway, relay) = cut_off_gateway(&cluster, &shelf, false);
    let status = |name| gateway.client(&Credential::user(name, &[])).get("/api").status();
    gateway.kubectl(&Credential::user("root", &["system:masters"])).propylon("user lock bob", 0);
    until("he is locked", || status("bob") == 403);

    relay.silence(true);
    until("the store is stale", || {
        gateway.metric("propylon_mirror_age_seconds", &[("mirror", "store")]) >= 3.0
    });
    assert_eq!([gateway.admin.get("/readyz").status(), status("ann"), status("bob")], [200, 200, 403]);
}
