//! Which service-account tokens give a user.

use aws_lc_rs::hmac;

use crate::support::*;

in_both_modes!(keys_come_from_the_upstream_or_from_files, the_account_must_exist_with_that_uid);

fn keys_come_from_the_upstream_or_from_files(mode: Mode) {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let claims = account_claims(&namespace, "robot", &cluster.service_account(&namespace, "robot"));
    let ours = SigningKey::generate("ES256");
    let status = |gateway: &Gateway, key: &SigningKey| gateway.bearer(&key.sign(&claims)).whoami().status();

    let published = cluster.gateway(mode, json!({}));
    for key in keys() {
        assert_eq!(status(&published, key), 201, "{}", key.algorithm);
    }
    assert_eq!(status(&published, &ours), 401);

    let files = json!({"keyFiles": [ours.public_file, keys()[0].public_file]});
    let configured = cluster.gateway(mode, json!({"authentication": {"serviceAccounts": files}}));
    assert_eq!([&ours, &keys()[0], &keys()[1]].map(|key| status(&configured, key)), [201, 201, 401]);
}

fn the_account_must_exist_with_that_uid(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let namespace = cluster.namespace();
    let token = || gateway.bearer(&cluster.bound_token(&namespace, "robot", None));
    cluster.service_account(&namespace, "robot");
    let old = token();
    old.whoami().send().ok();

    cluster.delete(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/robot"));
    until("the deleted account's token is refused", || old.whoami().status() == 401);
    cluster.service_account(&namespace, "robot");
    token().whoami().send().ok();
    old.whoami().send().refused(401);

    gateway.bearer(&keys()[0].sign(&account_claims(&namespace, "nobody", "1"))).whoami().send().refused(401);
}

#[test]
#[ignore = "needs a control plane"]
fn a_token_ends_with_its_pod_or_its_secret() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let uid = cluster.service_account(&namespace, "web");
    cluster.pod(&namespace, "web");
    let tokens =
        [cluster.bound_token(&namespace, "web", Some("web")), cluster.legacy_token(&namespace, "web", &uid)];
    // Both modes at once, since the API server itself remembers a good token for ten seconds.
    let gateways = [Mode::FrontProxy, Mode::Impersonation]
        .map(|mode| cluster.gateway(mode, json!({"authentication": {"reviewInterval": "1s"}})));
    let clients: Vec<_> =
        gateways.iter().flat_map(|gateway| tokens.iter().map(|token| gateway.bearer(token))).collect();
    for client in &clients {
        client.whoami().send().ok();
    }

    cluster.delete(&format!("/api/v1/namespaces/{namespace}/pods/web"));
    cluster.delete(&format!("/api/v1/namespaces/{namespace}/secrets/web"));
    for client in &clients {
        until("the token is refused", || client.whoami().status() == 401);
    }
}

fn claims(patch: Value) -> Value {
    patched(account_claims("staff", "robot", "1"), patch)
}

#[test]
fn a_token_with_any_flaw_is_a_401() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let (key, good) = (&keys()[0], claims(json!({})));
    let sign = |patch| key.sign(&claims(patch));
    let unsigned = |algorithm: &str| {
        format!("{}.{}", b64url(json!({"alg": algorithm}).to_string()), b64url(good.to_string()))
    };
    let public_key = hmac::Key::new(hmac::HMAC_SHA256, &std::fs::read(&key.public_file).unwrap());
    let mac = b64url(hmac::sign(&public_key, unsigned("HS256").as_bytes()));
    let other = sign(json!({"jti": "other"}));
    for (what, token) in [
        ("expired", sign(json!({"exp": now() - 120}))),
        ("not yet valid", sign(json!({"nbf": now() + 600}))),
        ("issued in the future", sign(json!({"iat": now() + 600}))),
        ("expiry as text", sign(json!({"exp": "never"}))),
        ("another issuer", sign(json!({"iss": "https://other.example"}))),
        ("no issuer", sign(json!({"iss": null}))),
        ("another audience", sign(json!({"aud": ["vault"]}))),
        ("no account", sign(json!({"kubernetes.io": null}))),
        ("an unknown key", SigningKey::generate("ES256").sign(&good)),
        ("no signature", format!("{}.", unsigned("none"))),
        ("an empty signature", format!("{}.", unsigned("RS256"))),
        ("the public key as a secret", format!("{}.{mac}", unsigned("HS256"))),
        ("another token's signature", format!("{}.{}", unsigned("RS256"), other.rsplit('.').next().unwrap())),
        ("a misnamed algorithm", key.sign_with_header(&json!({"alg": "ES256"}), &good)),
    ] {
        assert_eq!(gateway.bearer(&token).get("/public").status(), 401, "{what}");
    }
    upstream.assert_untouched();
    gateway.bearer(&key.sign(&good)).get("/public").send().ok();
}

#[test]
fn the_identity_comes_from_the_account_claim_whatever_the_algorithm() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    for key in keys() {
        let token = key.sign(&claims(json!({"sub": "system:admin", "aud": ISSUER, "jti": "7"})));
        gateway.bearer(&token).get("/x").send().ok();
        let seen = upstream.only();
        assert_eq!(seen.identity("user"), ["system:serviceaccount:staff:robot"]);
        assert_eq!(seen.identity("uid"), ["1"]);
        assert_eq!(
            seen.identity("group"),
            ["system:serviceaccounts", "system:serviceaccounts:staff", "system:authenticated"]
        );
        assert_eq!(seen.identity("extra-authentication.kubernetes.io%2fcredential-id"), ["JTI=7"]);
    }
}

#[test]
fn configured_audiences_replace_the_issuer() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"authentication": {"serviceAccounts": {"audiences": ["gate"]}}}));
    let status =
        |audiences| gateway.bearer(&keys()[1].sign(&claims(json!({"aud": audiences})))).get("/x").status();
    assert_eq!(status(["vault", "gate"]), 200);
    assert_eq!(status(["vault", ISSUER]), 401);
}

#[test]
fn a_cached_token_still_expires() {
    const LEEWAY: i64 = 60;
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let expiry = now() - LEEWAY + 3;
    let client = gateway.bearer(&keys()[1].sign(&claims(json!({"exp": expiry}))));
    client.get("/x").send().ok();
    until("the leeway is over", || {
        client.get("/x").send();
        now() > expiry + LEEWAY
    });
    client.get("/x").send().refused(401);
}
