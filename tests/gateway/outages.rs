//! What the gateway cannot find out is a 503: never an allow, and never a 401.

use crate::balancing::wait_for_healthy;
use crate::support::*;

fn launch(config: Value, patch: Value) -> Gateway {
    Gateway::launch(&write_config(&patched(config, patch)), "debug")
}

#[track_caller]
fn assert_alive_but_not_ready(gateway: &Gateway) {
    assert_eq!(["/livez", "/readyz"].map(|path| gateway.admin.get(path).status()), [200, 503]);
}

#[test]
fn nothing_is_decided_before_the_policy_has_loaded() {
    for mode in [Mode::FrontProxy, Mode::Impersonation] {
        let upstream = StandIn::start(mode);
        upstream.refuse_own_calls(true);
        let gateway = launch(upstream.config(), json!({}));
        let clients =
            [gateway.client(&staff_certificate()), gateway.bearer(&staff_token("a")), gateway.anonymous()];
        for client in &clients {
            client.get("/x").send().refused(503);
        }
        assert_alive_but_not_ready(&gateway);
        upstream.assert_untouched();

        upstream.refuse_own_calls(false);
        let _ready = gateway.ready();
        assert_eq!(clients.map(|client| client.get("/x").status()), [200, 200, 403]);
    }
}

#[test]
fn no_token_is_refused_before_the_keys_have_loaded() {
    // The stand-in's lists load, but it publishes no keys.
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway =
        launch(upstream.config(), json!({"authentication": {"serviceAccounts": {"keyFiles": null}}}));
    until("only the keys are missing", || gateway.admin.get("/readyz").send().text().lines().count() == 1);
    gateway.bearer(&staff_token("robot")).get("/x").send().refused(503);
    assert_alive_but_not_ready(&gateway);
}

#[test]
fn an_unreachable_upstream_is_a_503_until_it_returns() {
    for mode in Mode::ALL {
        let mut upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        let client = gateway.client(&staff_certificate());
        client.get("/x").send().ok();

        upstream.stop();
        until("the gateway notices", || client.get("/x").status() == 503);
        client.post("/x", &json!({})).send().refused(503);
        client.speaking(Version::HTTP_11).get("/x").headers(&UPGRADE_TO_SPDY).send().refused(503);
        until("the gateway is not ready", || gateway.admin.get("/readyz").status() == 503);

        upstream.listen();
        until("the gateway recovers", || client.get("/x").status() == 200);
    }
}

#[test]
fn a_restarted_api_server_is_asked_nothing_until_it_is_ready() {
    let mut upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({"authorization": {"modes": ["RBAC", "Delegate"]}}));
    let (staff, other) = (gateway.client(&staff_certificate()), gateway.client(&Credential::user("bo", &[])));
    staff.get("/x").send().ok();

    // A lone server that is unwell, but has not restarted, still serves, on new connections too.
    upstream.set_ready(false);
    wait_for_healthy(&gateway, 0);
    staff.get("/x").send().ok();
    gateway.anonymous().get("/public").send().ok();
    upstream.set_ready(true);
    wait_for_healthy(&gateway, 1);

    // This restart fits between two checks. Nothing has opened a connection for streams before it.
    upstream.take();
    upstream.stop();
    upstream.set_ready(false);
    upstream.listen();
    let watch = staff.get("/api/v1/pods?watch=1").send();
    let refused = [watch, staff.post("/x", &json!({})).send(), other.get("/x").send()];
    for (reply, code) in refused.into_iter().zip([429, 503, 503]) {
        assert!(reply.refused(code).starts_with("the API server is down or not ready"), "{reply:?}");
        assert_eq!(reply.json()["details"]["causes"][0]["reason"], "UpstreamDown");
        assert!(!reply.text().contains("127.0.0.1"), "{reply:?}");
    }
    let anonymous = gateway.anonymous().get("/public").send();
    assert!(!anonymous.refused(503).contains("API server") && !anonymous.text().contains("causes"));
    upstream.assert_untouched();
    assert!(!upstream.has_received("SubjectAccessReview"));

    // The first request after that brings on a check, and waits for it.
    upstream.set_ready(true);
    staff.get("/x").send().ok();
    other.get("/x").send().ok();
}

