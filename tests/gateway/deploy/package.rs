//! What `scripts/package` builds, unpacked outside the checkout and run from there.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

use super::operator::{read, run};
use crate::support::*;

/// `line` is split at spaces.
fn in_folder(folder: &Folder, program: &str, line: &str) -> Command {
    let mut command = command(program);
    command.args(line.split(' ')).current_dir(&folder.0);
    command
}

fn assert_complete(prefix: &Path, zsh_folder: &str) {
    for (file, text) in [
        ("lib/sysusers.d/propylon.conf", "u propylon"),
        ("share/bash-completion/completions/propylon", "serve"),
        ("share/fish/vendor_completions.d/propylon.fish", "serve"),
        (format!("share/zsh/{zsh_folder}/_propylon").as_str(), "#compdef propylon"),
        ("share/doc/propylon/copyright", "Apache License"),
        ("share/doc/propylon/THIRD-PARTY-LICENSES", "The xterm.js authors"),
        ("share/doc/propylon/THIRD-PARTY-LICENSES", "======== aws-lc-sys "),
        ("share/doc/propylon/THIRD-PARTY-LICENSES", "-------- aws-lc/LICENSE"),
        ("share/propylon/gateway.schema.json", "bindAddress"),
        ("share/propylon/monitoring/alerts.yaml", "PropylonDown"),
        ("share/propylon/rbac/gateway.yaml", "propylon:gateways"),
    ] {
        assert!(read(prefix.join(file)).contains(text), "{file} lacks {text}");
    }
    let mut manual = command("gzip");
    manual.arg("-dc").arg(prefix.join("share/man/man1/propylon.1.gz"));
    assert!(run(manual).contains(".TH"));
}

/// Runs the unit's own commands under `root`, with the example's listeners and store moved.
fn assert_serves(root: &Folder, prefix: &Path) {
    let under_root = |path: &str| root.join(path.trim_start_matches('/'));
    let unit = read(prefix.join("lib/systemd/system/propylon.service"));
    let unit_command = |key: &str| {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let mut words = line
            .split(' ')
            .map(|word| if word.starts_with('/') { under_root(word) } else { PathBuf::from(word) });
        let mut program = command(words.next().unwrap());
        program.args(words).current_dir(&root.0);
        program
    };

    let (cluster, port, etc) = (Cluster::shared(), Port::reserve(), Folder(under_root("/etc/propylon")));
    let example: Value = serde_saphyr::from_str(&read(etc.join("gateway.yaml"))).unwrap();
    let identity = cluster.config(Mode::Impersonation)["upstream"]["kubeconfig"].take();
    for (key, source) in [
        ("/serving/certFile", pki().server.cert_file.as_path()),
        ("/serving/keyFile", pki().server.key_file.as_path()),
        ("/authentication/x509/clientCAFile", pki().clients.file.as_path()),
        ("/upstream/kubeconfig", Path::new(identity.as_str().unwrap())),
    ] {
        let target = etc.join(example.pointer(key).unwrap().as_str().unwrap());
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        std::fs::copy(source, target).unwrap();
    }
    // The unit lets the gateway write only there.
    assert_eq!(example["store"]["embedded"]["path"], "/var/lib/propylon");
    assert!(unit.contains("\nStateDirectory=propylon\n"));
    let moved = json!({
        "serving": {"bindAddress": port.address()},
        "admin": {"bindAddress": "127.0.0.1:0"},
        "store": {"embedded": {"path": Folder::new("state").0}},
    });
    let config = patched(example, moved);
    etc.write("gateway.yaml", config.to_string());

    let mut service = Process::spawn(unit_command("ExecStart="));
    let gateway = Endpoint { address: port.address(), is_tls: true };
    let (namespace, user) = cluster.tenant();
    let client = gateway.client(&Credential::user(&user, &[])).speaking(Version::HTTP_11);
    let own = format!("/api/v1/namespaces/{namespace}/configmaps");
    service.wait_for("a request passes", |_| client.get(&own).try_send().ok().filter(|r| r.status == 200));
    assert_eq!(client.whoami().user()["username"], user);
    let refusal = || client.get("/api/v1/secrets").send().refused_by_gateway(403);
    assert!(refusal().contains(&user));

    let hint = json!({"authorization": {"accessHint": "ask the operators"}});
    etc.write("gateway.yaml", patched(config, hint).to_string());
    run(unit_command("ExecReload="));
    assert!(unit.contains("\nExecReload=/bin/kill -HUP $MAINPID\n"));
    service.signal(Signal::HUP);
    until("the change is in force", || refusal().contains("ask the operators"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_deb_and_the_tarball_are_complete_and_their_service_forwards_a_request() {
    let out = Folder::new("package");
    let mut package = command(repository("scripts/package"));
    package.args(["--fast", "--binary", binary(), "--out", "."]).current_dir(&out.0);
    // The script asks Cargo which crates are linked, and reads their licences from its folder.
    for name in ["HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        package.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    run(package);
    let checked = run(in_folder(&out, "sha256sum", "--check SHA256SUMS"));
    let file = |suffix: &str| {
        checked.lines().filter_map(|line| line.strip_suffix(": OK")).find(|f| f.ends_with(suffix)).unwrap()
    };

    let deb = file(".deb");
    let dpkg_deb = |line: String| run(in_folder(&out, "dpkg-deb", &line));
    assert_eq!(dpkg_deb(format!("--info {deb} conffiles")), "/etc/propylon/gateway.yaml\n");
    assert!(dpkg_deb(format!("--field {deb} Depends")).contains("libc6 (>= "));
    assert!(dpkg_deb(format!("--contents {deb}")).lines().all(|line| line.contains(" root/root ")));
    dpkg_deb(format!("--extract {deb} deb"));
    assert_complete(&out.join("deb/usr"), "vendor-completions");
    assert_serves(&Folder(out.join("deb")), &out.join("deb/usr"));

    let prefix = out.join("tar/usr/local");
    std::fs::create_dir_all(&prefix).unwrap();
    std::fs::create_dir_all(out.join("tar/etc/propylon")).unwrap();
    run(in_folder(&out, "tar", &format!("-xzf {} -C tar/usr/local --strip-components=1", file(".tar.gz"))));
    std::fs::copy(prefix.join("share/propylon/gateway.yaml"), out.join("tar/etc/propylon/gateway.yaml"))
        .unwrap();
    assert_complete(&prefix, "site-functions");
    assert_serves(&Folder(out.join("tar")), &prefix);
}

#[test]
fn wrong_usage_is_refused_before_anything_is_written() {
    let (folder, script) = (Folder::new("package"), repository("scripts/package"));
    for (line, message) in [
        ("--out out --binary missing", "missing is not a program"),
        ("--out out --binary", "--binary needs a path"),
        ("--out out --rpm", "unknown argument '--rpm'"),
    ] {
        let output = Process::spawn(in_folder(&folder, script.to_str().unwrap(), line)).wait();
        assert!(output.code == Some(2) && output.stderr.contains(message), "{output:?}");
    }
    assert!(!folder.join("out").exists());
}
