//! The checks of the configuration and of its certificates.

use super::Report;
use crate::deploy::operator::read;
use crate::support::*;

const DAY: i64 = 86_400;

fn examine(patch: Value) -> Report {
    Report::of(&patched(StandIn::start(Mode::Plain).config(), patch))
}

fn serving(leaf: &Leaf) -> Value {
    json!({"serving": {"certFile": leaf.cert_file, "keyFile": leaf.key_file}})
}

#[test]
fn a_sound_set_up_passes_and_each_other_check_says_why_it_cannot_run() {
    let chained = pki().cluster.intermediate().issue(Subject::server());
    let upstream = StandIn::start(Mode::Plain);
    let config = patched(
        patched(upstream.config(), serving(&chained)),
        json!({"serving": {"publicURL": "https://localhost"}}),
    );
    Report::of(&config)
        .assert_only_problems(&[])
        .expect("config", "info", "valid")
        .expect("certificate-expiry", "info", "serving.certFile: valid until")
        .expect("certificate-chain", "info", "in order")
        .expect("certificate-names", "info", "has localhost")
        .expect("etcd-connect", "skipped", "the store is not etcd")
        .expect("archive", "skipped", "nothing is archived")
        .expect("rbac", "skipped", "the upstream is not a cluster")
        .expect("oidc-discovery", "skipped", "no issuer");
}

#[test]
fn each_fault_of_the_configuration_is_an_error_and_the_rest_is_still_checked() {
    examine(json!({"serving": {"keyFile": "absent.key", "publicUrl": "https://localhost"}}))
        .expect("config", "error", "serving.keyFile: cannot read")
        .expect("config", "error", "readable by the gateway's user")
        .expect("config", "error", "did you mean `publicURL`")
        .expect("certificate-names", "skipped", "serving.publicURL")
        .expect("upstream-connect", "info", "ready");

    let folder = Folder::new("doctor");
    for file in [folder.join("absent.yaml"), folder.write("cut.yaml", "serving: [")] {
        Report::of_file(&file).expect("config", "error", file.to_str().unwrap()).expect(
            "upstream-dns",
            "skipped",
            "the configuration cannot be read",
        );
    }
}

#[test]
fn the_archive_is_tried_and_left_as_it_was() {
    let files = Folder::new("doctor");
    let (new, file) = (files.join("archive"), files.write("file", ""));
    examine(json!({"archive": {"folder": new}})).expect("archive", "info", "can be written");
    assert!(!new.exists());
    examine(json!({"archive": {"folder": file.join("below")}})).expect("archive", "error", "cannot write");
    examine(json!({"archive": {"folder": file}})).expect("archive", "skipped", "at fault");
}

#[test]
fn a_certificate_outside_its_life_is_an_error_and_one_near_its_end_a_warning() {
    for (valid, level, words) in [
        (-9 * DAY..-DAY, "error", "CN=server expired at"),
        (DAY..9 * DAY, "error", "is not valid before"),
        (-300 * DAY..20 * DAY, "warning", "CN=server expires at"),
    ] {
        let leaf = pki().cluster.issue(Subject { valid, ..Subject::server() });
        examine(serving(&leaf)).expect("certificate-expiry", level, words);
    }

    let own = pki().cluster.issue(Subject { valid: -9 * DAY..-DAY, ..Subject::user("gateway", &[]) });
    let upstream = StandIn::start(Mode::Impersonation);
    let config = base_config(Mode::Impersonation, &upstream.endpoint(), &Credential::Certificate(own));
    Report::of(&config).expect("certificate-expiry", "error", "upstream.kubeconfig: CN=gateway expired");
}

#[test]
fn a_broken_chain_or_a_wrong_usage_is_an_error() {
    let mut leaf = pki().cluster.intermediate().issue(Subject::server());
    let stray = pem("CERTIFICATE", &leaf.chain[0]) + &read(&pki().clients.file);
    leaf.cert_file = Folder::new("doctor").write("stray.crt", stray);
    examine(serving(&leaf)).expect(
        "certificate-chain",
        "error",
        "certificate 2 (CN=client-ca) has signed none",
    );

    let client = pki().cluster.issue(Subject::user("client", &[]));
    examine(serving(&client)).expect("certificate-chain", "error", "lacks the extended key usage serverAuth");
}

#[test]
fn a_public_name_that_the_certificate_lacks_is_an_error_unless_a_proxy_may_end_tls() {
    let named = json!({"serving": {"publicURL": "https://gateway.example:8443"}});
    examine(named.clone()).expect(
        "certificate-names",
        "error",
        "lacks gateway.example; it has 127.0.0.1, localhost",
    );
    let proxied = patched(named, json!({"serving": {"trustedProxies": ["192.0.2.0/24"]}}));
    examine(proxied).expect("certificate-names", "warning", "lacks gateway.example");
}

#[test]
fn a_token_of_the_gateways_own_that_runs_out_is_reported_unless_it_is_renewed() {
    let (upstream, folder) = (StandIn::start(Mode::Impersonation), Folder::new("identity"));
    let ending = |seconds: i64| keys()[0].sign(&json!({"exp": now() + seconds}));
    let of_pod = keys()[0].sign(&json!({"exp": now() + 600, "kubernetes.io": {"pod": {"name": "a"}}}));
    let issued = json!({"status": {"token": ending(600)}}).to_string();
    let plugin =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "echo", "args": [issued]});
    for (user, level, words) in [
        (json!({"token": ending(3600)}), "warning", "its token expires at"),
        (json!({"token": ending(-60)}), "error", "its token expired at"),
        (json!({"token": ending(60 * DAY)}), "info", "valid until"),
        (json!({"token": keys()[0].sign(&json!({"sub": "a"}))}), "info", "does not expire"),
        (json!({"token": "opaque"}), "skipped", "no JWT"),
        (json!({"tokenFile": folder.write("own", ending(3600))}), "warning", "unless its file is rewritten"),
        (json!({"tokenFile": folder.write("projected", &of_pod)}), "info", "the kubelet renews"),
        (json!({"token": of_pod}), "warning", "its token expires at"),
        (json!({"exec": plugin}), "info", "exec plugin renews"),
    ] {
        let mut kubeconfig = upstream.endpoint().kubeconfig(&Credential::None);
        kubeconfig["users"][0]["user"] = user;
        let own = json!({"upstream": {"kubeconfig": folder.write("kubeconfig", kubeconfig.to_string())}});
        Report::of(&patched(upstream.config(), own)).expect("token-expiry", level, words);
    }
}
