use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::base::model::sha256;

/// This is 2026-01-01T00:00:00Z.
const MIDNIGHT: i64 = 1_767_225_600;
const LATER: i64 = MIDNIGHT + 9 * DAY_SECONDS;

fn archive() -> (tempfile::TempDir, Arc<Archive>) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::in_folder(folder.path().to_owned(), Arc::default());
    (folder, Arc::new(archive))
}

/// The padding does not compress, so that a few hundred events make a part that is read by its index.
fn event(user: &str, second: i64, patch: Value) -> Bytes {
    let (id, time) = (format!("{user}@{second}"), Timestamp::from_second(MIDNIGHT + second).unwrap());
    let mut event = json!({
        "auditID": id,
        "stage": "ResponseComplete",
        "verb": "delete",
        "user": {"username": user},
        "userAgent": format!("{:?}", [0, 1, 2, 3].map(|salt| sha256(format!("{id}{salt}")))),
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "web"},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": time,
        "stageTimestamp": time,
        "annotations": {"authorization.k8s.io/decision": "allow"},
    });
    json_patch::merge(&mut event, &patch);
    event.to_string().into()
}

fn plain(user: &str, seconds: impl IntoIterator<Item = i64>) -> Vec<Bytes> {
    seconds.into_iter().map(|second| event(user, second, json!({}))).collect()
}

fn ids(user: &str, seconds: impl IntoIterator<Item = i64>) -> Vec<String> {
    seconds.into_iter().map(|second| format!("{user}@{second}")).collect()
}

fn scope(user: &str) -> Scope {
    Scope { user: Some(user.to_owned()), until: i64::MAX, home: "home".to_owned(), ..Scope::default() }
}

fn filter(limit: usize) -> Filter {
    Filter { limit, patience: Duration::from_secs(60), ..Filter::default() }
}

/// Gives the IDs on all pages.
async fn paged(archive: &Arc<Archive>, scope: Scope, mut filter: Filter) -> Vec<String> {
    let mut all = Vec::new();
    loop {
        let page = timeline(archive, scope.clone(), filter.clone()).await.unwrap();
        assert!(page.warnings.is_empty() && page.items.len() <= filter.limit, "{:?}", page.warnings);
        all.extend(page.items.into_iter().map(|(id, _)| id));
        filter.after = page.next;
        if filter.after.is_none() {
            return all;
        }
    }
}

async fn found(archive: &Arc<Archive>, user: &str) -> Vec<String> {
    paged(archive, scope(user), filter(1000)).await
}

async fn kinds(archive: &Archive) -> Vec<Kind> {
    layout::objects(archive, MIDNIGHT).await.unwrap().iter().map(|object| object.kind).collect()
}

#[tokio::test]
async fn a_merge_that_is_cut_repeated_or_late_loses_nothing_and_doubles_nothing() {
    let (_folder, archive) = archive();
    let batches = [plain("ann", 0..3), plain("busy", 0..300), plain("zed", 5..7), plain("ann", 3..5)];
    for batch in batches.iter().chain(&batches) {
        write(&archive, batch.clone()).await.unwrap();
    }
    assert_eq!(merge(&archive, 0, MIDNIGHT + 600).await.unwrap(), 0, "the window is still open");
    assert_eq!(kinds(&archive).await, [Kind::Batch; 4]);

    let (one, other, meanwhile) =
        tokio::join!(merge(&archive, 0, LATER), merge(&archive, 0, LATER), found(&archive, "ann"));
    assert!(one.is_ok() && other.is_ok());
    assert_eq!((meanwhile, kinds(&archive).await), (ids("ann", 0..5), vec![Kind::Part]));
    let part = layout::parts(&archive, MIDNIGHT).await.unwrap().remove(0);
    let index = archive.get(&part.index_path(), None).await.unwrap().unwrap();
    let ranges = serde_json::from_slice::<part::Index>(&index).unwrap().ranges("zed", part.size).unwrap();
    assert!(
        part.size > 32 << 10 && ranges.len() == 1 && ranges[0].end - ranges[0].start < 2000,
        "{ranges:?}"
    );

    // A merge died before it had deleted this batch, and an outage held up the next.
    write(&archive, batches[0].clone()).await.unwrap();
    write(&archive, plain("ann", 5..6)).await.unwrap();
    for _ in 0..2 {
        assert_eq!(found(&archive, "ann").await, ids("ann", 0..6));
        assert_eq!(summary(&archive, scope("ann")).await.unwrap().events, 6);
        merge(&archive, 0, LATER).await.unwrap();
    }
    assert_eq!(kinds(&archive).await, [Kind::Part; 2]);

    // Another died between the index and the part.
    archive.delete(&part.path()).await.unwrap();
    for batch in batches {
        write(&archive, batch).await.unwrap();
    }
    merge(&archive, 0, LATER).await.unwrap();
    assert_eq!(kinds(&archive).await, [Kind::Part; 2]);
    assert_eq!(found(&archive, "busy").await, ids("busy", 0..300));
    archive.put(&part.index_path(), "damaged".into()).await.unwrap();
    assert_eq!(found(&archive, "zed").await, ids("zed", 5..7));
}

