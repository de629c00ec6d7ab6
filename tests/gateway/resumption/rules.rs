//! What goes up when a watch is resumed, what its client sees, and when it is not resumed.

use super::{
    FROM_FIVE, HELD, JSON, Scene, assert_passes, end_of_initial_events, event, parameter, resumptions,
};
use crate::balancing::wait_for_healthy;
use crate::support::*;

#[track_caller]
fn assert_from(target: &str, version: &str) {
    assert_eq!(parameter(target, "resourceVersion").as_deref(), Some(version), "{target}");
    assert_eq!(parameter(target, "allowWatchBookmarks").as_deref(), Some("true"), "{target}");
    for name in ["sendInitialEvents", "resourceVersionMatch", "endless"] {
        assert_eq!(parameter(target, name), None, "{target}");
    }
}

#[test]
fn it_goes_on_as_the_same_user_from_the_last_whole_event_or_hidden_bookmark() {
    for mode in [Mode::FrontProxy, Mode::Impersonation] {
        let scene = Scene::new(mode, json!({}));
        let query = format!("{FROM_FIVE}&allowWatchBookmarks=false&labelSelector=a%3Db");
        let (feed, mut watch, target) = scene.open(&query);
        assert_from(&target, "5");
        assert_passes(&feed, &mut watch, &event("ADDED", 6));
        feed.send(&event("BOOKMARK", 9));
        feed.send(event("MODIFIED", 10).strip_suffix("}\n").unwrap());
        drop(feed);

        let (feed, target) = scene.accept();
        assert_from(&target, "9");
        assert_eq!(parameter(&target, "labelSelector").as_deref(), Some("a=b"));
        assert_passes(&feed, &mut watch, &event("MODIFIED", 10));
        let seen = scene.upstream.take();
        assert_eq!(seen.len(), 2);
        for request in seen {
            assert_eq!(request.identity("user"), ["alice"]);
            assert!(request.identity("group").contains(&"staff".to_owned()), "{request:?}");
        }
        assert_eq!(resumptions(&scene.gateway, "resumed"), 1.0);
        drop(watch);
        assert_eq!(scene.annotation("resumed"), "1");

        let (feed, mut watch, _) = scene.open(&format!("{FROM_FIVE}&allowWatchBookmarks=true"));
        assert_passes(&feed, &mut watch, &event("BOOKMARK", 7));
        feed.break_off();
        assert_from(&scene.accept().1, "7");
    }
}

#[test]
fn a_table_has_its_columns_once_though_a_hidden_bookmark_took_them() {
    let scene = Scene::new(Mode::FrontProxy, json!({}));
    let table = |kind: &str, version: &str, has_columns: bool| {
        let columns =
            has_columns.then(|| json!([{"name": "Name", "description": "It has ] and \"rows\":."}]));
        let object = json!({
            "kind": "Table",
            "apiVersion": "meta.k8s.io/v1",
            "metadata": {"resourceVersion": version},
            "columnDefinitions": columns,
            "rows": [{"cells": [kind]}],
        });
        format!("{}\n", json!({"type": kind, "object": object}))
    };
    let request = scene.client.get(&format!("{HELD}{FROM_FIVE}"));
    let pending = request.header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io").start();
    let (feed, mut watch) = (scene.accept().0, pending.stream());
    feed.send(&(table("BOOKMARK", "6", true) + &table("ADDED", "7", false)));
    watch.expect(&table("ADDED", "7", true));
    assert_passes(&feed, &mut watch, &table("MODIFIED", "8", false));
    drop(feed);

    let (feed, _) = scene.accept();
    feed.send(&table("MODIFIED", "9", true));
    watch.expect(&table("MODIFIED", "9", false));
    drop(feed);

    let (feed, _) = scene.accept();
    feed.send(&(table("BOOKMARK", "10", true) + &table("DELETED", "11", false)));
    watch.expect(&table("DELETED", "11", false));
}

