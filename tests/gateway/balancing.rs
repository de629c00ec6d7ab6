//! Several upstreams: requests spread by load, and move on where that is safe.

use std::collections::HashSet;

use crate::support::*;

const MODE: Mode = Mode::Impersonation;

fn fleet<const N: usize>() -> ([StandIn; N], Gateway) {
    let servers = [(); N].map(|()| StandIn::start(MODE));
    let urls: Vec<_> = servers.iter().map(|server| server.endpoint().url()).collect();
    let gateway = servers[0].gateway(json!({"upstream": {"servers": urls}}));
    wait_for_healthy(&gateway, N);
    (servers, gateway)
}

#[track_caller]
pub fn wait_for_healthy(gateway: &Gateway, servers: usize) {
    until("that many servers are healthy", || {
        gateway.metric("propylon_upstream_healthy", &[]) == servers as f64
    });
}

#[test]
fn one_connection_spreads_over_all_servers_and_a_restarted_one_regains_its_share() {
    let (mut servers, gateway) = fleet::<3>();
    let client = gateway.client(&staff_certificate());
    let shares = |servers: &[StandIn; 3]| {
        (0..90).for_each(|_| drop(client.post("/x", &json!({})).send().ok()));
        servers.each_ref().map(|server| server.take().len())
    };
    let is_even =
        |shares: &[usize]| shares.iter().all(|share| *share >= 15) && shares.iter().sum::<usize>() == 90;
    let before = shares(&servers);
    assert!(is_even(&before), "{before:?}");

    servers[1].stop();
    wait_for_healthy(&gateway, 2);
    let [first, stopped, third] = shares(&servers);
    assert!(is_even(&[first, third]) && stopped == 0);

    servers[1].listen();
    wait_for_healthy(&gateway, 3);
    let after = shares(&servers);
    assert!(is_even(&after), "{after:?}");
}

#[test]
fn a_busy_server_is_passed_over() {
    let ([busy, mut idle], gateway) = fleet::<2>();
    let client = gateway.client(&staff_certificate());
    idle.stop();
    wait_for_healthy(&gateway, 1);
    let _slow = [(); 4].map(|()| (client.get("/held").start(), busy.held()));
    idle.listen();
    wait_for_healthy(&gateway, 2);

    (0..20).for_each(|_| drop(client.get("/x").send().ok()));
    assert_eq!((busy.take().len(), idle.take().len()), (4, 20));
}

#[test]
fn a_write_moves_on_whole_from_a_server_that_is_gone() {
    let ([mut gone, _left], gateway) = fleet::<2>();
    let client = gateway.client(&staff_certificate());
    let body = pattern(300_000);
    gone.stop();
    for _ in 0..4 {
        assert!(client.request(Method::POST, "/x").body(body.clone()).send().ok().body == body);
    }
}

#[test]
fn a_read_that_gets_no_reply_or_half_of_a_small_one_is_sent_again() {
    let ([upstream], gateway) = fleet::<1>();
    let pending = gateway.client(&staff_certificate()).get("/held").start();
    drop(upstream.held());
    let half = upstream.held().stream();
    half.send("hal");
    half.break_off();
    upstream.held().reply(200, &[], "whole");
    assert_eq!(pending.reply().ok().text(), "whole");
    assert_eq!(gateway.metric("propylon_upstream_retries_total", &[("cause", "no_reply")]), 2.0);
}

#[test]
fn a_write_is_sent_again_only_if_the_server_says_that_it_is_shutting_down() {
    let ([upstream], gateway) = fleet::<1>();
    let pending = gateway.client(&staff_certificate()).post("/held", &json!({"n": 1})).start();
    upstream.held().reply(503, &[("retry-after", "1")], r#"{"message": "apiserver is shutting down"}"#);
    let mut again = upstream.held();
    again.body.expect(r#"{"n":1}"#);
    again.reply(503, &[("retry-after", "1")], r#"{"message": "etcd is slow"}"#);
    assert!(pending.reply().text().contains("etcd is slow"));
    assert_eq!(upstream.take().len(), 2);
}

#[test]
fn when_the_upstream_dies_streams_end_and_a_cut_list_is_an_error() {
    for protocol in ["h2", "http/1.1"] {
        for version in [Version::HTTP_2, Version::HTTP_11] {
            let mut upstream = StandIn::offering(MODE, &[protocol]);
            let gateway = upstream.gateway(json!({"streams": {"resumeWatches": false}}));
            let client = gateway.client(&staff_certificate()).speaking(version);
            let start = "x".repeat(100_000);
            let open = ["/api/v1/held", "/api/v1/held?watch=1"].map(|target| {
                let pending = client.get(target).start();
                let feed = upstream.held().stream();
                feed.send(&start);
                let mut reply = pending.stream();
                reply.expect(&start);
                (feed, reply)
            });
            upstream.stop();
            for (_feed, reply) in open {
                assert!(reply.rest().is_err(), "{protocol} to {version:?}");
            }
        }
    }
}

/// The harness gives up after 45 s, which is the promise.
#[test]
fn connections_that_go_silent_are_dropped() {
    let setups = ["h2", "http/1.1"].map(|preferred| {
        let upstream = StandIn::offering(MODE, &[preferred, "http/1.1"]);
        let relay = Relay::to(upstream.endpoint());
        let gateway = upstream.gateway(
            json!({"upstream": {"servers": [relay.endpoint.url()]}, "streams": {"resumeWatches": false}}),
        );
        let client = gateway.client(&staff_certificate());
        let pending = client.get("/api/v1/held?watch=1").start();
        let feed = upstream.held().stream();
        let tunnel = upstream.tunnel(&client, "SPDY/3.1");
        (pending.stream(), tunnel, relay, (feed, gateway, upstream))
    });
    setups.iter().for_each(|(_, _, relay, _)| relay.silence(true));
    let ends = setups.map(|(watch, (mut near, far), relay, rest)| {
        std::thread::spawn(move || {
            let _alive = (far, relay, rest);
            near.rest();
            watch.rest().is_err()
        })
    });
    assert_eq!(ends.map(|end| end.join().unwrap()), [true, true]);
}

#[test]
fn anonymous_callers_short_requests_and_streams_each_have_their_own_connections() {
    let ([upstream], gateway) = fleet::<1>();
    let client = gateway.client(&staff_certificate());
    let ports = |client: &Client, target| -> HashSet<u16> {
        (0..5).for_each(|_| drop(client.get(target).send().ok()));
        upstream.take().iter().map(|seen| seen.peer_port).collect()
    };
    let (short, streams) = (ports(&client, "/public"), ports(&client, "/api/v1/pods?watch=1"));
    let anonymous = ports(&gateway.anonymous(), "/public");
    assert!(short.is_disjoint(&streams) && short.is_disjoint(&anonymous) && streams.is_disjoint(&anonymous));
    assert_eq!(ports(&client, "/public"), short);
}
