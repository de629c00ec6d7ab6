//! client-go keeps its place after a 429 and lists again after a 503, so watches alone get 429.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{FROM_FIVE, HELD, Scene, event, only_error, resumptions};
use crate::balancing::wait_for_healthy;
use crate::support::json_server::{Health, JsonServer};
use crate::support::*;

/// Gives the message.
#[track_caller]
fn assert_keeps_its_place(reply: &Reply) -> String {
    assert!(reply.header("retry-after").is_some(), "{reply:?}");
    reply.refused(429)
}

#[track_caller]
fn assert_only_watches_get_429(client: &Client) {
    let list = client.get("/api/v1/pods").send();
    list.refused(503);
    for target in ["/api/v1/pods?watch=1", "/api/v1/watch/pods"] {
        let watch = client.get(target).send();
        assert_keeps_its_place(&watch);
        assert_eq!(watch.json()["details"]["causes"], list.json()["details"]["causes"]);
    }
    assert_eq!(client.websocket("/api/v1/pods?watch=1", &[]).err().unwrap().status, 429);
    client.get("/api/v1/namespaces/a/pods/p/log?follow=true").send().refused(503);
}

#[test]
fn while_it_loads() {
    let upstream = StandIn::start(Mode::FrontProxy);
    upstream.refuse_own_calls(true);
    let gateway = Gateway::launch(&write_config(&upstream.config()), "debug");
    // No policy file names this user, so the answer needs the cluster's roles.
    assert_only_watches_get_429(&gateway.client(&Credential::user("bob", &[])));
    upstream.assert_untouched();
}

#[test]
fn with_no_upstream_and_when_the_wait_for_one_is_over() {
    let mut scene = Scene::new(Mode::FrontProxy, json!({"streams": {"resumeTimeout": "1s"}}));
    let (_feed, watch, _) = scene.open(FROM_FIVE);
    let stopped = Instant::now();
    scene.upstream.stop();
    only_error(&watch.rest().unwrap(), 429);
    assert!(stopped.elapsed() >= Duration::from_millis(500), "it did not wait");
    assert_eq!(resumptions(&scene.gateway, "timed_out"), 1.0);
    assert!(scene.annotation("not-resumed").is_string());

    wait_for_healthy(&scene.gateway, 0);
    assert_only_watches_get_429(&scene.client);
}

#[test]
fn while_it_drains_and_no_watch_ends_so_soon_that_its_client_lists() {
    let webhook = JsonServer::start(|_| json!({"status": {"allowed": true}}));
    let kubeconfig = Folder::new("webhook")
        .write("kubeconfig", webhook.endpoint.kubeconfig(&Credential::None).to_string());
    let mut scene = Scene::new(
        Mode::FrontProxy,
        json!({
            "serving": {"shutdownDelay": "0s", "shutdownTimeout": "10m"},
            "authorization": {"modes": ["RBAC", "Webhook"], "webhook": {"kubeconfig": kubeconfig, "timeout": "45s"}},
        }),
    );
    // The webhook holds these two until the drain has begun.
    webhook.set_health(Health::Waiting);
    let bob = scene.gateway.client(&Credential::user("bob", &[]));
    let [late, log] = [HELD, "/api/v1/namespaces/a/pods/p/log?follow=true"].map(|it| bob.get(it).start());
    until("both are being authorized", || webhook.calls("").len() >= 2);
    let (unanswered, _held) = (scene.client.get(HELD).start(), scene.upstream.held());
    let opened = Instant::now();
    let (feed, watch, _) = scene.open(FROM_FIVE);
    feed.send(&event("ADDED", 6)[..40]);

    scene.gateway.process.signal(Signal::TERM);
    assert_eq!(watch.rest().unwrap(), b"", "half an event is never passed");
    assert!(opened.elapsed() >= Duration::from_secs(1), "client-go lists again after so short a watch");
    assert_keeps_its_place(&unanswered.reply());
    webhook.set_health(Health::Up);
    assert_eq!(assert_keeps_its_place(&late.reply()), log.reply().refused(503));
}
