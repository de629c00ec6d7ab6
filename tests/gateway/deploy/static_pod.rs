//! `propylon manifests static-pod`. The kubeadm test runs its command and its probes.

use std::path::{Path, PathBuf};

use super::operator::*;
use crate::support::*;

const PRINT: &str = "propylon manifests static-pod --config config/gateway.yaml";

fn configured(patch: Value) -> Operator {
    let operator = Operator::new();
    operator.ok("propylon pki create --dir pki");
    let config = json!({
        "serving": {"certFile": "../pki/gateway/server.crt", "keyFile": "../pki/gateway/server.key"},
        "admin": {"bindAddress": "0.0.0.0:9081"},
        "upstream": {"kubeconfig": "../pki/gateway/upstream.kubeconfig"},
    });
    operator.ok("mkdir config");
    operator.home.write("config/gateway.yaml", patched(config, patch).to_string());
    operator
}

/// Each host path, and whether it is read-only.
fn mounts(pod: &Value) -> Vec<(PathBuf, bool)> {
    let mounted = |mount: &Value| {
        let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        assert_eq!(volume["hostPath"]["path"], mount["mountPath"]);
        (PathBuf::from(text(&mount["mountPath"])), mount["readOnly"] == true)
    };
    items(&pod["spec"]["containers"][0]["volumeMounts"]).map(mounted).collect()
}

#[test]
fn the_pod_sees_the_folders_that_its_configuration_leads_to_and_no_others() {
    let operator = configured(json!({
        "store": {"embedded": {"path": "../state"}},
        "authentication": {"x509": {"clientCAFile": "users.crt"}},
        "audit": {"policyFile": "audit.yaml", "file": {"path": "../logs/audit.log"}},
    }));
    operator.copy("pki/gateway/client-ca.crt", "linked/users.crt");
    operator.ok("ln -s ../linked/users.crt config/users.crt");
    operator.ok("mkdir logs");
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]});
    operator.home.write("config/audit.yaml", policy.to_string());

    let pod = yaml(&operator.ok(PRINT));
    let home = operator.home.0.canonicalize().unwrap();
    let expected = [("config", true), ("linked", true), ("logs", false), ("pki", true), ("state", false)];
    assert_eq!(mounts(&pod), expected.map(|(folder, is_read_only)| (home.join(folder), is_read_only)));
    assert_eq!(
        Path::new(text(&pod["spec"]["containers"][0]["command"][3])),
        home.join("config/gateway.yaml")
    );
}

#[test]
fn it_has_probes_resources_time_to_drain_and_the_proxy_variables() {
    let operator = configured(json!({"serving": {"shutdownTimeout": "1m"}}));
    let mut print = operator.command(&format!("{PRINT} --image registry.example/propylon:1"));
    print.envs([
        ("HTTPS_PROXY", "http://proxy.example/$(A)"),
        ("no_proxy", "10.0.0.0/8"),
        ("ftp_proxy", ""),
        ("TOKEN", "secret"),
    ]);
    let pod = yaml(&run(print));
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], "registry.example/propylon:1");
    assert_eq!(
        container["env"],
        json!([{"name": "HTTPS_PROXY", "value": "http://proxy.example/$$(A)"}, {"name": "no_proxy", "value": "10.0.0.0/8"}])
    );
    assert_eq!(
        container["readinessProbe"]["httpGet"],
        json!({"host": "127.0.0.1", "port": 9081, "path": "/readyz", "scheme": "HTTP"})
    );
    assert_eq!(container["livenessProbe"]["httpGet"]["path"], "/livez");
    assert_eq!(container["resources"]["requests"], json!({"cpu": "100m", "memory": "128Mi"}));
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 68);
}

#[test]
fn a_configuration_that_cannot_run_there_is_refused() {
    for (patch, complaint) in [
        (json!({"admin": null}), "admin.bindAddress: is required"),
        (json!({"admin": {"bindAddress": "127.0.0.1:0"}}), "with a fixed port"),
        (json!({"serving": {"keyFile": "absent.key"}}), "serving.keyFile"),
    ] {
        assert_says(&configured(patch).fails(PRINT, 2), complaint);
    }
}
