//! `propylon explain -f`.

use super::writes::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn each_plugins_verdict_and_change_is_shown_and_nothing_is_stored() {
    let cluster = Cluster::shared();
    let all = json!([
        {"name": "ImagePolicy", "allowedRegistries": ["a.example"]},
        {"name": "ProjectNodeSelector", "defaultNodeSelector": "zone=a"},
        {"name": "NamespaceLifecycle", "namespaceSelector": {"matchLabels": {"a": "b"}}},
    ]);
    let gateway = cluster.gateway(Mode::FrontProxy, plugins(all));
    let writer = Writer::new(&cluster, &gateway);
    let kubectl = gateway.kubectl(&Credential::user(&writer.user, &[]));
    let yaml = |image| serde_saphyr::to_string(&pod(image, json!({}))).unwrap();
    kubectl.home.write(
        "pods.yaml",
        format!("\u{feff}# two\n{}---\n{}---\n", yaml("a.example/app"), yaml("nginx")).replace('\n', "\r\n"),
    );

    let text = kubectl.propylon(&format!("explain -f pods.yaml -n {}", writer.namespace), 0);
    let (first, second) = text.rsplit_once("--- Pod").unwrap();
    let changed = "NamespaceLifecycle is skipped\n  its namespaceSelector leaves the namespace out\n\
        ProjectNodeSelector changes it\n  sets spec.nodeSelector.zone to \"a\"\n";
    assert_says(first, &format!("{changed}ImagePolicy admits it\n\nAllowed."));
    assert_says(second, &format!("{changed}ImagePolicy refuses it\n"));
    assert_says(second, "\nRefused: pods");
    assert_eq!(writer.stored(&writer.path("pods"))["items"], json!([]));

    // Where they may not write, they learn nothing of admission.
    let elsewhere = kubectl.propylon(&format!("explain -f pods.yaml -n {}", cluster.namespace()), 0);
    assert!(elsewhere.contains("cannot create") && !elsewhere.contains("ProjectNodeSelector"), "{elsewhere}");

    for (content, code, expected) in [
        ("", 2, "holds no object"),
        ("kind: Pod", 2, "needs an apiVersion"),
        ("{apiVersion: v1, kind: Pot}", 1, "no kind \"Pot\""),
    ] {
        kubectl.home.write("wrong.yaml", content);
        assert_says(&kubectl.propylon("explain -f wrong.yaml", code), expected);
    }
    kubectl.propylon("explain get pods -f pods.yaml", 2);
    kubectl.propylon("explain get", 2);
}
