//! Nothing that streams is held back, cut short or timed out.

use std::time::Duration;

use crate::support::*;

in_both_modes!(a_real_watchs_head_arrives_before_any_event);

const WATCH: &str = "/api/v1/namespaces/held/pods?watch=true";
const LOG: &str = "/api/v1/namespaces/held/pods/p/log?follow=true";

fn a_real_watchs_head_arrives_before_any_event(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let (namespace, user) = cluster.tenant();
        let client = gateway.client(&Credential::user(&user, &[])).speaking(version);
        let events = client.get(&format!("/api/v1/namespaces/{namespace}/configmaps?watch=true")).start();
        let mut events = events.stream();
        cluster.config_map(&namespace, "late");
        let event: Value = serde_json::from_str(&events.line()).unwrap();
        assert_eq!(event["object"]["metadata"]["name"], "late");
    }
}

fn on_each_protocol(test: impl Fn(&StandIn, &Client)) {
    for protocol in ["h2", "http/1.1"] {
        let upstream = StandIn::offering(Mode::FrontProxy, &[protocol]);
        let gateway = upstream.gateway(json!({}));
        for version in [Version::HTTP_11, Version::HTTP_2] {
            eprintln!("the client speaks {version:?}");
            test(&upstream, &gateway.client(&staff_certificate()).speaking(version));
        }
    }
}

fn assert_nothing_is_held_back(upstream: &StandIn, client: &Client, target: &str) {
    let pending = client.get(target).header("accept-encoding", "gzip").start();
    let feed = upstream.held().stream();
    let mut body = pending.stream();
    for piece in ["{}\n", "half a li", "n", "e\n"] {
        feed.send(piece);
        body.expect(piece);
    }
    drop(feed);
    assert_eq!(body.rest().unwrap(), b"");
}

#[test]
fn the_head_and_each_piece_arrive_at_once() {
    on_each_protocol(|upstream, client| {
        for target in
            [WATCH, LOG, "/api/v1/watch/namespaces/held/pods", "/api/v1/namespaces/held/pods/p/proxy/"]
        {
            assert_nothing_is_held_back(upstream, client, target);
        }
    });
}

#[test]
fn any_reply_of_a_plain_upstream_may_be_a_stream() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    assert_nothing_is_held_back(&upstream, &gateway.client(&staff_certificate()), "/held");
}

#[test]
fn an_admitted_upload_is_not_buffered() {
    on_each_protocol(|upstream, client| {
        let (feed, pending) =
            client.request(Method::POST, "/api/v1/namespaces/held/configmaps").start_upload();
        feed.send("{");
        let mut request = upstream.held();
        request.body.expect("{");
        feed.send("}");
        request.body.expect("}");
        drop(feed);
        request.reply(201, &[], "");
        assert_eq!(pending.reply().status, 201);
    });
}

#[test]
fn a_broken_stream_is_not_a_clean_end() {
    on_each_protocol(|upstream, client| {
        let pending = client.get(WATCH).start();
        let feed = upstream.held().stream();
        let mut body = pending.stream();
        feed.send("{");
        body.expect("{");
        feed.break_off();
        body.rest().unwrap_err();
    });
}

#[test]
fn a_client_that_leaves_ends_the_upstreams_stream() {
    on_each_protocol(|upstream, client| {
        let pending = client.get(WATCH).start();
        let feed = upstream.held().stream();
        drop(pending.stream());
        until("the upstream's stream ends", || feed.is_abandoned());
    });
}

/// The default silence passes every timeout that can be configured. Set `PROPYLON_TEST_SILENCE` to
/// a number of seconds to pass the fixed ones too.
#[test]
fn silent_streams_outlive_the_timeouts() {
    let seconds = std::env::var("PROPYLON_TEST_SILENCE").map_or(5, |seconds| seconds.parse().unwrap());
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({
        "serving": {"handshakeTimeout": "2s", "idleTimeout": "2s", "keepAliveInterval": "1s"},
        "upstream": {"requestTimeout": "1s"},
    }));
    let client = gateway.client(&staff_certificate());
    let mut streams = Vec::new();
    for version in [Version::HTTP_11, Version::HTTP_2] {
        for target in [WATCH, LOG] {
            let pending = client.speaking(version).get(target).start();
            streams.push((upstream.held().stream(), pending.stream()));
        }
    }
    let (unanswered, late) = (client.get(LOG).start(), upstream.held());
    let mut near = client.socket();
    near.send_head("GET /held", &["Connection: Upgrade", "Upgrade: websocket"]);
    let mut far = upstream.held().switch_to("websocket");
    assert_eq!(near.read_reply().status, 101);
    let (short, _never_answered) = (client.get("/held").start(), upstream.held());

    std::thread::sleep(Duration::from_secs(seconds));

    short.reply().refused(504);
    for (feed, body) in &mut streams {
        feed.send("still here");
        body.expect("still here");
    }
    late.reply(200, &[], "at last");
    assert_eq!(unanswered.reply().text(), "at last");
    near.send("up");
    far.expect("up");
    // A whole frame, which the gateway's keep-alive frames precede.
    let frame = b"\x82\x04down";
    far.send(frame);
    far.close_write();
    let received = near.rest();
    assert!(received.windows(frame.len()).any(|bytes| bytes == frame), "{}", received.escape_ascii());
}
