//! No credential goes upstream or into a log, metric, audit event or error.

use crate::support::*;

in_both_modes!(no_token_shows_with_a_real_api_server);

/// Sends `token` by every route, used and unused, and gives the replies as text.
fn send_everywhere(gateway: &Gateway, path: &str, token: &str) -> String {
    let mut replies = String::new();
    let protocols = format!("chat, {}", bearer_protocol(token));
    for credential in [Credential::None, staff_certificate()] {
        let http2 = gateway.client(&credential);
        let http1 = http2.speaking(Version::HTTP_11);
        for (client, upgrade) in
            [(&http2, &[][..]), (&http1, &[]), (&http1, &UPGRADE_TO_WEBSOCKET), (&http1, &UPGRADE_TO_SPDY)]
        {
            let queries = [
                "access_token=$",
                "a=1&access_token=&access_token=$&b=2",
                "access%5Ftoken=$",
                "%61ccess_token=$",
                "ACCESS_TOKEN=$",
                "a=1;access_token=$",
                "access_token=$%zz",
            ];
            let headers = [
                ("authorization", format!("Bearer {token}")),
                ("authorization", format!("Bearer  {token}")),
                ("authorization", format!("Basic {token}")),
                ("proxy-authorization", format!("Bearer {token}")),
                ("sec-websocket-protocol", protocols.clone()),
                ("sec-websocket-protocol", bearer_protocol(token)),
            ];
            let by_query = queries.map(|query| client.get(&format!("{path}?{}", query.replace('$', token))));
            let by_header = headers.map(|(name, value)| client.get(path).header(name, &value));
            for request in by_query.into_iter().chain(by_header) {
                let reply = request.headers(upgrade).send();
                replies += &format!("{:?} {}\n", reply.headers, reply.text());
            }
        }
    }
    replies
}

/// The part of a token that is secret, and the form that it has in a subprotocol.
fn markers(token: &str) -> [String; 2] {
    [token.rsplit(['.', '~']).next().unwrap().to_owned(), b64url(token)]
}

#[track_caller]
fn assert_absent(token: &str, places: &[(&str, &str)]) {
    for (place, text) in places {
        for marker in markers(token) {
            let before = text.split_once(&marker).and_then(|(before, _)| before.lines().next_back());
            assert!(!text.contains(&marker), "a token shows in the {place}, after {before:?}");
        }
    }
}

fn bad_tokens() -> [String; 3] {
    let expired = patched(account_claims("staff", "robot", "1"), json!({"exp": 1}));
    ["an-opaque-marker".to_owned(), "sha256~an-unknown-marker".to_owned(), keys()[1].sign(&expired)]
}

fn no_token_shows_with_a_real_api_server(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let uid = cluster.service_account(&namespace, "web");
    cluster.pod(&namespace, "web");
    let registry = Registry(&cluster.etcd, Encoding::Json);
    let good = [
        registry.token(&user, &registry.user(&user), 0, json!({"inactivityTimeoutSeconds": 100})).secret,
        cluster.bound_token(&namespace, "web", Some("web")),
        cluster.legacy_token(&namespace, "web", &uid),
    ];
    let gateway = Gateway::launch(&write_config(&cluster.config(mode)), "trace").ready();
    for token in good.iter().chain(&bad_tokens()[1..2]) {
        let replies = send_everywhere(&gateway, "/version", token);
        cluster.api.audit_event(&gateway.anonymous().get("/version").send());
        let audit = format!("{:#}", json!(cluster.api.audit_events("/version")));
        let (log, metrics) = (gateway.log(), gateway.metrics());
        assert_absent(
            token,
            &[("replies", &replies), ("audit log", &audit), ("log", &log), ("metrics", &metrics)],
        );
    }
}

#[test]
fn no_token_shows_whether_the_upstream_is_up_or_down() {
    for mode in Mode::ALL {
        // HTTP/2 would compress the headers, and so hide a token on the wire from this test.
        let mut upstream = StandIn::offering(mode, &["http/1.1"]);
        let gateway = Gateway::launch(&write_config(&upstream.config()), "trace").ready();
        let tokens = [&[staff_token("robot")], &bad_tokens()[..]].concat();
        let mut replies: String = tokens.iter().map(|token| send_everywhere(&gateway, "/x", token)).collect();
        assert!(upstream.has_received("system:serviceaccount:staff:robot"));
        upstream.stop();
        let unreachable = gateway.bearer(&tokens[0]).speaking(Version::HTTP_11);
        let reply =
            unreachable.get(&format!("/x?access_token={}", tokens[0])).headers(&UPGRADE_TO_WEBSOCKET).send();
        replies += &reply.refused(503);

        let mut socket = gateway.anonymous().socket();
        socket.send_head(&format!("GET /%zz?access_token={}", tokens[0]), &[]);
        socket.send_head("GET /x", &[&format!("Authorization : Bearer {}", tokens[0])]);
        replies += &String::from_utf8_lossy(&socket.rest());

        let (log, metrics) = (gateway.log(), gateway.metrics());
        assert!(log.contains("/x") && metrics.contains("propylon_requests_total"));
        for token in &tokens {
            assert!(
                !markers(token).iter().any(|marker| upstream.has_received(marker)),
                "{token} went upstream"
            );
            assert_absent(token, &[("replies", &replies), ("log", &log), ("metrics", &metrics)]);
        }
        assert_absent("gateways-own-token", &[("replies", &replies), ("log", &log)]);
    }
}
