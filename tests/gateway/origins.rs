//! A foreign page cannot ride on a browser's client certificate.

use crate::support::*;

const LISTED: &str = "https://app.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

fn start() -> (StandIn, Gateway) {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream
        .gateway(json!({"serving": {"allowedOrigins": [LISTED], "publicURL": "https://api.example"}}));
    (upstream, gateway)
}

/// What a page can send with no preflight.
fn requests(gateway: &Gateway) -> [Request; 4] {
    let http2 = gateway.client(&staff_certificate());
    let http1 = http2.speaking(Version::HTTP_11);
    [
        http2.get("/x"),
        http1.get("/x"),
        http2.request(Method::POST, "/x").header("content-type", "text/plain"),
        http1.get("/x").headers(&UPGRADE_TO_WEBSOCKET),
    ]
}

#[test]
fn a_foreign_origin_is_refused() {
    let (upstream, gateway) = start();
    let insecure = format!("http://{}", gateway.address);
    for origin in [
        "https://other.example",
        "null",
        "http://app.example",
        "https://app.example:8443",
        "https://app.example.other.example",
        "https://sub.app.example",
        "https://127.0.0.1",
        &insecure,
    ] {
        for request in requests(&gateway) {
            let reply = request.header("origin", origin).send();
            assert_eq!((reply.status, reply.header(ALLOW_ORIGIN)), (403, None), "{origin}");
        }
    }
    upstream.assert_untouched();
}

#[test]
fn the_own_the_public_and_listed_origins_pass_as_does_none() {
    let (_upstream, gateway) = start();
    for origin in [&gateway.url(), "https://api.example", LISTED] {
        for request in requests(&gateway) {
            assert_eq!(request.header("origin", origin).status(), 200, "{origin}");
        }
    }
    for request in requests(&gateway) {
        assert_eq!(request.send().ok().header(ALLOW_ORIGIN), None);
    }
}

#[test]
fn only_a_listed_origin_gets_cors_headers_on_preflights_and_refusals() {
    let (upstream, gateway) = start();
    let preflight = |origin| {
        let asked = [
            ("origin", origin),
            ("access-control-request-method", "DELETE"),
            ("access-control-request-headers", "authorization"),
        ];
        gateway.anonymous().request(Method::OPTIONS, "/api/v1/pods").headers(&asked).send()
    };
    let reply = preflight(LISTED).ok();
    assert_eq!(reply.header(ALLOW_ORIGIN), Some(LISTED));
    assert!(reply.header("access-control-allow-methods").unwrap().contains("DELETE"));
    assert!(reply.header("access-control-allow-headers").unwrap().contains("authorization"));
    let reply = preflight("https://other.example");
    assert_eq!((reply.status, reply.header(ALLOW_ORIGIN)), (403, None));

    let reply = gateway.bearer("nonsense").get("/x").header("origin", LISTED).send();
    assert_eq!((reply.status, reply.header(ALLOW_ORIGIN)), (401, Some(LISTED)));
    upstream.assert_untouched();
}

#[test]
fn an_upstreams_own_cors_headers_are_not_doubled() {
    let (upstream, gateway) = start();
    let pending = gateway.client(&staff_certificate()).get("/held").header("origin", LISTED).start();
    upstream.held().reply(200, &[(ALLOW_ORIGIN, "*")], "");
    assert_eq!(pending.reply().headers.get_all(ALLOW_ORIGIN).iter().collect::<Vec<_>>(), [LISTED]);
}
