//! Each kind of credential arrives at the API server as the right user.

use aws_lc_rs::digest::{SHA256, digest};

use crate::support::*;

in_both_modes!(certificate, bound_token, pod_bound_token, legacy_token, oauth_token, group_with_commas);

fn certificate(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let subject = Subject { uids: vec!["42".into()], ..Subject::user("Zoë Smith", &["dev", "ops", "qa"]) };
    let leaf = pki().clients.issue(subject);
    let hash: String =
        digest(&SHA256, &leaf.chain[0]).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let credential = Credential::Certificate(leaf);

    let expected = json!({
        "username": "Zoë Smith",
        "uid": "42",
        "groups": ["dev", "ops", "qa", "system:authenticated"],
        "extra": {"authentication.kubernetes.io/credential-id": [format!("X509SHA256={hash}")]},
    });
    assert_eq!(gateway.kubectl(&credential).whoami(""), expected);
    assert_eq!(gateway.client(&credential).speaking(Version::HTTP_11).whoami().user(), expected);
    cluster.api.client(&credential).whoami().send().refused(401);
}

/// Gives the user, having checked that the API server alone makes the same of the token.
fn same_as_direct(cluster: &Cluster, mode: Mode, token: String) -> Value {
    let direct = cluster.api.bearer(&token).whoami().user();
    assert_eq!(cluster.gateway(mode, json!({})).kubectl(&Credential::Token(token)).whoami(""), direct);
    direct
}

fn bound_token(mode: Mode) {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let uid = cluster.service_account(&namespace, "robot");
    let user = same_as_direct(&cluster, mode, cluster.bound_token(&namespace, "robot", None));
    assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:robot"));
    assert_eq!(user["uid"], uid);
}

fn pod_bound_token(mode: Mode) {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    cluster.service_account(&namespace, "web");
    cluster.pod(&namespace, "web");
    let user = same_as_direct(&cluster, mode, cluster.bound_token(&namespace, "web", Some("web")));
    // These are all the extras that a token can have, so the shipped RBAC covers each.
    for key in ["credential-id", "pod-name", "pod-uid", "node-name", "node-uid"] {
        assert!(user["extra"][format!("authentication.kubernetes.io/{key}")].is_array(), "{key}: {user}");
    }
}

fn legacy_token(mode: Mode) {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let uid = cluster.service_account(&namespace, "old");
    let user = same_as_direct(&cluster, mode, cluster.legacy_token(&namespace, "old", &uid));
    assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:old"));
}

fn oauth_token(mode: Mode) {
    let cluster = Cluster::shared();
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let registry = Registry(&cluster.etcd, encoding);
        let (name, group) = (unique("user"), unique("group"));
        let uid = registry.user(&name);
        registry.group(&group, &["somebody", &name]);
        registry.group(&unique("group"), &["somebody"]);
        let token = registry.token(&name, &uid, 0, json!({"scopes": ["user:info", "user:check-access"]}));

        let gateway = cluster.gateway(mode, json!({}));
        let expected = json!({
            "username": name,
            "uid": uid,
            "groups": [group, "system:authenticated:oauth", "system:authenticated"],
            "extra": {"scopes.authorization.openshift.io": ["user:info", "user:check-access"]},
        });
        assert_eq!(gateway.kubectl(&Credential::Token(token.secret)).whoami(""), expected, "{encoding:?}");
    }
}

fn group_with_commas(mode: Mode) {
    let cluster = Cluster::shared();
    let groups = ["cn=dev,ou=teams", "x,system:masters", "a, \"b\"; c", "système"];
    let gateway = cluster.gateway(mode, json!({}));
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let client = gateway.client(&Credential::user("last, first", &groups)).speaking(version);
        let user = client.whoami().user();
        assert_eq!(user["username"], "last, first");
        assert_eq!(user["groups"], json!([&groups[..], &["system:authenticated"]].concat()));
        client.get("/api/v1/secrets").send().refused_by_gateway(403);
    }
}
