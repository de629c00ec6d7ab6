//! What only `store.kubernetes` can meet.

use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_token_ends_despite_a_finalizer_or_with_its_label_and_while_the_watch_is_cut() {
    let cluster = Cluster::shared();
    let (shelf, relay) = (Shelf::new(&cluster, Backend::Kubernetes), Relay::to(*cluster.api));
    let (registry, user) = (Registry(&shelf, Encoding::Json), unique("user"));
    let uid = registry.user(&user);
    let [held, unlabelled, missed, spared] = [(); 4].map(|()| registry.token(&user, &uid, 0, json!({})));
    let upstream = json!({"upstream": {"servers": [relay.endpoint.url()], "maxStaleness": "10m"}});
    let gateway = cluster.gateway(Mode::FrontProxy, patched(shelf.patch(), upstream));
    // The gateway answers this itself.
    let status = |secret: &str| gateway.bearer(secret).get("/apis/access.propylon.internal/v1").status();
    assert_eq!([&held, &unlabelled, &missed, &spared].map(|token| status(&token.secret)), [200; 4]);

    let change = |key: &str, metadata: Value| {
        cluster.admin.patch(&shelf.entry(key), &json!({"metadata": metadata})).send().ok();
    };
    change(&held.key, json!({"finalizers": ["example.com/hold"]}));
    shelf.delete(&held.key);
    change(&unlabelled.key, json!({"labels": null}));
    until("both have ended", || [&held, &unlabelled].map(|token| status(&token.secret)) == [401; 2]);
    cluster.admin.get(&shelf.entry(&held.key)).send().ok();

    relay.silence(true);
    shelf.delete(&missed.key);
    until("the outage is noticed", || status(&spared.secret) == 503);
    assert_eq!(status(&missed.secret), 503);
    relay.silence(false);
    until("the outage is over", || status(&spared.secret) == 200);
    assert_eq!(status(&missed.secret), 401);
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_that_does_not_exist_is_not_taken_for_a_store_without_locks() {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, Backend::Kubernetes);
    let name = unique("gateway");
    cluster.grant(&name, "", &[rule("*", "store.propylon.internal", "storeentries")]);
    let config =
        base_config(Mode::FrontProxy, &cluster.api, &Credential::direct(&name, &["propylon:gateways"]));
    let mistyped = json!({"store": {"kubernetes": {"namespace": "mistyped"}}});
    let gateway = Gateway::launch(&write_config(&patched(patched(config, shelf.patch()), mistyped)), "info");
    until("it says why", || gateway.log().contains("the StoreEntry CRD and the namespace"));
    gateway.client(&staff_certificate()).get("/api").send().refused(503);
}

#[test]
#[ignore = "needs a control plane"]
fn a_lock_holds_without_its_label_and_when_the_namespace_is_deleted() {
    let cluster = Cluster::shared();
    let (shelf, user) = (Shelf::new(&cluster, Backend::Kubernetes), unique("user"));
    let first = cluster.gateway(Mode::FrontProxy, shelf.patch());
    first.kubectl(&Credential::user("root", &["system:masters"])).propylon(&format!("user lock {user}"), 0);
    let entry = shelf.entry(&format!("/openshift.io/propylon/locks/{user}"));
    let lock = cluster.admin.patch(&entry, &json!({"metadata": {"labels": null}})).send().ok().json();
    let gateways = [first, cluster.gateway(Mode::FrontProxy, shelf.patch())];
    let is_locked =
        |gateway: &Gateway| gateway.client(&Credential::user(&user, &[])).get("/api").status() == 403;
    until("it holds in both", || gateways.iter().all(is_locked));

    // As the namespace controller does.
    cluster.delete(&format!("/api/v1/namespaces/{}", lock["metadata"]["namespace"].as_str().unwrap()));
    let probe = json!({"metadata": {"generateName": "probe-"}});
    let config_maps = super::config_maps(lock["metadata"]["namespace"].as_str().unwrap());
    until("it is terminating", || cluster.admin.post(&config_maps, &probe).status() == 403);
    cluster.delete(entry.rsplit_once('/').unwrap().0);
    assert_eq!(cluster.admin.get(&entry).status(), 404);
    for gateway in &gateways {
        until("the outage is noticed", || gateway.log().contains("it is being deleted"));
        assert!(is_locked(gateway));
    }
}
