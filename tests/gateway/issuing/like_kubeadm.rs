//! The generated control plane beside the real kubeadm's. Every difference has its reason here.

use std::collections::BTreeSet;
use std::path::Path;

use super::node_files::{NodeFiles, command_line, flags, yaml};
use crate::support::*;

const ADDRESS: &str = "--advertise-address 192.0.2.10";

const OWN_KUBECONFIG: &str = "ours leads to the gateway, so it does not take the name of kubeadm's";
const ONE_MEMBER: &str = "our local etcd is one member on loopback; several nodes take an external one";
const TUNING: &str = "etcd's default is kept, since the flag differs between the versions that `dev` runs";

/// The program, its flag, and why the two differ there.
const DIFFERENCES: [(&str, &str, &str); 18] = [
    ("kube-apiserver", "bind-address", "the default, spelled out since `dev` sets another"),
    ("kube-apiserver", "requestheader-uid-headers", "the gateway forwards the caller's UID"),
    ("kube-controller-manager", "kubeconfig", OWN_KUBECONFIG),
    ("kube-controller-manager", "authentication-kubeconfig", OWN_KUBECONFIG),
    ("kube-controller-manager", "authorization-kubeconfig", OWN_KUBECONFIG),
    ("kube-controller-manager", "cluster-name", "kubeadm spells out the default"),
    ("kube-scheduler", "kubeconfig", OWN_KUBECONFIG),
    ("kube-scheduler", "authentication-kubeconfig", OWN_KUBECONFIG),
    ("kube-scheduler", "authorization-kubeconfig", OWN_KUBECONFIG),
    ("etcd", "name", ONE_MEMBER),
    ("etcd", "initial-cluster", ONE_MEMBER),
    ("etcd", "listen-client-urls", ONE_MEMBER),
    ("etcd", "listen-peer-urls", ONE_MEMBER),
    ("etcd", "advertise-client-urls", ONE_MEMBER),
    ("etcd", "initial-advertise-peer-urls", ONE_MEMBER),
    ("etcd", "feature-gates", TUNING),
    ("etcd", "snapshot-count", TUNING),
    ("etcd", "watch-progress-notify-interval", TUNING),
];

pub fn configuration(files: &NodeFiles, cluster: Value) -> String {
    let node = json!({"name": "one", "criSocket": "unix:///none.sock"});
    let init = json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": "192.0.2.10"}, "nodeRegistration": node});
    let usual = json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.3", "certificatesDir": files.path("pki")});
    format!("{init}\n---\n{}", patched(usual, cluster))
}

/// Gives the folder that it wrote to.
fn kubeadm(files: &NodeFiles, cluster: Value, phases: &[&str]) -> Folder {
    let folder = Folder::new("kubeadm");
    files.shell.home.write("kubeadm.yaml", configuration(files, cluster));
    for phase in phases {
        let mut run =
            files.shell.command_of("kubeadm", &format!("init phase {phase} --config kubeadm.yaml --dry-run"));
        run.env("KUBEADM_INIT_DRYRUN_DIR", &folder.0);
        let output = Process::spawn(run).wait();
        assert_eq!(output.code, Some(0), "{output:?}");
    }
    folder
}

/// What the kubelet acts on, but for the volumes. kubeadm names its ports, and we give their numbers.
fn setting(file: &Path) -> Value {
    let pod = yaml(file);
    let container = &pod["spec"]["containers"][0];
    let probe = &container["livenessProbe"]["httpGet"];
    let port = container["ports"].as_array().map_or(&probe["port"], |ports| &ports[0]["containerPort"]);
    let spec =
        ["hostNetwork", "priority", "priorityClassName", "securityContext"].map(|key| &pod["spec"][key]);
    json!([
        pod["metadata"]["name"],
        pod["metadata"]["labels"],
        spec,
        container["image"],
        container["resources"],
        probe["path"],
        probe["scheme"],
        port
    ])
}

