//! The gateway's own resources behave as a custom resource does, which runs the same steps as the control.

use super::site::{Plan, Site};
use crate::support::*;

const OURS: &str = "access.propylon.internal/v1";
const LOCKS: &str = "/apis/access.propylon.internal/v1/userlocks";

/// A kind that can be written, with one field and two values for it.
struct Writable {
    api_version: String,
    kind: &'static str,
    field: &'static str,
    values: [Value; 2],
}

impl Writable {
    fn resource(&self) -> String {
        format!("{}s.{}", self.kind.to_lowercase(), self.api_version.trim_end_matches("/v1"))
    }

    fn path(&self) -> String {
        format!("/apis/{}/{}s", self.api_version, self.kind.to_lowercase())
    }

    fn object(&self, name: &str, field: &str, value: &Value) -> Value {
        let fields = field.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
        patched(
            json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": name}}),
            fields,
        )
    }
}

fn control(cluster: &Cluster) -> Writable {
    let group = format!("{}.example.com", unique("control"));
    let spec = json!({"type": "object", "properties": {"reason": {"type": "string", "description": "Why."}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    until("its schema is published", || {
        cluster.admin.get(&format!("/openapi/v3/apis/{group}/v1")).status() == 200
    });
    Writable {
        api_version: format!("{group}/v1"),
        kind: "Widget",
        field: "spec.reason",
        values: [json!("one"), json!("two")],
    }
}

#[test]
#[ignore = "needs a control plane and helm"]
fn kubectl_and_helm_treat_every_writable_resource_as_a_custom_one() {
    let cluster = Cluster::shared();
    let site = Plan::on(&cluster, &[]).start();
    let ours = |api_version: &str, kind, field, values| Writable {
        api_version: api_version.to_owned(),
        kind,
        field,
        values,
    };
    let kinds = [
        control(&cluster),
        ours(OURS, "UserLock", "spec.reason", [json!("one"), json!("two")]),
        ours("user.openshift.io/v1", "Group", "users", [json!(["ann"]), json!(["bob"])]),
        ours("user.openshift.io/v1", "User", "fullName", [json!("one"), json!("two")]),
    ];
    std::thread::scope(|scope| {
        kinds.iter().for_each(|kind| drop(scope.spawn(|| write_with_kubectl(&site, kind))))
    });

    let (root, namespace) = (site.root(), cluster.namespace());
    std::fs::create_dir_all(root.home.join("chart/templates")).unwrap();
    root.home.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    let helm = |line: &str| {
        let output = Process::spawn(root.command_of("helm", &format!("{line} -n {namespace}"))).wait();
        assert_eq!(output.code, Some(0), "helm {line}: {output:?}");
    };
    let read =
        |kind: &Writable| site.client(&root_credential()).get(&format!("{}/charted", kind.path())).send();
    for version in [0, 1] {
        for kind in &kinds {
            let object = kind.object("charted", kind.field, &kind.values[version]);
            root.home.write(&format!("chart/templates/{}.yaml", kind.kind), object.to_string());
        }
        helm("upgrade --install release ./chart --wait");
        for kind in &kinds {
            let object = read(kind).ok().json();
            assert_eq!(kind.field.split('.').fold(&object, |at, key| &at[key]), &kind.values[version]);
            assert_eq!(object["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
        }
    }
    helm("uninstall release --wait");
    kinds.iter().for_each(|kind| drop(read(kind).refused(404)));
}

fn root_credential() -> Credential {
    Credential::user("root", &["system:masters"])
}

fn write_with_kubectl(site: &Site, kind: &Writable) {
    let (root, client, resource) = (site.root(), site.client(&root_credential()), kind.resource());
    let file = |name: &str, field: &str, value: usize| {
        drop(root.home.write("it.json", kind.object(name, field, &kind.values[value]).to_string()))
    };
    let read = |name: &str| client.get(&format!("{}/{name}", kind.path())).send();
    let value_of =
        |name: &str| kind.field.split('.').fold(&read(name).ok().json(), |at, key| &at[key]).clone();
    let says = |text: String, wanted: &str| assert!(text.contains(wanted), "{}: {text}", kind.kind);

    says(
        root.ok(&format!(
            "explain {}s --recursive --api-version {}",
            kind.kind.to_lowercase(),
            kind.api_version
        )),
        kind.field.rsplit('.').next().unwrap(),
    );
    file("a", &format!("{}z", kind.field), 0);
    says(root.fails("apply -f it.json"), &format!("unknown field \"{}z\"", kind.field));
    root.fails("apply --server-side -f it.json");
    file("a", kind.field, 0);
    says(root.ok("apply -f it.json --dry-run=server"), "created");
    read("a").refused(404);
    says(root.ok("apply -f it.json"), "created");
    says(root.ok("apply -f it.json"), "unchanged");
    let mut watch = root.spawn(&format!("get {resource} -w -l team=x --output-watch-events"));

    root.ok(&format!("label {resource} a team=x"));
    watch.wait_for_stdout("ADDED");
    says(root.fails(&format!("label {resource} a team=y")), "already has a value");
    let labelled = read("a").json();
    client
        .patch(&format!("{}/a", kind.path()), &json!({"metadata": {"labels": {"not a key": "x"}}}))
        .send()
        .refused(422);
    root.ok(&format!("annotate {resource} a note=kept"));
    watch.wait_for_stdout("MODIFIED");
    let stale =
        client.request(Method::PUT, &format!("{}/a", kind.path())).header("content-type", "application/json");
    stale.body(labelled.to_string()).send().refused(409);

    // kubectl moves from its own record to the server's, and then meets another manager.
    file("a", kind.field, 1);
    root.ok("apply --server-side -f it.json");
    let applied = read("a").json();
    root.ok("apply --server-side -f it.json");
    assert_eq!(read("a").json(), applied);
    assert_eq!(
        (value_of("a"), &applied["metadata"]["annotations"]["note"]),
        (kind.values[1].clone(), &json!("kept"))
    );
    file("a", kind.field, 0);
    says(root.fails("apply --server-side --field-manager other -f it.json"), "conflict with \"kubectl\"");
    root.ok("apply --server-side --field-manager other --force-conflicts -f it.json");
    assert_eq!(value_of("a"), kind.values[0]);

    let apply = |name: &str, labels: Value| {
        let object =
            patched(kind.object(name, kind.field, &kind.values[0]), json!({"metadata": {"labels": labels}}));
        let request = client.request(Method::PATCH, &format!("{}/{name}?fieldManager=git", kind.path()));
        request.header("content-type", "application/apply-patch+yaml").body(object.to_string()).send()
    };
    assert_eq!(["b", "c", "c"].map(|name| apply(name, json!({"old": "1"})).status), [201, 201, 200]);
    assert_eq!(apply("c", json!({"new": "1"})).json()["metadata"]["labels"], json!({"new": "1"}));

    // The pages of a list agree with each other, whatever changes between them.
    let page = |query: &str| client.get(&format!("{}?limit=2{query}", kind.path())).send().ok().json();
    let first = page("");
    let wrong_uid = json!({"preconditions": {"uid": "other"}}).to_string();
    client
        .delete(&format!("{}/c", kind.path()))
        .header("content-type", "application/json")
        .body(wrong_uid)
        .send()
        .refused(409);
    client.delete(&format!("{}/c", kind.path())).send().ok();
    let second = page(&format!("&continue={}", first["metadata"]["continue"].as_str().unwrap()));
    let names = |list: &Value| {
        list["items"].as_array().unwrap().iter().map(|it| it["metadata"]["name"].clone()).collect::<Value>()
    };
    assert_eq!([names(&first), names(&second)], [json!(["a", "b"]), json!(["c"])]);
    let version = first["metadata"]["resourceVersion"].as_str().unwrap();
    says(
        client.get(&format!("{}?watch=1&resourceVersion={version}", kind.path())).start().stream().line(),
        "DELETED",
    );

    root.ok(&format!("delete {resource} -l team=x"));
    watch.wait_for_stdout("DELETED");
    read("b").ok();
}

#[test]
#[ignore = "needs a control plane"]
fn every_resource_is_explained_listed_in_pages_and_watched_in_each_form() {
    let cluster = Cluster::shared();
    let site = Plan::on(&cluster, &["ann"])
        .with(json!({"oauth": {"hiddenAPIGroups": ["project.openshift.io"]}}))
        .with(json!({
            "guardrails": [{"name": "no-secrets", "match": {"groups": ["guests"], "resources": ["secrets"]}}],
            "accessRequests": {"offers": [
                {"name": "admin", "group": "admins", "eligible": {"users": ["ann"]}, "approvers": {"users": ["bob"]}},
            ]},
        }))
        .start();
    let ann = site.sign_in("ann");
    cluster.grant(
        "ann",
        "",
        &[
            rule("*", "access.propylon.internal", "*"),
            rule("*", "user.openshift.io", "*"),
            rule("*", "oauth.openshift.io", "*"),
            rule("get", "", "namespaces"),
        ],
    );
    let (client, root) = (site.bearer(&ann), site.root());
    until("she has her rights", || {
        client.post(LOCKS, &json!({"spec": {"user": "bob", "for": "1h"}})).status() == 201
    });
    root.propylon("group create team ann", 0);
    let wish = json!({"spec": {"offer": "admin", "reason": "incident"}});
    client.post(&format!("/apis/{OURS}/accessrequests"), &wish).send().ok();
    let _stream = client.get(&format!("{LOCKS}?watch=1")).start().stream();

    let versions = root.ok("api-versions");
    assert!(
        versions.contains("user.openshift.io/v1") && !versions.contains("project.openshift.io"),
        "{versions}"
    );
    assert!(root.ok("explain userlock.spec").contains("The locked user is shown it"));
    root.ok("label identity staff:ann team=x");
    assert!(root.ok("get identities -l team=x").contains("staff:ann"));
    assert!(
        root.fails(r#"patch identity staff:ann --type merge -p {"user":{"name":"root"}}"#)
            .contains("cannot be changed")
    );

    for group in [
        "access.propylon.internal",
        "user.openshift.io",
        "oauth.openshift.io",
        "project.openshift.io",
        "authorization.openshift.io",
    ] {
        let schemas =
            client.get(&format!("/openapi/v3/apis/{group}/v1")).send().ok().json()["components"]["schemas"]
                .take();
        for resource in
            client.get(&format!("/apis/{group}/v1")).send().ok().json()["resources"].as_array().unwrap()
        {
            let mut all = schemas.as_object().unwrap().values();
            let schema =
                all.find(|it| it["x-kubernetes-group-version-kind"][0]["kind"] == resource["kind"]).unwrap();
            assert!(schema["description"].is_string(), "{resource}");
            if !resource["verbs"].as_array().unwrap().contains(&json!("list")) {
                continue;
            }
            let path = format!("/apis/{group}/v1/{}", resource["name"].as_str().unwrap());
            let list = client.get(&format!("{path}?limit=1")).send().ok().json();
            // These come from the archive, which this gateway lacks, and cannot be watched.
            if resource["name"] == "recordings" || resource["name"] == "activities" {
                assert_eq!(list["items"], json!([]), "{path}");
                client.get(&format!("{path}?watch=1")).send().refused(405);
                continue;
            }
            let [object] = &list["items"].as_array().unwrap()[..] else { panic!("{path}: {list}") };
            assert_described(schema, object, &path);
            assert!(
                ["uid", "resourceVersion"].iter().all(|key| object["metadata"][key].is_string()),
                "{object}"
            );

            let one = format!(
                "{path}?watch=1&fieldSelector=metadata.name%3D{}",
                object["metadata"]["name"].as_str().unwrap()
            );
            assert!(client.websocket(&one, &[]).unwrap().event().contains("ADDED"), "{path}");
            let streaming = client.get(&format!("{one}&sendInitialEvents=true&allowWatchBookmarks=true"));
            let mut events = streaming
                .header("accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
                .start()
                .stream();
            assert!(
                events.line().contains("PartialObjectMetadata")
                    && events.line().contains("initial-events-end"),
                "{path}"
            );
        }
    }
    let socket = client.websocket(&format!("{LOCKS}?watch=1&labelSelector=none"), &[]).unwrap();
    root.propylon("user lock ann", 0);
    assert!(socket.ending().0["object"]["message"].as_str().unwrap().contains("is locked"));
}

fn assert_described(schema: &Value, value: &Value, path: &str) {
    for (name, value) in value.as_object().filter(|_| schema["properties"].is_object()).into_iter().flatten()
    {
        assert!(schema["properties"][name]["description"].is_string(), "{path}.{name} is not in the schema");
        assert_described(&schema["properties"][name], value, &format!("{path}.{name}"));
    }
}

#[test]
fn a_lock_from_git_neither_restarts_nor_fails_and_each_change_is_audited() {
    let (upstream, (log, audit)) =
        (StandIn::start(Mode::Plain), AuditLog::at_level("Metadata", &["RequestReceived"]));
    let plan = Plan::before(&upstream, &["ann", "bob"]).with(audit);
    let policy = json!({"apiVersion": "v1", "kind": "List", "items": policy_grant("editors", json!([rule("patch", "access.propylon.internal", "userlocks")]), &["editors"])});
    let files = json!([
        plan.config["authorization"]["policyFiles"][0],
        Folder::new("policy").write("more.json", policy.to_string())
    ]);
    let site = plan.with(json!({"authorization": {"policyFiles": files}})).start();
    let (staff, ann, bob) = (site.client(&staff_certificate()), site.sign_in("ann"), site.sign_in("bob"));
    let apply_as = |client: &Client, spec: &str| {
        let request = client.request(Method::PATCH, &format!("{LOCKS}/ann?fieldManager=git"));
        let yaml = format!("apiVersion: {OURS}\nkind: UserLock\nmetadata: {{name: ann}}\nspec: {spec}\n");
        request.header("content-type", "application/apply-patch+yaml").body(yaml).send()
    };
    let apply = |spec: &str| apply_as(&staff, spec).ok();
    let is_locked = || site.bearer(&ann).get("/apis/user.openshift.io/v1/users/~").status() == 403;
    let change = |reply: &Reply| -> Value {
        let event = log.last_event(reply);
        json!([
            event["objectRef"]["name"],
            serde_json::from_str::<Value>(
                event["annotations"]["audit.propylon.internal/change"].as_str().unwrap()
            )
            .unwrap()
        ])
    };

    // An apply that creates takes the right to create.
    assert!(
        apply_as(&site.client(&Credential::user("ed", &["editors"])), "{}")
            .refused(403)
            .contains("cannot create")
    );
    let first = apply("{for: 1h, reason: stolen}");
    assert_eq!(change(&first)[1]["spec.reason"], json!({"from": null, "to": "stolen"}));
    let second = now();
    until("she is locked, and the clock has moved", || is_locked() && now() > second);
    assert_eq!(apply("{for: 1h, reason: stolen}").json(), first.json());
    let end = |reply: Reply| reply.json()["status"]["until"].as_str().map(str::to_owned);
    assert!(end(apply("{for: 2h}")) > end(first));
    assert_eq!(end(apply("{reason: left}")), None);

    let ended = apply("{until: '2020-01-01T01:00:00+01:00'}");
    assert!(ended.header("warning").unwrap().contains("in the past"));
    until("the lock has ended", || !is_locked());
    let kept = staff.get(&format!("{LOCKS}/ann")).send().ok().json();
    assert_eq!(
        (&kept["spec"]["until"], &kept["status"]["inForce"]),
        (&json!("2020-01-01T01:00:00+01:00"), &json!(false))
    );
    assert_eq!(staff.post(LOCKS, &json!({"spec": {"user": "ann"}})).send().ok().header("warning"), None);
    until("she is locked anew", is_locked);
    for _ in 0..2 {
        let synced = apply_as(&staff, "{until: '2020-01-01T00:00:00Z'}").ok();
        assert!(synced.header("warning").unwrap().contains("stays"));
        assert_eq!(synced.json()["status"]["inForce"], true);
    }

    let groups = "/apis/user.openshift.io/v1/groups";
    let labels: Value = (0..10_001).map(|index| (format!("k{index}"), "v")).collect();
    let wide = staff.post(groups, &json!({"metadata": {"name": "wide", "labels": labels}})).send();
    assert!(wide.refused(400).contains("a Group can have at most 10000 fields"), "{wide:?}");
    let created =
        staff.post(groups, &json!({"metadata": {"name": "dev"}, "users": ["ann", "bbo"]})).send().ok();
    assert!(created.header("warning").unwrap().contains("bbo"));
    assert_eq!(change(&created), json!(["dev", {"users": {"added": ["ann", "bbo"], "removed": []}}]));
    let mended = staff.patch(&format!("{groups}/dev"), &json!({"users": ["ann", "bob"]})).send().ok();
    assert_eq!(
        (mended.header("warning"), &change(&mended)[1]["users"]),
        (None, &json!({"added": ["bob"], "removed": ["bbo"]}))
    );
    let minted = site
        .bearer(&bob)
        .post(&format!("/apis/{OURS}/tokenrequests"), &json!({"spec": {"scopes": ["role:veiw:a"]}}))
        .send()
        .ok();
    assert!(minted.header("warning").unwrap().contains("veiw"));
    assert_eq!(
        (&change(&minted)[0], &change(&minted)[1]["minted"]["user"]),
        (&minted.json()["metadata"]["name"], &json!("bob"))
    );
    assert!(!log.text().contains(minted.json()["status"]["token"].as_str().unwrap()));
}
