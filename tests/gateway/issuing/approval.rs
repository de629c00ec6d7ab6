//! Which requests are approved without a person.

use super::desk::{Desk, GROUP};
use super::request::{Asked, REQUESTS, life};
use crate::escalation::policy_file;
use crate::support::*;

in_both_modes!(a_full_token_gets_a_certificate_for_its_own_name_and_groups_alone);

fn a_full_token_gets_a_certificate_for_its_own_name_and_groups_alone(mode: Mode) {
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let user = desk.requester(&["selfclient"]);
    ["dev", "ops", "more"].iter().for_each(|group| desk.registry().group(group, &[&user]));
    let uid = desk.registry().user(&user);
    let token = |scope: &str| desk.registry().token(&user, &uid, 0, json!({"scopes": [scope]})).secret;
    let bound = desk.requester(&["selfclient"]);
    let bound_token = desk.registry().token(&bound, &desk.registry().user(&bound), 0, json!({})).secret;
    let guardrails = json!({"guardrails": [
        {"name": "for-temps", "match": {"groups": ["temps"], "resources": ["secrets"]}},
        {"name": "unless-temps", "match": {"users": [bound]}, "except": [{"groups": ["temps"]}, {"resources": ["certificatesigningrequests"]}]},
        {"name": "by-name", "match": {"users": [bound], "resources": ["secrets"]}},
    ]});
    let gateway = cluster.gateway(mode, patched(desk.patch(json!({})), guardrails));
    let full = gateway.bearer(&token("user:full"));

    let asked = desk.ask(&full, &user, &["dev", "ops"]);
    let leaf = asked.issued(&full);
    let approval = asked.status(admin)["conditions"][0].take();
    assert!(
        approval["reason"] == "AutoApproved"
            && approval["message"].as_str().unwrap().starts_with("Approved by Propylon: ")
    );
    assert!((7 * 3600 + 3000..=7 * 3600 + 3300).contains(&life(&leaf)));
    let holder = gateway.client(&Credential::Certificate(leaf.clone()));
    let known = holder.whoami().user();
    assert_eq!(
        (&known["username"], &known["groups"]),
        (&json!(user), &json!(["dev", "ops", "system:authenticated"]))
    );
    assert_eq!(cluster.api.client(&Credential::Certificate(leaf)).get("/api").status(), 401);

    let role = cluster.cluster_role(&[rule(
        "create",
        GROUP,
        "certificatesigningrequests certificatesigningrequests/selfclient",
    )]);
    let narrow = gateway.bearer(&token(&format!("role:{role}:*:!")));
    let minted = |life: i64| {
        let parent = desk.registry().token(&user, &uid, 0, json!({})).object["metadata"]["name"].take();
        let child = json!({"expiresIn": life, "metadata": {"annotations": {"access.propylon.internal/parent": parent}}});
        gateway.bearer(&desk.registry().token(&user, &uid, 0, child).secret)
    };
    let for_home = json!({"metadata": {"annotations": {"access.propylon.internal/clusters": "home"}}});
    let for_home = gateway.bearer(&desk.registry().token(&user, &uid, 0, for_home).secret);
    desk.ask(&minted(9 * 3600), &user, &[]).issued(admin);
    for (client, name, groups, why) in [
        (&minted(3600), user.as_str(), &[][..], "outlast its minted token"),
        (&full, "another", &["dev"], "another name"),
        (&full, &user, &["dev", "admins"], "not in the group"),
        (&holder, &user, &["dev"], "with a stored token"),
        (&for_home, &user, &[], "narrowed to some clusters"),
        (&gateway.bearer(&bound_token), &bound, &[], "would not bind a certificate"),
        (&narrow, &user, &[], "lacks the scope user:full"),
        (&cluster.api.client(&Credential::direct(&user, &[])), &user, &[], "with a stored token"),
    ] {
        let reason = desk.ask(client, name, groups).left_waiting(&gateway, admin);
        assert!(reason.contains(why), "{reason}");
    }
    assert_eq!(gateway.metric("propylon_certificate_requests_total", &[("result", "issued")]), 2.0);

    desk.registry().0.keep("/openshift.io/groups/temps", b"{garbage", None);
    until("the damage is seen", || gateway.log().contains("a stored Group cannot be read"));
    let sure = desk.ask(&gateway.bearer(&bound_token), &bound, &[]).left_waiting(&gateway, admin);
    assert!(sure.contains("by-name") && !sure.contains("damaged"), "{sure}");
    let asked = desk.ask(&full, &user, &[]);
    assert!(asked.left_waiting(&gateway, admin).contains("may bind, by a damaged group"));
    desk.registry().group("temps", &[]);
    asked.issued(admin);
}

#[test]
#[ignore = "needs a control plane"]
fn a_policy_file_alone_gets_no_nodes_certificate() {
    let cluster = Cluster::shared();
    let desk = Desk::new(&cluster);
    let (user, group) = (desk.requester(&[]), unique("group"));
    let file = policy_file(&group, json!([rule("create", GROUP, "certificatesigningrequests/nodeclient")]));
    let gateway = cluster.gateway(Mode::FrontProxy, patched(desk.patch(json!({})), file));
    let asked =
        desk.ask(&gateway.client(&Credential::user(&user, &[&group])), "system:node:any", &["system:nodes"]);
    assert!(asked.left_waiting(&gateway, &cluster.admin).contains("may not create"));
}

