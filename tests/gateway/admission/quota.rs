//! ClusterResourceQuota. Each test has a cluster of its own, since one controller counts all quotas.

use rustix::process::Signal;

use super::writes::*;
use crate::support::*;

const QUOTAS: &str = "/apis/quota.openshift.io/v1/clusterresourcequotas";

/// Installs the CRD and the shipped RBAC.
pub fn prepare(cluster: &Cluster) {
    let kubectl = cluster.kubectl();
    kubectl.home.write("crd.yaml", kubectl.propylon("manifests quota", 0));
    kubectl.ok("apply -f crd.yaml");
    cluster.apply_shipped("quota.yaml", json!({"verb": "list", "resource": "pods"}));
    cluster.apply_shipped("leases.yaml", json!({"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"}));
    until("the CRD is served", || cluster.admin.get(QUOTAS).status() == 200);
}

fn start() -> (Cluster, Gateway) {
    let cluster = Cluster::start(&[]);
    prepare(&cluster);
    let gateway = replica(&cluster);
    (cluster, gateway)
}

fn replica(cluster: &Cluster) -> Gateway {
    let config = json!({"controllers": {"leaseDuration": "3s"}});
    cluster.gateway(Mode::FrontProxy, patched(config, plugins(json!([{"name": "ClusterResourceQuota"}]))))
}

pub fn define(cluster: &Cluster, name: &str, selector: Value, hard: Value) {
    let spec = json!({"selector": selector, "quota": {"hard": hard}});
    cluster.create(QUOTAS, &json!({"apiVersion": "quota.openshift.io/v1", "kind": "ClusterResourceQuota", "metadata": {"name": name}, "spec": spec}));
}

fn status(cluster: &Cluster, name: &str) -> Value {
    cluster.admin.get(&format!("{QUOTAS}/{name}")).send().ok().json()["status"].take()
}

#[track_caller]
pub fn wait_for_usage(cluster: &Cluster, name: &str, used: Value) {
    until(&format!("{name} has used {used}"), || {
        let status = status(cluster, name);
        status["total"]["used"] == used
            && status["reservations"].as_object().is_none_or(|open| open.is_empty())
    });
}

/// A tenant whose namespace alone is under a quota of its name, once that is counted.
fn limited<'c>(cluster: &'c Cluster, gateway: &Gateway, hard: Value) -> Writer<'c> {
    let writer = Writer::new(cluster, gateway);
    define(
        cluster,
        &writer.namespace,
        json!({"labels": {"matchLabels": {"kubernetes.io/metadata.name": writer.namespace}}}),
        hard,
    );
    until("the namespace is counted", || status(cluster, &writer.namespace)["namespaces"][0].is_object());
    writer
}

fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": unique("map")}})
}

#[test]
#[ignore = "needs a control plane"]
fn parallel_creates_through_two_replicas_take_exactly_the_quota_and_a_new_leader_recounts() {
    let (cluster, mut first) = start();
    until("the first leads", || first.metric("propylon_leader", &[]) == 1.0);
    let second = replica(&cluster);
    let namespaces = [cluster.namespace(), cluster.namespace()];
    let marks = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"owner": "ann"}}});
    namespaces.iter().for_each(|name| {
        drop(cluster.admin.patch(&format!("/api/v1/namespaces/{name}"), &marks).send().ok())
    });
    define(
        &cluster,
        "team",
        json!({"labels": {"matchLabels": {"team": "a"}}, "annotations": {"owner": "ann"}}),
        json!({"pods": 10, "configmaps": "10"}),
    );
    wait_for_usage(&cluster, "team", json!({"pods": "0", "configmaps": "0"}));
    let clients =
        [&first, &second].map(|gateway| gateway.client(&Credential::user("root", &["system:masters"])));
    let path =
        |index: usize, resource| format!("/api/v1/namespaces/{}/{resource}", namespaces[index / 2 % 2]);

    for (resource, object) in [("pods", pod("app", json!({}))), ("configmaps", config_map())] {
        let object = patched(object, json!({"metadata": {"name": null, "generateName": "many-"}}));
        let pending: Vec<_> =
            (0..50).map(|index| clients[index % 2].post(&path(index, resource), &object).start()).collect();
        let (made, refused): (Vec<_>, Vec<_>) =
            pending.into_iter().map(|pending| pending.reply()).partition(|reply| reply.status == 201);
        assert_eq!(made.len(), 10, "{refused:?}");
        let expected = format!(
            "exceeded quota: team, requested: {resource}=1, used: {resource}=10, limited: {resource}=10"
        );
        refused
            .iter()
            .for_each(|reply| assert!(reply.refused_by_gateway(403).ends_with(&expected), "{reply:?}"));
    }
    wait_for_usage(&cluster, "team", json!({"pods": "10", "configmaps": "10"}));

    assert_eq!(second.metric("propylon_leader", &[]), 0.0);
    first.process.kill();
    [0, 2].into_iter().for_each(|index| cluster.delete(&path(index, "pods")));
    wait_for_usage(&cluster, "team", json!({"pods": "0", "configmaps": "10"}));
    clients[1].post(&path(0, "pods"), &pod("app", json!({}))).send().ok();
}

