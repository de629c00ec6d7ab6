//! A token's scopes narrow what its user may do. The API server knows nothing of them.

use crate::support::*;

in_both_modes!(narrow_and_never_widen, bind_administrators_too, leave_kubectl_working);

fn narrow_and_never_widen(mode: Mode) {
    let cluster = Cluster::shared();
    let ((home, user), away, foreign) = (cluster.tenant(), cluster.namespace(), cluster.namespace());
    cluster.grant(&user, &away, &[rule("*", "", "*")]);
    let reader = cluster.cluster_role(&[rule("list", "", "configmaps secrets")]);
    let registry = Registry(&cluster.etcd, Encoding::Json);
    let uid = registry.user(&user);
    let gateway = cluster.gateway(mode, json!({}));

    let list = |client: &Client, namespace, resource| {
        client.get(&format!("/api/v1/namespaces/{namespace}/{resource}"))
    };
    let review = json!({"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}});
    for (scopes, expected) in [
        (String::new(), "whoami can-i maps secrets pods away"),
        ("user:full".into(), "whoami can-i maps secrets pods away"),
        ("user:info".into(), "whoami"),
        ("user:check-access".into(), "can-i"),
        ("user:list-projects".into(), ""),
        ("user:unheard-of".into(), ""),
        (format!("role:{reader}:{home}"), "maps"),
        (format!("role:{reader}:{home}:!"), "maps secrets"),
        (format!("role:{reader}:*"), "maps away"),
        (format!("role:{reader}:{away} user:info"), "whoami away"),
        (format!("role:missing:{home}"), ""),
        ("role:cluster-admin:*".into(), ""),
        ("role:cluster-admin:*:!".into(), "whoami can-i maps secrets pods away"),
    ] {
        let scopes: Vec<_> = scopes.split_whitespace().collect();
        let client = gateway.bearer(&registry.token(&user, &uid, 0, json!({"scopes": scopes})).secret);
        let requests = [
            ("whoami", client.whoami()),
            ("can-i", client.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)),
            ("maps", list(&client, &home, "configmaps")),
            ("secrets", list(&client, &home, "secrets")),
            ("pods", list(&client, &home, "pods")),
            ("away", list(&client, &away, "configmaps")),
            ("foreign", list(&client, &foreign, "configmaps")),
        ];
        let mut allowed = Vec::new();
        for (name, request) in requests {
            match request.send() {
                reply if reply.status < 300 => allowed.push(name),
                reply => drop(reply.refused_by_gateway(403)),
            }
        }
        assert_eq!(allowed.join(" "), expected, "{scopes:?}");
        client.get("/apis").send().ok();
    }
}

fn bind_administrators_too(mode: Mode) {
    let cluster = Cluster::shared();
    let user = unique("user");
    cluster.grant(&user, "", &[rule("*", "*", "*")]);
    let token = Registry(&cluster.etcd, Encoding::Json).sign_in(&user, &["user:info", "user:check-access"]);
    let gateway = cluster.gateway(mode, json!({}));
    let secrets = || gateway.bearer(&token).get("/api/v1/secrets");
    let refusal = secrets().send().refused_by_gateway(403);
    assert!(refusal.ends_with("scopes [user:info user:check-access] prevent this action"), "{refusal}");
    // Impersonation replaces the identity, scopes and all, so it must not be a way out.
    secrets().header("impersonate-user", &user).send().refused_by_gateway(403);

    let master = gateway.client(&Credential::user("root", &["system:masters"]));
    let as_master = [("impersonate-user", "other"), ("impersonate-group", "system:masters")];
    master.get("/api/v1/secrets").headers(&as_master).send().ok();
    for name in ["impersonate-user-scope", "impersonate-extra-scopes.authorization.openshift.io"] {
        master
            .get("/api/v1/secrets")
            .headers(&as_master)
            .header(name, "user:info")
            .send()
            .refused_by_gateway(403);
    }
}

fn leave_kubectl_working(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let role = cluster.cluster_role(&[rule("get create patch", "", "configmaps")]);
    let token =
        Registry(&cluster.etcd, Encoding::Json).sign_in(&user, &[&format!("role:{role}:{namespace}")]);
    let gateway = cluster.gateway(mode, json!({}));
    let kubectl = gateway.kubectl(&Credential::Token(token));
    kubectl.home.write("map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    assert_eq!(kubectl.ok(&format!("-n {namespace} apply -f map.yaml")), "configmap/a created\n");
    assert!(kubectl.fails(&format!("-n {namespace} delete configmap a")).contains("prevent this action"));
}
