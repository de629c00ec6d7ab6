//! The checks of upstreams, etcd and issuers that need no API server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::Report;
use crate::support::issuer::Issuer;
use crate::support::json_server::Health;
use crate::support::*;

/// No resolver can put a label of this length in a query, so none leaves the machine.
fn unresolvable() -> String {
    format!("http://{}.invalid:2379", "a".repeat(64))
}

/// A server that answers every request with this status, by a clock that is `skew` seconds ahead.
fn answering(status: u16, skew: i64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let date = jiff::Timestamp::from_second(now() + skew).unwrap().strftime("%a, %d %b %Y %T GMT");
            let _ = write!(
                stream,
                "HTTP/1.1 {status} \r\nDate: {date}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
        }
    });
    url
}

fn examine(patch: Value) -> Report {
    let upstream = StandIn::start(Mode::Plain);
    Report::of(&patched(upstream.config(), patch))
}

#[test]
fn each_upstream_is_resolved_reached_and_asked_the_time() {
    let closed = Port::reserve();
    let [sound, unready, ahead, behind] =
        [(200, 0), (500, 0), (200, 30), (200, -3600)].map(|(status, skew)| answering(status, skew));
    let down = format!("http://{}", closed.address());
    examine(json!({"upstream": {"servers": [sound, unresolvable(), down, unready, ahead, behind]}}))
        .expect("upstream-dns", "info", &format!("{sound}: it is at 127.0.0.1"))
        .expect("upstream-connect", "info", &sound)
        .expect("upstream-clock", "info", &sound)
        .expect("upstream-dns", "error", "does not resolve")
        .expect("upstream-connect", "skipped", "its name does not resolve")
        .expect("upstream-connect", "error", &format!("{down}: cannot connect"))
        .expect("upstream-clock", "skipped", &down)
        .expect("upstream-connect", "error", &format!("{unready}: /readyz answers 500"))
        .expect("upstream-clock", "warning", "s ahead of")
        .expect("upstream-clock", "error", "s behind");
}

#[test]
fn an_upstream_of_another_ca_is_an_error_that_stops_the_clusters_checks() {
    let upstream = StandIn::start(Mode::FrontProxy);
    Report::of(&patched(upstream.config(), json!({"upstream": {"caFile": pki().clients.file}})))
        .expect("upstream-connect", "error", "set upstream.caFile")
        .expect("forwarded-identity", "skipped", "no API server can be used");
}

#[test]
#[ignore = "needs etcd"]
fn so_is_each_member_of_etcd() {
    let (etcd, closed, ahead) = (Etcd::start(), Port::reserve(), answering(200, 3600));
    let (sound, down) = (etcd.endpoint.url(), format!("http://{}", closed.address()));
    examine(json!({"store": {"etcd": {"urls": [sound, unresolvable(), down, ahead]}}}))
        .expect("etcd-dns", "info", &sound)
        .expect("etcd-connect", "info", &sound)
        .expect("etcd-clock", "info", &sound)
        .expect("etcd-dns", "error", "does not resolve")
        .expect("etcd-connect", "error", &down)
        .expect("etcd-clock", "skipped", &down)
        .expect("etcd-clock", "error", &format!("{ahead}: its clock is"));
    assert_eq!(etcd.dump("/openshift.io"), [], "the doctor wrote to the store");
}

#[test]
fn each_issuer_is_discovered() {
    let issuer = Issuer::start("ES256");
    let with = |patch: Value| {
        examine(json!({"authentication": {"jwt": [patched(issuer.entry(), json!({"issuer": patch}))]}}))
    };
    with(json!({})).assert_only_problems(&[]).expect("oidc-discovery", "info", "usable keys: 1");
    with(json!({"certificateAuthority": pki().clients.pem()})).expect("oidc-discovery", "error", "TLS with");
    with(json!({"url": format!("{}/", issuer.url())})).expect(
        "oidc-discovery",
        "error",
        "exactly as the issuer names itself",
    );

    let secret = Folder::new("doctor").write("secret", "secret");
    let provider = json!({"issuer": issuer.url(), "clientID": "propylon", "clientSecretFile": secret, "caFile": pki().cluster.file});
    let sign_in = json!({
        "serving": {"publicURL": "https://localhost"},
        "store": {},
        "oauth": {"identityProviders": [{"name": "corp", "openID": provider}]},
    });
    examine(sign_in.clone()).expect("oidc-discovery", "info", &issuer.url());
    issuer.server.set_health(Health::Failing);
    examine(sign_in).expect("oidc-discovery", "error", "500");
}
