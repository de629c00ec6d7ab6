//! Makes fixtures with the program under test, in the same way for every release.

use std::io::Write;
use std::path::Path;

use base64::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::process::Signal;

use super::stage::{Stage, TEN_YEARS, transfer};
use super::whole::{STREAMS, TOKENS};
use super::{Release, commands, configuration, printed, served, stores};
use crate::sign_in::site::{Plan, htpasswd};
use crate::sign_in::visitor::{Visitor, parameter};
use crate::support::*;

const PEOPLE: &[&str] = &["ann", "dan"];
const LISTS: [&str; 5] = [
    "/apis/user.openshift.io/v1/users",
    "/apis/user.openshift.io/v1/groups",
    "/apis/user.openshift.io/v1/identities",
    "/apis/access.propylon.internal/v1/userlocks",
    TOKENS,
];

#[test]
#[ignore = "needs a control plane"]
fn this_build_makes_fixtures_that_pass() {
    let version = printed("--version").split_whitespace().nth(1).unwrap().to_owned();
    let release = Release(Path::new(env!("CARGO_TARGET_TMPDIR")).join("releases").join(version));
    std::fs::create_dir_all(&release.0).unwrap();
    // Each store's part is mostly waiting, so they run side by side.
    std::thread::scope(|scope| {
        let release = &release;
        for backend in [Backend::Etcd, Backend::Kubernetes] {
            scope.spawn(move || {
                record_shared(release, backend);
                stores::open_shared(release, backend);
            });
        }
        record_embedded(release);
        stores::open_embedded(release);
        stores::import(release);
    });
    for (name, facts) in [
        ("commands.txt", &commands::facts()),
        ("keys.txt", &configuration::facts()),
        ("metrics.txt", &*served::METRICS),
        ("resources.txt", &*served::RESOURCES),
    ] {
        release.write(name, facts.iter().map(|fact| format!("{fact}\n")).collect::<String>());
    }
}

fn record_embedded(release: &Release) {
    let upstream = StandIn::start(Mode::Plain);
    let (mut stage, expected) = fill(Plan::before(&upstream, PEOPLE));
    stage.site.gateway.process.signal(Signal::TERM);
    assert_eq!(stage.site.gateway.process.exit().code, Some(0));
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&std::fs::read(stores::embedded_file(&stage.plan)).unwrap()).unwrap();
    release.write("embedded.redb.gz", packed.finish().unwrap());
    release.write("embedded.expected.json", format!("{expected:#}\n"));
    transfer("export", &stage.plan, &release.0.join("export.jsonl"));
}

fn record_shared(release: &Release, backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let (stage, mut expected) = fill(Plan::over(&cluster, &shelf, PEOPLE));
    // Listing another replica's stream leaves an order and an answer.
    let replica = stage.replica();
    let watcher = replica.client(&Credential::user("watcher", &["system:masters"]));
    let _watch = watcher.get("/api/v1/namespaces/default/configmaps?watch=1").start().stream();
    expected["stream"] = eventually("the stream is listed", || stage.list(STREAMS).pop());

    let stored = shelf.dump("/");
    for (kind, folder) in STORED_KINDS {
        assert!(stored.iter().any(|(key, ..)| key.contains(&format!("/{folder}/"))), "no {kind} is stored");
    }

    let values: Value = match backend {
        Backend::Etcd => {
            let all = stored.into_iter();
            all.map(|(key, value, is_leased)| json!({"key": key, "value": value, "leased": is_leased}))
                .collect()
        }
        Backend::Kubernetes => {
            // The API server sets these anew.
            let own = json!({"metadata": {
                "namespace": null, "uid": null, "resourceVersion": null, "generation": null,
                "creationTimestamp": null, "managedFields": null,
            }});
            let list = cluster.admin.get(&shelf.entries()).send().ok().json();
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| patched(entry.clone(), own.clone()))
                .collect()
        }
    };
    let name = stores::name_of(backend);
    release.write(&format!("{name}.json"), format!("{values:#}\n"));
    release.write(&format!("{name}.expected.json"), format!("{expected:#}\n"));
}