#[tokio::test]
async fn pages_cross_midnight_both_ways_and_go_on_where_time_ran_out() {
    let (_folder, archive) = archive();
    assert!(!timeline(&archive, scope("ann"), filter(1)).await.unwrap().is_archived);
    for seconds in [-700..-698, -2..2, 2..4, 900..902] {
        write(&archive, plain("ann", seconds)).await.unwrap();
    }
    assert_eq!(archive.folders("events").await.unwrap(), ["day=2025-12-31", "day=2026-01-01"]);
    assert!(timeline(&archive, scope("nobody"), filter(1)).await.unwrap().is_archived);
    merge(&archive, 0, MIDNIGHT).await.unwrap();
    let mut wanted = ids("ann", [-700, -699, -2, -1, 0, 1, 2, 3, 900, 901]);
    for is_newest_first in [false, true] {
        for filter in [filter(1), filter(3), filter(10), Filter { patience: Duration::ZERO, ..filter(10) }] {
            assert_eq!(paged(&archive, Scope { is_newest_first, ..scope("ann") }, filter).await, wanted);
        }
        wanted.reverse();
    }
    let (since, until) = ((MIDNIGHT - 1) * 1_000_000, (MIDNIGHT + 2) * 1_000_000);
    let anyone = Scope { user: None, since, until, ..scope("") };
    assert_eq!(paged(&archive, anyone, filter(2)).await, ids("ann", -1..3));
}

#[tokio::test]
async fn an_event_is_found_once_under_each_of_its_people_and_damage_is_named() {
    let (_folder, archive) = archive();
    let exec = |stage: &str| json!({"stage": stage, "verb": "get", "objectRef": {"subresource": "exec"}});
    let step = json!({"annotations": {
        "authorization.k8s.io/decision": null,
        "audit.propylon.internal/transition": "Granted",
        "audit.propylon.internal/requester": "zed",
        "audit.propylon.internal/by": "ann",
    }});
    let acting = json!({"impersonatedUser": {"username": "zed", "groups": ["ops", "system:authenticated"]}});
    let elsewhere = json!({"verb": "create", "annotations": {"audit.propylon.internal/cluster": "prod"}});
    let mut events = plain("busy", 0..300);
    events.extend(
        ["RequestReceived", "ResponseStarted", "ResponseComplete"].map(|it| event("ann", 1, exec(it))),
    );
    events.extend([event("ann", 2, acting), event("gateway", 3, step), event("ann", 4, elsewhere)]);
    write(&archive, events).await.unwrap();
    merge(&archive, 0, LATER).await.unwrap();

    assert_eq!(found(&archive, "ann").await, ["ann@1", "ann@2", "gateway@3", "ann@4"]);
    assert_eq!(found(&archive, "zed").await, ["ann@2", "gateway@3"]);
    let at_prod = Scope { clusters: Some(vec!["prod".to_owned()]), ..scope("ann") };
    assert_eq!(paged(&archive, at_prod, filter(9)).await, ["ann@4"]);
    let used = json!(summary(&archive, scope("ann")).await.unwrap().used);
    let row =
        |row: &Value| ["cluster", "verb", "resource", "name"].map(|key| row[key].as_str().unwrap()).join(" ");
    assert_eq!(
        used.as_array().unwrap().iter().map(row).collect::<Vec<_>>(),
        [
            "home get pods/exec web",
            "home impersonate groups ops",
            "home impersonate users zed",
            "prod create pods "
        ]
    );

    let damaged = "events/day=2026-01-01/000001-000002-0123456789abcdef01234567.json.gz";
    archive.put(damaged, "not gzip".into()).await.unwrap();
    merge(&archive, 0, LATER).await.unwrap();
    let page = timeline(&archive, scope("ann"), filter(9)).await.unwrap();
    assert!(page.items.len() == 4 && page.warnings.concat().contains(damaged), "{:?}", page.warnings);
}

