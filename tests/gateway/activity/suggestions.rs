//! `propylon suggest-role` is tested by putting what it prints in place of a broad role.

use crate::support::verdicts::assert_mentions;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_suggested_role_allows_the_same_calls_and_no_others() {
    let cluster = Cluster::shared();
    let (here, there) = (cluster.namespace(), cluster.namespace());
    // The name is valid in no object's name, and would end a YAML string.
    let (user, auditor) = (unique("Ann\"#@example.test"), unique("auditor"));
    cluster.pod(&here, "web");
    for (namespace, name) in [(&here, "settings"), (&here, "other"), (&there, "settings")] {
        cluster.config_map(namespace, name);
    }
    let objects = rule("get list create patch delete", "", "configmaps secrets pods pods/exec namespaces");
    let broad =
        cluster.grant(&user, "", &[objects, json!({"verbs": ["get"], "nonResourceURLs": ["/metrics/*"]})]);
    // Only the user's certificate says that they are in this group.
    let (group, spare) = (unique("group"), cluster.cluster_role(&[rule("get", "batch", "cronjobs")]));
    cluster
        .kubectl()
        .ok(&format!("-n {here} create rolebinding spare --clusterrole {spare} --group {group}"));
    let reviews = rule("create", "authorization.k8s.io", "subjectaccessreviews");
    cluster.grant(&auditor, "", &[reviews, rule("list", "access.propylon.internal", "activities")]);
    let audit = json!({"archive": true, "policyFile": audit_policy("Metadata", &[])});
    let folder = Folder::new("archive");
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"audit": audit, "archive": {"folder": folder.0}}));
    let [kubectl, auditor] =
        [&user, &auditor].map(|name| gateway.kubectl(&Credential::user(name, &[group.as_str()])));

    let suggest = format!("suggest-role --user {user} --since 7d");
    assert_mentions(&auditor.propylon(&suggest, 1), &["made no allowed request"]);
    // What an administrator does as the user is not the user's need.
    let root = gateway.client(&Credential::user("root", &["system:masters"])).acting_as(Some(user.as_str()));
    let list_secrets = format!("/api/v1/namespaces/{here}/secrets");
    until("the gateway knows of the grant", || root.get(&list_secrets).status() == 200);
    let calls = [
        "auth whoami".to_owned(),
        format!("get namespace {here}"),
        format!("-n {here} get configmap settings"),
        format!("-n {here} patch configmap settings -p {{\"data\":{{\"a\":\"b\"}}}}"),
        format!("-n {there} get pods"),
        format!("-n {there} get configmaps --field-selector metadata.name=absent"),
        format!("-n {here} exec web -- exit 0"),
        "get --raw /metrics/slis".to_owned(),
    ];
    for call in &calls {
        kubectl.ok(call);
    }
    assert_mentions(&kubectl.fails("get nodes"), &["Forbidden"]);
    assert_mentions(&kubectl.propylon(&suggest, 1), &["cannot list resource \"activities\""]);

    let yaml = eventually("the calls are in the archive", || {
        let yaml = auditor.spawn_propylon(&suggest).wait().stdout;
        ["\n  resources: [\"pods/exec\"]", "/metrics/slis"].iter().all(|it| yaml.contains(it)).then_some(yaml)
    });
    assert_mentions(&yaml, &["# Note: left out are requests that someone made as this user, with --as: 1."]);
    let binding = format!("ClusterRoleBinding {}", broad.rsplit('/').next().unwrap());
    let secrets =
        r#"verbs ["get", "list", "create", "patch", "delete"], apiGroups [""], resources ["secrets"]"#;
    let maps = r#"verbs ["create", "delete"], apiGroups [""], resources ["configmaps"]"#;
    assert_mentions(
        yaml.split_once("never used them").unwrap().1,
        &[&binding, secrets, maps, &group, "cronjobs"],
    );
    for absent in ["nodes", "selfsubject", "/api", "system:discovery"] {
        assert!(!yaml.contains(absent), "{absent} in {yaml}");
    }
    let list: Value = serde_json::from_str(&auditor.propylon(&format!("{suggest} -o json"), 0)).unwrap();
    assert_eq!((&list["kind"], list["items"].as_array().unwrap().len()), (&json!("List"), 6), "{list}");
    assert_eq!(list["unused"][0]["binding"]["kind"], "ClusterRoleBinding");
    // kubectl would hide the refusal of a websocket by falling back to SPDY.
    let exec = patched(rule("create get", "", "pods/exec"), json!({"resourceNames": ["web"]}));
    let mut rules =
        list["items"].as_array().unwrap().iter().filter_map(|item| item["rules"].as_array()).flatten();
    assert!(rules.any(|rule| *rule == exec), "{list}");

    let admin = cluster.kubectl();
    admin.home.write("suggested.yaml", &yaml);
    admin.ok("apply -f suggested.yaml");
    cluster.delete(&broad);
    until("the broad role is gone", || kubectl.run(&format!("-n {here} get secrets")).code == Some(1));
    for call in &calls {
        until(&format!("kubectl {call} is allowed"), || kubectl.run(call).code == Some(0));
    }
    for call in [
        format!("-n {here} get configmap other"),
        format!("-n {there} get configmap settings"),
        format!("-n {here} delete configmap settings"),
        format!("-n {here} get pods"),
        format!("-n {there} get configmaps"),
        format!("get namespace {there}"),
        "get --raw /metrics/resources".to_owned(),
    ] {
        assert_mentions(&kubectl.fails(&call), &["Forbidden"]);
    }
}
