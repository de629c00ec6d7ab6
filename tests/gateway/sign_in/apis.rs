//! Users, groups and tokens as resources, with plain kubectl.

use super::oc::Oc;
use super::site::Plan;
use crate::support::*;

on_both_stores!(kubectl_gets_applies_and_deletes_users_and_groups);

const USERS: &str = "/apis/user.openshift.io/v1";
const TOKENS: &str = "/apis/oauth.openshift.io/v1";

fn kubectl_gets_applies_and_deletes_users_and_groups(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let site = Plan::over(&cluster, &shelf, &["ann", "bob"]).start();
    let (root, ann) = (site.root(), site.sign_in("ann"));
    let resources = root.ok("api-resources -o name");
    for name in [
        "users.user",
        "groups.user",
        "oauthaccesstokens.oauth",
        "useroauthaccesstokens.oauth",
        "projects.project",
    ] {
        assert!(resources.lines().any(|line| line == format!("{name}.openshift.io")), "{name}");
    }
    assert!(resources.contains("deployments.apps"));
    let apply = |labels: Value, users: &[&str]| {
        let group = json!({"apiVersion": "user.openshift.io/v1", "kind": "Group", "metadata": {"name": "dev", "labels": labels}, "users": users});
        root.home.write("group.json", group.to_string());
        root.ok("apply -f group.json")
    };
    assert!(apply(json!({"tier": "1"}), &["ann", "bob"]).contains("created"));
    until("she has joined", || site.groups_of(&ann) == ["dev"]);
    assert_eq!(
        root.ok("get groups -l tier=1").split_whitespace().collect::<Vec<_>>(),
        ["NAME", "USERS", "EXPIRING", "dev", "ann,", "bob"]
    );
    assert!(apply(json!({"tier": "1"}), &["ann", "bob"]).contains("unchanged"));
    assert!(apply(json!({"other": "2"}), &["bob"]).contains("configured"));
    until("she has left", || site.groups_of(&ann).is_empty());
    assert_eq!(root.ok("get groups -l tier -o name"), "");

    root.home.write("stale.json", root.ok("get group dev -o json"));
    root.propylon("group add dev ann", 0);
    assert!(root.fails("replace -f stale.json").contains("has been modified"));
    assert!(root.propylon("group remove dev anne", 1).contains("anne is not in dev"));
    root.propylon("group create org/ops ann", 0);
    until("she is in both", || site.groups_of(&ann) == ["dev", "org/ops"]);
    root.propylon("group delete org/ops", 0);

    root.propylon("group create admins bob", 0);
    cluster.grant("bob", "", &[rule("*", "user.openshift.io", "groups")]);
    let oc = Oc::new(&site);
    oc.run(&Oc::login_line(&site, &format!("--token {}", site.sign_in("bob"))), 0);
    oc.run("adm groups new by-oc ann", 0);
    oc.run("adm groups add-users by-oc carol", 0);
    assert!(root.propylon("group list", 0).contains("ann, carol"));

    assert!(root.ok("get users").contains("staff:ann"));
    root.ok("delete user ann --dry-run=server");
    assert!(!site.user_of(&ann).is_null());
    root.ok("delete user ann");
    site.until_revoked(&ann);
    assert_eq!(root.ok("get identities -o name"), "identity.user.openshift.io/staff:bob\n");
    assert!(site.groups_of(&site.sign_in("ann")).is_empty());
    let bob = site.sign_in("bob");
    root.ok("delete identity staff:bob");
    site.until_revoked(&bob);

    let old = json!({"apiVersion": "user.openshift.io/v1", "kind": "Group", "metadata": {"name": "old"}, "users": ["ann"]});
    shelf.keep("/openshift.io/groups/old", &Registry(&shelf, Encoding::Protobuf).encode(&old), None);
    assert!(root.ok("get group old").contains("ann"));
    assert!(root.fails("delete user ann").contains("in protobuf"));
    let damaged = json!({"apiVersion": "user.openshift.io/v1", "kind": "Group", "metadata": {"name": "odd"}, "users": ["ann", 5]});
    shelf.keep("/openshift.io/groups/odd", damaged.to_string().as_bytes(), None);
    assert!(root.propylon("group add odd carol", 1).contains("not a list of names"));
    root.ok(r#"patch group odd --type merge -p {"users":["ann"]}"#);
    assert!(root.propylon("group add odd carol", 0).contains("2 members"));
    root.ok("delete -f group.json");
    assert!(root.fails("get group dev").contains("NotFound"));
}

#[test]
fn a_plain_user_reaches_only_their_own_things() {
    let upstream = StandIn::start(Mode::Plain);
    let site = Plan::before(&upstream, &["ann", "bob"]).start();
    let [(ann, anns), (bob, bobs)] = ["ann", "bob"].map(|user| {
        let client = site.bearer(&site.sign_in(user));
        let own = client.get(&format!("{TOKENS}/useroauthaccesstokens")).send().ok().json();
        let [token] = &own["items"].as_array().unwrap()[..] else { panic!("{own}") };
        (client, token["metadata"]["name"].as_str().unwrap().to_owned())
    });
    for path in ["users", "users/bob", "users/ann", "groups", "identities"] {
        ann.get(&format!("{USERS}/{path}")).send().refused(403);
    }
    ann.patch(&format!("{USERS}/users/~"), &json!({"identities": []})).send().refused(403);
    ann.post(&format!("{USERS}/groups"), &json!({"metadata": {"name": "staff"}, "users": ["ann"]}))
        .send()
        .refused(403);
    ann.get(&format!("{TOKENS}/oauthaccesstokens")).send().refused(403);
    ann.get(&format!("{TOKENS}/useroauthaccesstokens/{bobs}")).send().refused(404);
    ann.delete(&format!("{TOKENS}/useroauthaccesstokens/{bobs}")).send().refused(404);
    ann.delete(&format!("{TOKENS}/oauthaccesstokens/{bobs}")).send().refused(403);
    site.anonymous().get(&format!("{USERS}/users/~")).send().refused(403);

    let review = |client: &Client, question| {
        client.post("/apis/authorization.openshift.io/v1/subjectaccessreviews", &question).send()
    };
    let staff = site.client(&staff_certificate());
    let listing = json!({"verb": "list", "resource": "pods", "namespace": "a", "groups": null});
    assert_eq!(
        [&ann, &staff].map(|client| review(client, listing.clone()).ok().json()["allowed"].clone()),
        [false, true]
    );
    review(&ann, patched(listing, json!({"user": "alice"}))).refused(403);
    assert_eq!(
        staff.get(&format!("{USERS}/users/~")).send().ok().json()["groups"],
        json!(["staff", "system:authenticated"])
    );

    ann.delete(&format!("{TOKENS}/useroauthaccesstokens/{anns}")).send().ok();
    bob.get(&format!("{USERS}/users/~")).send().ok();
    staff.delete(&format!("{TOKENS}/oauthaccesstokens/{bobs}")).send().ok();
    until("both are revoked", || [&ann, &bob].iter().all(|client| client.get("/public").status() == 401));
}

#[test]
fn a_reserved_or_unfit_name_is_refused_and_a_list_by_name_shows_no_other() {
    let upstream = StandIn::start(Mode::Plain);
    let plan = Plan::before(&upstream, &[]);
    let rules =
        json!([patched(rule("list", "user.openshift.io", "groups"), json!({"resourceNames": ["one"]}))]);
    let policy =
        json!({"apiVersion": "v1", "kind": "List", "items": policy_grant("viewers", rules, &["viewers"])});
    let files = json!([
        plan.config["authorization"]["policyFiles"][0],
        Folder::new("policy").write("more.json", policy.to_string())
    ]);
    let site = plan.with(json!({"authorization": {"policyFiles": files}})).start();
    let create = |resource: &str, object: Value| {
        site.client(&staff_certificate()).post(&format!("{USERS}/{resource}"), &object).send()
    };
    let named = |name: &str| json!({"metadata": {"name": name}});
    for name in [
        "system:masters",
        "",
        " a",
        "a/b",
        &format!("b64:{}", b64url("system:a/b")),
        &format!("b64:{}", b64url("system:masters")),
    ] {
        create("groups", named(name)).refused(422);
    }
    for name in ["system:admin", "system:robot:ci", "a:b", "~", ".."] {
        create("users", named(name)).refused(422);
    }
    assert!(create("groups", patched(named("one"), json!({"users": "ann"}))).refused(422).contains("users"));
    assert_eq!(["one", "two", "one"].map(|name| create("groups", named(name)).status), [201, 201, 409]);

    let viewer = site.client(&Credential::user("viewer", &["viewers"]));
    let listed = viewer.get(&format!("{USERS}/groups?fieldSelector=metadata.name%3Done")).send().ok().json();
    assert_eq!(listed["items"].as_array().unwrap().len(), 1);
    upstream.assert_untouched();
}
