//! The real programs, started with the generated flags, as clients of the gateway.

use super::node::{self, NODE};
use super::node_files::{NodeFiles, command_line, yaml};
use crate::support::*;

/// As the kubelet would: it runs the command, and waits for the probes.
fn start(files: &NodeFiles, name: &str, probes: &[&str]) -> Process {
    let line = command_line(&files.pod(name));
    let mut program = command(&line[0]);
    program.args(&line[1..]);
    let (mut process, pod) = (Process::spawn(program), yaml(&files.pod(name)));
    for probe in probes {
        let get = &pod["spec"]["containers"][0][probe]["httpGet"];
        let [scheme, host, path] = ["scheme", "host", "path"].map(|key| get[key].as_str().unwrap());
        let line = format!("--silent --fail --insecure --max-time 5 {scheme}://{host}:{}{path}", get["port"]);
        process.wait_for(probe, |_| {
            (Process::spawn(files.shell.command_of("curl", &line)).wait().code == Some(0)).then_some(())
        });
    }
    process
}

#[test]
#[ignore = "needs a control plane"]
fn a_node_joins_and_a_deployment_becomes_scheduled_pods_through_the_gateway() {
    const PROBES: [&str; 2] = ["livenessProbe", "readinessProbe"];
    let (log, audited) = AuditLog::at_level("Metadata", &["RequestReceived"]);
    let signer = json!({"caCertFile": "pki/gateway/client-ca.crt", "caKeyFile": "pki/gateway/client-ca.key", "kubeletClients": {"duration": "24h"}});
    let files = NodeFiles::new(patched(audited, json!({"controllers": {"certificates": signer}})));
    let ports = [(); 5].map(|()| Port::reserve());
    let [clients, peers, health, manager, scheduler] = ports.each_ref().map(Port::address);
    // Only what it takes to run on loopback, beside other tests, with etcd 3.4.
    let options = [
        format!(
            "--advertise-address 127.0.0.1 --port {} --pod-subnet 10.244.0.0/16 --node-mask-size 26",
            files.api_server.address().port()
        ),
        format!("--etcd-arg data-dir={} --etcd-arg listen-metrics-urls=http://{health}", files.path("etcd")),
        format!(
            "--etcd-arg listen-client-urls=https://{clients} --etcd-arg listen-peer-urls=https://{peers}"
        ),
        format!("--api-server-arg etcd-servers=https://{clients} --api-server-arg bind-address=127.0.0.1"),
        "--api-server-arg endpoint-reconciler-type=none --api-server-arg feature-gates=WatchList=false"
            .to_owned(),
        format!(
            "--controller-manager-arg secure-port={} --controller-manager-arg flex-volume-plugin-dir={}",
            manager.port(),
            files.path("volumes")
        ),
        format!("--scheduler-arg secure-port={}", scheduler.port()),
    ];
    files.write_control_plane(&options.join(" "));
    let _etcd = start(&files, "etcd", &[]);
    let _api_server = start(&files, "kube-apiserver", &PROBES);

    let shell = &files.shell;
    let direct = format!(
        "pki kubeconfig root --group system:masters --dir pki --direct --server https://{}",
        files.api_server.address()
    );
    shell.home.write("kubeconfig", shell.propylon(&direct, 0));
    for file in ["gateway", "leases", "certificates", "nodes"] {
        shell.ok(&format!("apply -f {}", repository(&format!("deploy/rbac/{file}.yaml")).display()));
    }
    let gateway = Gateway::launch(&files.config, "info").ready();
    let _manager = start(&files, "kube-controller-manager", &PROBES);
    let _scheduler = start(&files, "kube-scheduler", &PROBES);

    node::join(&files, &gateway, shell);
    shell.ok("create deployment web --image none --replicas 2");
    until("both pods are scheduled", || {
        shell.ok("get pods -o jsonpath={.items[*].spec.nodeName}") == format!("{NODE} {NODE}")
    });
    shell.ok("create --dry-run=server -f manifests");
    until("the node has its range", || {
        shell.ok(&format!("get node {NODE} -o jsonpath={{.spec.podCIDR}}")) == "10.244.0.0/26"
    });
    for (user, resource) in [
        ("system:serviceaccount:kube-system:deployment-controller", "/replicasets"),
        ("system:serviceaccount:kube-system:replicaset-controller", "/pods"),
        ("system:kube-controller-manager", "/token"),
        ("system:kube-scheduler", "/binding"),
    ] {
        let is_it =
            |event: &Value| event["user"]["username"] == user && event["responseStatus"]["code"] == 201;
        until(&format!("the gateway has seen {user}"), || log.events(resource).iter().any(is_it));
    }
}