/// Has the gateway store every kind of object. Gives the secrets that it handed out, and what it shows.
fn fill(plan: Plan) -> (Stage, Value) {
    let client = import_a_client(&plan);
    let stage = Stage::start(plan);
    let root = stage.root();
    for line in [
        "user create pia --identity staff:pia",
        "group create dev ann pia",
        "group create org/dev ann",
        "group create empty",
        "user lock mallory --reason forever",
        &format!("user lock team/eve --reason decade --for {TEN_YEARS}"),
    ] {
        root.propylon(line, 0);
    }
    let marks = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"example.com/note": "ü"}}});
    for object in ["users/pia", "groups/dev"] {
        stage.administrator().patch(&format!("/apis/user.openshift.io/v1/{object}"), &marks).send().ok();
    }
    let disabled = stage.sign_in("dan");
    std::fs::write(&stage.plan.users_file, htpasswd(&["ann"])).unwrap();
    stage.until_revoked(&disabled);

    let code = |scope| {
        parameter(&Visitor::default().sign_in(&stage, &Stage::authorize("staff", scope), "ann"), "code")
    };
    let redeemed = code("user:info");
    let mint = |terminal: &Kubectl, flags: &str| {
        terminal.propylon(&format!("token create --ttl {TEN_YEARS} {flags}"), 0).trim().to_owned()
    };
    let holder = |token: &str| stage.kubectl(&Credential::Token(token.to_owned()));
    let parent = stage.sign_in("ann");
    let child = mint(&holder(&parent), "--scope user:info,role:view:app --description demo");
    let tokens = json!({
        "parent": parent,
        "child": child,
        "grandchild": mint(&holder(&child), "--scope user:info"),
        "scoped": stage.redeem(&redeemed).ok().json()["access_token"],
        "robot": mint(&root, "--robot ci --description deploys"),
        "openID": sign_in_at_provider(&stage),
    });
    let holders = tokens.as_object().unwrap().iter();
    let holders: Value =
        holders.map(|(name, token)| (name, stage.user_of(token.as_str().unwrap()))).collect();
    until("every use is noted", || {
        let is_noted = |token: &Value| {
            token["metadata"]["annotations"]["access.propylon.internal/last-used"].is_string()
        };
        stage.list(TOKENS).iter().all(is_noted)
    });

    let device = stage.post("/oauth/device/authorize", &[("client_id", "app")]).ok().json();
    let (mut visitor, page) =
        (Visitor::default(), format!("/oauth/device?user_code={}", device["user_code"].as_str().unwrap()));
    let consent = visitor.sign_in(&stage, &page, "ann").ok().text();
    let expected = json!({
        "tokens": tokens,
        "disabledToken": disabled,
        "holders": holders,
        "grants": {"code": code("user:full"), "redeemedCode": redeemed, "deviceCode": device["device_code"], "browser": visitor, "consentPage": consent},
        "client": client,
        "lists": LISTS.iter().map(|path| (*path, stage.list(path))).collect::<Value>(),
    });
    (stage, expected)
}

/// An OAuthClient is OpenShift's to make, and the program writes one only by importing it.
fn import_a_client(plan: &Plan) -> Value {
    let value = json!({
        "apiVersion": "oauth.openshift.io/v1",
        "kind": "OAuthClient",
        "metadata": {"name": "imported"},
        "accessTokenInactivityTimeoutSeconds": 600,
    });
    let line = json!({"kind": "OAuthClient", "name": "imported", "value": BASE64_STANDARD.encode(value.to_string())});
    let export = format!("{}\n{line}\n{}\n", json!({"propylonStoreFormat": 1}), json!({"count": 1}));
    transfer("import", plan, &Folder::new("client").write("export.jsonl", export));
    line
}

fn sign_in_at_provider(stage: &Stage) -> Value {
    let mut visitor = Visitor::default();
    let away = visitor.get(stage, &Stage::authorize("corp", "user:full"));
    let [state, nonce] = ["state", "nonce"].map(|name| parameter(&away, name));
    let back = visitor.get(stage, &format!("/oauth/callback/corp?state={state}&code={nonce}"));
    stage.redeem(&parameter(&back, "code")).ok().json()["access_token"].take()
}
