//! Tokens that are made from other tokens, and robots' tokens.

use super::site::{Plan, Site};
use crate::support::*;

on_both_stores!(
    a_minted_token_is_no_wider_and_no_longer_lived_than_its_parent_and_dies_with_it,
    a_robots_token_takes_a_grant_and_outlives_its_creator,
    lists_show_last_use_and_dead_tokens_leave_both_stores
);

fn holder(site: &Site, token: &str) -> Kubectl {
    site.kubectl(&Credential::Token(token.to_owned()))
}

#[track_caller]
fn mint(terminal: &Kubectl, flags: &str) -> String {
    terminal.propylon(format!("token create {flags}").trim_end(), 0).trim().to_owned()
}

fn minted(terminal: &Kubectl, flags: &str) -> Value {
    serde_json::from_str(&mint(terminal, &format!("-o json {flags}"))).unwrap()
}

fn a_minted_token_is_no_wider_and_no_longer_lived_than_its_parent_and_dies_with_it(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let ((namespace, user), role) =
        (cluster.tenant(), cluster.cluster_role(&[rule("list watch", "", "configmaps")]));
    let site = Plan::over(&cluster, &shelf, &[&user]).start();
    let (parent, scope) = (site.sign_in(&user), format!("role:{role}:{namespace}"));
    let child = minted(&holder(&site, &parent), &format!("--scope role:{role}:* --scope user:info --ttl 1h"));
    let childs = holder(&site, child["status"]["token"].as_str().unwrap());
    childs.ok(&format!("get configmaps -n {namespace}"));
    assert!(childs.fails(&format!("get secrets -n {namespace}")).contains("prevent this action"));
    for wider in ["user:full", "user:list-projects", "role:admin:a", &format!("{scope}:!")] {
        assert!(childs.propylon(&format!("token create --scope {wider}"), 1).contains("wider"), "{wider}");
    }
    assert!(childs.propylon("token create --scope everything", 1).contains("is not a scope"));
    assert_eq!(minted(&childs, "--ttl 1m")["status"]["scopes"], child["status"]["scopes"]);
    let grandchild = minted(&childs, &format!("--scope {scope} --ttl 100h"));
    assert_eq!(grandchild["status"]["expires"], child["status"]["expires"]);

    let mut youngest = grandchild["status"]["token"].as_str().unwrap().to_owned();
    (0..2).for_each(|_| youngest = mint(&holder(&site, &youngest), ""));
    assert!(holder(&site, &youngest).propylon("token create", 1).contains("through 4 others"));
    let watch = site
        .bearer(&youngest)
        .get(&format!("/api/v1/namespaces/{namespace}/configmaps?watch=1"))
        .start()
        .stream();

    let sibling = mint(&holder(&site, &parent), "");
    holder(&site, &parent)
        .propylon(&format!("token revoke {}", child["metadata"]["name"].as_str().unwrap()), 0);
    assert!(String::from_utf8(watch.rest().unwrap()).unwrap().contains("\"code\":401"));
    site.until_revoked(&youngest);
    assert_eq!(holder(&site, &sibling).propylon("token list", 0).lines().count(), 3);
    holder(&site, &sibling).propylon(&format!("token revoke {parent}"), 0);
    site.until_revoked(&sibling);
    assert!(!site.log().contains(&parent));
}

fn a_robots_token_takes_a_grant_and_outlives_its_creator(backend: Backend) {
    let (cluster, user, robot) = (Cluster::shared(), unique("user"), unique("ci"));
    let shelf = Shelf::new(&cluster, backend);
    let site = Plan::over(&cluster, &shelf, &[&user]).start();
    let (creator, create) = (holder(&site, &site.sign_in(&user)), format!("token create --robot {robot}"));
    assert!(creator.propylon(&create, 1).contains("cannot create resource \"robottokens\""));
    let right =
        patched(rule("create", "access.propylon.internal", "robottokens"), json!({"resourceNames": [robot]}));
    let role = cluster.grant(&user, "", &[right]).rsplit('/').next().unwrap().to_owned();
    until("the grant is known", || creator.spawn_propylon(&create).wait().code == Some(0));
    assert!(creator.propylon("token create --robot other", 1).contains("forbidden"));
    assert!(creator.propylon(&format!("{create} --ttl 9000h"), 1).contains("robotTokenMaxAge"));
    let scoped = holder(&site, &mint(&creator, &format!("--scope role:{role}:*")));
    assert!(scoped.propylon(&create, 1).contains("prevent this action"));

    let token = mint(&creator, &format!("--robot {robot} --ttl 2000h --description deploys"));
    let root = site.root();
    root.propylon(&format!("user delete {user}"), 0);
    let known = holder(&site, &token).whoami("");
    assert_eq!(
        (&known["username"], &known["groups"][0]),
        (&json!(format!("system:robot:{robot}")), &json!("system:robots"))
    );
    assert!(root.propylon(&format!("token list --user system:robot:{robot}"), 0).contains("deploys"));
    assert!(root.propylon("token create", 1).contains("sign in first"));
    assert!(root.propylon("token create --robot Not_A_Name", 1).contains("lower-case"));
    let (leaked, finder) =
        (mint(&root, &format!("--robot {robot}")), site.kubectl(&Credential::user("finder", &[])));
    finder.propylon(&format!("token revoke {leaked}"), 0);
    site.until_revoked(&leaked);
    root.propylon(&format!("user delete system:robot:{robot}"), 0);
    site.until_revoked(&token);
}

fn lists_show_last_use_and_dead_tokens_leave_both_stores(backend: Backend) {
    let (cluster, upstream) = (Cluster::shared(), StandIn::start(Mode::Plain));
    let shelf = Shelf::new(&cluster, backend);
    let often = json!({"oauth": {"recheckInterval": "1s"}});
    let [embedded, shared] = [Plan::before(&upstream, &["ann"]), Plan::over(&cluster, &shelf, &["ann"])]
        .map(|plan| plan.with(often.clone()).start());
    for site in [&embedded, &shared] {
        let ann = holder(site, &site.sign_in("ann"));
        let [used, unused, brief] = ["1h", "1h", "1s"].map(|ttl| minted(&ann, &format!("--ttl {ttl}")));
        let stored = |token: &Value| {
            let path = format!(
                "/apis/oauth.openshift.io/v1/oauthaccesstokens/{}",
                token["metadata"]["name"].as_str().unwrap()
            );
            site.client(&Credential::user("root", &["system:masters"])).get(&path).send()
        };
        let last_use = |token| {
            stored(token).ok().json()["metadata"]["annotations"]["access.propylon.internal/last-used"].clone()
        };
        site.user_of(used["status"]["token"].as_str().unwrap());
        until("the use is noted", || last_use(&used).is_string());
        assert!(last_use(&unused).is_null());
        until("the expired one is gone", || stored(&brief).status == 404);
    }

    // One that timed out long ago, and has no lease to remove it.
    let lapsed = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "userName": "ann", "inactivityTimeoutSeconds": 300});
    let tokens = "/openshift.io/oauth/accesstokens";
    shelf.keep(&format!("{tokens}/sha256~lapsed"), lapsed.to_string().as_bytes(), None);
    until("it is swept", || shelf.dump(tokens).len() == 3);
}
