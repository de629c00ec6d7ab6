//! What needs no cluster.

use super::release::*;
use crate::deploy::operator::{assert_says, text};
use crate::support::*;

fn render(values: &Value) -> Result<String, String> {
    helm(&Folder::new("helm"), "template propylon", values)
}

pub fn objects(values: &Value) -> Vec<Value> {
    let all = render(values).unwrap();
    all.split("\n---\n").map(|document| serde_saphyr::from_str(document).unwrap()).collect()
}

fn all_of<'o>(objects: &'o [Value], kind: &str) -> Vec<&'o Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

#[track_caller]
pub fn only<'o>(objects: &'o [Value], kind: &str) -> &'o Value {
    let found = all_of(objects, kind);
    assert_eq!(found.len(), 1, "{kind}");
    found[0]
}

pub fn config(objects: &[Value]) -> Value {
    serde_saphyr::from_str(text(&only(objects, "ConfigMap")["data"]["gateway.yaml"])).unwrap()
}

#[test]
fn the_chart_has_this_versions_number_and_definition() {
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    assert_eq!(read(&format!("{CHART}/crds/storeentries.yaml")), read("deploy/crds/storeentries.yaml"));
    let chart: Value = serde_saphyr::from_str(&read(&format!("{CHART}/Chart.yaml"))).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "needs helm"]
fn it_passes_lint() {
    assert_says(&helm(&Folder::new("helm"), "lint --strict", &json!({})).unwrap(), "0 chart(s) failed");
}

