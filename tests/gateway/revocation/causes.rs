//! Each cause against each kind of stream, through two gateways, beside a bystander.

use std::path::PathBuf;

use super::held::Held;
use super::{assert_delivers, last_words, watch, without_timers};
use crate::support::revoking::RevokingAuthority;
use crate::support::*;

on_both_stores!(a_token_deleted_in_the_store, a_user_deleted_in_the_store, a_membership_removed);

const REVOKED: &str = "expired or been revoked";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

struct Scene<'c> {
    cluster: &'c Cluster,
    gateways: [Gateway; 2],
    namespace: String,
    user: String,
    /// Lets `user` do anything in `namespace`.
    binding: String,
}

impl<'c> Scene<'c> {
    /// One gateway forwards in each mode.
    fn new(cluster: &'c Cluster, user: impl FnOnce(&str) -> String, patch: Value) -> Self {
        let namespace = cluster.namespace();
        let user = user(&namespace);
        let binding = cluster.grant(&user, &namespace, &[rule("*", "", "*")]);

        let gateways = [Mode::FrontProxy, Mode::Impersonation].map(|mode| {
            Gateway::start(&patched(patched(cluster.config(mode), without_timers()), patch.clone()))
        });
        Self { cluster, gateways, namespace, user, binding }
    }

    fn of_person(cluster: &'c Cluster) -> Self {
        Self::new(cluster, |_| unique("user"), json!({}))
    }

    fn over(cluster: &'c Cluster, shelf: &Shelf) -> Self {
        Self::new(cluster, |_| unique("user"), shelf.patch())
    }

    fn revokes(
        &self,
        credential: &Credential,
        target: Option<&str>,
        (code, why): (u16, &str),
        cause: impl FnOnce(),
    ) {
        let Self { cluster, gateways, namespace, .. } = self;
        let held = Held::open(cluster, gateways, credential, target, namespace);
        let (elsewhere, account) = (cluster.namespace(), "bystander");
        cluster.service_account(&elsewhere, account);
        cluster.grant(
            &format!("system:serviceaccount:{elsewhere}:{account}"),
            &elsewhere,
            &[rule("*", "", "*")],
        );
        let token = cluster.bound_token(&elsewhere, account, None);
        let mut bystanders = gateways.each_ref().map(|gateway| watch(&gateway.bearer(&token), &elsewhere));
        cluster.pod(&elsewhere, "web");
        let mut shell = gateways[1]
            .kubectl(&Credential::Token(token))
            .spawn(&format!("-n {elsewhere} exec -i web -- cat"));
        shell.write_stdin(b"before\n");
        shell.wait_for_stdout("before");

        cause();
        held.assert_revoked(code, why);

        bystanders.iter_mut().for_each(|watch| assert_delivers(cluster, &elsewhere, watch));
        shell.write_stdin(b"after\n");
        shell.wait_for_stdout("after");
        let open = |gateway: &Gateway| gateway.metric("propylon_open_streams", &[]);
        until("only the bystander's streams are open", || gateways.iter().map(open).eq([1.0, 2.0]));
        let revoked = gateways
            .iter()
            .map(|it| it.metric("propylon_revoked_streams_total", &[("code", &code.to_string())]));
        assert_eq!(revoked.sum::<f64>(), 8.0);
    }

    fn certificate(&self) -> Credential {
        Credential::user(&self.user, &[])
    }

    fn oauth_token(&self, shelf: &Shelf) -> (Credential, String) {
        let registry = Registry(shelf, Encoding::Protobuf);
        let token = registry.token(&self.user, &registry.user(&self.user), 0, json!({}));
        (Credential::Token(token.secret), token.key)
    }

    fn role(&self) -> &str {
        self.binding.rsplit('/').next().unwrap()
    }

    fn bind_to(&self, subject: Value) {
        self.cluster.admin.patch(&self.binding, &json!({"subjects": [subject]})).send().ok();
    }
}

fn a_token_deleted_in_the_store(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let scene = Scene::over(&cluster, &shelf);
    let (token, key) = scene.oauth_token(&shelf);
    scene.revokes(&token, None, (401, REVOKED), || shelf.delete(&key));
}

