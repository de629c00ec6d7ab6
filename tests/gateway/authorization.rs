//! The gateway's own decisions, and the wording of its refusals.

use crate::support::*;

in_both_modes!(
    refusals_are_the_api_servers_own,
    the_access_hint_ends_a_refusal,
    local_rbac_follows_the_cluster,
    delegate_covers_the_node_authorizer,
    a_local_grant_cannot_widen_access,
);

fn refusals_are_the_api_servers_own(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let user = unique("<a&\"é\">");
    let (through, direct) =
        (gateway.client(&Credential::user(&user, &[])), cluster.api.client(&Credential::direct(&user, &[])));
    for (method, target) in [
        (Method::GET, "/api/v1/namespaces/a/pods"),
        (Method::GET, "/api/v1/namespaces/a/pods/p/log"),
        (Method::GET, "/api/v1/namespaces/a"),
        (Method::GET, "/apis/apps/v1/deployments?watch=1"),
        (Method::GET, "/metrics"),
        (Method::POST, "/apis/apps/v1/namespaces/a/deployments"),
        (Method::POST, "/healthz"),
        (Method::PUT, "/api/v1/namespaces/a/finalize"),
        (Method::PATCH, "/apis/apps/v1/namespaces/a/deployments/d/scale"),
        (Method::DELETE, "/api/v1/nodes"),
        (Method::DELETE, "/api/v1/nodes/n"),
        (Method::OPTIONS, "/api/v1/nodes"),
    ] {
        let [ours, theirs] = [&through, &direct].map(|client| client.request(method.clone(), target).send());
        ours.refused_by_gateway(403);
        assert!(theirs.is_from_api_server());
        assert_eq!(ours.json(), theirs.json(), "{method} {target}");
        for name in ["content-type", "x-content-type-options"] {
            assert_eq!(ours.header(name), theirs.header(name));
        }
    }
}

fn the_access_hint_ends_a_refusal(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({"authorization": {"accessHint": "Ask the platform team."}}));
    let error = gateway.kubectl(&Credential::user("stranger", &[])).fails("get nodes");
    let expected = "Error from server (Forbidden): nodes is forbidden: User \"stranger\" cannot list resource \
                    \"nodes\" in API group \"\" at the cluster scope\nAsk the platform team.\n";
    assert_eq!(error, expected);
    assert_eq!(gateway.bearer("nonsense").get("/api").send().refused(401), "Unauthorized");
}

fn local_rbac_follows_the_cluster(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({"authorization": {"modes": ["RBAC"]}}));
    let (namespace, user) = (cluster.namespace(), unique("user"));
    let client = gateway.client(&Credential::user(&user, &[]));
    let list = |resource| client.get(&format!("/api/v1/namespaces/{namespace}/{resource}")).send();
    let is_refused_here = |resource| !list(resource).is_from_api_server();
    list("pods").refused_by_gateway(403);

    for scope in [&namespace[..], ""] {
        let binding = cluster.grant(&user, scope, &[rule("list", "", "pods")]);
        until("the binding counts", || list("pods").status == 200);
        list("secrets").refused_by_gateway(403);
        assert_eq!(client.get("/api/v1/pods").send().is_from_api_server(), scope.is_empty());

        let role = format!(
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/{}",
            binding.rsplit('/').next().unwrap()
        );
        cluster.admin.patch(&role, &json!({"rules": [rule("list", "", "secrets")]})).send().ok();
        until("the changed role counts", || list("secrets").status == 200 && is_refused_here("pods"));
        cluster.delete(&binding);
        until("the binding has stopped counting", || is_refused_here("secrets"));
    }
}

fn delegate_covers_the_node_authorizer(mode: Mode) {
    let cluster = Cluster::shared();
    let node = Credential::user("system:node:node", &["system:nodes"]);
    let own_pods = "/api/v1/pods?fieldSelector=spec.nodeName%3Dnode";
    let gateway = cluster.gateway(mode, json!({}));
    gateway.client(&node).get(own_pods).send().ok();
    for target in ["/api/v1/pods", "/api/v1/pods?fieldSelector=spec.nodeName%3Dother"] {
        gateway.client(&node).get(target).send().refused_by_gateway(403);
    }

    let local_only = cluster.gateway(mode, json!({"authorization": {"modes": ["RBAC"]}}));
    local_only.client(&node).get(own_pods).send().refused_by_gateway(403);
}

const AGGREGATED_POLICY: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: whole}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: whole}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: part, labels: {part-of: whole}}
rules:
- {apiGroups: [''], resources: [pods, '*/status'], verbs: [get, list]}
- {apiGroups: [''], resources: [configmaps], resourceNames: [one], verbs: [get, list]}
- {apiGroups: [project.openshift.io], resources: [projects], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: apart, labels: {part-of: other}}
rules: [{apiGroups: [''], resources: [secrets], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: whole, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: whole}
subjects: [{kind: Group, name: readers}]
";

fn with_policy_file() -> Value {
    json!({"authorization": {"policyFiles": [Folder::new("policy").write("policy.yaml", AGGREGATED_POLICY)]}})
}

fn a_local_grant_cannot_widen_access(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, with_policy_file());
    let reply = gateway
        .client(&Credential::user("reader", &["readers"]))
        .get("/api/v1/namespaces/default/pods")
        .send();
    assert!(reply.is_from_api_server());
    assert!(reply.refused(403).contains("User \"reader\""));
}

#[test]
fn policy_files_aggregate_and_match_as_rbac_does() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(with_policy_file());
    let reader = gateway.client(&Credential::user("reader", &["readers"]));
    for (target, expected) in [
        ("/api/v1/namespaces/default/pods", 200),
        ("/api/v1/namespaces/default/pods?watch=true", 403),
        ("/api/v1/namespaces/default/pods/p/log", 403),
        ("/api/v1/namespaces/default/services/s/status", 200),
        ("/api/v1/namespaces/default/secrets", 403),
        ("/api/v1/namespaces/default/configmaps", 403),
        ("/api/v1/namespaces/default/configmaps/one", 200),
        ("/api/v1/namespaces/default/configmaps/two", 403),
        ("/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name%3Done", 200),
        ("/api/v1/namespaces/other/pods", 403),
        ("/api/v1/pods", 403),
        ("/apis/other/v1/namespaces/default/pods", 403),
        // A project lies in the namespace of its own name.
        ("/apis/project.openshift.io/v1/projects/default", 200),
        ("/apis/project.openshift.io/v1/projects/other", 403),
        ("/apis/project.openshift.io/v1/projects", 403),
    ] {
        assert_eq!(reader.get(target).status(), expected, "{target}");
        assert_eq!(upstream.take().len(), usize::from(expected == 200), "{target}");
    }
}

#[test]
fn only_the_masters_group_needs_no_binding() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let status =
        |name, groups| gateway.client(&Credential::user(name, groups)).delete("/api/v1/nodes").status();
    assert_eq!(status("root", &["system:masters"]), 200);
    assert_eq!(status("root", &["System:Masters"]), 403);
    assert_eq!(status("system:masters", &[]), 403);
}
