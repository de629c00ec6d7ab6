//! Issuers that fail, and keys that the gateway does not know.

use std::time::Instant;

use crate::support::issuer::Issuer;
use crate::support::json_server::Health;
use crate::support::*;

fn start(entries: &[Value]) -> (StandIn, Gateway) {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"authentication": {"jwt": entries}}));
    (upstream, gateway)
}

fn status(gateway: &Gateway, token: &str) -> u16 {
    gateway.bearer(token).get("/api").status()
}

fn with_unknown_key(issuer: &Issuer) -> String {
    issuer.key.sign_with_header(&json!({"alg": "ES256", "kid": unique("unknown")}), &issuer.claims(json!({})))
}

#[test]
fn the_last_good_keys_outlive_an_outage() {
    let mut issuer = Issuer::start("ES256");
    let (_upstream, gateway) = start(&[issuer.entry()]);
    let [before, during] = [(); 2].map(|()| issuer.token(json!({})));
    assert_eq!(status(&gateway, &before), 200);

    issuer.server.set_health(Health::Failing);
    issuer.replace_key();
    let newer = issuer.token(json!({}));
    gateway.bearer(&newer).get("/api").send().refused(503);
    assert_eq!([&before, &during].map(|token| status(&gateway, token)), [200, 200]);

    issuer.server.set_health(Health::Up);
    until("the new key is known", || status(&gateway, &newer) == 200);
    assert_eq!([&before, &during].map(|token| status(&gateway, token)), [401, 401]);
}

#[test]
fn dead_issuers_hold_back_neither_readiness_nor_the_others() {
    let [hanging, failing, closed, healthy] = [(); 4].map(|()| Issuer::start("ES256"));
    hanging.server.set_health(Health::Hanging);
    failing.server.set_health(Health::Failing);
    let port = Port::reserve();
    let nowhere = json!({"issuer": {"discoveryURL": format!("https://{}/discovery", port.address())}});
    let (_upstream, gateway) =
        start(&[hanging.entry(), failing.entry(), patched(closed.entry(), nowhere), healthy.entry()]);

    // More than an issuer may have in hand at once.
    let ask = |_| gateway.bearer(&hanging.token(json!({}))).get("/api").start();
    let waiting: Vec<_> = (0..40).map(ask).collect();
    assert_eq!(status(&gateway, &healthy.token(json!({}))), 200);
    for dead in [&failing, &closed] {
        gateway.bearer(&dead.token(json!({}))).get("/api").send().refused(503);
    }
    assert_eq!(gateway.admin.get("/readyz").status(), 200);

    failing.server.set_health(Health::Up);
    until("the issuer is back", || status(&gateway, &failing.token(json!({}))) == 200);
    waiting.into_iter().for_each(|pending| drop(pending.reply().refused(503)));
}

#[test]
fn keys_count_only_for_their_own_issuer_reached_over_trusted_tls() {
    let [honest, other, untrusted, misnamed] = [(); 4].map(|()| Issuer::start("ES256"));
    let (_upstream, gateway) = start(&[
        honest.entry(),
        other.entry(),
        patched(untrusted.entry(), json!({"issuer": {"certificateAuthority": pki().clients.pem()}})),
        patched(misnamed.entry(), json!({"issuer": {"discoveryURL": format!("{}/discovery", other.url())}})),
    ]);
    assert_eq!(status(&gateway, &other.token(json!({}))), 200);
    assert_eq!(status(&gateway, &other.token(json!({"iss": honest.url()}))), 401);
    assert_eq!(status(&gateway, &untrusted.token(json!({}))), 503);
    assert_eq!(status(&gateway, &other.token(json!({"iss": misnamed.url()}))), 503);
    gateway.wait_for_log("names the issuer");
}

#[test]
fn unknown_keys_cause_few_fetches_and_do_not_keep_a_new_key_out() {
    let mut issuer = Issuer::start("ES256");
    let started = Instant::now();
    let (_upstream, gateway) = start(&[issuer.entry()]);
    for _ in 0..100 {
        assert_eq!(status(&gateway, &with_unknown_key(&issuer)), 401);
    }
    // One at the start, a burst of three, and then one in two seconds.
    let (fetches, allowed) = (issuer.server.calls("/keys").len() as u64, 5 + started.elapsed().as_secs() / 2);
    assert!((2..=allowed).contains(&fetches), "{fetches} fetches");

    issuer.replace_key();
    let token = issuer.token(json!({}));
    until("the new key is known", || status(&gateway, &token) == 200);
}
