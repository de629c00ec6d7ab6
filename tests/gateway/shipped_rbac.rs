//! What the files in `deploy/rbac` give the gateway's own identity.

use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_front_proxy_works_without_the_right_to_impersonate_or_read_secrets() {
    // A cluster of its own, to which no other test applies impersonation.yaml.
    let cluster = Cluster::start(&[]);
    let itself = cluster.api.client(&Credential::direct(GATEWAY_USER, &["propylon:gateways"]));
    itself.get("/api/v1/secrets").send().refused(403);
    itself.whoami().header("impersonate-user", "bob").send().refused(403);

    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));
    let namespace = cluster.namespace();
    let uid = cluster.service_account(&namespace, "robot");
    for token in
        [cluster.bound_token(&namespace, "robot", None), cluster.legacy_token(&namespace, "robot", &uid)]
    {
        assert_eq!(gateway.bearer(&token).whoami().user()["uid"], uid);
    }
    let master = gateway.client(&Credential::user("root", &["system:masters"]));
    assert_eq!(master.whoami().header("impersonate-user", "bob").user()["username"], "bob");

    // Without the grant, an impersonating gateway fails closed.
    let ungranted = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"requestHeader": null}}));
    let reply =
        ungranted.client(&Credential::user("root", &["system:masters"])).get("/api/v1/namespaces").send();
    assert!(matches!(reply.status, 403 | 503), "{reply:?}");
}
