//! Streams have limits and timeouts of their own, and never get in the way of other requests.

use std::io::Write;

use crate::support::*;

const WATCH: &str = "/api/v1/held?watch=1";

fn setup(patch: Value) -> (StandIn, Gateway, Client) {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(patch);
    let client = gateway.client(&staff_certificate());
    (upstream, gateway, client)
}

#[test]
fn a_short_request_times_out_and_a_stream_that_began_earlier_does_not() {
    let (upstream, _gateway, client) = setup(json!({"upstream": {"requestTimeout": "500ms"}}));
    let (feed, mut watch) = upstream.watch(&client);
    let slow = client.get("/held").start();
    let _unanswered = upstream.held();
    assert!(slow.reply().refused(504).contains("upstream.requestTimeout"));
    feed.send("{}\n");
    watch.expect("{}\n");
}

#[test]
fn an_idle_timeout_ends_a_watch_cleanly_and_aborts_the_rest() {
    let (upstream, _gateway, client) = setup(json!({"streams": {"idleTimeout": "1s"}}));
    let (_feed, watch) = upstream.watch(&client);
    let log = client.get("/api/v1/namespaces/a/pods/held/log").start();
    let _lines = upstream.held().stream();
    let (mut near, _far) = upstream.tunnel(&client, "SPDY/3.1");
    assert_eq!(watch.rest().unwrap(), b"");
    assert!(log.stream().rest().is_err());
    near.rest();
}

#[test]
fn a_reply_that_nobody_reads_is_cut() {
    for version in [Version::HTTP_2, Version::HTTP_11] {
        for (target, patch) in [
            ("/held", json!({"upstream": {"requestTimeout": "1s"}})),
            (WATCH, json!({"streams": {"idleTimeout": "1s"}})),
        ] {
            let (upstream, _gateway, client) = setup(patch);
            let pending = client.speaking(version).get(target).start();
            let feed = upstream.held().stream();
            (0..32).for_each(|_| feed.send(&"x".repeat(1 << 20)));
            let unread = pending.stream();
            until("the upstream is let go", || feed.is_abandoned());
            assert!(unread.rest().is_err(), "{version:?} {target}");
        }
    }
}

#[test]
fn many_watches_stalled_readers_and_a_blocked_upload_hold_up_nobody() {
    let (upstream, gateway, client) = setup(json!({}));
    let count = size("PROPYLON_TEST_WATCHES", 2000);
    let holders = [(); 16].map(|()| gateway.client(&staff_certificate()));
    let mut watches: Vec<_> =
        (0..count).map(|index| upstream.watch(&holders[index % holders.len()])).collect();
    assert_eq!(gateway.metric("propylon_open_streams", &[("kind", "watch")]), count as f64);
    let before = gateway.process.resident_mib();

    // Each on a client connection of its own. Short lines also spend h2's allowance for small frames.
    let stalled = [(80, 40_000), (1 << 20, 48), (1 << 20, 48), (1 << 20, 48)].map(|(length, lines)| {
        let (feed, unread) = upstream.watch(&gateway.client(&staff_certificate()));
        let event = format!("{{\"x\":\"{}\"}}\n", "x".repeat(length - 9));
        (0..lines).for_each(|_| feed.send(&event));
        (feed, unread, length * lines)
    });
    let (upload, _pending) =
        gateway.client(&staff_certificate()).request(Method::POST, "/api/v1/held/x/proxy").start_upload();
    (0..48).for_each(|_| upload.send(&"x".repeat(1 << 20)));
    let _unread = upstream.held();

    watches.push(upstream.watch(&client));
    for (feed, watch) in &mut watches {
        feed.send("{}\n");
        watch.expect("{}\n");
    }
    (0..200).for_each(|_| drop(client.post("/x", &json!({})).send().ok()));
    let growth = gateway.process.resident_mib() - before;
    assert!(growth < 48, "{growth} MiB more, with some 200 MiB on offer");

    let [(feed, unread, length), ..] = stalled;
    drop(feed);
    assert_eq!(unread.rest().unwrap().len(), length);
}

#[test]
fn a_close_on_either_side_reaches_the_other_and_descriptors_return_to_baseline() {
    let (upstream, gateway, client) = setup(json!({"serving": {"threads": 1}}));
    // The worker keeps one connection of its own, for its reviews of the streams.
    let baseline = gateway.process.descriptors() + 1;
    let count = size("PROPYLON_TEST_TUNNELS", 300);
    for index in 0..count {
        let (near, far) = upstream.tunnel(&client, "websocket");
        let (mut closing, mut other) = if index % 2 == 0 { (near, far) } else { (far, near) };
        closing.write_all(b"bye").unwrap();
        closing.flush().unwrap();
        drop(closing);
        other.expect("bye");
        other.rest();
    }
    until("the descriptors are closed", || gateway.process.descriptors() <= baseline);
    assert_eq!(gateway.metric("propylon_open_streams", &[]), 0.0);
    eprintln!("{count} tunnels, {baseline} descriptors before and {} after", gateway.process.descriptors());
}
