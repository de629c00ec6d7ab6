//! Nothing that streams is held back, cut short or timed out.

use std::io::Read;
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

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

/// These tests are of the plain relay, which passes on parts of events too.
fn on_each_protocol(test: impl Fn(&StandIn, &Client)) {
    for protocol in ["h2", "http/1.1"] {
        let upstream = StandIn::offering(Mode::FrontProxy, &[protocol]);
        let gateway = upstream.gateway(json!({"streams": {"resumeWatches": false}}));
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

/// The silence passes every timeout that can be configured. Set `PROPYLON_TEST_SILENCE` to a number of
/// further seconds to pass the fixed ones too.
#[test]
fn silent_streams_outlive_the_timeouts() {
    let (_upstream, gateway, client, opened) = with_time_to_spare("opening the streams", |seconds| {
        let (upstream, timeout) = (StandIn::start(Mode::FrontProxy), format!("{seconds}s"));
        let gateway = upstream.gateway(json!({
            "serving": {"handshakeTimeout": timeout, "idleTimeout": timeout, "keepAliveInterval": "1s"},
            "upstream": {"requestTimeout": timeout},
        }));
        let (client, started) = (gateway.client(&staff_certificate()), Instant::now());
        let open = || {
            let mut streams = Vec::new();
            for version in [Version::HTTP_11, Version::HTTP_2] {
                for target in [WATCH, LOG] {
                    let pending = client.speaking(version).get(target).start();
                    streams.push((upstream.held().stream(), pending.stream()));
                }
            }
            (streams, client.get(LOG).start(), upstream.held(), upstream.tunnel(&client, "websocket"))
        };
        // The timeouts rightly apply while a stream is being opened.
        match catch_unwind(AssertUnwindSafe(open)) {
            Ok(opened) => Some((upstream, gateway, client, opened)),
            Err(_) if started.elapsed().as_secs() >= seconds.unsigned_abs() => None,
            Err(failure) => resume_unwind(failure),
        }
    });
    let (mut streams, unanswered, late, (mut near, mut far)) = opened;

    // The timeouts are equal, so these two show that each has passed twice by the gateway's own clock.
    client.get("/held").send().refused(504);
    let mut mute = TcpStream::connect(gateway.address).unwrap();
    mute.set_read_timeout(Some(PATIENCE)).unwrap();
    mute.read_to_end(&mut Vec::new()).unwrap();
    if let Ok(seconds) = std::env::var("PROPYLON_TEST_SILENCE") {
        std::thread::sleep(Duration::from_secs(seconds.parse().unwrap()));
    }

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
