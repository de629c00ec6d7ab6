//! Tokens that only the upstream knows.

use crate::support::issuer::Issuer;
use crate::support::json_server::Health;
use crate::support::reviewer::Reviewer;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_bootstrap_token_works_until_its_secret_is_deleted() {
    const TOKEN: &str = "abc123.0123456789abcdef";
    const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
    let cluster = Cluster::start(&["--enable-bootstrap-token-auth"]);
    let (id, secret) = TOKEN.split_once('.').unwrap();
    let object = json!({
        "metadata": {"name": format!("bootstrap-token-{id}")},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"},
    });
    cluster.create(SECRETS, &object);
    until("the API server knows the token", || cluster.api.bearer(TOKEN).whoami().status() == 201);
    let expected = cluster.api.bearer(TOKEN).whoami().user();
    assert_eq!(expected["username"], "system:bootstrap:abc123");

    let reviewing = json!({"authentication": {"tokenReview": {}, "reviewInterval": "1s"}});
    let gateways =
        [Mode::FrontProxy, Mode::Impersonation].map(|mode| cluster.gateway(mode, reviewing.clone()));
    for gateway in &gateways {
        assert_eq!(gateway.kubectl(&Credential::Token(TOKEN.to_owned())).whoami(""), expected);
        gateway.assert_unauthenticated(&gateway.bearer("abc123.ffffffffffffffff"), "the upstream refused");
    }
    let without = cluster.gateway(Mode::FrontProxy, json!({}));
    without.assert_unauthenticated(&without.bearer(TOKEN), "no authenticator knows");

    cluster.delete(&format!("{SECRETS}/bootstrap-token-{id}"));
    until("the token is refused", || gateways[0].bearer(TOKEN).whoami().status() == 401);
}

#[test]
fn only_a_clear_yes_with_a_name_and_the_audience_gives_a_user() {
    let reviewer = Reviewer::start(|token| {
        let yes = json!({"authenticated": true, "user": {"username": "alice"}, "audiences": ["gateway"]});
        let change = match token {
            "said-false" => json!({"authenticated": false, "error": "said-false is unknown"}),
            "said-nothing" => json!({"authenticated": null}),
            "blank-name" => json!({"user": {"username": ""}}),
            "no-user" => json!({"user": null}),
            "other-audience" => json!({"audiences": ["wiki"]}),
            "no-audience" => json!({"audiences": null}),
            _ => json!({}),
        };
        patched(yes, change)
    });
    let gateway =
        reviewer.gateway(json!({"tokenReview": {"audiences": ["gateway"]}, "anonymous": {"enabled": false}}));
    for token in ["said-false", "said-nothing", "blank-name", "no-user", "other-audience", "no-audience"] {
        gateway.bearer(token).get("/hello").send().refused(401);
        assert!(reviewer.asked().iter().any(|asked| asked == token));
    }
    // This upstream would vouch for an empty token, if it were asked.
    for empty in ["", " "] {
        gateway.bearer(empty).get("/hello").send().refused(401);
    }
    assert!(reviewer.0.calls("/hello").is_empty());
    gateway.bearer("any-other").get("/hello").send().ok();
    gateway.wait_for_log("[token] is unknown");
    assert!(!gateway.log().contains("said-false"));
}

#[test]
fn a_token_that_an_authenticator_claims_is_never_sent_for_review() {
    let reviewer = Reviewer::start(|_| json!({"authenticated": true, "user": {"username": "alice"}}));
    let [issuer, dead] = [(); 2].map(|()| Issuer::start("ES256"));
    dead.server.set_health(Health::Failing);
    let gateway = reviewer.gateway(json!({"jwt": [issuer.entry(), dead.entry()]}));
    let stranger = SigningKey::generate("ES256");
    for (token, status) in [
        (issuer.token(json!({})), 200),
        (issuer.token(json!({"exp": 1})), 401),
        (stranger.sign(&issuer.claims(json!({}))), 401),
        (stranger.sign(&account_claims("staff", "robot", "uid")), 401),
        (dead.token(json!({})), 503),
    ] {
        assert_eq!(gateway.bearer(&token).get("/hello").status(), status);
    }
    let unclaimed = issuer.token(json!({"iss": "https://issuer.invalid"}));
    gateway.bearer(&unclaimed).get("/hello").send().ok();
    assert_eq!(reviewer.asked(), [unclaimed]);
}

#[test]
fn a_review_that_fails_is_no_verdict_on_the_token() {
    let reviewer = Reviewer::of_good_tokens();
    let gateway = reviewer.gateway(json!({}));
    reviewer.0.set_health(Health::Failing);
    gateway.bearer("good").get("/hello").send().refused(503);
    reviewer.0.set_health(Health::Up);
    until("the token is taken", || gateway.bearer("good").get("/hello").status() == 200);
}
