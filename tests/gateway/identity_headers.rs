//! A client can neither add to the identity that goes upstream nor take from it.

use crate::support::*;

in_both_modes!(the_api_server_believes_no_forged_header, the_api_server_sees_the_caller_despite_connection);

const OURS: &str = "X-Remote-User, x-remote-group, X-REMOTE-UID, Impersonate-User, impersonate-group, \
                    Impersonate-Uid, Authorization, Audit-ID, X-Forwarded-For";

fn the_api_server_believes_no_forged_header(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let forged = [
        ("x-remote-user", "forged"),
        ("x-remote-uid", "forged"),
        ("x-remote-group", "forged"),
        ("x-remote-extra-key", "forged"),
        ("x-custom-user", "forged"),
        ("x-custom-uid", "forged"),
        ("x-custom-group", "forged"),
        ("x-custom-extra-key", "forged"),
    ];
    let proxy = cluster.api.client(&Credential::Certificate(pki().front_proxy_client.clone()));
    assert_eq!(proxy.whoami().headers(&forged[4..]).user()["username"], "forged");

    for version in [Version::HTTP_11, Version::HTTP_2] {
        let client = gateway.client(&Credential::user("alice", &["dev"])).speaking(version);
        assert_eq!(client.whoami().headers(&forged).user(), client.whoami().user());
        let reply = gateway.anonymous().speaking(version).get("/version").headers(&forged).send().ok();
        assert_eq!(cluster.api.audit_event(&reply)["user"]["username"], "system:anonymous");
    }
}

fn the_api_server_sees_the_caller_despite_connection(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let client = gateway.client(&Credential::user("alice", &["dev"])).speaking(Version::HTTP_11);
    let expected = client.whoami().user();
    assert_eq!(expected["username"], "alice");
    for upgrade in [&[][..], &UPGRADE_TO_SPDY] {
        let reply = client.get("/version").headers(upgrade).header("connection", OURS).send().ok();
        let event = cluster.api.audit_event(&reply);
        assert_eq!(event.get("impersonatedUser").unwrap_or(&event["user"]), &expected);
    }
}

#[test]
fn no_spelling_of_an_identity_header_survives() {
    let names = [
        "X-Remote-User",
        "x-remote-user",
        "X-REMOTE-GROUP",
        "X-Remote-Uid",
        "X-Remote-Extra-Scopes",
        "X_Remote_User",
        "X-Remote_Group",
        "x_remote_extra_key",
        "Impersonate_User",
        "IMPERSONATE_GROUP",
        "Impersonate_Extra_key",
        "X-Forwarded-User",
        "X-Forwarded-For",
        "X-Real-Ip",
        "Audit-ID",
        "X-Tenant",
        "x_TENANT",
        "X-Claim-Role",
        "Proxy-Authorization",
    ];
    let lines = names.map(|name| format!("{name}: forged"));
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({"upstream": {"stripHeaders": ["X-Tenant", "X-Claim-*"]}}));
        for client in [gateway.client(&staff_certificate()), gateway.anonymous()] {
            for other in
                [&["X-Other: kept"][..], &["X-Other: kept", "Connection: Upgrade", "Upgrade: websocket"]]
            {
                let mut socket = client.socket();
                socket.send_head("GET /public", &[other, &lines.each_ref().map(String::as_str)].concat());
                socket.read_reply().ok();
                let seen = upstream.only();
                assert!(!format!("{seen:?}").contains("forged"), "{seen:#?}");
                assert_eq!(seen.values("x-other"), ["kept"]);
            }
            client.get("/public").headers(&names.map(|name| (name, "forged"))).send().ok();
            let seen = upstream.only();
            assert!(!format!("{seen:?}").contains("forged"), "{seen:#?}");
        }
    }
}

#[test]
fn configured_header_names_are_sent_and_stripped() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let names = json!({"usernameHeader": "Who", "uidHeader": "Id", "groupHeader": "Team", "extraHeaderPrefix": "More-"});
    let gateway = upstream.gateway(json!({"upstream": {"requestHeader": names}}));
    let forged = ["who", "id", "team", "more-key", "more_key"].map(|name| (name, "forged"));
    gateway.client(&staff_certificate()).get("/x").headers(&forged).send().ok();
    let seen = upstream.only();
    assert!(!format!("{seen:?}").contains("forged"), "{seen:#?}");
    assert_eq!(seen.values("who"), ["alice"]);
    assert_eq!(seen.values("team"), ["staff", "system:authenticated"]);
}

#[test]
fn no_identity_travels_in_trailers() {
    let upstream = StandIn::offering(Mode::FrontProxy, &["http/1.1"]);
    let gateway = upstream.gateway(json!({}));
    let mut socket = gateway.client(&staff_certificate()).socket();
    socket.send_head("POST /x", &["Transfer-Encoding: chunked", "Trailer: X-Remote-Group", "TE: trailers"]);
    socket.send("4\r\nbody\r\n0\r\nX-Remote-Group: forged\r\n\r\n");
    assert_eq!(socket.read_reply().ok().text(), "body");
    assert!(upstream.has_received("body") && !upstream.has_received("forged"));
}

#[test]
fn naming_our_headers_in_connection_does_not_remove_them() {
    for mode in Mode::ALL {
        for protocol in ["h2", "http/1.1"] {
            let upstream = StandIn::offering(mode, &[protocol, "http/1.1"]);
            let gateway = upstream.gateway(json!({}));
            let client = gateway.bearer(&staff_token("robot")).speaking(Version::HTTP_11);
            let certified = gateway.client(&staff_certificate()).speaking(Version::HTTP_11);
            for upgrade in [&[][..], &UPGRADE_TO_WEBSOCKET, &UPGRADE_TO_SPDY] {
                // The token is in `Authorization`, so its caller cannot name that header too.
                for (client, named) in
                    [(&certified, OURS.to_owned()), (&client, OURS.replace("Authorization,", ""))]
                {
                    client.get("/x").headers(upgrade).send().ok();
                    let mut expected = upstream.only();
                    assert_eq!(expected.identity("user").len(), 1);

                    let hop = [("connection", &named[..]), ("connection", "X-Hop"), ("x-hop", "1")];
                    client.get("/x").headers(upgrade).headers(&hop).send().ok();
                    let seen = upstream.only();
                    expected.headers.insert("audit-id", seen.headers["audit-id"].clone());
                    assert_eq!(seen.headers, expected.headers);
                }
            }
        }
    }
}
