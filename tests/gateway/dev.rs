//! `propylon dev`, and the example configuration beside what it generates.

// Children and their sockets are read from /proc.
#![cfg(target_os = "linux")]

mod tutorial;
mod workspace;

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::Signal;
use workspace::{Process, Workspace, eventually};

const LOOPBACK: &str = "0100007F";
const BARE_CONTROL_PLANE: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];
const SECRETS: [&str; 6] = [
    "pki/ca.key",
    "pki/sa.key",
    "pki/gateway/developer.key",
    "developer.token",
    "developer.header",
    "developer.password",
];

#[track_caller]
fn assert_each_contains(outputs: &[String], expected: &[&str]) {
    assert_eq!(outputs.len(), expected.len(), "{outputs:#?}");
    for (output, expected) in outputs.iter().zip(expected) {
        assert!(output.contains(expected), "no {expected:?} in:\n{output}");
    }
}

#[test]
fn without_a_control_plane_it_says_so_and_serves_on_loopback() {
    let workspace = Workspace::new();
    let dev = workspace.ready_dev(&[]);
    assert!(dev.stderr().contains("no etcd or kube-apiserver"), "{}", dev.stderr());
    assert_eq!(dev.listening_hosts(), [LOOPBACK; 3]);
    for file in SECRETS.iter().chain(&["admin.kubeconfig"]) {
        assert_eq!(
            fs::metadata(workspace.state(file)).unwrap().permissions().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
    dev.stop(Signal::INT);
}

#[test]
fn a_second_run_keeps_what_is_whole_and_replaces_what_is_not() {
    let workspace = Workspace::new();
    let read = |file| fs::read(workspace.state(file)).unwrap();
    let kept = || SECRETS.into_iter().chain(["pki/gateway/developer.crt"]).map(read).collect::<Vec<_>>();
    workspace.ready_dev(&[]).stop(Signal::TERM);
    let before = kept();
    let halves = ["pki/gateway/ca.key", "pki/gateway/client-ca.crt", "pki/gateway/admin.crt", "admin.token"]
        .map(|file| {
            let mut content = read(file);
            content.truncate(content.len() / 2);
            fs::write(workspace.state(file), &content).unwrap();
            (file, content)
        });

    workspace.ready_dev(&[]).stop(Signal::TERM);
    assert_eq!(kept(), before);
    for (file, half) in halves {
        assert!(read(file).len() > half.len(), "{file}");
    }
}

#[test]
fn a_restart_undoes_no_change_to_the_store() {
    let workspace = Workspace::new();
    let [admin, config] =
        ["admin.kubeconfig", "gateway.yaml"].map(|file| workspace.state(file).display().to_string());
    let as_admin = |line: &str| {
        let words: Vec<&str> = line.split(' ').chain(["--kubeconfig", admin.as_str()]).collect();
        workspace.propylon(&words).succeeds()
    };
    let token = |user: &str| fs::read_to_string(workspace.state(&format!("{user}.token"))).unwrap();
    let all_but_tokens = || {
        let export = workspace.propylon(&["store", "export", "--config", &config]).succeeds();
        let is_kept =
            |line: &&str| ["User", "Group", "UserLock"].iter().any(|it| line.contains(&format!(":{it:?},")));
        export.lines().filter(is_kept).map(str::to_owned).collect::<Vec<_>>()
    };

    let dev = workspace.ready_dev(&[]);
    let printed = dev.stdout();
    workspace.shell(printed.lines().find(|line| line.contains(" login https")).unwrap());
    assert!(as_admin("user list -o json").contains("samples:"));
    let [kept, revoked] = ["admin", "developer"].map(token);
    as_admin(&format!("token revoke {revoked}"));
    for line in ["group add admins ann", "group delete developers", "user lock developer"] {
        as_admin(line);
    }
    let before = all_but_tokens();
    assert_eq!(before.len(), 4, "{before:#?}");
    dev.stop(Signal::INT);

    let dev = workspace.ready_dev(&[]);
    assert!(dev.stdout().contains("# developer is locked"), "{}", dev.stdout());
    assert_eq!(all_but_tokens(), before);
    assert!(token("admin") == kept && token("developer") != revoked);
    as_admin("user unlock developer");
    as_admin("user delete developer");
    dev.stop(Signal::INT);

    let dev = workspace.ready_dev(&[]);
    assert!(dev.stdout().contains("# The User developer was deleted"), "{}", dev.stdout());
    assert!(!as_admin("user list").contains("developer"));
}

#[test]
fn a_folder_or_a_port_in_use_is_refused() {
    let workspace = Workspace::new();
    let _first = workspace.ready_dev(&[]);
    workspace.start_dev(&[]).fails(1, "another `propylon dev` is using");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    workspace.propylon(&["dev", "--port", &port]).fails(1, "choose another --port");
}

#[test]
fn wrong_usage_is_named_and_overwrites_nothing() {
    let workspace = Workspace::new();
    fs::write(workspace.path("gateway.yaml"), "mine").unwrap();
    workspace.propylon(&["dev", "--dir", "."]).fails(2, "was not made by `propylon dev`");
    assert_eq!(fs::read_to_string(workspace.path("gateway.yaml")).unwrap(), "mine");

    workspace.propylon(&["dev", "--dir", "two\nlines"]).fails(2, "no control characters");
    workspace.start_dev(&["--kubeconfig", "absent"]).fails(2, "cannot read");
    workspace.start_dev(&["--context", "alone"]).fails(2, "--kubeconfig");
    for wrong in [&["--clusters", "0"][..], &["--clusters", "6"], &["--clusters", "2", "--echo"]] {
        workspace.start_dev(wrong).fails(2, "--clusters");
    }
    workspace.start_dev(&["--clusters", "2"]).fails(1, "--clusters needs real control planes");
}

#[test]
fn a_signal_during_start_up_leaves_no_child() {
    let sleep = format!("exec {} 600", which::which("sleep").unwrap().display());
    let deaf = format!("trap '' TERM; {sleep}");
    for (signal, script) in [(Signal::INT, &sleep), (Signal::TERM, &deaf), (Signal::KILL, &sleep)] {
        let workspace = Workspace::with_stand_ins(script);
        let mut dev = workspace.start_dev(&[]);
        dev.until("etcd hangs", |dev| dev.children().iter().any(|(_, name)| name == "sleep"));
        dev.stop(signal);
    }
}

#[test]
fn a_crash_during_start_up_is_reported_with_its_log() {
    let workspace = Workspace::with_stand_ins("echo the disk is full >&2; exit 7");
    workspace.start_dev(&[]).fails(1, "logs/etcd.log ends:\nthe disk is full");
    workspace.ready_dev(&["--echo"]).stop(Signal::INT);
}

#[test]
fn the_example_configuration_is_valid_with_its_alternatives_too() {
    let workspace = Workspace::new();
    workspace.ready_dev(&[]).stop(Signal::INT);
    fs::copy(workspace.state("admin.kubeconfig"), workspace.state("gateway.kubeconfig")).unwrap();
    fs::write(workspace.state("policy.yaml"), include_str!("../../config/policy.yaml")).unwrap();

    let example = include_str!("../../config/gateway.yaml");
    let uncommented = |line: &str| match line.trim_start().strip_prefix("# ") {
        Some(_) if line.starts_with(' ') => line.replacen("# ", "", 1).replace("production", "admin"),
        _ => line.replace("embedded:", "# embedded:"),
    };
    let file = workspace.state("example.yaml");
    let on_etcd = example.lines().filter(|line| !line.contains("# kubernetes:")).map(uncommented);
    let on_kubernetes = example.replace("embedded:", "# embedded:").replace("# kubernetes:", "kubernetes:");
    for text in [example.to_owned(), on_etcd.collect::<Vec<_>>().join("\n"), on_kubernetes] {
        fs::write(&file, text).unwrap();
        workspace.propylon(&["check", "--config", file.to_str().unwrap()]).succeeds();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_printed_lines_work_on_the_echo_upstream() {
    let workspace = Workspace::with_tools(&BARE_CONTROL_PLANE);
    let dev = workspace.ready_dev(&["--echo"]);
    assert_eq!(dev.children(), []);
    let (admin, developer) = (r#""username":"admin""#, r#""username":"developer""#);
    let expected = [
        "[admins ",
        admin,
        "[developers ",
        developer,
        "user:full",
        "ADDED Echo developer",
        "Signed in as developer",
        "waits for approval",
        "Trying it out",
        "ok",
    ];
    let outputs = workspace.paste(&dev);
    assert_each_contains(&outputs, &expected);
    let read_secrets = || {
        workspace.kubectl(
            "developer.kubeconfig",
            "--context developer-token get --raw /api/v1/namespaces/sandbox/secrets",
        )
    };
    read_secrets().fails(1, "Forbidden");
    let name = outputs[7].split(' ').nth(2).unwrap();
    let approve = dev.stdout().lines().find(|line| line.contains(" approve NAME ")).unwrap().to_owned();
    workspace.shell(&approve[2..].replace(" NAME ", &format!(" {name} ")));
    eventually("the sample offer allows it", || read_secrets().exit_code() == Some(0));
    workspace.kubectl("developer.kubeconfig", "get --raw /api/v1/secrets").fails(1, "Forbidden");
    let activity = dev.stdout().lines().find(|line| line.contains(" activity --user ")).unwrap().to_owned();
    eventually("the refusal is in the archive", || workspace.shell(&activity[2..]).contains("secrets"));

    // The default from Python 3.13 on.
    let strictly = "import socket, ssl, sys
trust = ssl.create_default_context(cafile=sys.argv[1])
trust.verify_flags |= ssl.VERIFY_X509_STRICT
trust.wrap_socket(socket.create_connection(('127.0.0.1', int(sys.argv[2]))), server_hostname='localhost')";
    let printed = dev.stdout();
    let port = printed.lines().next().unwrap().rsplit(':').next().unwrap();
    Process::start(
        Command::new("python3").args(["-c", strictly]).arg(workspace.state("pki/gateway/ca.crt")).arg(port),
    )
    .succeeds();
}

#[test]
#[ignore = "needs a control plane"]
fn the_tutorial_and_the_printed_lines_work_on_a_control_plane_whose_data_outlives_a_run() {
    let workspace = Workspace::with_tools(&["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]);
    let developer = |arguments| workspace.kubectl("developer.kubeconfig", arguments);
    let dev = workspace.ready_dev(&[]);
    let expected = [
        "[admins ",
        "sandbox",
        "[developers ",
        "ca.crt",
        "ConfigMapList",
        "ADDED ConfigMap welcome",
        "Signed in as developer",
        "waits for approval",
        "Trying it out",
        "ok",
    ];
    eventually("the controllers run", || developer("get configmaps").succeeds().contains("ca.crt"));
    tutorial::follow(&workspace, &dev);
    assert_each_contains(&workspace.paste(&dev), &expected);
    assert_eq!(dev.listening_hosts(), [LOOPBACK; 6]);
    let login = dev.stdout().lines().find(|line| line.contains(" login https")).unwrap().to_owned();
    assert!(workspace.shell(&format!("{login} --cert")).contains("certificate"));

    assert!(developer("--context developer-token auth whoami").succeeds().contains("propylon-dev-developer"));
    developer("get configmaps -n default").fails(1, "Forbidden");
    developer("create deployment web --image web").succeeds();
    eventually("the deployment has a pod", || developer("get pods").succeeds().contains("web-"));

    let token = workspace.kubectl("admin.kubeconfig", "create token default -n sandbox").succeeds();
    let as_account = format!("--context developer-token --token {} auth whoami", token.trim());
    assert!(developer(&as_account).succeeds().contains("system:serviceaccount:sandbox:default"));
    workspace.kubectl("gateway.kubeconfig", "get secrets").fails(1, "Forbidden");
    fs::copy(workspace.state("pki/ca.crt"), workspace.path("ca.crt")).unwrap();
    let server = workspace.kubectl("super-admin.conf", "config view -o jsonpath={..server}").succeeds();
    let round_the_gateway = format!("--server {server} --certificate-authority ca.crt get --raw /api");
    workspace.kubectl("admin.kubeconfig", &round_the_gateway).fails(1, "You must be logged in");
    dev.stop(Signal::INT);

    let dev = workspace.ready_dev(&[]);
    developer("get deployment web").succeeds();
    assert!(developer("logs stand-in").succeeds().contains("It runs nothing"));
    dev.stop(Signal::TERM);
}

#[test]
#[ignore = "needs a control plane"]
fn two_clusters_keep_their_own_objects_and_accounts_from_run_to_run() {
    let workspace = Workspace::with_tools(&BARE_CONTROL_PLANE);
    let admin = |cluster: &str, line: &str| {
        workspace.kubectl("admin.kubeconfig", &format!("--context {cluster} {line}"))
    };
    let dev = workspace.ready_dev(&["--clusters", "2"]);
    let printed = dev.stdout();
    let lines = printed.lines().filter(|line| !line.starts_with('#') && line.contains(" --context "));
    let outputs: Vec<String> = lines.map(|line| workspace.shell(line)).collect();
    assert_each_contains(&outputs, &["cluster-2", "welcome", "welcome"]);
    workspace.kubectl("developer.kubeconfig", "--context cluster-2 get secrets").fails(1, "Forbidden");
    admin("cluster-2", "create serviceaccount robot").succeeds();
    admin("home", "get serviceaccount robot").fails(1, "NotFound");
    let token = admin("cluster-2", "create token robot").succeeds();
    dev.stop(Signal::INT);

    let dev = workspace.ready_dev(&["--clusters", "2"]);
    let as_robot = format!("--token {} auth whoami", token.trim());
    assert!(admin("cluster-2", &as_robot).succeeds().contains("system:serviceaccount:default:robot"));
    admin("home", &as_robot).fails(1, "You must be logged in");
    dev.stop(Signal::TERM);
}

#[test]
#[ignore = "needs a control plane"]
fn a_crashed_child_is_restarted_three_times() {
    let workspace = Workspace::with_tools(&BARE_CONTROL_PLANE);
    let mut dev = workspace.ready_dev(&[]);
    for restart in 1..=3 {
        dev.kill_child("kube-apiserver");
        dev.until("it restarts", |dev| dev.stderr().contains(&format!("restart {restart} of 3")));
    }
    eventually("it serves again", || {
        workspace.kubectl("developer.kubeconfig", "get pods").exit_code() == Some(0)
    });
    workspace.kubectl("developer.kubeconfig", "run needs-no-controller --image web").succeeds();
    dev.kill_child("kube-apiserver");
    dev.fails(1, "logs/kube-apiserver.log ends:");
}

#[test]
#[ignore = "needs a control plane"]
fn the_printed_lines_work_on_an_existing_cluster_which_stays_unchanged() {
    let cluster = Workspace::with_tools(&BARE_CONTROL_PLANE);
    let _cluster = cluster.ready_dev(&[]);
    let kinds = "namespaces,serviceaccounts,secrets,clusterroles,clusterrolebindings,roles,rolebindings";
    let contents = || cluster.kubectl("super-admin.conf", &format!("get {kinds} -A -o json")).succeeds();
    let before = contents();
    let workspace = Workspace::with_tools(&["kubectl"]);
    let front =
        |kubeconfig| workspace.start_dev(&["--kubeconfig", cluster.state(kubeconfig).to_str().unwrap()]);

    let mut dev = front("super-admin.conf");
    dev.until("dev is ready", |dev| dev.stdout().contains("Ctrl-C"));
    let expected = ["kubernetes-super-admin", "sandbox", "NamespaceList", "ADDED Namespace sandbox", "ok"];
    assert_each_contains(&workspace.paste(&dev), &expected);
    assert_eq!(dev.listening_hosts(), [LOOPBACK; 2]);
    dev.stop(Signal::INT);
    assert_eq!(contents(), before);

    front("gateway.kubeconfig").fails(1, "may not impersonate users");
    assert_reached_by_a_chosen_context_with_an_exec_plugin(&cluster);
}

fn assert_reached_by_a_chosen_context_with_an_exec_plugin(cluster: &Workspace) {
    let kubectl = |arguments: &str| cluster.kubectl("super-admin.conf", arguments).succeeds();
    kubectl("create serviceaccount ops");
    kubectl("create clusterrolebinding ops --clusterrole cluster-admin --serviceaccount default:ops");
    let credential = serde_json::json!({"status": {"token": kubectl("create token ops").trim()}});
    let plugin = cluster.path("plugin.sh");
    fs::write(&plugin, format!("echo '{credential}'")).unwrap();
    kubectl(&format!(
        "config set-credentials ops --exec-command /bin/sh --exec-arg {} --exec-api-version {}",
        plugin.display(),
        "client.authentication.k8s.io/v1beta1"
    ));
    kubectl("config set-context ops --cluster propylon-dev --user ops");

    let workspace = Workspace::with_tools(&["kubectl"]);
    let kubeconfig = cluster.state("super-admin.conf");
    let dev = workspace.ready_dev(&["--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "ops"]);
    assert!(workspace.paste(&dev)[0].contains("system:serviceaccount:default:ops"));
}
