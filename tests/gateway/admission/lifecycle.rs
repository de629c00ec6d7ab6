//! NamespaceLifecycle, and the run-level and metrics decorators.

use crate::support::*;

in_both_modes!(
    missing_namespaces,
    terminating_namespaces,
    essential_namespaces,
    low_run_levels_skip_a_plugin
);

fn master(gateway: &Gateway) -> Client {
    gateway.client(&Credential::user("root", &["system:masters"]))
}

fn create_map(client: &Client, namespace: &str, name: &str) -> Reply {
    client
        .post(&format!("/api/v1/namespaces/{namespace}/configmaps"), &json!({"metadata": {"name": name}}))
        .send()
}

fn timed(gateway: &Gateway, operation: &str, rejected: &str) -> f64 {
    let labels = [("name", "NamespaceLifecycle"), ("operation", operation), ("rejected", rejected)];
    gateway.metric("propylon_admission_duration_seconds_count", &labels)
}

/// With no controller manager, a deleted namespace stays terminating.
fn terminate(cluster: &Cluster, namespace: &str) {
    cluster.delete(&format!("/api/v1/namespaces/{namespace}"));
    until("the API server refuses new objects", || {
        create_map(&cluster.admin, namespace, &unique("probe")).status == 403
    });
}

fn missing_namespaces(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let (client, namespace) = (master(&gateway), unique("missing"));
    let reply = create_map(&client, &namespace, "a");
    reply.refused_by_gateway(404);
    assert_eq!(reply.json(), create_map(&cluster.admin, &namespace, "a").json());
    // Only those who may write there learn that it is missing.
    create_map(&gateway.client(&Credential::user("stranger", &[])), &namespace, "a").refused_by_gateway(403);
    client.get(&format!("/api/v1/namespaces/{namespace}/configmaps")).send().ok();

    client.post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).send().ok();
    create_map(&client, &namespace, "a").ok();
    assert_eq!(timed(&gateway, "CREATE", "true"), 1.0);
    assert_eq!(timed(&gateway, "CREATE", "false"), 1.0);

    let without = cluster.gateway(mode, json!({"admission": {"plugins": []}}));
    assert!(create_map(&master(&without), &unique("missing"), "a").is_from_api_server());
}

fn terminating_namespaces(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let (client, namespace) = (master(&gateway), cluster.namespace());
    create_map(&client, &namespace, "old").ok();
    terminate(&cluster, &namespace);

    let reply = eventually("the gateway refuses new objects", || {
        Some(create_map(&client, &namespace, "new")).filter(|reply| !reply.is_from_api_server())
    });
    assert_eq!(reply.json(), create_map(&cluster.admin, &namespace, "new").json());
    // kubectl sends this one as protobuf.
    let kubectl = gateway.kubectl(&Credential::user("root", &["system:masters"]));
    assert!(
        kubectl
            .fails(&format!("-n {namespace} create configmap new"))
            .contains("configmaps \"new\" is forbidden")
    );

    let old = format!("/api/v1/namespaces/{namespace}/configmaps/old");
    client.patch(&old, &json!({"data": {"a": "b"}})).send().ok();
    client.delete(&old).send().ok();
}

fn essential_namespaces(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    for name in ["default", "kube-system", "kube-public"] {
        let path = format!("/api/v1/namespaces/{name}");
        let reply = master(&gateway).delete(&path).send();
        reply.refused_by_gateway(403);
        assert_eq!(reply.json(), cluster.admin.delete(&path).send().json());
    }
    master(&gateway).delete(&format!("/api/v1/namespaces/{}", cluster.namespace())).send().ok();
    assert_eq!(timed(&gateway, "DELETE", "true"), 3.0);
}

fn low_run_levels_skip_a_plugin(mode: Mode) {
    let cluster = Cluster::shared();
    let namespaces = [Some("0"), Some("1"), None].map(|level| {
        let namespace = cluster.namespace();
        let labels = json!({"metadata": {"labels": {"openshift.io/run-level": level}}});
        cluster.admin.patch(&format!("/api/v1/namespaces/{namespace}"), &labels).send().ok();
        terminate(&cluster, &namespace);
        namespace
    });
    // The last has its level by name, and does not exist.
    let namespaces = [&namespaces[0], &namespaces[1], &namespaces[2], "openshift-infra"];
    for (level, expected) in
        [(None, [false; 4]), (Some(0), [true, false, false, false]), (Some(1), [true, true, false, true])]
    {
        let plugins = json!([{"name": "NamespaceLifecycle", "skipRunLevel": level}]);
        let gateway = cluster.gateway(mode, json!({"admission": {"plugins": plugins}}));
        let skipped =
            namespaces.map(|namespace| create_map(&master(&gateway), namespace, "a").is_from_api_server());
        assert_eq!(skipped, expected, "skipRunLevel {level:?}");
    }
}
