//! Ordinary requests and replies pass whole, over pooled connections.

use std::collections::HashSet;

use crate::support::*;

#[test]
fn bodies_pass_between_any_two_protocols() {
    let body = pattern(5 << 20);
    for (protocol, upstream_version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let upstream = StandIn::offering(Mode::FrontProxy, &[protocol]);
        let gateway = upstream.gateway(json!({}));
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let request = gateway.client(&staff_certificate()).speaking(version).request(Method::PUT, "/x");
            let reply = request.body(body.clone()).send().ok();
            assert!(reply.body == body, "got {} bytes", reply.body.len());
            let seen = upstream.only();
            assert_eq!(seen.version, upstream_version);
            assert_eq!(seen.values("audit-id"), [reply.header("audit-id").unwrap()]);
        }
    }
}

#[test]
fn redirects_and_errors_come_back_as_they_are() {
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        for status in [302, 307, 404, 409, 429, 500] {
            let pending = gateway.client(&staff_certificate()).get("/held").start();
            let headers =
                [("location", "/elsewhere"), ("warning", "299 - \"a\""), ("warning", "299 - \"b\"")];
            upstream.held().reply(status, &headers, "as it is");
            let reply = pending.reply();
            assert_eq!((reply.status, &reply.text()[..]), (status, "as it is"));
            assert_eq!(reply.header("location"), Some("/elsewhere"));
            assert_eq!(reply.headers.get_all("warning").iter().count(), 2);
            upstream.only();
        }
    }
}

#[test]
fn a_replys_hop_by_hop_headers_stay_behind() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let pending = gateway.client(&staff_certificate()).speaking(Version::HTTP_11).get("/held").start();
    upstream.held().reply(
        200,
        &[("connection", "X-Hop"), ("x-hop", "1"), ("keep-alive", "max=1"), ("x-end", "1")],
        "",
    );
    let reply = pending.reply();
    assert_eq!(["x-hop", "keep-alive", "x-end"].map(|name| reply.header(name)), [None, None, Some("1")]);
}

#[test]
fn callers_share_a_connection_and_keep_their_own_names() {
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        let mut connections = HashSet::new();
        for number in 0..20 {
            let name = format!("user-{number}");
            gateway.client(&Credential::user(&name, &["staff"])).get("/x").send().ok();
            let seen = upstream.only();
            assert_eq!(seen.identity("user"), [name]);
            connections.insert(seen.peer_port);
        }
        assert!(connections.len() <= 4, "{} connections", connections.len());
    }
}

/// Opens four connections' worth of streams, `burst` at a time, and needs all to be served at once.
fn overfill_a_connection(burst: u32) {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({}));
    let client = gateway.client(&staff_certificate());
    for target in ["/api/v1/namespaces/held/pods?watch=true", "/held"] {
        let (mut pending, mut held) = (Vec::new(), Vec::new());
        for _ in 0..4 * StandIn::MAX_STREAMS / burst {
            pending.extend((0..burst).map(|_| client.get(target).start()));
            held.extend((0..burst).map(|_| upstream.held()));
        }
        let connections: HashSet<_> = held.iter().map(|request| request.seen.peer_port).collect();
        assert!((4..=16).contains(&connections.len()), "{} connections", connections.len());
        client.get("/x").send().ok();

        for request in held {
            request.reply(200, &[], "done");
        }
        for request in pending {
            assert_eq!(request.reply().text(), "done");
        }
    }
}

#[test]
fn streams_past_a_connections_limit_open_further_ones() {
    overfill_a_connection(1);
}

#[test]
fn a_burst_that_precedes_the_upstreams_settings_is_not_queued() {
    overfill_a_connection(4 * StandIn::MAX_STREAMS);
}