#[test]
fn a_write_that_got_no_reply_is_not_repeated() {
    for mode in Mode::ALL {
        let upstream = StandIn::start(mode);
        let gateway = upstream.gateway(json!({}));
        let pending = gateway.client(&staff_certificate()).post("/held", &json!({})).start();
        drop(upstream.held());
        let reply = pending.reply();
        reply.refused(502);
        // client-go would take this header as leave to repeat it.
        assert_eq!(reply.header("retry-after"), None);
        upstream.only();
    }
}

#[test]
fn an_upstream_with_the_wrong_certificate_is_sent_nothing() {
    let upstream = StandIn::start(Mode::Impersonation);
    for wrong in [json!({"caFile": pki().clients.file}), json!({"serverName": "other.example"})] {
        let gateway = launch(upstream.config(), json!({"upstream": wrong}));
        until("the log names the cause", || gateway.log().contains("certificate"));
        gateway.client(&staff_certificate()).get("/x").send().refused(503);
    }
    assert!(!upstream.has_received("HTTP"));
    upstream.gateway(json!({"upstream": {"caFile": pki().cluster.file, "serverName": "localhost"}}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_front_proxy_certificate_that_the_api_server_rejects_is_not_the_clients_fault() {
    let cluster = Cluster::shared();
    let wrong = pki().front_proxy.issue(Subject::user("not-an-allowed-name", &[]));
    let files = json!({"certFile": wrong.cert_file, "keyFile": wrong.key_file});
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"requestHeader": files}}));
    gateway.client(&Credential::user("alice", &[])).whoami().send().refused(503);
    until("the log names the setting", || gateway.log().contains("upstream.requestHeader"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_unreachable_store_is_a_503_until_it_returns() {
    let mut etcd = Etcd::start();
    let tokens = ["first", "second"].map(|user| Registry(&etcd, Encoding::Json).sign_in(user, &[]));
    etcd.process.kill();
    let upstream = StandIn::start(Mode::Plain);
    let gateway = launch(upstream.config(), json!({"store": {"etcd": {"urls": [etcd.endpoint.url()]}}}));
    let get = |token: &str| gateway.bearer(token).get("/public").send();
    get(&tokens[0]).refused(503);
    assert_alive_but_not_ready(&gateway);

    etcd.restart();
    until("the store has loaded", || get(&tokens[0]).status == 200);
    etcd.process.kill();
    get(&tokens[1]).refused(503);
    get("sha256~unknown").refused(503);
    gateway.client(&staff_certificate()).get("/x").send().ok();

    etcd.restart();
    until("the gateway recovers", || get(&tokens[1]).status == 200);
    get("sha256~unknown").refused(401);
}

#[test]
#[ignore = "needs a control plane"]
fn a_dead_api_server_is_a_503_and_the_mirrors_catch_up_afterwards() {
    let cluster = Cluster::shared();
    let (namespace, user) = (cluster.namespace(), unique("user"));
    let binding = cluster.grant(&user, &namespace, &[rule("list", "", "pods")]);
    let legacy = cluster.legacy_token(&namespace, "old", &cluster.service_account(&namespace, "old"));
    let keeper = unique("user");
    cluster.grant(&keeper, &namespace, &[rule("list", "", "pods")]);
    let mut api = cluster.add_api_server(&[]);
    let gateways = [Mode::FrontProxy, Mode::Impersonation]
        .map(|mode| cluster.gateway(mode, json!({"upstream": {"servers": [api.url()]}})));
    let list = |gateway: &Gateway, user: &str| {
        gateway
            .client(&Credential::user(user, &[]))
            .get(&format!("/api/v1/namespaces/{namespace}/pods"))
            .send()
    };
    for gateway in &gateways {
        list(gateway, &user).ok();
    }

    api.process.kill();
    for gateway in &gateways {
        list(gateway, &user).refused(503);
        // These two need a review, which nobody can give.
        list(gateway, "stranger").refused(503);
        gateway.bearer(&legacy).whoami().send().refused(503);
    }

    cluster.delete(&binding);
    api.process.restart();
    // While it starts, it refuses everyone.
    until("both gateways serve again", || {
        let replies = gateways.each_ref().map(|gateway| list(gateway, &keeper));
        assert!(replies.iter().all(|reply| [200, 503].contains(&reply.status)), "{replies:?}");
        replies.iter().all(|reply| reply.status == 200)
    });
    for gateway in &gateways {
        until("the token is reviewed", || gateway.bearer(&legacy).whoami().status() == 201);
        until("the mirror has lost the binding", || {
            let reply = list(gateway, &user);
            reply.status == 403 && !reply.is_from_api_server()
        });
    }
}
