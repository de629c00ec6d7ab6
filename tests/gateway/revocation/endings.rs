//! How each kind of stream is told, byte for byte.

use std::io::Write;

use prost::Message;
use rustix::process::Signal;

use super::{config_maps, last_words};
use crate::support::*;

/// A gateway whose staff lose their rights when the policy file is emptied.
pub struct Office {
    pub upstream: StandIn,
    pub gateway: Gateway,
    pub client: Client,
    policy: String,
}

impl Office {
    pub fn open(patch: Value) -> Self {
        let upstream = StandIn::start(Mode::Plain);
        let config = patched(upstream.config(), patch);
        let policy = config["authorization"]["policyFiles"][0].as_str().unwrap().to_owned();
        let gateway = Gateway::start(&config);
        Self { client: gateway.client(&staff_certificate()), upstream, gateway, policy }
    }

    /// Returns once the gateway has ended this many streams.
    fn revoke(&self, count: u8) {
        let policy = std::fs::read_to_string(&self.policy).unwrap();
        std::fs::write(&self.policy, policy.replace("\"staff\"", "\"others\"")).unwrap();
        until("the streams are revoked", || {
            self.gateway.metric("propylon_revoked_streams_total", &[]) == f64::from(count)
        });
    }
}

#[test]
fn a_watch_gets_the_rest_of_its_event_then_the_reason_and_nothing_newer() {
    let (log, audited) = AuditLog::at_level("Metadata", &[]);
    let office = Office::open(audited);
    for attempt in 1.. {
        let (feed, mut watch) = office.upstream.watch(&office.client);
        let policy = std::fs::read(&office.policy).unwrap();
        feed.send(r#"{"type":"ADDED","object":{"#);
        watch.expect(r#"{"type":"ADDED","object":{"#);
        office.revoke(attempt);
        feed.offer("}}\n{\"type\":\"ADDED\",\"object\":\"NEWER\"}\n");
        // On a busy machine the rest can come too late, and the watch is then rightly cut.
        let Ok(rest) = watch.rest() else {
            assert!(attempt < 5, "the watch never ends cleanly");
            std::fs::write(&office.policy, policy).unwrap();
            until("staff are back", || office.client.get("/api").status() == 200);
            continue;
        };
        let rest = String::from_utf8(rest).unwrap();
        let last: Value = serde_json::from_str(rest.strip_prefix("}}\n").unwrap()).unwrap();
        assert_eq!((&last["type"], &last["object"]["code"]), (&json!("ERROR"), &json!(403)));
        until("the upstream's side is closed", || feed.is_abandoned());
        break;
    }
    let event = eventually("the closure is audited", || log.events("revoked: ").pop());
    let cause = event["annotations"]["audit.propylon.internal/closed"].as_str().unwrap();
    assert!(cause.contains("User \"alice\" cannot watch"), "{event}");
}

#[test]
fn a_websocket_is_closed_between_frames_and_takes_no_more_input() {
    let office = Office::open(json!({}));
    let (mut near, mut far) = office.upstream.tunnel(&office.client, "websocket");
    far.send(b"\x02\x02hi");
    near.expect("\x02\x02hi");
    office.revoke(1);
    let _ = near.write_all(b"too late");
    let rest = near.rest();
    assert_eq!(
        (rest[0], usize::from(rest[1]), &rest[2..4]),
        (0x88, rest.len() - 2, &1008u16.to_be_bytes()[..])
    );
    assert!(rest[4..].starts_with(b"forbidden: User \"alice\" cannot get path"));
    assert_eq!(far.rest(), b"");
}

#[test]
fn what_has_no_word_for_it_or_is_stuck_in_mid_message_is_aborted() {
    let office = Office::open(json!({}));
    let (mut spdy, mut spdy_upstream) = office.upstream.tunnel(&office.client, "SPDY/3.1");
    let (mut websocket, mut websocket_upstream) = office.upstream.tunnel(&office.client, "websocket");
    websocket_upstream.send(b"\x02\x09half");
    websocket.expect("\x02\x09half");
    let (feed, mut watch) = office.upstream.watch(&office.client);
    feed.send("{");
    watch.expect("{");
    let opaque = ["pods/held/log?follow=true", "services/held/proxy/events"].map(|path| {
        let pending = office.client.get(&format!("/api/v1/namespaces/a/{path}")).start();
        (office.upstream.held().stream(), pending.stream())
    });
    let unanswered = office.client.get("/api/v1/held?watch=1").start();
    let _held = office.upstream.held();

    office.revoke(6);
    unanswered.reply().refused(403);
    for socket in [&mut spdy, &mut spdy_upstream, &mut websocket, &mut websocket_upstream] {
        assert_eq!(socket.rest(), b"");
    }
    for (feed, body) in opaque.into_iter().chain([(feed, watch)]) {
        body.rest().unwrap_err();
        until("the upstream's side is closed", || feed.is_abandoned());
    }
}

#[test]
fn a_client_that_has_stopped_reading_is_cut_all_the_same() {
    let office = Office::open(json!({}));
    let event = format!("{{\"padding\":\"{}\"}}\n", "x".repeat(1 << 20));
    let watches = [Version::HTTP_2, Version::HTTP_11].map(|version| {
        let (feed, unread) = office.upstream.watch(&office.client.speaking(version));
        (0..32).for_each(|_| feed.send(&event));
        (feed, unread)
    });
    let (_unread, mut far) = office.upstream.tunnel(&office.client, "websocket");
    far.send([0x82, 127, 0, 0, 1, 0, 0, 0, 0, 0]);
    let flood = std::thread::spawn(move || {
        std::iter::repeat_n(&[0; 1 << 16], 1 << 12).find_map(|block| far.write_all(block).err())
    });

    office.revoke(3);
    assert_ne!(flood.join().unwrap().unwrap().kind(), std::io::ErrorKind::TimedOut);
    until("all are closed", || office.gateway.metric("propylon_open_streams", &[]) == 0.0);
    until("the upstream's sides are closed", || watches.iter().all(|(feed, _)| feed.is_abandoned()));
}

#[test]
fn a_reload_judges_open_streams_by_the_new_configuration() {
    let upstream = StandIn::start(Mode::Plain);
    let file = write_config(&upstream.config());
    let mut gateway = Gateway::launch(&file, "debug").ready();
    let (_feed, by_certificate) = upstream.watch(&gateway.client(&staff_certificate()));
    let (feed, mut by_token) = upstream.watch(&gateway.bearer(&staff_token("robot")));
    std::fs::write(&file, patched(upstream.config(), json!({"authentication": {"x509": null}})).to_string())
        .unwrap();
    gateway.process.signal(Signal::HUP);
    last_words(by_certificate, 401);
    feed.send("{}\n");
    by_token.expect("{}\n");
}

/// Any of the nested messages of a watch event in protobuf.
#[derive(Message)]
struct Fields {
    #[prost(bytes = "vec", tag = "1")]
    first: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    second: Vec<u8>,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(int32, tag = "6")]
    code: i32,
}

/// An event's type, its object's type, and its Status's status, reason and code.
fn protobuf_error(stream: &[u8]) -> ([Vec<u8>; 3], String, i32) {
    let (length, event) = stream.split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*length) as usize, event.len());
    let event = Fields::decode(event).unwrap();
    let envelope = Fields::decode(&*event.second).unwrap().first;
    let envelope = Fields::decode(envelope.strip_prefix(b"k8s\0").unwrap()).unwrap();
    let status = Fields::decode(&*envelope.second).unwrap();
    ([event.first, envelope.first, status.second], status.reason, status.code)
}

#[test]
#[ignore = "needs a control plane"]
fn a_watch_in_protobuf_gets_an_error_of_the_same_form_as_the_api_servers() {
    let (cluster, user) = (Cluster::shared(), unique("user"));
    let namespace = cluster.namespace();
    let binding = cluster.grant(&user, &namespace, &[rule("watch", "", "configmaps")]);
    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));
    let client = gateway.client(&Credential::user(&user, &[]));
    let open = |client: &Client, query: &str| {
        let request = client.get(&format!("{}?watch=1{query}", config_maps(&namespace)));
        request.header("accept", "application/vnd.kubernetes.protobuf").start().stream()
    };
    // A server that starts late has no early history.
    let late = cluster.add_api_server(&[]);
    let too_old = open(&late.client(&Credential::direct(&user, &[])), "&resourceVersion=1");
    let (form, _, code) = protobuf_error(&too_old.rest().unwrap());
    assert_eq!(code, 410);
    let watch = open(&client, "");
    cluster.delete(&binding);
    assert_eq!(protobuf_error(&watch.rest().unwrap()), (form, "Forbidden".to_owned(), 403));
}