#[test]
#[ignore = "needs a control plane"]
fn acting_as_someone_gets_no_certificate_of_theirs() {
    let cluster = Cluster::shared();
    let desk = Desk::new(&cluster);
    let (user, operator) = (desk.requester(&["selfclient"]), unique("operator"));
    cluster.grant(
        &operator,
        "",
        &[rule("impersonate", "", "users"), rule("impersonate", "authentication.k8s.io", "*")],
    );
    let [theirs, own] =
        [&user, &operator].map(|name| desk.registry().token(name, &desk.registry().user(name), 0, json!({})));
    let gateway = desk.gateway(Mode::FrontProxy, json!({}));
    let plain = desk.ask(&gateway.bearer(&own.secret).acting_as(Some(&user)), &user, &[]);
    assert!(plain.left_waiting(&gateway, &cluster.admin).contains("with a stored token"));

    let spec = cluster.admin.get(&plain.path()).send().ok().json()["spec"].take();
    let forged = Asked { name: unique("request"), ..plain };
    let extra = "impersonate-extra-authentication.kubernetes.io%2fcredential-id";
    let naming = |client: Client, token: &Value| {
        let request = client
            .acting_as(Some(&user))
            .post(REQUESTS, &json!({"metadata": {"name": forged.name}, "spec": spec}));
        request.header(extra, token["metadata"]["name"].as_str().unwrap()).send()
    };
    let refusal = naming(gateway.bearer(&own.secret), &theirs.object).refused_by_gateway(403);
    assert!(refusal.contains("cannot be impersonated"), "{refusal}");
    let listing = gateway.bearer(&own.secret).acting_as(Some(&user)).get(&format!("{REQUESTS}/none"));
    assert_eq!(listing.header(extra, "JTI=1").status(), 404);
    naming(cluster.api.client(&Credential::direct(&operator, &[])), &own.object).ok();
    assert!(forged.left_waiting(&gateway, &cluster.admin).contains("another user's"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_automatic_approval_lapses_with_its_token_before_it_is_signed() {
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let user = desk.requester(&["selfclient"]);
    let uid = desk.registry().user(&user);
    let tokens = [(); 2].map(|()| desk.registry().token(&user, &uid, 0, json!({})));
    let door = cluster.gateway(Mode::FrontProxy, desk.shelf.patch());
    let [good, lapsed] = tokens.each_ref().map(|token| {
        let asked = desk.ask(&door.bearer(&token.secret), &user, &[]);
        let approval = json!({"type": "Approved", "status": "True", "reason": "AutoApproved", "message": "Approved by Propylon: earlier"});
        admin
            .patch(&format!("{}/approval", asked.path()), &json!({"status": {"conditions": [approval]}}))
            .send()
            .ok();
        asked
    });
    desk.shelf.delete(&tokens[1].key);
    let _leader = desk.gateway(Mode::FrontProxy, json!({}));
    good.issued(admin);
    until("it has failed", || lapsed.status(admin)["conditions"][1]["type"] == "Failed");
    assert!(lapsed.status(admin)["certificate"].is_null());
}

#[test]
#[ignore = "needs a control plane"]
fn a_waiting_request_follows_a_later_grant_unless_its_token_or_group_has_gone() {
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let user = desk.requester(&[]);
    desk.registry().group("dev", &[&user]);
    let uid = desk.registry().user(&user);
    let [kept, revoked] = [(); 2].map(|()| desk.registry().token(&user, &uid, 0, json!({})));
    let gateway = desk.gateway(Mode::FrontProxy, json!({}));
    let [orphaned, outgrown, good] = [(&revoked, &[][..]), (&kept, &["dev"]), (&kept, &[])]
        .map(|(token, groups)| desk.ask(&gateway.bearer(&token.secret), &user, groups));
    for asked in [&orphaned, &outgrown, &good] {
        assert!(
            asked
                .left_waiting(&gateway, admin)
                .contains("may not create certificatesigningrequests/selfclient")
        );
    }
    desk.registry().group("dev", &[]);
    desk.shelf.delete(&revoked.key);
    until("the gateway knows", || gateway.bearer(&revoked.secret).get("/api").status() == 401);
    desk.allow(&user, "selfclient");
    good.issued(admin);

    // A new leader looks at each anew, and says what it finds.
    drop(gateway);
    let gateway = desk.gateway(Mode::FrontProxy, json!({}));
    assert!(orphaned.left_waiting(&gateway, admin).contains("not in the store"));
    assert!(outgrown.left_waiting(&gateway, admin).contains("not in the group"));
}

#[test]
#[ignore = "needs a control plane"]
fn node_clients_are_approved_by_kubernetes_two_rules() {
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let gateway = desk.gateway(Mode::FrontProxy, json!({}));
    let (node, nodes) = (unique("system:node:n"), &["system:nodes"]);
    let [joiner, person] =
        [desk.requester(&["nodeclient"]), desk.requester(&["selfclient", "selfnodeclient"])]
            .map(|user| gateway.client(&Credential::user(&user, &[])));
    let itself = gateway.client(&Credential::Certificate(desk.ask(&joiner, &node, nodes).issued(admin)));
    desk.ask(&person, &node, nodes).left_waiting(&gateway, admin);
    for asked in [desk.ask(&joiner, &node, &["system:nodes", "dev"]), desk.ask(&joiner, "ann", nodes)] {
        until("it has failed", || asked.status(admin)["conditions"].to_string().contains("is reserved"));
    }

    let renewal = desk.ask(&itself, &node, nodes);
    renewal.left_waiting(&gateway, admin);
    desk.allow(&node, "selfnodeclient");
    renewal.issued(admin);
    desk.ask(&itself, "system:node:other", nodes).left_waiting(&gateway, admin);
}
