//! OpenID Connect with a real provider and a real API server.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::provider::Provider;
use crate::support::*;

in_both_modes!(kubectl_is_the_user_who_signed_in);

fn gateway(cluster: &Cluster, mode: Mode, provider: &Provider) -> Gateway {
    let entry = json!({
        "issuer": {"url": provider.url, "audiences": ["kubernetes"], "certificateAuthority": pki().cluster.pem()},
        "claimMappings": {
            "username": {"claim": "email", "prefix": "sso:"},
            "groups": {"expression": "claims.groups.map(group, 'sso:' + group)"},
            "uid": {"claim": "sub"},
            "extra": [{"key": "example.com/team", "valueExpression": "claims.team"}],
        },
        "userValidationRules": [{"expression": "user.uid != 'root'", "message": "root may not sign in"}],
    });
    cluster.gateway(mode, json!({"authentication": {"jwt": [entry]}}))
}

fn kubectl_is_the_user_who_signed_in(mode: Mode) {
    let (cluster, provider) = (Cluster::shared(), Provider::start());
    let gateway = gateway(&cluster, mode, &provider);
    if mode == Mode::Impersonation {
        let extra = rule("impersonate", "authentication.k8s.io", "userextras/example.com/team");
        cluster.grant(GATEWAY_USER, "", &[extra]);
    }
    let kubectl = gateway.kubectl(&Credential::Token(provider.sign_in("jane", "kubernetes")));
    let expected = json!({
        "username": "sso:jane@example.com",
        "uid": "jane",
        "groups": ["sso:dev", "sso:ops", "system:authenticated"],
        "extra": {"example.com/team": ["storage"]},
    });
    assert_eq!(kubectl.whoami(""), expected);

    for (user, client, cause) in [
        ("jane", "wiki", "aud is not any of"),
        ("unverified", "kubernetes", "email_verified is not true"),
        ("root", "kubernetes", "root may not sign in"),
    ] {
        gateway.assert_unauthenticated(&gateway.bearer(&provider.sign_in(user, client)), cause);
    }
}

#[test]
#[ignore = "needs a control plane and Node.js"]
fn keys_rotate_under_load_and_no_request_fails() {
    const CLIENTS: usize = 4;
    let (cluster, provider) = (Cluster::shared(), Provider::start());
    let gateway = gateway(&cluster, Mode::FrontProxy, &provider);
    let sign_in = || provider.sign_in("jane", "kubernetes");
    let (first, unused) = (sign_in(), sign_in());
    let tokens = Mutex::new(vec![first.clone()]);
    let (answered, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let deadline = Instant::now() + Duration::from_secs(60);
    let load = || {
        let connection = gateway.anonymous();
        while !is_done.load(SeqCst) && Instant::now() < deadline {
            let all = tokens.lock().clone();
            for token in all.iter().rev() {
                let user = connection.whoami().header("authorization", &format!("Bearer {token}")).user();
                assert_eq!(user["username"], "sso:jane@example.com");
            }
            answered.fetch_add(1, SeqCst);
        }
    };
    let let_it_run = || {
        let target = answered.load(SeqCst) + 10 * CLIENTS;
        until("the clients have used every token", || answered.load(SeqCst) >= target);
    };
    std::thread::scope(|scope| {
        (0..CLIENTS).for_each(|_| drop(scope.spawn(load)));
        for _ in 0..2 {
            let_it_run();
            provider.rotate();
            let token = sign_in();
            assert_ne!(token.split('.').next(), first.split('.').next(), "the key has not changed");
            tokens.lock().push(token);
        }
        let_it_run();
        is_done.store(true, SeqCst);
    });

    provider.rotate();
    provider.retire_old_keys();
    gateway.bearer(&sign_in()).whoami().send().ok();
    for withdrawn in [first, unused] {
        gateway.assert_unauthenticated(&gateway.bearer(&withdrawn), "not signed by any known key");
    }
}
