//! The listeners: TLS versions, malformed requests, metrics and signals.

use std::io::Write;

use rustix::process::Signal;
use rustls::version::{TLS12, TLS13};

use crate::support::*;

#[test]
fn the_minimum_tls_version_is_configurable() {
    let upstream = StandIn::start(Mode::Plain);
    for (minimum, expected) in [(None, [true, true]), (Some("VersionTLS13"), [false, true])] {
        let gateway = upstream.gateway(json!({"serving": {"minTLSVersion": minimum}}));
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let client = gateway.client(&staff_certificate()).speaking(version);
            let works =
                |tls| client.only_tls(tls).get("/x").try_send().is_ok_and(|reply| reply.status == 200);
            assert_eq!([&TLS12, &TLS13].map(works), expected, "{minimum:?}");
        }
    }
}

#[test]
fn no_malformed_request_is_forwarded_or_stops_the_process() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({}));
    let client = gateway.client(&staff_certificate());
    let request = |line: &str, header: &[u8]| {
        [line.as_bytes(), b" HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n", header, b"\r\n\r\n"]
            .concat()
    };
    let nested = format!("Authorization: Bearer e30.{}.e30", b64url("[".repeat(20_000)));
    for bytes in [
        pattern(4096),
        b"GET /x HTTP/9.9\r\n\r\n".to_vec(),
        request("GET /%", b"A: b"),
        request("GET /a%zz", b"A: b"),
        request("GET /a b", b"A: b"),
        request("OPTIONS *", b"A: b"),
        request("GET /api/v1/watch", b"A: b"),
        request(&format!("GET /{}", "a".repeat(100_000)), b"A: b"),
        request("GET /x", b"no colon"),
        request("GET /x", b"A: b\r\n X-Remote-User: folded"),
        request("GET /x", b"X-Remote-User : spaced"),
        request("GET /x", b"A: \0"),
        request("GET /x", b"Origin: \xff"),
        request("GET /x", b"Impersonate-User: \xff"),
        request("GET /x", b"Impersonate-User: a\r\nImpersonate-Extra-%ff%: b"),
        request("GET /x", &[b"A: ", &b"b".repeat(2 << 20)[..]].concat()),
        request("GET /x", "A: b\r\n".repeat(50_000).as_bytes()),
        request("POST /x", b"Content-Length: 1\r\nContent-Length: 2"),
        request("POST /x", b"Content-Length: 99999999999999999999999"),
        request("POST /x", b"Transfer-Encoding: gzip"),
    ] {
        let mut socket = client.socket();
        // The gateway may hang up before it has read all of it.
        let _ = socket.write_all(&bytes);
        let reply = String::from_utf8_lossy(&socket.rest()).into_owned();
        let what = format!("{:.100}", bytes.escape_ascii().to_string());
        assert!(!reply.starts_with("HTTP/1.1 2"), "{what}: {reply}");
        assert!(upstream.take().is_empty(), "{what}");
    }
    let mut socket = gateway.anonymous().socket();
    socket.send(request("GET /x", nested.as_bytes()));
    socket.read_reply().refused(401);

    let mut without_tls = Endpoint { is_tls: false, ..*gateway }.anonymous().socket();
    without_tls.send_head("GET /public", &[]);
    without_tls.rest();

    upstream.assert_untouched();
    client.get("/x").send().ok();
    assert!(!gateway.log().contains("panicked"));
}

#[test]
fn every_reply_is_counted_and_has_its_own_audit_id() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let mut ids = std::collections::HashSet::new();
    for (client, code) in [
        (gateway.client(&staff_certificate()), "200"),
        (gateway.bearer("bad"), "401"),
        (gateway.anonymous(), "403"),
    ] {
        for _ in 0..2 {
            assert!(ids.insert(client.get("/x").send().header("audit-id").unwrap().to_owned()));
        }
        until("both are counted", || gateway.metric("propylon_requests_total", &[("code", code)]) == 2.0);
    }
    // The admin listener's routes are not public ones.
    for path in ["/metrics", "/readyz", "/livez"] {
        gateway.anonymous().get(path).send().refused(403);
    }
}

#[test]
fn a_signal_lets_a_request_finish_and_exits_cleanly() {
    let upstream = StandIn::start(Mode::Plain);
    for signal in [Signal::TERM, Signal::INT] {
        let mut gateway = upstream.gateway(json!({}));
        let pending = gateway.client(&staff_certificate()).get("/held").start();
        let request = upstream.held();
        gateway.process.signal(signal);
        until("the gateway is not ready", || gateway.admin.get("/readyz").status() == 503);
        request.reply(200, &[], "done");
        assert_eq!(pending.reply().text(), "done");
        assert_eq!(gateway.process.wait().code, Some(0));
    }
}

#[test]
fn a_port_in_use_is_named_and_exits_1() {
    let upstream = StandIn::start(Mode::Plain);
    let first = upstream.gateway(json!({}));
    let config = patched(upstream.config(), json!({"serving": {"bindAddress": first.address}}));
    let output = Process::spawn(propylon("serve", &write_config(&config))).wait();
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("serving.bindAddress"), "{output:?}");
}