#[test]
#[ignore = "needs a control plane"]
fn no_encoding_or_verb_gets_past_a_quota_and_only_what_is_stored_is_charged() {
    let (cluster, gateway) = start();
    let writer =
        limited(&cluster, &gateway, json!({"count/configmaps": 5, "pods": 5, "services": 0, "secrets": 5}));
    let (maps, pods, used) = (writer.path("configmaps"), writer.path("pods"), || {
        status(&cluster, &writer.namespace)["total"]["used"].take()
    });
    let taken = config_map();
    cluster.create(&maps, &taken);
    let one_map = json!({"count/configmaps": "1", "pods": "0", "services": "0"});
    wait_for_usage(&cluster, &writer.namespace, one_map.clone());
    for _ in 0..6 {
        writer.client.post(&format!("{maps}?dryRun=All"), &config_map()).send().ok();
        writer.client.post(&format!("{pods}?dryRun=All"), &pod("app", json!({}))).send().ok();
        writer.client.post(&maps, &taken).send().refused(409);
        writer.client.post(&maps, &json!({"metadata": {"name": "Not Valid"}})).send().refused(422);
        writer.client.post(&pods, &pod("app", json!({"restartPolicy": "Sometimes"}))).send().refused(422);
        assert_eq!(used(), one_map);
    }
    cluster.delete(&format!("{maps}/{}", name_of(&taken)));
    wait_for_usage(
        &cluster,
        &writer.namespace,
        json!({"count/configmaps": "0", "pods": "0", "services": "0"}),
    );

    for collection in [&maps, &pods] {
        let object = || if *collection == maps { config_map() } else { pod("app", json!({})) };
        let made = CREATES.map(|way| writer.create(way, collection, &object()).ok().json());
        for way in CREATES {
            assert_says(&writer.create(way, collection, &object()).refused_by_gateway(403), "exceeded quota");
        }
        writer.client.post(&format!("{collection}?dryRun=All"), &object()).send().refused_by_gateway(403);
        for way in UPDATES {
            let label =
                |object: &mut Value| object["metadata"]["labels"] = json!({"way": format!("{way:?}")});
            writer.update(way, &format!("{collection}/{}", name_of(&made[0])), label).ok();
        }
    }
    // A Service can be created by a PUT.
    let service = json!({"metadata": {"name": "put"}, "spec": {"ports": [{"port": 80}]}});
    writer
        .send(Method::PUT, &writer.path("services/put"), "application/json", service.to_string())
        .refused_by_gateway(403);
    // The shipped RBAC does not let the gateway count them.
    let secret = writer.client.post(&writer.path("secrets"), &json!({"metadata": {"name": "a"}})).send();
    assert_says(&secret.refused_by_gateway(403), "status unknown for quota");
}

#[test]
#[ignore = "needs a control plane"]
fn compute_and_storage_are_counted_as_they_would_be_stored() {
    let (cluster, gateway) = start();
    let hard =
        json!({"cpu": "2", "limits.memory": "1Gi", "requests.storage": "10Gi", "services.nodeports": 1});
    let writer = limited(&cluster, &gateway, hard);
    let (pods, refused) = (writer.path("pods"), |reply: Reply, expected: &str| {
        assert_says(&reply.refused_by_gateway(403), expected)
    });
    let sized = |cpu: &str, memory: &str| {
        pod(
            "app",
            json!({"containers": [{"name": "main", "image": "app", "resources": {"limits": {"cpu": cpu, "memory": memory}}}]}),
        )
    };
    refused(
        writer.create(Way::Json, &pods, &pod("app", json!({}))),
        "must specify cpu for: main; limits.memory for: main",
    );
    let first = writer.create(Way::Protobuf, &pods, &sized("1500m", "512Mi")).ok().json();
    refused(
        writer.create(Way::Yaml, &pods, &sized("0.6", "1Mi")),
        "requested: cpu=600m, used: cpu=1500m, limited: cpu=2",
    );

    let defaults = json!({"metadata": {"name": "d"}, "spec": {"limits": [{"type": "Container", "default": {"cpu": "100m", "memory": "1Gi"}}]}});
    cluster.create(&writer.path("limitranges"), &defaults);
    until("the limit range's default is charged", || {
        writer
            .create(Way::Json, &pods, &pod("app", json!({})))
            .text()
            .contains("requested: limits.memory=1Gi, used: limits.memory=512Mi")
    });

    let path = format!("{pods}/{}", name_of(&first));
    let resize = |way, cpu: &'static str| {
        let resources =
            json!({"limits": {"cpu": cpu, "memory": "512Mi"}, "requests": {"cpu": cpu, "memory": "512Mi"}});
        writer.update(way, &format!("{path}/resize"), |pod| {
            pod["spec"]["containers"][0]["resources"] = resources.clone()
        })
    };
    UPDATES.into_iter().for_each(|way| refused(resize(way, "3"), "requested: cpu=1500m"));
    resize(Way::StrategicPatch, "2").ok();

    let claim = |size: &str| json!({"metadata": {"name": unique("c")}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}});
    writer.create(Way::Protobuf, &writer.path("persistentvolumeclaims"), &claim("8Gi")).ok();
    refused(
        writer.create(Way::Json, &writer.path("persistentvolumeclaims"), &claim("3Gi")),
        "requests.storage=3Gi",
    );
    let service = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"name": "a", "port": 1}, {"name": "b", "port": 2}]}});
    writer.create(Way::Json, &writer.path("services"), &service).ok();
    refused(
        writer.client.patch(&writer.path("services/web"), &json!({"spec": {"type": "NodePort"}})).send(),
        "services.nodeports=2",
    );

    let used =
        json!({"cpu": "2", "limits.memory": "512Mi", "requests.storage": "8Gi", "services.nodeports": "0"});
    wait_for_usage(&cluster, &writer.namespace, used.clone());
    cluster.admin.patch(&format!("{path}/status"), &json!({"status": {"phase": "Succeeded"}})).send().ok();
    wait_for_usage(&cluster, &writer.namespace, patched(used, json!({"cpu": "0", "limits.memory": "0"})));
}

