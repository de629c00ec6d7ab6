//! etcd and an API server on the operator's folder `pki`, with the flags that the real kubeadm gives.

use super::operator::*;
use crate::support::*;

/// Only ever a name in files: kubeadm refuses a loopback address.
pub const ADVERTISED: &str = "192.0.2.10";
pub const NODE: &str = "control-plane";

/// Runs a phase of `kubeadm init` that only writes files, with `cluster` in its ClusterConfiguration.
pub fn kubeadm(operator: &Operator, phase: &str, cluster: Value) -> String {
    let version = json!({"apiVersion": "kubeadm.k8s.io/v1beta4"});
    let no_runtime = format!("unix://{}", operator.home.join("absent.sock").display());
    let node = json!({
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ADVERTISED},
        "nodeRegistration": {"name": NODE, "criSocket": no_runtime},
    });
    let place = json!({
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "v1.34.3",
        "certificatesDir": operator.home.join("pki"),
    });
    let [node, cluster] = [node, patched(place, cluster)].map(|part| patched(version.clone(), part));
    operator.home.write("kubeadm.yaml", format!("{node}\n---\n{cluster}\n"));
    let mut kubeadm = operator.command(&format!("kubeadm init phase {phase} --config kubeadm.yaml"));
    kubeadm.env("KUBEADM_INIT_DRYRUN_DIR", &operator.home.0);
    run(kubeadm)
}

pub struct ControlPlane {
    _processes: [Process; 2],
    _ports: [Port; 2],
}

impl ControlPlane {
    /// Leaves an administrator's `direct.kubeconfig` with the operator.
    pub fn start(operator: &Operator, port: Port, cluster: Value) -> Self {
        let ports = [Port::reserve(), Port::reserve()];
        let [store, peer] = ports.each_ref().map(|port| format!("https://{}", port.address()));
        let mut etcd = operator.command(&format!(
            "etcd --data-dir=etcd --heartbeat-interval=20 --election-timeout=200 \
             --listen-client-urls={store} --advertise-client-urls={store} --client-cert-auth \
             --cert-file=pki/etcd/server.crt --key-file=pki/etcd/server.key --trusted-ca-file=pki/etcd/ca.crt"
        ));
        etcd.args(["--peer-cert-file=pki/etcd/peer.crt", "--peer-key-file=pki/etcd/peer.key"]).args(
            ["--listen-peer-urls=", "--initial-advertise-peer-urls=", "--initial-cluster=default="]
                .map(|flag| format!("{flag}{peer}")),
        );
        let etcd = Process::spawn(etcd);

        kubeadm(operator, "control-plane apiserver --dry-run", cluster);
        let pod = yaml(&operator.read("kube-apiserver.yaml"));
        let moved = [
            "--advertise-address=127.0.0.1".to_owned(),
            "--bind-address=127.0.0.1".to_owned(),
            format!("--secure-port={}", port.address().port()),
            format!("--etcd-servers={store}"),
            "--endpoint-reconciler-type=none".to_owned(),
            "--feature-gates=WatchList=false".to_owned(),
        ];
        let is_kept = |word: &&str| moved.iter().all(|own| own.split('=').next() != word.split('=').next());
        let mut words = items(&pod["spec"]["containers"][0]["command"]).map(text).filter(is_kept);
        let mut server = operator.command(words.next().unwrap());
        server.args(words).args(&moved);
        let mut server = Process::spawn(server);

        let url = format!("https://{}", port.address());
        let issue =
            format!("propylon pki kubeconfig root --group system:masters --direct --dir pki --server {url}");
        operator.save(&issue, "direct.kubeconfig");
        server.wait_for("the API server is ready", |_| {
            std::net::TcpStream::connect(port.address()).ok()?;
            operator.succeeds("kubectl --kubeconfig direct.kubeconfig get --raw /readyz").then_some(())
        });
        Self { _processes: [server, etcd], _ports: ports }
    }
}
