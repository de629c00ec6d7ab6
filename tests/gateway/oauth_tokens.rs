//! OAuth access tokens from etcd, in both of OpenShift's encodings.

use crate::fleet::ACCESS;
use crate::support::*;

in_both_modes!(a_token_with_any_flaw_is_a_401, changes_in_the_store_reach_a_cached_token);

const ENCODINGS: [Encoding; 2] = [Encoding::Json, Encoding::Protobuf];

fn a_token_with_any_flaw_is_a_401(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    for encoding in ENCODINGS {
        let (registry, user) = (Registry(&cluster.etcd, encoding), unique("user"));
        let uid = registry.user(&user);
        let aged = |patch| registry.token(&user, &uid, 1000, patch).secret;
        let good = registry.token(&user, &uid, 1000, json!({}));
        for (what, token) in [
            ("unknown", format!("sha256~{}", "A".repeat(43))),
            ("the object's name", good.object["metadata"]["name"].as_str().unwrap().to_owned()),
            ("no prefix", good.secret.replace("sha256~", "")),
            ("expired", aged(json!({"expiresIn": 900}))),
            ("idle too long", aged(json!({"inactivityTimeoutSeconds": 900}))),
            ("being deleted", aged(json!({"metadata": {"deletionTimestamp": "2099-01-01T00:00:00Z"}}))),
            ("another UID", aged(json!({"userUID": "other"}))),
            ("no UID", aged(json!({"userUID": null}))),
            ("no such user", aged(json!({"userName": unique("nobody")}))),
            ("a reserved name", registry.sign_in(&unique("system:admin"), &[])),
        ] {
            assert_eq!(gateway.bearer(&token).whoami().status(), 401, "{what}, {encoding:?}");
        }
        for token in
            [good.secret, aged(json!({"expiresIn": 0})), aged(json!({"inactivityTimeoutSeconds": 4600}))]
        {
            assert_eq!(gateway.bearer(&token).whoami().user()["username"], user, "{encoding:?}");
        }
    }
}

fn changes_in_the_store_reach_a_cached_token(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    for encoding in ENCODINGS {
        let (registry, user, group) = (Registry(&cluster.etcd, encoding), unique("user"), unique("group"));
        let uid = registry.user(&user);
        let [revoked, kept] = [(); 2].map(|()| registry.token(&user, &uid, 0, json!({})));
        let client = gateway.bearer(&kept.secret);
        let is_member = || client.whoami().user()["groups"][0] == group;
        assert!(!is_member());
        registry.group(&group, &[&user]);
        until("the user has joined", is_member);
        registry.group(&group, &["somebody"]);
        until("the user has left", || !is_member());

        gateway.bearer(&revoked.secret).whoami().send().ok();
        cluster.etcd.delete(&revoked.key);
        until("the deleted token is refused", || gateway.bearer(&revoked.secret).whoami().status() == 401);
        client.whoami().send().ok();
        registry.user(&user);
        until("the recreated user's token is refused", || client.whoami().status() == 401);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_cached_token_still_expires() {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));
    let (registry, user) = (Registry(&cluster.etcd, Encoding::Json), unique("user"));
    let uid = registry.user(&user);
    let (client, expired) = with_time_to_spare("a request before the expiry", |seconds| {
        let earliest_expiry = now() + seconds;
        let client = gateway.bearer(&registry.token(&user, &uid, 0, json!({"expiresIn": seconds})).secret);
        let latest_expiry = now() + seconds;
        let status = client.whoami().status();
        assert!(status == 201 || now() >= earliest_expiry, "a valid token got {status}");
        (status == 201).then_some((client, latest_expiry))
    });
    until("the token has expired", || now() > expired);
    client.whoami().send().refused(401);
}

