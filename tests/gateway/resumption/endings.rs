//! What ends a watch that could be resumed, and how its client is told.

use rustix::process::Signal;

use super::{
    FROM_FIVE, HELD, JSON, Scene, assert_passes, event, only_error, parameter, resumptions, unzipped,
};
use crate::balancing::wait_for_healthy;
use crate::support::cutting_proxy::gzipped;
use crate::support::*;

const EXPIRED: &str =
    r#"{"kind":"Status","apiVersion":"v1","message":"too old","reason":"Expired","code":410}"#;
const FORBIDDEN: &str =
    r#"{"kind":"Status","apiVersion":"v1","message":"no","reason":"Forbidden","code":403}"#;

fn lock(gateway: &Gateway, user: &str) {
    let root = gateway.kubectl(&Credential::user("root", &["system:masters"]));
    root.propylon(&format!("user lock {user}"), 0);
}

#[test]
fn the_upstreams_refusals_are_passed_on_unless_they_pass_by_themselves() {
    let scene = Scene::new(Mode::FrontProxy, json!({}));
    let pending = scene.client.get(&format!("{HELD}{FROM_FIVE}")).start();
    scene.upstream.held().reply(410, &JSON, EXPIRED);
    pending.reply().refused(410);

    let rest_after = |status, body| {
        let (feed, watch, _) = scene.open(FROM_FIVE);
        feed.break_off();
        scene.upstream.held().reply(status, &JSON, body);
        watch.rest().unwrap()
    };
    assert_eq!(only_error(&rest_after(410, EXPIRED), 410)["reason"], "Expired");
    assert_eq!(resumptions(&scene.gateway, "expired"), 1.0);
    only_error(&rest_after(403, FORBIDDEN), 403);
    assert_eq!(resumptions(&scene.gateway, "refused"), 1.0);
    assert_eq!(rest_after(404, "{}"), b"");

    // A server whose cache is loading answers 429. One that lacks the history says so in the stream.
    let (feed, watch, _) = scene.open(FROM_FIVE);
    feed.break_off();
    scene.upstream.held().reply(429, &[("retry-after", "1")], "{}");
    let (feed, _) = scene.accept();
    scene.upstream.take();
    let error = format!("{{\"type\":\"ERROR\",\"object\":{EXPIRED}}}\n");
    feed.send(&error);
    drop(feed);
    assert_eq!(String::from_utf8(watch.rest().unwrap()).unwrap(), error);
    scene.upstream.assert_untouched();
}

#[test]
fn a_lock_or_the_clients_deadline_ends_the_wait_and_others_go_on() {
    let mut scene = Scene::new(Mode::FrontProxy, json!({"store": {"embedded": {}}}));
    let (_feed, locked, _) = scene.open(FROM_FIVE);
    scene.client = scene.gateway.client(&Credential::user("bob", &["staff"]));
    let (_feed, mut spared, _) = scene.open(FROM_FIVE);
    let (_feed, brief, _) = scene.open("&resourceVersion=5&timeoutSeconds=2");
    scene.upstream.stop();
    wait_for_healthy(&scene.gateway, 0);

    lock(&scene.gateway, "alice");
    let status = only_error(&locked.rest().unwrap(), 403);
    assert!(status["message"].as_str().unwrap().contains("is locked"), "{status}");
    assert_eq!(brief.rest().unwrap(), b"");

    scene.upstream.take();
    scene.upstream.listen();
    let (feed, target) = scene.accept();
    let seconds: u32 = parameter(&target, "timeoutSeconds").unwrap().parse().unwrap();
    assert!((200..300).contains(&seconds), "{target}");
    assert_passes(&feed, &mut spared, &event("ADDED", 6));
    assert_eq!(scene.upstream.only().identity("user"), ["bob"]);
}

#[test]
fn a_gzipped_watch_is_told_of_its_revocation_and_drained_cleanly() {
    for resumes in [true, false] {
        let mut scene = Scene::new(
            Mode::FrontProxy,
            json!({
                "store": {"embedded": {}},
                "streams": {"resumeWatches": resumes},
                "serving": {"shutdownDelay": "0s"},
            }),
        );
        let added = event("ADDED", 6).into_bytes();
        let [revoked, drained] = ["alice", "bob"].map(|user| {
            let client = scene.gateway.client(&Credential::user(user, &["staff"]));
            let pending = client.get(&format!("{HELD}{FROM_FIVE}")).header("accept-encoding", "gzip").start();
            let feed = scene.upstream.held().stream_with(&[JSON[0], ("content-encoding", "gzip")]);
            feed.send_bytes(gzipped(&added));
            let (mut watch, mut bytes) = (pending.stream(), Vec::new());
            while unzipped(&bytes).0 != added {
                bytes.extend(watch.piece());
            }
            (feed, watch, bytes)
        });
        let rest = |(_feed, watch, start): (Feed, Pieces, Vec<u8>)| {
            let (mut plain, is_whole) = unzipped(&[start, watch.rest().unwrap()].concat());
            assert!(is_whole, "the gzip stream is unfinished");
            plain.split_off(added.len())
        };
        lock(&scene.gateway, "alice");
        only_error(&rest(revoked), 403);
        scene.gateway.process.signal(Signal::TERM);
        assert_eq!(rest(drained), b"");
    }
}
