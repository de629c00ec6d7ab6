//! A real API server's watches are cut at random bytes, and must equal its undisturbed ones.
//!
//! `PROPYLON_TEST_CUT_SEED` varies the places, and `PROPYLON_TEST_CUT_ROUNDS` makes more of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{end_of_initial_events, event, resumptions, unzipped};
use crate::support::cutting_proxy::{Cut, CuttingProxy};
use crate::support::*;

const EVENTS: usize = 30;
const CUTS: usize = 6;
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const JSON_METADATA: &str = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
const PROTOBUF_METADATA: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
const WATCH_LIST: &str = "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Http2,
    Http1,
    WebSocket,
    GzippedWatchList,
}

/// Makes `EVENTS` changes. Gives the target of a watch that replays them, and the version before them.
fn history(cluster: &Cluster, collection: &str, api_version: &str, kind: &str) -> (String, String) {
    let any_state = format!("{collection}?watch=1&resourceVersion=0");
    until("the watch cache is ready", || cluster.admin.get(&any_state).start().head() == 200);
    // Applied, since a create waits 2 s while its CRD is new.
    let apply = |name: &str, number: usize| {
        // Each of these could mislead a search for the version or for the end of the event.
        let text = format!("{number}: \"}}}}\n{{\"type\":\"BOOKMARK\",\"resourceVersion\":\"1\"}} é \\");
        let decoys = json!({"resourceVersion": "1", "metadata": text, "columnDefinitions": "[]"});
        let metadata = json!({"name": name, "annotations": decoys});
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        object["data"] = if kind == "ConfigMap" { decoys } else { json!({"metadata": decoys}) };
        let request = cluster.admin.request(Method::PATCH, &format!("{collection}/{name}?fieldManager=test"));
        request
            .header("content-type", "application/apply-patch+yaml")
            .body(object.to_string())
            .send()
            .ok()
            .json()
    };
    let version = apply("first", 0)["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    for number in 0..EVENTS {
        let name = format!("object-{}", number / 3);
        match number % 3 {
            2 => cluster.delete(&format!("{collection}/{name}")),
            _ => drop(apply(&name, number)),
        }
    }
    (format!("{collection}?watch=1&timeoutSeconds=300&resourceVersion={version}"), version)
}

/// Gives its group. With a column of its own, its table has no age, which would differ between two watches.
fn define_widgets(cluster: &Cluster) -> String {
    let group = format!("{}.example.com", unique("resumption"));
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "additionalPrinterColumns": [{"name": "Text", "type": "string", "jsonPath": ".data.metadata.metadata"}],
    });
    let names = json!({"plural": "widgets", "kind": "Widget"});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    cluster.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &json!({"metadata": {"name": format!("widgets.{group}")}, "spec": spec}),
    );
    group
}

/// The whole events among these bytes, each with its framing.
fn split(mut bytes: &[u8], accept: &str) -> Vec<Vec<u8>> {
    let mut events = Vec::new();
    loop {
        let length = if accept.starts_with(PROTOBUF) {
            bytes.first_chunk::<4>().map(|length| 4 + u32::from_be_bytes(*length) as usize)
        } else {
            bytes.iter().position(|byte| *byte == b'\n').map(|end| end + 1)
        };
        let Some((event, rest)) = length.and_then(|length| bytes.split_at_checked(length)) else {
            return events;
        };
        events.push(event.to_vec());
        bytes = rest;
    }
}

/// Reads at least `count` events.
fn read(client: &Client, target: &str, accept: &str, way: Way, count: usize) -> Vec<Vec<u8>> {
    let get = |version| client.speaking(version).get(target).header("accept", accept);
    let request = match way {
        Way::Http2 => get(Version::HTTP_2),
        Way::Http1 => get(Version::HTTP_11),
        Way::GzippedWatchList => get(Version::HTTP_2).header("accept-encoding", "gzip"),
        Way::WebSocket => {
            let mut socket = client.websocket(target, &[("accept", accept)]).unwrap();
            let next = |_| {
                let message = socket.message();
                assert_eq!((message.is_text(), message.is_binary()), (accept == JSON, accept != JSON));
                message.into_data().to_vec()
            };
            return (0..count).map(next).collect();
        }
    };
    let (mut watch, mut bytes) = (request.start().stream(), Vec::new());
    loop {
        let plain = if way == Way::GzippedWatchList { unzipped(&bytes).0 } else { bytes.clone() };
        let events = split(&plain, accept);
        if events.len() >= count {
            return events;
        }
        bytes.extend(watch.piece());
    }
}

