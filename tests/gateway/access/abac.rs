//! Kubernetes' ABAC policy file.

use crate::support::*;

pub fn policy(specs: &[Value]) -> String {
    let line = |spec| json!({"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": spec});
    specs.iter().map(|spec| format!("{}\n", line(spec))).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn the_same_file_gives_the_api_servers_answers() {
    let specs = [
        json!({"user": "alice", "namespace": "*", "resource": "*", "apiGroup": "*"}),
        json!({"user": "bob", "namespace": "shop", "resource": "pods", "readonly": true}),
        json!({"user": "bob", "resource": "nodes"}),
        json!({"group": "ops", "namespace": "*", "resource": "deployments", "apiGroup": "apps"}),
        json!({"user": "carol", "group": "ops", "namespace": "shop", "resource": "secrets"}),
        json!({"user": "*", "namespace": "open", "resource": "pods", "readonly": true}),
        json!({"user": "bob", "group": "*", "nonResourcePath": "/status"}),
        json!({"group": "ops", "nonResourcePath": "/reports/*", "readonly": true}),
        json!({"user": "carol", "nonResourcePath": "/rep*"}),
        json!({"group": "system:unauthenticated", "nonResourcePath": "/reports"}),
    ];
    let file = Folder::new("abac").write("policy.jsonl", format!("# a comment\n\n{}", policy(&specs)));
    // The flag adds to the harness's modes.
    let cluster = Cluster::start(&[
        "--authorization-mode=ABAC",
        &format!("--authorization-policy-file={}", file.display()),
    ]);
    for name in ["shop", "open"] {
        cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    let authorization = json!({"modes": ["RBAC", "ABAC"], "abac": {"policyFile": file}});
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"authorization": authorization}));

    let users = [("alice", "dev"), ("bob", "dev"), ("carol", "dev"), ("carol", "ops"), ("dave", "ops")];
    let named =
        users.map(|(name, group)| (Credential::user(name, &[group]), Credential::direct(name, &[group])));
    let targets = [
        "/api/v1/pods",
        "/api/v1/nodes/none",
        "/api/v1/namespaces/shop",
        "/api/v1/namespaces/shop/pods",
        "/api/v1/namespaces/shop/pods/none/status",
        "/api/v1/namespaces/shop/secrets/none",
        "/api/v1/namespaces/open/pods/none",
        "/apis/apps/v1/namespaces/shop/deployments/none",
        "/apis/example.com/v1/namespaces/shop/pods",
        "/status",
        "/status/more",
        "/reports",
        "/reports/today",
    ];
    let (mut allowed, mut refused) = (0, 0);
    for (ours, theirs) in named.iter().chain([&(Credential::None, Credential::None)]) {
        // The API server ends an anonymous caller's HTTP/2 connection after each request.
        let (ours, theirs) = (gateway.client(ours), cluster.api.client(theirs).speaking(Version::HTTP_11));
        for (target, method) in
            targets.iter().flat_map(|target| [(target, Method::GET), (target, Method::PATCH)])
        {
            let expected = theirs.request(method.clone(), target).send();
            let found = ours.request(method.clone(), target).send();
            if expected.status == 403 {
                assert_eq!(found.refused_by_gateway(403), expected.refused(403));
                refused += 1;
            } else {
                assert!(found.is_from_api_server(), "{method} {target}: {found:?}");
                assert_eq!(found.status, expected.status, "{method} {target}");
                allowed += 1;
            }
        }
    }
    assert!(allowed > 40 && refused > 80, "{allowed} allowed, {refused} refused");
}
