//! `kubectl --as` is never ignored, and never gives more than the API server would.

use crate::support::*;

in_both_modes!(
    each_value_needs_its_own_grant,
    the_target_is_judged_and_both_parties_are_audited,
    a_service_account_is_granted_by_namespace,
    extra_keys_arrive_unchanged,
    a_grant_that_only_the_gateway_knows_gives_nothing,
    a_part_without_a_user_is_refused,
);

const IMPERSONATOR: &str = "authentication.propylon.internal/impersonator";
const POD_NAME: &str = "authentication.kubernetes.io/pod-name";

fn may_impersonate(resource: &str, name: &str) -> Value {
    let is_core = ["users", "groups", "serviceaccounts"].contains(&resource);
    let api_group = if is_core { "" } else { "authentication.k8s.io" };
    patched(rule("impersonate", api_group, resource), json!({"resourceNames": [name]}))
}

fn each_value_needs_its_own_grant(mode: Mode) {
    let cluster = Cluster::shared();
    let caller = unique("caller");
    let extra = format!("userextras/{POD_NAME}");
    let grants =
        [("users", "bob"), ("groups", "dev"), ("groups", "ops"), ("uids", "7"), (&extra, "a"), (&extra, "b")];
    cluster.grant(&caller, "", &grants.map(|(resource, name)| may_impersonate(resource, name)));
    let gateway = cluster.gateway(mode, json!({}));
    let client = gateway.client(&Credential::user(&caller, &["callers-own"]));
    let direct = cluster.api.client(&Credential::direct(&caller, &[]));

    let granted = [
        ("impersonate-user", "bob"),
        ("impersonate-group", "dev"),
        ("impersonate-group", "ops"),
        ("impersonate-uid", "7"),
        ("impersonate-extra-authentication.kubernetes.io%2fpod-name", "a"),
        ("impersonate-extra-authentication.kubernetes.io%2fpod-name", "b"),
    ];
    let mut expected = direct.whoami().headers(&granted).user();
    if mode == Mode::Impersonation {
        expected["extra"][IMPERSONATOR] = json!([caller]);
    }
    assert_eq!(client.whoami().headers(&granted).user(), expected);

    for index in 0..granted.len() {
        let mut headers = granted;
        headers[index].1 = "system:masters";
        let refusal = client.whoami().headers(&headers).send().refused_by_gateway(403);
        assert_eq!(refusal, direct.whoami().headers(&headers).send().refused(403));
    }
    client.whoami().headers(&granted).header("impersonate-extra-other", "a").send().refused_by_gateway(403);
    gateway.anonymous().get("/version").headers(&granted).send().refused_by_gateway(403);
}

fn the_target_is_judged_and_both_parties_are_audited(mode: Mode) {
    let cluster = Cluster::shared();
    let ((callers_home, caller), (targets_home, target)) = (cluster.tenant(), cluster.tenant());
    cluster.grant(&caller, "", &[may_impersonate("users", &target)]);
    let gateway = cluster.gateway(mode, json!({}));
    let credential = Credential::user(&caller, &[]);

    let kubectl = gateway.kubectl(&credential);
    assert_eq!(kubectl.whoami(&format!("--as {target}"))["username"], target);
    assert!(
        kubectl.fails("get --raw /api/v1/pods --as other").contains("cannot impersonate resource \"users\"")
    );

    let client = gateway.client(&credential).speaking(Version::HTTP_11);
    let pods = |namespace| {
        client.get(&format!("/api/v1/namespaces/{namespace}/pods")).header("impersonate-user", &target)
    };
    let refusal = pods(&callers_home).send().refused_by_gateway(403);
    assert!(refusal.contains(&format!("User \"{target}\"")), "{refusal}");
    pods(&callers_home).headers(&UPGRADE_TO_WEBSOCKET).send().refused_by_gateway(403);
    pods(&callers_home).header("connection", "Impersonate-User").send().refused_by_gateway(403);

    let event = cluster.api.audit_event(&pods(&targets_home).send().ok());
    assert_eq!(event["impersonatedUser"]["username"], target);
    if mode == Mode::FrontProxy {
        assert_eq!(event["user"]["username"], caller);
    } else {
        assert_eq!(event["user"]["username"], GATEWAY_USER);
        assert_eq!(event["impersonatedUser"]["extra"][IMPERSONATOR], json!([caller]));
    }
}