#[test]
fn it_is_not_resumed_within_initial_events_or_after_an_oversized_one() {
    let scene = Scene::new(Mode::FrontProxy, json!({}));
    let assert_aborted = |feed: Feed, watch: Pieces| {
        scene.upstream.take();
        feed.break_off();
        watch.rest().unwrap_err();
        scene.upstream.assert_untouched();
    };
    let initial = event("ADDED", 8) + &event("ADDED", 3);
    for (query, last) in [
        ("", event("MODIFIED", 20)),
        ("&resourceVersion=0", event("DELETED", 20)),
        (
            "&resourceVersion=5&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true",
            end_of_initial_events("20"),
        ),
    ] {
        // While the client has had nothing, the same request is safe.
        let (feed, mut watch, original) = scene.open(query);
        feed.break_off();
        let (feed, repeated) = scene.accept();
        for name in ["resourceVersion", "sendInitialEvents", "resourceVersionMatch"] {
            assert_eq!(parameter(&repeated, name), parameter(&original, name), "{repeated}");
        }
        assert_passes(&feed, &mut watch, &initial);
        assert_aborted(feed, watch);

        let (feed, mut watch, _) = scene.open(query);
        assert_passes(&feed, &mut watch, &format!("{initial}{last}"));
        feed.break_off();
        let (feed, target) = scene.accept();
        assert_from(&target, "20");
        assert_passes(&feed, &mut watch, &event("ADDED", 21));
    }
    assert!(scene.annotation("not-resumed").is_string());

    let (feed, mut watch, _) = scene.open(FROM_FIVE);
    let start = format!(r#"{{"type":"ADDED","object":{{"data":"{}"#, "x".repeat(5 << 20));
    assert_passes(&feed, &mut watch, &start);
    assert_passes(&feed, &mut watch, "\",\"metadata\":{\"resourceVersion\":\"6\"}}}\n");
    assert_passes(&feed, &mut watch, &event("ADDED", 7));
    assert_aborted(feed, watch);
    until("each is counted", || resumptions(&scene.gateway, "impossible") == 4.0);
}

#[test]
fn a_clean_end_with_no_deadline_is_resumed_only_if_its_server_is_leaving() {
    let [first, second] = [(); 2].map(|()| StandIn::start(Mode::FrontProxy));
    second.set_ready(false);
    let gateway =
        first.gateway(json!({"upstream": {"servers": [first.endpoint().url(), second.endpoint().url()]}}));
    wait_for_healthy(&gateway, 1);
    let client = gateway.client(&staff_certificate());
    let [(ending, ended), (feed, mut watch)] = [(); 2].map(|()| {
        let pending = client.get(&format!("{HELD}&resourceVersion=5")).start();
        (first.held().stream_with(&JSON), pending.stream())
    });
    second.set_ready(true);
    wait_for_healthy(&gateway, 2);
    drop(ending);
    assert_eq!(ended.rest().unwrap(), b"");
    second.assert_untouched();

    first.set_ready(false);
    drop(feed);
    assert_passes(&second.held().stream_with(&JSON), &mut watch, &event("ADDED", 6));
}

#[test]
fn a_websocket_watch_goes_up_as_a_plain_one_and_is_pinged() {
    let scene = Scene::new(Mode::FrontProxy, json!({"serving": {"keepAliveInterval": "500ms"}}));
    let mut lines = UPGRADE_TO_WEBSOCKET.map(|(name, value)| format!("{name}: {value}")).to_vec();
    lines.push("origin: https://localhost".to_owned());
    let mut socket = scene.client.socket();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    socket.send_head(&format!("GET {HELD}&resourceVersion=5&endless=true"), &lines);
    let (_feed, target) = scene.accept();
    assert_from(&target, "5");
    assert!(!scene.upstream.only().headers.contains_key("upgrade"));
    assert_eq!(socket.read_reply().status, 101);
    let mut opcode = [0];
    std::io::Read::read_exact(&mut socket, &mut opcode).unwrap();
    assert_eq!(opcode, [0x89]);
}

#[test]
fn with_the_key_off_a_watch_is_relayed_as_it_is() {
    let scene = Scene::new(Mode::FrontProxy, json!({"streams": {"resumeWatches": false}}));
    let (feed, mut watch, target) = scene.open(FROM_FIVE);
    assert_eq!(target, format!("{HELD}{FROM_FIVE}"));
    assert_passes(&feed, &mut watch, &event("BOOKMARK", 6));
    assert_passes(&feed, &mut watch, "{");
    feed.break_off();
    watch.rest().unwrap_err();
    let message = scene.client.get(&format!("{HELD}&endless=true")).send().refused(400);
    assert!(message.contains("resumeWatches"), "{message}");
    scene.upstream.only();
}
