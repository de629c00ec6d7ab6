//! Requests are turned here into the roles and bindings that allow them, and nothing more.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::base::model::access::{ANSWERS, OFFERS, REQUESTS};
use crate::base::model::explanation::{CLUSTERS, EXPLANATIONS, GROUP, TOKEN_REQUESTS};
use crate::base::model::rbac::{PolicyRule, RBAC_GROUP, path_matches, role_and_binding};
use crate::base::model::stored::{AUTHORIZATION_GROUP, OAUTH_GROUP, PROJECT_GROUP, USER_GROUP};
use crate::base::model::{RequestInfo, hex, names, sha256};

/// Kubernetes lets everyone get these, by `system:discovery`.
const DISCOVERY: &str =
    "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/";

/// Returns the right that a request took besides its own.
pub fn second_right(info: &RequestInfo) -> Option<RequestInfo> {
    if info.verb != "get" {
        None
    } else if info.opens_tunnel_to_pod() {
        // A websocket opens with GET and needs both verbs, while SPDY opens with POST.
        Some(RequestInfo { verb: "create".into(), ..info.clone() })
    } else {
        // The gateway shows a project to those who may get its namespace.
        let namespace =
            || RequestInfo { api_group: String::new(), resource: "namespaces".into(), ..info.clone() };
        info.is_for(PROJECT_GROUP, "projects").then(namespace)
    }
}

/// Says whether Kubernetes' default bindings, or `policy::built_in`, allow a request to everyone.
pub fn needs_no_role(info: &RequestInfo) -> bool {
    if !info.is_resource_request {
        return info.verb == "get" && DISCOVERY.split(' ').any(|pattern| path_matches(pattern, &info.path));
    }
    match (info.api_group.as_str(), &*info.full_resource(), &*info.verb) {
        ("authorization.k8s.io", "selfsubjectaccessreviews" | "selfsubjectrulesreviews", "create")
        | ("authentication.k8s.io", "selfsubjectreviews", "create")
        | (GROUP, EXPLANATIONS | TOKEN_REQUESTS | REQUESTS | ANSWERS, "create")
        | (GROUP, CLUSTERS | OFFERS | REQUESTS, "get" | "list" | "watch")
        | (OAUTH_GROUP, "useroauthaccesstokens", _)
        | (OAUTH_GROUP, "oauthaccesstokens", "delete")
        | (PROJECT_GROUP, "projects", "list" | "watch")
        | (AUTHORIZATION_GROUP, "subjectaccessreviews", "create") => true,
        (USER_GROUP, "users", "get") => info.name == "~",
        _ => false,
    }
}

/// A star in a request would be a wildcard in a rule, and a role needs a namespace that can exist.
pub fn can_be_named(info: &RequestInfo) -> bool {
    let is_exact = |text: &str| !text.is_empty() && !text.ends_with('*');
    is_exact(&info.verb)
        && if info.is_resource_request {
            is_exact(&info.resource)
                && info.api_group != "*"
                && (info.namespace.is_empty() || names::is_dns_label(&info.namespace))
        } else {
            is_exact(&info.path)
        }
}

/// Gives a role and its binding for each namespace, and for the cluster.
pub fn objects(user: &str, used: &[RequestInfo]) -> Vec<Value> {
    let mut by_namespace: BTreeMap<&str, Vec<&RequestInfo>> = BTreeMap::new();
    for info in used {
        // A right to a namespace itself goes in the ClusterRole, which can be applied before that exists.
        let namespace =
            if info.is_resource_request && info.is_namespaced() { info.namespace.as_str() } else { "" };
        by_namespace.entry(namespace).or_default().push(info);
    }
    let subject = match names::split_service_account(user) {
        Some((namespace, name)) => json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}),
        None => json!({"apiGroup": RBAC_GROUP, "kind": "User", "name": user}),
    };
    let name = object_name(user);
    by_namespace
        .into_iter()
        .flat_map(|(namespace, used)| role_and_binding(&name, namespace, &rules(&used), &subject))
        .collect()
}