fn a_user_deleted_in_the_store(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let scene = Scene::over(&cluster, &shelf);
    let key = format!("/openshift.io/users/{}", scene.user);
    scene.revokes(&scene.oauth_token(&shelf).0, None, (401, REVOKED), || shelf.delete(&key));
}

fn a_membership_removed(backend: Backend) {
    let cluster = Cluster::shared();
    let shelf = Shelf::new(&cluster, backend);
    let (scene, group, registry) =
        (Scene::over(&cluster, &shelf), unique("group"), Registry(&shelf, Encoding::Json));
    registry.group(&group, &[&scene.user]);
    scene.bind_to(json!({"kind": "Group", "name": group}));
    scene.revokes(&scene.oauth_token(&shelf).0, None, (403, "cannot watch"), || {
        registry.group(&group, &["another"])
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_service_account_deleted() {
    let cluster = Cluster::shared();
    let scene =
        Scene::new(&cluster, |namespace| format!("system:serviceaccount:{namespace}:robot"), json!({}));
    cluster.service_account(&scene.namespace, "robot");
    let token = Credential::Token(cluster.bound_token(&scene.namespace, "robot", None));
    let account = format!("/api/v1/namespaces/{}/serviceaccounts/robot", scene.namespace);
    scene.revokes(&token, None, (401, REVOKED), || cluster.delete(&account));
}

#[test]
#[ignore = "needs a control plane"]
fn a_binding_deleted() {
    let cluster = Cluster::shared();
    let scene = Scene::of_person(&cluster);
    scene.revokes(&scene.certificate(), None, (403, "cannot watch"), || cluster.delete(&scene.binding));
}

#[test]
#[ignore = "needs a control plane"]
fn a_role_narrowed() {
    let cluster = Cluster::shared();
    let scene = Scene::of_person(&cluster);
    let narrow = json!({"rules": [rule("get", "", "secrets")]});
    let role = cluster.admin.patch(&format!("{RBAC}/clusterroles/{}", scene.role()), &narrow);
    scene.revokes(&scene.certificate(), None, (403, "cannot watch"), || drop(role.send().ok()));
}

#[test]
#[ignore = "needs a control plane"]
fn a_binding_that_only_delegate_reads_given_to_another() {
    let cluster = Cluster::shared();
    let scene = Scene::new(&cluster, |_| unique("user"), json!({"authorization": {"modes": ["Delegate"]}}));
    let another = json!({"kind": "User", "name": unique("another")});
    scene.revokes(&scene.certificate(), None, (403, "cannot watch"), || scene.bind_to(another));
}

#[test]
#[ignore = "needs a control plane"]
fn the_right_to_impersonate_lost() {
    let cluster = Cluster::shared();
    let (scene, caller) = (Scene::of_person(&cluster), unique("caller"));
    let right = cluster.grant(&caller, "", &[rule("impersonate", "", "users")]);
    let credential = Credential::user(&caller, &[]);
    scene.revokes(&credential, Some(&scene.user), (403, "cannot impersonate"), || cluster.delete(&right));
}

#[test]
#[ignore = "needs a control plane"]
fn a_certificate_revoked() {
    let (cluster, authority, folder) = (Cluster::shared(), RevokingAuthority::generate(), Folder::new("crl"));
    let list = folder.write("ca.crl", authority.list(&[], 3600));
    let x509 = json!({"authentication": {"x509": {"clientCAFile": authority.file, "crlFiles": [list]}}});
    let scene = Scene::new(&cluster, |_| "alice".to_owned(), x509);
    let revoke = || drop(folder.write("ca.crl", authority.list(&[7], 3600)));
    scene.revokes(&Credential::Certificate(authority.issue(7)), None, (401, REVOKED), revoke);
}

#[test]
#[ignore = "needs a control plane"]
fn a_policy_file_reloaded() {
    let (cluster, user, folder) = (Cluster::shared(), unique("user"), Folder::new("abac"));
    let write = |users: &[&str]| -> PathBuf {
        let all = |user| json!({"user": user, "namespace": "*", "resource": "*", "apiGroup": "*", "nonResourcePath": "*"});
        let mut specs: Vec<_> = users.iter().map(all).collect();
        specs.push(patched(all(&""), json!({"group": "system:serviceaccounts"})));
        folder.write("policy.jsonl", crate::access::abac::policy(&specs))
    };
    let abac = json!({"authorization": {"modes": ["ABAC"], "abac": {"policyFile": write(&[&user])}}});
    let scene = Scene::new(&cluster, |_| user.clone(), abac);
    scene.revokes(&scene.certificate(), None, (403, "No policy matched"), || drop(write(&[])));
}

#[test]
#[ignore = "needs a control plane"]
fn a_member_of_system_masters_locked() {
    let cluster = Cluster::shared();
    let scene = Scene::of_person(&cluster);
    let admin = scene.gateways[0].kubectl(&Credential::user("root", &["system:masters"]));
    let lock = || drop(admin.propylon(&format!("user lock {} --for 1h --reason incident", scene.user), 0));
    scene.revokes(&Credential::user(&scene.user, &["system:masters"]), None, (403, "is locked until"), lock);
}

#[test]
#[ignore = "needs a control plane"]
fn streams_that_another_binding_still_allows_are_not_disturbed() {
    let cluster = Cluster::shared();
    let scene = Scene::of_person(&cluster);
    let mut held = Held::open(&cluster, &scene.gateways, &scene.certificate(), None, &scene.namespace);
    let other = cluster.grant(&scene.user, &scene.namespace, &[rule("*", "", "*")]);
    // The mirror takes changes in order, so the end of these shows that it has seen the first.
    let (witness, namespace) = (unique("witness"), &scene.namespace);
    let witnesses_binding = cluster.grant(&witness, namespace, &[rule("watch", "", "configmaps")]);
    let witnesses =
        scene.gateways.each_ref().map(|it| watch(&it.client(&Credential::user(&witness, &[])), namespace));
    cluster.delete(&scene.binding);
    cluster.delete(&witnesses_binding);
    witnesses.into_iter().for_each(|watch| drop(last_words(watch, 403)));
    held.assert_alive(&cluster);

    cluster.delete(&other);
    held.assert_revoked(403, "cannot watch");
}

#[test]
#[ignore = "needs a control plane"]
fn a_right_in_a_policy_file_does_not_replace_the_one_that_the_upstream_went_by() {
    let (cluster, user) = (Cluster::shared(), unique("user"));
    let policy = json!({"apiVersion": "v1", "kind": "List", "items": policy_grant(&user, json!([rule("*", "", "*")]), &[&user])});
    let file = Folder::new("policy").write("policy.json", policy.to_string());
    let scene = Scene::new(&cluster, |_| user.clone(), json!({"authorization": {"policyFiles": [file]}}));
    let open = watch(&scene.gateways[0].client(&Credential::user(&user, &[&user])), &scene.namespace);
    cluster.delete(&scene.binding);
    last_words(open, 403);
}

#[test]
#[ignore = "needs a control plane"]
fn a_scope_ends_with_the_role_that_it_names() {
    let cluster = Cluster::shared();
    let (scene, role) =
        (Scene::of_person(&cluster), cluster.cluster_role(&[rule("list watch", "", "configmaps")]));
    let scope = format!("role:{role}:{}", scene.namespace);
    let client =
        scene.gateways[0].bearer(&Registry(&cluster.etcd, Encoding::Json).sign_in(&scene.user, &[&scope]));
    until("the role is known", || client.get(&super::config_maps(&scene.namespace)).status() == 200);
    let open = watch(&client, &scene.namespace);
    cluster.delete(&format!("{RBAC}/clusterroles/{role}"));
    assert!(last_words(open, 403).contains("prevent this action"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_upstream_is_asked_again_about_a_tokens_pod() {
    let cluster = Cluster::shared();
    let account = |namespace: &str| format!("system:serviceaccount:{namespace}:web");
    let scene = Scene::new(&cluster, account, json!({"authentication": {"reviewInterval": "1s"}}));
    cluster.service_account(&scene.namespace, "web");
    cluster.pod(&scene.namespace, "web");
    let token = cluster.bound_token(&scene.namespace, "web", Some("web"));
    let mut open = watch(&scene.gateways[0].bearer(&token), &scene.namespace);
    assert_delivers(&cluster, &scene.namespace, &mut open);
    cluster.delete(&format!("/api/v1/namespaces/{}/pods/web", scene.namespace));
    last_words(open, 401);
}
