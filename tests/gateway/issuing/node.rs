//! A kubelet's part in joining a cluster, played through the gateway.

use base64::prelude::*;

use super::node_files::{NodeFiles, yaml};
use super::request::{Asked, REQUESTS, life};
use crate::support::*;

pub const NODE: &str = "worker";
const SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const TOKEN: &str = "abcdef.0123456789abcdef";

/// Leaves a ready Node.
pub fn join(files: &NodeFiles, gateway: &Gateway, admin: &Kubectl) {
    let (name, nodes) = (format!("system:node:{NODE}"), &["system:nodes"]);
    let (id, secret) = TOKEN.split_once('.').unwrap();
    admin.ok(&format!(
        "-n kube-system create secret generic bootstrap-token-{id} --type bootstrap.kubernetes.io/token --from-literal token-id={id} \
        --from-literal token-secret={secret} --from-literal usage-bootstrap-authentication=true"
    ));
    let token_file = files.shell.home.write("bootstrap-token", format!("{TOKEN}\n"));
    files.manifests(&format!("kubelet --out . --token-file {}", token_file.display()), 0);
    until("the bootstrap kubeconfig works", || {
        files
            .shell
            .run("--kubeconfig bootstrap-kubelet.conf auth whoami")
            .stdout
            .contains("system:bootstrap:abcdef")
    });
    gateway.bearer("abcdef.0000000000000000").get("/api").send().refused(401);

    let bootstrap = gateway.bearer(TOKEN);
    let (first, wrong) =
        (Asked::by(&bootstrap, SIGNER, &name, nodes), Asked::by(&bootstrap, SIGNER, "ann", &[]));
    until("a person's certificate is refused", || {
        wrong.status(&bootstrap)["conditions"][0]["type"] == "Failed"
    });
    let leaf = first.issued(&bootstrap);
    assert!((23 * 3600..=24 * 3600).contains(&life(&leaf)));
    let node = gateway.client(&Credential::Certificate(leaf.clone()));
    node.post("/api/v1/nodes", &json!({"metadata": {"name": "another"}})).send().refused(403);
    bootstrap.post("/api/v1/nodes", &json!({"metadata": {"name": NODE}})).send().refused(403);
    node.post("/api/v1/nodes", &json!({"metadata": {"name": NODE}})).send().ok();

    let renewed = Asked::by(&node, SIGNER, &name, nodes).issued(&node);
    assert_ne!(renewed.chain, leaf.chain);
    let node = gateway.client(&Credential::Certificate(renewed));
    // By NodeRestriction, which the generated flags turn on.
    let request =
        BASE64_STANDARD.encode(Subject::user("system:node:another", nodes).request(&Default::default()).0);
    let spec =
        json!({"request": request, "signerName": SIGNER, "usages": ["client auth", "digital signature"]});
    let refusal =
        node.post(REQUESTS, &json!({"metadata": {"name": "another"}, "spec": spec})).send().refused(403);
    assert!(refusal.contains("can only create a node CSR"), "{refusal}");
    node.get("/api/v1/namespaces/kube-system/secrets").send().refused_by_gateway(403);
    let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::from_second(now()).unwrap()});
    node.patch(
        &format!("/api/v1/nodes/{NODE}/status"),
        &json!({"status": {"capacity": room, "allocatable": room, "conditions": [ready]}}),
    )
    .send()
    .ok();
}

#[test]
#[ignore = "needs kubeadm"]
fn a_kubelet_takes_only_certificates_and_kubeadm_knows_each_of_its_fields() {
    let files = NodeFiles::new(json!({}));
    files.manifests("kubelet --out . --cluster-dns 10.0.0.10,fd00::10 --cluster-domain k8s.example --stream-idle-timeout 5m", 0);
    let kubelet = yaml(&files.shell.home.join("kubelet.yaml"));
    let authentication = json!({"anonymous": {"enabled": false}, "webhook": {"enabled": false}, "x509": {"clientCAFile": files.path("pki/ca.crt")}});
    assert_eq!(
        ["authentication", "readOnlyPort", "clusterDNS", "clusterDomain", "streamingConnectionIdleTimeout"]
            .map(|key| kubelet[key].clone()),
        [authentication, json!(0), json!(["10.0.0.10", "fd00::10"]), json!("k8s.example"), json!("300s")]
    );
    assert_eq!(
        yaml(&files.shell.home.join("bootstrap-kubelet.conf"))["clusters"][0]["cluster"]["server"],
        format!("https://{}", files.gateway.address())
    );
    for (patch, is_valid) in [(json!({}), true), (json!({"readOnlyPorts": 0}), false)] {
        files.shell.home.write(
            "all.yaml",
            format!(
                "{}\n---\n{}",
                super::like_kubeadm::configuration(&files, json!({})),
                patched(kubelet.clone(), patch)
            ),
        );
        let output =
            Process::spawn(files.shell.command_of("kubeadm", "config validate --config all.yaml")).wait();
        assert_eq!(
            output.code == Some(0) && !output.stderr.contains("unknown field"),
            is_valid,
            "{output:?}"
        );
    }

    assert!(files.manifests("kubelet --out .", 1).contains("kubelet.yaml differs"));
    assert_eq!(yaml(&files.shell.home.join("kubelet.yaml")), kubelet);
    assert!(files.manifests("kubelet --allow-tokens", 0).contains("enabled: true"));
    let unfit = NodeFiles::new(
        json!({"authentication": {"tokenReview": null, "x509": null}, "authorization": {"modes": ["RBAC"]}}),
    );
    let complaint = unfit.manifests("kubelet", 2);
    assert!(
        ["tokenReview: is required", "x509: is required", "must hold Delegate"]
            .iter()
            .all(|fault| complaint.contains(fault)),
        "{complaint}"
    );
}
