//! A kubelet's identity, which only the API server's Node authorizer can judge.

use crate::support::verdicts::assert_mentions;
use crate::support::*;

in_both_modes!(a_node_gets_the_node_authorizers_answers_and_restrictions);

fn a_node_gets_the_node_authorizers_answers_and_restrictions(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, own, other) = (cluster.namespace(), unique("node"), unique("node"));
    for node in [&own, &other] {
        cluster.create("/api/v1/nodes", &json!({"metadata": {"name": node}}));
        cluster.config_map(&namespace, node);
        let spec = json!({
            "nodeName": node,
            "containers": [{"name": "main", "image": "none"}],
            "volumes": [{"name": "settings", "configMap": {"name": node}}],
        });
        let pod = json!({"metadata": {"name": node}, "spec": spec});
        cluster.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod);
    }
    let gateway = cluster.gateway(mode, json!({}));
    let credential = Credential::user(&format!("system:node:{own}"), &["system:nodes"]);
    let kubelet = gateway.client(&credential);

    let settings = |node| kubelet.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{node}"));
    until("its pod's ConfigMap is open to it", || settings(&own).status() == 200);
    assert_mentions(&settings(&other).send().refused_by_gateway(403), &["no relationship found"]);

    let pods_of = |node| format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}");
    let listed = kubelet.get(&pods_of(&own)).send().ok().json();
    assert_eq!(listed["items"].as_array().unwrap().len(), 1);
    assert_eq!(listed["items"][0]["metadata"]["name"], own);
    for target in [pods_of(&other), "/api/v1/pods".to_owned()] {
        assert_mentions(
            &kubelet.get(&target).send().refused_by_gateway(403),
            &["spec.nodeName field selector"],
        );
    }

    let label = |key: &str| {
        kubelet.patch(&format!("/api/v1/nodes/{own}"), &json!({"metadata": {"labels": {key: "a"}}})).send()
    };
    label("example.com/rack").ok();
    let restricted = label("node-restriction.kubernetes.io/zone");
    assert!(restricted.is_from_api_server());
    assert_mentions(&restricted.refused(403), &["is not allowed to modify labels"]);

    let without_delegate = cluster.gateway(mode, json!({"authorization": {"modes": ["RBAC"]}}));
    without_delegate.client(&credential).get(&pods_of(&own)).send().refused_by_gateway(403);
}
