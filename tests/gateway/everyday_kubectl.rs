//! kubectl's ordinary commands.

use crate::support::*;

in_both_modes!(apply_get_and_delete, watch, logs);

fn apply_get_and_delete(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let gateway = cluster.gateway(mode, json!({}));
    let kubectl = gateway.kubectl(&Credential::user(&user, &[]));
    let apply = |value: &str, flag: &str| {
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": value}});
        kubectl.home.write("map.json", map.to_string());
        kubectl.ok(&format!("-n {namespace} apply -f map.json {flag}"))
    };
    let get = format!("-n {namespace} get configmap a -o jsonpath={{.data.k}}");

    assert_eq!(apply("one", "--validate=strict"), "configmap/a created\n");
    assert_eq!(apply("two", "--validate=strict"), "configmap/a configured\n");
    assert_eq!(kubectl.ok(&get), "two");
    // Large enough for the API server to compress, and for several HTTP/2 windows.
    let large = "0123456789".repeat(90_000);
    kubectl.ok(&format!("-n {namespace} delete configmap a"));
    assert!(kubectl.fails(&get).contains("(NotFound)"));
    assert_eq!(apply(&large, "--server-side"), "configmap/a serverside-applied\n");
    assert!(kubectl.ok(&get) == large);
    assert!(kubectl.fails("-n default apply -f map.json").contains("(Forbidden)"));
}

fn watch(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    cluster.config_map(&namespace, "before");
    let gateway = cluster.gateway(mode, json!({}));
    let kubectl = gateway.kubectl(&Credential::user(&user, &[]));
    let mut watch = kubectl.spawn(&format!("-n {namespace} get configmaps --watch --output-watch-events"));
    watch.wait_for_stdout("before");
    cluster.config_map(&namespace, "after");
    watch.wait_for_stdout("after");
    cluster.delete(&format!("/api/v1/namespaces/{namespace}/configmaps/before"));
    watch.wait_for_stdout("DELETED");
}

fn logs(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    cluster.pod(&namespace, "web");
    let gateway = cluster.gateway(mode, json!({}));
    let credential = Credential::user(&user, &[]);
    let kubectl = gateway.kubectl(&credential);
    cluster.kubelet.log(&namespace).send("so far\n").unwrap();
    assert_eq!(kubectl.ok(&format!("-n {namespace} logs web")), "so far\n");

    let log = cluster.kubelet.log(&namespace);
    let mut follow = kubectl.spawn(&format!("-n {namespace} logs -f web"));
    for line in ["first\n", "second\n"] {
        log.send(line).unwrap();
        follow.wait_for_stdout(line);
    }
    drop(log);
    assert_eq!(follow.wait().code, Some(0));

    // kubectl prints whole lines only, so it cannot show that a part of one arrives.
    let (log, path) =
        (cluster.kubelet.log(&namespace), format!("/api/v1/namespaces/{namespace}/pods/web/log"));
    log.send("progress: ").unwrap();
    gateway.client(&credential).get(&format!("{path}?follow=true")).start().stream().expect("progress: ");
    gateway.client(&Credential::user("stranger", &[])).get(&path).send().refused_by_gateway(403);
}
