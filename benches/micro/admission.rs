//! Reading, judging, changing and writing out a typical pod.

use bytes::Bytes;
use divan::Bencher;
use propylon::internals::bench::{AdmitStage, Caller};
use serde_json::{Value, json};

use crate::fixtures::{PODS, Site};

/// Two containers with probes, resources, variables and mounts: 2 KiB.
fn typical_pod() -> Value {
    let container = |name: &str| {
        let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
        let env = ["LOG_LEVEL", "DATABASE_HOST", "REGION", "FEATURES"]
            .map(|name| json!({"name": name, "value": "some-setting"}));
        json!({
            "name": name,
            "image": format!("registry.example/shop/{name}:1.42.0"),
            "args": ["--listen=:8080", "--config=/etc/shop/config.yaml"],
            "env": env,
            "ports": [{"name": "http", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "livenessProbe": probe,
            "readinessProbe": probe,
            "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/shop", "readOnly": true}],
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "checkout-", "labels": {"app": "checkout", "tier": "web"}, "annotations": {"prometheus.io/scrape": "true"}},
        "spec": {
            "serviceAccountName": "checkout",
            "containers": [container("checkout"), container("proxy")],
            "volumes": [{"name": "config", "configMap": {"name": "checkout"}}],
        },
    })
}

#[divan::bench(min_time = 1)]
fn typical_pod_in_json(bencher: Bencher) {
    let plugins = json!([{"name": "NamespaceLifecycle"}, {"name": "ProjectNodeSelector"}, {"name": "ImagePolicy", "allowedRegistries": ["registry.example"]}]);
    let site = Site::new(0, 0);
    let stage = site.block_on(AdmitStage::start(&site.config, plugins));
    let (caller, mut pod) = (Caller::with_token("unused"), typical_pod());
    let sent = Bytes::from(pod.to_string());
    pod["spec"]["nodeSelector"] = json!({"pool": "shop"});
    let expected = pod.to_string();
    bencher
        .with_inputs(|| site.block_on(stage.prepare(caller.get(PODS), sent.clone())))
        .bench_local_values(|create| assert_eq!(site.block_on(stage.admit(create)), expected));
}
