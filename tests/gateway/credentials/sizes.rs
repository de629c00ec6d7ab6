//! The tokens of people in very many groups, and headers that are too large for anyone.

use crate::support::issuer::Issuer;
use crate::support::*;

in_both_modes!(a_64_kib_token_with_a_thousand_groups_works);

fn a_64_kib_token_with_a_thousand_groups_works(mode: Mode) {
    let (cluster, issuer) = (Cluster::shared(), Issuer::start("ES256"));
    let (namespace, user) = cluster.tenant();
    cluster.pod(&namespace, "web");
    let gateway = cluster.gateway(mode, json!({"authentication": {"jwt": [issuer.entry()]}}));
    let mut groups: Vec<_> =
        (0..1000).map(|number| format!("cn=team-{number:04},ou=groups,ou=staff,dc=example,dc=com")).collect();
    let token = issuer.token(json!({"sub": user, "groups": groups}));
    assert!(token.len() >= 64 << 10);

    groups.push("system:authenticated".to_owned());
    for version in [Version::HTTP_11, Version::HTTP_2] {
        assert_eq!(gateway.bearer(&token).speaking(version).whoami().user()["groups"], json!(groups));
    }
    for transport in [Transport::WebSocket, Transport::Spdy] {
        let kubectl = gateway.kubectl(&Credential::Token(token.clone())).over(transport);
        assert_eq!(kubectl.ok(&format!("exec -n {namespace} web -- exit 0")).trim(), "out");
    }
}

#[test]
fn more_than_a_mebibyte_of_headers_is_a_431() {
    let (upstream, issuer) = (StandIn::start(Mode::Plain), Issuer::start("ES256"));
    let gateway = upstream.gateway(json!({"authentication": {"jwt": [issuer.entry()]}}));
    // Base64 makes three bytes four.
    let token_of = |kib: usize| issuer.token(json!({"padding": "x".repeat(kib * 768)}));
    for version in [Version::HTTP_11, Version::HTTP_2] {
        assert_eq!(
            gateway.bearer(&token_of(1025)).speaking(version).get("/api").status(),
            431,
            "{version:?}"
        );
        upstream.assert_untouched();
        gateway.bearer(&token_of(1000)).speaking(version).get("/api").send().ok();
        upstream.only();
    }
}