/// The hash tells apart users whose names differ only in what an object's name cannot hold.
fn object_name(user: &str) -> String {
    let start = user.chars().take(36).collect::<String>().to_ascii_lowercase();
    let words = start.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let hash = hex(&sha256(user)[..8]);
    ["suggested"].into_iter().chain(words).chain([hash.as_str()]).collect::<Vec<_>>().join("-")
}

/// Rules are joined only where they differ in one field, since a rule allows every combination of its fields.
fn rules(used: &[&RequestInfo]) -> Vec<PolicyRule> {
    let mut by_verb = BTreeMap::<_, BTreeSet<String>>::new();
    let mut paths = BTreeMap::<_, BTreeSet<String>>::new();
    for info in used {
        if info.is_resource_request {
            let is_namespace = !info.is_namespaced() && !info.namespace.is_empty();
            let name = if is_namespace { &info.namespace } else { &info.name };
            let key = (info.api_group.clone(), info.full_resource().into_owned(), info.verb.to_string());
            by_verb.entry(key).or_default().insert(name.clone());
        } else {
            paths.entry(info.verb.to_string()).or_default().insert(info.path.clone());
        }
    }
    let mut by_resource = BTreeMap::<_, Vec<String>>::new();
    for ((group, resource, verb), names) in by_verb {
        // Only a rule without names allows a request that has none.
        let names: Vec<String> = if names.contains("") { Vec::new() } else { names.into_iter().collect() };
        by_resource.entry((group, resource, names)).or_default().push(verb);
    }
    let mut joined = BTreeMap::<_, Vec<String>>::new();
    for ((group, resource, names), verbs) in by_resource {
        joined.entry((group, names, verbs)).or_default().push(resource);
    }
    let of_resources = joined.into_iter().map(|((group, resource_names, verbs), resources)| PolicyRule {
        verbs,
        api_groups: vec![group],
        resources,
        resource_names,
        ..PolicyRule::default()
    });
    let of_paths = paths.into_iter().map(|(verb, paths)| PolicyRule {
        verbs: vec![verb],
        non_resource_urls: paths.into_iter().collect(),
        ..PolicyRule::default()
    });
    of_resources.chain(of_paths).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(verb: &'static str, resource: &str, name: &str) -> RequestInfo {
        RequestInfo { namespace: "a".into(), name: name.into(), ..RequestInfo::resource(verb, "", resource) }
    }

    #[test]
    fn the_rules_allow_each_request_and_no_other_combination() {
        let mut all = Vec::new();
        for verb in ["get", "delete"] {
            for resource in ["pods", "secrets"] {
                all.extend(["x", "y"].map(|name| request(verb, resource, name)));
            }
        }
        for chosen in 0..(1_u32 << all.len()) {
            let is_used = |index: usize| (chosen >> index) & 1 == 1;
            let used: Vec<_> =
                (0..all.len()).filter(|index| is_used(*index)).map(|index| &all[index]).collect();
            let rules = rules(&used);
            for (index, info) in all.iter().enumerate() {
                assert_eq!(rules.iter().any(|rule| rule.allows(info)), is_used(index), "{rules:?}");
            }
        }
    }

    #[test]
    fn a_star_never_becomes_a_wildcard() {
        let path = RequestInfo { verb: "get".into(), path: "/logs/*".into(), ..RequestInfo::default() };
        let group = RequestInfo::resource("get", "*", "pods");
        assert!(![request("get", "*", ""), request("*", "pods", ""), path, group].iter().any(can_be_named));
        assert!(can_be_named(&request("get", "pods", "*")));
    }

    #[test]
    fn every_user_gets_a_valid_name_of_their_own_and_the_right_subject() {
        let users = ["Ann@a.test", "ann@a.test", "世界", "-", &"a-".repeat(200)].map(object_name);
        assert!(users.iter().all(|name| names::is_dns_label(name)), "{users:?}");
        assert_ne!(users[0], users[1]);
        let objects = objects("system:serviceaccount:ci:bot", &[request("get", "pods", "x")]);
        assert_eq!(
            objects[1]["subjects"],
            json!([{"kind": "ServiceAccount", "name": "bot", "namespace": "ci"}])
        );
    }
}