/// None is past a tenth of the history, so that all of them together fall within it.
fn cuts(seed: (usize, usize, usize), history_bytes: usize) -> Vec<Cut> {
    let cut = |number: usize| {
        let mut hasher = DefaultHasher::new();
        (seed, number).hash(&mut hasher);
        let random = hasher.finish() as usize;
        Cut {
            after: (random >> 2) % (history_bytes / 10),
            is_clean: random & 1 == 0,
            is_gzipped: random & 2 == 0,
        }
    };
    (0..CUTS).map(cut).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_watch_that_is_cut_at_random_bytes_equals_an_undisturbed_one_in_each_encoding() {
    let cluster = Cluster::shared();
    let (namespace, group) = (cluster.namespace(), define_widgets(&cluster));
    let (maps, version) =
        history(&cluster, &format!("/api/v1/namespaces/{namespace}/configmaps"), "v1", "ConfigMap");
    let widgets = format!("/apis/{group}/v1/namespaces/{namespace}/widgets");
    let (widgets, _) = history(&cluster, &widgets, &format!("{group}/v1"), "Widget");

    let initial = [event("ADDED", 3), event("ADDED", 2), end_of_initial_events(&version)];
    let own = Credential::direct(GATEWAY_USER, &["propylon:gateways"]);
    let proxy = CuttingProxy::before(*cluster.api, own, initial.concat());
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"servers": [proxy.endpoint.url()]}}));
    let (admin, endpoint) = (&cluster.admin, *gateway);
    let (seed, rounds) = (size("PROPYLON_TEST_CUT_SEED", 1), size("PROPYLON_TEST_CUT_ROUNDS", 2));

    let compare = |case: usize, target: &str, accept: &str, way: Way| {
        let direct = if way == Way::WebSocket { way } else { Way::Http1 };
        let (mut expected, mut target) = (read(admin, target, accept, direct, EVENTS), target.to_owned());
        let history_bytes = expected.concat().len();
        if way == Way::GzippedWatchList {
            expected = [initial.clone().map(String::into_bytes).to_vec(), expected].concat();
            target.push_str(WATCH_LIST);
        }
        for round in 0..rounds {
            let (user, cuts) = (unique("user"), cuts((seed, case, round), history_bytes));
            let context = format!("seed {seed}, {way:?} of {target} as {accept}, with {cuts:?}");
            proxy.plan(&user, cuts);
            let client = endpoint.client(&Credential::user(&user, &["system:masters"]));
            let found = read(&client, &target, accept, way, expected.len());
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(
                    found.escape_ascii().to_string(),
                    expected.escape_ascii().to_string(),
                    "{context}"
                );
            }
            assert_eq!((found.len(), proxy.cuts_left(&user)), (expected.len(), 0), "{context}");
        }
    };
    let cases = [
        (&maps, JSON, Way::Http2),
        (&maps, PROTOBUF, Way::Http2),
        (&maps, JSON_METADATA, Way::Http1),
        (&maps, PROTOBUF_METADATA, Way::Http1),
        (&maps, JSON, Way::WebSocket),
        (&maps, PROTOBUF, Way::WebSocket),
        (&maps, JSON, Way::GzippedWatchList),
        (&widgets, JSON, Way::Http1),
        (&widgets, TABLE, Way::Http2),
    ];
    std::thread::scope(|scope| {
        for (case, (target, accept, way)) in cases.into_iter().enumerate() {
            let (compare, thread) = (&compare, std::thread::Builder::new().name(format!("{way:?} {accept}")));
            thread.spawn_scoped(scope, move || compare(case, target.as_str(), accept, way)).unwrap();
        }
    });
    assert!(resumptions(&gateway, "resumed") >= (cases.len() * rounds) as f64);
    assert_eq!(resumptions(&gateway, "impossible"), 0.0);
}
