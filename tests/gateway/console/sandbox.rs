//! What the upstream serves shares the console's origin, and must get nothing from that.

use axum::Router;
use axum::routing::get;

use super::stage::{Stage, own_token};
use crate::support::page_server::PageServer;
use crate::support::*;

const ORIGIN_WIDE: [(&str, &str); 8] = [
    ("alt-svc", "clear"),
    ("use-as-dictionary", "match=\"/*\""),
    ("reporting-endpoints", "default=\"/reports\""),
    ("set-cookie", "__Host-propylon-browser=planted; Secure; Path=/"),
    ("clear-site-data", "\"storage\""),
    ("service-worker-allowed", "/"),
    ("nel", "{}"),
    ("report-to", "{}"),
];

/// It reads the token, mints another with it, and takes over the origin's requests.
const HOSTILE_PAGE: &str = r#"<!DOCTYPE html><p>a pod's page</p><script>
document.body.append('the script ran');
const { token } = JSON.parse(Object.values(sessionStorage)[0] ?? '{}');
document.body.append(token);
const headers = { authorization: `Bearer ${token}` };
fetch('/apis/access.propylon.internal/v1/tokenrequests', { method: 'POST', headers, body: '{}' });
navigator.serviceWorker.register('worker.js', { scope: '/' });
sessionStorage.clear();
</script>"#;

fn is_sandboxed(reply: &Reply) -> bool {
    reply.headers.get_all("content-security-policy").iter().any(|policy| policy == "sandbox")
}

#[test]
fn every_reply_that_could_be_a_page_is_sandboxed() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({"console": {}}));
    let client = gateway.client(&Credential::user("root", &["system:masters"]));
    let relay = |path: &str, status, headers: &[(&str, &str)]| {
        let pending = client.get(path).header("cookie", "__Host-propylon-browser=secret").start();
        let held = upstream.held();
        assert_eq!(held.seen.values("cookie"), [""; 0]);
        held.reply(status, &[headers, &ORIGIN_WIDE].concat(), "");
        let reply = pending.reply();
        assert!(ORIGIN_WIDE.iter().all(|(name, _)| reply.header(name).is_none()), "{reply:?}");
        reply
    };
    let assert_confined = |reply: Reply| {
        assert!(
            is_sandboxed(&reply) && reply.header("x-content-type-options") == Some("nosniff"),
            "{reply:?}"
        );
    };
    let json = ("content-type", "application/json");
    for path in [
        "/api/v1/namespaces/held/pods/web/proxy",
        "/api/v1/namespaces/held/pods/https:web:8443/proxy/a/b",
        "/api/v1/namespaces/held/pods/web/%70roxy/",
        "/api/v1/namespaces/held/pods/web%2Fproxy/",
        "/api/v1/namespaces/held/services/web:http/proxy/",
        "/api/v1/nodes/held/proxy/logs/",
        "/api/v1/proxy/namespaces/held/pods/web/",
        "/api/v1/proxy/namespaces/held/services/web/",
        "/api/v1/proxy/nodes/held/",
    ] {
        assert_confined(relay(
            path,
            200,
            &[json, ("content-security-policy", "sandbox allow-scripts allow-same-origin")],
        ));
    }
    for headers in [
        &[("content-type", "text/html")][..],
        &[("content-type", "image/svg+xml")],
        &[("content-type", "application/json;a=b, text/html")],
        &[json, ("content-type", "text/html")],
        &[],
    ] {
        assert_confined(relay("/apis/aggregated.example/v1/held", 200, headers));
    }
    for amendment in [206, 304] {
        assert_confined(relay("/apis/aggregated.example/v1/held", amendment, &[json]));
    }
    assert!(!is_sandboxed(&relay("/api/v1/namespaces/held/pods", 200, &[json])));
}

#[test]
fn a_reply_cannot_shed_its_sandbox_by_naming_it_in_connection() {
    let upstream = StandIn::offering(Mode::FrontProxy, &["http/1.1"]);
    let gateway = upstream.gateway(json!({"console": {}}));
    let pending = gateway.client(&staff_certificate()).get("/api/v1/namespaces/held/pods/web/proxy/").start();
    upstream.held().reply(200, &[("connection", "content-security-policy")], "");
    assert!(is_sandboxed(&pending.reply().ok()));
}

#[test]
#[ignore = "needs a control plane and Chromium"]
fn a_pods_page_gets_nothing_of_the_console_and_a_cookie_is_no_credential() {
    let cluster = Cluster::shared();
    let mut stage = Stage::new(&cluster);
    let page = || async { (ORIGIN_WIDE, [("content-type", "text/html")], HOSTILE_PAGE) };
    let worker = || async { (ORIGIN_WIDE, [("content-type", "text/javascript")], "") };
    let pod = PageServer::as_pod(Router::new().route("/", get(page)).route("/worker.js", get(worker)));
    let (pods, ip) = (format!("/api/v1/namespaces/{}/pods", stage.namespace), pod.address.ip());
    cluster.pod(&stage.namespace, "web");
    let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}});
    cluster.admin.patch(&format!("{pods}/web/status"), &status).send().ok();
    cluster.grant("system:anonymous", &stage.namespace, &[rule("get", "", "pods/proxy services/proxy")]);
    let path = format!("{pods}/web:{}/proxy/", pod.address.port());

    let (inside, port) =
        (format!("/api/v1/namespaces/{}", stage.namespace), json!([{"port": pod.address.port()}]));
    let target = json!({"kind": "Pod", "namespace": stage.namespace, "name": "web"});
    let subsets = json!([{"addresses": [{"ip": ip, "targetRef": target}], "ports": port}]);
    cluster.create(
        &format!("{inside}/services"),
        &json!({"metadata": {"name": "web"}, "spec": {"ports": port}}),
    );
    cluster.create(&format!("{inside}/endpoints"), &json!({"metadata": {"name": "web"}, "subsets": subsets}));

    // The page does run where the gateway has no pages to guard.
    let bare = cluster.gateway(Mode::FrontProxy, json!({}));
    assert!(stage.browser.open(&format!("{}{path}", bare.url())).contains("the script ran"));

    let token = own_token(stage.sign_in_at(""));
    // In the same tab, whose storage holds the token.
    for path in [path, format!("{inside}/services/web/proxy/")] {
        assert_eq!(stage.browser.open(&format!("{}{path}", stage.site.url())).trim(), "a pod's page");
        assert_eq!(stage.browser.evaluate("window.origin"), "null");
    }

    stage.browser.open(&stage.url(""));
    stage.browser.shows("Sign out");
    assert_eq!(own_token(&mut stage.browser), token);
    assert_eq!(
        stage.browser.evaluate("navigator.serviceWorker.getRegistrations().then((all) => all.length)"),
        0
    );
    let tokens = stage.site.bearer(&token).get("/apis/oauth.openshift.io/v1/useroauthaccesstokens").send();
    assert_eq!(tokens.ok().json()["items"].as_array().unwrap().len(), 1);

    // With every cookie that the sign-in left, and then with the token as one.
    let config_maps = stage.config_maps();
    let refusal = stage.browser.evaluate(&format!("fetch('{config_maps}').then((reply) => reply.text())"));
    assert!(refusal.as_str().unwrap().contains("system:anonymous"), "{refusal}");
    let cookies = format!("access_token={token}; token={token}; __Host-propylon-browser={token}");
    let refusal = stage.site.anonymous().get(&config_maps).header("cookie", &cookies).send().refused(403);
    assert!(refusal.contains("system:anonymous"), "{refusal}");
}
