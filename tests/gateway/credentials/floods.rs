//! Many calls with one new token, and many bad tokens.

use crate::support::reviewer::Reviewer;
use crate::support::*;

/// Too slow to refill during a test.
fn limit(burst: u32) -> Value {
    json!({"failureLimit": {"perSecond": 0.01, "burst": burst}})
}

fn call_at_once(gateway: &Gateway, token: &str) -> Vec<u16> {
    let connections = [(); 4].map(|()| gateway.bearer(token));
    let pending: Vec<_> =
        connections.iter().cycle().take(1000).map(|client| client.get("/public").start()).collect();
    let mut statuses: Vec<_> = pending.into_iter().map(|pending| pending.reply().status).collect();
    statuses.sort_unstable();
    statuses.dedup();
    statuses
}

#[test]
fn a_thousand_calls_with_one_new_token_cause_one_review() {
    let reviewer = Reviewer::of_good_tokens();
    let gateway = reviewer.gateway(json!({}));
    assert_eq!(call_at_once(&gateway, "good"), [200]);
    assert_eq!(reviewer.asked(), ["good"]);
}

#[test]
fn bad_tokens_neither_flood_the_upstream_nor_displace_good_ones() {
    let reviewer = Reviewer::of_good_tokens();
    let gateway = reviewer.gateway(limit(10));
    gateway.bearer("good").get("/hello").send().ok();
    let connection = gateway.anonymous();
    for attempt in 0..500 {
        let reply = connection.get("/hello").header("authorization", &format!("Bearer bad-{attempt}")).send();
        reply.refused(if attempt < 10 { 401 } else { 429 });
        assert_eq!(reply.header("retry-after").is_some(), attempt >= 10);
    }
    gateway.bearer("good").get("/hello").send().ok();
    gateway.client(&staff_certificate()).get("/hello").send().ok();
    assert_eq!(reviewer.asked().len(), 1 + 10);
}

#[test]
fn a_client_looping_on_one_bad_token_does_not_keep_its_neighbours_out() {
    let reviewer = Reviewer::of_good_tokens();
    let gateway = reviewer.gateway(limit(20));
    assert_eq!(call_at_once(&gateway, "bad"), [401, 429]);
    assert!(reviewer.asked().len() < 20, "{} reviews", reviewer.asked().len());
    gateway.bearer("good").get("/hello").send().ok();
}

#[test]
fn the_limit_lifts_with_time() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"authentication": {"failureLimit": {"perSecond": 1, "burst": 2}}}));
    let guess = || gateway.bearer(&unique("bad")).get("/public").status();
    assert!((0..50).any(|_| guess() == 429));
    until("a failure is judged again", || guess() == 401);
    until("a new token is taken", || gateway.bearer(&staff_token("robot")).get("/api").status() == 200);
}

#[test]
#[ignore = "needs etcd"]
fn the_store_is_spared_too() {
    let (etcd, upstream) = (Etcd::start(), StandIn::start(Mode::Plain));
    let registry = Registry(&etcd, Encoding::Json);
    let [alice, bob] = ["alice", "bob"].map(|user| registry.sign_in(user, &["user:full"]));
    let store = json!({"etcd": {"urls": [etcd.endpoint.url()]}});
    let gateway = upstream.gateway(json!({"store": store, "authentication": limit(10)}));
    let reads = || {
        let metrics = etcd.endpoint.anonymous().get("/metrics").send().ok().text();
        let is_reads = |line: &&str| line.starts_with("grpc_server_started_total{grpc_method=\"Range\"");
        metrics.lines().find(is_reads).unwrap().rsplit(' ').next().unwrap().parse::<u64>().unwrap()
    };
    // The gateway's checks on the store's health count as reads too.
    const SLACK: u64 = 10;

    let before = reads();
    assert_eq!(call_at_once(&gateway, &alice), [200]);
    gateway.bearer(&bob).get("/public").send().ok();
    assert!(reads() - before <= 4 + SLACK, "{} reads", reads() - before);

    let (before, connection) = (reads(), gateway.anonymous());
    for attempt in 0..300 {
        let guess =
            connection.get("/public").header("authorization", &format!("Bearer sha256~{attempt:043}"));
        guess.send().refused(if attempt < 10 { 401 } else { 429 });
    }
    assert!(reads() - before <= 10 + SLACK, "{} reads", reads() - before);
    gateway.bearer(&alice).get("/public").send().ok();
}