#[tokio::test]
async fn a_summary_has_only_the_users_own_lasting_rights_and_a_timeline_hides_no_change() {
    let (_folder, archive) = archive();
    let code = |code: u16| json!({"responseStatus": {"code": code}});
    let create = |uri: &str| json!({"verb": "create", "requestURI": uri});
    let constraint = json!({"impersonationConstraint": "impersonate:user-info"});
    let patches = [
        code(401),
        code(403),
        code(405),
        create("/api/v1/namespaces/shop/pods?fieldManager=a/b"),
        create("/clusters/home/apis/g/v1/namespaces/shop/pods/"),
        create("/api/v1/namespaces/shop/pods/web"),
        json!({"impersonatedUser": {"username": "zed"}, "authenticationMetadata": constraint}),
        json!({"annotations": {"audit.propylon.internal/access-request": "ann-1"}}),
        json!({"user": {"username": "root"}, "impersonatedUser": {"username": "ann", "groups": ["ops"]}}),
        json!({"user": {"username": "root"}, "impersonatedUser": {"username": "ann"}}),
    ];
    let mut events: Vec<_> = (0..).zip(patches).map(|(second, patch)| event("ann", second, patch)).collect();
    let tunnel = json!({
        "stage": "ResponseStarted",
        "verb": "get",
        "objectRef": {"resource": "nodes", "subresource": "proxy"},
        "responseStatus": {"code": 101},
    });
    events.extend([event("bob", 0, tunnel), event("bob", 1, json!({"requestURI": "/a?dryRun=All"}))]);
    let get = |resource: &str, name: usize| {
        let (id, object) =
            (format!("{resource}{name}"), json!({"resource": resource, "name": name.to_string()}));
        event("busy", 0, json!({"auditID": id, "verb": "get", "objectRef": object}))
    };
    events.extend((0..2).map(|name| get("secrets", name)).chain((0..20_010).map(|name| get("pods", name))));
    write(&archive, events).await.unwrap();

    let summed = async |user: &str| {
        let summary = summary(&archive, scope(user)).await.unwrap();
        let row = |it: &Value| json!([it["verb"], it["resource"], it["name"], it["count"]]);
        let rows: Value = summary.used.iter().map(|used| row(&json!(used))).collect();
        (rows, summary.warnings.join("\n"))
    };
    let (rows, notes) = summed("ann").await;
    assert_eq!(rows, json!([["create", "pods", "", 2], ["create", "pods", "web", 1]]));
    assert!(["in force: 1", "would widen: 1", "--as: 2"].iter().all(|it| notes.contains(it)), "{notes}");
    let (rows, notes) = summed("busy").await;
    assert_eq!(
        rows,
        json!([["get", "pods", "", 20_010], ["get", "secrets", "0", 1], ["get", "secrets", "1", 1]])
    );
    assert!(notes.ends_with("1 in all, such as get pods in \"shop\""), "{notes}");

    let items = timeline(&archive, scope("bob"), filter(9)).await.unwrap().items;
    let shown: Value = items.iter().map(|(_, spec)| json!([spec["type"], spec["message"]])).collect();
    assert_eq!(shown, json!([["Shell", null], ["Write", null]]));
}
