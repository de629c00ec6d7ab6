//! Rates, concurrency and open streams, and failed authentications by address.

use crate::support::*;

fn setup(flow_control: Value) -> (StandIn, Gateway, [Client; 2]) {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"flowControl": flow_control}));
    let clients = ["alice", "bob"].map(|name| gateway.client(&Credential::user(name, &["staff", name])));
    (upstream, gateway, clients)
}

/// So slow that no token comes back during a test.
fn rate(burst: u32) -> Value {
    json!({"perSecond": 0.001, "burst": burst})
}

#[test]
fn a_rate_is_shared_or_per_user_and_its_refusal_says_when_to_return() {
    for (per_user, bobs_status) in [(true, 200), (false, 429)] {
        let (upstream, _gateway, [alice, bob]) =
            setup(json!({"rules": [{"name": "all", "rate": rate(2), "perUser": per_user}]}));
        assert_eq!([(); 2].map(|()| alice.get("/x").status()), [200, 200]);
        let refusal = alice.get("/x").send();
        assert!(refusal.refused(429).contains("rate limit of the rule all"));
        assert!((900..=1000).contains(&refusal.header("retry-after").unwrap().parse().unwrap()));
        assert_eq!(upstream.take().len(), 2);
        assert_eq!(bob.get("/x").status(), bobs_status);
    }
}

#[test]
fn a_reload_forgets_neither_what_was_spent_nor_which_tokens_were_good() {
    let upstream = StandIn::start(Mode::Plain);
    let rules = json!([{"match": {"users": ["alice"]}, "rate": rate(1)}]);
    let mut gateway = upstream
        .gateway(json!({"flowControl": {"rules": rules}, "authentication": {"failureLimit": rate(1)}}));
    let clients = [gateway.client(&staff_certificate()), gateway.bearer(&staff_token("known"))];
    assert_eq!(clients.each_ref().map(|client| client.get("/x").status()), [200, 200]);
    gateway.process.signal(rustix::process::Signal::HUP);
    until("it has reloaded", || gateway.log().contains("reloaded the configuration"));
    assert_eq!(["a", "b"].map(|guess| gateway.bearer(guess).get("/x").status()), [401, 429]);
    assert_eq!(clients.map(|client| client.get("/x").status()), [429, 200]);
}

#[test]
fn asking_to_act_as_others_spends_the_callers_own_rate() {
    let (_upstream, _gateway, [alice, _]) = setup(json!({"rules": [{"rate": rate(2), "perUser": true}]}));
    assert_eq!(
        ["a", "b", "c"].map(|target| alice.get("/x").header("impersonate-user", target).status()),
        [403, 403, 429]
    );
}

#[test]
fn a_rule_limits_only_what_it_matches() {
    const MATCHED: &str = "/apis/apps/v1/namespaces/team-a/deployments";
    for (selector, spared) in [
        (json!({"users": ["alice"]}), None),
        (json!({"groups": ["ali*"]}), None),
        (json!({"verbs": ["list"]}), Some("/apis/apps/v1/namespaces/team-a/deployments/one")),
        (json!({"apiGroups": ["apps"]}), Some("/api/v1/pods")),
        (
            json!({"resources": ["deployments"]}),
            Some("/apis/apps/v1/namespaces/team-a/deployments/one/scale"),
        ),
        (json!({"namespaces": ["team-*"]}), Some("/apis/apps/v1/namespaces/other/deployments")),
        (json!({"streams": false}), Some("/api/v1/pods?watch=1")),
    ] {
        let (_upstream, _gateway, [alice, bob]) =
            setup(json!({"rules": [{"match": selector, "rate": rate(1)}]}));
        let other = spared.map_or_else(|| bob.get(MATCHED), |target| alice.get(target));
        assert_eq!(
            [alice.get(MATCHED), alice.get(MATCHED), other].map(Request::status),
            [200, 429, 200],
            "{selector}"
        );
    }
}

#[test]
fn a_place_is_held_until_the_last_byte_and_watches_take_none() {
    let (upstream, _gateway, [alice, bob]) = setup(json!({"rules": [{"concurrency": 1, "perUser": true}]}));
    let _watch = upstream.watch(&alice);
    let pending = alice.get("/held").start();
    let feed = upstream.held().stream();
    let reply = pending.stream();
    assert!(alice.get("/x").send().refused(429).contains("concurrency limit"));
    alice.speaking(Version::HTTP_11).get("/api/v1/pods").headers(&UPGRADE_TO_WEBSOCKET).send().refused(429);
    bob.get("/x").send().ok();
    drop(feed);
    reply.rest().unwrap();
    until("the place is free", || alice.get("/x").status() == 200);
}

#[test]
fn watches_and_tunnels_count_towards_a_users_open_streams() {
    let (upstream, _gateway, [alice, bob]) = setup(json!({"maxStreamsPerUser": 2}));
    let (_watch, tunnel) = (upstream.watch(&alice), upstream.tunnel(&alice, "websocket"));
    let another = |client: &Client| client.get("/api/v1/pods?watch=1").send();
    assert!(another(&alice).refused(429).contains("flowControl.maxStreamsPerUser"));
    another(&bob).ok();
    alice.get("/api/v1/pods").send().ok();
    drop(tunnel);
    until("the tunnel's place is free", || another(&alice).status == 200);
}

#[test]
fn failures_are_limited_by_address_but_a_known_credential_never_is() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(
        json!({"authentication": {"failureLimit": rate(3)}, "serving": {"trustedProxies": ["127.0.0.1"]}}),
    );
    let from = |address, client: &Client| client.get("/x").header("x-forwarded-for", address).status();
    let known = gateway.bearer(&staff_token("known"));
    assert_eq!(from("192.0.2.1", &known), 200);
    assert_eq!(
        ["a", "b", "c", "d"].map(|guess| from("192.0.2.1", &gateway.bearer(guess))),
        [401, 401, 401, 429]
    );
    assert_eq!(
        [&known, &gateway.client(&staff_certificate())].map(|client| from("192.0.2.1", client)),
        [200, 200]
    );
    // The token was never checked, and may be narrower than the certificate.
    let with_both = gateway.client(&staff_certificate()).get("/x").header("authorization", "Bearer f");
    assert_eq!(with_both.header("x-forwarded-for", "192.0.2.1").status(), 429);
    assert_eq!(from("192.0.2.2", &gateway.bearer("e")), 401);

    // Looping on one bad token is limited too, but shuts no neighbour's new token out.
    assert_eq!([(); 4].map(|()| from("192.0.2.3", &gateway.bearer("expired"))), [401, 401, 401, 429]);
    assert_eq!(from("192.0.2.3", &gateway.bearer(&staff_token("new"))), 200);
}
