//! `kubectl auth can-i` with a token that may do less than its owner.

use crate::support::verdicts::assert_mentions;
use crate::support::*;

in_both_modes!(can_i_answers_for_the_token_and_not_for_its_owner);

fn can_i_answers_for_the_token_and_not_for_its_owner(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let role = cluster.cluster_role(&[rule("get", "", "pods"), rule("get", "apps", "deployments")]);
    let registry = Registry(&cluster.etcd, Encoding::Json);
    let (uid, reading) = (registry.user(&user), format!("role:{role}:{namespace}"));
    let tokens = [json!(["user:full"]), json!([reading, "user:check-access"]), json!([reading])]
        .map(|scopes| Credential::Token(registry.token(&user, &uid, 0, json!({"scopes": scopes})).secret));
    let gateway = cluster.gateway(mode, json!({}));
    let [full, scoped, unable_to_ask] = tokens.map(|token| gateway.kubectl(&token));
    let question = |action: &str| format!("auth can-i {action} -n {namespace}");

    assert_eq!(full.ok(&question("delete pods")), "yes\n");
    assert_eq!(scoped.ok(&question("get pods")), "yes\n");
    // The owner may do the first, and the scope covers the second.
    for action in ["delete pods", "get deployments.apps"] {
        let output = scoped.run(&question(action));
        assert!(output.code == Some(1) && output.stdout.starts_with("no"), "{action}: {output:?}");
    }
    assert_mentions(&full.ok(&question("--list")), &["[*]"]);
    assert_mentions(&scoped.fails(&question("--list")), &["Forbidden"]);
    assert_mentions(&unable_to_ask.fails(&question("get pods")), &["Forbidden", "scopes"]);
}
