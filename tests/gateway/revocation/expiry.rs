//! The end of a credential's life, and what an open stream does to a token's inactivity timeout.

use super::{assert_delivers, last_words, watch};
use crate::support::issuer::Issuer;
use crate::support::*;

on_both_stores!(an_open_stream_keeps_its_token_from_timing_out_but_not_from_expiring);

/// Long enough to open a few streams on a busy machine.
const LIFE: i64 = 6;

fn assert_open((near, far): &mut (Socket, Socket)) {
    near.send("still");
    far.expect("still");
}

fn assert_closed_by_policy((mut near, _far): (Socket, Socket)) {
    assert_eq!(near.rest()[2..4], 1008u16.to_be_bytes());
}

#[test]
fn expiry_ends_watches_and_ends_shells_only_if_configured() {
    let (upstream, issuer) = (StandIn::start(Mode::Plain), Issuer::start("ES256"));
    let [lenient, strict] = [false, true].map(|ends_all| {
        upstream.gateway(
            json!({"authentication": {"jwt": [issuer.entry()]}, "streams": {"endAllOnExpiry": ends_all}}),
        )
    });
    let certificate = pki().clients.issue(Subject { valid: -60..LIFE, ..Subject::user("alice", &["staff"]) });
    let credentials =
        [Credential::Certificate(certificate), Credential::Token(issuer.token(json!({"exp": now() + LIFE})))];
    let streams = credentials.each_ref().map(|credential| {
        let shell = |gateway: &Gateway| upstream.tunnel(&gateway.client(credential), "websocket");
        (upstream.watch(&lenient.client(credential)), shell(&lenient), shell(&strict))
    });
    for (((_feed, watch), mut spared, ended), credential) in streams.into_iter().zip(&credentials) {
        last_words(watch, 401);
        assert_closed_by_policy(ended);
        lenient.client(credential).get("/api").send().refused(401);
        assert_open(&mut spared);
    }
    assert_eq!(lenient.metric("propylon_revoked_streams_total", &[]), 2.0);
}

#[test]
fn a_shell_that_outlived_its_credential_can_still_be_revoked() {
    let (upstream, folder, key) = (StandIn::start(Mode::Plain), Folder::new("trust"), &keys()[1]);
    let (denied, key_file) =
        (folder.write("denied", ""), folder.write("sa.pub", std::fs::read(&key.public_file).unwrap()));
    let authentication =
        json!({"x509": {"denyListFile": denied}, "serviceAccounts": {"keyFiles": [key_file]}});
    let gateway = upstream.gateway(json!({"authentication": authentication}));
    let leaf = pki().clients.issue(Subject { valid: -60..LIFE, ..Subject::user("alice", &["staff"]) });
    // A service-account token is good for a minute past its time.
    let token = key.sign(&patched(account_claims("staff", "robot", "1"), json!({"exp": now() - 60 + LIFE})));
    let clients = [gateway.client(&Credential::Certificate(leaf.clone())), gateway.bearer(&token)];
    let mut shells = clients.each_ref().map(|client| upstream.tunnel(client, "websocket"));
    until("both have expired", || clients.iter().all(|client| client.get("/api").status() == 401));
    shells.iter_mut().for_each(assert_open);

    let [by_certificate, mut by_token] = shells;
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &leaf.chain[0]);
    folder.write("denied", digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    assert_closed_by_policy(by_certificate);
    assert_open(&mut by_token);
    folder.write("sa.pub", std::fs::read(&keys()[2].public_file).unwrap());
    assert_closed_by_policy(by_token);
}

fn an_open_stream_keeps_its_token_from_timing_out_but_not_from_expiring(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let ((namespace, user), registry) = (cluster.tenant(), Registry(&shelf, Encoding::Json));
    cluster.pod(&namespace, "web");
    let window = json!({"authentication": {"oauthTokens": {"inactivityTimeout": format!("{LIFE}s")}}});
    let (gateway, uid) =
        (cluster.gateway(Mode::FrontProxy, patched(shelf.patch(), window)), registry.user(&user));
    let busy = registry.token(&user, &uid, 0, json!({"inactivityTimeoutSeconds": LIFE}));
    let mut kept_alive = watch(&gateway.bearer(&busy.secret), &namespace);
    let idle = registry.token(&user, &uid, 0, json!({"inactivityTimeoutSeconds": LIFE}));
    let expiring = gateway.bearer(&registry.token(&user, &uid, 0, json!({"expiresIn": 2 * LIFE + 2})).secret);
    let exec = format!("/api/v1/namespaces/{namespace}/pods/web/exec?command=cat&stdin=true&stdout=true");
    let shell = expiring.websocket(&exec, &[("sec-websocket-protocol", "v5.channel.k8s.io")]).unwrap();

    last_words(watch(&expiring, &namespace), 401);
    assert_eq!(shell.ending().1, 1008);
    gateway.bearer(&idle.secret).whoami().send().refused(401);
    assert_delivers(&cluster, &namespace, &mut kept_alive);
}
