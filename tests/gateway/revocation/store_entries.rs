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