#[test]
#[ignore = "needs helm"]
fn values_that_cannot_work_are_refused_with_the_remedy() {
    for (values, complaint) in [
        (json!({"store": {"backend": "embedded"}}), "the embedded store serves one replica"),
        (json!({"config": {"store": {"embedded": {}}}}), "needs store.backend: embedded"),
        (json!({"store": {"backend": "etcd"}}), "needs config.store.etcd.urls"),
        (json!({"config": {"oauth": {}}}), "needs publicURL"),
        (json!({"config": {"upstream": {"kubeconfig": "file"}}}), "the chart impersonates"),
        (json!({"ingress": {"enabled": true}}), "ingress.host is required"),
        (json!({"tls": {"certManager": {"enabled": true}}}), "issuerRef.name is required"),
        (json!({"tls": {"existingSecret": "own", "certManager": {"enabled": true}}}), "keep one"),
        (json!({"files": {"gateway.yaml": ""}}), "use config"),
        (json!({"clusterSecrets": ["prod"], "config": {"clusterFolder": "own"}}), "keep one"),
        (json!({"clusterSecrets": ["prod", "prod"]}), "clusterSecrets"),
        (json!({"clusterSecrets": ["../prod"]}), "clusterSecrets"),
        (json!({"config": {"recording": {}}}), "set config.archive.s3, or replicas to 1"),
        (json!({"config": {"audit": {"archive": true}}}), "set config.archive.s3, or replicas to 1"),
        (json!({"replicas": 1, "config": {"archive": {"folder": "/tmp"}}}), "archive.persistence"),
        (json!({"config": {"archive": {"s3": {}}}}), "bucket is required"),
        (json!({"archive": {"credentialsSecret": "s3"}}), "needs config.archive.s3"),
        (json!({"replicaCount": 3}), "replicaCount"),
    ] {
        assert_says(&render(&values).unwrap_err(), complaint);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_other_stores_need_no_role() {
    let embedded = objects(&json!({"replicas": 1, "store": {"backend": "embedded"}}));
    let deployment = &only(&embedded, "Deployment")["spec"];
    assert_eq!(deployment["strategy"]["type"], "Recreate");
    assert_eq!(
        deployment["template"]["spec"]["volumes"][2]["persistentVolumeClaim"]["claimName"],
        only(&embedded, "PersistentVolumeClaim")["metadata"]["name"]
    );
    assert_eq!(config(&embedded)["store"], json!({"embedded": {"path": "/var/lib/propylon/store"}}));
    assert!(all_of(&embedded, "PodDisruptionBudget").is_empty() && all_of(&embedded, "Role").is_empty());

    let store = json!({"etcd": {"urls": ["https://etcd.example:2379"]}});
    let etcd = objects(&json!({"store": {"backend": "etcd"}, "config": {"store": store}}));
    assert_eq!(config(&etcd)["store"], store);
    assert!(all_of(&etcd, "Role").is_empty());
}

#[test]
#[ignore = "needs helm"]
fn the_archive_outlives_the_pod() {
    let all = objects(&json!({"replicas": 1, "config": {"recording": {}, "archive": {"retention": "24h"}}}));
    let (deployment, claim) = (&only(&all, "Deployment")["spec"], only(&all, "PersistentVolumeClaim"));
    let pod = &deployment["template"]["spec"];
    assert_eq!(deployment["strategy"]["type"], "Recreate");
    assert_eq!(pod["volumes"][2]["persistentVolumeClaim"]["claimName"], claim["metadata"]["name"]);
    assert_eq!(claim["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    let folder = format!("{}/archive", text(&pod["containers"][0]["volumeMounts"][2]["mountPath"]));
    assert_eq!(config(&all)["archive"], json!({"folder": folder, "retention": "24h"}));

    let archive = json!({"s3": {"bucket": "shells"}});
    let sections = json!({"recording": {}, "archive": archive});
    let all = objects(&json!({"archive": {"credentialsSecret": "s3"}, "config": sections}));
    let container = &only(&all, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["envFrom"], json!([{"secretRef": {"name": "s3"}}]));
    assert_eq!(config(&all)["archive"], archive);
    assert!(all_of(&all, "PersistentVolumeClaim").is_empty());
}

#[test]
#[ignore = "needs helm"]
fn every_listener_takes_both_ip_families() {
    let service = json!({"ipFamilyPolicy": "PreferDualStack"});
    let all = objects(&json!({"service": service, "config": {"admission": {"webhook": {}}}}));
    let config = config(&all);
    let listeners = [&config["serving"], &config["admin"], &config["admission"]["webhook"]];
    assert_eq!(
        listeners.map(|listener| text(&listener["bindAddress"])),
        ["[::]:8443", "[::]:8081", "[::]:9443"]
    );
    let ports = &only(&all, "Deployment")["spec"]["template"]["spec"]["containers"][0]["ports"];
    assert_eq!([0, 1, 2].map(|index| ports[index]["containerPort"].clone()), [8443, 8081, 9443]);
    assert_eq!(only(&all, "Service")["spec"]["ipFamilyPolicy"], "PreferDualStack");
}

#[test]
#[ignore = "needs helm"]
fn the_optional_objects_fit_together() {
    let all = objects(&json!({
        "service": {"type": "LoadBalancer"},
        "ingress": {"enabled": true, "host": "gateway.example"},
        "tls": {"certManager": {"enabled": true, "issuerRef": {"name": "corp"}}, "extraNames": ["192.0.2.1"]},
        "serviceMonitor": {"enabled": true},
    }));
    let certificate = &only(&all, "Certificate")["spec"];
    assert_eq!(certificate["dnsNames"], json!(["gateway.example"]));
    assert_eq!(certificate["ipAddresses"], json!(["192.0.2.1"]));
    let pod = &only(&all, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][1]["secret"]["secretName"], certificate["secretName"]);
    assert!(all_of(&all, "Secret").is_empty());
    assert_eq!(config(&all)["serving"]["publicURL"], "https://gateway.example");

    let services = all_of(&all, "Service");
    let (public, metrics) = (services[0], services[1]);
    assert_eq!(public["spec"]["type"], "LoadBalancer");
    assert_eq!(public["spec"]["ports"], json!([{"name": "https", "port": 443, "targetPort": "https"}]));
    let backend = &only(&all, "Ingress")["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"];
    assert_eq!(*backend, json!({"name": public["metadata"]["name"], "port": {"name": "https"}}));
    let monitor = &only(&all, "ServiceMonitor")["spec"];
    assert_eq!(monitor["endpoints"][0]["port"], metrics["spec"]["ports"][0]["name"]);
    for (label, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(metrics["metadata"]["labels"][label], *value);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_pod_follows_the_configuration_and_text_stays_text() {
    let awkward = "no: {{ .Release }} \"#\n- 1e3";
    let all = objects(&json!({
        "podAnnotations": {"note": awkward},
        "podLabels": {"canary": "true"},
        "files": {"note": awkward},
        "config": {
            "serving": {"bindAddress": "[::]:7443", "shutdownTimeout": "1m30s", "maxConnections": 2_000_000},
            "authorization": {"accessHint": awkward},
        },
    }));
    let (pod, config) = (&only(&all, "Deployment")["spec"]["template"], config(&all));
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 100);
    assert_eq!(pod["spec"]["containers"][0]["ports"][0]["containerPort"], 7443);
    assert_eq!(pod["metadata"]["labels"]["canary"], "true");
    assert_eq!(pod["metadata"]["annotations"]["note"], awkward);
    assert_eq!(only(&all, "ConfigMap")["data"]["note"], awkward);
    assert_eq!(config["authorization"]["accessHint"], awkward);
    assert_eq!(config["serving"]["maxConnections"], 2_000_000);
}
