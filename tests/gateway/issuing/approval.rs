//! Which requests are approved without a person.

use super::desk::{Desk, GROUP};
use super::request::{Asked, life};
use crate::support::*;

in_both_modes!(a_full_token_gets_a_certificate_for_its_own_name_and_groups_alone);

fn a_full_token_gets_a_certificate_for_its_own_name_and_groups_alone(mode: Mode) {
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let user = desk.requester(&["selfclient"]);
    ["dev", "ops", "more"].iter().for_each(|group| desk.registry().group(group, &[&user]));
    let uid = desk.registry().user(&user);
    let token = |scope: &str| desk.registry().token(&user, &uid, 0, json!({"scopes": [scope]})).secret;
    let gateway = desk.gateway(mode, json!({}));
    let full = gateway.bearer(&token("user:full"));

    let asked = desk.ask(&full, &user, &["dev", "ops"]);
    let leaf = asked.issued(&full);
    assert_eq!(asked.status(admin)["conditions"][0]["reason"], "AutoApproved");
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
    let narrow = gateway.bearer(&token(&format!("role:{role}:*")));
    for (client, name, groups, why) in [
        (&full, "another", &["dev"][..], "another name"),
        (&full, &user, &["dev", "admins"], "not in the group"),
        (&full, &user, &["system:nodes"], "not in the group"),
        (&holder, &user, &["dev"], "with a stored token"),
        (&narrow, &user, &[], "lacks the scope user:full"),
        (&cluster.api.client(&Credential::direct(&user, &[])), &user, &[], "with a stored token"),
    ] {
        let reason = desk.ask(client, name, groups).left_waiting(&gateway, admin);
        assert!(reason.contains(why), "{reason}");
    }
    assert_eq!(gateway.metric("propylon_certificate_requests_total", &[("result", "issued")]), 1.0);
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
    desk.registry().sign_in(&user, &["user:full"]);
    let uid = desk.registry().user(&operator);
 let [own, second] = [(); 2].map(|()| desk.registry().token(&operator, &uid, 0, json!({})));
    let gateway = desk.gateway(Mode::FrontProxy, json!({}));
    let acting = gateway.bearer(&own.secret).acting_as(Some(&user));
    assert!(
        desk.ask(&acting, &user, &[]).left_waiting(&gateway, &cluster.admin).contains("with a stored token")
    );

    // Extras that name a good token, but not the user's.
    let kubectl = gateway.kubectl(&Credential::Token(own.secret));
    let mut config = gateway.kubeconfig(&Credential::Token(second.secret));
    let name = second.key.rsplit('/').next().unwrap();
    config["users"][0]["user"]["as"] = json!(user);
    config["users"][0]["user"]["as-user-extra"] =
        json!({"authentication.kubernetes.io/credential-id": [name]});
    kubectl.home.write("kubeconfig", config.to_string());
    let model = desk.ask(&acting, &user, &[]);
    let mut copy = cluster.admin.get(&model.path()).send().ok().json();
    let forged = Asked { name: unique("request"), ..model };
    copy["metadata"] = json!({"name": forged.name});
    kubectl.home.write("request.json", copy.to_string());
    kubectl.ok("create -f request.json");
    assert!(forged.left_waiting(&gateway, &cluster.admin).contains("another user's"));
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
    desk.ask(&joiner, &node, &["system:nodes", "dev"]).left_waiting(&gateway, admin);
    desk.ask(&joiner, "ann", nodes).left_waiting(&gateway, admin);

    let renewal = desk.ask(&itself, &node, nodes);
    renewal.left_waiting(&gateway, admin);
    desk.allow(&node, "selfnodeclient");
    renewal.issued(admin);
    desk.ask(&itself, "system:node:other", nodes).left_waiting(&gateway, admin);
}
