//! Callers with no credential.

use rustls::version::{TLS12, TLS13};

use crate::support::verdicts::{assert_mentions, faults_of};
use crate::support::*;

#[test]
fn anonymous_access_can_be_off() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"authentication": {"anonymous": {"enabled": false}}}));
    for client in [gateway.anonymous(), gateway.bearer("")] {
        gateway.assert_unauthenticated(&client, "anonymous access is off");
    }
    upstream.assert_untouched();
    gateway.client(&staff_certificate()).get("/public").send().ok();
}

#[test]
fn anonymous_access_can_be_limited_to_exact_paths() {
    let upstream = StandIn::start(Mode::Plain);
    let anonymous = json!({"enabled": true, "conditions": [{"path": "/public"}, {"path": "/version"}]});
    let gateway = upstream.gateway(json!({"authentication": {"anonymous": anonymous}}));
    for (target, status) in [
        ("/public", 200),
        ("/public?verbose", 200),
        // Open to anonymous callers, and still subject to authorization.
        ("/version", 403),
        ("/api", 401),
        ("/public/", 401),
        ("/publicity", 401),
        ("/public/more", 401),
    ] {
        assert_eq!(gateway.anonymous().get(target).status(), status, "{target}");
    }
    gateway.bearer("wrong").get("/public").send().refused(401);
}

#[test]
fn a_listener_can_require_a_certificate_at_the_handshake() {
    let upstream = StandIn::start(Mode::Plain);
    let required = json!({"serving": {"requireClientCertificate": true}});
    let gateway = upstream.gateway(required.clone());
    let expired = pki().clients.issue(Subject { valid: -7200..-3600, ..Subject::user("alice", &["staff"]) });
    for version in [&TLS12, &TLS13] {
        for credential in [
            Credential::None,
            Credential::Token(staff_token("robot")),
            Credential::direct("alice", &["staff"]),
            Credential::Certificate(expired.clone()),
        ] {
            let outcome = gateway.client(&credential).only_tls(version).get("/public").try_send();
            assert!(outcome.is_err(), "{outcome:?}");
        }
        upstream.assert_untouched();
        gateway.client(&staff_certificate()).only_tls(version).get("/api").send().ok();
        upstream.only();
    }
    let without_ca = patched(patched(upstream.config(), required), json!({"authentication": {"x509": null}}));
    assert_mentions(&faults_of(&without_ca), &["serving.requireClientCertificate", "authentication.x509"]);
}
