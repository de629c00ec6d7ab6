//! Clients that hold or waste connections are cut off, and others are served.

use std::net::TcpStream;

use crate::support::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const END_STREAM_AND_HEADERS: u8 = 0x05;
/// `GET https://a/public`, in HPACK.
const GET_PUBLIC: &[u8] = b"\x82\x87\x04\x07/public\x01\x01a";

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

fn http2(gateway: &Gateway) -> Socket {
    let mut socket = gateway.anonymous().socket_for(Version::HTTP_2);
    socket.send([PREFACE, &frame(SETTINGS, 0, 0, &[])].concat());
    socket
}

#[test]
fn clients_that_never_finish_or_never_begin_are_cut_off() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(
        json!({"serving": {"handshakeTimeout": "3s", "idleTimeout": "2s", "keepAliveInterval": "0s"}}),
    );
    let (feed, mut watch) = upstream.watch(&gateway.client(&staff_certificate()));

    let mute = TcpStream::connect(gateway.address).unwrap();
    mute.set_nonblocking(true).unwrap();
    let mute = Socket::new(in_time(async { tokio::net::TcpStream::from_std(mute) }).unwrap());
    let mut trickling = gateway.anonymous().socket();
    trickling.send("GET /public HTTP/1.1\r\nHost: a\r\nX-Slow: ");
    let mut continuing = http2(&gateway);
    continuing.send(frame(HEADERS, 0, 1, GET_PUBLIC));
    let without_preface = gateway.anonymous().socket_for(Version::HTTP_2);

    for mut socket in
        [mute, trickling, continuing, without_preface, http2(&gateway), gateway.anonymous().socket()]
    {
        socket.rest();
    }
    feed.send("{}\n");
    watch.expect("{}\n");
}

#[test]
fn a_client_that_resets_stream_after_stream_is_cut_off() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let bystander = gateway.client(&staff_certificate());
    bystander.get("/x").send().ok();
    let mut socket = http2(&gateway);
    let cancel = 8_u32.to_be_bytes();
    let resets = (1..20_000).step_by(2).flat_map(|id| {
        [frame(HEADERS, END_STREAM_AND_HEADERS, id, GET_PUBLIC), frame(RST_STREAM, 0, id, &cancel)]
    });
    // It may be cut off before it has said it all.
    let _ = std::io::Write::write_all(&mut socket, &resets.flatten().collect::<Vec<u8>>());
    socket.rest();
    bystander.get("/x").send().ok();
}

#[test]
fn past_the_connection_limit_the_refusal_names_it() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"serving": {"maxConnections": 2}}));
    let first = gateway.client(&staff_certificate());
    first.get("/x").send().ok();
    let tunnel = upstream.tunnel(&first, "websocket");
    let third = |version| gateway.client(&staff_certificate()).speaking(version).get("/x").send();
    for version in [Version::HTTP_2, Version::HTTP_11] {
        assert!(third(version).refused(503).contains("serving.maxConnections"));
    }
    first.get("/x").send().ok();
    drop(tunnel);
    until("there is room again", || third(Version::HTTP_11).status == 200);
}

#[test]
fn a_query_that_an_api_server_would_ignore_whole_is_refused() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({}));
    let client = gateway.client(&staff_certificate());
    let list = |separators| client.get(&format!("/api/v1/pods?limit=1{}", "&".repeat(separators))).send();
    list(9_999).ok();
    assert!(list(10_000).refused(400).contains("10000 parameters"));
}
