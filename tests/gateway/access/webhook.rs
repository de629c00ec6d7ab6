//! Authorization by a SubjectAccessReview to a service of the operator's.

use std::time::{Duration, Instant};

use crate::support::json_server::{Health, JsonServer};
use crate::support::*;

struct Setup {
    webhook: JsonServer,
    upstream: StandIn,
    gateway: Gateway,
}

/// The webhook allows, denies or passes by the last part of the path. RBAC, after it, allows staff.
fn start(settings: Value) -> Setup {
    let webhook = JsonServer::start(|call| {
        let status = match call.body["spec"]["nonResourceAttributes"]["path"].as_str() {
            Some("/allow") => json!({"allowed": true}),
            Some("/deny") => json!({"allowed": false, "denied": true, "reason": "there is a change freeze"}),
            Some("/both") => json!({"allowed": true, "denied": true}),
            Some("/nonsense") => json!("yes"),
            _ => json!({"allowed": false}),
        };
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": status})
    });
    let mut kubeconfig = webhook.endpoint.kubeconfig(&Credential::Token("webhook-secret".to_owned()));
    kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("{}/authorize", webhook.endpoint.url()));
    let file = Folder::new("webhook").write("kubeconfig", kubeconfig.to_string());
    let upstream = StandIn::start(Mode::Plain);
    let authorization =
        json!({"modes": ["Webhook", "RBAC"], "webhook": patched(json!({"kubeconfig": file}), settings)});
    Setup { gateway: upstream.gateway(json!({"authorization": authorization})), webhook, upstream }
}

fn clients(gateway: &Gateway) -> [Client; 2] {
    [staff_certificate(), Credential::user("guest", &[])].map(|credential| gateway.client(&credential))
}

#[test]
fn an_allow_or_a_deny_ends_the_chain_and_no_opinion_does_not() {
    let Setup { webhook, upstream, gateway } = start(json!({}));
    let [staff, guest] = clients(&gateway);
    assert!(staff.get("/deny").send().refused(403).ends_with("there is a change freeze"));
    guest.get("/other").send().refused(403);
    for unclear in ["/both", "/nonsense"] {
        staff.get(unclear).send().refused(503);
    }
    upstream.assert_untouched();
    guest.get("/allow").send().ok();
    staff.get("/apis/apps/v1/namespaces/shop/deployments/web/scale").send().ok();

    let call = webhook.calls("/").pop().unwrap();
    assert_eq!((&*call.target, call.authorization.as_deref()), ("/authorize", Some("Bearer webhook-secret")));
    let spec = &call.body["spec"];
    assert_eq!(call.body["kind"], "SubjectAccessReview");
    assert_eq!(
        (&spec["user"], &spec["groups"]),
        (&json!("alice"), &json!(["staff", "system:authenticated"]))
    );
    let attributes = json!({
        "namespace": "shop", "verb": "get", "group": "apps", "version": "v1",
        "resource": "deployments", "subresource": "scale", "name": "web",
    });
    assert_eq!(spec["resourceAttributes"], attributes);
}

#[test]
fn each_kind_of_answer_is_kept_for_its_own_time() {
    for (authorized, unauthorized, brief, lasting) in
        [("1s", "10m", "/allow", "/deny"), ("10m", "1s", "/deny", "/allow")]
    {
        let Setup { webhook, upstream: _upstream, gateway } =
            start(json!({"authorizedTTL": authorized, "unauthorizedTTL": unauthorized}));
        let [staff, guest] = clients(&gateway);
        let reviews_after = |client: &Client, path| {
            client.get(path).send();
            webhook.calls("/").len()
        };
        assert_eq!(reviews_after(&staff, lasting), 1);
        let started = Instant::now();
        assert_eq!(reviews_after(&staff, brief), 2);
        until("the webhook is asked again", || reviews_after(&staff, brief) == 3);
        assert!(started.elapsed() >= Duration::from_secs(1));
        assert_eq!(reviews_after(&staff, lasting), 3);
        assert_eq!(reviews_after(&guest, lasting), 4, "one user's answer served another");
    }
}

#[test]
fn the_failure_policy_says_whether_a_later_mode_may_allow() {
    for (policy, for_staff) in [("Deny", 503), ("NoOpinion", 200)] {
        let Setup { webhook, upstream: _upstream, gateway } =
            start(json!({"failurePolicy": policy, "timeout": "1s"}));
        let [staff, guest] = clients(&gateway);
        for health in [Health::Failing, Health::Hanging] {
            webhook.set_health(health);
            assert_eq!(staff.get("/other").status(), for_staff, "{policy} {health:?}");
            // The webhook might have allowed it, so this is no 403.
            guest.get("/allow").send().refused(503);
        }
        webhook.set_health(Health::Up);
        until("the webhook is heard again", || guest.get("/allow").status() == 200);
    }
}