#[test]
#[ignore = "needs a control plane"]
fn a_use_moves_the_inactivity_deadline_and_changes_nothing_else() {
    const AGE: i64 = 1000;
    const WINDOW: i64 = 7200;
    let cluster = Cluster::shared();
    let window = json!({"inactivityTimeout": format!("{WINDOW}s")});
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"authentication": {"oauthTokens": window}}));
    for encoding in ENCODINGS {
        let (registry, user) = (Registry(&cluster.etcd, encoding), unique("user"));
        let started = now();
        let fields = json!({"inactivityTimeoutSeconds": AGE + 600, "fromALaterVersion": [1]});
        let token = registry.token(&user, &registry.user(&user), AGE, fields);
        let before = cluster.etcd.get(&token.key);
        gateway.bearer(&token.secret).whoami().send().ok();

        let after = eventually("the use is written back", || {
            Some(cluster.etcd.get(&token.key)).filter(|entry| entry.value != before.value)
        });
        assert_eq!(after.lease, before.lease);
        let is_expected = (0..=now() - started).any(|delay| {
            let moved = json!({"inactivityTimeoutSeconds": AGE + delay + WINDOW});
            let expected = patched(token.object.clone(), moved);
            match encoding {
                Encoding::Json => serde_json::from_slice::<Value>(&after.value).unwrap() == expected,
                Encoding::Protobuf => after.value == registry.encode(&expected),
            }
        });
        assert!(is_expected, "{}", after.value.escape_ascii());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_stored_group_is_a_system_group_only_by_configuration() {
    let cluster = Cluster::shared();
    let (registry, user) = (Registry(&cluster.etcd, Encoding::Json), unique("user"));
    registry.group("system:masters", &[&user]);
    let token = registry.sign_in(&user, &[]);
    let list_secrets = |allowed| {
        let gateway =
            cluster.gateway(Mode::FrontProxy, json!({"authentication": {"allowedSystemNames": [allowed]}}));
        gateway.bearer(&token).get("/api/v1/secrets").send()
    };
    list_secrets("system:monitoring").refused_by_gateway(403);
    list_secrets("system:masters").ok();
}

#[test]
#[ignore = "needs a control plane"]
fn a_damaged_token_or_group_is_a_503_that_says_why() {
    let etcd = Etcd::start();
    let upstream = StandIn::start(Mode::Plain);
    let registry = Registry(&etcd, Encoding::Json);
    let [ann, bob, cat, dan] = ["ann", "bob", "cat", "dan"].map(|it| registry.sign_in(it, &["user:full"]));
    registry.group("staff", &["ann", "bob", "cat"]);
    registry.group("temps", &["ann"]);
    let config = json!({
        "store": {"etcd": {"urls": [etcd.endpoint.url()]}},
        "upstream": {"maxStaleness": "2s"},
        "recording": {"match": {"groups": ["temps"]}},
        "guardrails": [
            {"name": "no-secrets", "match": {"groups": ["temps"], "resources": ["secrets", "held"]}, "except": [{"users": ["cat"]}]},
            {"name": "only-temps", "match": {"resources": ["services"]}, "except": [{"groups": ["temps"]}]},
            {"name": "on-trial", "match": {"groups": ["temps"]}, "enforcement": "Warn"},
        ],
    });
    let gateway = upstream.gateway(config.clone());
    let token = registry.token("alice", "1", 0, json!({}));
    etcd.put(&token.key, b"k8s:enc:aescbc:v1:1:0123456789abcdef0123456789abcdef", None);
    gateway.bearer(&token.secret).get("/public").send().refused(503);
    until("the log names the cause", || gateway.log().contains("encrypted"));

    let secrets = "/api/v1/namespaces/shop/secrets";
    let statuses = |at: &Gateway, resource: &str| {
        let path = format!("/api/v1/namespaces/shop/{resource}");
        [&ann, &bob, &cat, &dan].map(|token| at.bearer(token).get(&path).status())
    };
    assert_eq!(statuses(&gateway, "secrets"), [403, 200, 200, 403]);
    assert_eq!(statuses(&gateway, "services"), [200, 403, 403, 403]);
    // Only the recorder insists that a shell upgrades.
    assert_eq!(statuses(&gateway, "pods/web/exec"), [400, 200, 200, 403]);
    let (_feed, watch) = upstream.watch(&gateway.bearer(&bob));

    etcd.put("/openshift.io/groups/temps", b"{garbage", None);
    assert!(String::from_utf8(watch.rest().unwrap()).unwrap().contains("\"code\":429"));
    let replica = upstream.gateway(config);
    for at in [&gateway, &replica] {
        assert_eq!(statuses(at, "secrets"), [503, 503, 200, 403]);
        assert_eq!(statuses(at, "services"), [403; 4]);
        assert_eq!(statuses(at, "pods"), [200, 200, 200, 403]);
        assert_eq!(statuses(at, "pods/web/exec"), [400, 400, 400, 403]);
        at.bearer(&staff_token("robot")).get(secrets).send().ok();
    }
    let message = gateway.bearer(&ann).get(secrets).send().refused(503);
    assert!(message.contains("Group \"temps\"") && message.contains("restore"), "{message}");
    let question = json!({"spec": {"method": "GET", "target": secrets}});
    let explained =
        gateway.bearer(&ann).post(&format!("{ACCESS}/explanations"), &question).send().ok().json();
    assert_eq!(explained["status"]["refusal"]["message"], message);

    registry.group("temps", &["ann"]);
    for at in [&gateway, &replica] {
        until("the repair counts", || statuses(at, "secrets") == [403, 200, 200, 403]);
    }
}