fn a_service_account_is_granted_by_namespace(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, caller) = (cluster.namespace(), unique("caller"));
    cluster.grant(&caller, &namespace, &[may_impersonate("serviceaccounts", "robot")]);
    let gateway = cluster.gateway(mode, json!({}));
    let client = gateway.client(&Credential::user(&caller, &[]));
    let as_robot = |namespace| {
        client.whoami().header("impersonate-user", &format!("system:serviceaccount:{namespace}:robot"))
    };
    assert_eq!(
        as_robot(&namespace[..]).user()["groups"],
        json!([
            "system:serviceaccounts",
            format!("system:serviceaccounts:{namespace}"),
            "system:authenticated"
        ])
    );
    as_robot("kube-system").send().refused_by_gateway(403);
}

fn extra_keys_arrive_unchanged(mode: Mode) {
    let cluster = Cluster::shared();
    let spellings = [
        ("example.com/a/b", "example.com%2Fa%2Fb"),
        ("100%", "100%25"),
        ("a%2fb", "a%252fb"),
        ("clé", "cl%C3%A9"),
        ("Upper_case", "%55pper_case"),
    ];
    let keys = spellings.map(|(key, _)| key);
    let grants = keys.map(|key| rule("impersonate", "authentication.k8s.io", &format!("userextras/{key}")));
    if mode == Mode::Impersonation {
        cluster.grant(GATEWAY_USER, "", &grants);
    }
    let gateway = cluster.gateway(mode, json!({"upstream": {"forwardExtras": keys}}));
    let mut request = gateway.client(&Credential::user("root", &["system:masters"])).whoami();
    for (_, escaped) in spellings {
        let name = format!("impersonate-extra-{escaped}");
        request = request.header(&name, "a, b%2f").header(&name, "ü");
    }
    let user = request.header("impersonate-user", "bob").user();
    for key in keys {
        assert_eq!(user["extra"][key], json!(["a, b%2f", "ü"]), "{key}: {user}");
    }
}

const LOCAL_GRANT: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: local-impersonator}
rules: [{apiGroups: [''], resources: [users, groups], verbs: [impersonate]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: local-impersonator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: local-impersonator}
subjects: [{kind: Group, name: locals}, {kind: Group, name: 'system:unauthenticated'}]
";

fn with_local_grant() -> Value {
    let file = Folder::new("policy").write("policy.yaml", LOCAL_GRANT);
    json!({"authorization": {"modes": ["RBAC"], "policyFiles": [file]}})
}

fn a_grant_that_only_the_gateway_knows_gives_nothing(mode: Mode) {
    let cluster = Cluster::shared();
    let caller = unique("caller");
    cluster.grant(&caller, "", &[may_impersonate("users", "bob")]);
    let gateway = cluster.gateway(mode, with_local_grant());
    let known = gateway.client(&Credential::user(&caller, &["locals"]));
    assert_eq!(known.whoami().header("impersonate-user", "bob").user()["username"], "bob");
    for client in [known, gateway.anonymous()] {
        for headers in [
            &[("impersonate-user", "other")][..],
            &[("impersonate-user", "bob"), ("impersonate-group", "system:masters")],
        ] {
            let refusal = client.whoami().headers(headers).send().refused(403);
            assert!(refusal.contains("cannot impersonate"), "{refusal}");
        }
    }
}

fn a_part_without_a_user_is_refused(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let client = gateway.client(&Credential::user("stranger", &[]));
    for name in ["impersonate-group", "impersonate-uid", "impersonate-extra-a", "impersonate-user-scope"] {
        client.whoami().header(name, "system:masters").send().refused_by_gateway(400);
    }
}

#[test]
fn a_plain_upstream_is_told_the_target() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(with_local_grant());
    let headers = [("impersonate-user", "bob"), ("impersonate-group", "system:masters")];
    gateway.client(&staff_certificate()).get("/x").headers(&headers).send().refused(403);
    gateway.client(&Credential::user("caller", &["locals"])).get("/x").headers(&headers).send().ok();
    let seen = upstream.only();
    assert_eq!(seen.identity("user"), ["bob"]);
    assert_eq!(seen.identity("group"), ["system:masters", "system:authenticated"]);
    assert!(!seen.headers.contains_key("impersonate-user"));
}
