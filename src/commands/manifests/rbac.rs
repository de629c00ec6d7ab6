//! The rights that the doctor checks for are made into roles here, and bound to the gateway's identity.

use std::collections::BTreeMap;

use clap::Args;
use serde_json::{Value, json};

use crate::base::config::{Config, Faults};
use crate::base::model::names;
use crate::base::model::rbac::{RBAC_GROUP, role_and_binding};
use crate::commands::doctor::rights_to_grant;

/// The files in `deploy/rbac` bind this group.
const DEFAULT_GROUP: &str = "propylon:gateways";
const EVERYONE: [&str; 4] =
    ["system:anonymous", "system:authenticated", "system:serviceaccounts", "system:unauthenticated"];

#[derive(Args)]
#[group(multiple = false)]
pub struct Grantee {
    /// Grant it to this service account, and make the account and a Secret with its token. The Secret is
    /// NAME-token, and the namespace must exist
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Option<(String, String)>,
    /// Grant it to this user
    #[arg(long, value_name = "NAME", value_parser = identity)]
    user: Option<String>,
    /// Grant it to this group; the default is propylon:gateways
    #[arg(long, value_name = "NAME", value_parser = identity)]
    group: Option<String>,
}

fn account(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('/')
        .filter(|(namespace, name)| names::is_dns_label(namespace) && names::is_dns_subdomain(name))
        .map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))
        .ok_or("write a namespace and an account's name, such as kube-system/propylon")
}

fn identity(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains(char::is_control) {
        Err("write a name with no control characters")
    } else if EVERYONE.contains(&text) {
        Err("that would give the gateway's rights to all comers; name an identity that only the gateway has")
    } else {
        Ok(text.to_owned())
    }
}

impl Grantee {
    /// Makes the objects for the one cluster that `config` describes. It reads no file.
    pub fn objects(&self, config: &Config, faults: &mut Faults) -> Option<Vec<Value>> {
        if !config.upstream.is_cluster() {
            let problem = "gives the gateway no identity; set kubeconfig, to a file that need not exist yet";
            faults.add("upstream", problem);
            return None;
        }
        let (subject, who) = self.subject();
        // The name is the identity's own, so that a second one takes nothing from the first. RBAC refuses
        // these two characters in it.
        let name = format!("propylon:{who}").replace(['/', '%'], "-");
        let mut objects = self.account();
        for (namespace, rules) in rules(config) {
            objects.extend(role_and_binding(&name, &namespace, &rules, &subject));
        }
        Some(objects)
    }

    fn subject(&self) -> (Value, String) {
        let (kind, name) = match (&self.service_account, &self.user) {
            (Some((namespace, name)), _) => {
                let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": namespace});
                return (subject, format!("serviceaccount:{namespace}:{name}"));
            }
            (None, Some(user)) => ("User", user.as_str()),
            (None, None) => ("Group", self.group.as_deref().unwrap_or(DEFAULT_GROUP)),
        };
        (
            json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name}),
            format!("{}:{name}", kind.to_lowercase()),
        )
    }

    /// The account comes first, since the token controller deletes a Secret that has none.
    fn account(&self) -> Vec<Value> {
        let Some((namespace, name)) = &self.service_account else { return Vec::new() };
        let metadata = json!({"name": name, "namespace": namespace});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": format!("{name}-token"),
                "namespace": namespace,
                "annotations": {"kubernetes.io/service-account.name": name},
            },
            "type": "kubernetes.io/service-account-token",
        });
        vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}), secret]
    }
}

/// Returns the rules of each namespace. Those of the whole cluster are under the empty name.
fn rules(config: &Config) -> BTreeMap<String, Vec<Value>> {
    let mut all = BTreeMap::<String, Vec<Value>>::new();
    for spec in rights_to_grant(config) {
        let attributes = spec.get("resourceAttributes").unwrap_or(&spec["nonResourceAttributes"]);
        let text = |key: &str| attributes[key].as_str().unwrap_or_default();
        let resource = format!("{}/{}", text("resource"), text("subresource"));
        let mut rule = match text("path") {
            "" => json!({"apiGroups": [text("group")], "resources": [resource.trim_end_matches('/')]}),
            path => json!({"nonResourceURLs": [path]}),
        };
        if !text("name").is_empty() {
            rule["resourceNames"] = json!([text("name")]);
        }
        rule["verbs"] = json!([text("verb")]);
        all.entry(text("namespace").to_owned()).or_default().push(rule);
    }
    all.into_iter().map(|(namespace, rules)| (namespace, join(join(rules, "verbs"), "resources"))).collect()
}

/// Joins the rules that differ only in the list `key`, which grants nothing new.
fn join(rules: Vec<Value>, key: &str) -> Vec<Value> {
    let mut joined: Vec<Value> = Vec::new();
    for rule in rules {
        let is_alike = |other: &&mut Value| {
            let keys = ["apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"];
            keys.into_iter().all(|each| each == key || other[each] == rule[each])
        };
        match joined.iter_mut().find(is_alike).and_then(|other| other.get_mut(key)?.as_array_mut()) {
            Some(list) => {
                for item in rule[key].as_array().into_iter().flatten() {
                    if !list.contains(item) {
                        list.push(item.clone());
                    }
                }
            }
            None => joined.push(rule),
        }
    }
    joined
}
