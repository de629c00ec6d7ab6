//! A tunnel opens only on the upstream's 101, and then loses nothing.

use std::io::{Read, Write};
use std::time::Duration;

use crate::support::*;

in_both_modes!(an_upgrade_that_the_api_server_refuses_leaves_no_way_in);

fn ask_upgrade(client: &Client, target: &str, protocol: &str) -> Socket {
    let mut socket = client.socket();
    socket.send_head(&format!("GET {target}"), &["Connection: Upgrade", &format!("Upgrade: {protocol}")]);
    socket
}

/// The client's end and the upstream's.
fn open(upstream: &StandIn, gateway: &Gateway, protocol: &str) -> (Socket, Socket) {
    let mut near = ask_upgrade(&gateway.client(&staff_certificate()), "/held", protocol);
    let far = upstream.held().switch_to(protocol);
    let reply = near.read_reply();
    assert_eq!((reply.status, reply.header("upgrade")), (101, Some(protocol)));
    (near, far)
}

fn an_upgrade_that_the_api_server_refuses_leaves_no_way_in(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let gateway = cluster.gateway(mode, json!({}));
    let target = format!("/api/v1/namespaces/{namespace}/pods/missing/exec?command=cat&stdout=true");
    for protocol in ["websocket", "SPDY/3.1"] {
        let mut socket = ask_upgrade(&gateway.client(&Credential::user(&user, &[])), &target, protocol);
        socket.read_reply().refused(404);
        socket
            .send_head("GET /api/v1/namespaces", &["X-Remote-User: root", "X-Remote-Group: system:masters"]);
        assert!(socket.read_reply().refused_by_gateway(403).contains(&user));
    }
}

#[test]
fn no_byte_is_relayed_before_the_101() {
    for mode in Mode::ALL {
        let upstream = StandIn::offering(mode, &["http/1.1"]);
        let gateway = upstream.gateway(json!({}));
        let client = gateway.client(&staff_certificate());
        let mut near = ask_upgrade(&client, "/held", "websocket");
        near.send("too early");
        let request = upstream.held();
        // By the end of a later request, the early bytes have had their chance.
        client.get("/later").send().ok();
        assert!(upstream.has_received("/later") && !upstream.has_received("too early"));

        let mut far = request.switch_to("websocket");
        assert_eq!(near.read_reply().status, 101);
        far.expect("too early");
    }
}

#[test]
fn a_refused_upgrade_is_an_ordinary_reply_and_what_follows_is_judged() {
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        let authorization = format!("Authorization: Bearer {}", staff_token("robot"));
        for status in [200, 400, 403, 426, 500] {
            let mut socket = gateway.anonymous().socket();
            socket.send_head("GET /held", &[&authorization, "Connection: Upgrade", "Upgrade: SPDY/3.1"]);
            socket.send_head("GET /smuggled", &["X-Remote-User: root"]);
            upstream.held().reply(status, &[("connection", "Upgrade"), ("upgrade", "SPDY/3.1")], "no");
            let reply = socket.read_reply();
            assert_eq!((reply.status, &reply.text()[..]), (status, "no"));
            assert!(socket.read_reply().refused(403).contains("system:anonymous"));
        }
        assert!(!upstream.has_received("smuggled"));
    }
}

#[test]
fn h2c_is_never_offered_upstream() {
    for mode in Mode::ALL {
        let upstream = StandIn::offering(mode, &["http/1.1"]);
        let gateway = upstream.gateway(json!({}));
        let client = gateway.client(&staff_certificate()).speaking(Version::HTTP_11);
        for protocols in
            [&["h2c"][..], &["H2C"], &["h2c, websocket"], &["websocket, h2c"], &["websocket", "h2c"]]
        {
            let request =
                client.get("/x").header("connection", "Upgrade, HTTP2-Settings").header("http2-settings", "");
            let offers: Vec<_> = protocols.iter().map(|protocol| ("upgrade", *protocol)).collect();
            request.headers(&offers).send().ok();
            let seen = upstream.only();
            assert!(!seen.values("upgrade").concat().to_lowercase().contains("h2c"), "{seen:?}");
            assert!(!seen.headers.contains_key("http2-settings"));
        }
    }
}

#[test]
fn a_101_that_was_not_asked_for_opens_nothing() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    for (asked, given) in [("h2c", "h2c"), ("websocket", "h2c"), ("websocket", "SPDY/3.1")] {
        let mut near = ask_upgrade(&gateway.client(&staff_certificate()), "/held", asked);
        let far = upstream.held().try_switch_to(given);
        near.read_reply().refused(502);
        // The upstream cannot switch at all on a request that offered nothing.
        assert_eq!(far.map(|mut far| far.rest()).unwrap_or_default(), b"");
    }
}

#[test]
fn an_upgrade_cannot_carry_a_body_upstream() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let request = gateway.client(&staff_certificate()).speaking(Version::HTTP_11).request(Method::POST, "/x");
    request.headers(&UPGRADE_TO_SPDY).body("early").send().refused(400);
    upstream.assert_untouched();
}

#[test]
fn each_direction_closes_on_its_own() {
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        for protocol in ["websocket", "SPDY/3.1"] {
            let (mut near, mut far) = open(&upstream, &gateway, protocol);
            near.send("question");
            near.close_write();
            assert_eq!(far.rest(), b"question");
            far.send("answer");
            far.close_write();
            assert_eq!(near.rest(), b"answer");
        }
    }
}

#[test]
fn the_last_byte_reaches_a_slow_reader_that_is_still_sending() {
    const LENGTH: usize = 8 << 20;
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({}));
    let (mut near, mut far) = open(&upstream, &gateway, "SPDY/3.1");
    let sender = std::thread::spawn(move || {
        far.send(pattern(LENGTH));
        far.close_write();
        far.rest();
    });

    let mut received = Vec::new();
    while Read::take(&mut near, 128 << 10).read_to_end(&mut received).unwrap() > 0 {
        // Closing a socket that holds such unread bytes would reset it, and lose what it has to send.
        near.write_all(b"ping").unwrap();
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(received == pattern(LENGTH), "got {} bytes", received.len());
    drop(near);
    sender.join().unwrap();
}