#[track_caller]
fn compare(files: &NodeFiles, theirs: &Folder, programs: &[&str], further: &[(&str, &str, &str)]) {
    for program in programs {
        let (our_file, their_file) = (files.pod(program), theirs.join(&format!("{program}.yaml")));
        let (ours, theirs) = (flags(&our_file), flags(&their_file));
        let differing: BTreeSet<&str> = ours
            .keys()
            .chain(theirs.keys())
            .filter(|name| ours.get(*name) != theirs.get(*name))
            .map(String::as_str)
            .collect();
        let explained =
            DIFFERENCES.iter().chain(further).filter(|(of, ..)| of == program).map(|(_, flag, _)| *flag);
        assert_eq!(differing, explained.collect(), "{program}: {ours:?} {theirs:?}");
        assert_eq!(setting(&our_file), setting(&their_file));

        // kubeadm mounts the whole folder of keys, and the host's CAs. We mount what the flags name.
        let pod = yaml(&our_file);
        let mounted: Vec<&str> = pod["spec"]["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|volume| volume["hostPath"]["path"].as_str().unwrap())
            .collect();
        let mut needed: Vec<String> = ours.values().filter(|value| value.starts_with('/')).cloned().collect();
        if let Some(kubeconfig) = ours.get("kubeconfig") {
            let user = &yaml(kubeconfig.as_ref())["users"][0]["user"];
            needed.extend(
                ["client-certificate", "client-key"].map(|key| user[key].as_str().unwrap().to_owned()),
            );
        }
        assert_eq!(BTreeSet::from_iter(mounted), needed.iter().map(String::as_str).collect(), "{program}");
    }
}

#[test]
#[ignore = "needs kubeadm"]
fn with_a_local_etcd() {
    let files = NodeFiles::new(json!({}));
    files.write_control_plane(ADDRESS);
    let theirs = kubeadm(&files, json!({}), &["control-plane all", "etcd local"]);
    compare(&files, &theirs, &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"], &[]);
}

#[test]
#[ignore = "needs kubeadm"]
fn with_an_external_etcd_and_ca_subnets_modes_and_extra_arguments() {
    const SIZE: &str =
        "kubeadm takes a node's mask size only as an extra argument, and none is given for IPv6";
    const KEYLESS: &str = "kubeadm runs here with the CA's key, since without it it reads /etc/kubernetes";
    let files = NodeFiles::new(json!({}));
    let (pods, services, etcd) = (
        "10.244.0.0/16,fd00:1::/56",
        "10.0.0.0/20,fd00:2::/108",
        ["https://192.0.2.1:2379", "https://192.0.2.2:2379"],
    );
    files.write_control_plane(&format!(
        "{ADDRESS} --etcd-servers {} --external-ca --pod-subnet {pods} --service-subnet {services} --node-mask-size 25 \
        --authorization-mode Node,RBAC,Webhook --api-server-arg authorization-webhook-config-file=/etc/hook.conf \
        --api-server-arg --allow-privileged=false --scheduler-arg v=2",
        etcd.join(",")
    ));
    assert!(!files.pod("etcd").exists());
    let arguments = |pairs: &[(&str, &str)]| json!({"extraArgs": pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>()});
    let [ca, certificate, key] =
        ["pki/etcd/ca.crt", "pki/apiserver-etcd-client.crt", "pki/apiserver-etcd-client.key"]
            .map(|file| files.path(file));
    let cluster = json!({
        "etcd": {"external": {"endpoints": etcd, "caFile": ca, "certFile": certificate, "keyFile": key}},
        "networking": {"podSubnet": pods, "serviceSubnet": services},
        "apiServer": arguments(&[("authorization-mode", "Node,RBAC,Webhook"), ("authorization-webhook-config-file", "/etc/hook.conf"), ("allow-privileged", "false")]),
        "controllerManager": arguments(&[("node-cidr-mask-size-ipv4", "25")]),
        "scheduler": arguments(&[("v", "2")]),
    });
    let further = [
        ("kube-controller-manager", "node-cidr-mask-size-ipv6", SIZE),
        ("kube-controller-manager", "cluster-signing-cert-file", KEYLESS),
        ("kube-controller-manager", "cluster-signing-key-file", KEYLESS),
    ];
    let theirs = kubeadm(&files, cluster, &["control-plane all"]);
    assert!(flags(&files.pod("kube-controller-manager")).values().all(|value| !value.ends_with("/ca.key")));
    compare(&files, &theirs, &["kube-apiserver", "kube-controller-manager", "kube-scheduler"], &further);
}

#[test]
fn an_extra_argument_stays_text_and_a_wrong_option_writes_nothing() {
    let files = NodeFiles::new(json!({}));
    for (options, fault) in [
        ("--pod-subnet 10.244.0.0/25", "--node-mask-size: must be from 25 to 32"),
        ("--pod-subnet 10.128.0.0/9 --node-mask-size 26", "must be from 9 to 25"),
        ("--pod-subnet 10.100.0.0/16", "overlaps"),
        ("--pod-subnet 10.1.0.0/16,10.2.0.0/16", "one range of each IP family"),
        ("--authorization-mode Node,Webhook", "Webhook needs --api-server-arg"),
        ("--authorization-mode Rbac", "possible values"),
        ("--api-server-arg profiling", "NAME=VALUE"),
        ("--api-server-arg service-account-issuer=https://a.example --server http://a", "https URL"),
        ("--etcd-servers https://a:2379 --etcd-arg name=a", "cannot be used with"),
        ("--kubernetes-version 1.20.1", "from v1.31.0 on"),
    ] {
        let complaint = files.manifests(&format!("control-plane --out . {ADDRESS} {options}"), 2);
        assert!(complaint.contains(fault) && !files.pod("etcd").exists(), "{complaint}");
    }
    let unfit = NodeFiles::new(json!({"authentication": {"serviceAccounts": null, "tokenReview": null}}));
    assert!(
        unfit
            .manifests(&format!("control-plane {ADDRESS}"), 2)
            .contains("serviceAccounts.issuers: must hold")
    );

    files.write_control_plane(&format!("{ADDRESS} --scheduler-arg a=$(HOME)\n-\"x --scheduler-arg a=2"));
    assert_eq!(command_line(&files.pod("kube-scheduler"))[1..3], ["--a=$$(HOME)\n-\"x", "--a=2"]);
}
