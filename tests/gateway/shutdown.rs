//! SIGTERM: fail readiness, send clients away, finish what is short, close what is long.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn readiness_fails_first_while_requests_are_still_served() {
    let upstream = StandIn::start(Mode::Plain);
    let mut gateway = upstream.gateway(json!({"serving": {"shutdownDelay": "10m"}}));
    let client = gateway.client(&staff_certificate()).speaking(Version::HTTP_11);
    let is_last = || client.get("/x").send().ok().headers.get("connection").is_some_and(|it| it == "close");
    assert!(!is_last());
    gateway.process.signal(Signal::TERM);
    until("readiness fails", || gateway.admin.get("/readyz").status() == 503);
    gateway.client(&staff_certificate()).get("/x").send().ok();
    assert!(is_last(), "a kept connection is told of the end before it is closed");
    assert_eq!(gateway.admin.get("/livez").status(), 200);
}

#[test]
fn a_drain_finishes_short_requests_and_closes_streams() {
    let upstream = StandIn::start(Mode::FrontProxy);
    // Only the plain relay passes on half an event.
    let mut gateway = upstream.gateway(json!({
        "serving": {"shutdownDelay": "0s", "shutdownTimeout": "10m"},
        "streams": {"resumeWatches": false},
    }));
    let client = gateway.client(&staff_certificate());
    let short = [Version::HTTP_2, Version::HTTP_11]
        .map(|version| (client.speaking(version).get("/held").start(), upstream.held()));
    let (feed, mut watch) = upstream.watch(&client);
    feed.send("{}\n");
    watch.expect("{}\n");
    let (half_feed, mut half) = upstream.watch(&client);
    half_feed.send(r#"{"type":"#);
    half.expect(r#"{"type":"#);
    let (mut near, mut far) = upstream.tunnel(&client, "SPDY/3.1");

    gateway.process.signal(Signal::TERM);
    assert_eq!(watch.rest().unwrap(), b"", "a watch ends cleanly between events");
    assert!(half.rest().is_err(), "but never in the middle of one");
    near.rest();
    far.rest();
    assert!(client.get("/x").try_send().is_err(), "the connection has had its GOAWAY");

    for (pending, held) in short {
        held.reply(200, &[], "done");
        assert_eq!(pending.reply().ok().text(), "done");
    }
    assert_eq!(gateway.process.wait().code, Some(0));
    assert!(!gateway.log().contains("shutdownTimeout is over"));
}

#[test]
fn a_request_that_never_ends_does_not_keep_the_process() {
    let upstream = StandIn::start(Mode::Plain);
    let mut gateway = upstream.gateway(json!({"serving": {"shutdownDelay": "0s", "shutdownTimeout": "1s"}}));
    let pending = gateway.client(&staff_certificate()).get("/held").start();
    let _unanswered = upstream.held();
    gateway.process.signal(Signal::TERM);
    assert_eq!(gateway.process.wait().code, Some(0));
    assert!(pending.try_reply().is_err());
}
