//! `propylon explain` and `propylon who-can`.

use crate::support::verdicts::assert_mentions;
use crate::support::*;

#[track_caller]
fn json_of(terminal: &Kubectl, line: &str) -> Value {
    serde_json::from_str(&terminal.propylon(&format!("{line} -o json"), 0)).unwrap()
}

/// Gives the name of the binding, which is also its role's.
fn grant(cluster: &Cluster, user: &str, namespace: &str, rule: Value) -> String {
    cluster.grant(user, namespace, &[rule]).rsplit('/').next().unwrap().to_owned()
}

#[test]
#[ignore = "needs a control plane"]
fn explain_shows_the_rule_that_allows_or_the_nearest_of_ones_own() {
    let cluster = Cluster::shared();
    let (namespace, elsewhere, user) = (cluster.namespace(), cluster.namespace(), unique("user"));
    let reading = grant(&cluster, &user, &namespace, rule("get list", "apps", "deployments"));
    let misplaced = grant(&cluster, &user, &elsewhere, rule("delete", "apps", "deployments"));
    let anothers = grant(&cluster, &unique("user"), &namespace, rule("delete", "apps", "deployments"));
    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));
    let credential = Credential::user(&user, &["dev"]);
    let terminal = gateway.kubectl(&credential);

    let text = terminal.propylon(&format!("explain get deploy web -n {namespace}"), 0);
    assert_mentions(
        &text,
        &[
            &format!("Caller:   {user}, by a client certificate (X509SHA256="),
            "Groups:   dev, system:authenticated",
            &format!("Request:  get deployments.apps web in the namespace {namespace}"),
            "RBAC allows",
            &format!("RoleBinding {namespace}/{reading}"),
            &format!("ClusterRole {reading}"),
        ],
    );
    assert!(text.ends_with("Allowed.\n"), "{text}");

    let question = format!("explain delete deployments web -n {namespace}");
    let target = format!("/apis/apps/v1/namespaces/{namespace}/deployments/web");
    let real = gateway.client(&credential).delete(&target).send();
    let text = terminal.propylon(&question, 0);
    assert_mentions(
        &text,
        &[
            "RBAC does not allow it",
            "lacks: the verb \"delete\"",
            &format!("lacks: a binding in the namespace \"{namespace}\""),
            "Delegate (the API server) does not allow it",
            &format!("Refused: {}", real.refused_by_gateway(403)),
        ],
    );
    let answer = json_of(&terminal, &question);
    assert_eq!((&answer["allowed"], &answer["refusal"]), (&json!(false), &real.json()));
    let near = answer["steps"][0]["rules"].as_array().unwrap();
    assert_eq!(near.iter().map(|rule| &rule["binding"]["name"]).collect::<Vec<_>>(), [&reading, &misplaced]);
    assert!(!text.contains(&anothers) && !answer.to_string().contains(&anothers));

    let nodes = json_of(&terminal, &format!("explain list no -n {namespace}"));
    assert_eq!(nodes["requestInfo"]["resource"], "nodes");
    assert_eq!(nodes["requestInfo"]["namespace"].as_str().unwrap_or_default(), "");
    assert_eq!(json_of(&terminal, "explain get /version")["allowed"], true);
    let anonymous = gateway.kubectl(&Credential::None).propylon("explain list pods", 0);
    assert_mentions(&anonymous, &["system:anonymous, by no credential", "Refused: "]);
    let wrong_token =
        gateway.kubectl(&Credential::Token("wrong".to_owned())).propylon("explain list pods", 1);
    assert_mentions(&wrong_token, &["did not accept"]);
    assert!(!wrong_token.contains("warning"), "{wrong_token}");
}

#[test]
#[ignore = "needs a control plane"]
fn explain_agrees_with_what_an_exec_and_a_scoped_token_get() {
    let cluster = Cluster::shared();
    let (namespace, user) = (cluster.namespace(), unique("user"));
    grant(&cluster, &user, &namespace, rule("get", "", "pods/exec pods"));
    let token = Registry(&cluster.etcd, Encoding::Json).sign_in(&user, &["user:info"]);
    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));

    let terminal = gateway.kubectl(&Credential::user(&user, &[]));
    let text = terminal.propylon(&format!("explain get pods/exec web -n {namespace}"), 0);
    assert_mentions(
        &text,
        &["RBAC allows", "RBAC does not allow create, which a tunnel also needs", "Refused: "],
    );

    let question = format!("explain get pods web -n {namespace}");
    assert_eq!(json_of(&terminal, &question)["allowed"], true);
    let real = gateway.bearer(&token).get(&format!("/api/v1/namespaces/{namespace}/pods/web")).send();
    let text = gateway.kubectl(&Credential::Token(token.clone())).propylon(&question, 0);
    assert_mentions(
        &text,
        &["by an OAuth token", "Scopes:   user:info", "scope denies it", &real.refused_by_gateway(403)],
    );
    assert!(!text.contains(&token));
}

#[test]
#[ignore = "needs a control plane"]
fn asking_about_others_needs_the_right_to_create_reviews() {
    let cluster = Cluster::shared();
    let (namespace, [auditor, reader, bystander]) = (cluster.namespace(), ["user"; 3].map(unique));
    grant(&cluster, &auditor, "", rule("create", "authorization.k8s.io", "subjectaccessreviews"));
    let binding = grant(&cluster, &reader, &namespace, rule("get", "", "secrets"));
    grant(&cluster, &bystander, &namespace, rule("get", "", "pods"));
    grant(&cluster, &bystander, &cluster.namespace(), rule("get", "", "secrets"));
    let gateway = cluster.gateway(Mode::FrontProxy, json!({}));
    let [with_right, without] =
        [&auditor, &bystander].map(|user| gateway.kubectl(&Credential::user(user, &[])));
    let explain = format!("explain get secrets -n {namespace} --as {reader}");
    let who_can = format!("who-can get secrets -n {namespace}");

    for line in [&explain, &who_can] {
        let refusal = without.propylon(line, 1);
        assert_mentions(&refusal, &["forbidden", "subjectaccessreviews"]);
        assert!(!refusal.contains(&binding));
    }
    assert_mentions(
        &with_right.propylon(&explain, 0),
        &[&format!("As:       {reader}"), &binding, "Allowed."],
    );
    let as_master = format!("explain get secrets --as {bystander} --as-group system:masters");
    assert_eq!(json_of(&with_right, &as_master)["allowed"], true);

    let text = with_right.propylon(&who_can, 0);
    let row = text.lines().find(|line| line.starts_with(&format!("User {reader} "))).unwrap();
    assert!(row.ends_with(&format!("RoleBinding {namespace}/{binding} of ClusterRole {binding}")), "{row}");
    assert_mentions(&text, &["Group system:masters", "Delegate may admit others"]);
    assert!(!text.contains(&bystander), "{text}");
    let list = json_of(&with_right, &who_can);
    let admitted =
        list["subjects"].as_array().unwrap().iter().find(|entry| entry["subject"]["name"] == reader);
    assert_eq!(admitted.unwrap()["binding"]["name"], binding);

    let direct = cluster.api.kubectl(&Credential::direct("admin", &["system:masters"]));
    assert_mentions(&direct.propylon(&who_can, 1), &["a Propylon gateway"]);
}
