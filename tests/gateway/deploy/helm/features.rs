//! Each feature that the chart can turn on, with no rights but those that it grants for it.

use std::collections::BTreeMap;

use base64::prelude::*;

use super::release::*;
use crate::deploy::operator::{assert_says, read, text};
use crate::support::issuer::Issuer;
use crate::support::*;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const QUOTAS: &str = "/apis/quota.openshift.io/v1/clusterresourcequotas";
const CLIENT: &str = "openshift-challenging-client";

/// With a serving certificate and a client CA of the tests'.
fn values(config: Value) -> Value {
    let x509 = json!({"authentication": {"x509": {"clientCAFile": "client-ca.crt"}}});
    json!({
        "tls": {"existingSecret": "serving"},
        "tokenReview": false,
        "files": {"client-ca.crt": pki().clients.pem()},
        "config": patched(x509, config),
    })
}

fn with_plugin(plugin: Value) -> Value {
    values(json!({"admission": {"plugins": [plugin]}}))
}

fn pod(name: &str, image: &str) -> Value {
    let spec = json!({"containers": [{"name": "main", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// As `oc login -u` does it, with the two steps on different replicas.
fn sign_in(first: &Gateway, second: &Gateway, user_and_password: &str) -> String {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(user_and_password));
    let challenge = first.anonymous().get(&format!("/oauth/authorize?client_id={CLIENT}&response_type=code"));
    let redirect = challenge.headers(&[("x-csrf-token", "1"), ("authorization", &basic)]).send();
    assert_eq!(redirect.status, 302, "{redirect:?}");
    let (_, query) = redirect.header("location").unwrap().split_once('?').unwrap();
    let query: BTreeMap<String, String> = serde_urlencoded::from_str(query).unwrap();
    let form =
        [("grant_type", "authorization_code"), ("client_id", CLIENT), ("code", query["code"].as_str())];
    let exchange = second
        .anonymous()
        .request(Method::POST, "/oauth/token")
        .header("content-type", "application/x-www-form-urlencoded")
        .body(serde_urlencoded::to_string(form).unwrap());
    text(&exchange.send().ok().json()["access_token"]).to_owned()
}

#[test]
#[ignore = "needs a control plane"]
fn each_way_to_authenticate_gets_its_rights() {
    let release = Release::prepare();
    certificates_service_accounts_and_jwts_are_forwarded_by_impersonation(&release);
    two_replicas_share_sign_ins_and_revocations_and_issue_certificates(&release);
}

#[test]
#[ignore = "needs a control plane"]
fn the_webhook_and_quotas_get_their_port_and_their_rights() {
    let release = Release::prepare();
    the_webhook_is_registered_at_a_port_of_the_service(&release);
    a_quota_is_counted_under_a_lease_in_the_releases_namespace(&release);
}

fn certificates_service_accounts_and_jwts_are_forwarded_by_impersonation(release: &Release) {
    let issuer = Issuer::start("ES256");
    let extra = json!([{"key": "example.com/team", "valueExpression": "claims.team"}]);
    let jwt = patched(issuer.entry(), json!({"claimMappings": {"extra": extra}}));
    let config = json!({"authentication": {"serviceAccounts": {"issuers": [ISSUER]}, "jwt": [jwt]}});
    release.install(&patched(values(config), json!({"rbac": {"doctor": true}})));
    let (cluster, gateway) = (&release.cluster, release.start(json!({})));

    let (namespace, user) = cluster.tenant();
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let reply = gateway.client(&Credential::user(&user, &["staff"])).get(&maps).send().ok();
    let event = cluster.api.audit_event(&reply);
    assert_eq!(event["user"]["username"], "system:serviceaccount:propylon:propylon");
    assert_eq!(event["impersonatedUser"]["username"], user.as_str());
    gateway.client(&Credential::user("stranger", &[])).get(&maps).send().refused_by_gateway(403);

    // A pod's token has a UID and the most extras, and takes a TokenReview.
    let uid = cluster.service_account(&namespace, "app");
    cluster.pod(&namespace, "app");
    let account = gateway.bearer(&cluster.bound_token(&namespace, "app", Some("app"))).whoami().user();
    assert_eq!(account["uid"], uid.as_str());
    assert_eq!(account["extra"]["authentication.kubernetes.io/pod-name"], json!(["app"]));

    let person = gateway.bearer(&issuer.token(json!({"team": "blue"}))).whoami().user();
    assert_eq!(person["extra"]["example.com/team"], json!(["blue"]));

    let root = gateway.kubectl(&Credential::user("root", &["system:masters"]));
    let other = root.whoami("--as ann --as-group staff --as-uid 7");
    assert_eq!((text(&other["username"]), text(&other["uid"])), ("ann", "7"));
    release.assert_doctor_passes();
}

fn two_replicas_share_sign_ins_and_revocations_and_issue_certificates(release: &Release) {
    let port = Port::reserve();
    release.secret("users", json!({"htpasswd": format!("ann:{}\n", bcrypt::hash("secret", 5).unwrap())}));
    let provider = json!({"name": "staff", "htpasswd": {"file": "/etc/propylon/secrets/users/htpasswd"}});
    release.secret("ca", json!({"ca.crt": pki().clients.pem(), "ca.key": read(pki().clients.key_file())}));
    let [ca, key] = ["crt", "key"].map(|kind| format!("/etc/propylon/secrets/ca/ca.{kind}"));
    release.install(&json!({
        "tls": {"existingSecret": "serving"},
        "publicURL": format!("https://{}", port.address()),
        "secretMounts": ["users", "ca"],
        "config": {
            "oauth": {"identityProviders": [provider]},
            "authentication": {"x509": {"clientCAFile": ca}},
            "controllers": {"certificates": {"caCertFile": ca, "caKeyFile": key}},
        },
    }));
    let first = release.start(json!({"serving": {"bindAddress": port.address()}}));
    let second = release.start(json!({}));
    let namespace = release.cluster.namespace();
    release.cluster.grant("ann", &namespace, &[rule("get", "", "namespaces")]);

    let token = sign_in(&first, &second, "ann:secret");
    for replica in [&first, &second] {
        assert_eq!(replica.bearer(&token).whoami().user()["username"], "ann");
    }
    let entries = release.get("/apis/store.propylon.internal/v1/namespaces/propylon/storeentries");
    assert!(entries["items"].as_array().unwrap().iter().any(|entry| entry["spec"]["name"] == "ann"));
    until("her project is listed", || {
        let projects = second.bearer(&token).get("/apis/project.openshift.io/v1/projects").send().ok().json();
        projects["items"][0]["metadata"]["name"] == namespace.as_str()
    });
    release.assert_doctor_passes();

    let requests = "certificatesigningrequests certificatesigningrequests/selfclient";
    release.cluster.grant("ann", "", &[rule("create get", "certificates.k8s.io", requests)]);
    let terminal = first.kubectl(&Credential::None);
    let mut login = terminal.spawn_propylon(&format!(
        "login {} --certificate-authority {} -u ann --cert",
        first.url(),
        pki().cluster.file.display()
    ));
    login.write_stdin(b"secret\n");
    assert_eq!(login.wait().code, Some(0));
    assert_says(&terminal.whoami("")["extra"].to_string(), "X509SHA256=");

    first.kubectl(&Credential::Token(token.clone())).propylon(&format!("token revoke {token}"), 0);
    for replica in [&first, &second] {
        until("the token is refused", || replica.bearer(&token).whoami().status() == 401);
    }
}

/// One at a time, so that none leans on another's rights.
#[test]
#[ignore = "needs a control plane"]
fn each_admission_plugin_gets_what_it_reads() {
    let release = Release::prepare();
    let cluster = &release.cluster;
    let (namespace, root) = (cluster.namespace(), Credential::user("root", &["system:masters"]));
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let start = |plugin: Value, reads: [bool; 3]| {
        release.install(&with_plugin(plugin));
        let kinds = [("", "pods"), ("", "nodes"), ("build.openshift.io", "builds")];
        until("it may read these and no others", || {
            kinds.map(|(group, resource)| release.may("get", group, resource, "")) == reads
        });
        release.start(json!({}))
    };

    let gateway = start(json!({"name": "NamespaceLifecycle"}), [false; 3]);
    let absent = "/api/v1/namespaces/absent/pods";
    gateway.client(&root).post(absent, &pod("a", "app")).send().refused_by_gateway(404);

    let gateway = start(json!({"name": "UserAgent", "deniedClients": [{"regex": "^old"}]}), [false; 3]);
    gateway.client(&root).get(&pods).header("user-agent", "old/1").send().refused_by_gateway(403);

    let images = json!({"name": "ImagePolicy", "allowedRegistries": ["a.example"]});
    let gateway = start(images, [true, false, false]);
    let client = gateway.client(&root);
    client.post(&pods, &pod("a", "a.example/app")).send().ok();
    let reply = client
        .patch(&format!("{pods}/a"), &json!({"spec": {"containers": [{"name": "main", "image": "nginx"}]}}));
    assert_says(&reply.send().refused_by_gateway(403), "not in the allowed registries");

    let selector = json!({"name": "ProjectNodeSelector", "defaultNodeSelector": "zone=a"});
    let gateway = start(selector, [true, true, false]);
    cluster.admin.patch("/api/v1/nodes/node", &json!({"metadata": {"labels": {"zone": "a"}}})).send().ok();
    let placed = patched(pod("b", "app"), json!({"spec": {"nodeName": "node"}}));
    let made = gateway.client(&root).post(&pods, &placed).send().ok().json();
    assert_eq!(made["spec"]["nodeSelector"], json!({"zone": "a"}));

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "build.openshift.io",
        "scope": "Namespaced",
        "names": {"kind": "Build", "plural": "builds"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    cluster.create(CRDS, &json!({"metadata": {"name": "builds.build.openshift.io"}, "spec": spec}));
    let builds = format!("/apis/build.openshift.io/v1/namespaces/{namespace}/builds");
    until("the CRD is served", || cluster.admin.get(&builds).status() == 200);
    let (metadata, spec) = (json!({"name": "c"}), json!({"strategy": {"customStrategy": {}}}));
    let build =
        json!({"apiVersion": "build.openshift.io/v1", "kind": "Build", "metadata": metadata, "spec": spec});
    cluster.create(&builds, &build);
    cluster.grant("builder", &namespace, &[rule("create", "build.openshift.io", "builds/clone")]);
    let gateway = start(json!({"name": "BuildByStrategy"}), [false, false, true]);
    let clone = gateway
        .client(&Credential::user("builder", &[]))
        .post(&format!("{builds}/c/clone"), &json!({"metadata": metadata}));
    assert_says(&clone.send().refused_by_gateway(403), "build strategy Custom is not allowed");
}

fn a_quota_is_counted_under_a_lease_in_the_releases_namespace(release: &Release) {
    let (cluster, kubectl) = (&release.cluster, release.cluster.kubectl());
    kubectl.home.write("crd.yaml", kubectl.propylon("manifests quota", 0));
    kubectl.ok("apply -f crd.yaml");
    until("the CRD is served", || cluster.admin.get(QUOTAS).status() == 200);
    release.install(&with_plugin(json!({"name": "ClusterResourceQuota"})));
    let gateway = release.start(json!({}));

    let (namespace, user) = cluster.tenant();
    let selector = json!({"labels": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    let quota = json!({
        "apiVersion": "quota.openshift.io/v1",
        "kind": "ClusterResourceQuota",
        "metadata": {"name": "one"},
        "spec": {"selector": selector, "quota": {"hard": {"pods": 1}}},
    });
    cluster.create(QUOTAS, &quota);
    until("the namespace is counted", || {
        release.get(&format!("{QUOTAS}/one"))["status"]["namespaces"][0]["status"]["used"]["pods"] == "0"
    });
    let client = gateway.client(&Credential::user(&user, &[]));
    let create =
        |name| client.post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod(name, "app")).send();
    create("a").ok();
    assert_says(&create("b").refused_by_gateway(403), "exceeded quota: one");

    let lease = || release.get("/apis/coordination.k8s.io/v1/namespaces/propylon/leases/propylon-quota");
    let before = lease();
    until("the lease is renewed", || lease()["spec"]["renewTime"] != before["spec"]["renewTime"]);
    assert!(!release.may("create", "coordination.k8s.io", "leases", "kube-system"));
    assert!(!release.may("list", "", "secrets", &namespace));
    release.assert_doctor_passes();
}

fn the_webhook_is_registered_at_a_port_of_the_service(release: &Release) {
    const SECRET: &str = "0123456789abcdef0123456789abcdef";
    let port = Port::reserve();
    release.secret("webhook", json!({"path": SECRET}));
    let admission = json!({
        "plugins": [{"name": "ImagePolicy", "allowedRegistries": ["a.example"], "runIn": "Webhook"}],
        "webhook": {"secretFile": "/etc/propylon/secrets/webhook/path"},
    });
    let values = json!({"secretMounts": ["webhook"], "config": {"admission": admission}});
    let listeners = json!({"admission": {"webhook": {"bindAddress": port.address()}}});

    release.install(&values);
    let (kubectl, file) = (release.cluster.kubectl(), release.config_file(listeners.clone()));
    kubectl
        .home
        .write("hooks.yaml", kubectl.propylon(&format!("manifests webhook --config {}", file.display()), 0));
    kubectl.ok("apply -f hooks.yaml");
    let hooks = release.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/propylon");
    let target = &hooks["webhooks"][0]["clientConfig"];
    let (service, path) = (release.get(&format!("{CORE}/services/propylon")), format!("/validate/{SECRET}"));
    let exposed = &service["spec"]["ports"][1];
    assert_eq!(exposed["targetPort"], "webhook");
    assert_eq!(
        target["service"],
        json!({"namespace": NAME, "name": NAME, "port": exposed["port"], "path": path})
    );
    let tls = release.get(&format!("{CORE}/secrets/propylon-tls"));
    assert_eq!(decoded(&target["caBundle"]), decoded(&tls["data"]["ca.crt"]));
    // Nothing routes to the Service here, so the test makes the API server's call.
    kubectl.ok("delete -f hooks.yaml");

    release.install(&patched(values, json!({"tls": {"existingSecret": "serving"}})));
    let _gateway = release.start(listeners);
    let request = json!({
        "uid": "1",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "UPDATE",
        "userInfo": {},
        "namespace": release.cluster.namespace(),
        "name": "a",
        "oldObject": pod("a", "a.example/app"),
        "object": pod("a", "nginx"),
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let hook = Endpoint { address: port.address(), is_tls: true }.anonymous();
    assert_says(&hook.post(&path, &review).send().ok().text(), "not in the allowed registries");
    assert!(!release.may("get", "", "pods", ""));
}
