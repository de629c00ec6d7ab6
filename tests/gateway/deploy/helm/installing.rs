//! The chart with its defaults, installed and upgraded.

use super::release::*;
use crate::deploy::operator::assert_says;
use crate::support::*;

fn the_defaults_are_admitted_as_restricted_and_serve_with_few_rights(release: &Release) {
    release.install(&json!({}));
    let cluster = &release.cluster;

    let try_pod = |pod: &Value| cluster.admin.post(&format!("{CORE}/pods?dryRun=All"), pod).send();
    let mut pod = patched(release.pod_template(), json!({"metadata": {"name": "trial"}}));
    try_pod(&pod).ok();
    pod["spec"]["containers"][0]["securityContext"] = json!({});
    assert_says(&try_pod(&pod).refused(403), "violates PodSecurity");
    let budget = release.get("/apis/policy/v1/namespaces/propylon/poddisruptionbudgets/propylon");
    assert_eq!(budget["spec"]["maxUnavailable"], 1);

    // A client that trusts only the chart's CA, with a token that only the cluster knows.
    let gateway = release.start(json!({}));
    cluster.service_account("default", "app");
    let kubectl = gateway.kubectl(&Credential::Token(cluster.bound_token("default", "app", None)));
    kubectl
        .home
        .write("ca.crt", decoded(&release.get(&format!("{CORE}/secrets/propylon-tls"))["data"]["ca.crt"]));
    assert_eq!(
        kubectl.whoami("--certificate-authority ca.crt")["username"],
        "system:serviceaccount:default:app"
    );

    for (group, resource) in [
        ("", "secrets"),
        ("", "pods"),
        ("", "nodes"),
        ("", "configmaps"),
        ("", "serviceaccounts"),
        ("coordination.k8s.io", "leases"),
    ] {
        for namespace in [NAME, "kube-system"] {
            for verb in ["get", "list", "create"] {
                assert!(!release.may(verb, group, resource, namespace), "{verb} {resource} in {namespace}");
            }
        }
    }
    assert!(!release.may("get", "store.propylon.internal", "storeentries", "default"));
    release.assert_doctor_passes();
}

fn an_upgrade_keeps_the_certificate_and_rolls_pods_only_for_a_new_configuration(release: &Release) {
    let install = |values: Value| {
        release.install(&values);
        (release.get(&format!("{CORE}/secrets/propylon-tls"))["data"].take(), release.pod_template())
    };
    let (certificate, pods) = install(json!({}));
    assert_eq!(install(json!({"replicas": 3})), (certificate.clone(), pods.clone()));

    let (kept, rolled) = install(json!({"config": {"authorization": {"accessHint": "ask"}}}));
    assert_eq!(kept, certificate);
    assert_ne!(rolled["metadata"]["annotations"], pods["metadata"]["annotations"]);

    // A new name takes a new certificate, from the CA that clients already trust.
    let renamed =
        json!({"ingress": {"enabled": true, "host": "gateway.example"}, "service": {"type": "LoadBalancer"}});
    let (reissued, _) = install(renamed.clone());
    assert_ne!(reissued["tls.crt"], certificate["tls.crt"]);
    assert_eq!(reissued["ca.crt"], certificate["ca.crt"]);

    let aged = json!({"metadata": {"annotations": {"propylon.internal/renew-after": "2000-01-01"}}});
    release.cluster.admin.patch(&format!("{CORE}/secrets/propylon-tls"), &aged).send().ok();
    // The patch took that annotation from Helm.
    helm(&release.cluster.kubectl().home, "upgrade --force-conflicts propylon", &renamed).unwrap();
    let renewed = release.get(&format!("{CORE}/secrets/propylon-tls"))["data"].take();
    assert_ne!(renewed["tls.crt"], reissued["tls.crt"]);
    assert_eq!(renewed["ca.crt"], certificate["ca.crt"]);
}

fn rights_come_and_go_with_their_values(release: &Release) {
    let extra = json!([{"key": "example.com/team", "valueExpression": "claims.team"}]);
    let jwt = json!([{
        "issuer": {"url": "https://id.example", "audiences": ["kubernetes"]},
        "claimMappings": {"username": {"claim": "sub", "prefix": "id:"}, "extra": extra},
    }]);
    let rights = || {
        [
            release.may("impersonate", "authentication.k8s.io", "userextras/example.com/team", ""),
            release.may("impersonate", "authentication.k8s.io", "userextras/arn", ""),
            release.may("list", "", "nodes", ""),
            release.may("list", "batch", "jobs", ""),
            release.may("create", "authentication.k8s.io", "tokenreviews", ""),
        ]
    };
    release.install(&json!({
        "rbac": {"doctor": true, "extraRules": [rule("list", "batch", "jobs")]},
        "config": {"authentication": {"jwt": jwt}, "upstream": {"forwardExtras": ["arn"]}},
    }));
    until("each is granted", || rights() == [true; 5]);
    release.install(&json!({"tokenReview": false}));
    until("each is withdrawn", || rights() == [false; 5]);
}

/// One test, since each step upgrades the release of the step before.
#[test]
#[ignore = "needs a control plane"]
fn a_release_is_installed_and_upgraded() {
    let release = Release::prepare();
    the_defaults_are_admitted_as_restricted_and_serve_with_few_rights(&release);
    rights_come_and_go_with_their_values(&release);
    an_upgrade_keeps_the_certificate_and_rolls_pods_only_for_a_new_configuration(&release);
}