#[test]
#[ignore = "needs a control plane"]
fn every_matching_quota_must_have_room_and_a_tenant_cannot_leave_one() {
    let (cluster, gateway) = start();
    let writer = Writer::new(&cluster, &gateway);
    cluster.grant(&writer.user, &writer.namespace, &[rule("create", "apps", "deployments")]);
    let (collection, key) =
        (format!("/apis/apps/v1/namespaces/{}/deployments", writer.namespace), "count/deployments.apps");
    let create = || writer.client.post(&collection, &super::webhook::deployment(1, "app")).send();
    create().ok();
    define(
        &cluster,
        "roomy",
        json!({"labels": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}}),
        json!({key: 9}),
    );
    define(&cluster, "tight", json!({"annotations": {"owner": "ann"}}), json!({key: 2}));
    wait_for_usage(&cluster, "tight", json!({key: "0"}));

    writer.mark_namespace(json!({"labels": {"team": "a"}, "annotations": {"owner": "ann"}}));
    wait_for_usage(&cluster, "tight", json!({key: "1"}));
    create().ok();
    assert_says(&create().refused_by_gateway(403), "exceeded quota: tight");
    assert_eq!(status(&cluster, "roomy")["total"]["used"][key], "2");

    let leave = json!({"annotations": {"owner": "bob"}});
    let reply = writer.client.patch(&writer.path(""), &json!({"metadata": leave})).send();
    assert_says(&reply.refused_by_gateway(403), "out of the quota tight needs");
    writer.client.patch(&writer.path(""), &json!({"metadata": {"labels": {"team": "b"}}})).send().ok();
    writer.mark_namespace(leave);
    wait_for_usage(&cluster, "tight", json!({key: "0"}));
    create().ok();
    let join = json!({"metadata": {"annotations": {"owner": "ann"}}});
    writer.client.patch(&writer.path(""), &join).send().refused_by_gateway(403);
    cluster.grant(&writer.user, "", &[rule("create", "", "namespaces")]);
    let namespace =
        |name: &str| writer.client.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).send();
    assert_says(&namespace("openshift-infra").refused_by_gateway(403), "a namespace of this name");
    namespace("ordinary").ok();

    let unselective = json!({"apiVersion": "quota.openshift.io/v1", "kind": "ClusterResourceQuota", "metadata": {"name": "none"},
        "spec": {"selector": {}, "quota": {"hard": {"pods": "1"}}}});
    assert_says(&cluster.admin.post(QUOTAS, &unselective).send().refused(422), "needs labels or annotations");
}

#[test]
#[ignore = "needs a control plane"]
fn a_reload_keeps_one_leader_and_a_shutdown_hands_over_at_once() {
    let cluster = Cluster::start(&[]);
    prepare(&cluster);
    // It outlasts the test's patience, so only a resignation can free it.
    let slow = json!({"controllers": {"leaseDuration": "2m"}, "serving": {"shutdownDelay": "0s"}});
    let config = patched(slow, plugins(json!([{"name": "ClusterResourceQuota"}])));
    let leads = |gateway: &Gateway| gateway.metric("propylon_leader", &[("controller", "quota")]);
    let mut first = cluster.gateway(Mode::FrontProxy, config.clone());
    until("the first leads", || leads(&first) == 1.0);
    first.process.signal(Signal::HUP);
    until("it has reloaded", || first.log().contains("reloaded the configuration"));
    limited(&cluster, &first, json!({"pods": 1}));
    assert_eq!(leads(&first), 1.0);
    until("the new configuration leads", || first.log().matches(" leading").count() == 2);
    first.process.signal(Signal::TERM);
    assert_eq!(first.process.exit().code, Some(0));
    let second = cluster.gateway(Mode::FrontProxy, config);
    until("the second leads", || leads(&second) == 1.0);
}
